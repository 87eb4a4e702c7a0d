"""Small glTF files for the tests."""

import base64
import json
from pathlib import Path

import imageio.v3 as imageio
import numpy as np


def _uri(data):
    return "data:application/octet-stream;base64," + base64.b64encode(data).decode()


def panes(*materials, images=(), name="a.gltf", **more):
    """For each material a square from -1 to 1 that faces +Z, with u to the right and v down. Texture k is image k."""
    corners, uvs = [(-1, -1, 0), (1, -1, 0), (-1, 1, 0), (1, 1, 0)], [(0, 1), (1, 1), (0, 0), (1, 0)]
    data = np.float32(corners).tobytes() + np.float32(uvs).tobytes()
    accessor = {"bufferView": 0, "componentType": 5126, "count": 4}
    primitive = {"mode": 5, "attributes": {"POSITION": 0, "TEXCOORD_0": 1}}
    document = {
        "asset": {"version": "2.0"},
        "nodes": [{"mesh": k} for k in range(len(materials))],
        "meshes": [{"primitives": [primitive | {"material": k}]} for k in range(len(materials))],
        "materials": materials,
        "textures": [{"source": k, "sampler": 0} for k in range(len(images))],
        "samplers": [{"magFilter": 9728}],
        "images": [{"uri": _uri(imageio.imwrite("<bytes>", np.uint8(image), extension=".png"))} for image in images],
        "buffers": [{"uri": _uri(data), "byteLength": len(data)}],
        "bufferViews": [{"buffer": 0, "byteLength": len(data)}],
        "accessors": [accessor | {"type": "VEC3"}, accessor | {"type": "VEC2", "byteOffset": 48}],
    }
    Path(name).write_text(json.dumps(document | more))
    return name


def pbr(**fields):
    return {"pbrMetallicRoughness": {"metallicFactor": 0} | fields}
