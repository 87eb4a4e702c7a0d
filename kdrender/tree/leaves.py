"""What the stream does for the slots that stopped at a leaf, or at an extension, which looks like one."""

from kdrender.lanes import (
    INFINITY,
    LANES,
    Float,
    Int,
    Long,
    Queue,
    Vec3,
    any_lane,
    append,
    as_int,
    confine,
    in_use,
    kernel,
    lane_numbers,
    load,
    maximum,
    select,
    store,
)
from kdrender.lanes.layout import numba_type
from kdrender.lanes.memory import address_of, fetch, prefetch, prefetch_eight
from kdrender.lanes.rows import Rows
from kdrender.tree.node import (
    INDEX_BYTES,
    LEAF,
    Node,
    Tree,
    block_at,
    encode,
    last_position,
    read_extension,
    second_word,
)
from kdrender.tree.ray import Aim, Axes, Flight, Hit, Turned, rotated
from kdrender.tree.slots import BLOCK, Held, Slots, Workspace
from kdrender.tree.triangle import TRIANGLE_BYTES, Stored, Triangle, edge_sides, four_triangles, intersect

_AIM_BYTES = numba_type(Rows[Aim]).stride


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
        slots.held[k] = Held(slot, node.target, encode(node.tag, node.second, 0))  # type: ignore[arg-type]
    return leaves


@kernel
def _find_triangles(tree: Tree, workspace: Workspace, leaves: int) -> None:
    """Read a block of each leaf's indices, and prefetch its triangles."""
    slots, found = workspace.slots, workspace.blocks.triangle
    for block in range(leaves):
        slot = slots.leaves[block]
        prefetch(address_of(workspace.aims) + _AIM_BYTES * slots.ray[slot])
        slots.counts[block] = count = second_word(slots.words[slot])
        store(found, BLOCK * block, block_at(tree.file, slots.node[slot], count))
    for block in range(leaves):
        prefetch_eight(tree.file.address + TRIANGLE_BYTES // 2, address_of(found) + 8 * BLOCK * block)


@kernel
def _sides(tree: Tree, found: Queue[Long], at: int, axes: Axes, ray: Turned) -> tuple[int, int]:
    x, y, z = four_triangles(tree.file, found, at, axes)
    return edge_sides(x, y, z, ray.origin, ray.shear)


@kernel
def _filter(tree: Tree, workspace: Workspace, leaves: int) -> int:
    """Try each leaf's ray on its block. Returns how many of the blocks' lanes passed."""
    slots, found, passed = workspace.slots, workspace.blocks.triangle, 0
    for block in range(leaves):
        turned, axes = workspace.aims[slots.ray[slots.leaves[block]]]
        first, second = (
            _sides(tree, found, BLOCK * block, axes, turned),
            _sides(tree, found, BLOCK * block + 4, axes, turned),
        )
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
    passed = _filter(tree, workspace, leaves)
    for first in range(0, passed, LANES):
        for k in range(min(LANES, passed - first)):
            pair = found.passed[first + k]
            slot = slots.leaves[pair >> 3]
            candidates.slot[k], candidates.ray[k] = slot, slots.ray[slot]
            candidates.hit.triangle[k] = found.triangle[pair]

        turned, axes = workspace.aims[load(candidates.ray, 0)]
        positions = load(candidates.hit.triangle, 0)
        triangle, faces = fetch(Stored, tree.file, positions)
        hit, distances, weights = intersect(Triangle(*rotated(Vec3(*triangle), axes.z == 0, axes.z == 1)), turned)  # type: ignore[arg-type]
        store(candidates.hit, 0, Hit(distances, faces, positions, weights))

        for listed in range(append(candidates.hits, 0, lane_numbers(), hit & in_use(first, passed))):
            k = candidates.hits[listed]
            slot, ray, new = candidates.slot[k], candidates.ray[k], candidates.hit[k]
            nearest = slots.nearest[slot]
            if (new.distance < nearest) | ((new.distance == nearest) & (new.face < flights.hit.face[ray])):
                flights.hit[ray] = new
                slots.nearest[slot] = select(any_hit, -INFINITY, new.distance)
