"""What the stream does for the slots that stopped at a leaf, or at an extension, which looks like one."""

from kdrender.lanes import (
    INFINITY,
    LANES,
    Float,
    Int,
    Long,
    Queue,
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
from kdrender.shapes.ray import Aim, Axes, Hit, Turned, precedes
from kdrender.shapes.triangle import FACE_OFFSET, Stored, edge_sides, four_triangles, intersect, turned_triangle
from kdrender.tree.node import (
    BLOCK,
    INDEX_BYTES,
    LEAF,
    Node,
    Tree,
    block_at,
    encode,
    last_position,
    mark_visit,
    read_extension,
    second_word,
)
from kdrender.tree.tracing.slabs import Flight
from kdrender.tree.tracing.slots import SLOTS, Candidate, Held, Slots, Workspace

_AIM_BYTES = numba_type(Rows[Aim]).stride
_ALWAYS_CACHED = 1 << 18  # bytes; prefetching from a smaller file only costs time


@kernel
def hold_unusual(tree: Tree, slots: Slots, unusual: int, leaves: int) -> int:
    """Deal with extensions and long leaves. Returns the new count of leaves to test.

    The node behind an extension, like the rest of a long leaf, is held for the next round as an ordinary node
    that stands at its own target, with an offset of 0.
    """
    for k in range(unusual):
        slot = slots.unusual[k]
        position, count = slots.walk.node[slot], second_word(slots.walk.words[slot])
        if count < 0:
            node = read_extension(tree.file, position)
        else:
            node = Node(LEAF, count - BLOCK, confine(position + BLOCK * INDEX_BYTES, last_position(tree.file)))
            slots.leaves[leaves] = slot
            leaves += 1
        slots.held[k] = Held(slot, node.target, encode(node.tag, node.second, 0))  # type: ignore[arg-type]
    return leaves


@kernel
def find_triangles(tree: Tree, workspace: Workspace, leaves: int) -> None:
    """Read a block of each leaf's indices, and prefetch both ends of its triangles."""
    slots, found = workspace.slots, workspace.blocks.triangle
    for block in range(leaves):
        slot = slots.leaves[block]
        prefetch(address_of(workspace.aims) + _AIM_BYTES * slots.walk.ray[slot])
        slots.counts[block] = count = second_word(slots.walk.words[slot])
        store(found, BLOCK * block, block_at(tree.file, slots.walk.node[slot], count))
    for k in range(BLOCK * leaves if tree.visits else 0):
        mark_visit(tree, found[k])
    for block in range(leaves if tree.file.size > _ALWAYS_CACHED else 0):
        prefetch_eight(tree.file.address, address_of(found) + 8 * BLOCK * block)
        prefetch_eight(tree.file.address + FACE_OFFSET, address_of(found) + 8 * BLOCK * block)


@kernel
def _sides(tree: Tree, found: Queue[Long], at: int, axes: Axes, ray: Turned) -> tuple[int, int]:
    x, y, z = four_triangles(tree.file, found, at, axes)
    return edge_sides(x, y, z, ray.origin, ray.shear)


@kernel
def _filter(tree: Tree, workspace: Workspace, leaves: int) -> int:
    """Try each leaf's ray on its block. Returns how many of the blocks' lanes passed."""
    slots, found, passed = workspace.slots, workspace.blocks.triangle, 0
    for block in range(leaves):
        turned, axes = workspace.aims[slots.walk.ray[slots.leaves[block]]]
        first = _sides(tree, found, BLOCK * block, axes, turned)
        second = _sides(tree, found, BLOCK * block + 4, axes, turned)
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
def find_candidates(tree: Tree, workspace: Workspace, leaves: int, candidates: int) -> int:
    """Queue each triangle of a leaf's block that its ray may hit. Returns the new count of candidates."""
    slots, walks, blocks = workspace.slots, workspace.slots.walk, workspace.blocks
    for k in range(_filter(tree, workspace, leaves)):
        lane = blocks.passed[k]
        slot, triangle = slots.leaves[lane // BLOCK], blocks.triangle[lane]
        workspace.candidates[candidates] = Candidate(slot, walks.ray[slot], walks.nearest[slot], triangle)
        candidates += triangle != walks.tested[slot]
        walks.tested[slot] = triangle
    return candidates


@kernel
def judge(tree: Tree, flights: Queue[Flight], workspace: Workspace, count: int, any_hit: bool, last: bool) -> int:
    """Record the candidates' hits. A shadow ray's is put at minus infinity, which ends the ray.

    Until the `last` ray has started, only whole vectors are tested. Returns how many candidates are left. Their
    rays go on meanwhile, and may even give up their slots.
    """
    walks, candidates, verdicts = workspace.slots.walk, workspace.candidates, workspace.verdicts
    due = count if last else count & -LANES
    for first in range(0, due, LANES):
        _, rays, limits, positions = load(candidates, first)
        (turned, axes), (triangle, faces) = workspace.aims[rays], fetch(Stored, tree.file, positions)
        hit, distances, weights = intersect(turned_triangle(triangle, axes), turned, tree.fronts_first)
        store(verdicts.hit, 0, Hit(distances, faces, positions, weights))

        for listed in range(append(verdicts.hits, 0, lane_numbers(), hit & (distances <= limits) & in_use(first, due))):
            k = verdicts.hits[listed]
            slot, ray, new = candidates.slot[first + k], candidates.ray[first + k], verdicts.hit[k]
            if precedes(new, flights.hit[ray]) & precedes(flights.after[ray], new):
                nearest = select(any_hit, -INFINITY, new.distance)
                flights.hit[ray] = Hit(nearest, new.face, new.triangle, new.weights)  # type: ignore[arg-type]
                walks.nearest[select(walks.ray[slot] == ray, slot, SLOTS)] = nearest
    store(candidates, 0, load(candidates, due))
    return count - due
