"""Makes a normal map of whatever a file gives as its bump map."""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from kdrender.description.material import Bitmap
from kdrender.image.picture import bands
from kdrender.load.assets.textures import TextureStore
from kdrender.load.colors import rgba

_BUMP_HEIGHT = 0.01  # of white over black, in widths of the image
_GREY = 16  # levels between the means of its channels. Those of a normal map are about 127 apart
# Many materials may share a map of heights. Its normal maps are kept by their strengths, for as long as it lives.
_MADE = WeakKeyDictionary[Bitmap, dict[float, Bitmap]]()


def as_normal_map(bitmap: Bitmap, strength: float, textures: TextureStore) -> tuple[Bitmap, float]:
    """Return a normal map for a bump map of this strength, and the scale that a material is to give it.

    A bump map holds heights. But Blender and others write their normal maps under the same keywords.
    """
    assert bitmap.pixels is not None
    if bitmap not in _MADE and _looks_like_normals(bitmap.pixels):
        return bitmap, strength
    by_strength = _MADE.setdefault(bitmap, {})
    if strength not in by_strength:
        by_strength[strength] = _normals_from_heights(bitmap, strength, textures)
    return by_strength[strength], 1.0


def is_grey(bitmap: Bitmap) -> bool:
    """Tell whether an image has no colour, so that it can only hold heights."""
    assert bitmap.pixels is not None
    return bool(np.ptp(bitmap.pixels[..., :3].mean((0, 1))) < _GREY)


def _looks_like_normals(pixels: NDArray[np.uint8]) -> bool:
    """Tell whether an image's mean colour is near the pale blue of a flat normal map."""
    red, green, blue, _ = pixels.mean((0, 1))
    return bool(blue > 180 and abs(red - 128) + abs(green - 128) < 50)


def _normals_from_heights(bitmap: Bitmap, strength: float, textures: TextureStore) -> Bitmap:
    """Return the normal map of a bump map, by central differences that wrap round the image's edges."""
    pixels = bitmap.pixels
    assert pixels is not None
    gain = np.float32(strength * _BUMP_HEIGHT * textures.tile_width(bitmap) / 255 / 2)

    def normals_of(rows: slice) -> NDArray[np.uint8]:
        with_neighbours = np.arange(rows.start - 1, min(rows.stop, bitmap.height) + 1) % bitmap.height
        heights = pixels[with_neighbours, :, :3].mean(2, dtype=np.float32) * gain
        x = (np.roll(heights, 1, axis=1) - np.roll(heights, -1, axis=1))[1:-1]
        y = heights[2:] - heights[:-2]
        normals = np.dstack([x, y, np.ones_like(x)])
        return rgba(normals / np.linalg.norm(normals, axis=2, keepdims=True) + 1, white=2)

    row_bands = bands(bitmap.height, bitmap.width // 4 + 1)
    return textures.derived(bitmap, map(normals_of, row_bands))
