"""Copies a mesh into the converter's empty folder, with the files that it needs.

Some of meshio's parsers open the files that a mesh names, or that lie beside it. So they are shown only this copy, and
every other file is found under our rules for assets.
"""

import re
from pathlib import Path

from kdrender.load.source import Source
from kdrender.text import decoded

_COMPANIONS = {".node": ".ele", ".ele": ".node"}  # TetGen has a mesh's points in one file, and its cells in another
_NASTRAN_INCLUDE = re.compile(r"(?i)INCLUDE\s+(.*)")
_DEEPEST_INCLUDE = 8
_ABAQUS_GENERATORS = ("NGEN", "NFILL", "NCOPY", "NMAP", "ELGEN", "ELCOPY")  # which meshio passes over
_VTK_GAP = re.compile(rb"\A([^\n]*\n[^\n]*\n)\s+")  # old files have an empty line below their title
_VTK_RESULTS = re.compile(rb"\n(?:POINT|CELL)_DATA \d")
_VTK_COLORS = re.compile(rb"(?i)\n(?:SCALARS )?(?:rgba?|colou?rs?) ")


def staged(source: Source, data: bytes, suffix: str) -> Path:
    """Write the copy, with the ending that stands for its format, and return its path."""
    if suffix == ".inp":
        text = whole_deck(source, data)
        _check_abaqus_deck(source, text)
        data = f"{text}\n".encode("ascii", "replace")
    if suffix == ".vtk":
        data = _VTK_GAP.sub(rb"\1", data)
        if not source.scalars.wanted:
            data = _without_results(data)
    if suffix == ".vtu" and len(re.findall(rb"<Piece\s", data)) > 1:  # meshio would keep only the last one's cells
        raise source.unsupported("it has several pieces", "save it as one piece, as ParaView's Merge Blocks makes it")
    if companion := _COMPANIONS.get(suffix):
        (source.scratch / f"mesh{companion}").write_bytes(source.needed_asset(source.path.stem + companion))
    # A UGRID's name says how it is encoded, as in wing.lb8.ugrid.
    copy = source.scratch / (source.path.name.lower() if suffix == ".ugrid" else f"mesh{suffix}")
    copy.write_bytes(data)
    return copy


def _without_results(data: bytes) -> bytes:
    """Return a legacy VTK file without the arrays after its cells, unless they hold colours. meshio fails on many."""
    results = _VTK_RESULTS.search(data)
    if results is None or _VTK_COLORS.search(data, results.start()):
        return data
    return data[: results.start() + 1]


def _abaqus_keyword(line: str) -> str:
    """Return a line's keyword exactly as meshio finds it, so that no INCLUDE is left for meshio to follow."""
    if line.startswith("**"):
        return ""
    return line.partition(",")[0].strip().replace("*", "").upper()


def whole_deck(source: Source, data: bytes) -> str:
    """Return the text of an Abaqus or Nastran deck, with that of the files which it includes."""
    return "\n".join(_with_includes(source, data, depth=0))


def _with_includes(source: Source, data: bytes, depth: int) -> list[str]:
    """Return the lines of an Abaqus or Nastran deck, with those of each included file in its place."""
    if depth > _DEEPEST_INCLUDE:
        raise source.error(f"its includes form a cycle, or nest past {_DEEPEST_INCLUDE} levels", "merge them")
    lines = []
    for line in decoded(data).removesuffix("\n").split("\n"):
        if _abaqus_keyword(line) == "INCLUDE":
            lines += _with_includes(source, source.needed_asset(line.rpartition("=")[2].strip()), depth + 1)
        elif include := _NASTRAN_INCLUDE.match(line):
            lines += _with_includes(source, source.needed_asset(include[1].strip()), depth + 1)
        else:
            lines.append(line)
    return lines


def _check_abaqus_deck(source: Source, text: str) -> None:
    """Refuse a deck that meshio would misread."""
    keywords = [_abaqus_keyword(line) for line in text.split("\n") if line.startswith("*")]
    if keywords.count("NODE") > 1 or keywords.count("INSTANCE") > 1:
        raise source.unsupported("it has several parts or blocks of nodes", "write it without parts and assemblies")
    for keyword in _ABAQUS_GENERATORS:
        if keyword in keywords:
            raise source.unsupported(f"it makes nodes or elements with *{keyword}", "write it with each one listed")
