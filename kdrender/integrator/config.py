"""What an integrator is asked to do, as plain data that can be sent to a worker."""

from dataclasses import dataclass

from kdrender.checks import Triple
from kdrender.description.light import Environment, Light
from kdrender.description.material import Material
from kdrender.image.film import channels_for
from kdrender.optics.camera import Camera


@dataclass(frozen=True)
class RenderConfig:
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
    own_materials: bool = True  # those of the file, whose emitters it lists
    vertex_colors: bool = True
    wireframe: bool = False
    features: bool = False  # for the denoiser
    stats: bool = False
    favour: float = 1.0  # scales the BSDFs' densities in the weights; tests use it to try one technique alone

    @property
    def channels(self) -> tuple[int, ...]:
        return channels_for(sky=self.shows_sky, ground=self.ground, features=self.features)


@dataclass(frozen=True)
class View:
    camera: Camera
    aperture: float = 0.0
    focus: float = 1.0
    centre: Triple = (0.0, 0.0, 0.0)  # the view's own space is the user's, less this and over `unit`
    unit: float = 1.0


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

    def through(self, last: "Tile") -> "Tile":
        """The rectangle that has this tile at its top left, and `last` at its bottom right."""
        return Tile(self.left, self.top, last.left + last.width - self.left, last.top + last.height - self.top)
