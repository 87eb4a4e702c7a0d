"""From what a render is given to its scene, which is opened, built, or built again with other shapes."""

import math
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from kdrender.builder.files import ModelToBuild, Purpose, read_model
from kdrender.description.color_scale import HEIGHT
from kdrender.description.pose import Pose
from kdrender.description.scene import SceneDescription
from kdrender.errors import KdrenderError, warnings_to
from kdrender.image.aovs import AOVS
from kdrender.inputs import note_input
from kdrender.migration.opening import open_stored, traceable
from kdrender.options import ARRANGING, COLORING
from kdrender.options.request import Request
from kdrender.options.resolve import Origin, ResolvedOptions, for_scene, for_splats
from kdrender.scene.mapped import MappedScene
from kdrender.scene.stored import StoredScene
from kdrender.session.checkpoint import Checkpoint
from kdrender.session.sharing import cost_of_pixel

if TYPE_CHECKING:
    from kdrender.session.moments import Moments


class Opened(NamedTuple):
    """The scene to render, and the request's options with the scene's own added."""

    scene: MappedScene
    options: ResolvedOptions
    moments: "Moments | None" = None  # with `animate`. The scene is then one of its moments


def open_scene(source: Any, request: Request, device: str) -> Opened:
    """Open or build the scene of a source. A build uses `device`."""
    building = replace(request.options.building, device=device)
    if stored := _stored_scene(source):
        if request.options.animate:
            raise KdrenderError(f"{stored.name}: it is built, so it holds one pose; animate the model that it is from")
        # A migrated copy is kept, so it goes only to a folder that the user has named, and never beside an output.
        built = traceable(stored, building if request.options.is_given("tmp_dir") else replace(building, tmp_dir=None))
        built.integrity.check_unchanged()
        if "uv" in request.options.aov:
            _check_stored_uvs(built)
        if request.options.crs:
            built = _in_system(built, request.options.crs)
        if not _needs_new_tree(built, request.options):
            return Opened(built, _options_for(built, request))
        source = built
    options = request.options
    purpose = Purpose(options.shading, request.is_in_batch, "uv" in options.aov, bool(options.animate))
    model = read_model(source, None, building, purpose)
    if "uv" in options.aov and model.description.color_scales:
        raise KdrenderError(f"{model.model.name}: its values replace its texture coordinates; ask for uv without them")
    samples = _samples_of_a_view(request, model.description)
    moments = None
    if options.animate:
        from kdrender.session.moments import Moments

        moments = Moments(model, request, samples)
    scene = moments.scene if moments else _built(model, options, samples * request.timeline.cameras)
    # The build has settled the guess of the up axis.
    return Opened(scene, _options_for(scene, request), moments)


def _check_stored_uvs(scene: MappedScene) -> None:
    """Refuse the AOV `uv` of a built scene that has not kept its model's texture coordinates."""
    description = scene.description
    if scene.report["triangles"] and (description.color_scales or not description.textures):
        cause = "it is built without textures, so it holds no texture coordinates"
        raise KdrenderError(f"{scene.name}: {cause}; ask for uv with the model that it is from")


def _built(model: ModelToBuild, options: ResolvedOptions, samples: float) -> MappedScene:
    """Return a model's scene. It lacks its file's cameras and lights if a checkpoint was begun without them.

    They count in the digest, and releases up to 0.2.0 read none from an FBX or a USD file.
    """
    scene = model.build(samples)
    description = model.description
    is_resumed = options.checkpoint is not None and os.path.isfile(options.checkpoint)
    is_using_them = options.file_lights or options.file_camera is not None
    if not is_resumed or is_using_them or not (description.file_cameras or description.file_lights):
        return scene
    digest = _digest_in_checkpoint(options)
    if scene.digest == digest:
        return scene
    bare = replace(model.model, description=replace(description, file_cameras=[], file_lights=[]))
    with warnings_to(lambda _: None):  # the first build has given them
        bare_scene = replace(model, model=bare).build(samples)
    return bare_scene if bare_scene.digest == digest else scene


def _digest_in_checkpoint(options: ResolvedOptions) -> object:
    return Checkpoint(Path(str(options.checkpoint))).read().settings.get("scene")


def _options_for(scene: MappedScene, request: Request) -> ResolvedOptions:
    options = for_scene(request.options, scene.description, request.is_only_displayed)
    return for_splats(options, scene.has_surfaces) if scene.splats else options


def _stored_scene(source: Any) -> StoredScene | None:
    """Return the source's tree, if it is a `.kdt` or an open scene."""
    if isinstance(source, StoredScene):
        return source
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".kdt":
        return open_stored(note_input(Path(source)))
    return None


def _in_system(scene: MappedScene, crs: str) -> MappedScene:
    """Return a built scene with a coordinate system that was given. The file, and the scene itself, keep their own."""
    from kdrender.load.systems.placing import given_system, relabelled

    system = relabelled(scene.description.system, given_system(crs), scene.name)
    return scene.described_by(replace(scene.description, system=system))


def _needs_new_tree(scene: MappedScene, options: ResolvedOptions) -> bool:
    """Tell whether the options change a file's creases, radii, colours or parts. Refuse those that need its model."""
    if _is_scene_of_checkpoint(scene, options):
        return False
    _refuse_what_needs_the_model(scene, options)
    radii = {"points": options.point_radius, "lines": options.line_radius}
    resized = [kind for kind, radius in radii.items() if radius not in (None, "alone")]
    if "points" in resized and options.point_radius != 0 and scene.may_draw_centres:
        return True
    for kind in resized:
        if radii[kind] != 0 and not scene.report[kind]:
            raise KdrenderError(f"{scene.name}: it holds no {kind} to take a radius; give that when building it")
    smooths = options.shading == "smooth" and scene.report["triangles"] > 0
    is_restyled = smooths or options.arranges_parts or any(_new_coloring(scene, options).values())
    return is_restyled or any(scene.report[kind] for kind in resized)


def _refuse_what_needs_the_model(scene: MappedScene, options: ResolvedOptions) -> None:
    """Refuse an option for reading a model, if it asks for something else than the file was built with."""
    if options.variant not in (None, scene.description.variant):
        cause = f'it was not built with the variant "{options.variant}"'
        raise KdrenderError(f"{scene.name}: {cause}; build it again with that")
    pose = scene.description.pose
    if not (pose or Pose(0.0)).suits(options.animation, options.time):
        cause = f"it is built, and holds only {pose or 'the default pose'}"
        raise KdrenderError(f"{scene.name}: {cause}; give time and animation with its model")
    settled: dict[str, object] = {
        "tolerance": options.tolerance,
        "plate": isinstance(options.plate, int),
        "classes": options.classes,
    }
    if options.scalar != HEIGHT:  # which needs nothing but the shapes
        settled |= _new_coloring(scene, options)
    for name, is_asked_for in settled.items():
        if is_asked_for:
            raise KdrenderError(f"{scene.name}: it is built, so {name} cannot change it; give that when building it")


def _new_coloring(scene: MappedScene, options: ResolvedOptions) -> dict[str, object]:
    """Return a true value for each option of colouring by a value that would change the file's colours."""
    labels = [scale.label for scale in scene.description.color_scales or ()]
    return {"scalar": options.scalar not in (None, *labels), "colormap": options.colormap, "range": options.range}


def _is_scene_of_checkpoint(scene: MappedScene, options: ResolvedOptions) -> bool:
    """Tell whether only a checkpoint asks for other shapes, and the file was built with just those."""
    shaping = ("variant", "plate", "tolerance", "classes", "point_radius", "line_radius", "shading", *ARRANGING)
    if max(map(options.origin, (*shaping, *COLORING))) is not Origin.CHECKPOINT:
        return False
    return _digest_in_checkpoint(options) == scene.digest


def _samples_of_a_view(request: Request, description: SceneDescription) -> float:
    """Return the mean samples of a frame, which say how fine a tree is worth building.

    It is infinite where the tree itself is measured, so that the figures are those of the tree that `build` writes.
    """
    options = for_scene(request.options, description, request.is_only_displayed)
    if options.stats or options.pixel_size or any(AOVS[name].is_cost for name in options.aov):
        return math.inf
    resolutions = [camera.resolution for camera in request.cameras] or [options.resolution]
    pixels = sum(map(math.prod, resolutions)) / len(resolutions)
    return pixels * max(cost_of_pixel(options, description), 1)
