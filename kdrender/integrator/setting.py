"""What an integrator is asked to do, as plain data that can be sent to a worker."""

from dataclasses import dataclass

from kdrender.optics.camera import Camera
from kdrender.scene.look import Environment, Light, Material


@dataclass(frozen=True)
class Setting:
    """All that the images of one render share. Positions are in the user's coordinates."""

    up: str
    materials: tuple[Material, ...]
    environment: Environment
    lights: tuple[Light, ...]
    shows_sky: bool
    ground: bool
    smooth: bool
    bounces: int
    seed: int
    filter: str
    clamp: float | None
    favour: float = 1.0  # scales the BSDFs' densities in the weights; tests use it to try one technique alone


@dataclass(frozen=True)
class View:
    camera: Camera
    aperture: float = 0.0
    focus: float = 1.0


@dataclass(frozen=True)
class Tile:
    left: int
    top: int
    width: int
    height: int

    @property
    def pixels(self) -> int:
        return self.width * self.height

    @property
    def window(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)
