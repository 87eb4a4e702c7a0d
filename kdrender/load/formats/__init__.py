"""One reader a format. Each is a module with `read(source)`, which is imported when its format is met."""

from pathlib import Path
from typing import Literal, NamedTuple

from kdrender.errors import Unsupported, missing_extra
from kdrender.files import files_below


class MeshFormat(NamedTuple):
    module: str
    needs: tuple[str, str] | None = None  # a library, and the extra that brings it
    streams: Literal["never", "binary", "always"] = "never"
    has_assets: bool = False  # it may name other files, such as its textures


_GLTF = MeshFormat("gltf.reader", has_assets=True)
_LAS = MeshFormat("las.reader", ("laspy", "formats"), streams="always")
_CAD = MeshFormat("cad.reader", ("cascadio", "cad"))
_USD = MeshFormat("usd.reader", ("pxr", "usd"), has_assets=True)
# Where a folder has one model in several formats that would write one output, the first of these is rendered.
MESH_FORMATS = {
    ".glb": _GLTF,
    ".gltf": _GLTF,
    ".obj": MeshFormat("obj.reader", streams="always", has_assets=True),
    ".dae": MeshFormat("dae.reader", ("lxml", "formats"), has_assets=True),
    ".3mf": MeshFormat("threemf.reader", ("lxml", "formats")),
    ".ply": MeshFormat("ply.reader", streams="binary", has_assets=True),
    ".off": MeshFormat("off"),
    ".stl": MeshFormat("stl", streams="binary"),
    ".usdz": _USD._replace(has_assets=False),
    **dict.fromkeys((".usd", ".usdc", ".usda"), _USD),
    ".fbx": MeshFormat("fbx.reader", ("ufbx", "fbx"), has_assets=True),
    **dict.fromkeys((".step", ".stp", ".iges", ".igs"), _CAD),
    ".laz": _LAS,
    ".las": _LAS,
    ".xyz": MeshFormat("xyz"),
}
MESH_SUFFIXES = tuple(MESH_FORMATS)
NO_MESHES = f"it has no mesh files; give a folder with some of {', '.join(MESH_SUFFIXES)}"

# Models that a folder may hold and we cannot read, by the format that each is best turned into.
_OTHERS = {
    "GLB": ".3ds .3dxml .abc .ac .b3d .binvox .blend .c4d .dwg .dxf .ifc .iqm .kmz .lwo .lws .lxo .ma .max .mb .md2 "
    ".md3 .md5mesh .ms3d .pmd .pmx .rvt .skp .u3d .vox .vrm .vrml .wrl .wrz .x3d .x3db .x3dv .zae .ztl",
    "STEP": ".3dm .brep .catpart .catproduct .f3d .fcstd .iam .ipt .jt .sldasm .sldprt .stpz .x_b .x_t",
    "3MF": ".amf .scad",
    "PLY": ".drc .e57 .ksplat .msh .pcd .pts .ptx .sog .splat .spz .vtk .vtp .vtu",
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
