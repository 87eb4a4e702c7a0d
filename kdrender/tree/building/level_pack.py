"""Lays subtrees out on a GPU, to the bytes that `pack.py` gives.

There the upper child's subtree comes first, then the lower one's, and then the pair with its extensions. So sizes alone
say which nodes need one: sizes go up the levels, places come down them, and then all nodes are written at once.
"""

from typing import NamedTuple

import numpy as np

from kdrender.lanes import as_int, each_one, gpu_entry, inline
from kdrender.lanes.layout import Bytes, Ints, Longs
from kdrender.lanes.memory import address_of, poke
from kdrender.lanes.threads import atomic_add
from kdrender.shapes.box import half_area, read_box
from kdrender.tree.building.levels import Nodes, row_of, split_of
from kdrender.tree.building.subtree import BuildTree
from kdrender.tree.node import (
    EXTENSION_BYTES,
    INDEX_BYTES,
    LEAF,
    NODE_BYTES,
    Node,
    inner_node,
    needs_extension,
    write_node,
)


class Spans(NamedTuple):
    """For the subtree below each node: either how much it has of these, or where its share of them starts."""

    nodes: Ints
    references: Ints
    bytes: Longs


class Packing(NamedTuple):
    sizes: Spans
    starts: Spans
    targets: Longs  # where each node's pair or index array lies, within the bytes of its span


class Roots(NamedTuple):
    """Each subtree's root node, decoded, and its count of extensions."""

    tag: Longs
    payload: Longs
    target: Longs
    extensions: Longs


@inline
def _plain_node(nodes: Nodes, node: int, target: int) -> Node:
    axis, plane = split_of(nodes, node)
    return Node(axis, np.int64(nodes.held[node] if axis == LEAF else as_int(plane)), target)


@gpu_entry
def measure_level(nodes: Nodes, count: int, start: int, packing: Packing, reach: int) -> None:
    sizes, _, targets = packing
    for k in each_one(count):
        node = start + k
        if nodes.split[node] == 0:
            sizes.nodes[node], sizes.references[node], targets[node] = 1, nodes.held[node], 0
            sizes.bytes[node] = (nodes.held[node] + nodes.held[node] % 2) * INDEX_BYTES
            continue
        lower, upper = nodes.target[node], nodes.target[node] + 1
        pair = sizes.bytes[upper] + sizes.bytes[lower]
        extended = needs_extension(pair, _plain_node(nodes, lower, sizes.bytes[upper] + targets[lower]), reach)
        extensions = extended + needs_extension(pair + NODE_BYTES, _plain_node(nodes, upper, targets[upper]), reach)
        sizes.nodes[node] = 1 + sizes.nodes[lower] + sizes.nodes[upper]
        sizes.references[node] = sizes.references[lower] + sizes.references[upper]
        sizes.bytes[node], targets[node] = pair + 2 * NODE_BYTES + extensions * EXTENSION_BYTES, pair


@gpu_entry
def flatten_level(nodes: Nodes, count: int, start: int, packing: Packing, listed: Ints, out: BuildTree) -> None:
    """Write the level's part of the build trees, and give the next level its starts."""
    sizes, starts, _ = packing
    for k in each_one(count):
        node = start + k
        place, reference, target = starts.nodes[node], starts.references[node], nodes.target[node]
        out.tag[place], out.payload[place], _ = _plain_node(nodes, node, 0)
        out.depth[place], out.area[place] = nodes.depth[node], half_area(read_box(row_of(nodes.cell, node)))
        if nodes.split[node] == 0:
            for entry in range(nodes.held[node]):
                out.references[reference + entry] = listed[target + entry]
            continue
        lower, upper = target, target + 1
        starts.nodes[lower], starts.nodes[upper] = place + 1, place + 1 + sizes.nodes[lower]
        starts.references[lower], starts.references[upper] = reference, reference + sizes.references[lower]
        starts.bytes[lower], starts.bytes[upper] = starts.bytes[node] + sizes.bytes[upper], starts.bytes[node]


@inline
def _final_node(nodes: Nodes, packing: Packing, node: int) -> Node:
    plain, child = _plain_node(nodes, node, packing.starts.bytes[node] + packing.targets[node]), nodes.target[node]
    if plain.tag == LEAF:
        return plain
    lower, upper = _plain_node(nodes, child, 0), _plain_node(nodes, child + 1, 0)
    return inner_node(plain.tag, plain.payload, plain.target, lower, upper)


@gpu_entry
def write_nodes(
    nodes: Nodes,
    count: int,
    packing: Packing,
    references: Ints,
    size: int,
    shifts: Longs,
    reach: int,
    out: Bytes,
    roots: Roots,
) -> None:
    """A place in `out`, plus its subtree's shift, is a position in a region whose triangles lie from 0."""
    for node in each_one(count):
        (tag, payload, target), subtree = _final_node(nodes, packing, node), nodes.subtree[node]
        if node == subtree:
            roots.tag[node], roots.payload[node], roots.target[node] = tag, payload, target + shifts[subtree]
        if tag == LEAF:
            for entry in range(payload):
                number, place = references[packing.starts.references[node] + entry], target + entry * INDEX_BYTES
                index = (number * size - place - shifts[subtree]) // INDEX_BYTES
                poke(address_of(out) + place, np.int32(index))
            continue
        end = spare = target + 2 * NODE_BYTES
        for side in range(2):
            child = _final_node(nodes, packing, nodes.target[node] + side)
            end = write_node(address_of(out), target + side * NODE_BYTES, child, reach, end)
        if end > spare:
            atomic_add(roots.extensions, subtree, (end - spare) // EXTENSION_BYTES)
