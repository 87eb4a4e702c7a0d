"""Wrote `version-3/features` with release 0.3.0. It is never written again.

From this folder: `PYTHONPATH=.. python make_features_3.py`.
"""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
from support.gltfs import animated, extended, panes, pbr
from support.scenery import scene
from support.shapes import lumpy_ball, placings, square
from support.splat_rule import random_cloud, saved

import kdrender
from kdrender.scene import integrity

SMALL = {"resolution": [24, 16], "bounces": 4}
# Each tree's source, and the options that it is built with.
TREES = {
    "everything": ("scene.toml", {"instancing": "on", "offset_bits": 12}),
    "survey": ("scan.xyz", {"crs": "EPSG:32632", "scalar": "height"}),
    "assembly": ("pins.step", {"explode": 0.5}),
    "splats": ("capture.toml", {}),
}
# Each checkpoint's source and options. They are stored too, for the tests to resume with.
RENDERS = {
    "tree": ("everything.kdt", SMALL | {"file_lights": True, "file_camera": 0}),
    "orthophoto": ("survey.kdt", {"pixel_size": 0.5, "material": "unlit"}),
    "section": ("assembly.kdt", SMALL | {"clip": [0, 1, 0, 0], "edges": True, "view": "back"}),
    "capture": ("splats.kdt", SMALL),
    "posed": ("model.gltf", SMALL | {"time": 0.5}),
    "figure": ("ball.ply", SMALL | {"scalar": "x", "colormap": "magma", "colorbar": True}),
    "fisheye": ("ball.ply", {"cameras": "cameras.json", "bounces": 4}),
    "interior": ("room.toml", SMALL),
}


def write_gltf(rng):
    """Write a coated pane that moves and a pane of tinted glass, with a lamp that has a range, and a camera."""
    coated = extended(pbr(baseColorTexture={"index": 0}, roughnessFactor=0.5), clearcoat={"clearcoatFactor": 1})
    tinted = extended(
        pbr(roughnessFactor=0),
        transmission={"transmissionFactor": 1},
        volume={"thicknessFactor": 1, "attenuationColor": [0.2, 0.9, 0.4], "attenuationDistance": 0.5},
    )
    nodes = [{"mesh": k, "name": f"pane {k}", "translation": [k - 0.5, 0.6, 0.9], "scale": [0.4] * 3} for k in range(2)]
    nodes.append({"translation": [0.3, 0.5, 2], "extensions": {"KHR_lights_punctual": {"light": 0}}})
    nodes.append({"camera": 0, "translation": [0, 0.2, 4]})
    name = panes(
        coated,
        tinted,
        images=[rng.integers(60, 256, (36, 40, 3))],
        name="model.gltf",
        nodes=nodes,
        cameras=[{"type": "perspective", "perspective": {"yfov": 0.6, "znear": 2}}],
        extensions={"KHR_lights_punctual": {"lights": [{"type": "point", "range": 4, "intensity": 6}]}},
    )
    animated(name, slide=[("/nodes/0/translation", [0, 1], [[-0.5, 0.6, 0.9], [-0.5, -0.6, 0.9]])])


def write_scan(rng):
    """Write a rolling ground in survey coordinates."""
    plan = rng.uniform(0, 10, (600, 2))
    heights = np.sin(plan[:, 0] / 2) + plan[:, 1] / 5
    np.savetxt("scan.xyz", np.column_stack([plan, heights]) + np.array([500_000, 5_200_000, 400]), "%.3f")


def write_room():
    """Write a closed room, whose light is guided."""
    walls = [{"corners": np.roll(square(side), turns, -1)} for turns in range(3) for side in (-1, 1)]
    lamp = {"type": "point", "position": [0.5, 0.8, 0], "intensity": [1, 1, 1]}
    camera = {"eye": [0, 0, 0.9], "target": [0, -0.3, 0], "fov": 70}
    corners = np.concatenate([wall["corners"] for wall in walls])
    scene({"corners": corners, "file": "room.ply"}, name="room.toml", lights=[lamp], camera=camera)


def write_sources(rng):
    write_gltf(rng)
    write_scan(rng)
    write_room()
    saved(random_cloud(rng, 80, size=0.12))
    shutil.copy(Path(__file__).parents[1] / "load/samples/pins.step", ".")
    lumpy_ball(1).export("ball.ply")
    np.savetxt("wires.obj", rng.uniform(-1, 1, (40, 3)), "v" + " %.3f" * 3, footer="l 1 2 3 4 5", comments="")
    np.save("values.npy", rng.random(20))
    pose = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 2], [0, 0, 0, 1]]
    lens = {"camera_model": "OPENCV_FISHEYE", "w": 24, "h": 16, "fl_x": 10, "k1": 0.05}
    Path("cameras.json").write_text(json.dumps(lens | {"frames": [{"transform_matrix": pose}]}))
    scene(
        {"file": "model.gltf"},
        {"file": "wires.obj", "point_radius": 0.06, "line_radius": 0.03},
        {"file": "ball.ply", "places": placings(rng, 20, size=0.1), "name": "pebble", "values": "values.npy"},
        {"file": "ball.ply", "scale": [-0.4, 0.4, 0.4], "translate": [-0.7, -0.4, 0.6], "wireframe": True},
        {"corners": square(-1.2, 2), "material": {"emission": [0.3, 0.2, 0.1]}},
    )
    scene({"file": "splats.ply"}, {"file": "ball.ply", "scale": 0.6}, name="capture.toml")


assert kdrender.__version__ == "0.3.0"
(here := Path("version-3/features")).mkdir()
integrity.CHECKED_WHOLE = 0  # the checksums by pieces that a large file has
with chdir(here):
    write_sources(rng := np.random.default_rng(4))
    expected = {}
    for name, (source, options) in TREES.items():
        built = kdrender.build(source, f"{name}.kdt", **options)
        if name == "splats":  # which no ray hits
            continue
        origins, targets = rng.uniform(*built.describe()["bounds"], (2, 400, 3))
        hits = built.intersect(origins, targets - origins)
        expected |= {f"{name}_origins": origins, f"{name}_directions": targets - origins}
        expected |= {f"{name}_{field}": getattr(hits, field) for field in ("face", "distance", "object", "normal")}
    renders = {}
    for name, (source, options) in RENDERS.items():
        expected[name] = kdrender.render(source, spp=64, checkpoint=f"{name}.checkpoint", **options).color
        expected[f"{name}_converged"] = kdrender.render(source, spp=8192, **options).color
        renders[name] = {"source": source, "options": options}
    expected["heights"] = kdrender.render("survey.kdt", pixel_size=0.5, spp=0, aov=["height"]).aovs["height"]
    Path("renders.json").write_text(json.dumps(renders, indent=1) + "\n")
    np.savez_compressed("expected.npz", **expected)
