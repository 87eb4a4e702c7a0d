"""Traversal for rays that travel together: one walk of the tree serves a whole vector of them.

The rays share the signs and the longest axis of their directions. Each lane keeps its own stretch of each
cell, an empty one where it has no business there, so it meets the same triangles as it would in the stream.
"""

from typing import Annotated, NamedTuple

import numpy as np

from kdrender.lanes import (INFINITY, LANES, Float, Int, Long, Mask, Queue, any_lane, as_float, confine, broadcast, count_lanes, kernel, load, maximum, minimum, select, store)
from kdrender.lanes.memory import peek
from kdrender.tree.node import (INDEX_BYTES, LEAF, MAX_DEPTH, NODE_BYTES, Node, Tree, last_position, most_steps, read_extension, read_node)
from kdrender.tree.ray import Flight, Hit, crossing
from kdrender.tree.triangle import FACE_OFFSET, Triangle, coordinates, intersect, may_hit


class Level(NamedTuple):
    """A vector's worth of this is one level of the stack, or one axis of the rays."""

    near: Float
    far: Float
    origin: Float
    inverse: Float
    node: Long  # one entry a level


PacketStack = Annotated[Queue[Level], LANES * (MAX_DEPTH + 1)]


class Effort(NamedTuple):
    nodes: int  # visited by the packet; negative if the walk never ends, which only a damaged tree can cause
    triangles: int
    leaves: int
    leaf_lanes: int  # the lanes that had business in those leaves


@kernel
def _test_leaf(tree: Tree, flights: Queue[Flight], at: int, leaf: Node, active: Mask, any_hit: bool) -> None:
    axes, ray, last = flights.axes[at], load(flights.turned, at), last_position(tree.file)
    for k in range(leaf.second):
        index = confine(leaf.target + INDEX_BYTES * k, last)
        position = confine(index + INDEX_BYTES * peek(np.int32, tree.file.address + index), last)
        x, y, z = coordinates(tree.file.address + position, axes)
        triangle = Triangle(broadcast(x), broadcast(y), broadcast(z))
        if any_lane(active & may_hit(triangle, ray.origin, ray.shear)):
            hit, distance, weights = intersect(triangle, ray)
            face, best = Int(peek(np.int32, tree.file.address + position + FACE_OFFSET)), load(flights.hit, at)
            nearer = (distance < best.distance) | ((distance == best.distance) & (face < best.face))
            found = Hit(select(any_hit, Float(-INFINITY), distance), face, Long(position), weights)
            store(flights.hit, at, select(active & hit & nearer, found, best))


@kernel
def trace_packet(tree: Tree, flights: Queue[Flight], at: int, any_hit: bool, stack: PacketStack) -> Effort:
    origin, inverse, margin, near, far = load(flights.course, at)
    store(stack.origin, 0, origin.x)
    store(stack.origin, LANES, origin.y)
    store(stack.origin, 2 * LANES, origin.z)
    store(stack.inverse, 0, inverse.x)
    store(stack.inverse, LANES, inverse.y)
    store(stack.inverse, 2 * LANES, inverse.z)

    node, top, patience = read_node(tree.file, tree.root), 0, most_steps(tree.file)
    nodes = triangles = leaves = leaf_lanes = 0
    while nodes + triangles < patience:
        nodes += 1
        if node.tag != LEAF:
            axis = LANES * node.tag
            enters, exits = crossing(as_float(node.second), load(stack.origin, axis), load(stack.inverse, axis), margin)
            side = NODE_BYTES * (stack.inverse[axis] < 0)
            first, second = node.target + side, node.target + NODE_BYTES - side
            before, beyond = minimum(exits, far), maximum(enters, near)
            if not any_lane(near <= before):
                node, near = read_node(tree.file, second), beyond
                continue
            stack.node[top] = second
            store(stack.near, LANES * top, beyond)
            store(stack.far, LANES * top, far)
            top = minimum(top + any_lane(beyond <= far), MAX_DEPTH)
            node, far = read_node(tree.file, first), before
            continue
        if node.second < 0:
            node = read_extension(tree.file, node.target)
            continue

        triangles += node.second
        leaves += 1
        leaf_lanes += count_lanes(near <= far)
        if node.second > 0 and triangles < patience:
            _test_leaf(tree, flights, at, node, near <= far, any_hit)
        nearest = load(flights.hit.distance, at)
        while True:
            if top == 0:
                return Effort(nodes if triangles < patience else -1, triangles, leaves, leaf_lanes)
            top -= 1
            near, far = load(stack.near, LANES * top), minimum(nearest, load(stack.far, LANES * top))
            if any_lane(near <= far):
                break
        node = read_node(tree.file, stack.node[top])
    return Effort(-1, triangles, leaves, leaf_lanes)
