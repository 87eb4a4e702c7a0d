"""A long hall with many lights under its ceiling."""

import numpy as np
import trimesh

from support.scenery import scene
from support.shapes import square

GREY = {"color": [0.5, 0.5, 0.5]}


def spots(side):
    """A grid of them, one unit apart."""
    x, z = np.mgrid[:side, :side].reshape(2, -1) - (side - 1) / 2
    return np.transpose([x, np.full_like(x, 1.45), z])


def hall(side, *meshes, **tables):
    """With a pillar on every fourth spot."""
    pillars = [
        trimesh.creation.box((0.3, 1.5, 0.3)).triangles + spot * (1, 0, 1) + (0.5, 0.75, 0.5)
        for spot in spots(side // 4) * 4
    ]
    room = trimesh.creation.box((side, 1.5, side)).apply_translation((0, 0.75, 0)).triangles
    camera = {"eye": [0.1, 0.8, side / 2 - 0.2], "target": [1, 0.5, 0], "fov": 60}
    walls = {"corners": np.concatenate([room, *pillars]), "material": GREY}
    return scene(walls, *meshes, camera=camera, environment={"color": [0, 0, 0]}, render={"bounces": 4}, **tables)


def panel():
    """It faces down."""
    return square(0, 0.1)[:, :, [0, 2, 1]]


def hall_of_panels(side):
    panels = panel() + spots(side)[:, None, None]
    return hall(side, {"corners": panels.reshape(-1, 3, 3), "material": {"emission": [20, 19, 17], "color": [0, 0, 0]}})


def hall_of_lamps(side, count):
    places = spots(round(count**0.5)) * (side / count**0.5, 0.9, side / count**0.5)
    return hall(
        side, lights=[{"type": "point", "position": place, "intensity": [side**2 / count / 4] * 3} for place in places]
    )
