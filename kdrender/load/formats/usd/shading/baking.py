"""Works a formula out at each texel, into a new image that is placed as the formula's first one is."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import LONGEST_SIDE
from kdrender.description.material import Bitmap, Material, TextureRef
from kdrender.image.picture import bands
from kdrender.image.read import MOST_TEXELS
from kdrender.load.colors import rgba
from kdrender.load.formats.usd.shading.color_spaces import LINEAR
from kdrender.load.formats.usd.shading.formula import Formula, Lookup, Values, evaluated, lookups_of, substituted
from kdrender.load.source import Source

_FINEST = 4096  # texels a side, past which an image is not made finer for a detail that repeats on it
_COARSEST_BORDERED = 64  # texels a side. The edge of a border is as soft as a texel is wide
_TEXELS_IN_A_MEAN = 64  # a side
_MOST_WORK = 1 << 36  # for one stage, in terms that are worked out at a texel. It is about 150 maps of 4096 x 4096
_WORK_IN_A_TEXEL = 20  # to fetch and store it
_FEW_TEXELS = 1 << 16  # which an image gets however much has been baked


class Baker:
    """Makes the new images of one stage."""

    def __init__(self, source: Source, bitmap_of: Callable[[Lookup], Any]) -> None:
        self._source = source
        self._bitmap_of = bitmap_of
        self._work_left = _MOST_WORK

    def baked(self, formula: Formula, levels_of: Callable[[Values], NDArray[Any]]) -> TextureRef:
        """Return the map of a formula. `levels_of` turns its values into red, green and blue levels from 0 to 1."""
        formula = substituted(formula, Lookup, self._over_tiles)
        first = lookups_of(formula)[0]
        placements = self._placements(lookups_of(formula))
        margin = np.equal(first.wrap, "border").astype(int)
        size = np.max([_size_needed(self._bitmap_of(lookup), placements[lookup]) for lookup in placements], axis=0)
        size = self._affordable(size * np.maximum(margin * _COARSEST_BORDERED // size, 1), formula)
        width, height = (size + 2 * margin).tolist()
        across = (np.arange(width) - margin[0] + 0.5) / size[0]
        down = (np.arange(height)[:, None] - margin[1] + 0.5) / size[1]

        def band(rows: slice) -> NDArray[np.uint8]:
            @cache
            def values_of(lookup: Lookup) -> Values:
                if lookup not in placements:
                    return _mean(lookup, self._bitmap_of(lookup))
                (a, b, c), (d, e, f), _ = placements[lookup]
                x = a * across + c + (b * down[rows] if b else 0)  # which is a single row unless the image is turned
                y = e * down[rows] + f + (d * across if d else 0)
                return _sampled(lookup, self._bitmap_of(lookup), x, y)

            return rgba(levels_of(evaluated(formula, values_of)))

        bitmap = self._source.assets.textures.keep(width, height, map(band, bands(height, width)))
        in_texels = _matrix(first)[:2] * size[:, None] + np.outer(margin, (0, 0, 1))
        a, b, c, d, e, f = (in_texels / ((width,), (height,))).ravel().tolist()
        wrap_across, wrap_down = (wrap.replace("border", "clamp") for wrap in first.wrap)
        return TextureRef(bitmap, transform=(a, b, c, d, e, f), wrap=(wrap_across, wrap_down), nearest=first.nearest)

    def _over_tiles(self, lookup: Lookup) -> Lookup:
        """Return a lookup whose unit square is all of its bitmap, also if that is joined from UDIM tiles."""
        use = TextureRef(self._bitmap_of(lookup), transform=lookup.transform, wrap=lookup.wrap)
        use = self._source.assets.textures.fitted(Material(maps={"normal": use})).maps["normal"]
        return replace(lookup, transform=use.transform, wrap=use.wrap)

    def _placements(self, lookups: list[Lookup]) -> dict[Lookup, NDArray[np.float64]]:
        """Return the matrix from the first image's unit square to that of each one that has the same UV set."""
        first = lookups[0]
        to_uvs = np.linalg.pinv(_matrix(first))
        placements = {}
        for lookup in lookups:
            if lookup.uv_name == first.uv_name:
                placements[lookup] = np.eye(3) if lookup.transform == first.transform else _matrix(lookup) @ to_uvs
            else:
                self._source.warn_once("a texture that is blended with one on another UV set gives only its mean")
        return placements

    def _affordable(self, size: NDArray[np.int64], formula: Formula) -> NDArray[np.int64]:
        """Return a new image's size, which is halved until it is within the limits, and count its work."""
        work_each = formula.size + _WORK_IN_A_TEXEL
        most_texels = np.clip(self._work_left // work_each, _FEW_TEXELS, MOST_TEXELS)
        while (size + 2).prod() > most_texels or size.max() + 2 > LONGEST_SIDE:  # with room for a border
            self._source.warn_once("its materials change so many texels that some textures are drawn coarser")
            size = np.maximum(size // 2, 1)
        self._work_left -= int(size.prod()) * work_each
        return size


def _matrix(lookup: Lookup) -> NDArray[np.float64]:
    return np.reshape([*lookup.transform, 0, 0, 1], (3, 3))


def _size_needed(bitmap: Bitmap, placement: NDArray[np.float64]) -> NDArray[np.int64]:
    """Return the width and the height at which the new image shows all that this one has."""
    own = np.array([bitmap.width, bitmap.height])
    texels = np.nan_to_num(own @ abs(placement[:2, :2]))
    return np.asarray(texels.clip(1, np.maximum(own, _FINEST)).round(), np.int64)


def _texels_at(places: NDArray[Any], count: int, wrap: str) -> NDArray[np.int64]:
    """Return the texel that each place along one axis of the unit square falls in."""
    if wrap == "repeat":
        places = places % 1
    elif wrap == "mirror":
        places = 1 - abs(1 - places % 2)
    return np.asarray(np.nan_to_num(places * count).clip(0, count - 1), np.int64)


def _sampled(lookup: Lookup, bitmap: Bitmap, x: NDArray[Any], y: NDArray[Any]) -> Values:
    """Return the linear values of an image's nearest texels."""
    assert bitmap.pixels is not None
    texels = bitmap.pixels[_texels_at(y, bitmap.height, lookup.wrap[1]), _texels_at(x, bitmap.width, lookup.wrap[0])]
    values = (lookup.color_space or LINEAR).linear(texels * np.float32(1 / 255))
    for places, wrap in zip((x, y), lookup.wrap, strict=True):
        if wrap == "border":
            values[np.broadcast_to((places < 0) | (places > 1), values.shape[:-1])] = lookup.border.values
    return values


def _mean(lookup: Lookup, bitmap: Bitmap) -> Values:
    places = (np.arange(_TEXELS_IN_A_MEAN) + 0.5) / _TEXELS_IN_A_MEAN
    return np.asarray(_sampled(lookup, bitmap, places, places[:, None]).mean((0, 1)))
