"""The formats, and which reader each one has. A reader is a module with `read(source)`, imported when it is needed.

trimesh is the general reader, in `general/`. A format has a reader of its own only for the reason that stands beside
it below: it must be streamed, trimesh loses some of its data, or trimesh cannot read it.
"""

import os
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path, PurePath
from typing import Literal, NamedTuple

from kdrender.errors import Unsupported, missing_extra
from kdrender.files import files_below
from kdrender.load.sog_index import SOG_INDICES, indices_among


class Found(Enum):
    """What becomes of a file that the user did not name, but that lies in a folder which they did."""

    MODEL = auto()  # a batch renders it, and a join takes it
    COPY = auto()  # a batch renders it. A join takes it only if it is named, since it may be a plan or a backup
    IGNORED = auto()  # its ending is also that of files which hold no model


class MeshFormat(NamedTuple):
    """How the files with one ending are read. By default, trimesh reads them."""

    module: str = "general.reader"
    reason: str = ""  # why it is not left to trimesh
    libraries: tuple[str, ...] = ()  # that it needs
    extra: str = "formats"  # which brings them
    streams: Literal["never", "binary", "always"] = "never"
    has_assets: bool = False  # it may name other files, such as its textures
    found: Found = Found.MODEL
    states_up: bool = True  # the file or its standard says which axis is up. If not, that is guessed


_GLTF = MeshFormat(
    "gltf.reader",
    "trimesh loses skins, GPU instances, lights, second UV sets, samplers and most material extensions",
    has_assets=True,
)
_OBJ = MeshFormat(
    "obj.reader",
    "it is streamed, and trimesh loses the faces' order, lines and most of an MTL",
    streams="always",
    has_assets=True,
    states_up=False,
)
_DAE = MeshFormat("dae.reader", "trimesh loses the up axis, lines and polygons with holes", ("lxml",), has_assets=True)
_3MF = MeshFormat("threemf.reader", "trimesh loses colours, textures and a slicer's plates", ("lxml",))
_PLY = MeshFormat("ply.reader", "it is streamed", streams="binary", has_assets=True, states_up=False)
_OFF = MeshFormat("off", "trimesh loses colours, and cuts concave polygons into fans", states_up=False)
_STL = MeshFormat("stl", "it is streamed", streams="binary", states_up=False)
_USD = MeshFormat("usd.reader", "trimesh cannot read it", ("pxr",), "usd", has_assets=True)
_FBX = MeshFormat("fbx.reader", "trimesh cannot read it", ("ufbx",), "fbx", has_assets=True)
_CAD = MeshFormat(
    "cad.reader",
    "trimesh cannot read IGES, and loses a STEP file's unit, its instances' colours and its parts in other files",
    ("cascadio",),
    "cad",
    states_up=False,
)
_LAS = MeshFormat("las.reader", "trimesh cannot read it", ("laspy",), streams="always")
_E57 = MeshFormat("e57.reader", "trimesh cannot read it", ("pye57",), "e57", streams="always")
_SOG = MeshFormat("splats.sog", "trimesh cannot read it", streams="always")
_COLMAP = MeshFormat("colmap", "trimesh cannot read it", streams="always")
_XYZ = MeshFormat(
    "xyz.reader",
    "it is streamed, and trimesh cannot read a header, and takes an intensity for a colour",
    streams="always",
    states_up=False,
)
_DXF = MeshFormat(
    "dxf.reader", "trimesh loses all faces, heights and colours, and the ellipses", ("ezdxf",), found=Found.COPY
)
_CELLS = MeshFormat(
    "cells.reader", "trimesh loses all of meshio's cells but the triangles", ("meshio",), states_up=False
)
_NAMED_CELLS = _CELLS._replace(found=Found.IGNORED)
_ARCHIVE = MeshFormat(
    "archive", "trimesh would read the model inside with all these losses, or skip it in silence", found=Found.COPY
)

# The richest come first. Of one model in several formats, in a folder or in an archive, the first is taken.
MESH_FORMATS = {
    ".glb": _GLTF,
    ".gltf": _GLTF,
    ".vrm": _GLTF,
    ".usdz": _USD._replace(has_assets=False),
    **dict.fromkeys((".usd", ".usdc", ".usda"), _USD),
    ".fbx": _FBX,
    ".dae": _DAE,
    ".obj": _OBJ,
    ".3mf": _3MF,
    **dict.fromkeys((".step", ".stp", ".p21"), _CAD._replace(has_assets=True)),
    ".stpz": _ARCHIVE._replace(libraries=_CAD.libraries, extra=_CAD.extra, found=Found.MODEL),
    ".ply": _PLY,
    ".sog": _SOG,
    ".spz": MeshFormat("splats.spz", "trimesh cannot read it", streams="always"),
    ".splat": MeshFormat("splats.plain", "trimesh cannot read it", streams="always"),
    ".off": _OFF,
    ".stl": _STL,
    **dict.fromkeys((".iges", ".igs"), _CAD),  # whose surfaces often come apart
    ".laz": _LAS,
    ".las": _LAS,
    ".e57": _E57,
    **dict.fromkeys((".pts", ".xyz"), _XYZ),
    **dict.fromkeys((".csv", ".txt"), _XYZ._replace(found=Found.IGNORED)),
    ".3dxml": MeshFormat(libraries=("lxml", "networkx"), has_assets=True),
    ".xaml": MeshFormat(libraries=("lxml",), found=Found.IGNORED),
    ".binvox": MeshFormat(states_up=False),
    **dict.fromkeys((".vtu", ".vtk", ".msh", ".meshb", ".su2", ".ugrid", ".f3grid", ".mdpa"), _CELLS),
    **dict.fromkeys((".nas", ".bdf"), _CELLS._replace(has_assets=True)),
    **dict.fromkeys((".mesh", ".vol", ".avs", ".tec"), _NAMED_CELLS),
    **dict.fromkeys((".post", ".dato", ".xml", ".wkt"), _NAMED_CELLS),
    **dict.fromkeys((".inp", ".dat", ".fem", ".node", ".ele"), _NAMED_CELLS._replace(has_assets=True)),
    ".dxf": _DXF,
    **dict.fromkeys((".zae", ".kmz", ".zip"), _ARCHIVE),
}
MESH_SUFFIXES = tuple(MESH_FORMATS)
COLMAP_POINTS = ("points3D.bin", "points3D.txt")  # which are known by their whole names
_BY_NAME = dict.fromkeys(COLMAP_POINTS, _COLMAP) | dict.fromkeys(SOG_INDICES, _SOG._replace(has_assets=True))
# Those that are always a model, and that messages therefore suggest.
MODEL_SUFFIXES = tuple(suffix for suffix in MESH_FORMATS if MESH_FORMATS[suffix].found is Found.MODEL)

# Models that a folder may hold and we cannot read, by the format that each is best turned into.
_OTHERS = {
    "GLB": ".3ds .abc .ac .b3d .blend .c4d .dwg .ifc .iqm .lwo .lws .lxo .ma .max .mb .md2 .md3 .md5mesh .ms3d "
    ".pmd .pmx .rvt .skp .u3d .vox .vrml .wrl .wrz .x3d .x3db .x3dv .ztl",
    "STEP": ".3dm .brep .catpart .catproduct .f3d .fcstd .iam .ipt .jt .sldasm .sldprt .x_b .x_t",
    "3MF": ".amf .scad",
    "PLY": ".drc .ksplat .pcd .ptx .vtp",
    # meshio reads these through HDF5, whose links could lead to any file without our knowing.
    "VTU": ".cgns .ex2 .exo .h5m .hmf .med .xdmf .xmf",
}
OTHER_FORMATS = {suffix: target for target, suffixes in _OTHERS.items() for suffix in suffixes.split()}

FOUND_SUFFIXES = (
    *(suffix for suffix in MESH_FORMATS if MESH_FORMATS[suffix].found is not Found.IGNORED),
    *OTHER_FORMATS,
)
_ARCHIVE_SUFFIXES = tuple(suffix for suffix in MESH_FORMATS if MESH_FORMATS[suffix].module == _ARCHIVE.module)


def format_of(path: PurePath) -> MeshFormat | None:
    """Return how a file is read, or None if it is not a model that we know."""
    return _BY_NAME.get(path.name) or MESH_FORMATS.get(path.suffix.lower())


def is_archive(path: PurePath | str) -> bool:
    return str(path).lower().endswith(_ARCHIVE_SUFFIXES)


def lack_for(path: Path) -> Unsupported | None:
    """Return the reason why no file of this format can be read here, if that is so."""
    suffix = path.suffix.lower()
    if suffix in OTHER_FORMATS:
        return Unsupported.of(path, f"kdrender cannot read {suffix} files; convert to {OTHER_FORMATS[suffix]}")
    if mesh_format := MESH_FORMATS.get(suffix):
        for library in mesh_format.libraries:
            if need := missing_extra(library, mesh_format.extra):
                return Unsupported.of(path, f"this format {need}")
    return None


def models_below(folder: Path) -> list[Path]:
    """Return the files in a folder that hold models, also those that we cannot read, in the order of their paths.

    A COLMAP model's sparse points count only where nothing else does, since whatever was made from them is better.
    """
    files = files_below(folder, (*FOUND_SUFFIXES, *SOG_INDICES))
    indices = indices_among(files, _start_of)
    models = [path for path in files if path in indices or not (path.suffix.lower() == ".json" or _is_font(path))]
    return models or _colmap_points(folder)


def _colmap_points(folder: Path) -> list[Path]:
    """Return the file of points that belongs to the cameras in a COLMAP folder, or an empty list."""
    from kdrender.cameras.colmap import model_in

    model = model_in(folder)
    home = model[0].parent if model else folder
    return [home / name for name in COLMAP_POINTS if os.path.isfile(home / name)][:1]


def _is_font(path: Path) -> bool:
    """Tell whether a file is a bitmap font, which has the ending of a Nastran deck."""
    return path.suffix.lower() == ".bdf" and _start_of(path, 64).lstrip().startswith(b"STARTFONT")


def _start_of(path: Path, size: int) -> bytes:
    """Return a file's first bytes, or none if it is no plain file or cannot be read."""
    if os.path.isfile(path):
        with suppress(OSError), path.open("rb") as file:
            return file.read(size)
    return b""


def why_no_models(folder: Path) -> str:
    """Return the message for a folder from which nothing was taken. It tells of files that are read when named."""
    passed_over = files_below(folder, tuple(suffix for suffix in MESH_FORMATS if suffix not in MODEL_SUFFIXES))
    if not passed_over:
        return f"{folder}: it has no mesh files; give a folder with models, such as .glb, .obj, .ply or .stl files"
    endings = ", ".join(sorted({path.suffix.lower() for path in passed_over}))
    cause = f"it has no mesh files but perhaps its {endings} files, which are read only when they are named"
    return f"{folder}: {cause}; name those that you want, such as {passed_over[0]}"
