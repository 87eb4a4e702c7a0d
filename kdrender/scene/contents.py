"""The features that a file of version 2 may require. `docs/kdt-format.md` is the specification."""

import math
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.description.scene import SceneDescription
from kdrender.lanes.layout import dtype_of
from kdrender.shapes.capsule import COLORS_OFFSET, FACE_OFFSET, MATERIAL_OFFSET, RADIUS_OFFSET, RoundShape
from kdrender.shapes.instance import INSTANCE_BYTES, Instance

HIERARCHIES = ("instances", "points", "lines")
FEATURES = (*HIERARCHIES, "layers", "absorption", "tangents", "light_range", "near_plane")  # that a file may require
MOST_INSTANCES = 1 << 22

_fields: Any = dtype_of(Instance).fields
INSTANCE_ROW = np.dtype(
    {
        "names": ["matrix", *Instance._fields[3:]],
        "formats": [("<f8", (3, 4)), *(_fields[name][0] for name in Instance._fields[3:])],
        "itemsize": INSTANCE_BYTES,
    }
)


class StoredPrototype(NamedTuple):
    """A k-d tree in local coordinates of its own, which are (x - origin) * scale."""

    root: int
    cell: NDArray[np.float64]
    origin: NDArray[np.float64]
    scale: float
    regions: slice  # of the region table
    triangles: int
    materials: int  # how many it may use, from its instance's first

    @classmethod
    def of(cls, facts: dict[str, Any], size: int) -> "StoredPrototype":
        cell, origin = np.array(facts["cell"], float).reshape(2, 3), np.array(facts["origin"], float).reshape(3)
        if not (scale := float(facts["scale"])) > 0:
            raise ValueError("a prototype has no size")
        first, count = map(int, facts["regions"])
        counts = int(facts["triangles"]), int(facts["materials"])
        return cls(checked_position(facts["root"], size), cell, origin, scale, slice(first, first + count), *counts)


class StoredBvh(NamedTuple):
    root: int
    first_face: int
    records: list[tuple[int, int]]  # the position and the count of each region's

    @classmethod
    def of(cls, facts: dict[str, Any], size: int) -> "StoredBvh":
        records = [
            (checked_position(start, size), range(1, size).index(int(count)) + 1) for start, count in facts["records"]
        ]
        if not records:
            raise ValueError("a hierarchy has no records")
        return cls(
            checked_position(facts["root"], size), range(1 << 62).index(int(facts.get("first_face", 0))), records
        )


TRIANGLE_ROW = np.dtype([("axes", "<f4", (3, 3)), ("face", "<i4")])


def checked_position(value: Any, size: int) -> int:
    if not 0 < (position := int(value)) <= size - 64:
        raise ValueError("a position lies outside the file")
    return position


def round_row(shape: RoundShape) -> np.dtype[Any]:
    """A point's record, or a line's. A point's `end` is its `start`."""
    return np.dtype(
        {
            "names": ["start", "face", "radius", "material", "colors", "end"],
            "formats": [("<f4", 3), "<i4", "<f4", "<i4", ("<i4", 2), ("<f4", 3)],
            "offsets": [0, FACE_OFFSET, RADIUS_OFFSET, MATERIAL_OFFSET, COLORS_OFFSET, shape.end_offset],
            "itemsize": shape.size,
        }
    )


def local_to_user(origin: NDArray[np.float64], scale: float) -> NDArray[np.float64]:
    """As a 4 x 4 matrix."""
    matrix = np.diag([1 / scale] * 3 + [1.0])
    matrix[:3, 3] = origin
    return matrix


def features_of(description: SceneDescription, bounds: NDArray[np.float64]) -> list[str]:
    """Those without which its look would be drawn wrongly."""
    materials, corners = description.materials, np.array(list(product(*bounds.T)))
    needed = {
        "layers": any(m.is_layered or any(use.levels != (0, 1) for use in m.maps.values()) for m in materials),
        "absorption": any(material.absorbs for material in materials),
        "light_range": any(light.range for light in description.file_lights),
        "near_plane": any(
            camera.near and ((corners - camera.eye) @ camera.ahead).min() < camera.near * math.hypot(*camera.ahead)
            for camera in description.file_cameras
        ),
    }
    return [name for name, is_needed in needed.items() if is_needed]
