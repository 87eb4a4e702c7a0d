"""The way into loading: `load` makes a `Model` of whatever the user gives."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from kdrender.description.axes import AUTO, UpGuess
from kdrender.description.color_scale import HEIGHT
from kdrender.description.system import CoordinateSystem
from kdrender.errors import KdrenderError
from kdrender.load.animation.clips import ClipChoice, Playback
from kdrender.load.animation.playing import Player
from kdrender.load.arrays.reader import is_object, read_object
from kdrender.load.assets.finder import Reach
from kdrender.load.assets.folders import sharing_listings
from kdrender.load.assets.named import Assets
from kdrender.load.assets.textures import TextureStore
from kdrender.load.contents import several_in
from kdrender.load.formats.kdt import model_of
from kdrender.load.formats.las.classes import check_classes
from kdrender.load.found import FileInSubfolder
from kdrender.load.lost_returns import without_lost_returns
from kdrender.load.mesh_file import read_mesh_file
from kdrender.load.model import Model
from kdrender.load.parsing.intensity import IntensityScale
from kdrender.load.radii import Radii
from kdrender.load.scenes.joining import plan_join
from kdrender.load.scenes.loading import LoadMesh, load_join, load_scene
from kdrender.load.scenes.plan import MeshInput
from kdrender.load.scenes.toml import SceneFile
from kdrender.load.sizing import with_radii
from kdrender.load.source import Source
from kdrender.load.systems.placing import given_system, located
from kdrender.load.values.attaching import Arrays, WithArrays, with_point_radii, with_values
from kdrender.load.values.coloring import Coloring
from kdrender.load.values.scalars import Scalars
from kdrender.memory import Budget
from kdrender.options import BuildOptions
from kdrender.scene.mapped import MappedScene
from kdrender.shapes.primitive import POINT

_LISTED_VARIANTS = 50


@sharing_listings()
def load(
    given: Any, options: BuildOptions, budget: Budget, scratch: Path, is_played: bool = False, keeps_uvs: bool = False
) -> Model:
    """Return the model of a mesh file, a folder, a scene file, a dict, an object, a list or a built scene.

    With `is_played`, a model that is animated comes with its `clip`, which poses it again at any time.
    With `keeps_uvs`, a mesh has its texture coordinates even if no material reads them.
    """
    radii = Radii(options.point_radius, options.line_radius)
    textures = TextureStore(budget, scratch)
    if isinstance(given, MappedScene):
        model = model_of(given, textures, radii.asks_for(POINT))
        textures.close()
        return with_radii(model, radii, keep_own=True)
    given, arrays = given if isinstance(given, WithArrays) else (given, Arrays())
    is_in_subfolder = isinstance(given, FileInSubfolder)
    if isinstance(given, str | os.PathLike):
        given = Path(given)
    if isinstance(given, Path) and (os.path.isdir(given) or several_in(given)):
        given = [given]

    coloring = Coloring.of(options)
    if arrays.values is not None:
        options = replace(options, scalar=None)  # which is then only what the values are called
    system = given_system(options.crs) if options.crs else None
    assemble: Callable[[LoadMesh], Model]
    if isinstance(given, list | tuple) and not is_object(given):
        is_up_named = options.up not in (None, AUTO)
        assemble = partial(load_join, plan_join(given, radii), radii=radii, is_up_named=is_up_named, system=system)
    elif isinstance(given, Mapping):
        plan = SceneFile(None, budget, textures, radii, coloring).plan_of(given)
        assemble = partial(load_scene, plan, budget=budget, system=system)
    elif isinstance(given, Path) and given.suffix.lower() == ".toml":
        plan = SceneFile(given, budget, textures, radii, coloring).read()
        assemble = partial(load_scene, plan, budget=budget, system=system)
    else:
        assemble = partial(_load_one, MeshInput(given, radii, is_in_subfolder), system=system)

    playback = Playback(ClipChoice(options.animation, options.time, is_played))
    meshes = _MeshLoader(options, budget, scratch, textures, playback, keeps_uvs)
    with playback.held:
        playback.held.callback(textures.shelf.close)  # a later pose may still bring a texture
        player = Player(assemble, meshes.load)
        model = player.first()
        textures.close()
        meshes.check_choices(model.name)
        pose = playback.pose(model.name)

        def finished(model: Model, time: float) -> Model:
            model.description.variant = options.variant
            model.description.pose = pose and replace(pose, time=time)
            return _finished(model, arrays, coloring, meshes.has_scalar)

        return replace(finished(model, playback.time), clip=player.clip(playback.held, finished))


def _load_one(mesh: MeshInput, load_mesh: LoadMesh, system: CoordinateSystem | None) -> Model:
    (model,) = located([load_mesh(mesh)], system)
    return with_radii(model, mesh.radii)


def _finished(model: Model, arrays: Arrays, coloring: Coloring, has_scalar: bool) -> Model:
    """Return the model with the user's arrays, and in the colours of any values that are still waiting for them."""
    if arrays.values is not None:
        model = with_values(model, arrays.values, None)
    if arrays.radii is not None:
        model = with_point_radii(model, arrays.radii)
    if arrays.values is not None or (has_scalar and not model.description.color_scales):
        return coloring.applied(model)
    if (coloring.colormap or coloring.range) and not coloring.label and not model.description.color_scales:
        raise KdrenderError(f"{model.name}: colormap and range have no values to colour; give scalar, or values")
    return model


class _MeshLoader:
    """The loader of one build's meshes. It remembers which variants, plates, classes and scalars they had."""

    def __init__(
        self,
        options: BuildOptions,
        budget: Budget,
        scratch: Path,
        textures: TextureStore,
        playback: Playback,
        keeps_uvs: bool,
    ) -> None:
        self._options = options
        self._budget = budget
        self._scratch = scratch
        self._textures = textures
        self._playback = playback
        self._keeps_uvs = keeps_uvs
        self._variants: list[str] = []
        self._most_plates = 1
        self._classes: dict[str, set[int]] = {}
        self._intensity_scales = defaultdict[str, IntensityScale](IntensityScale)
        self._scalars = Scalars(options.scalar)

    @property
    def has_scalar(self) -> bool:
        """Tell whether any mesh had the scalar that the options name."""
        return self._scalars.is_found

    def load(self, mesh: MeshInput) -> Model:
        """Return a mesh's model. A scalar that its own table names must be there, unless the options name another."""
        if self._scalars.wanted or not mesh.scalar:
            return self._read(mesh, self._scalars)
        own = Scalars(mesh.scalar)
        model = self._read(mesh, own)
        if own.is_found:
            return model
        if own.wanted == HEIGHT:
            raise KdrenderError(f"{model.name}: height is a scalar of the whole scene; give it as the option scalar")
        raise own.refusal(model.name)

    def _read(self, mesh: MeshInput, scalars: Scalars) -> Model:
        if not isinstance(mesh.given, Path):
            model = without_lost_returns(read_object(mesh.given, mesh.radii, scalars))
            model.description.up_guess = UpGuess(model.description.up, is_tentative=True)
            return model
        assets = Assets(mesh.given, Reach(self._options.asset_root, mesh.is_in_subfolder), self._textures)
        source = Source(mesh.given, assets, self._budget, self._scratch, mesh.radii, self._options)
        source.intensity_scales = self._intensity_scales
        source.scalars = scalars
        source.keeps_uvs = self._keeps_uvs
        source.playback = self._playback
        model = read_mesh_file(source)
        self._variants += source.variants
        self._most_plates = max(self._most_plates, source.plates)
        self._classes |= source.classes
        if not model.clip:
            del source.assets  # a streamed model keeps its source, but has no more use for what was looked up
        return model

    def check_choices(self, name: str) -> None:
        """Refuse a variant, a plate, classes or a scalar that none of the meshes had."""
        if self._scalars.wanted not in (None, HEIGHT) and not self.has_scalar:
            raise self._scalars.refusal(name, HEIGHT)
        check_classes(name, self._classes, self._options.classes)
        variant = self._options.variant
        if variant is not None and variant not in self._variants:
            listed = list(dict.fromkeys(self._variants))[:_LISTED_VARIANTS]
            names = ", ".join(f'"{each[:60]}"' for each in listed)
            remedy = f"choose one of {names}" if listed else "leave out variant, since it has none"
            raise KdrenderError(f'{name}: it has no variant "{variant}"; {remedy}')
        plate = self._options.plate
        if isinstance(plate, int) and plate > self._most_plates:
            raise KdrenderError(f"{name}: it has no plate {plate}; leave out plate, which is for slicers' 3MFs")
