"""Traversal for rays that have nothing in common: many in flight, and no branch that depends on one of them.

A round moves every slot one node with vector instructions, and sorts the slots into short lists: those that
push, those at a leaf, those that pop, those that are done. Each list then gets a plain loop, so branches stay
predictable and cache misses overlap. `leaves.py` has the loops for the leaves.
"""

import numpy as np

from kdrender.lanes import (
    LANES,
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
from kdrender.tree.leaves import hold_unusual, test_leaves
from kdrender.tree.node import LEAF, NODE_BYTES, Tree, decode, most_steps
from kdrender.tree.ray import Flight, crossing
from kdrender.tree.slots import BLOCK, DEEPEST, SLOTS, Cell, Sibling, Slots, Stack, Workspace


@kernel
def _start(tree: Tree, flights: Queue[Flight], slots: Slots, fresh: int, first: int) -> None:
    """Give the first `fresh` slots that are done the waiting rays from `first` on."""
    words = peek(np.int64, tree.file.address + tree.root)
    for k in range(fresh):
        slot, ray = slots.done[k], flights.waiting[first + k]
        slots.ray[slot], slots.course[slot], slots.nearest[slot] = ray, flights.course[ray], flights.ray.greatest[ray]
        slots.node[slot], slots.words[slot], slots.top[slot] = tree.root, words, slot + SLOTS


@kernel
def _retire(slots: Slots, first: int, done: int, busy: int) -> int:
    """With no ray left to start, the last slots move into the gaps, so that a few slow rays make cheap rounds."""
    for k in range(done - 1, first - 1, -1):
        busy -= 1
        slot = slots.done[k]
        slots.ray[slot], slots.course[slot], slots.nearest[slot] = (
            slots.ray[busy],
            slots.course[busy],
            slots.nearest[busy],
        )
        slots.node[slot], slots.words[slot], slots.top[slot] = slots.node[busy], slots.words[busy], slots.top[busy]
    return busy


@kernel
def _fetch(tree: Tree, slots: Slots, busy: int, held: int) -> None:
    """A loop of its own, so that the loads overlap."""
    for offset in range(0, 8 * busy, 8 * LANES):
        copy_from_each(address_of(slots.words) + offset, tree.file.address, address_of(slots.node) + offset)
    for k in range(held):
        slot, node, words = slots.held[k]
        slots.node[slot], slots.words[slot] = node, words


@kernel
def _step(tree: Tree, slots: Slots, busy: int) -> tuple[int, int, int, int, int]:
    """Move every slot one node. Returns the lengths of the lists."""
    pushes = leaves = unusual = pops = done = 0
    for at in range(0, busy, LANES):
        origin, inverse, margin, near, far = load(slots.course, at)
        nearest, node = load(slots.nearest, at), decode(tree.file, load(slots.node, at), load(slots.words, at))
        along_x, along_y = node.tag == 0, node.tag == 1
        start = select(along_x, origin.x, select(along_y, origin.y, origin.z))
        pace = select(along_x, inverse.x, select(along_y, inverse.y, inverse.z))
        enters, exits = crossing(as_float(node.second), start, pace, margin)

        live, inner, far = in_use(at, busy) & (near <= nearest), node.tag != LEAF, minimum(far, nearest)
        before, beyond = near <= exits, enters <= far
        upper = inner & ((pace < 0) ^ ~before)
        side = select(upper, Int(NODE_BYTES), 0)
        store(slots.node, at, node.target + Long(side))
        store(slots.course.far, at, select(inner & before, minimum(exits, far), far))
        store(slots.sibling, at, Sibling(NODE_BYTES - side - side, maximum(enters, near), far))

        both, stopped = live & inner & before & beyond, live & ~inner
        short = stopped & (confine(node.second, BLOCK) == node.second)
        slot, top = lane_numbers() + at, load(slots.top, at)
        store(slots.top, at, select(both, minimum(top + SLOTS, DEEPEST), select(short, top - SLOTS, top)))
        pushes = append(slots.pushes, pushes, slot, both)
        leaves = append(slots.leaves, leaves, slot, short & (node.second != 0))
        unusual = append(slots.unusual, unusual, slot, stopped & ~short)
        pops = append(slots.pops, pops, slot, short)
        done = append(slots.done, done, slot, in_use(at, busy) & ~live)
        prefetch_eight(tree.file.address, address_of(slots.node) + 8 * at)
        prefetch_eight(tree.file.address, address_of(slots.node) + 8 * at + 64)
    return pushes, leaves, unusual, pops, done


@kernel
def _push(slots: Slots, stack: Stack, pushes: int) -> None:
    for k in range(pushes):
        slot = slots.pushes[k]
        top, (offset, near, far) = slots.top[slot], slots.sibling[slot]
        # Thick planes overlap. With no cell nearer than the one above it, the top one tells when a ray is done.
        stack[top - SLOTS] = Cell(slots.node[slot] + offset, minimum(stack[top - 2 * SLOTS].near, near), far)


@kernel
def _pop(slots: Slots, stack: Stack, pops: int) -> None:
    for k in range(pops):
        slot = slots.pops[k]
        slots.node[slot], slots.course.near[slot], slots.course.far[slot] = stack[slots.top[slot]]


@kernel
def trace_stream(tree: Tree, flights: Queue[Flight], count: int, any_hit: bool, workspace: Workspace) -> bool:
    """Trace the first `count` waiting rays. False if one of them never ends, which only a damaged tree can cause."""
    slots, stack = workspace.slots, workspace.stack
    for at in range(0, SLOTS, LANES):
        store(slots.done, at, lane_numbers() + at)
        store(slots.node, at, Long(0))
    started = busy = min(count, SLOTS)
    for slot in range(busy):
        # The bottom of each stack, which no hit lies beyond.
        stack[slot] = Cell(0, np.nan, 0)  # type: ignore[arg-type]
    _start(tree, flights, slots, busy, 0)
    patience = most_steps(tree.file)
    while busy > 0 and patience > 0:
        pushes, leaves, unusual, pops, done = _step(tree, slots, busy)
        _push(slots, stack, pushes)
        leaves = hold_unusual(tree, slots, unusual, leaves)
        test_leaves(tree, flights, workspace, leaves, any_hit)
        _pop(slots, stack, pops)
        _fetch(tree, slots, busy, unusual)
        fresh = min(done, count - started)
        _start(tree, flights, slots, fresh, started)
        started, busy = started + fresh, _retire(slots, fresh, done, busy)
        patience = most_steps(tree.file) if done else patience - 1
    return busy == 0
