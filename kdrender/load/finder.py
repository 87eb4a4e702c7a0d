"""Finds the files that a model names, however they are misspelt, and looks nowhere outside the allowed folders."""

import os
import re
import unicodedata
from collections import defaultdict
from functools import cache, reduce
from itertools import product
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from kdrender.errors import KdrenderError

_UNKNOWN = "\ufffd"  # stands for a byte of another encoding


class MissingAsset(Exception):
    """The cause and the remedy, without the model's name."""


def spellings(name: str) -> list[PurePosixPath]:
    texts = dict.fromkeys((name, name.strip("\"' "), unquote(name)))
    return [PurePosixPath(re.sub("^file://|[\0\ud800-\udfff]", "", text.replace("\\", "/"))) for text in texts]


class Finder:
    def __init__(self, folder: Path, root: str | None) -> None:
        if root and not Path(root).is_dir():
            raise KdrenderError(f"{root}: there is no such folder; check --asset-root")
        self._allowed = [folder.resolve(), *([Path(root).resolve()] if root else [])]
        self._listing, self._step, self._inside = cache(_Listing), cache(self._new_step), cache(self._is_inside)

    def _is_inside(self, path: Path) -> bool:
        return any(path.is_relative_to(folder) for folder in self._allowed)

    def find(self, name: str, beside: Path | None = None) -> Path:
        """A path from another machine is tried by ever shorter tails. `beside` is the file that gave the name."""
        folders, outside = list(dict.fromkeys([*([beside.parent] if beside else []), *self._allowed])), False
        for path in spellings(name):
            parts = path.parts[-32:]
            tails = [parts[k:] for k in range(len(parts))] + [("textures", path.name)]
            for tail, folder in product(tails, folders):
                found = reduce(self._step, tail, folder)
                if not self._inside(found):
                    outside |= ".." in tail or os.path.lexists(folder.joinpath(*tail))
                elif os.path.isfile(found):
                    return found
                elif os.path.exists(found) and not os.path.isdir(found):
                    raise MissingAsset(f"{name} is a pipe or a device, which is never read; put an ordinary file there")
        if outside:
            raise MissingAsset(
                f"{name} lies outside the model's folder; name a folder that holds both with --asset-root"
            )
        if re.match(r"(?!file)\w\w+://", name):
            raise MissingAsset(f"{name} is on the network, which is never read; download it to the model's folder")
        raise MissingAsset(f"{name} is missing; put it in the model's folder")

    def _new_step(self, folder: Path, part: str) -> Path:
        if self._inside(folder) and not os.path.lexists(folder / part):
            part = self._listing(folder).nearest(part)
        path = folder / part
        return Path(os.path.realpath(path)) if part == ".." or os.path.lexists(path) else path


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def _outline(folded: str) -> str:
    return re.sub(r"[^\0-\x7f]", _UNKNOWN, folded)


class _Listing:
    """A folder's names, by their ASCII letters, so that a look-up does not go through them all."""

    def __init__(self, folder: Path) -> None:
        self._names = defaultdict[str, list[str]](list)
        try:
            for name in sorted(path.name for path in folder.iterdir()):
                self._names[_outline(_folded(name))].append(name)
        except OSError:
            pass

    def nearest(self, wanted: str) -> str:
        folded = _folded(wanted)
        for name in self._names.get(_outline(folded), ()):
            if all(ours in (theirs, _UNKNOWN) for ours, theirs in zip(folded, _folded(name), strict=True)):
                return name
        return wanted
