"""The first pass over a model: its bounds, its area, and a sample to plan the top splits on."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import LARGEST
from kdrender.description.scene import SceneDescription
from kdrender.errors import KdrenderError, warn
from kdrender.lanes import entry
from kdrender.lanes.layout import Bytes, DoubleRows
from kdrender.load.model import Mesh, Model, check_count
from kdrender.progress import phase

SAMPLE = 1 << 18


@dataclass
class ModelStats:
    triangles: int
    bounds: NDArray[np.float64]
    area: float
    attributes: set[str]
    emitting: int  # triangles
    sample: list[NDArray[np.float64]]
    mirrored: list[int]  # the faces at which mirroring starts and stops, in turn

    def __post_init__(self) -> None:
        """A power of two for a scale, and an origin on that grid, leave most float32 input exactly as it was."""
        low, high = self.bounds
        size = 2.0 ** math.frexp((high - low).max() or 1)[1]
        self.origin, self.scale = np.round((low + high) / 2 / size) * size + 0.0, 1 / size
        # A stray corner at zero must not cost a model at survey coordinates its precision.
        if corners := [part[:, :3] for part in self.sample if len(part)]:
            low, middle, high = np.quantile(np.concatenate(corners)[::3], [0.1, 0.5, 0.9], axis=0)
            if 0 < (high - low).max() < abs(middle - self.origin).max() * 2.0**-10:
                self.origin = middle

    def to_local(self, points: NDArray[np.float64]) -> NDArray[np.float32]:
        moved = points - self.origin if self.origin.any() else points
        return (moved * self.scale).astype(np.float32)

    @property
    def cell(self) -> NDArray[np.float32]:
        """Cells are half open, so the root's reaches just past the model."""
        cell = self.to_local(self.bounds)
        cell[1] += np.maximum(np.spacing(abs(cell[1])), np.float32(2.0**-40))
        return cell


def is_mirrored(mesh: Mesh) -> bool:
    with np.errstate(invalid="ignore", over="ignore"):
        return mesh.transform is not None and bool(np.linalg.det(mesh.transform[:3, :3]) < 0)


def transformed(vectors: NDArray[Any], matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """Spelled out: BLAS rounds by an element's place in the array, and a shared corner must land on one point."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(
            vectors[..., :1] * matrix[:3, 0] + vectors[..., 1:2] * matrix[:3, 1] + vectors[..., 2:] * matrix[:3, 2]
        )


def corners_of(mesh: Mesh) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore"):
        corners = mesh.positions.corners().astype(float, copy=False)
        return corners if mesh.transform is None else transformed(corners, mesh.transform) + mesh.transform[:3, 3]


def sampled(faces: NDArray[Any], total: int) -> NDArray[np.bool_]:
    """About `SAMPLE` of `total` faces. A plain stride would beat against the rows of a grid."""
    mixed = faces.astype(np.uint32) * np.uint32(0x9E3779B1)
    mixed = (mixed ^ mixed >> np.uint32(15)) * np.uint32(0x85EBCA6B)
    return np.asarray(mixed <= min(SAMPLE / max(total, 1), 1) * 0xFFFFFFFF)


@entry
def measure(corners: DoubleRows, bounds: DoubleRows, finite: Bytes) -> float:
    """Widen `bounds` by the finite triangles, mark those, and return their area."""
    area = 0.0
    for row in range(len(corners)):
        ax, ay, az, bx, by, bz, cx, cy, cz = corners[row]
        finite[row] = (ax + ay + az + bx + by + bz + cx + cy + cz) * 0 == 0
        if finite[row]:
            bounds[0, 0], bounds[1, 0] = min(bounds[0, 0], ax, bx, cx), max(bounds[1, 0], ax, bx, cx)
            bounds[0, 1], bounds[1, 1] = min(bounds[0, 1], ay, by, cy), max(bounds[1, 1], ay, by, cy)
            bounds[0, 2], bounds[1, 2] = min(bounds[0, 2], az, bz, cz), max(bounds[1, 2], az, bz, cz)
            bx, by, bz, cx, cy, cz = bx - ax, by - ay, bz - az, cx - ax, cy - ay, cz - az
            area += math.sqrt((by * cz - bz * cy) ** 2 + (bz * cx - bx * cz) ** 2 + (bx * cy - by * cx) ** 2) / 2
    return area


def measure_model(model: Model) -> ModelStats:
    bounds, area, attributes, sample = np.array([[np.inf] * 3, [-np.inf] * 3]), 0.0, {"normals"}, []
    emits = np.array([material.power > 0 for material in model.description.materials])
    faces = kept = emitting = 0
    mirrored, worth_keeping = list[int](), useful_attributes(model.description)
    with phase("measuring", model.triangles, "triangles") as advance:
        for chunk in model.chunks():
            corners, finite = corners_of(chunk).reshape(-1, 9), np.empty(len(chunk), bool)
            area += measure(corners, bounds, finite.view(np.uint8))
            sample.append(corners[finite & sampled(np.arange(faces, faces + len(chunk)), model.triangles)])
            attributes |= attributes_of(chunk, worth_keeping)
            emitting += int(np.count_nonzero(finite & emits[chunk.materials]))
            if is_mirrored(chunk) != len(mirrored) % 2:
                mirrored.append(faces)
            faces, kept = faces + len(chunk), kept + int(np.count_nonzero(finite))
            advance(len(chunk))
    _check(model.name, faces, kept, bounds)
    return ModelStats(kept, bounds, area, attributes, emitting, sample, mirrored)


def useful_attributes(description: SceneDescription) -> set[str]:
    mapped = {"uvs", "second_uvs"} if any(material.maps for material in description.materials) else set()
    return {"colors", *mapped, *(["materials"] if len(description.materials) > 1 else [])}


def attributes_of(chunk: Mesh, useful: set[str]) -> set[str]:
    return {"normals", *(name for name in useful if getattr(chunk, name) is not None)}


def _check(name: str, faces: int, kept: int, bounds: NDArray[np.float64]) -> None:
    check_count(name, faces)
    if kept == 0:
        raise KdrenderError(f"{name}: it has no triangles{' that are finite' if faces else ''}; export it as a mesh")
    if abs(bounds).max() > LARGEST or 0 < (bounds[1] - bounds[0]).max() < 1 / LARGEST:
        raise KdrenderError(
            f"{name}: its size lies outside {1 / LARGEST:g} to {LARGEST:g}; rescale it, or remove stray vertices"
        )
    if kept < faces:
        count = f"{faces - kept:,} triangles that are" if faces - kept > 1 else "1 triangle that is"
        warn(f"{name}: dropped {count} not finite")
