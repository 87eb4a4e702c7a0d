"""From the options to the views: each a camera, and the space that it is given in."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from kdrender.checks import Triple, triple
from kdrender.description.axes import upright_axes
from kdrender.description.scene import FileCamera
from kdrender.errors import KdrenderError
from kdrender.integrator.config import View
from kdrender.optics.camera import Camera, in_space
from kdrender.options import RenderOptions
from kdrender.options.request import Range, Request
from kdrender.options.resolve import Origin, ResolvedOptions
from kdrender.scene.mapped import MappedScene
from kdrender.studio import framing
from kdrender.studio.bulk import Bulk
from kdrender.studio.draws import Draws
from kdrender.studio.orthophoto import orthophoto
from kdrender.studio.side_views import check_looks_down

_UNIT_CUBE = np.array(list(product((-0.5, 0.5), repeat=3)))  # framed for every normalised model, so all get one camera
_WHOLE_SPHERE = {"azimuth": (0.0, 360.0), "elevation": (-90.0, 90.0)}
_WIDEST_ASPECT = 10
_LISTED_CAMERAS = 8


def space_for(scene: MappedScene, options: RenderOptions) -> tuple[Triple, float]:
    """Return the centre and the unit of the space that cameras and depths are in."""
    if not options.normalize:
        return (0.0, 0.0, 0.0), 1.0
    low, high = scene.bounds
    return triple((low + high) / 2), float((high - low).max()) or 1.0


def blank_view(scene: MappedScene, options: RenderOptions) -> View:
    """Return a view that has the space and the axes of all frames, and no real camera yet."""
    centre, unit = space_for(scene, options)
    blank = View(Camera(np.eye(3), np.eye(4), (1, 1)), centre=centre, unit=unit)
    if not options.world_up or options.world_up == options.up:
        return blank
    x, y, z = map(triple, upright_axes(options.world_up).T @ upright_axes(options.up))
    return replace(blank, axes=(x, y, z))


def is_camera_fixed(request: Request, options: RenderOptions) -> bool:
    """Tell whether the cameras' places and aims are all given, so that the framing has no say in them."""
    return bool(request.cameras or options.file_camera is not None or (options.eye and options.target))


def views_for(
    scene: MappedScene, request: Request, options: ResolvedOptions, bulk: Bulk, draws: Draws
) -> Iterator[View]:
    """Yield the view of each frame, by whichever way of placing cameras was asked for."""
    up = options.up
    blank = blank_view(scene, options)
    centre = blank.centre
    unit = blank.unit
    hull = (bulk.hull - centre) / unit
    framed_points = hull
    if options.normalize:
        options = _normalized(options, centre, unit)
        framed_points = _UNIT_CUBE

    def view(framed: framing.FramedCamera, **details: Any) -> View:
        focus = options.focus or framed.distance
        return replace(blank, camera=framed.camera, aperture=options.aperture, focus=focus, **details)

    if request.cameras:
        for camera in request.cameras:
            yield view(framing.through(in_space(camera, blank.to_world) if blank.axes else camera, hull))
    elif options.file_camera is not None:
        own = _file_camera(scene, options.file_camera)
        own = replace(own, eye=triple(np.subtract(own.eye, centre) / unit))
        yield view(framing.from_file(own, hull, _with_lens_of(own, unit, options)), near=own.near / unit)
    elif options.pixel_size:
        check_looks_down(scene, options)
        for framed, window in orthophoto(scene.bounds, upright_axes(up), options.pixel_size, options.tile):
            yield view(framed, window=window)
    elif options.random_views:
        ranges = _ranges_to_draw_from(request, options)
        for number in range(options.random_views):
            orbit = replace(options, eye=None, **dict[str, Any](draws.orbit(number, ranges)))
            framed = framing.aimed(hull, up, orbit)
            drawn = {name: getattr(orbit, name) for name in ("azimuth", "elevation", "fov")}
            yield view(framed, drawn=drawn | {"distance": framed.distance})
    elif options.views:
        yield from map(view, framing.all_around(framed_points, up, options, options.views))
    else:
        yield from map(view, framing.turntable(framed_points, up, options, options.turntable or 1))


def _ranges_to_draw_from(request: Request, options: ResolvedOptions) -> dict[str, Range]:
    open_angles = {name: ends for name, ends in _WHOLE_SPHERE.items() if not options.is_given(name)}
    return open_angles | request.ranges


def _with_lens_of(own: FileCamera, unit: float, options: ResolvedOptions) -> ResolvedOptions:
    """Return the options with a file's camera's lens and shape, where the user has not given them."""
    if not options.is_given("fov") and not options.is_given("ortho"):
        options = replace(options, fov=own.fov or options.fov, ortho=own.ortho and own.ortho / unit)
    if own.aspect and options.is_given("file_camera") and not options.is_stated("resolution"):
        height = options.resolution[1]
        aspect = min(max(own.aspect, 1 / _WIDEST_ASPECT), _WIDEST_ASPECT)
        options = replace(options, resolution=(round(height * aspect), height))
    return options


def _normalized(options: ResolvedOptions, centre: Triple, unit: float) -> ResolvedOptions:
    """Return the options with the scene's own camera moved into the normalised space, where the user's already is."""
    moved: dict[str, Any] = {}
    for name in ("eye", "target", "ortho", "aperture", "focus"):
        value = getattr(options, name)
        if options.origin(name) is not Origin.SCENE or value == "auto":
            continue
        moved[name] = triple(np.subtract(value, centre) / unit) if isinstance(value, tuple) else value / unit
    return options.with_values(moved, Origin.SCENE)


def _file_camera(scene: MappedScene, wanted: str | int) -> FileCamera:
    """Return the model's camera with this name or index. Text is first tried as a name."""
    cameras = scene.description.file_cameras
    if isinstance(wanted, int) and wanted < len(cameras):
        return cameras[wanted]
    by_index = {str(index): camera for index, camera in enumerate(cameras)}
    by_name = {camera.name: camera for camera in reversed(cameras) if camera.name}
    if found := (by_index | by_name).get(str(wanted)):
        return found
    listed = [f"{index} ({camera.name or 'no name'})" for index, camera in enumerate(cameras[:_LISTED_CAMERAS])]
    remedy = f"choose one of {', '.join(listed)}" if cameras else "leave out file_camera"
    raise KdrenderError(f"{scene.name}: it has no camera {wanted}; {remedy}")
