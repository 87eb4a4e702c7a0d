"""The program that reads a mesh of cells, with meshio for all the formats that it reads well."""

import io
import re
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any, NamedTuple

import meshio
import numpy as np
from numpy.typing import NDArray

from kdrender.description.scene import SceneDescription
from kdrender.errors import check_headroom, is_lack_of_memory, writing_scratch
from kdrender.load.colors import plain_material
from kdrender.load.converting.converter import serve
from kdrender.load.converting.scene import ConvertedScene
from kdrender.load.formats.cells.colors import Attribute, CellPoints, color_scalars_in, named_colors
from kdrender.load.formats.cells.content import true_suffix
from kdrender.load.formats.cells.fields import meshio_field, polydata_field
from kdrender.load.formats.cells.gmsh1 import is_gmsh1, read_gmsh1
from kdrender.load.formats.cells.nastran import read_nastran
from kdrender.load.formats.cells.polydata import is_polydata, read_polydata
from kdrender.load.formats.cells.staging import staged, whole_deck
from kdrender.load.formats.cells.surface import CellBlock, visible_primitives
from kdrender.load.graph import SceneNode
from kdrender.load.model import Channel, Mesh
from kdrender.load.source import Source
from kdrender.load.values.scalars import Scalars
from kdrender.shapes.primitive import TRIANGLE

_SKIPPED_CELLS = re.compile(r"cannot\s+handle\s+\(type\s+(\d+)\)")  # what meshio prints as it drops them


class _Grid(NamedTuple):
    points: NDArray[Any]
    blocks: list[CellBlock]
    colors: Attribute | None = None
    values: Attribute | None = None


def _convert(source: Source, scalar: str | None) -> tuple[ConvertedScene, list[str]]:
    """Return the scene, and the names of the fields that were searched for the scalar."""
    source.scalars = Scalars(scalar)
    grid = _read(source)
    points = np.asarray(grid.points, float)
    if not points.size:
        raise source.error("it has no points", "check that its ending suits its format")
    points = np.pad(points, ((0, 0), (0, 3 - points.shape[1])))
    with np.errstate(invalid="ignore", over="ignore"):
        primitives = visible_primitives(source, points, grid.blocks)
    drawn = [TRIANGLE, *source.drawn(primitives.keys() - {TRIANGLE}, TRIANGLE in primitives)]
    meshes = []
    for kind, indices in primitives.items():
        if kind in drawn:
            colors = None if grid.colors is None else grid.colors.at(indices)
            values = None if grid.values is None else grid.values.at(indices)
            meshes.append(Mesh(Channel(points, indices), colors=colors, kind=kind, values=values))
    description = SceneDescription("+Z", [plain_material(grid.colors is not None)])
    return ConvertedScene(description, SceneNode(meshes=meshes)), source.scalars.offered


def _read(source: Source) -> _Grid:
    data = source.path.read_bytes()
    suffix = true_suffix(source, data)
    if suffix == ".nas":
        return _Grid(*read_nastran(source, whole_deck(source, data)))
    if suffix == ".msh" and is_gmsh1(data):
        return _Grid(*read_gmsh1(source, data))
    scalars = color_scalars_in(source, data) if suffix == ".vtk" else None
    if suffix == ".vtk" and is_polydata(data):
        points, blocks, cells = read_polydata(source, data)
        colors = scalars and scalars.colors_of(source, len(points), cells)
        return _Grid(points, blocks, colors, polydata_field(source, data, len(points), cells))
    with writing_scratch(source.scratch):
        copy = staged(source, data, suffix)
    del data
    mesh = _read_with_meshio(source, copy)
    blocks = [CellBlock(block.type, block.data) for block in mesh.cells if len(block)]
    colors = named_colors(mesh, blocks)
    if scalars and not colors:
        colors = scalars.colors_of(source, len(mesh.points), CellPoints.of(blocks))
    return _Grid(mesh.points, blocks, colors, meshio_field(source, mesh, blocks))


def _read_with_meshio(source: Source, path: Path) -> Any:
    """Return the `meshio.Mesh` from the first of the formats with this ending that fits."""
    meshio._mesh.topological_dimension.update(wedge15=3, pyramid13=3)  # it parses these, and then fails to look them up
    formats = meshio.extension_to_filetypes[path.suffix]
    for name in reversed(formats):  # a .msh is more often Gmsh's than Ansys's
        try:
            with redirect_stderr(io.StringIO()) as printed:
                mesh = meshio.read(path, name)
        except (Exception, SystemExit) as error:  # its parsers fail in every way, and it exits if they say why
            if is_lack_of_memory(error):
                raise
            continue
        if skipped := sorted(set(_SKIPPED_CELLS.findall(printed.getvalue())), key=int):
            cause = f"meshio cannot read its cells of VTK's type {' and '.join(skipped)}"
            raise source.unsupported(cause, "triangulate it first")
        return mesh
    check_headroom()
    cause = f"the file is truncated or damaged, or has what meshio's {' or '.join(formats)} reader does not know"
    raise source.error(cause, "export it again, or save its surface as PLY")


if __name__ == "__main__":
    serve(_convert)
