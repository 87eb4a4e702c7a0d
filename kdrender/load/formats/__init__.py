"""One reader a format. Each is a module with `read(source)`, which is imported when its format is met."""

from pathlib import Path
from typing import Literal, NamedTuple

from kdrender.errors import Unsupported, missing_extra
from kdrender.files import files_below


class MeshFormat(NamedTuple):
    module: str
    needs: tuple[str, str] | None = None  # a library, and the extra that brings it
    streams: Literal["never", "binary", "always"] = "never"
    names_files: bytes | None = None  # a pattern that finds the images and libraries that a file names
    is_new: bool = False  # release 0.1.0 passed over it in a folder, so it must not spoil a run on one


_IMAGE_NAME = rb'(?i)(?<![^\0-\x1f"@])([^\0-\x1f"@]{1,1024}\.(?:png|jpe?g|webp|gif|exr|usd[ac]?))'
_GLTF = MeshFormat("gltf.reader", names_files=rb'"uri"\s*:\s*("(?!data:)(?:[^"\\]|\\.){1,4096}")')
_DAE_NAME = rb"<(?:init_from|ref)\b[^<>]*>\s*(?:<!\[CDATA\[)?([^<>]{1,4096})"
_LAS = MeshFormat("las.reader", ("laspy", "formats"), streams="always", is_new=True)
_CAD = MeshFormat("cad.reader", ("cascadio", "cad"), is_new=True)
_USD = MeshFormat("usd.reader", ("pxr", "usd"), names_files=_IMAGE_NAME, is_new=True)
MESH_FORMATS = {
    ".obj": MeshFormat("obj.reader", streams="always", names_files=rb"mtllib[ \t]+((?:\\\r?\n|[^\r\n])+)"),
    ".ply": MeshFormat("ply.reader", streams="binary", names_files=rb"(?i)comment[ \t]+texturefile[ \t]+([^\r\n]+)"),
    ".stl": MeshFormat("stl", streams="binary"),
    ".off": MeshFormat("off"),
    ".gltf": _GLTF,
    ".glb": _GLTF,
    ".3mf": MeshFormat("threemf.reader", ("lxml", "formats")),
    ".dae": MeshFormat("dae.reader", ("lxml", "formats"), names_files=_DAE_NAME),
    ".fbx": MeshFormat("fbx.reader", ("ufbx", "fbx"), names_files=_IMAGE_NAME, is_new=True),
    **dict.fromkeys((".usd", ".usda", ".usdc"), _USD),
    ".usdz": _USD._replace(names_files=None),
    **dict.fromkeys((".step", ".stp", ".iges", ".igs"), _CAD),
    ".xyz": MeshFormat("xyz", is_new=True),
    ".las": _LAS,
    ".laz": _LAS,
}
MESH_SUFFIXES = tuple(MESH_FORMATS)
NO_MESHES = f"it has no mesh files; give a folder with some of {', '.join(MESH_SUFFIXES)}"

# Models that a folder may hold and we cannot read, by the format that each is best turned into.
_OTHERS = {
    "GLB": ".3ds .abc .ac .b3d .blend .c4d .dwg .dxf .ifc .kmz .lwo .lws .ma .max .mb .md2 .md3 .ms3d .pmx .rvt .skp "
    ".u3d .vox .vrm .vrml .wrl .x3d .zae .ztl",
    "STEP": ".3dm .brep .catpart .catproduct .f3d .fcstd .iam .ipt .jt .sldasm .sldprt .stpz .x_b .x_t",
    "3MF": ".amf .scad",
    "PLY": ".drc .e57 .msh .pcd .pts .ptx .splat .spz .vtk .vtp .vtu",
}
OTHER_FORMATS = {suffix: target for target, suffixes in _OTHERS.items() for suffix in suffixes.split()}


def lack_for(path: Path) -> Unsupported | None:
    """Why no file of its format can be read here, if that is so."""
    if target := OTHER_FORMATS.get(suffix := path.suffix.lower()):
        return Unsupported.of(path, f"kdrender cannot read {suffix} files; convert to {target}")
    needs = MESH_FORMATS[suffix].needs if suffix in MESH_FORMATS else None
    return Unsupported.of(path, f"this format {need}") if needs and (need := missing_extra(*needs)) else None


def models_below(folder: Path) -> list[Path]:
    """In the order of their paths, with those that we cannot read."""
    return files_below(folder, (*MESH_SUFFIXES, *OTHER_FORMATS))
