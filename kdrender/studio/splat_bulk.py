"""The part of a model's Gaussian splats that can be seen. Training leaves faint ones and floaters all around it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.scene.contents import FARTHEST
from kdrender.scene.mapped import MappedScene
from kdrender.scene.splats import SPLAT_ROW, deviations_of, opacities_of
from kdrender.shapes.hull import extremes_around
from kdrender.studio.framing import Array
from kdrender.studio.points import even_directions, quantile

_SAMPLE = 1 << 15  # splats
_FAINT = 0.15  # of the opacity that a tenth of the splats exceed
_REACH = 2.0  # deviations from its centre, within which a splat shows
_MOST_STRAYS = 0.1  # the share of the splats that may lie beyond a gap
_GAP = 2.5  # times the radius within it
_CELLS = 5  # along the radius that holds all but those
_LONELY = 0.02  # of the opacity in a typical splat's cell. A cell with less holds floaters
_OUTSKIRTS = 1.5  # times that radius
_FEW = 2  # splats in a cell, which beyond the outskirts are floaters


class SplatSample(NamedTuple):
    """Some of a scene's splats that are not faint, in local coordinates."""

    centres: Array
    opacities: Array
    deviations: Array  # the largest along an axis
    areas: Array  # that each hides, in the mean over all sides, with those that it stands for

    def only(self, chosen: NDArray[Any]) -> "SplatSample":
        return SplatSample(*(column[chosen] for column in self))


def sample_of(scene: MappedScene) -> SplatSample:
    """Return splats that are evenly spaced in the file, but for the faint ones. Of a damaged file none may be left."""
    regions = scene.splat_regions()
    step = sum(len(region.records) for region in regions) // _SAMPLE + 1
    for region in regions:
        scene.integrity.check_at(region.start + SPLAT_ROW.itemsize * np.arange(0, len(region.records), step))
    records = np.concatenate([region.records[::step] for region in regions])
    with np.errstate(invalid="ignore"):
        records = records[(abs(records["centre"]) < FARTHEST).all(1) & np.isfinite(records["covariance"]).all(1)]
    opacities = opacities_of(records).astype(float)

    # The squares of the areas along the axes are the covariance's principal minors, whose sum no rotation changes.
    xx, xy, xz, yy, yz, zz = records["covariance"].astype(float).T
    minors = xx * yy + xx * zz + yy * zz - xy * xy - xz * xz - yz * yz
    areas = 2 * np.pi * np.sqrt(np.maximum(minors, 0) / 3) * opacities * step
    sample = SplatSample(records["centre"].astype(float), opacities, deviations_of(records).max(1), areas)
    return sample.only(opacities >= _FAINT * quantile(opacities, 0.9)) if len(records) else sample


def without_floaters(sample: SplatSample) -> SplatSample:
    """Return the splats that lie neither beyond a wide gap, nor nearly alone."""
    offsets = sample.centres - quantile(sample.centres, 0.5)
    distances = np.linalg.norm(offsets, axis=1)
    outermost = np.sort(distances)[len(distances) - 1 - int(_MOST_STRAYS * len(distances)) :]
    reach = _REACH * quantile(sample.deviations, 0.5)
    is_before_gap = np.append(outermost[1:] > _GAP * (outermost[:-1] + reach), True)
    is_near = distances <= outermost[is_before_gap.argmax()]

    side = (outermost[0] + reach) / _CELLS or 1.0
    _, cells = np.unique(np.floor(offsets / side) @ (1, 2.0**16, 2.0**32), return_inverse=True)
    company = np.bincount(cells, sample.opacities)[cells]
    # Where most splats crowd into one detail, the rest of the subject must not count as lonely.
    least = min(_LONELY * quantile(company[is_near], 0.5), quantile(company[is_near], _MOST_STRAYS) / 2)
    is_astray = (distances > _OUTSKIRTS * _CELLS * side) & (np.bincount(cells)[cells] <= _FEW)
    return sample.only(is_near & (company >= least) & ~is_astray)


def hull_of(scene: MappedScene, sample: SplatSample) -> Array:
    """Return the extreme points of some splats, in the user's coordinates. The few largest count as smaller."""
    radii = _REACH * np.minimum(sample.deviations, quantile(sample.deviations, 0.9))
    directions = even_directions()
    extremes = extremes_around(sample.centres.astype(np.float32), radii.astype(np.float32), directions)
    return np.asarray(extremes.astype(float) / scene.scale + scene.origin)
