"""The program that turns a STEP file into a scene graph, or an IGES file into a GLB for each of its colours."""

import codecs

from kdrender.load.converting.converter import serve
from kdrender.load.converting.scene import ConvertedScene
from kdrender.load.formats.cad.iges import IgesContents
from kdrender.load.formats.cad.iges.entities import IgesEntities
from kdrender.load.formats.cad.library import glb_of
from kdrender.load.formats.cad.step.scene import StepGraph
from kdrender.load.source import Source


def _convert(source: Source, kind: str, tolerance: float | None) -> ConvertedScene | IgesContents:
    """Return what the file holds. `tolerance` is in the file's unit for "step", and in metres for "iges"."""
    return StepGraph(source, tolerance).scene() if kind == "step" else _iges_contents(source, tolerance)


def _iges_contents(source: Source, tolerance: float | None) -> IgesContents:
    data = source.path.read_bytes().removeprefix(codecs.BOM_UTF8)
    entities = IgesEntities(data)
    if entities.names_other_files():
        raise source.unsupported("it has parts in other files", "export it as one file, or as STEP")
    if entities.has_unread_colors():
        source.warn_once("the colours of its instances or of its solids' faces are left out; export it as STEP")
    colors = entities.commonest_colors() or [None]
    glbs = {}
    for color in colors:
        others = set(colors) - {color}
        if glb := glb_of(entities.without(others) if others else data, "iges", tolerance, merges_faces=True):
            glbs[color] = glb
    return IgesContents(glbs, entities.face_count())


if __name__ == "__main__":
    serve(_convert)
