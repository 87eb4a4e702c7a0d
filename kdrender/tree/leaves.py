"""What the stream does for the slots that stopped at a leaf, or at an extension, which looks like one."""

import numpy as np

from kdrender.lanes import INFINITY, LANES, Int, Long, Float, Queue, any_lane, as_int, maximum, append, confine, in_use, kernel, lane_numbers, load, select, store
from kdrender.lanes.memory import peek, prefetch, quads
from kdrender.lanes.vectors import IntX8, LongX8
from kdrender.lanes.functions import eight_lane_numbers
from kdrender.tree.node import INDEX_BYTES, LEAF, Node, Tree, encode, last_position, read_extension, second_word
from kdrender.tree.ray import Axes, Flight, Hit, Turned
from kdrender.tree.slots import BLOCK, Held, Slots, Workspace
from kdrender.tree.triangle import AXIS_BYTES, FACE_OFFSET, coordinates, edge_sides, intersect


@kernel
def hold_unusual(tree: Tree, slots: Slots, unusual: int, leaves: int) -> int:
    """Deal with extensions and long leaves. Returns the new count of leaves to test.

    The node behind an extension, like the rest of a long leaf, is held for the next round as an ordinary node
    that stands at its own target, with an offset of 0.
    """
    for k in range(unusual):
        slot = slots.unusual[k]
        position, count = slots.node[slot], second_word(slots.words[slot])
        if count < 0:
            node = read_extension(tree.file, position)
        else:
            node = Node(LEAF, count - BLOCK, confine(position + BLOCK * INDEX_BYTES, last_position(tree.file)))
            slots.leaves[leaves] = slot
            leaves += 1
        slots.held[k] = Held(slot, node.target, encode(node.tag, node.second, 0))
    return leaves


@kernel
def _find_triangles(tree: Tree, workspace: Workspace, leaves: int) -> None:
    """Read a block of each leaf's indices, and prefetch its triangles. Spare lanes repeat the first."""
    slots, found, lane = workspace.slots, workspace.blocks.triangle, eight_lane_numbers()
    for block in range(leaves):
        slot = slots.leaves[block]
        position, count = slots.node[slot], second_word(slots.words[slot])
        words = peek(IntX8, tree.file.address + position)
        words = select(lane < count, words + lane, words[0])
        store(found, BLOCK * block, confine(LongX8(words) * INDEX_BYTES + position, last_position(tree.file)))
        slots.counts[block] = count
    middle = tree.file.address + 16
    for at in range(0, BLOCK * leaves, BLOCK):
        prefetch(middle + found[at])
        prefetch(middle + found[at + 1])
        prefetch(middle + found[at + 2])
        prefetch(middle + found[at + 3])
        prefetch(middle + found[at + 4])
        prefetch(middle + found[at + 5])
        prefetch(middle + found[at + 6])
        prefetch(middle + found[at + 7])


@kernel
def _sides(tree: Tree, found: Queue[Long], at: int, axes: Axes, ray: Turned) -> tuple[int, int]:
    positions = (found[at], found[at + 1], found[at + 2], found[at + 3])
    x = quads(tree.file.address + AXIS_BYTES * axes.x, positions)
    y = quads(tree.file.address + AXIS_BYTES * axes.y, positions)
    z = quads(tree.file.address + AXIS_BYTES * axes.z, positions)
    return edge_sides(x, y, z, ray.origin, ray.shear)


@kernel
def _filter(tree: Tree, flights: Queue[Flight], workspace: Workspace, leaves: int) -> int:
    """Try each leaf's ray on its block. Returns how many of the blocks' lanes passed."""
    slots, found, passed = workspace.slots, workspace.blocks.triangle, 0
    for block in range(leaves):
        ray = slots.ray[slots.leaves[block]]
        axes, turned = flights.axes[ray], flights.turned[ray]
        first, second = _sides(tree, found, BLOCK * block, axes, turned), _sides(tree, found, BLOCK * block + 4, axes, turned)
        slots.left[block], slots.right[block] = first[0] | second[0] << 16, first[1] | second[1] << 16

    # Each triangle has four bits, of which three are edges. Adding 7 carries any of those into the fourth.
    for at in range(0, leaves, LANES):
        outside = (load(slots.left, at) + 0x77777777) & (load(slots.right, at) + 0x77777777)
        present = Int(0x11111111) >> (maximum(BLOCK - load(slots.counts, at), 0) << 2)
        inside = select(in_use(at, leaves), ~outside >> 3 & present, 0)
        while any_lane(inside != 0):
            lowest = inside & -inside
            lane = (as_int(Float(lowest)) >> 23) - 127 >> 2  # the exponent is the bit's number
            passed = append(workspace.blocks.passed, passed, (lane_numbers() + at) * BLOCK + lane, inside != 0)
            inside ^= lowest
    return passed


@kernel
def test_leaves(tree: Tree, flights: Queue[Flight], workspace: Workspace, leaves: int, any_hit: bool) -> None:
    """Record each ray's nearest hit in its block. A shadow ray's hit is put at minus infinity, which ends the ray."""
    slots, candidates, found = workspace.slots, workspace.candidates, workspace.blocks
    _find_triangles(tree, workspace, leaves)
    passed = _filter(tree, flights, workspace, leaves)
    for first in range(0, passed, LANES):
        for k in range(min(LANES, passed - first)):
            pair = found.passed[first + k]
            ray = slots.ray[slots.leaves[pair >> 3]]
            candidates.ray[k] = flights.turned[ray]
            candidates.triangle[k] = coordinates(tree.file.address + found.triangle[pair], flights.axes[ray])

        hit, distances, weights = intersect(load(candidates.triangle, 0), load(candidates.ray, 0))
        store(candidates.distance, 0, distances)
        store(candidates.weights, 0, weights)

        for listed in range(append(candidates.hits, 0, lane_numbers(), hit & in_use(first, passed))):
            k = candidates.hits[listed]
            pair, distance = found.passed[first + k], candidates.distance[k]
            slot, position = slots.leaves[pair >> 3], found.triangle[pair]
            ray, nearest = slots.ray[slot], slots.nearest[slot]
            face = peek(np.int32, tree.file.address + position + FACE_OFFSET)
            if (distance < nearest) | ((distance == nearest) & (face < flights.hit.face[ray])):
                flights.hit[ray] = Hit(distance, face, position, candidates.weights[k])
                slots.nearest[slot] = select(any_hit, -INFINITY, distance)
