"""Traces a batch of rays on the CPU, as packets where that pays and through the stream where it does not."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from kdrender.lanes import (
    BATCH,
    LANES,
    Int,
    Queue,
    allocate,
    any_lane,
    append,
    entry,
    first_lane,
    in_use,
    kernel,
    lane_numbers,
    load,
    select,
    store,
)
from kdrender.lanes.layout import IntRows, Longs
from kdrender.lanes.queue import load_wide
from kdrender.lanes.rows import Rows, store_rows
from kdrender.shapes.ray import MISS, Aim, Hit, Rank, Ray, turn
from kdrender.tree.node import Tree, looping
from kdrender.tree.tracing.packet import PACKET, Notebook, trace_packet
from kdrender.tree.tracing.slabs import Flight, plot_course
from kdrender.tree.tracing.slots import Workspace, new_workspace
from kdrender.tree.tracing.stream import trace_stream

_BREAK_EVEN = 2  # a packet beats the stream while its leaves serve this many lanes on average
_LONGEST_PAUSE = 16
_PROBED = 8  # rays of a batch, whose walks are counted


class Rig(NamedTuple):
    tree: Tree
    flights: Queue[Flight]
    notes: Notebook
    workspace: Workspace


@kernel
def _prepare(tree: Tree, flights: Queue[Flight], at: int, count: int, notes: Notebook) -> None:
    ray = load(flights.ray, at)
    course = plot_course(tree, ray)
    aimed = in_use(at, count) & (course.near <= course.far)
    store(flights.hit.distance, at, ray.greatest)
    store(flights.hit.face, at, Int(MISS))
    lane = at % PACKET
    store(notes.heading, lane, Int(-1))
    if any_lane(aimed):
        aim, (x, y, z) = turn(ray), course.inverse
        store(notes.course, lane, course)
        store(notes.aim, lane, aim)
        store(notes.heading, lane, select(aimed, aim.axes.z << 3 | Int(z < 0) << 2 | Int(y < 0) << 1 | Int(x < 0), -1))


@kernel
def _launch(tree: Tree, flights: Queue[Flight], count: int, any_hit: bool, notes: Notebook, aims: Rows[Aim]) -> int:
    """Prepare every ray and trace those that form packets. Returns how many wait for the stream, or -1 for damage.

    Whether rays travel together is learnt by trying: after a packet that fell apart, ever more are passed over.
    """
    waiting = pause = passed_over = 0
    for first in range(0, count, PACKET):
        for at in range(first, first + PACKET, LANES):
            _prepare(tree, flights, at, count, notes)
        headings = load_wide(notes.heading, 0)
        if not any_lane(headings >= 0):
            continue
        leader = first_lane(headings >= 0)
        others = (headings >= 0) & (headings != notes.heading[leader])
        second = first_lane(others)
        if passed_over < pause or any_lane(others & (headings != notes.heading[second])):
            for lane in range(0, PACKET, LANES):
                store(flights.course, first + lane, load(notes.course, lane))
                store_rows(aims, first + lane, load(notes.aim, lane))
                aimed = load(notes.heading, lane) >= 0
                waiting = append(flights.waiting, waiting, lane_numbers() + first + lane, aimed)
            passed_over += 1
            continue
        for group in range(1 + any_lane(others)):
            effort = trace_packet(tree, flights, first, second if group else leader, any_hit, notes)
            if effort.nodes < 0:
                return -1
        fell_apart = effort.leaf_lanes < _BREAK_EVEN * effort.leaves and not any_lane(others)
        pause, passed_over = min(2 * pause + 1, _LONGEST_PAUSE) if fell_apart else 0, 0
    return waiting


@kernel
def trace_batch(rig: Rig, count: int, any_hit: bool) -> bool:
    """False for a damaged tree."""
    waiting = _launch(rig.tree, rig.flights, count, any_hit, rig.notes, rig.workspace.aims)
    return waiting >= 0 and trace_stream(rig.tree, rig.flights, waiting, any_hit, rig.workspace)


@entry
def trace_rays(rig: Rig, count: int, any_hit: bool) -> bool:
    return trace_batch(rig, count, any_hit)


@entry
def measure_efforts(rig: Rig, rays: Longs, any_hit: bool, out: IntRows) -> None:
    """Walk each listed ray as a packet of one. This overwrites hits."""
    tree, flights, notes, _ = rig
    for k in range(len(rays)):
        first, lane = rays[k] & -PACKET, rays[k] % PACKET
        for at in range(first, first + PACKET, LANES):
            _prepare(tree, flights, at, BATCH, notes)
            listed = lane_numbers() + at == rays[k]
            store(notes.heading, at - first, select(listed, load(notes.heading, at - first), -1))
        if notes.heading[lane] >= 0:
            out[0, k], out[1, k], _, _ = trace_packet(tree, flights, first, lane, any_hit, notes)


class Tracer:
    """Fill `rays`, and `after` if they go on from hits. Call `trace`, read `hits`. One tracer serves one thread."""

    def __init__(self, tree: Tree, name: str) -> None:
        self.rig, self._name = Rig(tree, allocate(Queue[Flight]), allocate(Notebook), new_workspace()), name
        self.rays: Queue[Ray] = self.rig.flights.ray
        self.hits: Queue[Hit] = self.rig.flights.hit
        self.after: Queue[Rank] = self.rig.flights.after
        self.after.distance.to_numpy()[:] = -np.inf
        self._counted = Counter[str]()

    def entries(self, efforts: bool, counting: bool) -> list[Any]:
        return [trace_rays] + [measure_efforts] * (efforts or counting)

    def trace(self, count: int, any_hit: bool = False) -> None:
        """With `any_hit`, a ray stops at the first triangle it finds, and only `face != MISS` has meaning."""
        self.check(trace_rays(self.rig, count, any_hit))

    def check(self, ended: bool) -> None:
        if not ended:
            raise looping(self._name)

    def efforts(self, count: int) -> IntRows:
        """A row for the nodes that each ray visits, and one for the triangles in its leaves."""
        return self._efforts_of(np.arange(count), False)

    def count_efforts(self, count: int, any_hit: bool) -> None:
        """Estimate those of the rays that are about to be traced, from a few of them."""
        probed = np.linspace(0, count - 1, _PROBED).astype(np.int64)
        nodes, triangles = self._efforts_of(probed, any_hit).mean(1) * count
        self._counted.update(rays=count, nodes=int(nodes), triangles=int(triangles))

    def _efforts_of(self, rays: Longs, any_hit: bool) -> IntRows:
        out = np.zeros((2, len(rays)), np.int32)
        measure_efforts(self.rig, rays, any_hit, out)
        return out

    def finish(self) -> Counter[str]:
        """The rays, nodes and triangles that were counted since the last call."""
        counted, self._counted = self._counted, Counter()
        return counted
