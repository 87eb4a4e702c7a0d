"""Composes a picture: it decides what is framed, what is cut away, and from where that is seen."""

import logging
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kdrender.checks import triple
from kdrender.description.axes import upright_axes
from kdrender.description.light import Light
from kdrender.errors import printable
from kdrender.integrator.config import Plane
from kdrender.options import AZIMUTH, ELEVATION
from kdrender.studio.choices import chosen_view, part_that_shows, would_vanish
from kdrender.studio.framing import Array, angles_of, orbit
from kdrender.studio.interiors import camera_inside, interior_of
from kdrender.studio.lit_side import lit_view
from kdrender.studio.previews import Preview, Previewer, fitted

_PATTERNED = 0.5  # the variety, in bits, of a floor that has something drawn on it
_HEADROOM = 0.02  # of a subject's height, between it and the plane above which scenery casts no shadow

# A subject's size, as a share of the model's.
_SPECK = 0.02
_IN_A_CASE = 0.25  # walls that are so near, and do not hide it, are part of the picture

_SHOWS_CAPS = 0.4  # the least cosine between a section's normal and the way to the camera
_STEEP = 50  # the elevation from which a level section is seen


@dataclass(frozen=True)
class Composition:
    """What the frames of a render show of the model."""

    hull: Array  # the points that they must hold
    options: dict[str, Any] = field(default_factory=dict)  # the values chosen for options that were left open
    cuts: tuple[Plane, ...] = ()
    roof: Plane | None = None  # what lies above it keeps no light out


def around_subject(previewer: Previewer, whole: Array, subject: Array) -> Composition:
    """Return the composition that frames a subject, or the whole if that makes the better picture."""
    up = upright_axes(previewer.config.up)[1]
    heights = subject @ up
    top = heights.max() + _HEADROOM * (heights.max() - heights.min())
    above = whole[whole @ up > top]
    roof = Plane(triple(up), float(top)) if len(above) else None
    size = np.ptp(subject, axis=0).max()
    share = size / np.ptp(whole, axis=0).max()
    has_walls = roof and np.ptp(above, axis=0).max() > size  # and not just a loose sheet, such as a lamp

    seen = previewer.look_around(subject).within(subject)
    is_in_a_case = has_walls and share > _IN_A_CASE and previewer.look_around(whole).within(subject).size > 0
    is_on_a_map = share < _SPECK and _has_more_on_its_floor(previewer, whole, float(top), seen)
    if not seen.size or is_in_a_case or is_on_a_map:
        return Composition(whole)
    return Composition(subject, roof=roof)


def _has_more_on_its_floor(previewer: Previewer, whole: Array, top: float, subject: Preview) -> bool:
    """Tell whether what lies below this height is patterned, and shows more faces than the subject does."""
    up = previewer.config.up
    floor = previewer.look(fitted(whole, orbit(up, 0, 90)))
    floor = floor.where(floor.positions @ upright_axes(up)[1] <= top)
    return floor.variety > _PATTERNED and floor.face_count > subject.face_count


def with_chosen_view(previewer: Previewer, composition: Composition, file_lights: tuple[Light, ...]) -> Composition:
    """Return the composition with a view of our own choosing. It keeps to a side that any `file_lights` reach."""
    options = previewer.config.options
    hull = composition.hull
    looks_for_subject = options.framing == "subject"
    if looks_for_subject and not options.clip and (opened := _showing_interior(previewer, hull)):
        return opened

    azimuth, elevation = chosen_view(previewer, hull)
    if file_lights:
        azimuth, elevation = lit_view(previewer, hull, file_lights, azimuth, elevation)
    if section := previewer.config.section:
        azimuth, elevation = _facing_cut(section.plane, options.up, azimuth, elevation)
    chosen = with_backs_if_needed(previewer, replace(composition, options={"azimuth": azimuth, "elevation": elevation}))
    if previewer.sees_through and looks_for_subject and "backfaces" not in chosen.options:
        return replace(chosen, hull=part_that_shows(previewer, hull, orbit(options.up, azimuth, elevation)))
    return chosen


def _facing_cut(plane: Plane, up: str, azimuth: float, elevation: float) -> tuple[float, float]:
    """Return the view if it shows the caps in a plane, or else one that does."""
    ahead = orbit(up, azimuth, elevation)[2]
    if -ahead @ plane.normal >= _SHOWS_CAPS:
        return azimuth, elevation
    turn, tilt = angles_of(up, np.array(plane.normal))
    if abs(tilt) > 90 - ELEVATION:
        return azimuth, math.copysign(_STEEP, tilt)
    return turn + AZIMUTH, max(tilt, ELEVATION) if tilt > -ELEVATION else tilt


def with_backs_if_needed(previewer: Previewer, composition: Composition) -> Composition:
    """Return the composition, with its back faces kept if it would all but vanish without them."""
    options = previewer.config.options
    view = composition.options
    rotation = orbit(options.up, view.get("azimuth", AZIMUTH), view.get("elevation", ELEVATION))
    may_keep = previewer.hides_backs and not options.is_given("backfaces")
    if may_keep and would_vanish(previewer, composition.hull, rotation):
        return replace(composition, options=view | {"backfaces": "keep"})
    return composition


def _showing_interior(previewer: Previewer, hull: Array) -> Composition | None:
    """Return the composition that shows a room through its own camera or else cut open, or None for any other model."""
    interior = interior_of(previewer, hull)
    if interior is None:
        return None
    backs: dict[str, Any] = {}
    if interior.faces_outwards and previewer.hides_backs and not previewer.config.options.is_given("backfaces"):
        backs["backfaces"] = "keep"
    index = camera_inside(previewer, interior)
    if index is not None:
        return Composition(interior.hull, {"file_camera": index, **backs}, roof=interior.ceiling)
    if interior.is_case:
        return None
    cause = "it seems to be a room, so its ceiling and two walls are cut away"
    notice = f"{previewer.scene.name}: {cause}; to keep them, give --framing whole"
    logging.getLogger("kdrender").info(printable(notice))
    view = {"azimuth": interior.azimuth, "elevation": interior.elevation}
    return Composition(interior.hull, view | backs, (interior.ceiling, *interior.near_walls))
