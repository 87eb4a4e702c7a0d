"""Which source of an option wins, and that the command line and Python share their defaults."""

import numpy as np
import pytest
import trimesh
from support.commands import run
from support.scenery import pixels_in

import kdrender
from kdrender.description.scene import SceneDescription
from kdrender.options.request import Request
from kdrender.options.resolve import Origin, Remembered, for_scene
from kdrender.options.values import MOST_SAMPLES


@pytest.mark.parametrize(
    ("given", "remembered", "stored", "name", "value", "origin"),
    [
        ({}, {}, {}, "bounces", 12, Origin.DEFAULT),
        ({}, {}, {"bounces": 3}, "bounces", 3, Origin.SCENE),
        ({}, {"bounces": 5}, {"bounces": 3}, "bounces", 5, Origin.CHECKPOINT),
        ({"bounces": 12}, {"bounces": 5}, {"bounces": 3}, "bounces", 12, Origin.USER),
        ({}, {}, {}, "up", "+Z", Origin.SCENE),
        ({"material": "unlit"}, {}, {}, "tonemap", "none", Origin.SUGGESTED),
        ({"material": "unlit"}, {}, {}, "spp", "auto", Origin.DEFAULT),
        ({"pixel_size": 1}, {"material": "unlit"}, {}, "spp", 16, Origin.SUGGESTED),
        ({"material": "unlit"}, {}, {"tonemap": "agx"}, "tonemap", "agx", Origin.SCENE),
        ({"ground_height": 1}, {}, {"ground": False}, "ground", True, Origin.IMPLIED),
        ({"ground_height": 1, "ground": False}, {}, {}, "ground", False, Origin.USER),
        ({}, {}, {}, "spp", "auto", Origin.DEFAULT),
        ({"views": 2}, {}, {}, "spp", 64, Origin.DEFAULT),
        ({"checkpoint": "c"}, {}, {"spp": "auto"}, "spp", 64, Origin.DEFAULT),
        ({"time_limit": 1}, {"spp": 8}, {}, "spp", MOST_SAMPLES, Origin.SUGGESTED),
        ({"fov": 50}, {}, {"ortho": 2}, "ortho", None, Origin.DEFAULT),
        ({"eye": (1, 2, 3)}, {}, {"azimuth": 2}, "azimuth", None, Origin.DEFAULT),
        ({"pixel_size": 1}, {}, {"zoom": 2}, "zoom", 1, Origin.DEFAULT),
    ],
)
def test_the_stronger_origin_wins(given, remembered, stored, name, value, origin):
    request = Request.of(given, Remembered(remembered))
    options = for_scene(request.options, SceneDescription(up="+Z", options=stored), is_only_displayed=True)
    assert (getattr(options, name), options.origin(name)) == (value, origin)


def test_python_chooses_the_view_that_the_command_does():
    trimesh.creation.box((2, 0.05, 2)).export("flat.ply")
    run("render", "flat.ply", "--resolution", 32, "--spp", 2, "-o", "command.png")
    chosen = kdrender.render("flat.ply", resolution=32, spp=2)
    chosen.save("python.png")
    usual = kdrender.render("flat.ply", resolution=32, spp=2, azimuth=30, elevation=20)
    assert pixels_in("python.png") == pixels_in("command.png")
    assert not np.allclose(chosen.camera.world_to_camera, usual.camera.world_to_camera)
