"""What a model is made from, in a form that a later run can check without reading the model.

A mark may hold no path, so it holds a *trail* for each asset: the hashes of the names on the way from the model's
folder. Following one takes only the folders' listings. Names that a reader tried in vain have trails too, so a texture
that turns up later is noticed.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

from kdrender.digests import digest, file_digest, has_stamp, put_stamp
from kdrender.errors import KdrenderError
from kdrender.files import real
from kdrender.inputs import NOTHING, Inputs, Signature, folded, found_at, signature, way_to
from kdrender.marks import BLANK, LONGEST_TRAILS, Mark

_READ, _TRIED = "r", "t"  # the first letter of a trail
_STEPS, _TRAILS = "-", "."  # what parts them
_LOOSE = "/"  # goes before a folded name, since no name has it
_KEPT_LISTINGS = 1024

File = tuple[Path | str, Signature | None]


@dataclass(frozen=True)
class Provenance:
    """A model's file and its assets, as they stood at one moment."""

    files: dict[str, File]  # by their trails. The model's own is empty
    findings: dict[str, str] = field(default_factory=dict)  # of the names that were tried, by their trails
    asset_root: str | None = None  # from the model's folder
    circumstances: tuple[str, ...] = ()

    @cached_property
    def trails(self) -> str:
        """Return them as a mark holds them. Where they would not do, only reading the model finds its assets."""
        text = _TRAILS.join(sorted(filter(None, [*self.files, *self.findings])))
        return BLANK.trails if self.circumstances or len(text) > LONGEST_TRAILS else text

    @cached_property
    def digest(self) -> str:
        return self._digest_with([(trail, content_of(*file)) for trail, file in self.files.items()])

    def _digest_with(self, files: Iterable[tuple[str, object]]) -> str:
        has_assets = len(self.files) > 1 or self.findings
        return digest(sorted(files), sorted(self.findings.items()), has_assets and self.asset_root, self.circumstances)

    @property
    def _state(self) -> str:
        return self._digest_with((trail, facts) for trail, (_, facts) in self.files.items())

    def stamp(self, output: Path) -> None:
        put_stamp(output, "model", self.digest, self._state)

    def matches(self, mark: Mark, output: Path) -> bool:
        """Tell whether an output's mark has this digest. Files that were not touched since are not read."""
        if has_stamp(output, "model", mark.model, self._state):
            return True
        if mark.model != self.digest:
            return False
        self.stamp(output)
        return True


@lru_cache(maxsize=4096)  # for the textures and the environment maps that models share
def content_of(path: Path | str, facts: Signature | None) -> str:
    """Return the digest of a file that had this signature. If it has changed since, no other digest is the same."""
    content = "unreadable"
    with suppress(OSError, ValueError, KdrenderError):
        content = file_digest(Path(path))
    return content if signature(path) == facts else os.urandom(16).hex()


def provenance_of(model: Path, inputs: Inputs, asset_root: str | None) -> Provenance:
    """Describe a model by what was recorded as it was read."""
    folder = real(model.parent)

    def names_to(path: Path) -> list[str]:
        """A scene file's own spelling is kept, since its links and its `..` are followed as it is read."""
        if path.is_relative_to(model.parent) and path.is_absolute() == model.is_absolute() and path != real(path):
            return list(path.relative_to(model.parent).parts)
        return way_to(real(path.parent) / path.name, folder).split("/")

    files: dict[str, File] = {"": (model, inputs.files[model])}
    for path, facts in inputs.files.items():
        if (names := names_to(path)) != [model.name]:
            files[_READ + _steps(names)] = path, facts
    findings = {}
    for (path, is_loose), found in inputs.searches.items():
        *folders, name = way_to(path, folder).split("/")
        steps = _steps([*folders, _LOOSE + folded(name) if is_loose else name])
        if found != "file" or _READ + steps not in files:
            findings[_TRIED + steps] = found
    return Provenance(files, findings, _root_from(model, asset_root), tuple(sorted(inputs.circumstances)))


class Tracker:
    """Follows trails. It keeps the folders' listings, so it serves for one pass over the models."""

    def __init__(self, asset_root: str | None) -> None:
        self._asset_root = asset_root
        self._names_in = lru_cache(_KEPT_LISTINGS)(_names_by_step)

    def follow(self, model: Path, trails: str) -> Provenance | None:
        """Describe a model by what these trails lead to today, or return None if they are not known."""
        if trails == BLANK.trails:
            return None
        files: dict[str, File] = {"": (model, signature(model))}
        findings = {}
        folder = os.path.dirname(model)
        for trail in filter(None, trails.split(_TRAILS)):
            path = self._end_of(trail[1:], folder)
            if trail[0] == _TRIED:
                findings[trail] = found_at(Path(path)) if path else NOTHING
            elif path:
                files[trail] = path, signature(path)
            else:
                return None
        return Provenance(files, findings, _root_from(model, self._asset_root))

    def _end_of(self, steps: str, path: str) -> str | None:
        for step in steps.split(_STEPS):
            name = self._names_in(path, False).get(step) or self._names_in(path, True).get(step)
            if name is None:
                return None
            path = os.path.join(path, name)
        return path


def _root_from(model: Path, asset_root: str | None) -> str | None:
    return asset_root and way_to(real(Path(asset_root)), real(model.parent))


@lru_cache(maxsize=4096)  # the folders of a dataset often have the same names in them
def _step(name: str) -> str:
    return hashlib.blake2s(name.encode(errors="surrogatepass"), digest_size=6).hexdigest()


def _steps(names: list[str]) -> str:
    return _STEPS.join(map(_step, names))


def _names_by_step(folder: str, loosely: bool) -> dict[str, str]:
    names = [".."]
    with suppress(OSError):
        names += os.listdir(folder or ".")
    return {_step(_LOOSE + folded(name) if loosely else name): name for name in names}
