"""Gives a model's points and lines their radii, and chooses those that the user has left open."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from kdrender.errors import KdrenderError
from kdrender.load.extent import SAMPLE, bulk_box, placed_count, placed_sample
from kdrender.load.flattening import flattened
from kdrender.load.model import Model, Part, Prototype, Radius
from kdrender.load.radii import SIZED_KINDS, Radii
from kdrender.load.spacing import finite_corners, spacing_of
from kdrender.shapes.diagonal import diagonal_of
from kdrender.shapes.primitive import KINDS, LINE, POINT, TRIANGLE

_FEWEST_SCANNED = 256  # points, below which they are marks and show no surface
_SITE_SLACK = 2  # times the even radius, which closes a site of a few points too
_THICKEST_SITE = 0.5  # of its width. A flatter cloud is a site, even if trees fill its volume

# Limits on a radius, as shares of the model's diagonal.
_LARGEST_POINT = 0.03
_LARGEST_SITE_POINT = 0.1  # which must have no holes. In a join, it is a share of its own tile's
_THICKEST_LINE = 0.003
_THINNEST_STROKE = 0.0006  # in a flat drawing, where lines have nothing behind them to hide
_FLAT = 0.001  # the depth of such a drawing
_LARGEST_MARK = {POINT: 0.008, LINE: 0.0015}  # where they only accompany something else

# Limits on what all the primitives cover, as shares of the square of that diagonal.
_LEAST_COVER = 0.003  # the sum of the points' squared radii
_MOST_COVER = 0.02  # the same, of the points that lie among what they accompany
_MOST_INK = 0.05  # the lines' radius times their length

# Points or lines are the model's subject if there are this many, and so many times more than there are of the rest.
_CROWD = 1000
_OUTNUMBERING = 10
_DWARFING = 4  # or if they lie clear of the rest, and are so many times as large
_NEARBY = 0.02  # of a box's diagonal


def radii_for(model: Model, given: Radii, auto: Callable[[int], Radius]) -> dict[int, Radius]:
    """Return a radius for the model's points and for its lines, by kind. `auto` is asked where no length is given."""
    radii = {}
    for kind in SIZED_KINDS:
        if model.parts_of(kind):
            radius = given.of(kind)
            radii[kind] = Radius(radius) if isinstance(radius, float) else auto(kind)
    return radii


def with_radii(model: Model, given: Radii, keep_own: bool = False) -> Model:
    """Return the model with radii for its points and lines. With `keep_own`, only the given ones change."""
    kept = [kind for kind in SIZED_KINDS if keep_own and given.of(kind) in (None, "alone")]
    for kind in SIZED_KINDS:
        if given.of(kind) == 0:
            model = replace(model, parts=_with_radius(model.parts, kind, Radius(0.0)))
    model = without_radius_zero(model)
    for kind in SIZED_KINDS:
        if kind not in kept and model.parts_of(kind):
            asked = given.of(kind)
            radius = Radius(asked) if isinstance(asked, float) else auto_radius(model, kind, is_alone=asked == "alone")
            model = replace(model, parts=_with_radius(model.parts, kind, radius))
            if radius.most > radius.least and len(model.parts_of(kind)) > 1:
                model = replace(model, parts=[_at_its_own_spacing(part, radius) for part in model.parts])
    return model


def _at_its_own_spacing(part: Part, of_whole: Radius) -> Part:
    """Return a part of a scan with the limit that suits it alone, so that a sparse tile is closed as a dense one is."""
    if part.prototype.kind != POINT or part.prototype.count < _FEWEST_SCANNED:
        return part
    points = flattened([part])
    sample, _, _ = _survey(points)
    diagonal = diagonal_of(bulk_box(sample)) if len(sample) else 0
    if not diagonal:
        return part
    spacing = spacing_of(points, sample, diagonal)
    most = max(min(spacing.most_radius, max(_LARGEST_SITE_POINT * diagonal, of_whole.most)), of_whole.least)
    return replace(part, radius=Radius(of_whole.least, most, min(spacing.rough_radius, most)))


def _with_radius(parts: list[Part], kind: int, radius: Radius) -> list[Part]:
    return [replace(part, radius=radius) if part.prototype.kind == kind else part for part in parts]


def without_radius_zero(model: Model) -> Model:
    """Return the model without the parts whose radius is 0, or refuse it if it has no others."""
    parts = [part for part in model.parts if part.radius != Radius(0.0)]
    if model.parts and not parts:
        kinds = [kind for kind in SIZED_KINDS if model.parts_of(kind)]
        what = " and ".join(KINDS[kind] for kind in kinds)
        flags = " or ".join(f"--{SIZED_KINDS[kind]}-radius" for kind in kinds)
        keys = " or ".join(f"{SIZED_KINDS[kind]}_radius" for kind in kinds)
        cause = f"it has only {what}, and a radius of 0 leaves them out"
        raise KdrenderError(f"{model.name}: {cause}; give {flags} ({keys} in Python and scene files) a length, or auto")
    return replace(model, parts=parts)


def auto_radius(model: Model, kind: int, is_alone: bool = False) -> Radius:
    """Return a radius at which the model's points, or its lines, look right.

    Unless they count as alone, it also keeps them from burying the rest of the model.
    """
    parts = model.parts_of(kind)
    primitives = flattened(parts)
    sample, count, length = _survey(primitives)
    if not len(sample):
        return Radius(1.0)
    rest = model.parts_of(TRIANGLE) or (model.parts_of(LINE) if kind == POINT else [])
    company = Company([] if is_alone else rest)
    others = _first_corners(model, kind) if company.box is None else [company.box]
    diagonal = diagonal_of(bulk_box(sample), *others)
    if not diagonal:
        return Radius(1.0)

    largest = company.largest_radius(parts)
    if kind == LINE:
        share = min(_THICKEST_LINE, _MOST_INK * diagonal / (length or diagonal))
        is_drawing = np.ptp(bulk_box(sample), axis=0).min() < _FLAT * diagonal
        if is_drawing and not is_alone:
            share = max(share, _THINNEST_STROKE)
        return Radius(min(share * diagonal, largest))
    may_be_scan = not is_alone and count >= _FEWEST_SCANNED and largest == np.inf
    spacing = spacing_of(primitives, sample, diagonal, may_be_scan)
    most = min(_LARGEST_POINT * diagonal, largest)
    least = min(diagonal * (_LEAST_COVER / count) ** 0.5, most)
    even = min(max(spacing.even_radius, least), most)
    if is_alone:
        return Radius(even)
    extents = np.ptp(bulk_box(sample), axis=0)
    is_site = extents.min() < _THICKEST_SITE * extents.max()
    if not may_be_scan or (spacing.fills_volume and not is_site):
        return Radius(even, even)
    if is_site:
        most = max(most, min(_SITE_SLACK * spacing.even_radius, _LARGEST_SITE_POINT * diagonal))
    most = min(max(spacing.most_radius, even), most)
    return Radius(least, most, min(spacing.rough_radius, most))


class Company:
    """What some points or lines are shown with, and must not bury."""

    def __init__(self, parts: list[Part]) -> None:
        self._parts = parts
        self._count = placed_count(parts)

    @cached_property
    def box(self) -> NDArray[np.float64] | None:
        """Return the box around its bulk, or None if it has nothing that is finite."""
        sample = placed_sample(self._parts)
        return bulk_box(sample) if len(sample) else None

    def fitted(self, parts: list[Part], given: Radii) -> list[Part]:
        """Return one file's parts with their automatic radii cut down to what suits this company."""
        for kind in SIZED_KINDS:
            of_kind = [part for part in parts if part.prototype.kind == kind]
            if of_kind and given.of(kind) in (None, "auto"):
                largest = self.largest_radius(of_kind)
                lengths = of_kind[0].radius or Radius(np.inf)
                parts = _with_radius(parts, kind, Radius(*(min(length, largest) for length in lengths)))
        return parts

    def largest_radius(self, parts: list[Part]) -> float:
        """Return the largest radius that suits some parts of one kind. It is infinite if they are the subject."""
        count = placed_count(parts)
        if count >= max(_CROWD, _OUTNUMBERING * self._count) or self.box is None:
            return np.inf
        sample = placed_sample(parts)
        size = diagonal_of(self.box)
        if not len(sample) or not size:
            return np.inf
        low, high = self.box
        is_among = ((low - _NEARBY * size <= sample) & (sample <= high + _NEARBY * size)).all(1)
        own_box = bulk_box(sample)
        if not is_among.any() and diagonal_of(own_box) > _DWARFING * size:
            return np.inf

        kind = parts[0].prototype.kind
        largest = _LARGEST_MARK[kind] * diagonal_of(own_box, self.box)
        if kind == POINT and is_among.any():
            return min(largest, size * float(_MOST_COVER / (count * is_among.mean())) ** 0.5)
        return largest


def _survey(primitives: Prototype) -> tuple[NDArray[np.float64], int, float]:
    """Return a random sample of the finite primitives' corners, their count, and their total length."""
    random = np.random.default_rng(0)
    wanted = np.sort(random.choice(primitives.count, min(SAMPLE, primitives.count), replace=False))
    sample = [np.empty((0, 3))]
    count = 0
    length = 0.0
    for corners in finite_corners(primitives):
        if primitives.kind == LINE:
            length += float(np.linalg.norm(corners[:, 1] - corners[:, 0], axis=1).sum())
        in_this_chunk = wanted[(count <= wanted) & (wanted < count + len(corners))]
        sample.append(corners[in_this_chunk - count].reshape(-1, 3))
        count += len(corners)
    return np.concatenate(sample), count, length


def _first_corners(model: Model, kind: int) -> list[NDArray[np.float64]]:
    """Return the corners in the first few chunks of the model's other kinds."""
    corners = []
    for other in range(len(KINDS)):
        parts = model.parts_of(other)
        if other != kind and parts:
            first_chunks = islice(finite_corners(flattened(parts, gathers=False)), 4)
            corners += [chunk.reshape(-1, 3) for chunk in first_chunks]
    return corners
