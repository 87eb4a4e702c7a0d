"""One reader a format. Each is a module with `read(source)`, which is imported when its format is met."""

from typing import NamedTuple


class MeshFormat(NamedTuple):
    module: str
    needs: str | None = None  # a library from the extra `formats`
    streams: bool = False  # in its binary form
    names_files: bytes | None = None  # a pattern that finds the images and libraries that a file names
    is_new: bool = False  # release 0.1.0 passed over it in a folder, so it must not spoil a run on one


_GLTF = MeshFormat("gltf.reader", names_files=rb'"uri"\s*:\s*("(?!data:)(?:[^"\\]|\\.){1,4096}")')
_LAS = MeshFormat("las.reader", needs="laspy", streams=True, is_new=True)
MESH_FORMATS = {
    ".obj": MeshFormat("obj.reader", names_files=rb"mtllib[ \t]+((?:\\\r?\n|[^\r\n])+)"),
    ".ply": MeshFormat("ply.reader", streams=True, names_files=rb"(?i)comment[ \t]+texturefile[ \t]+([^\r\n]+)"),
    ".stl": MeshFormat("stl", streams=True),
    ".off": MeshFormat("off"),
    ".gltf": _GLTF,
    ".glb": _GLTF,
    ".3mf": MeshFormat("threemf", needs="lxml"),
    ".dae": MeshFormat("dae", "collada", names_files=rb"<(?:init_from|ref)\b[^<>]*>\s*(?:<!\[CDATA\[)?([^<>]{1,4096})"),
    ".xyz": MeshFormat("xyz", is_new=True),
    ".las": _LAS,
    ".laz": _LAS,
}
MESH_SUFFIXES = tuple(MESH_FORMATS)
