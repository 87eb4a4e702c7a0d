"""Wrote `version-1/layers`, with release 0.1.0 and this folder's parent on the path. It is never written again."""

from contextlib import chdir
from pathlib import Path

import numpy as np
from support.gltfs import extended, panes, pbr, with_lamp

import kdrender

(folder := Path("version-1/layers")).mkdir()
with chdir(folder):
    base = pbr(baseColorFactor=[0.2, 0.3, 0.6, 1], roughnessFactor=0.6) | {"normalTexture": {"index": 0}}
    material = extended(base, sheen={"sheenColorFactor": [1, 0, 0]}, transmission={"transmissionFactor": 0.4})
    lamp = with_lamp([0.3, 0, 1], range=1.5, intensity=4)
    panes(material, images=[[[(180, 128, 230)]]], tangent=(0, 1, 0, 1), name="model.gltf", **lamp)
    options = {"resolution": (24, 16), "bounces": 4, "file_lights": True, "eye": (0, 0, 4), "target": (0, 0, 0)}
    kdrender.render("model.gltf", spp=64, checkpoint="model.checkpoint", **options)
    np.save("expected.npy", kdrender.render("model.gltf", spp=8192, **options).color)
