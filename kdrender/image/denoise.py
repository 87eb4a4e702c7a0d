"""Intel Open Image Denoise, guided by the albedo and the normal that each pixel's samples saw on average."""

import threading
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.image.film import Film

_FAINT = 1 / 255
_filtering = threading.Lock()  # the library keeps one filter for each size of image


@cache
def _device() -> Any:
    """Always the CPU, so that a picture does not depend on a graphics card."""
    import mitsuba_oidn

    return mitsuba_oidn.Device(mitsuba_oidn.DeviceType.CPU)


def _filtered(*images: NDArray[np.float32], hdr: bool) -> NDArray[np.float32]:
    import mitsuba_oidn

    with _filtering:
        return np.asarray(mitsuba_oidn.denoise(*images, hdr=hdr, device=_device()).clip(0))


def _spread_outwards(image: NDArray[np.float32], known: NDArray[np.bool_]) -> None:
    """Fill in the few pixels next to those that are known."""
    known = known.copy()
    for step, turned in product((1, -1) * 3, (False, True)):
        pixels, there = (image.swapaxes(0, 1)[::step], known.T[::step]) if turned else (image[::step], known[::step])
        fresh = there[:-1] & ~there[1:]
        pixels[1:][fresh], there[1:][fresh] = pixels[:-1][fresh], True


def denoised(film: Film) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """As `Film.resolve`."""
    color, alpha = film.resolve()
    albedo, normal, covered = np.empty_like(color), np.empty_like(color), np.empty_like(alpha)
    for rows, mean in film.means():
        albedo[rows], normal[rows] = np.moveaxis(mean["albedo"].clip(0, 1), 0, -1), np.moveaxis(mean["normal"], 0, -1)
        covered[rows] = mean["coverage"][0]
    if film.has("environment"):
        if not film.has("shadowed"):
            albedo += (1 - covered[..., None]) * color.clip(0, 1)  # keeps it sharp
        return _filtered(color, albedo, normal, hdr=True), alpha

    for image in (color, albedo, normal):  # or an edge's colour would be smoothed, and its alpha not
        image /= np.maximum(covered, 1e-9)[..., None]
        _spread_outwards(image, covered > 0)
    color = _filtered(color, albedo, normal, hdr=True) * covered[..., None]
    if film.has("shadowed"):  # the ground's shadow has its noise in the alpha
        shadow = _filtered(*(np.dstack([grey] * 3) for grey in (alpha, covered)), hdr=False).mean(2).clip(0, 1)
        shadow[(covered > 0) | ((alpha == 0) & (shadow < _FAINT))] = 0
        _spread_outwards(shadow, covered == 0)  # an outline's own pixels have few samples of the ground
        alpha = covered + (1 - covered) * shadow
    return color, alpha
