"""Traversal for rays that have nothing in common: many in flight, and no branch that depends on one of them.

A round moves every slot one node with vector instructions, and sorts the slots into short lists: those that
push, those at a leaf, those that pop, those that are done. Each list then gets a plain loop, so branches stay
predictable and cache misses overlap. `leaves.py` has the loops for the leaves.
"""

import numpy as np

from kdrender.lanes import (
    LANES,
    Float,
    Int,
    Long,
    Queue,
    append,
    as_float,
    confine,
    in_use,
    kernel,
    lane_numbers,
    load,
    maximum,
    minimum,
    select,
    store,
)
from kdrender.lanes.memory import address_of, copy_from_each, peek, prefetch_eight
from kdrender.tree.node import (
    BLOCK,
    LEAF,
    NODE_BYTES,
    Tree,
    axis_of,
    decode,
    empty_children,
    last_position,
    mark_visit,
    most_steps,
)
from kdrender.tree.tracing.leaves import find_candidates, find_triangles, hold_unusual, judge
from kdrender.tree.tracing.slabs import Flight, crossing
from kdrender.tree.tracing.slots import CELLS, SLOTS, Cell, Sibling, Slots, Stack, Workspace


@kernel
def _start(tree: Tree, flights: Queue[Flight], slots: Slots, fresh: int, first: int) -> None:
    """Give the first `fresh` slots that are done the waiting rays from `first` on."""
    words = peek(np.int64, tree.file.address + tree.root)
    for k in range(fresh):
        slot, ray = slots.done[k], flights.waiting[first + k]
        slots.walk[slot] = (ray, flights.course[ray], flights.ray.greatest[ray], np.nan, tree.root, words, slot, -1)


@kernel
def _retire(slots: Slots, first: int, done: int, busy: int) -> int:
    """With no ray left to start, the last slots move into the gaps, so that a few slow rays make cheap rounds."""
    for k in range(done - 1, first - 1, -1):
        busy -= 1
        slots.walk[slots.done[k]] = slots.walk[busy]
        slots.walk.ray[busy], slots.walk.nearest[busy] = -1, np.nan  # or a late hit of that ray would wake the copy
    return busy


@kernel
def _fetch(tree: Tree, slots: Slots, busy: int, held: int) -> None:
    """A loop of its own, so that the loads overlap."""
    walks = slots.walk
    for offset in range(0, 8 * busy, 8 * LANES):
        copy_from_each(address_of(walks.words) + offset, tree.file.address, address_of(walks.node) + offset)
    for k in range(held):
        slot, node, words = slots.held[k]
        walks.node[slot], walks.words[slot] = node, words


@kernel
def _step(tree: Tree, slots: Slots, busy: int) -> tuple[int, int]:
    """Move every slot one node. Returns how many push, and how many stop."""
    walks, slot, pushes, stops = slots.walk, lane_numbers(), 0, 0
    for at in range(0, busy, LANES):
        _, (origin, inverse, margin, near, far), nearest, onward, node, words, _, _ = load(walks, at)
        tag, second, offset = decode(words)
        along_x, along_y = axis_of(tag) == 0, axis_of(tag) == 1
        start = select(along_x, origin.x, select(along_y, origin.y, origin.z))
        pace = select(along_x, inverse.x, select(along_y, inverse.y, inverse.z))
        enters, exits = crossing(as_float(second), start, pace, margin)
        enters, far = maximum(enters, near), minimum(far, nearest)

        exits, inner = minimum(exits, far), tag != LEAF
        nothing_before, nothing_beyond = empty_children(tag, second, pace < 0)
        before = inner & ~nothing_before & (near <= exits)
        beyond = inner & ~nothing_beyond & (enters <= far)
        both, upper = before & beyond, inner & ((pace < 0) ^ ~before)
        ahead = Long(offset / NODE_BYTES + Int(upper)) << 3  # counted in nodes, the sum cannot overflow 32 bits
        store(walks.node, at, confine(node + ahead, last_position(tree.file)))
        store(walks.course.near, at, select(beyond & ~before, enters, near))
        store(walks.course.far, at, select(before, exits, far))
        store(slots.sibling, at, Sibling(far, enters))

        pushes = append(slots.pushes, pushes, slot | select(upper, Int(-NODE_BYTES), NODE_BYTES) << 16, both)
        alive = minimum(onward, near) <= nearest  # a ray that runs inside a plane may have stacked a nearer cell
        count = select(alive, select(inner, Int(0), confine(second, BLOCK + 1)), -1)
        stops = append(slots.stops, stops, slot | count << 16, ~(before | beyond))
        # The vector before this one: its nodes are known by now, so the prefetches need not wait.
        earlier = address_of(walks.node) + 8 * ((at - LANES) % SLOTS)
        prefetch_eight(tree.file.address, earlier)
        prefetch_eight(tree.file.address, earlier + 64)
        slot += LANES
    return pushes, stops


@kernel
def _sort(slots: Slots, stops: int, busy: int) -> tuple[int, int, int, int]:
    """Few slots stop in a round, so telling them apart here takes far fewer vectors than in the step."""
    leaves = unusual = pops = done = 0
    for at in range(0, stops, LANES):
        stop = load(slots.stops, at)
        slot, count = stop & 0xFFFF, stop >> 16
        listed = in_use(at, stops) & (slot < busy)
        short = listed & (count <= BLOCK)
        leaves = append(slots.leaves, leaves, slot, short & (count != 0))
        unusual = append(slots.unusual, unusual, slot, listed & (count == BLOCK + 1))
        pops = append(slots.pops, pops, slot, short)
        done = append(slots.done, done, slot, listed & (stop < 0))
    return leaves, unusual, pops, done


@kernel
def _push(slots: Slots, stack: Stack, pushes: int) -> None:
    walks = slots.walk
    for k in range(pushes):
        slot, offset = slots.pushes[k] & 0xFFFF, slots.pushes[k] >> 16
        top, onward, (far, enters) = walks.top[slot], walks.onward[slot], slots.sibling[slot]
        # Thick planes overlap. With no cell nearer than the one above it, the top one tells when a ray is done.
        walks.onward[slot] = minimum(onward, enters)
        stack[top & CELLS - 1], walks.top[slot] = Cell(walks.node[slot] + offset, far, onward), top + SLOTS


@kernel
def _pop(slots: Slots, stack: Stack, pops: int) -> None:
    """A ray with an empty stack gets a NaN for `near`, and the next step finds it done."""
    walks = slots.walk
    for k in range(pops):
        slot = slots.pops[k]
        top, near = walks.top[slot] - SLOTS, walks.onward[slot]
        walks.node[slot], walks.course.far[slot], walks.onward[slot] = stack[top & CELLS - 1]
        walks.top[slot], walks.course.near[slot] = top, near


@kernel
def trace_stream(tree: Tree, flights: Queue[Flight], count: int, any_hit: bool, workspace: Workspace) -> bool:
    """Trace the first `count` waiting rays. False if one of them never ends, which only a damaged tree can cause."""
    slots, stack = workspace.slots, workspace.stack
    for at in range(0, SLOTS, LANES):
        store(slots.done, at, lane_numbers() + at)
        store(slots.walk.nearest, at, Float(np.nan))
    started = busy = min(count, SLOTS)
    _start(tree, flights, slots, busy, 0)
    patience, candidates = most_steps(tree.file), 0
    while busy > 0 and patience > 0:
        pushes, stops = _step(tree, slots, busy)
        for slot in range(busy if tree.visits else 0):
            mark_visit(tree, slots.walk.node[slot])
        leaves, unusual, pops, done = _sort(slots, stops, busy)
        leaves = hold_unusual(tree, slots, unusual, leaves)
        find_triangles(tree, workspace, leaves)
        _push(slots, stack, pushes)  # while the triangles arrive
        _pop(slots, stack, pops)
        candidates = find_candidates(tree, workspace, leaves, candidates)
        candidates = judge(tree, flights, workspace, candidates, any_hit, started == count)
        _fetch(tree, slots, busy, unusual)
        fresh = min(done, count - started)
        _start(tree, flights, slots, fresh, started)
        started, busy = started + fresh, _retire(slots, fresh, done, busy)
        patience = most_steps(tree.file) if done else patience - 1
    return busy == 0
