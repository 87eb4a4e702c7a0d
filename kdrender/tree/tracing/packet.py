"""Traversal for rays that travel together: one walk of the tree serves a whole vector of them.

The rays share the signs and the longest axis of their directions. Each lane keeps its own stretch of each
cell, an empty one where it has no business there.
"""

from typing import Annotated, NamedTuple

import numpy as np

from kdrender.lanes import (
    INFINITY,
    LANES,
    Float,
    Int,
    Long,
    Queue,
    any_lane,
    as_float,
    bits,
    confine,
    count_lanes,
    fma,
    kernel,
    load,
    maximum,
    minimum,
    select,
    store,
)
from kdrender.lanes.functions import lowest_bit
from kdrender.lanes.memory import peek
from kdrender.lanes.queue import load_wide
from kdrender.lanes.vectors import WIDE, LongX8, WideFloat
from kdrender.shapes.ray import Aim, Axes, Hit, Rank, precedes
from kdrender.shapes.triangle import FACE_OFFSET, coordinates, four_triangles, intersect, may_hit
from kdrender.tree.node import (
    BLOCK,
    INDEX_BYTES,
    LEAF,
    MAX_DEPTH,
    NODE_BYTES,
    Node,
    Tree,
    axis_of,
    block_at,
    empty_children,
    last_position,
    mark_visit,
    most_steps,
    prefetch_grandchildren,
    read_extension,
    read_node,
)
from kdrender.tree.tracing.frustum import Beam, beam_around, dismissed
from kdrender.tree.tracing.slabs import Course, Flight, Pace, pace_of

PACKET = WIDE
_MAILBOXES = 64


class Notes(NamedTuple):
    course: Course
    aim: Aim
    heading: Int  # equal for rays with the same signs and longest axis; negative for one that misses the tree
    near: Float  # the stack, a packet a level
    far: Float
    node: Long  # the stack, an entry a level
    pace: Pace  # a packet an axis
    tested: Long  # a triangle lies in several leaves, and is tested once for all rays
    block: LongX8  # the triangles being tried
    passed: Long  # those that passed the filter
    rays: Int  # and where the vector of rays starts that each passed for


Notebook = Annotated[Queue[Notes], PACKET * (MAX_DEPTH + 1)]


class Effort(NamedTuple):
    nodes: int  # visited by the packet; negative if the walk never ends, which only a damaged tree can cause
    triangles: int
    leaves: int
    leaf_lanes: int  # the lanes that had business in those leaves


class Packet(NamedTuple):
    flights: Queue[Flight]
    first: int
    heading: int
    axes: Axes
    beam: Beam


@kernel
def _filter(tree: Tree, packet: Packet, notes: Notebook, indices: int, count: int) -> int:
    """Try a block of a leaf. Returns how many pairs of a triangle and a vector of rays passed."""
    store(notes.block, 0, block_at(tree.file, indices, count))
    if tree.visits:
        mark_visit(tree, indices)
        for k in range(BLOCK):
            mark_visit(tree, notes.block[k])
    x, y, z = four_triangles(tree.file, notes.block, 0, packet.axes)
    gone = dismissed(packet.beam, x, y, z)
    x, y, z = four_triangles(tree.file, notes.block, 4, packet.axes)
    left = ~(gone | dismissed(packet.beam, x, y, z) << 16) & 0x88888888 >> 4 * (BLOCK - count)

    ray, passed = load_wide(notes.aim.ray, 0), 0
    while left:
        position, left = notes.block[lowest_bit(left) >> 2], left & left - 1
        mailbox = position >> 3 & _MAILBOXES - 1
        if notes.tested[mailbox] != position:
            notes.tested[mailbox] = position
            lanes = bits(may_hit(coordinates(tree.file.address + position, packet.axes), ray.origin, ray.shear))
            for at in range(0, PACKET, LANES):
                notes.passed[passed], notes.rays[passed] = position, at
                passed += lanes >> at & (1 << LANES) - 1 != 0
    return passed


@kernel
def _test_leaf(tree: Tree, packet: Packet, notes: Notebook, leaf: Node, any_hit: bool) -> None:
    for done in range(0, leaf.second, BLOCK):
        indices = confine(leaf.target + INDEX_BYTES * done, last_position(tree.file))
        for k in range(_filter(tree, packet, notes, indices, min(leaf.second - done, BLOCK))):
            position, at = notes.passed[k], notes.rays[k]
            address, best = tree.file.address + position, load(packet.flights.hit, packet.first + at)
            triangle, face = coordinates(address, packet.axes), Int(peek(np.int32, address + FACE_OFFSET))
            hit, distance, weights = intersect(triangle, load(notes.aim.ray, at), tree.fronts_first)
            rank = Rank(distance, face)
            nearer = precedes(rank, best) & precedes(load(packet.flights.after, packet.first + at), rank)
            found = Hit(select(any_hit, Float(-INFINITY), distance), face, Long(position), weights)
            member = load(notes.heading, at) == packet.heading
            store(packet.flights.hit, packet.first + at, select(hit & nearer & member, found, best))


@kernel
def trace_packet(tree: Tree, flights: Queue[Flight], at: int, leader: int, any_hit: bool, notes: Notebook) -> Effort:
    """Trace the rays in `notes` that head as the one in lane `leader` does. Their flights lie from `at` on."""
    origin, inverse, margin, near, far = load_wide(notes.course, 0)
    heading = notes.heading[leader]
    members = load_wide(notes.heading, 0) == heading
    near, far = select(members, near, INFINITY), select(members, far, -INFINITY)
    beam = beam_around(load_wide(notes.aim.ray, 0), notes.aim.ray.origin[leader], margin, members)
    packet = Packet(flights, at, heading, notes.aim.axes[leader], beam)
    store(notes.pace, 0, pace_of(origin.x, inverse.x, margin))
    store(notes.pace, PACKET, pace_of(origin.y, inverse.y, margin))
    store(notes.pace, 2 * PACKET, pace_of(origin.z, inverse.z, margin))
    for mailbox in range(0, _MAILBOXES, LANES):
        store(notes.tested, mailbox, Long(-1))

    node, top, patience = read_node(tree.file, tree.root), 0, most_steps(tree.file)
    nodes = triangles = leaves = leaf_lanes = 0
    while nodes < patience:
        nodes += 1
        if tree.visits:
            mark_visit(tree, node.target)
        if node.tag != LEAF:
            axis = axis_of(node.tag)
            plane, pace = WideFloat(as_float(node.second)), load_wide(notes.pace, PACKET * axis)
            before = minimum(fma(plane, pace.inverse, pace.exits), far)
            beyond = maximum(fma(plane, pace.inverse, pace.enters), near)
            prefetch_grandchildren(tree.file, node)
            backward = heading >> axis & 1
            nothing_before, nothing_beyond = empty_children(node.tag, node.second, backward != 0)
            first, second = bits(near <= before) & nothing_before - 1, bits(beyond <= far) & nothing_beyond - 1
            side = NODE_BYTES * backward
            if first:
                notes.node[top] = node.target + (side ^ NODE_BYTES)
                store(notes.near, PACKET * top, beyond)
                store(notes.far, PACKET * top, far)
                top, far = minimum(top + (second != 0), MAX_DEPTH), before
                node = read_node(tree.file, node.target + side)
                continue
            if second:
                node, near = read_node(tree.file, node.target + (side ^ NODE_BYTES)), beyond
                continue
        elif node.second < 0:
            node = read_extension(tree.file, node.target)
            continue
        elif node.second > 0:
            triangles, leaves, leaf_lanes = triangles + node.second, leaves + 1, leaf_lanes + count_lanes(near <= far)
            patience -= node.second
            if patience <= 0:
                break
            _test_leaf(tree, packet, notes, node, any_hit)
        nearest = load_wide(flights.hit.distance, at)
        while True:
            if top == 0:
                return Effort(nodes, triangles, leaves, leaf_lanes)
            top -= 1
            near, far = load_wide(notes.near, PACKET * top), minimum(nearest, load_wide(notes.far, PACKET * top))
            if any_lane(near <= far):
                break
        node = read_node(tree.file, notes.node[top])
    return Effort(-1, triangles, leaves, leaf_lanes)
