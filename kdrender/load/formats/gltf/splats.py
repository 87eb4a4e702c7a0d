"""Reads a primitive with `KHR_gaussian_splatting`, whose points are Gaussian splats."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.image.tonemap import srgb
from kdrender.load.formats.gltf.accessors import PrimitiveData
from kdrender.load.formats.gltf.document import Json
from kdrender.load.formats.gltf.extensions import SPLATTING
from kdrender.load.splats.cloud import Rows, SplatCloud, Splats
from kdrender.load.splats.harmonics import base_colors
from kdrender.scene.contents import MOST_DEGREE

_SRGB = "srgb_rec709_display"
_LINEAR = "lin_rec709_display"
_KNOWN = {"kernel": ("ellipse",), "colorSpace": (_SRGB, _LINEAR), "projection": ("perspective",)}


def cloud_of(data: PrimitiveData, fields: Json) -> SplatCloud:
    """Return a primitive's splats. `fields` are those of its extension."""
    source = data.source
    for key, known in _KNOWN.items():
        if fields.get(key, known[0]) not in known:
            raise source.unsupported(f'its splats have the {key} "{str(fields[key])[:40]}"', "convert it to PLY")
    is_linear = fields.get("colorSpace") == _LINEAR
    if is_linear and not source.wants_points:
        remedy = f"export them in {_SRGB}, or draw their centres with --point-radius auto"
        raise source.error(f"its splats must be blended in linear light ({_LINEAR}), which kdrender cannot do", remedy)

    def attribute(name: str, width: int) -> NDArray[Any]:
        if name not in data:
            raise source.error(f"its splats lack the attribute {name}")
        if data[name].shape != (len(data["POSITION"]), width):
            raise source.error(f"an accessor has the wrong type or count for {name}")
        return data[name]

    centres = attribute("POSITION", 3)
    scales = attribute(f"{SPLATTING}:SCALE", 3)
    rotations = attribute(f"{SPLATTING}:ROTATION", 4)
    opacities = attribute(f"{SPLATTING}:OPACITY", 1)
    degree = max(level for level in range(MOST_DEGREE + 1) if not level or _coefficient(level, 0) in data)
    constant, *higher = (
        attribute(_coefficient(level, order), 3) for level in range(degree + 1) for order in range(2 * level + 1)
    )

    def splats(rows: Rows) -> Splats:
        colors = base_colors(constant[rows])
        harmonics = np.stack([values[rows] for values in higher], axis=1) if higher else None
        if is_linear:
            colors = srgb(colors)
        return Splats(scales[rows], np.roll(rotations[rows], 1, axis=1), colors, opacities[rows, 0], harmonics)

    return SplatCloud(len(centres), centres.__getitem__, splats, degree)


def _coefficient(degree: int, number: int) -> str:
    return f"{SPLATTING}:SH_DEGREE_{degree}_COEF_{number}"
