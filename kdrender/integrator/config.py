"""What an integrator is asked to do, as plain data that can be sent to a worker."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import Triple
from kdrender.description.light import Light
from kdrender.description.material import Material
from kdrender.film.channels import AdaptiveChannels, numbers_of
from kdrender.optics.camera import Camera, in_space
from kdrender.optics.lens import Window
from kdrender.options.resolve import ResolvedOptions

_LINE_GROWS_FROM = 1000  # in a picture of more rows than this, lines widen in proportion


class Plane(NamedTuple):
    """A plane in the user's coordinates, which cuts away every point where dot(point, normal) > offset."""

    normal: Triple  # a unit vector
    offset: float


@dataclass(frozen=True, eq=False)
class Section:
    """The solids that a plane cuts, which get caps. `caps/probes.py` has the records of both arrays."""

    plane: Plane
    solids: NDArray[Any]
    runs: NDArray[Any]
    has_gaps: bool  # some solid is only nearly closed


@dataclass(frozen=True)
class LightPassage:
    """The ways in which light reaches a model that would otherwise lie in the dark."""

    through_hidden_backs: bool = False  # distant light reaches all that a distant camera would see
    toon_shells: tuple[int, ...] = ()  # the materials whose backs all light passes
    roof: Plane | None = None  # only the camera meets what lies above this


@dataclass(frozen=True)
class RenderConfig:
    """All that the frames of one render share: the options, and what follows from them and the scene together."""

    options: ResolvedOptions
    materials: tuple[Material, ...]
    shows_environment: bool
    ground_height: float | None = None  # along the up axis, in the user's coordinates; by default under all the model
    within: tuple[Triple, Triple] | None = None  # a box that rays are clipped to
    cuts: tuple[Plane, ...] = ()
    section: Section | None = None  # by one of those
    passage: LightPassage = LightPassage()
    has_glass_walls: bool = False  # some clear solid may have a part that rays leave as they entered it
    may_filter: bool = True  # False for a film that was begun with the finest level of every texture

    @property
    def up(self) -> str:
        return self.options.up

    @property
    def ground(self) -> bool:
        return self.options.ground is not False

    @property
    def adaptive(self) -> bool:
        return self.options.spp == "auto"

    @property
    def features(self) -> bool:
        """Tell whether the film gathers albedos and normals, which guide denoising and adaptive smoothing."""
        return self.options.denoise or self.adaptive

    @property
    def is_smoothed(self) -> bool:
        """Tell whether a pixel of the picture depends on the samples of others."""
        return self.options.spp != 0 and (self.ground or self.features)

    @property
    def own_materials(self) -> bool:
        """Tell whether the scene keeps its own materials, so that the file's list of emitters holds."""
        return self.options.material is None

    @cached_property
    def filters_textures(self) -> bool:
        """Tell whether any texture may be read from its mipmaps."""
        return self.may_filter and any(use.bitmap.mipmaps for each in self.materials for use in each.maps.values())

    @property
    def channels(self) -> tuple[int, ...]:
        """Return the numbers of the channels that this render fills. Its film keeps no others."""
        names = ["radiance", "coverage"]
        if self.shows_environment:
            names += ["environment"]
        if self.ground:
            names += ["unshadowed", "shadowed"]
        if self.features:
            names += ["albedo", "normal"]
        if self.options.edges:
            names += ["ink"]
        if self.adaptive:
            names += ["gloss", *AdaptiveChannels._fields]
        return numbers_of(names)


@dataclass(frozen=True)
class View:
    """A camera with its lens, and the space that it is placed in.

    There are three spaces. The user's is that of the model's file. The view's own, which `camera` is in, is moved and
    scaled from it under `normalize`. The world, in which the user gets cameras and positions, is the view's own turned
    to suit `world_up`.
    """

    camera: Camera
    aperture: float = 0.0
    focus: float = 1.0
    centre: Triple = (0.0, 0.0, 0.0)  # a point p of the user's is (p - centre) / unit in the view's own space
    unit: float = 1.0
    near: float = 0.0  # the depth before which it sees nothing
    window: Window | None = None  # its place in a tiled orthophoto
    axes: tuple[Triple, Triple, Triple] | None = None  # the rotation from its own space to the world of `world_up`
    drawn: dict[str, float] = field(default_factory=dict)  # the values that were drawn at random to place it

    @property
    def corner(self) -> tuple[int, int]:
        """Return the left and the top of this view within a tiled orthophoto, in pixels."""
        return (self.window.left, self.window.top) if self.window else (0, 0)

    @property
    def whole(self) -> tuple[int, int]:
        """Return the width and the height of the picture that this view is, or is a part of."""
        return self.window.whole if self.window else self.camera.resolution

    @property
    def line_width(self) -> float:
        """Return the wireframe's width in pixels. A window's is fixed, so that it does not depend on its size."""
        return 1.0 if self.window else max(1.0, self.camera.resolution[1] / _LINE_GROWS_FROM)

    @property
    def to_world(self) -> NDArray[np.float64]:
        """Return the 4 x 4 matrix from the view's own space to the world."""
        matrix = np.eye(4)
        matrix[:3, :3] = self.axes or np.eye(3)
        return matrix

    @property
    def camera_in_world(self) -> Camera:
        """Return the camera as the user gets it."""
        return in_space(self.camera, self.to_world.T) if self.axes else self.camera

    def in_world(self, box: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return a box's low and high corners in the world, from those in the user's coordinates."""
        in_own_space = (box - self.centre) / self.unit
        corners = in_own_space @ self.to_world[:3, :3].T
        return np.sort(corners, axis=0) + 0.0  # the sum turns -0.0 into 0.0


@dataclass(frozen=True)
class ShotLighting:
    """The lighting of one frame. The environment is the render's own, except as the last two fields change it."""

    lights: tuple[Light, ...] = ()  # in the user's coordinates
    hdri: Path | None = None
    hdri_rotation: float | None = None


@dataclass(frozen=True)
class Shot:
    """What one frame shows: from where, in which light, and at which moment."""

    view: View
    lighting: ShotLighting = ShotLighting()
    time: float = 0.0  # in seconds. A model that stands still is seen at 0


@dataclass(frozen=True)
class Tile:
    """A rectangle of a frame's pixels."""

    left: int
    top: int
    width: int
    height: int

    @property
    def pixels(self) -> int:
        return self.width * self.height

    @property
    def window(self) -> tuple[slice, slice]:
        """Return the slices of its rows and of its columns."""
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)

    def window_in(self, outer: "Tile") -> tuple[slice, slice]:
        """Return the slices of its rows and of its columns in an image of a rectangle that holds it."""
        return self.moved(-outer.left, -outer.top).window

    def moved(self, right: int, down: int) -> "Tile":
        """Return the rectangle moved by so many pixels."""
        return Tile(self.left + right, self.top + down, self.width, self.height)

    def grown(self, margin: int) -> "Tile":
        """Return the rectangle with so many more pixels on each side."""
        return Tile(self.left - margin, self.top - margin, self.width + 2 * margin, self.height + 2 * margin)

    def within(self, other: "Tile") -> "Tile":
        """Return the part of it that lies in another rectangle."""
        left, top = max(self.left, other.left), max(self.top, other.top)
        right = min(self.left + self.width, other.left + other.width)
        bottom = min(self.top + self.height, other.top + other.height)
        return Tile(left, top, right - left, bottom - top)

    def through(self, last: "Tile") -> "Tile":
        """Return the rectangle that has this tile at its top left, and `last` at its bottom right."""
        return Tile(self.left, self.top, last.left + last.width - self.left, last.top + last.height - self.top)


def tile_side(resolution: tuple[int, int]) -> int:
    """Return the side of a frame's tiles in pixels.

    It depends on the resolution alone, so that a checkpoint suits any number of workers.
    """
    pixels = resolution[0] * resolution[1]
    if pixels > 1 << 18:
        return 64
    if pixels > 1 << 13:
        return 32
    return 16
