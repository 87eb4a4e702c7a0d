"""Finds an OBJ's MTL libraries, splits them into their materials' entries, and looks names up in them."""

import re
from contextlib import suppress
from itertools import chain
from pathlib import Path

from kdrender.description.material import Material
from kdrender.load.assets.finder import MissingAsset
from kdrender.load.colors import plain_material
from kdrender.load.formats.obj.entry import NUMBER, Habits, MtlEntry, MtlLine
from kdrender.load.formats.obj.maps import files_named_by
from kdrender.load.formats.obj.mtl import material_of
from kdrender.load.parsing.factors import not_all_invisible
from kdrender.load.parsing.words import keyword_and_rest
from kdrender.load.source import Source
from kdrender.text import decoded

_GROWTH = 40  # bytes of memory for each byte of a library
_NAMELESS = ("", "(null)", "none", "default")  # what exporters write for faces that have no material
_BLENDERS_METALLIC_MAPS = ("refl", "map_refl")  # to any other program, those are pictures of the surroundings
_HALF_A_LINE = re.compile(rf"(?i)\s*(?:newmtl|map_\w*|K[ades](?:\s+{NUMBER}\s+{NUMBER})?)\s*")
_BETWEEN_NAMES = re.compile(r"(?i)(?<=\.mtl)[\"']?\s+")


def materials_named(
    source: Source, mtllib_lines: list[str], names: list[str], colored: bool, has_usemtl: bool
) -> list[Material]:
    """Return a material for each name, which is plain if no library defines it.

    `colored` says whether the OBJ has vertex colours. If it has no `usemtl` and there is one material, that is meant.
    So is one textured material that has no real name, if the OBJ uses one name.
    """
    entries, found_all_libraries = _read_libraries(source, mtllib_lines)
    if has_usemtl or not entries:
        chosen = [entries.get(name) or entries.get(_without_comment(name)) for name in names]
    else:
        chosen = [_only_entry(source, entries)] * len(names)

    if chosen == [None] and len(entries) == 1:
        ((name, entry),) = entries.items()
        if name.lower() in _NAMELESS and "map_kd" in entry.lines:
            chosen = [entry]

    undefined = [name for name, entry in zip(names, chosen, strict=True) if not entry and name.lower() not in _NAMELESS]
    if undefined and found_all_libraries:
        more = f" and {len(undefined) - 1} more" if len(undefined) > 1 else ""
        source.warn_once(f"no library defines the material {undefined[0]}{more}, so it is plain grey")
    return not_all_invisible([material_of(entry, colored) if entry else plain_material(colored) for entry in chosen])


def _only_entry(source: Source, entries: dict[str, MtlEntry]) -> MtlEntry | None:
    """Return the one entry, which may have two names. If there are several, warn and return None."""
    first, *others = entries.values()
    if all(other is first for other in others):
        return first
    source.warn_once("it has no usemtl to choose among its library's materials, so it is plain grey")
    return None


def _without_comment(name: str) -> str:
    """Return a name up to any " #". That may start a comment or be part of the name, so both forms are tried."""
    return name.partition(" #")[0].strip()


def _read_libraries(source: Source, mtllib_lines: list[str]) -> tuple[dict[str, MtlEntry], bool]:
    """Return the entries of all the libraries by name, and whether there are libraries and none of them is lost."""
    libraries = [name for line in mtllib_lines for name in _library_names(source, line)]
    entries: dict[str, MtlEntry] = {}
    found_all = bool(mtllib_lines)
    for library in dict.fromkeys(libraries):
        try:
            path = source.assets.find(library)
            source.check_fits(path.stat().st_size * _GROWTH)
            text = decoded(source.assets.read(library))
        except MissingAsset as loss:
            source.warn_once(f"the material library {loss}")
            found_all = False
            continue
        defined = _entries_of(source, path, text)
        source.assets.spare(chain.from_iterable(map(files_named_by, defined.values())), path)
        for name, entry in defined.items():
            entries.setdefault(name, entry)
    return entries, found_all


def _library_names(source: Source, line: str) -> list[str]:
    """Return the files that one `mtllib` names. A space may lie inside a name, or between two."""
    with suppress(MissingAsset):
        source.assets.find(line)
        return [line]
    return [name.strip("\"' ") for name in _BETWEEN_NAMES.split(line) if name]


def _entries_of(source: Source, path: Path, text: str) -> dict[str, MtlEntry]:
    """Return the entries in one library's text, by name."""
    lines = text.split("\n")
    if _HALF_A_LINE.fullmatch(lines[-1]):
        raise source.truncated(f"the last line of {path.name} stops short")
    habits = Habits.of(text)
    entries = {}
    entry = MtlEntry(source, path, habits)  # takes any lines before the first `newmtl`
    for number, line in enumerate(lines, 1):
        keyword, rest = keyword_and_rest(line)
        if keyword.lower() == "newmtl":
            entry = MtlEntry(source, path, habits)
            entries[rest] = entry
            entries.setdefault(_without_comment(rest), entry)
        elif habits.is_blender and keyword.lower() in _BLENDERS_METALLIC_MAPS:
            entry.lines.setdefault("map_pm", MtlLine(number, rest))
        else:
            entry.lines[keyword.lower()] = MtlLine(number, rest)
    return entries
