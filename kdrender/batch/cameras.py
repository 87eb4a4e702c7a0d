"""Gathers what `--export-cameras` says of a render's frames. `cameras/` knows the files' formats."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from kdrender.batch.paths import FrameFiles
from kdrender.batch.ways import hdri_name, way_for_cameras
from kdrender.cameras.colmap_writing import check_colmap, write_colmap
from kdrender.cameras.names import is_colmap
from kdrender.cameras.writing import ExportedFrame, check_unskewed, write_transforms
from kdrender.description.light import Light
from kdrender.integrator.config import Shot, View
from kdrender.marks import Mark
from kdrender.options import RenderOptions
from kdrender.session.session import Session


def check_cameras(session: Session, frames: list[FrameFiles]) -> None:
    """Refuse camera files that could not tell the truth about a session's frames."""
    numbers_by_file = defaultdict[Path, list[int]](list)
    for number, files in enumerate(frames):
        check_unskewed(files.cameras[0], session.views[number].camera)
        numbers_by_file[files.cameras[0]].append(number)
    for path, numbers in numbers_by_file.items():
        if is_colmap(path):
            cameras = [session.views[number].camera for number in numbers]
            check_colmap(path, cameras, [way_for_cameras(frames[number].image, path.parent) for number in numbers])


def export_cameras(path: Path, session: Session, frames: dict[int, FrameFiles], mark: Mark) -> None:
    """Write a camera file for some of a session's frames, which are given by their numbers."""
    exported = [_exported(session, number, files, path.parent) for number, files in frames.items()]
    first = min(frames)
    if is_colmap(frames[first].cameras[0]):
        write_colmap(path, exported, mark)
        return
    write_transforms(path, exported, _scene_fields(session, session.views[first], frames[first]), mark)


def _exported(session: Session, number: int, files: FrameFiles, folder: Path) -> ExportedFrame:
    view = session.views[number]
    time = session.time_of(number)
    when = {} if time is None else {"time": time}
    return ExportedFrame(
        camera=view.camera_in_world,
        picture=way_for_cameras(files.image, folder),
        aovs={name: way_for_cameras(path, folder) for name, path in files.aovs.items()},
        details=when | view.drawn | _lighting_fields(session.options, session.setup.shot(number), folder),
    )


def _scene_fields(session: Session, view: View, files: FrameFiles) -> dict[str, Any]:
    """Return the fields that hold for all frames: the model's place in the world, and the scale of the depths."""
    options = session.options
    fields: dict[str, Any] = {"aabb": session.ranges.box.tolist()}
    if options.world_up:
        fields["world_up"] = options.world_up
    if options.normalize:
        to_own_space = np.eye(4)
        to_own_space[:3] = np.column_stack([np.eye(3), np.negative(view.centre)]) / view.unit
        to_world = view.to_world @ to_own_space
        fields["normalization"] = {"center": view.centre, "scale": 1 / view.unit, "matrix": to_world.tolist()}
    if any(name in ("depth", "distance") and path.suffix == ".png" for name, path in files.aovs.items()):
        fields["integer_depth_scale"] = session.ranges.depth_scale
    return fields


def _lighting_fields(options: RenderOptions, shot: Shot, folder: Path) -> dict[str, Any]:
    """Return the part of a frame's lighting that varies from frame to frame."""
    lighting = shot.lighting
    fields: dict[str, Any] = {}
    if options.lighting is not None:
        fields["lighting"] = options.lighting
    if lighting.hdri_rotation is not None:
        fields["hdri_rotation"] = lighting.hdri_rotation
    if options.hdri:
        given = Path(options.hdri)
        if lighting.hdri and lighting.hdri != given:  # it was drawn from a folder
            fields["hdri"] = hdri_name(lighting.hdri, given, folder)
    elif options.lighting in ("camera", "random"):
        fields["lights"] = [_light_fields(light, shot.view) for light in lighting.lights]
    return fields


def _light_fields(light: Light, view: View) -> dict[str, Any]:
    fields: dict[str, Any] = {"type": light.type, "color": light.power}
    if light.type != "ambient":
        fields["direction"] = (view.to_world[:3, :3] @ light.direction).tolist()
    if light.type == "softbox":
        fields |= {"width": light.angle, "height": light.height}
    return fields
