"""Finds a model's front. Each of its four sides gets a score from a few cues, and the best one wins.

The scores are the log-odds of a logistic regression. Its weights were fitted to model-labelled public files and then
rounded, except that those of names, heads, panels and blank sides, which few files have, were set by hand.
`docs/studio.md` says how often it is right.
"""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.scene.mapped import MappedScene
from kdrender.studio.framing import Array, orbit
from kdrender.studio.previews import Preview, Previewer, fitted

_AZIMUTHS = (0.0, 90.0, 180.0, 270.0)
_PRIORS = (0.0, -2.0, -2.1, -2.7)  # most models do face the way that their format says
_SIDE = 48  # of the previews, in pixels

_TOP = 0.25  # the share of the model's height that counts as its top
_LONG = 1.6  # the ratio of length to width at which a model counts as wholly long
_TALL = 2.0  # and that of height to length
_PANEL = 1.3  # the factor for a top that is a thin panel, which is a backrest whatever the model's proportions

_EVEN = 0.02  # the greatest standard deviation of a blank side's depths and colours
_BUSIER = 3  # the least ratio of the faces that are seen opposite a blank side to its own

_OFF_CENTRE = 0.15  # how far named parts must lie from the middle, as a share of the length
_MOST_OBJECTS = 10_000
_FACE_WORDS = {"eye", "eyes", "nose", "mouth", "teeth", "visor"}
_FRONT_WORDS = {"front", "fl", "fr", "headlight", "headlights", "grille", *_FACE_WORDS}
_BACK_WORDS = {"rear", "back", "rl", "rr", "taillight", "taillights", "exhaust", "tail"}


class _Cues(NamedTuple):
    """What speaks for one side being the front."""

    asymmetry: float  # between left and right, as a logarithm. Animals and most made things have none
    ledges: float  # such as brows, seats and shelves, as a logarithm
    pattern: float  # the changes of colour, as a logarithm
    blank: float  # 1 for a bare wall with more to see opposite, as the back of a cupboard is
    backrest: float  # how far back the top of a squat model lies, as a chair's or a laptop's does
    head: float  # how far forward the top of a long model lies, if that is a lump
    names: float  # 1 if the parts' names put the front here, and -1 if they put it opposite


_WEIGHTS = _Cues(asymmetry=-2.3, ledges=2.8, pattern=3.0, blank=-2.5, backrest=3.9, head=4.5, names=2.0)


class _Side(NamedTuple):
    """One side of the model, as images that are NaN where it is not seen."""

    preview: Preview
    depths: Array  # as shares of the model's depth
    downward: Array  # that part of the normals
    colors: Array


def front_of(previewer: Previewer, hull: Array) -> float:
    """Return the azimuth that the model faces, which is a multiple of 90 degrees."""
    rotations = [orbit(previewer.config.up, azimuth, 0) for azimuth in _AZIMUTHS]
    sides = [_side_of(previewer, hull, rotation) for rotation in rotations]
    seen = Preview.joined([side.preview for side in sides])
    is_front, is_back = _named_parts(previewer.scene, seen)
    scores = []
    for turn, rotation in enumerate(rotations):
        turned_hull = hull @ rotation.T
        points = _in_unit_box(seen.positions @ rotation.T, turned_hull)
        backrest, head = _cues_of_top(points, np.ptp(turned_hull, axis=0))
        cues = _Cues(
            asymmetry=_asymmetry(sides[turn - 1], sides[turn - 3]),
            ledges=_ledges(sides[turn]),
            pattern=_pattern(sides[turn]),
            blank=_is_blank(sides[turn], sides[turn - 2]),
            backrest=backrest,
            head=head,
            names=np.sign(_end_of(points[is_front]) - _end_of(points[is_back])),
        )
        scores.append(_PRIORS[turn] + np.dot(_WEIGHTS, cues))
    return _AZIMUTHS[np.argmax(scores)]


def _side_of(previewer: Previewer, hull: Array, rotation: Array) -> _Side:
    preview = previewer.look(fitted(hull, rotation, _SIDE)).within(hull)

    def image(values: Array) -> Array:
        pixels = np.full((_SIDE * _SIDE, *values.shape[1:]), np.nan)
        pixels[preview.pixels] = values
        return pixels.reshape(_SIDE, _SIDE, *values.shape[1:])

    depths = _in_unit_box(preview.positions @ rotation.T, hull @ rotation.T)[:, 2] + 0.5
    colors = np.sqrt(preview.albedos, dtype=float)
    return _Side(preview, image(depths), image(preview.normals @ rotation[1]), image(colors))


def _in_unit_box(points: Array, hull: Array) -> Array:
    """Return the points in coordinates in which the hull reaches from -0.5 to 0.5 along each axis."""
    size = np.ptp(hull, axis=0)
    return np.asarray((points - hull.min(0) - size / 2) / np.maximum(size, 1e-3 * size.max() or 1))


# In the next three cues, no pixel counts for more than a cap, and an amount below a floor is as good as none.


def _asymmetry(side: _Side, opposite: _Side) -> float:
    differences = np.minimum(abs(side.depths - opposite.depths[:, ::-1]), 0.2)
    return float(np.log(np.nansum(differences) / max(np.isfinite(differences).sum(), 1) + 0.01))


def _ledges(side: _Side) -> float:
    turning_up = -np.diff(side.downward, axis=0)
    return float(np.log(np.nansum(turning_up.clip(0, 0.5)) / max(side.preview.size, 1) + 0.008))


def _pattern(side: _Side) -> float:
    steps = [np.linalg.norm(np.diff(side.colors, axis=axis), axis=-1) for axis in (0, 1)]
    changes = sum(np.nansum(np.minimum(along_axis, 0.5)) for along_axis in steps)
    return float(np.log(changes / max(side.preview.size, 1) + 0.015))


def _is_blank(side: _Side, opposite: _Side) -> bool:
    """Tell whether a side is flat and of one colour, and shows far fewer faces than the opposite one."""
    if not 0 < _BUSIER * side.preview.face_count < opposite.preview.face_count:
        return False
    is_seen = np.isfinite(side.depths)
    return bool(side.depths[is_seen].std() < _EVEN and side.colors[is_seen].std(0).max() < _EVEN)


def _cues_of_top(points: Array, size: Array) -> tuple[float, float]:
    """Return the cues `backrest` and `head`. The points are in the unit box, and both arguments in a camera's axes."""
    top = points[points[:, 1] < _TOP - 0.5]
    if not len(top):
        return 0.0, 0.0
    width, height, length = np.maximum(size, 1e-3 * size.max() or 1)
    long = np.clip(np.log(length / width) / np.log(_LONG), 0, 1)
    tall = np.clip(np.log(height / length) / np.log(_TALL), 0, 1)
    behind = top[:, 2].mean()
    top_width, _, top_length = 4 * top.std(0)
    is_lump = top_width > 0.3 and 0.2 < top_length < 0.6  # a fin or a tail is thinner, and a car's roof longer
    is_panel = top_width > 0.8 and top_length < 0.35 and length > 0.6 * width  # with room for a seat before it
    backrest = behind * (_PANEL if is_panel else (1 - long) * (1 - tall))
    head = -long * behind if is_lump else 0
    return float(backrest), float(head)


def _named_parts(scene: MappedScene, seen: Preview) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Tell for each pixel whether the name of its part is a word for something in front, and whether for the back."""
    names = scene.objects.listed("") if scene.objects.count <= _MOST_OBJECTS else [""]
    words = [{word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", name)} for name in names]
    objects = scene.objects_of(seen.faces)

    def are_named(wanted: set[str]) -> NDArray[np.bool_]:
        return np.array([bool(own & wanted) for own in words]).take(objects, mode="clip")

    is_front = are_named(_FRONT_WORDS)
    if not is_front.any():  # an upright figure's head is in the middle, and its many pixels would drown the eyes'
        is_front = are_named({"head"})
    return is_front, are_named(_BACK_WORDS)


def _end_of(points: Array) -> int:
    """Return 1 if the points lie towards the camera, -1 if they lie away from it, and 0 if they are in the middle."""
    middle = points[:, 2].mean() if len(points) else 0
    return -int(np.sign(middle)) if abs(middle) > _OFF_CENTRE else 0
