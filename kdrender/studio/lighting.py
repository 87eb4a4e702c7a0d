"""How each frame is lit. An option beats the scene's own lighting, which beats the studio's."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from kdrender.description.axes import upright_axes
from kdrender.description.light import Environment, Light
from kdrender.description.material import WHITE, Bitmap
from kdrender.errors import KdrenderError, UsageError
from kdrender.integrator.config import ShotLighting, View
from kdrender.options.resolve import ResolvedOptions
from kdrender.scene.mapped import MappedScene
from kdrender.studio.draws import Draws
from kdrender.studio.framing import Array
from kdrender.studio.lights import carried, random_lights, studio_lights, upside_down

_LEVEL = 1e-6  # the sine of the angle by which rounding may tilt a level camera


@dataclass(frozen=True)
class LightingPlan:
    """A render's lights and environment, and the way in which they vary from frame to frame."""

    options: ResolvedOptions
    draws: Draws
    lights: tuple[Light, ...]
    environment: Environment  # without the pixels of an HDRI that an option names
    is_from_below: bool = False  # the studio is upside down, so that its lights reach what the camera sees
    _last_read: dict[Path, Bitmap] = field(default_factory=dict)

    @classmethod
    def of(cls, scene: MappedScene, options: ResolvedOptions, draws: Draws) -> "LightingPlan":
        return cls(options, draws, _lights_for(scene, options), _environment_for(scene, options))

    @property
    def has_hdri(self) -> bool:
        return bool(self.options.hdri or self.environment.hdri)

    def for_views(self, scene: MappedScene, views: list[View], hull: Array) -> "LightingPlan":
        """Return the plan that suits these views. A dataset keeps one lighting, wherever it looks from."""
        options = self.options
        if options.lighting or options.is_dataset or not options.is_in_studio(scene.description):
            return self
        up = upright_axes(options.up)[1]
        if not all(_looks_from_below(view, hull, up) for view in views):
            return self
        return replace(self, lights=upside_down(self.lights, options.up), is_from_below=True)

    def for_pose(self, scene: MappedScene) -> "LightingPlan":
        """Return the plan for one moment of a clip, in which a file's own lights may have moved."""
        if not self.options.file_lights:
            return self
        return replace(self, lights=(*scene.description.lights, *scene.description.file_lights))

    def of_view(self, number: int, view: View) -> ShotLighting:
        """Return the lighting of the view with this number."""
        up = self.options.up
        is_random = self.options.lighting == "random"
        if self.options.hdri:
            rotation = self.draws.of_lighting(number).uniform(0, 360) if is_random else None
            return ShotLighting(self.lights, self.draws.hdri(number), rotation)
        if self.options.lighting not in ("camera", "random"):
            return ShotLighting(self.lights)
        lights = random_lights(up, self.draws.of_lighting(number).uniform) if is_random else self.lights
        return ShotLighting(carried(lights, up, view.camera.world_to_camera[:3, :3]))

    def environment_of(self, lighting: ShotLighting) -> Environment:
        """Return a shot's environment, with its HDRI read."""
        environment = self.environment
        if lighting.hdri:
            environment = replace(environment, hdri=self._read(lighting.hdri))
        if lighting.hdri_rotation is not None:
            environment = replace(environment, rotation=lighting.hdri_rotation)
        return environment

    def _read(self, path: Path) -> Bitmap:
        from kdrender.image.hdr import read_hdri

        if path not in self._last_read:
            self._last_read.clear()
            self._last_read[path] = Bitmap.of(read_hdri(path))
        return self._last_read[path]


def _looks_from_below(view: View, hull: Array, up: Array) -> bool:
    """Tell whether a camera looks upwards at the model's underside. One that looks up from beside it does not."""
    rotation = view.camera.world_to_camera[:3, :3]
    if rotation[2] @ up < _LEVEL:
        return False
    eye = -view.camera.world_to_camera[:3, 3] @ rotation * view.unit + view.centre
    return view.camera.projection == "orthographic" or bool(eye @ up < (hull @ up).min())


def has_own_environment(scene: MappedScene, options: ResolvedOptions) -> bool:
    """Tell whether the environment is the user's or the scene's, and not the studio's."""
    return bool(options.hdri or (scene.description.environment and not options.lighting))


def _lights_for(scene: MappedScene, options: ResolvedOptions) -> tuple[Light, ...]:
    description = scene.description
    if options.file_lights and not description.file_lights:
        raise KdrenderError(f"{scene.name}: it has no lights of its own; leave out file_lights")
    if options.is_in_studio(description):
        return () if options.lighting == "uniform" else studio_lights(options.up)
    if options.lighting:
        return ()  # an HDRI is the only light
    if options.file_lights:
        return (*description.lights, *description.file_lights)
    return tuple(description.lights)


def _environment_for(scene: MappedScene, options: ResolvedOptions) -> Environment:
    if options.lighting == "uniform":
        environment = Environment(WHITE)
    elif options.hdri or options.lighting:
        environment = Environment()
    else:
        environment = scene.description.environment or Environment()

    changes = {"rotation": options.hdri_rotation, "strength": options.hdri_strength}
    for name, value in changes.items():
        if value is None:
            continue
        if not options.hdri and not environment.hdri:
            raise UsageError(f"{scene.name}: it has no HDRI for hdri_{name} to act on; give one with hdri")
        environment = replace(environment, **{name: value})  # type: ignore[arg-type]
    return environment
