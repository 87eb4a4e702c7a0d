"""From a format's decoded numbers to a model. Splats are decoded a chunk at a time, as the builder asks for them."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.description.axes import UpGuess
from kdrender.description.scene import SceneDescription
from kdrender.load.colors import plain_material, rgba
from kdrender.load.model import CHUNK, SPLAT, Channel, Mesh, Model, Prototype
from kdrender.load.source import Source
from kdrender.scene.contents import MOST_DEGREE
from kdrender.scene.splats import Gaussians, coefficients_of, gaussian_dtype
from kdrender.shapes.primitive import POINT

TRAINERS_UP = "-Y"  # they work in COLMAP's axes, in which a level photo has y running down

Rows = NDArray[np.intp]


class Splats(NamedTuple):
    """Some splats, but for their centres, with the formats' logarithms and codes undone."""

    scales: NDArray[Any]  # the standard deviations along each one's own axes
    rotations: NDArray[Any]  # quaternions of any length, with w first
    colors: NDArray[Any]  # sRGB
    opacities: NDArray[Any]
    harmonics: NDArray[Any] | None = None  # for each splat, a row of RGB for each coefficient


class SplatCloud(NamedTuple):
    """The splats of a file. Each of the functions decodes those with some numbers."""

    size: int
    centres: Callable[[Rows], NDArray[Any]]
    splats: Callable[[Rows], Splats]
    degree: int = 0
    is_antialiased: bool = False  # it was trained with a widening that keeps each splat's weight
    values: Callable[[Rows], NDArray[Any]] | None = None  # of a scalar, which only points can show

    def mesh(self, rows: Rows, as_points: bool, material: int = 0) -> Mesh:
        """Return a mesh of some of the splats, or of their centres as points in their colours."""

        def channel(decode: Callable[[Rows], NDArray[Any]]) -> Channel:
            def convert(corners: Rows) -> NDArray[Any]:
                with np.errstate(all="ignore"):
                    return decode(corners[:, 0])[:, None]

            return Channel(rows, places, convert)

        places = np.arange(len(rows))[:, None]
        positions = channel(self.centres)
        if as_points:
            colors = channel(lambda some: rgba(self.splats(some).colors))
            values = channel(self.values) if self.values else None
            return Mesh(positions, colors=colors, materials=material, kind=POINT, values=values)
        return Mesh(positions, gaussians=channel(self._gaussians), degree=self.degree, materials=material, kind=SPLAT)

    def _gaussians(self, rows: Rows) -> Gaussians:
        splats = self.splats(rows)
        gaussians = np.empty(len(rows), gaussian_dtype(self.degree))
        axes = _matrices(splats.rotations) * splats.scales.T.astype(np.float32)
        gaussians["covariance"] = np.einsum("ikn,jkn->ijn", axes, axes).transpose(2, 0, 1)
        gaussians["color"] = splats.colors
        gaussians["opacity"] = splats.opacities
        gaussians["is_antialiased"] = self.is_antialiased
        if splats.harmonics is not None:
            gaussians["harmonics"] = splats.harmonics[:, : coefficients_of(self.degree)]
        return gaussians


def model_of_clouds(source: Source, clouds: list[SplatCloud], up: str) -> Model:
    """Return the model of a file that holds just these splats. `up` is its format's custom."""
    as_points = source.wants_points or any(cloud.values for cloud in clouds)

    def meshes() -> Iterator[Mesh]:
        for cloud in clouds:
            for first in range(0, cloud.size, CHUNK):
                yield cloud.mesh(np.arange(first, min(first + CHUNK, cloud.size)), as_points)

    count = sum(cloud.size for cloud in clouds)
    if not count:
        raise source.error("it has no splats")
    prototype = Prototype(meshes, count, POINT if as_points else SPLAT)
    description = SceneDescription(up, [plain_material(colored=True)], up_guess=UpGuess(up))
    return Model.of(str(source.path), [prototype], description)


def _matrices(quaternions: NDArray[Any]) -> NDArray[np.float32]:
    """Return the rotations of some quaternions, along the last axis. One of no length does not turn."""
    w, x, y, z = np.ascontiguousarray(quaternions.T, np.float32)
    twice = 2 / np.maximum(w * w + x * x + y * y + z * z, 1e-30)
    rows = [
        [-y * y - z * z, x * y - w * z, x * z + w * y],
        [x * y + w * z, -x * x - z * z, y * z - w * x],
        [x * z - w * y, y * z + w * x, -x * x - y * y],
    ]
    return np.asarray(np.eye(3, dtype=np.float32)[..., None] + np.array(rows) * twice)


def degree_for(source: Source, coefficients: float) -> int:
    """Return the degree that is kept of harmonics with so many coefficients for each channel, beside the constant."""
    degree = round((coefficients + 1) ** 0.5) - 1
    if coefficients_of(degree) != coefficients:
        raise source.error("its splats' harmonics do not make up a whole degree")
    if degree > MOST_DEGREE:
        source.warn_once(f"its harmonics above degree {MOST_DEGREE} are left out, so the finest highlights are softer")
    return min(degree, MOST_DEGREE)


def sigmoid(logits: NDArray[Any]) -> NDArray[Any]:
    """Return the opacities that a trainer's logits stand for."""
    return np.asarray(1 / (1 + np.exp(-logits)))


def bit_fields(words: NDArray[Any], *widths: int) -> NDArray[np.uint32]:
    """Return the fields of some words side by side. They are listed from the highest, and end with the lowest bit."""
    shifts = sum(widths) - np.cumsum(widths)
    masks = (1 << np.array(widths)) - 1
    return np.asarray(words[:, None].astype(np.uint32) >> shifts.astype(np.uint32) & masks.astype(np.uint32))


def with_largest(others: NDArray[Any], places: NDArray[Any]) -> NDArray[Any]:
    """Return unit quaternions, from three numbers of each and from the place of the fourth, which is not negative."""
    largest = np.sqrt(np.maximum(1 - (others * others).sum(1), 0))
    orders = np.array([[3, 0, 1, 2], [0, 3, 1, 2], [0, 1, 3, 2], [0, 1, 2, 3]])
    return np.take_along_axis(np.column_stack([others, largest]), orders[places], axis=1)
