"""Reads STEP and IGES by way of `convert.py`. The model's lengths are in the file's own unit."""

import re

import numpy as np

from kdrender.description.material import Material
from kdrender.description.scene import SceneDescription
from kdrender.load.converting.converter import converted
from kdrender.load.converting.scene import ConvertedScene
from kdrender.load.formats.cad import ROUGHNESS
from kdrender.load.formats.cad.faces import check_lost_faces, unjoined_faces, with_cad_faces
from kdrender.load.formats.cad.iges import IgesContents
from kdrender.load.formats.cad.iges.units import iges_unit
from kdrender.load.formats.gltf.document import GltfDocument
from kdrender.load.formats.gltf.reader import model_of_gltf
from kdrender.load.model import MODEL_KINDS, Model, Part, Prototype
from kdrender.load.source import Source

_PROGRAM = "kdrender.load.formats.cad.convert"
_GROWTH = 12  # bytes of memory for each byte of the file
_GLANCE = 4096  # bytes that are looked at, at a file's end
_IGES_ENDING = re.compile(rb"T *\d+\s*[\0\x1a\s]*$")  # the letter and the number of the terminating line
_IGES_GLB_UNIT = 1e-3  # in metres, as the library writes it


def read(source: Source) -> Model:
    """Return the model in a STEP or an IGES file."""
    if source.path.suffix.lower() in (".iges", ".igs"):
        model = _read_iges(source)
    else:
        scene: ConvertedScene = converted(source, _PROGRAM, _GROWTH, "step", source.tolerance)
        model = scene.model(source)
    model.description.options["framing"] = "whole"  # a part has no scenery, and a chip's package is no room
    return model


def _read_iges(source: Source) -> Model:
    unit = _checked_iges_unit(source)
    tolerance = source.tolerance * unit if source.tolerance else None
    contents: IgesContents = converted(source, _PROGRAM, _GROWTH, "iges", tolerance)
    glbs = contents.glbs
    if not glbs:
        raise source.error("it is damaged, or has no surfaces", "export it again with its solids")

    scale = _IGES_GLB_UNIT / unit
    row_factors = np.array([scale, scale, scale, 1])[:, None]
    parts = []
    counts = [0] * len(MODEL_KINDS)
    lost = contents.face_count
    for number, glb in enumerate(glbs.values()):
        model = model_of_gltf(GltfDocument(source, glb))
        for part in model.parts:
            first_faces = part.first_faces + counts[part.prototype.kind]
            meshes = list(part.prototype.meshes())
            labels = list(map(unjoined_faces, meshes))
            lost -= sum(int(each[-1]) + 1 for each in labels)
            prototype = Prototype.of(list(map(with_cad_faces, meshes, labels))).changed(materials=number)
            parts.append(Part(prototype, part.transforms * row_factors, first_faces, range(len(glbs))))
        counts = np.add(counts, model.counts).tolist()
    if lost > 0:
        check_lost_faces(source, f"{lost:,} of its faces {'are' if lost > 1 else 'is'}", lost / contents.face_count)
    materials = [Material("pbr", color, roughness=ROUGHNESS) if color else Material() for color in glbs]
    return Model(str(source.path), parts, counts, SceneDescription("+Z", materials), unit=unit)


def _checked_iges_unit(source: Source) -> float:
    """Return an IGES file's unit in metres, or refuse the file if it is not a whole one."""
    data = source.whole(1)
    if not _IGES_ENDING.search(data[-_GLANCE:]):
        raise source.error("the file is truncated, or is not IGES in its text form", "copy or export it again")
    return iges_unit(data)
