"""Wrote `version-2/features` with release 0.2.0 (commit 731cc28) first on the path. It is never written again.

From this folder: `PYTHONPATH=RELEASE:.. python make_features_2.py`.
"""

import json
from contextlib import chdir
from pathlib import Path

import numpy as np
from support.gltfs import extended, panes, pbr
from support.scenery import save_exr, scene
from support.shapes import PARTS, lumpy_ball, placings, scattered_rays, square

import kdrender
from kdrender.builder import top
from kdrender.scene import integrity

SMALL = {"resolution": [24, 16], "bounces": 4}
# Each checkpoint's source and options. They are stored too, for the tests to resume with.
RENDERS = {
    "tree": ("everything.kdt", {"file_lights": True, "file_camera": 0}),
    "scene": ("scene.toml", {"file_lights": True, "instancing": "on", "variant": "red"}),
    "flattened": ("scene.toml", {"instancing": "off", "clip": [1, 0, 0, 0.7], "backfaces": "file"}),
    "layers": ("model.gltf", {"hdri": "sky.exr", "hdri_rotation": 40, "denoise": True}),
    "studio": ("ball.ply", {"ground_height": -1.5, "edges": True}),
    "random": ("ball.ply", {"random_views": 1, "lighting": "random", "normalize": True}),
    "distorted": ("ball.ply", {"cameras": "cameras.json", "material": "gold", "lighting": "camera"}),
    "orthophoto": ("wires.obj", {"pixel_size": 0.125, "point_radius": 0.1, "line_radius": 0.05, "material": "unlit"}),
}


def write_gltf(rng):
    """Three panes with every layer and every map, a variant, a lamp with a range and a camera with a near plane."""
    colors, bumps = {"index": 0}, {"index": 1}
    coated = extended(
        pbr(baseColorTexture=colors, roughnessFactor=0.5) | {"normalTexture": bumps},
        specular={"specularFactor": 0.8, "specularTexture": colors, "specularColorTexture": colors},
        clearcoat={
            "clearcoatFactor": 1,
            "clearcoatTexture": colors,
            "clearcoatRoughnessFactor": 0.3,
            "clearcoatRoughnessTexture": colors,
            "clearcoatNormalTexture": bumps | {"scale": 0.5},
        },
        sheen={
            "sheenColorFactor": [1, 0.2, 0],
            "sheenColorTexture": colors,
            "sheenRoughnessFactor": 0.6,
            "sheenRoughnessTexture": colors,
        },
    )
    brushed = extended(
        pbr(metallicFactor=1, roughnessFactor=0.4),
        anisotropy={"anisotropyStrength": 0.8, "anisotropyRotation": 0.5, "anisotropyTexture": bumps},
        iridescence={
            "iridescenceFactor": 1,
            "iridescenceIor": 1.6,
            "iridescenceTexture": colors,
            "iridescenceThicknessTexture": colors,
        },
    )
    tinted = extended(
        pbr(roughnessFactor=0.3),
        transmission={"transmissionFactor": 0.9, "transmissionTexture": colors},
        volume={"thicknessFactor": 1, "attenuationColor": [0.2, 0.9, 0.4], "attenuationDistance": 0.5},
    )
    nodes = [{"mesh": k, "name": f"pane {k}", "translation": [k - 1, 0.6, 0.9], "scale": [0.4] * 3} for k in range(3)]
    nodes += [{"translation": [0.3, 0.5, 2], "extensions": {"KHR_lights_punctual": {"light": 0}}}]
    nodes += [{"camera": 0, "translation": [0, 0.2, 4]}]
    name = panes(
        coated,
        brushed,
        tinted,
        pbr(baseColorFactor=[0.8, 0.1, 0.1, 1]),
        images=[rng.integers(60, 256, (4, 4, 4)), rng.integers((70, 70, 220), (186, 186, 256), (4, 4, 3))],
        tangent=(0, 1, 0, -1),
        name="model.gltf",
        nodes=[*nodes, {"mesh": 3, "translation": [1.5, -0.8, 1.4], "scale": [0.2] * 3}],
        cameras=[{"type": "perspective", "perspective": {"yfov": 0.6, "znear": 2.8}}],
        extensions={
            "KHR_lights_punctual": {"lights": [{"type": "point", "range": 2.5, "intensity": 4}]},
            "KHR_materials_variants": {"variants": [{"name": "red"}]},
        },
    )
    document = json.loads(Path(name).read_text())
    mappings = {"KHR_materials_variants": {"mappings": [{"material": 0, "variants": [0]}]}}
    document["meshes"][3]["primitives"][0]["extensions"] = mappings
    Path(name).write_text(json.dumps(document))


def write_sources(rng):
    write_gltf(rng)
    ball = lumpy_ball(1)
    ball.visual.vertex_colors = ((ball.vertices + 1.3) * 90).astype(np.uint8)
    ball.export("ball.ply")
    Path("square.obj").write_text((PARTS / "square.obj").read_text())
    colored = np.hstack([rng.uniform(-1, 1, (40, 3)), rng.random((40, 3))])
    np.savetxt("wires.obj", colored, "v" + " %.3f" * 6, footer="l 1 2 3 4 5", comments="")
    pose = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 4], [0, 0, 0, 1]]
    lens = {"w": 24, "h": 16, "fl_x": 24, "k1": 0.1, "p1": 0.01}
    Path("cameras.json").write_text(json.dumps(lens | {"frames": [{"transform_matrix": pose}]}))
    green_glass = {"type": "glass", "attenuation_color": [0.3, 0.9, 0.5], "attenuation_distance": 0.3}
    scene(
        {"file": "model.gltf"},
        {"file": "wires.obj", "point_radius": 0.06, "line_radius": 0.03},
        {"file": "wires.obj", "point_radius": 0.03, "scale": 0.3, "material": {"emission": [2, 1, 0.3]}},
        {"file": "ball.ply", "places": placings(rng, 20, size=0.1), "name": "pebble"},
        {"corners": square(), "places": placings(rng, 3), "material": {"emission": [0.3, 1, 1]}},
        {"corners": square(-1.2, 0.5), "scale": [-1, 1, 1], "material": {"color": [0.8, 0.7, 0.2]}},
        {"file": "square.obj", "scale": 2, "translate": [0, 0, -1.5], "shading": "flat"},
        {"file": "ball.ply", "scale": 0.35, "translate": [-0.7, -0.4, 0.6], "material": green_glass},
        environment={"hdri": save_exr("sky.exr", rng.random((4, 8, 3))), "rotation": 30},
        camera={"eye": [0.5, 0.5, 4], "target": [0, 0.1, 0], "fov": 35},
        render={"spp": "auto"},
    )


assert kdrender.__version__ == "0.2.0"
(here := Path("version-2/features")).mkdir()
top.REGION = 30  # several regions in a small file
integrity.CHECKED_WHOLE = 0  # the checksums by pieces that a large file has
with chdir(here):
    write_sources(rng := np.random.default_rng(3))
    expected, renders = {}, {}
    expected["origins"], expected["directions"] = rays = scattered_rays(rng, 500)
    for name, instancing in {"everything": "on", "flat": "off"}.items():
        built = kdrender.build("scene.toml", f"{name}.kdt", instancing=instancing, offset_bits=12, variant="red")
        hits = built.intersect(*rays)
        expected |= {f"{name}_{field}": getattr(hits, field) for field in ("face", "distance", "object", "normal")}
    for name, (source, own) in RENDERS.items():
        options = ({"bounces": 4} if "pixel_size" in own else SMALL) | own
        expected[name] = kdrender.render(source, spp=64, checkpoint=f"{name}.checkpoint", **options).color
        expected[f"{name}_converged"] = kdrender.render(source, spp=8192, **options).color
        renders[name] = {"source": source, "options": options}
    Path("renders.json").write_text(json.dumps(renders, indent=1) + "\n")
    np.savez_compressed("expected.npz", **expected)
