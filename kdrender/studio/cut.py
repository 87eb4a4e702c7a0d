"""The plane of `clip`, which cuts a model open."""

import math

import numpy as np

from kdrender.checks import triple
from kdrender.errors import KdrenderError
from kdrender.integrator.config import Plane
from kdrender.options import RenderOptions
from kdrender.scene.mapped import MappedScene
from kdrender.shapes.diagonal import diagonal_of
from kdrender.studio.bulk import bulk_of
from kdrender.studio.framing import Array
from kdrender.studio.views import space_for

_ROUNDING = 1e-6  # of a hull's points, as a share of its diagonal


def cut_for(scene: MappedScene, options: RenderOptions, whole: Array) -> Plane | None:
    """Return the plane of `clip` in the model's own coordinates. With no offset, it goes through the model's middle.

    `whole` is the hull of all that any frame shows. A plane that leaves nothing of it is refused.
    """
    if options.clip is None:
        return None
    length = math.hypot(*options.clip[:3])
    normal = np.divide(options.clip[:3], length)
    if len(options.clip) == 3:
        return Plane(triple(normal), _middle_along(normal, scene))

    centre, unit = space_for(scene, options)
    offset = float(options.clip[3] / length * unit + normal @ centre)
    if scene.splats:  # whose own hull holds only their centres
        whole = np.vstack([whole, bulk_of(scene).hull])
    heights = whole @ normal
    rounding = _ROUNDING * diagonal_of(whole)
    if offset - rounding < heights.min() and offset + rounding < heights.max():
        offsets = np.array([heights.min(), _middle_along(normal, scene), heights.max()])
        low, middle, high = _rounded((offsets - normal @ centre) / unit * length)
        remedy = f"give a D between {low} and {high}, or leave D out to cut through its middle, at {middle}"
        raise KdrenderError(f"{scene.name}: clip cuts all of it away; {remedy}")
    return Plane(triple(normal), offset)


def _middle_along(normal: Array, scene: MappedScene) -> float:
    """Return the offset of the plane that lies halfway through the model's bulk."""
    heights = bulk_of(scene).hull @ normal
    return float(heights.min() + heights.max()) / 2


def _rounded(offsets: Array) -> list[str]:
    """Return some offsets as text, with four digits of their range, however far from zero that lies."""
    decimals = 3 - math.floor(math.log10(np.ptp(offsets) or 1))
    return [f"{round(float(offset), decimals) + 0.0:.12g}" for offset in offsets]
