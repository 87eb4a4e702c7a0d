"""Everything about a scene except its triangles: materials, lights, cameras and preferred options."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.settings import BASE_COLOR, Triple

BLACK, WHITE = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0)


@dataclass(frozen=True)
class Material:
    type: str = "diffuse"
    color: Triple = BASE_COLOR


@dataclass(frozen=True)
class Light:
    type: str
    power: Triple  # a sun's irradiance, or a lamp's intensity
    direction: Triple = (0.0, -1.0, 0.0)  # of travel
    position: Triple = BLACK
    angle: float = 0.0  # a sun's diameter, or from a spot's axis to its edge


@dataclass(frozen=True)
class Environment:
    color: Triple = BLACK


@dataclass
class Look:
    up: str = "+Y"
    materials: list[Material] = field(default_factory=list)

    def to_json(self) -> bytes:
        return json.dumps(asdict(self), separators=(",", ":")).encode()

    @classmethod
    def from_json(cls, text: bytes) -> "Look":
        stored: dict[str, Any] = json.loads(text)
        return cls(stored["up"], [Material(**material) for material in stored["materials"]])


def upright_axes(up: str) -> NDArray[np.float64]:
    """Rows for right, up and front: the rotation from the model's axes to ones in which +Y is up."""
    x, y, z = np.eye(3)
    upward, front = {"+X": (x, z), "-X": (-x, z), "+Y": (y, z), "-Y": (-y, -z), "+Z": (z, -y), "-Z": (-z, y)}[up]
    return np.array([np.cross(upward, front), upward, front])
