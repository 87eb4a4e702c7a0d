"""Tiny, unlit looks at a model, with one ray a pixel. The studio makes its choices from them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.description.material import BLACK
from kdrender.integrator.aovs import CentreRays
from kdrender.integrator.config import Plane, RenderConfig, Tile, View
from kdrender.integrator.context import RenderContext
from kdrender.integrator.stages.backfaces import hides_back
from kdrender.integrator.state import FEATURE_RAYS, RayKind
from kdrender.integrator.waves import batches
from kdrender.optics.camera import Camera
from kdrender.options import AZIMUTH, ELEVATION
from kdrender.scene.mapped import MappedScene
from kdrender.studio.framing import Array, orbit

SIDE = 32  # of a preview, in pixels
_FILTERED_SIDE = 256  # a preview sees textures as a picture of this size does, and not their scattered finest texels
_STANDOFF = 2.2  # in sizes of the model, which is about where the picture's own camera will stand


class Preview(NamedTuple):
    """What a camera sees of the model. Each array has a row for each pixel that shows it."""

    pixels: NDArray[np.int32]  # their places, counted row by row
    positions: Array  # in the user's coordinates
    normals: NDArray[np.float32]
    albedos: NDArray[np.float32]  # these include the emitted light
    flags: NDArray[np.int32]  # of the BSDFs
    materials: NDArray[np.int32]
    is_back: NDArray[np.bool_]
    faces: NDArray[np.int64]

    @classmethod
    def joined(cls, previews: list["Preview"]) -> "Preview":
        return cls(*map(np.concatenate, zip(*previews, strict=True)))

    @property
    def size(self) -> int:
        return len(self.pixels)

    @property
    def face_count(self) -> int:
        """Return how many different faces are seen."""
        return len(set(self.faces.tolist()))

    def where(self, wanted: NDArray[np.bool_]) -> "Preview":
        """Return the preview with only the wanted rows."""
        fields: Iterable[NDArray[Any]] = self
        return Preview(*(values[wanted] for values in fields))

    def within(self, hull: Array) -> "Preview":
        """Return the part of the preview that lies in the box around a hull."""
        margin = 1e-3 * np.ptp(hull, axis=0).max()
        is_inside = (self.positions >= hull.min(0) - margin) & (self.positions <= hull.max(0) + margin)
        return self.where(is_inside.all(1))

    @property
    def variety(self) -> float:
        """Return the entropy of the pixels in bits, with their normals and colours rounded to a few levels."""
        levels = np.round(np.hstack([self.normals * 3, np.sqrt(self.albedos) * 3]))
        bins = levels @ 8.0 ** np.arange(6)  # one number for each pixel, with its six levels as the digits
        counts = np.array(list(Counter(bins.tolist()).values()))
        shares = counts / max(len(bins), 1)
        return float(-(shares * np.log2(shares)).sum())


class Previewer:
    """Renders the previews of one scene."""

    def __init__(self, context: RenderContext) -> None:
        self.scene = context.scene
        self.config = context.config
        self.hides_backs = hides_any_backs(context.scene, context.config)
        self.sees_through = self.hides_backs or context.has_alpha
        self._context = context
        self._emissions = emissions_of(context.config)

    def cut_away(self, cuts: tuple[Plane, ...]) -> None:
        """Leave what lies beyond these planes out of all later previews."""
        self._context.use_cuts(self.config.cuts + cuts)

    def look(self, camera: Camera, kind: RayKind = FEATURE_RAYS) -> Preview:
        """Return what a camera sees. It may have no more pixels than a wave has paths."""
        tile = Tile(0, 0, *camera.resolution)
        (batch,) = batches(tile, tile.pixels, range(1), self._context.device.capacity)
        rays = CentreRays(self._context, View(camera), batch, (), kind, _filtering_for(camera))

        def read(source: str) -> NDArray[Any]:
            return np.array(rays.read(source))  # a copy, since the next look takes the same queues

        materials = read("interaction.point.material")
        return Preview(
            pixels=read("pixels"),
            positions=read("position"),
            normals=read("interaction.material.normal"),
            albedos=read("interaction.material.color") + self._emissions.take(materials, 0, mode="clip"),
            flags=read("interaction.material.flags"),
            materials=materials,
            is_back=read("interaction.side") < 0,
            faces=read("face"),
        )

    def look_around(self, hull: Array) -> Preview:
        """Return what is seen of the model from three sides of a hull."""
        return Preview.joined([self.look(camera) for camera in all_sides(hull, self.config.up)])


def _filtering_for(camera: Camera) -> float:
    """Return the share of a preview's pixel over which textures are filtered, as if it were square.

    A lookup goes by a pixel's shorter side, and a camera that is fitted to a flat model makes that very short.
    """
    focal_lengths = np.diag(camera.intrinsics)[:2]
    return float(max(camera.resolution) / _FILTERED_SIDE * focal_lengths.max() / focal_lengths.min())


def hides_any_backs(scene: MappedScene, config: RenderConfig) -> bool:
    """Tell whether the camera sees through the back faces of any material."""
    return any(hides_back(material, config.options.backfaces) for material in scene.description.materials)


def emissions_of(config: RenderConfig) -> NDArray[np.float32]:
    """Return each material's emission, up to white. One with a texture counts as black, since most of it is dark."""
    emissions = [BLACK if "emission" in material.maps else material.emission for material in config.materials]
    return np.minimum(emissions, 1, dtype=np.float32)


def fitted(hull: Array, rotation: Array, side: int = SIDE, standoff: float = _STANDOFF) -> Camera:
    """Return an orthographic camera whose preview the model fills both ways.

    It stands `standoff` times the model's size before the model's nearest point.
    """
    points = hull @ rotation.T
    size = np.ptp(points, axis=0)
    least_size = 1e-3 * size.max() or 1  # a model may be flat, or a single point
    size = np.maximum(size, least_size)
    world_to_camera = np.eye(4)
    world_to_camera[:3, :3] = rotation
    world_to_camera[:3, 3] = (0, 0, standoff * size.max()) - points.min(0)
    intrinsics = np.diag([side / size[0], side / size[1], 1])
    return Camera(intrinsics, world_to_camera, (side, side), "orthographic")


def pixel_size(camera: Camera) -> Array:
    """Return the width and the height of an orthographic camera's pixels."""
    return np.asarray(1 / np.diag(camera.intrinsics)[:2])


def shrunk(camera: Camera) -> Camera:
    """Return a camera that sees the same as this one, with the pixels of a preview."""
    scale = np.diag([*SIDE / np.array(camera.resolution), 1])
    return replace(camera, intrinsics=scale @ camera.intrinsics, resolution=(SIDE, SIDE))


def all_sides(hull: Array, up: str) -> list[Camera]:
    """Return the cameras for three previews from all around the model."""
    return [fitted(hull, orbit(up, AZIMUTH + turn, ELEVATION)) for turn in (0, 120, 240)]
