"""Writes subtrees' nodes on a GPU, to the bytes that `pack.py` gives.

There the upper child's subtree comes first, then the lower one's, and then the pair with its extensions. So sizes alone
say which nodes need one: sizes go up the levels, places come down them, and then all nodes are written at once.
"""

from typing import NamedTuple

import numpy as np

from kdrender.lanes import as_int, each_one, gpu_entry, inline
from kdrender.lanes.layout import Bytes, Ints, Longs
from kdrender.lanes.memory import address_of
from kdrender.lanes.threads import atomic_add
from kdrender.shapes.box import half_area, read_box
from kdrender.tree.building.levels import Nodes, split_of
from kdrender.tree.building.numbered_box import box_address
from kdrender.tree.building.subtree import BuildTree
from kdrender.tree.leaf import references_bytes
from kdrender.tree.node import EXTENSION_BYTES, LEAF, NODE_BYTES, Node, inner_node, needs_extension, write_node


class Spans(NamedTuple):
    """Three numbers for the subtree below each node: how much it has of each, or where its share of each starts."""

    nodes: Ints
    references: Ints
    bytes: Longs


class Packing(NamedTuple):
    """Where the subtree below each node goes."""

    sizes: Spans
    starts: Spans
    targets: Longs  # where each node's pair or its gap for references lies, within the bytes of its span


class Roots(NamedTuple):
    """Each subtree's root node, decoded, and its count of extensions."""

    tag: Longs
    payload: Longs
    target: Longs
    extensions: Longs


@inline
def _plain_node(nodes: Nodes, node: int, target: int) -> Node:
    """Return a node as it is before `inner_node` marks an empty child."""
    axis, plane = split_of(nodes, node)
    return Node(axis, np.int64(nodes.held[node] if axis == LEAF else as_int(plane)), target)


@gpu_entry
def measure_level(nodes: Nodes, count: int, start: int, packing: Packing, reach: int) -> None:
    """Work out the sizes and the targets of the level's nodes, from those of the level below."""
    sizes, _, targets = packing
    for k in each_one(count):
        node = start + k
        if nodes.split[node] == 0:
            sizes.nodes[node] = 1
            sizes.references[node] = nodes.held[node]
            sizes.bytes[node] = references_bytes(nodes.held[node])
            targets[node] = 0
            continue
        lower = nodes.target[node]
        upper = lower + 1
        pair = sizes.bytes[upper] + sizes.bytes[lower]
        lower_node = _plain_node(nodes, lower, sizes.bytes[upper] + targets[lower])
        upper_node = _plain_node(nodes, upper, targets[upper])
        extensions = needs_extension(pair, lower_node, reach) + needs_extension(pair + NODE_BYTES, upper_node, reach)
        sizes.nodes[node] = 1 + sizes.nodes[lower] + sizes.nodes[upper]
        sizes.references[node] = sizes.references[lower] + sizes.references[upper]
        sizes.bytes[node] = pair + 2 * NODE_BYTES + extensions * EXTENSION_BYTES
        targets[node] = pair


@inline
def _target_of(packing: Packing, node: int) -> int:
    target: int = packing.starts.bytes[node] + packing.targets[node]
    return target


@gpu_entry
def flatten_level(
    nodes: Nodes, count: int, start: int, packing: Packing, listed: Ints, out: BuildTree, out_targets: Longs
) -> None:
    """Write the level's part of the build trees and of their targets, and give the next level its starts."""
    sizes, starts, _ = packing
    for k in each_one(count):
        node = start + k
        place = starts.nodes[node]
        plain = _plain_node(nodes, node, _target_of(packing, node))
        out.tag[place] = plain.tag
        out.payload[place] = plain.payload
        out.depth[place] = nodes.depth[node]
        out.area[place] = half_area(read_box(box_address(nodes.cell, node)))
        out_targets[place] = plain.target
        first_reference = starts.references[node]
        if nodes.split[node] == 0:
            first_listed = nodes.target[node]
            for number in range(nodes.held[node]):
                out.references[first_reference + number] = listed[first_listed + number]
            continue
        lower = nodes.target[node]
        upper = lower + 1
        starts.nodes[lower] = place + 1
        starts.nodes[upper] = place + 1 + sizes.nodes[lower]
        starts.references[lower] = first_reference
        starts.references[upper] = first_reference + sizes.references[lower]
        starts.bytes[upper] = starts.bytes[node]
        starts.bytes[lower] = starts.bytes[node] + sizes.bytes[upper]


@inline
def _final_node(nodes: Nodes, packing: Packing, node: int) -> Node:
    """Return a node as the file holds it."""
    plain = _plain_node(nodes, node, _target_of(packing, node))
    if plain.tag == LEAF:
        return plain
    lower = _plain_node(nodes, nodes.target[node], 0)
    upper = _plain_node(nodes, nodes.target[node] + 1, 0)
    return inner_node(plain.tag, plain.payload, plain.target, lower, upper)


@gpu_entry
def write_nodes(nodes: Nodes, count: int, packing: Packing, reach: int, out: Bytes, roots: Roots) -> None:
    """Write each inner node's pair of children with their extensions, and note each root. Targets count from `out`."""
    for node in each_one(count):
        tag, payload, target = _final_node(nodes, packing, node)
        subtree = nodes.subtree[node]
        if node == subtree:
            roots.tag[node], roots.payload[node], roots.target[node] = tag, payload, target
        if tag == LEAF:
            continue
        pair_end = target + 2 * NODE_BYTES
        end = pair_end
        for side in range(2):
            child = _final_node(nodes, packing, nodes.target[node] + side)
            end = write_node(address_of(out), target + side * NODE_BYTES, child, reach, end)
        if end > pair_end:
            atomic_add(roots.extensions, subtree, (end - pair_end) // EXTENSION_BYTES)
