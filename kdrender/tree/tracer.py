"""Traces a batch of rays, as packets where that pays and through the stream where it does not."""

from kdrender.errors import KdrenderError
from kdrender.lanes import LANES, Int, Queue, allocate, any_lane, append, entry, in_use, kernel, lane_numbers, load, select, store, INFINITY
from kdrender.tree.node import Tree
from kdrender.tree.packet import PacketStack, trace_packet
from kdrender.tree.ray import MISS, Flight, Hit, Ray, plot_course, turn
from kdrender.tree.slots import new_workspace
from kdrender.tree.stream import trace_stream

_BREAK_EVEN = 5  # a packet beats the stream while its leaves serve this many lanes on average
_LONGEST_PAUSE = 16


@entry
def _launch(tree: Tree, flights: Queue[Flight], count: int, any_hit: bool, stack: PacketStack) -> int:
    """Prepare every ray and trace those that form packets. Returns how many wait for the stream, or -1 for damage.

    Whether rays travel together is learnt by trying: after a packet that fell apart, ever more are passed over.
    """
    waiting = pause = passed_over = 0
    for at in range(0, count, LANES):
        ray = load(flights.ray, at)
        store(flights.hit.distance, at, ray.greatest)
        store(flights.hit.face, at, Int(MISS))
        course = plot_course(tree, ray)
        aimed = in_use(at, count) & (course.near <= course.far)
        if not any_lane(aimed):
            continue
        axes, turned = turn(ray)
        store(flights.course, at, course)
        store(flights.course.near, at, select(aimed, course.near, INFINITY))
        store(flights.course.far, at, select(aimed, course.far, -INFINITY))
        store(flights.axes, at, axes)
        store(flights.turned, at, turned)

        heading = axes.z << 3 | Int(course.inverse.x < 0) << 2 | Int(course.inverse.y < 0) << 1 | Int(course.inverse.z < 0)
        if any_lane(aimed & (heading != heading[0])) or passed_over < pause:
            waiting = append(flights.waiting, waiting, lane_numbers() + at, aimed)
            passed_over += 1
            continue
        effort = trace_packet(tree, flights, at, any_hit, stack)
        if effort.nodes < 0:
            return -1
        fell_apart = effort.leaf_lanes < _BREAK_EVEN * effort.leaves
        pause, passed_over = min(2 * pause + 1, _LONGEST_PAUSE) if fell_apart else 0, 0
    return waiting


class Tracer:
    """Fill `rays`, call `trace`, read `hits`. One tracer serves one thread."""

    entries = (_launch, trace_stream)

    def __init__(self, tree: Tree, name: str) -> None:
        self._tree, self._name = tree, name
        self._flights, self._stack, self._workspace = allocate(Queue[Flight]), allocate(PacketStack), new_workspace()
        self.rays: Queue[Ray] = self._flights.ray
        self.hits: Queue[Hit] = self._flights.hit

    def trace(self, count: int, any_hit: bool = False) -> None:
        """With `any_hit`, a ray stops at the first triangle it finds, and only `face != MISS` has meaning."""
        waiting = _launch(self._tree, self._flights, count, any_hit, self._stack)
        if waiting < 0 or not trace_stream(self._tree, self._flights, waiting, any_hit, self._workspace):
            raise KdrenderError(f"{self._name}: the tree is damaged (its nodes form a loop); build the file again")
