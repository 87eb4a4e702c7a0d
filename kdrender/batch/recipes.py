"""Works out the part of each output's mark that comes from the command: which input it shows, and how.

A file's *recipe* is the digest of all that it depends on, apart from the model's content.
"""

import os
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import kdrender
from kdrender.batch.finding import Input
from kdrender.batch.paths import FrameFiles, OutputPaths
from kdrender.batch.provenance import content_of
from kdrender.batch.ways import hdri_name, way_for_cameras
from kdrender.digests import digest
from kdrender.image.aovs import depends_on_other_views
from kdrender.image.formats import format_of
from kdrender.inputs import signature, way_to
from kdrender.load.formats import MESH_FORMATS
from kdrender.marks import Mark, input_digest
from kdrender.optics.camera import Camera
from kdrender.options import RenderOptions, checks_in, options_of
from kdrender.options.common import FOR_THE_MACHINE
from kdrender.options.request import Request
from kdrender.studio.draws import Draws, hdris_of

# An option counts for every file, unless it is in one of the next two sets. These change no file:
NO_PIXEL = {*FOR_THE_MACHINE, "stats", "checkpoint", "aov", "asset_root"}
# These change the picture, but no AOV. What the seed draws at random counts as a part of the view.
ONLY_LIGHT = {
    *("spp", "bounces", "clamp", "time_limit", "filter", "denoise", "hdri_rotation", "hdri_strength"),
    *("background", "ground", "ground_height", "wireframe", "edges", "exposure", "tonemap", "seed"),
}
# To give one of these its default is not the same as to leave it out, which lets the studio or a file's camera choose.
_CHOSEN_UNLESS_GIVEN = {"spp", "resolution", "up", "exposure", "backfaces", *checks_in("camera")}
_KEPT_FOLDERS = 1024


class _OptionDigests(NamedTuple):
    """The digests of the release and of the options that count for each kind of output."""

    pictures: str
    aovs: str  # also for world files, meshes and camera files


class Recipes:
    """Works out the marks of a command's outputs. It reads no model, so a run can tell at once what is finished."""

    def __init__(self, request: Request, output_paths: OutputPaths) -> None:
        options = request.options
        self._request = request
        self._options = options
        self._hdris = hdris_of(options)
        self._is_random = bool(options.random_views or options.lighting == "random")
        self._cameras = _digests_of_cameras(request)
        self._all_views = digest(self._cameras, request.timeline.cameras)
        self._real = lru_cache(_KEPT_FOLDERS)(self._find_real)
        self._input = lru_cache(_KEPT_FOLDERS)(self._digest_input)

        values = _values_that_count(options, output_paths)
        aov_values = {name: value for name, value in values.items() if name not in ONLY_LIGHT}
        # A checkpoint changes the default of `spp` from `auto` to a count.
        picture_values = values | {"has counted samples": bool(options.checkpoint) and not options.is_given("spp")}
        self._for_meshes = _OptionDigests(
            pictures=self._digest(picture_values, is_mesh=True), aovs=self._digest(aov_values, is_mesh=True)
        )
        self._for_scenes = _OptionDigests(
            pictures=self._digest(picture_values, is_mesh=False), aovs=self._digest(aov_values, is_mesh=False)
        )

    def _digest(self, values: dict[str, Any], is_mesh: bool) -> str:
        """Return the digest of the release and of these options.

        A scene's own options yield to any that is given, even with its default, so it counts which ones were given.
        """
        given = set(filter(self._options.is_given, values))
        if is_mesh:
            given &= _CHOSEN_UNLESS_GIVEN
        common = kdrender.__version__, sorted(values.items()), sorted(self._request.ranges.items())
        return digest(common, sorted(given))

    def marks(self, source: Input, output_paths: OutputPaths, frames: list[FrameFiles]) -> dict[Path, Mark]:
        """Return the mark of each of an input's files, without the part that comes from the model's content."""
        folder, name = os.path.split(source.path)
        stem, suffix = os.path.splitext(name)
        return {
            path: Mark(self._input(folder, stem, os.path.dirname(path)), _kind(suffix), recipe=digest(recipe))
            for path, recipe in self._recipes(source, output_paths, frames).items()
        }

    def _recipes(self, source: Input, output_paths: OutputPaths, frames: list[FrameFiles]) -> dict[Path, list[object]]:
        """Return all that each file depends on. An animation and a camera file have an entry for each frame."""
        digests = self._for_meshes if source.path.suffix.lower() in MESH_FORMATS else self._for_scenes
        rate = output_paths.fps if output_paths.animated else False
        timeline = output_paths.timeline
        hdris = self._drawn_hdris(source, timeline.cameras)
        recipes: dict[Path, list[object]] = {}
        for number, files in enumerate(frames):
            hdri = hdris[timeline.camera_of(number)]
            view = self._view(source, timeline.camera_of(number)), timeline.moment_of(number)
            if output_paths.has_pictures:
                light = content_of(hdri, signature(hdri)) if hdri else None
                recipes.setdefault(files.image, []).append((digests.pictures, view, light, rate))
            for name, path in files.aovs.items():
                other_views = self._all_views if depends_on_other_views(name, output_paths.aov_format) else False
                recipes[path] = [digests.aovs, view, name, other_views]
            for path in files.world_files:
                recipes[path] = [digests.aovs, view]
            for path in files.meshes:
                recipes[path] = [digests.aovs, timeline.moment_of(number)]
            for path in files.cameras:
                names = self._names_in(path, [files.image, *files.aovs.values()], hdri)
                recipes.setdefault(path, [digests.aovs, self._all_views]).append((view, names))
        return recipes

    def lights(self, source: Input, frames: int) -> list[str]:
        """Return the digest of each frame's environment map."""
        return [content_of(hdri, signature(hdri)) for hdri in self._drawn_hdris(source, frames) if hdri]

    def _drawn_hdris(self, source: Input, frames: int) -> list[Path | None]:
        """Return each frame's environment map, or None for a frame that has none."""
        if not self._hdris:
            return [None] * frames
        draws = Draws(self._options, source.model, self._hdris)
        return [draws.hdri(number) for number in range(frames)]

    def _view(self, source: Input, number: int) -> object:
        """Return what sets one frame apart: its camera or its number, and what seeds its random draws."""
        camera = self._cameras[number] if self._cameras else number
        draws = (self._options.seed, source.model, number) if self._is_random else False
        return camera, draws

    def _names_in(self, cameras: Path, files: Iterable[Path], hdri: Path | None) -> object:
        """Return what a camera file calls a frame's files."""
        names = [way_for_cameras(path, cameras.parent) for path in files]
        of_hdri = hdri_name(hdri, Path(str(self._options.hdri)), cameras.parent) if hdri else None
        return names, of_hdri

    def _digest_input(self, folder: str, stem: str, output_folder: str) -> str:
        """Return a mark's `input`: the digest of the way from the output's folder to the input."""
        way = "." if folder == output_folder else way_to(self._real(folder), self._real(output_folder))
        return input_digest(way, stem)

    def _find_real(self, folder: str) -> str:
        """Return the real path of a folder. Those above it are looked at once for all that they hold."""
        above, name = os.path.split(folder)
        if name in ("", ".", "..") or os.path.islink(folder):
            return os.path.realpath(folder)
        return os.path.join(self._real(above), name)


def _values_that_count(options: RenderOptions, output_paths: OutputPaths) -> dict[str, Any]:
    """Return the options on which a picture depends, by their names."""
    values = {name: getattr(options, name) for name in options_of(RenderOptions) if name not in NO_PIXEL}
    values["hdri"] = bool(options.hdri)  # each frame has the digest of its own
    values["random_views"] = bool(options.random_views)  # more views leave the others as they were
    if options.animate != "auto":
        del values["fps"]  # an animation's recipe has its rate
    kind = format_of(Path(output_paths.image))
    if kind and kind.linear:
        del values["tonemap"]
    return values


@cache
def _kind(suffix: str) -> str:
    """Return a mark's `kind`, for an input with this extension."""
    return digest(suffix.lower())[:4]


def is_of_same_input(one: Mark, other: Mark) -> bool:
    """Tell whether two marks name one input. A `.kdt` is taken for the model of its name beside it."""
    one_is_a_tree = _kind(".kdt") in (one.kind, other.kind)
    return one.input == other.input and (one.kind == other.kind or one_is_a_tree)


def _digests_of_cameras(request: Request) -> list[str]:
    """Return a digest for each given camera. One whose reading is open also depends on all that may settle it."""
    digests = list(map(_digest_of, request.cameras))
    if not request.applied:
        return digests
    _, motion, scale, points = request.applied
    evidence = digest(digests, motion.tolist(), scale, points and content_of(points, signature(points)))
    return [digest(own, evidence) for own in digests]


def _digest_of(camera: Camera) -> str:
    matrices = camera.intrinsics.tolist(), camera.world_to_camera.tolist()
    return digest(matrices, camera.resolution, camera.projection, camera.distortion)
