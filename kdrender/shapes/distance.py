"""The point of a shape that is nearest to a given one. All is in plain float64, with the given point at the origin."""

from typing import Any

from kdrender.lanes import Vec3, clamp, cross, dot, inline, maximum, minimum, sqrt
from kdrender.lanes.geometry import TINY_DOUBLE


@inline
def _on_segment(start: Any, end: Any) -> tuple[Any, Any]:
    """The squared distance, and the weight of the end."""
    axis = end - start
    share = clamp(-dot(start, axis) / maximum(dot(axis, axis), TINY_DOUBLE), 0.0, 1.0)
    nearest = start + axis * share
    return dot(nearest, nearest), share


@inline
def triangle_lies_beyond(a: Any, b: Any, c: Any, distance: float) -> Any:
    """A quick test that errs only towards no. No point of it is nearer than its corners are along one direction."""
    middle = a + b + c
    along = minimum(dot(a, middle), minimum(dot(b, middle), dot(c, middle)))
    return along * abs(along) > dot(middle, middle) * (distance * distance)


@inline
def nearest_on_triangle(a: Any, b: Any, c: Any) -> tuple[float, float, float]:
    """The distance, and the weights of the last two corners."""
    across: Any = cross(b - a, c - a)
    area, u, v = dot(across, across), dot(cross(c - a, a), across), dot(cross(a, b - a), across)
    if (u > 0) & (v > 0) & (u + v < area):
        return abs(dot(a, across)) / sqrt(area), u / area, v / area  # type: ignore[return-value]
    (first, to_b), (second, to_c), (third, b_to_c) = _on_segment(a, b), _on_segment(a, c), _on_segment(b, c)
    if first <= minimum(second, third):
        return sqrt(first), to_b, 0.0
    return (sqrt(second), 0.0, to_c) if second <= third else (sqrt(third), 1 - b_to_c, b_to_c)


@inline
def nearest_on_capsule(start: Any, end: Any, radius: float) -> tuple[float, Any]:
    """The distance to its surface, from outside or inside, and the point there."""
    (squared, share), axis = _on_segment(start, end), end - start
    foot = start + axis * share
    outward: Any = -foot
    if squared < TINY_DOUBLE:  # on the axis, any way across it will do
        outward = Vec3(-axis.y, axis.x, 0.0) if abs(axis.x) + abs(axis.y) > 0 else Vec3(1.0, 0.0, 0.0)  # type: ignore[arg-type]
    return abs(sqrt(squared) - radius), foot + outward * (radius / sqrt(dot(outward, outward)))
