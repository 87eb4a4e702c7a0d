"""Traversal on a GPU: one ray a thread, with a stack of its own. It takes the steps of a packet of one.

Inner nodes have a loop to themselves, so that a warp's threads reach their leaves together: Aila and Laine,
"Understanding the Efficiency of Ray Traversal on GPUs" (2009).
"""

from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kdrender.lanes import (
    INFINITY,
    Float,
    Int,
    Long,
    Queue,
    Vec2,
    any_lane,
    as_float,
    confine,
    each,
    fma,
    gpu_entry,
    kernel,
    load,
    maximum,
    minimum,
    select,
    store,
)
from kdrender.lanes.layout import IntRows, Longs
from kdrender.lanes.memory import peek
from kdrender.lanes.threads import atomic_add, stack_of
from kdrender.shapes.ray import MISS, Aim, Axes, Hit, Rank, Ray, precedes, turn
from kdrender.shapes.triangle import FACE_OFFSET, coordinates, intersect, may_hit
from kdrender.tree.node import (
    INDEX_BYTES,
    LEAF,
    MAX_DEPTH,
    NODE_BYTES,
    Node,
    Tree,
    axis_of,
    empty_children,
    last_position,
    looping,
    most_steps,
    read_aligned_node,
    read_extension,
)
from kdrender.tree.tracing.slabs import pace_of, plot_course

if TYPE_CHECKING:
    from kdrender.lanes.cuda.gpu import Gpu

# A ledger is where a launch leaves what Python reads later: the walks that never ended, and the counted efforts.
LEDGER = ("endless", "rays", "nodes", "triangles")
_ENDLESS, _RAYS, _NODES, _TRIANGLES = range(len(LEDGER))
_PROBE_SPACING = 64  # one ray in so many is counted
_LONG_WALK = 1 << 14  # steps and tests, after which a walk looks at the ledger


class Trip(NamedTuple):
    ray: Ray
    after: Rank  # zeros in a queue whose rays all start afresh, since a picture's hits lie beyond 0
    hit: Hit


@kernel
def from_the_start() -> Rank:
    return Rank(Float(-INFINITY), Int(0))


class Walk(NamedTuple):
    hit: Hit
    nodes: int
    triangles: int


@kernel
def _test_leaf(tree: Tree, leaf: Node, aim: Aim, after: Rank, best: Hit) -> Hit:
    file, axes = tree.file, Axes(aim.axes.x[0], aim.axes.y[0], aim.axes.z[0])
    index, end = leaf.target, min(leaf.target + INDEX_BYTES * leaf.second, file.size)
    while index < end:
        position = confine(index + INDEX_BYTES * peek(np.int32, file.address + index), last_position(file))
        triangle = coordinates(file.address + position, axes)
        if any_lane(may_hit(triangle, aim.ray.origin, aim.ray.shear)):
            hit, distance, weights = intersect(triangle, aim.ray, tree.fronts_first)
            face = Int(peek(np.int32, file.address + position + FACE_OFFSET))
            found = Hit(distance, face, Long(position), weights)
            best = select(hit & precedes(after, found) & precedes(found, best), found, best)
        index += INDEX_BYTES
    return best


@kernel
def walk(tree: Tree, ray: Ray, after: Rank, any_hit: bool, ledger: Longs) -> Walk:
    (origin, inverse, margin, near, far), aim = plot_course(tree, ray), turn(ray)
    best = Hit(ray.greatest, Int(MISS), Long(0), Vec2(Float(0), Float(0)))
    if not any_lane(near <= far):
        return Walk(best, 0, 0)
    x, y = pace_of(origin.x, inverse.x, margin), pace_of(origin.y, inverse.y, margin)
    z = pace_of(origin.z, inverse.z, margin)
    later_node, later_near, later_far = stack_of(np.int64), stack_of(np.float32), stack_of(np.float32)
    node, top, nodes, triangles = read_aligned_node(tree.file, tree.root & -NODE_BYTES), 0, 0, 0
    patience = _LONG_WALK
    while True:
        deepest = nodes + MAX_DEPTH
        while node.tag != LEAF and nodes < deepest:
            axis, plane = axis_of(node.tag), Float(as_float(node.second))
            pace = select(axis == 0, x, select(axis == 1, y, z))
            before = minimum(fma(plane, pace.inverse, pace.exits), far)
            beyond = maximum(fma(plane, pace.inverse, pace.enters), near)
            backward = any_lane(pace.inverse < 0)
            nothing_before, nothing_beyond = empty_children(node.tag, node.second, backward)
            first, second = any_lane(near <= before) & ~nothing_before, any_lane(beyond <= far) & ~nothing_beyond
            if not (first | second):
                node = Node(LEAF, 0, 0)  # stands for this node in the count
                break
            if first & second & (top < MAX_DEPTH):
                later_node[top] = node.target + NODE_BYTES * (not backward)
                later_near[top], later_far[top] = beyond[0], far[0]
                top += 1
            near, far = select(first, near, beyond), select(first, before, far)
            node, nodes = read_aligned_node(tree.file, node.target + NODE_BYTES * (backward == first)), nodes + 1
        nodes, triangles = nodes + 1, triangles + max(node.second, 0)
        if node.tag != LEAF or nodes + triangles >= patience:
            # A launch cannot be stopped, so once one walk has shown that the tree is damaged, the others give up.
            endless = node.tag != LEAF or nodes + triangles >= most_steps(tree.file)
            if atomic_add(ledger, _ENDLESS, endless) or endless:
                return Walk(best, nodes, triangles)
            patience = nodes + triangles + _LONG_WALK
        if node.second < 0:
            node = read_extension(tree.file, node.target)
            continue
        best = _test_leaf(tree, node, aim, after, best)
        if any_hit and best.face[0] != MISS:
            return Walk(best, nodes, triangles)
        while True:  # thick planes overlap, so one cell beyond the hit says nothing of the next
            if top == 0:
                return Walk(best, nodes, triangles)
            top -= 1
            near, far = Float(later_near[top]), minimum(best.distance, Float(later_far[top]))
            if any_lane(near <= far):
                break
        node = read_aligned_node(tree.file, later_node[top])


@gpu_entry
def walk_rays(trips: Queue[Trip], count: int, tree: Tree, any_hit: bool, ledger: Longs, counting: bool) -> None:
    for at in each(count):
        hit, nodes, triangles = walk(tree, load(trips.ray, at), load(trips.after, at), any_hit, ledger)
        store(trips.hit, at, hit)
        if counting and at % _PROBE_SPACING == 0:
            share = min(count - at, _PROBE_SPACING)
            atomic_add(ledger, _RAYS, share)
            atomic_add(ledger, _NODES, share * nodes)
            atomic_add(ledger, _TRIANGLES, share * triangles)


@gpu_entry
def measure_walks(rays: Queue[Ray], count: int, tree: Tree, ledger: Longs, out: IntRows) -> None:
    for at in each(count):
        _, out[0, at], out[1, at] = walk(tree, load(rays, at), from_the_start(), False, ledger)


def settle(ledger: Any, name: str) -> Counter[str]:
    """Wait for the walks, and take what they have noted."""
    noted = Counter(dict(zip(LEDGER, ledger.read().tolist(), strict=True)))
    ledger.clear()
    if noted.pop("endless"):
        raise looping(name)
    return noted


class GpuTracer:
    """As the CPU's `Tracer`, but it waits for nothing, so only `finish` can report a damaged tree."""

    def __init__(self, gpu: "Gpu", tree: Tree, name: str, purpose: str) -> None:
        self._gpu, self._tree, self._name, self._counting = gpu, tree, name, False
        self._trips = gpu.queue(Queue[Trip], purpose)
        self.rays, self.after, self.hits = self._trips.ray, self._trips.after, self._trips.hit
        self._ledger = gpu.upload(np.zeros(len(LEDGER), np.int64))

    def entries(self, efforts: bool, counting: bool) -> list[Any]:
        return [walk_rays] + [measure_walks] * efforts

    def trace(self, count: int, any_hit: bool = False) -> None:
        walk_rays(self._trips, count, self._tree, any_hit, self._ledger, self._counting)
        self._counting = False

    def efforts(self, count: int) -> IntRows:
        out = np.zeros((2, count), np.int32)
        with self._gpu.lent(out) as lent:
            measure_walks(self.rays, count, self._tree, self._ledger, lent)
        return out

    def count_efforts(self, count: int, any_hit: bool) -> None:
        self._counting = True

    def finish(self) -> Counter[str]:
        return settle(self._ledger, self._name)
