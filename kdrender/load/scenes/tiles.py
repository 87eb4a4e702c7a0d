"""Which files of a folder, or of an archive, a join takes. It is refused if a file that is left out may be a tile."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from itertools import filterfalse
from pathlib import Path, PurePath

from kdrender.errors import KdrenderError, explaining, warn
from kdrender.files import files_below, open_regular, real
from kdrender.inputs import folded
from kdrender.load.assets.identity import identity
from kdrender.load.assets.packed import Archive
from kdrender.load.contents import models_in, several_in
from kdrender.load.formats import Found, format_of, is_archive, lack_for, models_below, why_no_models
from kdrender.text import decoded

# Drawings and programs' own documents show a whole site again, or are what its tiles were exported from.
_DOCUMENTS = ".dxf .dwg .blend .c4d .catproduct .f3d .fcstd .iam .lws .lxo .ma .max .mb .rvt .scad .skp .sldasm .ztl"
_TABLES = (".csv", ".txt")
_COLMAP_TABLES = ("images.txt", "points3D.txt")
_ONLY_NUMBERS = re.compile(r'[-+.\deE,;|"\s]+')
_NUMBER = re.compile(r"\d+\.?\d*")
_FEWEST_POINTS = 1000  # in a table that passes for a tile by its length. Control points and cameras are fewer
_SCANNED = 1 << 18  # bytes of a file
_OF_THE_SYSTEM = {"lost+found", "System Volume Information", "$RECYCLE.BIN", ".Trashes"}  # locked, at a disk's top
_NAME_THEM = "give the files that you want in place of their folder"


def files_to_join(given: Path, named: set[Path]) -> list[Path]:
    """Return the tiles in a folder or in an archive of several models, or else the given file alone.

    `named` has the real paths of all that the user gave, which join whatever they are.
    """
    if os.path.isdir(given):
        starts = _tables_in_folder(given)
        found = models_below(given)
    elif found := several_in(given):
        starts = _tables_in_archive(given)
    else:
        return [given]

    tiles = list(filter(_is_tile, found))
    rest = _Rest(tiles, found, named)
    rest.check_unreadable()
    if not tiles:
        raise KdrenderError(why_no_models(given))
    rest.check_archives()
    rest.check_tables(starts)
    rest.warn_of_documents()
    return tiles


class _Rest:
    """The files that lie among some tiles and are not joined. One that is a tile in another format is no loss."""

    def __init__(self, tiles: list[Path], found: list[Path], named: set[Path]) -> None:
        self._tiles = tiles
        self._found = found
        self._named = named
        self._identities = set(map(identity, tiles))
        self._others = [path for path in found if not _is_tile(path) and self._is_lost(path)]

    def _is_lost(self, path: Path) -> bool:
        return identity(path) not in self._identities and real(path) not in self._named

    def check_unreadable(self) -> None:
        """Refuse a model in a format that we cannot read."""
        for path in self._others:
            if format_of(path) is None and not _is_document(path):
                raise KdrenderError(f"{lack_for(path)}, or {_NAME_THEM}")

    def check_archives(self) -> None:
        """Refuse an archive that holds a model which does not also lie unpacked, as those of a backup do."""
        unpacked = defaultdict[str, list[Path]](list)
        for path in self._found:
            unpacked[path.name].append(path)
        for path in filter(is_archive, self._others):
            with closing(Archive(path)) as archive:
                for member in filterfalse(_is_document, models_in(archive)):
                    if archive.start_of(member, _SCANNED) not in map(_start_of, unpacked[member.name]):
                        raise _in_doubt(path, f"its {member.name} may be a tile, or a copy of the others")

    def check_tables(self, starts: Iterator[tuple[Path, bytes]]) -> None:
        """Refuse a table that has many points, or that has some and is named as the tiles are."""
        series = set(map(_series_of, self._tiles))
        for path, start in starts:
            if path.name not in _COLMAP_TABLES and self._is_lost(path):
                fewest = 1 if _series_of(path) in series else _FEWEST_POINTS
                if sum(map(_is_point, decoded(start).split("\n"))) >= fewest:
                    raise _in_doubt(path, "it may be a tile of points, or some other table")

    def warn_of_documents(self) -> None:
        """Warn of the first drawing or document with each ending."""
        firsts: dict[str, Path] = {}
        for path in filter(_is_document, self._others):
            firsts.setdefault(path.suffix.lower(), path)
        for path in firsts.values():
            remedy = "name those that you want" if format_of(path) else "export what the other files lack"
            warn(f"{path}: a folder's drawings and programs' own documents are left out of a join; {remedy}")


def _is_tile(path: Path) -> bool:
    mesh_format = format_of(path)
    return mesh_format is not None and mesh_format.found is Found.MODEL


def _is_document(path: PurePath) -> bool:
    return path.suffix.lower() in _DOCUMENTS.split()


def _is_point(line: str) -> bool:
    """Tell whether a line has three or more numbers, and nothing else."""
    return _ONLY_NUMBERS.fullmatch(line) is not None and len(_NUMBER.findall(line)) >= 3


def _series_of(path: Path) -> str:
    """Return a file's name without its numbers and its ending, which is what the tiles of a survey share."""
    return re.sub(r"[-+]?\d+", "", folded(path.stem))


def _start_of(path: Path) -> bytes:
    """Return a file's first bytes, or none if it is no ordinary file."""
    if not os.path.isfile(path):
        return b""
    with explaining(path, "read it", f"check its permissions, or {_NAME_THEM}"), open_regular(path) as file:
        return file.read(_SCANNED)


def _tables_in_folder(folder: Path) -> Iterator[tuple[Path, bytes]]:
    """Return the path and the first bytes of each table. A folder that cannot be listed is refused at once."""
    tables = files_below(folder, _TABLES, on_error=_refuse_unlisted)
    return zip(tables, map(_start_of, tables), strict=True)


def _tables_in_archive(path: Path) -> Iterator[tuple[Path, bytes]]:
    """Yield the path and the first bytes of each table in an archive."""
    with closing(Archive(path)) as archive:
        for member in sorted(archive.members):
            if member.suffix.lower() in _TABLES:
                yield path / member, archive.start_of(member, _SCANNED)


def _in_doubt(path: Path, cause: str) -> KdrenderError:
    return KdrenderError(f"{path}: {cause}; name it too to join it, or {_NAME_THEM}")


def _refuse_unlisted(error: OSError) -> None:
    if _OF_THE_SYSTEM.intersection(Path(error.filename).parts[-2:]):  # a bin has a folder for each user
        return
    cause = f"this folder may hold tiles, and cannot be listed ({error.strerror})"
    raise KdrenderError(f"{error.filename}: {cause}; check its permissions, or {_NAME_THEM}")
