"""Chooses among lamps and emitters by how much each may give a point.

After Conty Estevez and Kulla, "Importance Sampling of Many Lights with Adaptive Tree Splitting" (2018). Their cones are
balls here, around the normals as around the positions, which needs no angles. A node has up to eight children, so among
so few lights the choice is exact.
"""

from typing import Any, NamedTuple

from kdrender.lanes import (
    TINY,
    Float,
    Int,
    Mask,
    Table,
    Vec3,
    any_lane,
    clamp,
    dot,
    fma,
    inline,
    maximum,
    minimum,
    reduce_max,
    select,
    sqrt,
)
from kdrender.optics.lights.interface import LightSampleContext
from kdrender.optics.warps import ALMOST_ONE

_USUAL_SLACK = 0.3  # of the most that a node's size can add to a cosine
_CORE = 0.1  # of its radius squared, within which it grows no brighter
_GRAZING = 0.05  # added to a receiver's cosine, since a highlight does not fade with that


class LightNode(NamedTuple):
    centre: Vec3
    radius: Float
    axis: Vec3  # each light's normal, or its spot's axis, lies within `spread` of this
    spread: Float
    edge: Float  # the least cosine with that at which any of them shines
    power: Float  # as an intensity
    first_child: Int  # or a leaf's light
    children: Int


class LightTree(NamedTuple):
    nodes: Table[LightNode]  # the root first
    parents: Table[Int]
    root_children: int


class LightChoice(NamedTuple):
    light: Int
    pmf: Float  # 0 if none can reach the point
    random: Float  # what is left of the number that chose it


@inline
def importance(node: LightNode, context: LightSampleContext) -> Float:
    """It is 0 only if none of its lights can reach the point. With a normal of 0, that takes light from all sides."""
    offset = context.origin - node.centre
    squared = maximum(dot(offset, offset), TINY)
    inverse = 1 / sqrt(squared)
    slack = fma(node.radius, inverse, 2.0**-12)
    emitting = fma(dot(node.axis, offset), inverse, node.spread)
    receiving = 1 - dot(context.normal, context.normal) - dot(context.normal, offset) * inverse
    reaches = (fma(slack, 1 + node.edge, emitting) > node.edge) & (receiving + slack > 0)
    usual = minimum(slack, 1) * _USUAL_SLACK
    cosines = minimum(maximum(emitting, 0) + usual, 1) * (minimum(maximum(receiving, 0) + usual, 1) + _GRAZING)
    return select(reaches, node.power * cosines / fma(node.radius, node.radius * _CORE, maximum(squared, 1e-24)), 0)


@inline
def _choose_child(
    nodes: Table[LightNode], first: Any, children: Any, most: int, context: LightSampleContext, so_far: LightChoice
) -> tuple[LightChoice, Int]:
    """Each has one stretch of the random number, which keeps strata together. Also returns its count of children."""
    total = none = Float(0)
    weights: Any = (none, none, none, none, none, none, none, none)  # the latest first
    for k in range(most):
        weight = select(Int(k) < children, importance(nodes[first + k], context), 0)
        weights, total = (weight,) + weights[:-1], total + weight  # noqa: RUF005
    left, chosen, own, within = so_far.random * total, Int(0), none, none
    for k in range(most - 1, -1, -1):
        weight, weights = weights[0], weights[1:] + (none,)  # noqa: RUF005
        wins = (left >= 0) & (weight > 0)
        chosen, own, within = select(wins, Int(k), chosen), select(wins, weight, own), select(wins, left, within)
        left -= weight
    child, pmf = nodes[chosen + first], so_far.pmf * (own / maximum(total, TINY))
    return LightChoice(child.first_child, pmf, clamp(within / own, 0, ALMOST_ONE)), select(own > 0, child.children, 0)


@inline
def choose_light(tree: LightTree, context: LightSampleContext, random: Float) -> LightChoice:
    start, most = LightChoice(Int(0), Float(1), random), tree.root_children
    choice, children = _choose_child(tree.nodes, 1, most, most, context, start)
    while any_lane(children > 0):
        below, following = _choose_child(tree.nodes, choice.light, children, reduce_max(children), context, choice)
        choice, children = select(children > 0, below, choice), following
    return choice


@inline
def pmf_of(tree: LightTree, context: LightSampleContext, leaf: Int, wanted: Mask) -> Float:
    """With which `choose_light` comes to a leaf."""
    pmf, node = Float(1), select(wanted, leaf, 0)
    while any_lane(node > 0):
        parent = tree.parents[node]
        above, own, total = tree.nodes[parent], Float(0), Float(0)
        for k in range(reduce_max(select(node > 0, above.children, 0))):
            weight = select(above.children > k, importance(tree.nodes[above.first_child + k], context), 0)
            own, total = select(above.first_child + k == node, weight, own), total + weight
        pmf, node = select(node > 0, pmf * (own / maximum(total, TINY)), pmf), parent
    return pmf
