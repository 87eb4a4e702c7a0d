"""The meshes and clouds of PyVista and Open3D. They are known by their attributes, and are never changed."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.errors import warn
from kdrender.load.arrays.cells import CellMesh, Cells
from kdrender.load.arrays.numbers import numbers_in
from kdrender.load.model import OBJECT_NAME
from kdrender.shapes.primitive import LINE, POINT, TRIANGLE

_VTK_CELLS = {"verts": POINT, "lines": LINE, "faces": TRIANGLE}  # in the order in which VTK numbers them
_PYVISTA_UP = "+Z"


def is_library_object(given: Any) -> bool:
    """Tell whether `cell_mesh_of` can read an object."""
    return _reader_of(given) is not None


def cell_mesh_of(given: Any) -> CellMesh:
    """Return the vertices, cells and fields of a library's object."""
    mesh: CellMesh = _reader_of(given)(given)
    if _has_open3d_textures(given):
        warn(f"{OBJECT_NAME}: its textures are left out; give the path of its file, or an object of trimesh")
    return mesh


def _has_open3d_textures(given: Any) -> bool:
    """Tell whether a tensor geometry's material has maps, or a legacy mesh has an image that is not a placeholder."""
    if "material" in dir(given):
        return len(getattr(given.material, "texture_maps", ())) > 0
    return "triangles" in dir(given) and not all(image.is_empty() for image in getattr(given, "textures", ()))


def _reader_of(given: Any) -> Any:
    def has(*names: str) -> bool:
        return set(names) <= set(dir(given))  # `hasattr` would work out each property

    if has("combine", "n_blocks"):
        return lambda blocks: _pyvista_grid(blocks.combine())
    if has("points", "extract_surface") and not has("strips"):
        return _pyvista_grid
    if has("points", "faces"):
        return _pyvista_surface
    if has("vertices", "triangles"):
        return lambda mesh: _open3d(mesh.vertices, mesh.triangles, getattr(mesh, "vertex_colors", ()))
    if has("points") and not has("cells"):
        return lambda cloud: _open3d(cloud.points, getattr(cloud, "lines", None), getattr(cloud, "colors", ()))
    if has("vertex", "triangle"):
        return lambda mesh: _open3d_tensors(mesh.vertex, mesh.triangle)
    if has("point"):
        return lambda cloud: _open3d_tensors(cloud.point, getattr(cloud, "line", {}))
    return None


def _open3d(vertices: Any, faces: Any, colors: Any) -> CellMesh:
    """Return a legacy geometry. Its colours are those of its lines if it has lines, and else of its vertices."""
    mesh = CellMesh.of(vertices, faces)
    if len(colors) and mesh.cell_count and LINE in mesh.cells:
        mesh.cell_fields = {"colors": colors}
    elif len(colors):
        mesh.vertex_fields = {"colors": colors}
    return mesh


def _open3d_tensors(of_vertices: Any, of_cells: Any) -> CellMesh:
    """Return a tensor geometry, from its two maps of attributes."""
    vertex_fields = dict(of_vertices.items())
    cell_fields = dict(of_cells.items())
    vertices = vertex_fields.pop("positions", [])
    faces = cell_fields.pop("indices", None)
    return CellMesh.of(vertices, faces, vertex_fields=vertex_fields, cell_fields=cell_fields)


def _pyvista_surface(surface: Any) -> CellMesh:
    """Return a `PolyData`."""
    fields = getattr(surface, "point_data", {}), getattr(surface, "cell_data", {})
    mesh = CellMesh(surface.points, {}, 0, *fields, _PYVISTA_UP)
    for name, kind in _VTK_CELLS.items():
        mesh.cells[kind] = _unpadded(numbers_in(getattr(surface, name, ())), mesh.cell_count)
        mesh.cell_count += len(mesh.cells[kind].sizes)
    strips = _unpadded(numbers_in(getattr(surface, "strips", ())), mesh.cell_count)
    if len(strips.sizes):
        both = zip(mesh.cells[TRIANGLE], _triangles_of(strips), strict=True)
        mesh.cells[TRIANGLE] = Cells(*map(np.concatenate, both))
        mesh.cell_count += len(strips.sizes)
    return mesh


def _pyvista_grid(grid: Any) -> CellMesh:
    """Return the surface of any other data set. Its vertices and cells keep the numbers that they have in the whole."""
    mesh = CellMesh(grid.points, {}, grid.n_cells, grid.point_data, grid.cell_data, _PYVISTA_UP)
    if not grid.n_cells:
        return mesh
    bare = grid.copy(deep=False)
    bare.clear_data()
    # VTK's own record of where the surface came from is wrong for curved cells, so the numbers travel as fields.
    bare.point_data["number"] = np.arange(grid.n_points, dtype=float)
    bare.cell_data["number"] = np.arange(grid.n_cells)
    with warnings.catch_warnings(action="ignore"):  # of defaults that PyVista means to change
        surface = bare.extract_surface()
    vertex_numbers = np.rint(numbers_in(surface.point_data["number"])).astype(np.int64)
    cell_numbers = numbers_in(surface.cell_data["number"])
    for kind, cells in _pyvista_surface(surface).cells.items():
        mesh.cells[kind] = Cells(vertex_numbers[cells.indices], cells.sizes, cell_numbers[cells.numbers])
    return mesh


def _unpadded(padded: NDArray[Any], first_number: int) -> Cells:
    """Return the cells of one of VTK's arrays, which has each cell's size and then its vertices."""
    padded = padded.ravel().astype(np.int64, copy=False)
    stride = max(int(padded[0]), 0) + 1 if len(padded) else 1
    starts: Any = np.arange(0, len(padded), stride)
    if (padded[starts] != stride - 1).any():
        listed = padded.tolist()
        starts = [0]
        while (following := starts[-1] + max(listed[starts[-1]], 0) + 1) < len(listed):
            starts.append(following)
    return Cells(np.delete(padded, starts), padded[starts], first_number + np.arange(len(starts)))


def _triangles_of(strips: Cells) -> Cells:
    """Return the triangles of some strips. Every other one is turned, so that all face the same way."""
    counts = np.maximum(strips.sizes - 2, 0)
    steps = np.arange(counts.sum()) - (np.cumsum(counts) - counts).repeat(counts)
    firsts = (np.cumsum(strips.sizes) - strips.sizes).repeat(counts) + steps
    corners = firsts[:, None] + np.where(steps[:, None] % 2, (1, 0, 2), (0, 1, 2))
    return Cells(strips.indices[corners].ravel(), np.full(len(corners), 3), strips.numbers.repeat(counts))
