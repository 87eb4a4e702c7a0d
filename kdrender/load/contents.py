"""Says which models an archive holds. One with several counts as a folder, in which `kit.zip/chair.glb` is a path."""

import os
import posixpath
import re
from collections import defaultdict
from contextlib import closing, suppress
from pathlib import Path, PurePosixPath

from kdrender.errors import KdrenderError
from kdrender.inputs import folded
from kdrender.load.assets.crate import CRATE_SIGNATURE, crate_tokens
from kdrender.load.assets.finder import spellings
from kdrender.load.assets.identity import identity
from kdrender.load.assets.packed import Archive
from kdrender.load.formats import FOUND_SUFFIXES, MESH_SUFFIXES, is_archive, lack_for
from kdrender.load.sog_index import indices_among

_LAYER_SUFFIXES = (".usd", ".usda", ".usdc")
# How a file of text names another as a part of itself, by the file's ending.
_NAMES_OF_PARTS = {
    ".dae": re.compile(r'url="([^"#]+)'),
    **dict.fromkeys(_LAYER_SUFFIXES, re.compile(r"@([^@\n]+)@")),
    **dict.fromkeys(
        (".stp", ".step"),
        re.compile(r"(?:DOCUMENT_FILE|EXTERNAL_IDENTIFICATION_ASSIGNMENT|EXTERNAL_SOURCE)[\s(\w]{1,32}'([^']+)'"),
    ),
}
_ROOT_IN_MANIFEST = re.compile(r"<dae_root>\s*([^<#]*[^<#\s])")
_MANIFEST = PurePosixPath("manifest.xml")
_SCANNED = 1 << 20  # bytes of a file. An assembly that only names its parts is small


def file_holding(path: Path) -> Path:
    """Return the archive that a path leads into, or else the path itself."""
    for count, name in enumerate(path.parts[:-1], 1):
        if is_archive(name) and os.path.isfile(above := Path(*path.parts[:count])):
            return above
    return path


def several_in(path: Path) -> list[Path]:
    """Return the paths of the models in an archive that has several to read, and nothing for any other file."""
    if is_archive(path) and os.path.isfile(path):
        with suppress(KdrenderError), closing(Archive(path)) as archive:  # a fault is told when it is read
            models = models_in(archive)
            if len(readable(models)) > 1:
                return [path / name for name in models]
    return []


def readable(models: list[PurePosixPath]) -> list[PurePosixPath]:
    """Return those of some models whose formats can be read here."""
    return [name for name in models if not lack_for(Path(name))]


def models_in(archive: Archive) -> list[PurePosixPath]:
    """Return one file for each model in an archive, also for those that we cannot read. It has the richest format."""
    files = [name for name in sorted(archive.members) if name.suffix.lower() in FOUND_SUFFIXES and not is_archive(name)]
    if len(files) > 1:
        files = _named_by_manifest(archive, files) or _without_parts(archive, files) or files
    formats = defaultdict[object, list[PurePosixPath]](list)
    for name in files:
        formats[identity(name)].append(name)
    models = []
    for names in formats.values():
        richest = min(names, key=_poverty)
        # Two files of one format in one folder are two models, however alike their names are.
        models += [name for name in names if (name.parent, name.suffix) == (richest.parent, richest.suffix)]
    return sorted([*models, *indices_among(archive.members, archive.start_of)])


def _named_by_manifest(archive: Archive, files: list[PurePosixPath]) -> list[PurePosixPath]:
    """Return the file that a ZAE's manifest names as its root, if there is one."""
    if _MANIFEST not in archive.members:
        return []
    roots = {folded(path.name) for path in _paths_in(archive, _MANIFEST, _ROOT_IN_MANIFEST)}
    return [name for name in files if folded(name.name) in roots]


def _without_parts(archive: Archive, files: list[PurePosixPath]) -> list[PurePosixPath]:
    """Return the files that no other one names as its part or its layer.

    A path that leads to no file, such as one of another machine, stands for all the files with its last name.
    """
    by_path = {folded(str(name)): name for name in files}
    parts = set[PurePosixPath]()
    last_names = set[str]()
    for name in files:
        pattern = _NAMES_OF_PARTS.get(name.suffix.lower())
        if pattern is None:
            continue
        for path in _paths_in(archive, name, pattern):
            if part := by_path.get(folded(posixpath.normpath(name.parent / path))):
                if part != name:
                    parts.add(part)
            elif folded(path.name) != folded(name.name):
                last_names.add(folded(path.name))
    return [name for name in files if name not in parts and folded(name.name) not in last_names]


def _paths_in(archive: Archive, member: PurePosixPath, pattern: re.Pattern[str]) -> set[PurePosixPath]:
    """Return the paths that a pattern finds in a member, or those of the layers that a binary USD names."""
    start = archive.start_of(member, _SCANNED)
    if start.startswith(CRATE_SIGNATURE):
        with archive.opened(member) as file:
            names = [token for token in crate_tokens(file) if token.lower().endswith((*_LAYER_SUFFIXES, ".usdz"))]
    else:
        names = pattern.findall(start.decode(errors="replace"))
    return {path for name in set(names) for path in spellings(name)}


def _poverty(name: PurePosixPath) -> tuple[int, int]:
    """Return a rank that is lowest for the richest format, and highest for those that cannot be read here.

    Within a format the shortest path is the plainest form, as `glTF` is beside `glTF-Draco`.
    """
    rank = len(MESH_SUFFIXES) if lack_for(Path(name)) else MESH_SUFFIXES.index(name.suffix.lower())
    return rank, len(str(name))
