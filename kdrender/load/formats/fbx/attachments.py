"""Reads what an FBX's node may hold beside a mesh: a camera or a light."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import ufbx
from numpy.typing import NDArray

from kdrender.checks import LARGEST, triple
from kdrender.description.axes import upright_axes
from kdrender.description.light import Light
from kdrender.description.scene import FileCamera, SceneDescription
from kdrender.load.graph import SceneNode
from kdrender.load.parsing.attachments import add_camera, add_light
from kdrender.load.parsing.factors import color_factor, factor

_LIGHT_KINDS = {ufbx.LightType.DIRECTIONAL: "sun", ufbx.LightType.POINT: "point", ufbx.LightType.SPOT: "spot"}
_ORIGIN = (0.0, 0.0, 0.0)
_AHEAD = (1.0, 0.0, 0.0)  # of a camera
_UPWARD = (0.0, 1.0, 0.0)
_SAMPLE = 16  # faces of a mesh, which tell how far it lies from a lamp
_BLENDER = re.compile(r"Blender \D*(\d{1,3})\.(\d{1,3})")  # ufbx's `exporter_version` may be that of its add-on
_BRIGHTEST = 50  # times 100%. Nobody means a lamp to be brighter all the way to the start of its decay


def transform_of(node: Any) -> NDArray[np.float64]:
    """Return the transform from what a node holds to the world."""
    return np.vstack([np.transpose(node.geometry_to_world), (0, 0, 0, 1)])


def add_node_camera(description: SceneDescription, node: Any, lens: Any) -> None:
    camera = FileCamera(node.name, _ORIGIN, _AHEAD, _UPWARD)
    if lens.projection_mode == ufbx.ProjectionMode.ORTHOGRAPHIC:
        camera = replace(camera, ortho=abs(lens.orthographic_size[1]))
    else:
        camera = replace(camera, fov=factor(lens.field_of_view_deg[1], 179))
    width, height = lens.projection_plane
    camera = replace(camera, aspect=abs(width / height) if width and height else None)

    place = transform_of(node)
    if (aim := _aim_of(node)) is not None:
        _, level, _ = upright_axes(description.up)
        if np.cross(aim, level).any():
            camera = replace(camera, ahead=triple(aim.tolist()), upward=triple(level.tolist()))
            place[:3, :3] = np.eye(3)
    add_camera(description, camera, place)


def points_on(placed: list[SceneNode]) -> NDArray[np.float64]:
    """Return a few finite points of each of some nodes' meshes, where they are placed."""
    samples = [np.empty((0, 3))]
    for node in placed:
        for mesh in node.meshes:
            few = mesh.only(slice(0, None, len(mesh) // _SAMPLE + 1))
            samples.append(replace(few, transform=node.transform).corners().reshape(-1, 3))
    points = np.vstack(samples)
    return np.asarray(points[(abs(points) <= LARGEST).all(1)])


def add_node_light(description: SceneDescription, node: Any, fbx: Any, lit: NDArray[np.float64]) -> None:
    """Add a node's light, if it has no size. `lit` has some points of the model."""
    lamp = node.light
    if lamp.type not in _LIGHT_KINDS or not lamp.cast_light:
        return
    kind = _LIGHT_KINDS[lamp.type]
    place = transform_of(node)
    strength = lamp.intensity if kind == "sun" else _intensity_of(lamp, fbx, lit - place[:3, 3])
    light = Light(kind, color_factor(lamp.color, scale=strength), direction=triple(lamp.local_direction))
    if kind == "spot":
        edge = factor(lamp.outer_angle / 2, 90)
        light = replace(light, angle=edge, inner_angle=factor(lamp.inner_angle / 2, edge))

    if (aim := _aim_of(node)) is not None:
        light = replace(light, direction=triple(aim.tolist()))
        place[:3, :3] = np.eye(3)
    add_light(description, light, place)


def _intensity_of(lamp: Any, fbx: Any, to_model: NDArray[np.float64]) -> float:
    """Return the radiant intensity at which a lamp lights the model as its file says.

    At 100% it gives an irradiance of 1 until it starts to decay, if it ever does. Ours decay with the square of the
    distance from the outset, so the two are matched at the model's distance.
    """
    unit = fbx.settings.unit_meters
    metre = 1 / unit if 1 / LARGEST < unit < LARGEST else 1.0
    start = lamp.props.find_real("DecayStart", 0.0)
    if _is_in_watts(lamp, fbx.metadata.creator, start):
        return float(lamp.intensity * metre**2 / (4 * np.pi))
    distance = np.sqrt((to_model**2).sum(1).mean()) if len(to_model) else metre
    start = min(start, distance) if start > 0 else metre
    exponent = min(int(lamp.decay), 2)  # ufbx numbers the kinds of decay by their exponents
    return float(lamp.intensity * start**exponent * distance ** (2 - exponent))


def _is_in_watts(lamp: Any, creator: str, decay_start: float) -> bool:
    """Tell whether a lamp is from Blender 2.8 or later, even if another program has saved the file since."""
    if blender := _BLENDER.match(creator):
        return tuple(map(int, blender.groups())) >= (2, 80)
    return bool(decay_start > 0 and lamp.decay == ufbx.LightDecay.QUADRATIC and lamp.intensity > _BRIGHTEST)


def _aim_of(node: Any) -> NDArray[np.float64] | None:
    """Return the way from a node to the target that it is aimed at, if it has one."""
    for link in node.connections_dst:
        if link.dst_prop == "LookAtProperty" and link.src.type == ufbx.ElementType.NODE:
            aim = transform_of(link.src)[:3, 3] - transform_of(node)[:3, 3]
            return aim if np.isfinite(aim).all() and aim.any() else None
    return None
