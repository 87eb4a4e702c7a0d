"""Finds the files that a model names, however they are misspelt, and reads nothing outside the allowed folders."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from itertools import product
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from kdrender.errors import KdrenderError, warn
from kdrender.files import note_input
from kdrender.image.read import TooLarge, read_texture
from kdrender.memory import Budget
from kdrender.scene.look import Bitmap


class Lost(Exception):
    """The cause and the remedy, without the model's name."""


class Assets:
    def __init__(self, model: Path, root: str | None, budget: Budget) -> None:
        self._model, self.folder, self._budget = model, model.parent.resolve(), budget
        if root and not Path(root).is_dir():
            raise KdrenderError(f"{root}: there is no such folder; check --asset-root")
        self._allowed = [self.folder, *([Path(root).resolve()] if root else [])]
        self._bitmaps: dict[object, Bitmap | None] = {}
        self._listing = cache(_listing)

    def _inside(self, path: Path) -> bool:
        return any(path.is_relative_to(folder) for folder in self._allowed)

    def find(self, name: str, beside: Path | None = None) -> Path:
        """A path from another machine is tried by ever shorter tails. `beside` is the file that gave the name."""
        folders, outside = list(dict.fromkeys([*([beside.parent] if beside else []), *self._allowed])), False
        for spelling in dict.fromkeys((name, name.strip("\"' "), unquote(name))):
            path = PurePosixPath(re.sub("^file://|\0", "", spelling.replace("\\", "/")))
            parts = path.parts[-32:]
            tails = [parts[k:] for k in range(len(parts))] + [("textures", path.name)]
            for tail, folder in product(tails, folders):
                found = self._follow(folder, tail)
                if not self._inside(found):
                    outside |= ".." in tail or os.path.lexists(folder.joinpath(*tail))
                elif os.path.isfile(found):
                    return found
        if outside:
            raise Lost(f"{name} lies outside the model's folder; name a folder that holds both with --asset-root")
        if re.match(r"(?!file)\w\w+://", name):
            raise Lost(f"{name} is on the network, which is never read; download it to the model's folder")
        raise Lost(f"{name} is missing; put it in the model's folder")

    def _follow(self, path: Path, parts: Iterable[str]) -> Path:
        for part in parts:
            if self._inside(path) and not os.path.lexists(path / part):
                pattern = re.compile(re.escape(_folded(part)).replace("\ufffd", "."))  # bytes of another encoding
                part = next((name for folded, name in self._listing(path) if pattern.fullmatch(folded)), part)
            path = Path(os.path.realpath(path / part))
        return path

    def read(self, name: str, beside: Path | None = None) -> bytes:
        try:
            return note_input(self.find(name, beside)).read_bytes()
        except OSError as error:
            raise Lost(f"{name} cannot be read ({error.strerror}); check its permissions") from error

    def bitmap(self, name: str, beside: Path | None = None, data: Callable[[], bytes] | None = None) -> Bitmap | None:
        """From a file, or from the `data` that a model holds. One that is lost gets one warning."""
        key: object = name
        with suppress(Lost):
            key = key if data else self.find(name, beside)
        if key not in self._bitmaps:
            self._bitmaps[key] = None
            reserve = partial(self._budget.reserve, self._model, f"the texture {name}", alternative="scale it down")
            try:
                self._bitmaps[key] = Bitmap.of(read_texture(data() if data else self.read(name, beside), reserve))
            except Lost as loss:
                warn(f"{self._model}: the texture {loss}")
            except TooLarge as error:
                raise KdrenderError(
                    f"{self._model}: the texture {name} is too large ({error}); scale it down"
                ) from None
            except ValueError as error:
                warn(f"{self._model}: the texture {name} is left out, since {error}; save it again as a PNG")
        return self._bitmaps[key]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def _listing(folder: Path) -> list[tuple[str, str]]:
    try:
        return [(_folded(path.name), path.name) for path in sorted(folder.iterdir())]
    except OSError:
        return []
