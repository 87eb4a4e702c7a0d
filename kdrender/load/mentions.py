"""Which images models and material files name, as far as can be told without loading them."""

import glob
import json
import mmap
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from kdrender.errors import KdrenderError
from kdrender.files import identity, open_regular
from kdrender.load.finder import Finder, MissingAsset, spellings
from kdrender.load.formats import MESH_FORMATS
from kdrender.load.text import decoded

_START = 1 << 20  # bytes in which a PLY has its header, and a huge OBJ is taken to name its libraries
_LARGE = 256 << 20
_PATTERNS = {suffix: kind.names_files for suffix, kind in MESH_FORMATS.items() if kind.names_files}
_PATTERNS[".mtl"] = rb"(?i)(?:map_\w+|bump|norm|disp|decal|refl)[ \t]+([^\r\n]+)"
SUFFIXES = (*_PATTERNS, ".toml")


def files_in(folder: Path) -> list[Path]:
    """Those that can name an image."""
    with suppress(OSError):
        return sorted(path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES)
    return []


def images_named(files: Iterable[Path], asset_root: str | None) -> dict[object, Path]:
    """Each image's identity, with a file that names it. Libraries and a scene file's meshes are followed."""
    finder_in, users, seen = cache(Finder), dict[object, Path](), set[object]()
    waiting = [(file, file.suffix.lower(), file) for file in files][::-1]
    while waiting:
        file, suffix, model = waiting.pop()
        if (key := (identity(file), suffix, model.parent)) in seen:
            continue
        seen.add(key)
        for name in dict.fromkeys(_names(file, suffix)):
            meant = [path for spelt in spellings(name) for path in _possibly(file.parent / spelt)]
            with suppress(MissingAsset):
                meant.append(finder_in(model.parent, asset_root).find(name, file))
            for path in filter(os.path.isfile, meant):
                users.setdefault(identity(path), model)
                if suffix == ".obj":  # a library may have any name
                    waiting.append((path, ".mtl", model))
                elif path.suffix.lower() in SUFFIXES:
                    waiting.append((path, path.suffix.lower(), path))
    return users


def _possibly(path: Path) -> list[Path]:
    """A name in another encoding may stand for any that agrees with it up to its first unknown byte."""
    start, unknown, _ = path.name.partition("\ufffd")
    with suppress(OSError, ValueError):
        if unknown:
            return [p for p in path.parent.glob(f"{glob.escape(start)}*{path.suffix}") if not p.name.isascii()]
    return [path]


def _names(path: Path, suffix: str) -> Iterator[str]:
    with suppress(KdrenderError, OSError, ValueError, RecursionError):
        if suffix == ".toml" and path.stat().st_size < _LARGE:
            import tomllib

            with open_regular(path) as file:
                yield from _paths_in(tomllib.loads(decoded(file.read())))
        for text in _matches(path, suffix) if suffix in _PATTERNS else ():
            if suffix in (".gltf", ".glb"):
                yield json.loads(text, strict=False)
            elif suffix == ".dae":
                import html

                yield html.unescape(text.removesuffix("]]")).strip()
            else:
                yield from _readings(text)


def _matches(path: Path, suffix: str) -> list[str]:
    with open_regular(path) as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        end = len(data)
        if suffix == ".ply" or (suffix == ".obj" and end > _LARGE):
            end = _START
        elif data[:4] == b"glTF":
            end = 20 + int.from_bytes(data[12:16], "little")
        wide = data[:4] != b"glTF" and not json.detect_encoding(data[:4]).startswith("utf-8")
        text = decoded(data[: min(end, _LARGE)]).encode() if wide else data
        found = re.compile(_PATTERNS[suffix]).findall(text, 0, len(text) if wide else end)
        return [name.decode(errors="replace") for name in found]


def _readings(line: str) -> Iterator[str]:
    """A line may have options before a name and after it, spaces within it, and several libraries."""
    words = list(re.finditer(r"\S+", line))[:32]
    for place, last in enumerate(words):
        if ("." in last[0] or last is words[-1]) and not re.fullmatch(r"[-+.\d]+", last[0]):
            yield from (line[first.start() : last.end()] for first in words[: place + 1])


def _paths_in(value: Any) -> Iterator[str]:
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        if isinstance(inner, str) and key in ("texture", "hdri", "file"):
            yield inner
        else:
            yield from _paths_in(inner)
