"""Cuts USD's curves into lines.

A curve is a row of spans. The points along each are weighted sums of a few of the curve's own.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.load.formats.usd.geometry import Primitives
from kdrender.load.formats.usd.primvars import Primvar, fitting, value_of
from kdrender.load.model import Channel
from kdrender.load.source import Source
from kdrender.shapes.primitive import LINE

CURVES = ("BasisCurves", "NurbsCurves")
_LINES_IN_A_SPAN = 8
_MANY_LINES = 1 << 21  # in one prim. Its spans get fewer each, down to one, rather than pass this
_HIGHEST_ORDER = 16


class _Basis(NamedTuple):
    step: int  # in points, from one span to the next
    matrix: NDArray[np.float64]  # row k has each point's coefficient of t to the k


_LINEAR = _Basis(1, np.array([(1.0, 0), (-1, 1)]))
_CUBIC = {
    "bezier": _Basis(3, np.array([(1.0, 0, 0, 0), (-3, 3, 0, 0), (3, -6, 3, 0), (-1, 3, -3, 1)])),
    "bspline": _Basis(1, np.array([(1, 4, 1, 0), (-3, 0, 3, 0), (3, -6, 3, 0), (-1, 3, -3, 1)]) / 6),
    "catmullRom": _Basis(1, np.array([(0, 2, 0, 0), (-1, 0, 1, 0), (2, -5, 4, -1), (-1, 3, -3, 1)]) / 2),
}


class _Spans(NamedTuple):
    """The spans of all a prim's curves."""

    counts: NDArray[np.int64]  # of each curve's spans
    is_periodic: bool
    points: NDArray[Any]  # (spans, order)
    weights: NDArray[np.float64]  # (spans or 1, samples, order)


def curve_lines(source: Source, prim: Any, time: Any, points: NDArray[Any], primvars: dict[str, Primvar]) -> Primitives:
    """Return the lines of one of `CURVES`."""
    sizes = np.array(value_of(prim, "curveVertexCounts", time), np.int64)
    spans = _spans_of(prim, time, sizes) if (sizes >= 0).all() and sizes.sum() <= len(points) else None
    if spans is None:
        raise source.error(f"the curves {prim.GetPath()} have an unknown basis, or too few points for their counts")

    curves, places = _numbered(spans.counts)
    samples = spans.weights.shape[1]
    starts = (np.arange(len(curves))[:, None] * samples + np.arange(samples - 1)).ravel()
    lines = np.stack([starts, starts + 1], axis=1)
    curve_of_line = curves.repeat(samples - 1)
    joints = spans.counts + (not spans.is_periodic)  # the ends of each curve's spans
    ends = _firsts(joints)[curves, None] + (places[:, None] + (0, 1)) % joints[curves, None]

    def channel(primvar: Primvar) -> Channel:
        values = primvar.flattened()
        if primvar.interpolation == "vertex":
            along = spans.weights @ values[spans.points]
        elif primvar.interpolation in ("varying", "faceVarying"):
            along = _powers(samples, 2) @ _LINEAR.matrix @ values[ends]
        else:
            rows = curve_of_line * (primvar.interpolation == "uniform")
            return Channel(values, rows[:, None].repeat(2, axis=1))
        return Channel(along.reshape(-1, values.shape[1]).astype(np.float32), lines)

    counts = {"vertex": sizes.sum(), "uniform": len(sizes), "varying": joints.sum(), "faceVarying": joints.sum()}
    channels = {name: channel(primvar) for name, primvar in fitting(source, primvars, counts).items()}
    return Primitives(LINE, channel(Primvar(points, np.arange(len(points)), "vertex")), curve_of_line, channels)


def _firsts(counts: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.cumsum(counts) - counts


def _numbered(counts: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the curve of each span, and its place in that curve."""
    curves = np.arange(len(counts)).repeat(counts)
    return curves, np.arange(len(curves)) - _firsts(counts)[curves]


def _sample_count(spans: int, order: int) -> int:
    """Return at how many places each span is sampled, with both its ends."""
    lines = 1 if order <= 2 else np.clip(_MANY_LINES // max(spans, 1), 1, _LINES_IN_A_SPAN)
    return int(lines) + 1


def _powers(samples: int, order: int) -> NDArray[Any]:
    return np.vander(np.linspace(0, 1, samples), order, increasing=True)


def _spans_of(prim: Any, time: Any, sizes: NDArray[np.int64]) -> _Spans | None:
    if prim.GetTypeName() == "NurbsCurves":  # without sound knots, they are drawn from point to point
        return _nurbs_spans(prim, time, sizes) or _basis_spans(_LINEAR, "nonperiodic", sizes)
    basis = _LINEAR if value_of(prim, "type", time) == "linear" else _CUBIC.get(value_of(prim, "basis", time))
    return _basis_spans(basis, value_of(prim, "wrap", time), sizes) if basis else None


def _basis_spans(basis: _Basis, wrap: str, sizes: NDArray[np.int64]) -> _Spans:
    order = len(basis.matrix)
    is_periodic = wrap == "periodic"
    is_pinned = wrap == "pinned" and basis.step == 1 and basis is not _LINEAR
    counts = sizes // basis.step if is_periodic else np.maximum((sizes + 2 * is_pinned - order) // basis.step + 1, 0)

    curves, places = _numbered(counts)
    in_curve = places[:, None] * basis.step + np.arange(order) - is_pinned
    weights = (_powers(_sample_count(len(curves), order), order) @ basis.matrix)[None]
    if is_pinned:  # each end has a phantom point, which mirrors its neighbour through it
        weights = weights.repeat(len(curves), axis=0)
        weights[places == 0] += weights[places == 0, :, :1] * (-1, 2, -1, 0)
        is_last = places == counts[curves] - 1
        weights[is_last] += weights[is_last, :, 3:] * (0, -1, 2, -1)
    return _Spans(counts, is_periodic, _firsts(sizes)[curves, None] + in_curve % sizes[curves, None], weights)


def _nurbs_spans(prim: Any, time: Any, sizes: NDArray[np.int64]) -> _Spans | None:
    orders = np.array(value_of(prim, "order", time), np.int64)
    knots = np.array(value_of(prim, "knots", time), float)
    if len(orders) != len(sizes) or ((orders < 2) | (orders > _HIGHEST_ORDER)).any():
        return None
    if len(knots) != (sizes + orders).sum():
        return None
    counts = np.maximum(sizes - orders + 1, 0)
    curves, places = _numbered(counts)
    first_knots = _firsts(sizes + orders)[curves] + places + orders[curves] - 1  # where each span starts
    limits = knots[first_knots[:, None] + (0, 1)]
    ranges = np.array(value_of(prim, "ranges", time), float).reshape(-1, 2)
    if len(ranges) == len(sizes):
        limits = limits.clip(ranges[curves, :1], ranges[curves, 1:])

    highest = int(orders.max(initial=2))
    parameters = limits @ (_powers(_sample_count(len(curves), highest), 2) @ _LINEAR.matrix).T
    weights = np.zeros((*parameters.shape, highest))
    points = _firsts(sizes)[curves, None] + np.minimum(places[:, None] + np.arange(highest), sizes[curves, None] - 1)
    point_weights = np.array(value_of(prim, "pointWeights", time), float)
    with np.errstate(all="ignore"):
        for order in np.unique(orders).tolist():
            rows = orders[curves] == order
            weights[rows, :, :order] = _b_splines(knots, first_knots[rows], parameters[rows], order)
        if len(point_weights) == sizes.sum():
            weights *= point_weights[points][:, None]
        weights /= weights.sum(2, keepdims=True)
    weights[limits[:, 0] >= limits[:, 1]] = np.nan  # an empty span has no lines
    return _Spans(counts, False, points, weights)


def _b_splines(knots: NDArray[Any], first_knots: NDArray[Any], parameters: NDArray[Any], order: int) -> NDArray[Any]:
    """Return the B-splines that are not zero in each span, at its parameters, by the recurrence of Cox and de Boor."""
    splines = np.ones((*parameters.shape, 1))
    for degree in range(1, order):
        last_knots = first_knots[:, None, None] + np.arange(1, degree + 1)
        starts = knots[last_knots - degree]
        rising = splines * (parameters[..., None] - starts) / (knots[last_knots] - starts)
        nothing = np.zeros_like(splines[..., :1])
        splines = np.dstack([splines - rising, nothing]) + np.dstack([nothing, rising])
    return splines
