"""Chooses the side from which a model is seen, and the part of it that shows from there."""

from typing import NamedTuple

import numpy as np

from kdrender.description.axes import upright_axes
from kdrender.integrator.state import CAMERA_RAYS
from kdrender.options import AZIMUTH, ELEVATION
from kdrender.studio.enclosures import BOTH_SIDES
from kdrender.studio.framing import Array, orbit
from kdrender.studio.front import front_of
from kdrender.studio.previews import Preview, Previewer, fitted, pixel_size

_OTHER_TURNS = (60.0, -60.0, 120.0, -120.0, 150.0, -150.0)  # from the front. The nearer to it, the more wanted
_RAISED = (35.0, 50.0)  # the elevations that are tried for a flat model
_FLAT = 0.3  # a model's height over its length, below which the view may rise
_DRAWING = 0.01  # the greatest thickness of a drawing, over its size
_LONG = 1.4  # the least ratio of a long model's length to its width
_TO_RISE = 1.22  # the factor by which a higher view must enlarge the model's area, or its score
_TO_MIRROR = 1.25  # the factor by which the front's other corner must raise the score
_TO_TURN = 1.6  # and the factor by which any other side must
_NEARLY_BEST = 0.9  # the share of the best score that a side nearer to the front needs

_VANISHES = 0.25  # a model all but vanishes if less than this share of it is left when its back faces are hidden

# The search for the part that shows.
_FINE_SIDE = 64  # in pixels
_MOST_ZOOMS = 3
_WORTH_ZOOMING = 0.8  # the share of the width and of the height that what shows must stay within
_ALL_SOLID = CAMERA_RAYS._replace(tests_alpha=False)


class _Shown(NamedTuple):
    """How much of the model one view shows."""

    area: float  # as a share of the picture
    variety: float  # the entropy of the normals and colours, in bits

    @property
    def score(self) -> float:
        return float((self.variety + 0.3) * self.area**0.5)


def _shown(previewer: Previewer, hull: Array, rotation: Array) -> _Shown:
    """Return what a picture would show of the model, if it just held it."""
    camera = fitted(hull, rotation)
    preview = previewer.look(camera).within(hull)
    aspect = np.divide(*previewer.config.options.resolution)
    width, height = pixel_size(camera) * camera.resolution
    picture_height = max(width / aspect, height)
    model_area = preview.size * pixel_size(camera).prod()
    return _Shown(model_area / (aspect * picture_height**2), preview.variety)


def _is_flat(hull: Array, up: str) -> bool:
    height = np.ptp(hull @ upright_axes(up)[1])
    length = np.ptp(hull, axis=0).max()
    return bool(height < _FLAT * length)


def _facing_a_drawing(hull: Array, up: str) -> tuple[float, float] | None:
    """Return the angles that look squarely at a model that lies in one plane, or None if it does not."""
    width, height, depth = np.ptp(hull @ upright_axes(up).T, axis=0)
    thin = _DRAWING * max(width, height, depth)
    if height < thin:
        return 0.0, 90.0
    if depth < thin:
        return 0.0, 0.0
    return (90.0, 0.0) if width < thin else None


def _front_to_start_from(previewer: Previewer, hull: Array) -> float:
    """Return the azimuth that views are counted from, which is that of the model's front.

    A long model that lies across the usual view, as a fish often does, is seen from halfway between its front and its
    side. That is still a fair picture if the wrong end was taken for the front.
    """
    front = front_of(previewer, hull)
    width, _, depth = np.ptp(hull @ upright_axes(previewer.config.up).T, axis=0)
    if front in (90, 270) and width > _LONG * depth:
        return (45 if front == 90 else -45) - AZIMUTH
    return front


def chosen_view(previewer: Previewer, hull: Array) -> tuple[float, float]:
    """Return the azimuth and the elevation to look from. The usual ones stay unless others show clearly more."""
    up = previewer.config.up

    scene = previewer.scene
    may_be_drawing = not scene.report["triangles"] or scene.description.color_scales
    if may_be_drawing and (square_on := _facing_a_drawing(hull, up)):
        return square_on
    front = _front_to_start_from(previewer, hull)

    def shown_from(turn: float, elevation: float) -> _Shown:
        return _shown(previewer, hull, orbit(up, front + turn, elevation))

    elevation = ELEVATION
    usual = shown_from(AZIMUTH, elevation)
    if _is_flat(hull, up):
        for raised in _RAISED:
            higher = shown_from(AZIMUTH, raised)
            if higher.area > _TO_RISE * usual.area or higher.score > _TO_RISE * usual.score:
                usual = higher
                elevation = raised

    scores = {AZIMUTH: usual.score}
    for turn in (-AZIMUTH, *_OTHER_TURNS):
        scores[turn] = shown_from(turn, elevation).score
    chosen = -AZIMUTH if scores[-AZIMUTH] > _TO_MIRROR * usual.score else AZIMUTH
    best = max(scores.values())
    if best > _TO_TURN * scores[chosen]:
        chosen = next(turn for turn, score in scores.items() if score > _NEARLY_BEST * best)
    return front + chosen, elevation


def would_vanish(previewer: Previewer, hull: Array, rotation: Array) -> bool:
    """Tell whether hiding its back faces leaves next to nothing of the model, in a view with this rotation."""
    camera = fitted(hull, rotation)
    return previewer.look(camera).size < _VANISHES * previewer.look(camera, BOTH_SIDES).size


def part_that_shows(previewer: Previewer, hull: Array, rotation: Array) -> Array:
    """Return the points to frame in this view. They are the hull, unless much of that is hidden or transparent.

    What shows is compared with what would show if all were solid. Both lack the parts that are too thin for a preview,
    so those alone never shrink the frame.
    """
    for _ in range(_MOST_ZOOMS):
        camera = fitted(hull, rotation, _FINE_SIDE)
        solid = previewer.look(camera, _ALL_SOLID).within(hull)
        seen = previewer.look(camera, CAMERA_RAYS).within(hull)
        if not seen.size or not solid.size or np.all(_span(seen) > _WORTH_ZOOMING * _span(solid)):
            break
        right, down = rotation[:2] * pixel_size(camera)[:, None]
        hull = np.concatenate([seen.positions + step for step in (right, -right, down, -down)])
    return hull


def _span(preview: Preview) -> Array:
    """Return the count of rows and of columns over which a fine preview shows something."""
    return np.asarray(np.ptp(np.divmod(preview.pixels, _FINE_SIDE), axis=1) + 1)
