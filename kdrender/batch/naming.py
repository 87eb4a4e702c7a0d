"""Makes the patterns of a command's outputs, and refuses those that do not suit its frames."""

import os
from collections import Counter
from pathlib import Path

from kdrender.batch.finding import Input
from kdrender.batch.paths import OutputPaths
from kdrender.cameras.names import is_colmap
from kdrender.errors import KdrenderError, UsageError
from kdrender.image.formats import TIFF, format_of
from kdrender.options.files import FileOptions
from kdrender.options.request import Request

_FIRST_TILE = "000_000"
_MESH_SUFFIXES = (".ply", ".obj", ".stl", ".off", ".glb")


def output_paths_for(request: Request, files: FileOptions) -> OutputPaths:
    """Return a command's output paths, or refuse patterns that do not suit its frames."""
    options = request.options
    image = files.output or _default_pattern(request)
    output_paths = OutputPaths(
        image=image,
        cameras=files.export_cameras,
        mesh=files.export_mesh,
        aov_format=files.aov_format or _default_aov_format(Path(image)),
        fps=options.fps,
        timeline=request.timeline,
        aovs=options.aov,
        has_pictures=options.spp != 0,
        names=request.names,
        tiles=(_FIRST_TILE,) if options.tile else (),
        is_orthophoto=options.is_orthophoto,
        is_in_real_time=options.animate == "auto",
    )
    _check_names(output_paths)
    if output_paths.animated and options.pixel_size:
        remedy = "end the name in .tif, .png, .jpg, .webp or .exr"
        raise UsageError(f"{output_paths.image}: an orthophoto is a still picture; {remedy}")
    if is_colmap(Path(files.export_cameras or "")) and (options.ortho or options.pixel_size):
        remedy = "export them as a transforms.json"
        raise UsageError(f"{files.export_cameras}: COLMAP has no orthographic cameras; {remedy}")
    _check_numbering(output_paths)
    _check_rate(output_paths)
    _check_mesh(output_paths)
    return output_paths


def _check_names(paths: OutputPaths) -> None:
    """Refuse a folder as the output, and a camera file with the name of an image."""
    if paths.image.endswith(("/", os.sep)) or os.path.isdir(paths.image):
        example = Path(paths.image, "{model}.png")
        raise KdrenderError(f"{paths.image}: is a folder; give the output a file's name, such as {example}")
    sample = paths.files(Input(Path("model.ext"), "model"), 0)
    if {sample.image, *sample.aovs.values()}.intersection(sample.cameras):
        raise UsageError(f"{paths.cameras}: the cameras would replace an image; give them another name")


def _check_numbering(paths: OutputPaths) -> None:
    """Refuse a pattern that gives several pictures one name, or one animation several names."""
    image = paths.image
    if paths.tiles and not paths.is_numbered:
        raise UsageError(f"{image}: there are several tiles; put {{tile}} in it")
    fields = paths.fields_of(image)
    if "name" in fields and "frame" not in fields:
        for name, count in Counter(paths.names).items():
            if count > 1:
                raise UsageError(f"{image}: several photos are named {name}; put {{frame}} in it too")
    if paths.timeline.is_grid:
        _check_numbering_of_grid(paths)
        return
    if paths.animated and paths.is_numbered:
        raise UsageError(f"{image}: an animation holds all the frames; leave out {{frame}}, or write PNGs")
    if paths.frames_share_a_name and not paths.animated:
        remedy = "put {frame} or {frame:03d} in it, or end it in .gif, .webp or .mp4"
        raise UsageError(f"{image}: there are several frames; {remedy}")


def _check_numbering_of_grid(paths: OutputPaths) -> None:
    """Refuse a pattern that does not suit the moments of several cameras, each of which may get an animation."""
    image = paths.image
    fields = paths.fields_of(image)
    if paths.timeline.cameras > 1 and not fields & {"frame", "name"}:
        raise UsageError(f"{image}: there are several cameras; put {{frame}} in it")
    if paths.animated and "moment" in fields:
        raise UsageError(f"{image}: an animation holds all the moments; leave out {{moment}}, or write PNGs")
    if paths.frames_share_a_name and not paths.animated:
        remedy = "put {moment} or {moment:03d} in it, or end it in .gif, .webp or .mp4"
        raise UsageError(f"{image}: there are several moments; {remedy}")


def _check_mesh(paths: OutputPaths) -> None:
    if not paths.mesh:
        return
    if Path(paths.mesh).suffix.lower() not in _MESH_SUFFIXES:
        raise UsageError(f"{paths.mesh}: a mesh cannot be written so; end the name in {', '.join(_MESH_SUFFIXES)}")
    if paths.has_moments and "moment" not in paths.fields_of(paths.mesh):
        raise UsageError(f"{paths.mesh}: each moment has its own mesh; put {{moment}} in it")


def _check_rate(paths: OutputPaths) -> None:
    kind = format_of(Path(paths.image))
    if paths.animated and kind and paths.fps > kind.most_fps:
        cause = f"a {kind.name} plays at most {kind.most_fps:g} frames a second"
        raise UsageError(f"{paths.image}: {cause}; lower --fps, or write an MP4")


def _default_pattern(request: Request) -> str:
    if request.options.tile:
        return "{model}-{tile}.png"
    if request.timeline.is_grid:
        return "{model}-{frame}-{moment}.png"
    if request.has_several:
        return "{model}-{frame}.png"
    return "{model}.png"


def _default_aov_format(image: Path) -> str:
    return image.suffix[1:].lower() if format_of(image) is TIFF else "exr"
