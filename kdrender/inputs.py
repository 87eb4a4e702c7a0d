"""A record of what a piece of work reads and looks for, so that outputs can spare it and notice when it changes."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from kdrender.errors import KdrenderError
from kdrender.files import identity, real

NOTHING = "nothing"  # what is found under a name that does not exist

Signature = tuple[int, int, int, int]  # a file's inode and size, and the times of its last write and its last change


class NameSearch(NamedTuple):
    """A name that was tried in a folder."""

    path: Path
    is_loose: bool = False  # any name would have done that has the same folded name
    is_deep: bool = False  # its last name is a key of `Namesakes`, which was tried at any depth below the folder


class NamedMap(NamedTuple):
    """An image as a model names it. Nothing has been looked at, since the name may lead anywhere."""

    name: str
    beside: Path  # the file that gave the name


@dataclass
class Inputs:
    """What a piece of work has read and looked for. Each is recorded as it stood when it was first met."""

    files: dict[Path, Signature | None] = field(default_factory=dict)
    searches: dict[NameSearch, str] = field(default_factory=dict)  # with what `found_at` said of each
    circumstances: set[str] = field(default_factory=set)  # what else the result depends on, such as a missing extra
    named: set[NamedMap] = field(default_factory=set)  # whether they are read or not

    def outside(self, folder: Path) -> "Inputs":
        """Return the inputs that do not lie in a folder, which is given by its real path."""
        return Inputs(
            {path: facts for path, facts in self.files.items() if not path.is_relative_to(folder)},
            {search: found for search, found in self.searches.items() if not search.path.is_relative_to(folder)},
            self.circumstances,
            self.named,
        )


_records: ContextVar[tuple[Inputs, ...]] = ContextVar("records", default=())


@contextmanager
def recording() -> Iterator[Inputs]:
    """Yield a record that collects the block's inputs. A record that is already open gets them too."""
    inputs = Inputs()
    token = _records.set((*_records.get(), inputs))
    try:
        yield inputs
    finally:
        _records.reset(token)


def note(inputs: Inputs) -> None:
    """Add some inputs to every record that is open."""
    for record in _records.get():
        for path, facts in inputs.files.items():
            record.files.setdefault(path, facts)
        for search, found in inputs.searches.items():
            record.searches.setdefault(search, found)
        record.circumstances |= inputs.circumstances
        record.named |= inputs.named


def note_input(path: Path) -> Path:
    """Record a file that is about to be read, and return it."""
    note(Inputs(files={path: signature(path)}))
    return path


def note_search(path: Path, is_loose: bool = False) -> None:
    """Record that a name was tried, and what it led to."""
    note(Inputs(searches={NameSearch(path, is_loose): found_at(path)}))


def note_circumstance(circumstance: str) -> None:
    """Record something that the result depends on, and that no path shows."""
    note(Inputs(circumstances={circumstance}))


def signature(path: Path | str) -> Signature | None:
    """Return numbers that differ once a file has been written to or replaced, or None if it is not there."""
    try:
        facts = os.stat(path)  # noqa: PTH116 (it may be text)
    except (OSError, ValueError):
        return None
    return facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns


def found_at(path: Path) -> str:
    """Return a text that says what kind of thing has this name, and where it leads if it is a link."""
    if not os.path.lexists(path):
        return NOTHING
    if path.is_symlink():
        return f"link to {way_to(real(path), real(path.parent))}"
    return "folder" if os.path.isdir(path) else "file"


def way_to(path: Path | str, folder: Path | str) -> str:
    """Return the relative path from a folder, with forward slashes. On another drive, that is the whole path."""
    try:
        return os.path.relpath(path, folder).replace(os.sep, "/")
    except ValueError:
        return Path(path).as_posix()


def folded(name: str) -> str:
    """Return the folded name, which is the same for all spellings that differ in letter case or in Unicode form."""
    return unicodedata.normalize("NFC", name).lower()


def destroying_input(output: Path) -> KdrenderError:
    """Return the error for an output that would replace an input."""
    return KdrenderError(
        f"{output}: writing it would destroy the input or one of its assets; choose another name for the output"
    )


def check_spared(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse an output that would replace an input: `cow.png` may well be the texture of `cow.obj`."""
    by_identity = {identity(output): output for output in outputs}
    if not by_identity:
        return  # without looking at the inputs, which may be thousands
    for path in inputs:
        if output := by_identity.get(identity(path)):
            raise destroying_input(output)
