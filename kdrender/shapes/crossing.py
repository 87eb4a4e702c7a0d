"""Which of the triangles that share an edge or a corner a ray crosses, when it passes exactly through that.

The ray is taken to be moved sideways by an infinitesimal nudge: Edelsbrunner and Mücke, "Simulation of Simplicity"
(1990). One nudge serves all along a ray, so a closed surface is left as often as it is entered.
"""

from kdrender.lanes import Float, Mask, Vec2, inline, select
from kdrender.lanes.functions import product_difference
from kdrender.shapes.ray import ShearedRay
from kdrender.shapes.triangle import Triangle, edge_areas, sheared_triangle


@inline
def _is_within(area: Float, edge: Vec2, nudge: Vec2, total: Float) -> Mask:
    """A nudge along the edge is settled by a still smaller one across it."""
    across = product_difference(nudge.x, edge.y, nudge.y, edge.x)
    side = select(across == 0, -(nudge.x * edge.x + nudge.y * edge.y), across)
    return (area != 0) | select(total > 0, side > 0, side < 0)


@inline
def crossing_of(triangle: Triangle, ray: ShearedRay, nudge: Vec2) -> tuple[Float, Vec2]:
    """Of a triangle that the ray hits: 1 if it leaves there, -1 if it enters, or 0 if a neighbour counts instead.

    The nudge is zero until it is needed. It then points into the triangle at hand, so an open border counts too.
    """
    x, y, _ = sheared_triangle(triangle, ray.origin, ray.shear)
    areas = edge_areas(x, y)
    total, on_edge = areas.x + areas.y + areas.z, (areas.x == 0) | (areas.y == 0) | (areas.z == 0)
    nudge = select(on_edge & (nudge.x == 0) & (nudge.y == 0), Vec2(x.x + x.y + x.z, y.x + y.y + y.z), nudge)
    within = _is_within(areas.x, Vec2(x.y - x.z, y.y - y.z), nudge, total)
    within &= _is_within(areas.y, Vec2(x.z - x.x, y.z - y.x), nudge, total)
    within &= _is_within(areas.z, Vec2(x.x - x.y, y.x - y.y), nudge, total)
    return select(within, select((total > 0) ^ (ray.direction.z < 0), Float(1), -1), 0), nudge
