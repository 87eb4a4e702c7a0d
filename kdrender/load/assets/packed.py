"""An archive as a tree of folders. A file is unpacked only when it is asked for, since a kit has thousands."""

import gzip
import lzma
import os
import shutil
import tempfile
import unicodedata
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO, cast
from weakref import WeakKeyDictionary, finalize

from kdrender.errors import KdrenderError, Unsupported, explaining, size_text, writing_scratch
from kdrender.files import open_regular
from kdrender.inputs import signature
from kdrender.load.assets.folders import Disk, Listing, current_disk
from kdrender.load.assets.namesakes import Namesakes
from kdrender.load.formats import is_archive

MOST_UNPACKED = 8 << 30
_MOST_MEMBERS = 1 << 16
_DEEPEST_NESTING = 2  # a ZIP of downloads, each with a ZIP of its sources
_ENCRYPTED = 1  # these two are bits of a member's flags
_NAMED_IN_UTF8 = 1 << 11
_GZIP_SIGNATURE = b"\x1f\x8b"
_PIECE = 1 << 20  # bytes
# Windows writes names in the code page of its language, and does not say which. They are listed as if it were 437.
_CODE_PAGES = ("cp850", "cp852", "cp857", "cp866", "cp932", "cp936", "cp949", "cp950")

Members = dict[PurePosixPath, Callable[[], IO[bytes]]]  # each with the function that opens it


@contextmanager
def refusing_damage(archive: Path) -> Iterator[None]:
    """Turn the errors of a damaged archive into its refusal."""
    try:
        yield
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError, UnicodeError):
        cause = "the file is truncated or damaged, or is not a zip archive"
        raise KdrenderError(f"{archive}: {cause}; copy or export it again") from None
    except NotImplementedError:
        raise Unsupported.of(archive, "it is packed by a method that cannot be read; unpack it") from None


def check_unpacked_size(archive: Path, size: int) -> None:
    if size > MOST_UNPACKED:
        cause = f"it unpacks to {size_text(size)}, past the limit of {size_text(MOST_UNPACKED)}"
        raise KdrenderError(f"{archive}: {cause}; unpack it yourself, or convert it to binary PLY")


class Archive:
    """The files in a ZIP, or the one in a STEP file that gzip has packed.

    The archives in a ZIP count as its folders. Sketchfab packs a model so, and others pack its textures so.
    """

    def __init__(self, path: Path, scratch: Path | None = None) -> None:
        self.path = path
        self.members: Members = {}
        self._scratch = scratch
        self._size = 0  # of all the members, as their headers say
        self._open_files = ExitStack()
        self.close = finalize(self, self._open_files.close)
        with explaining(path, "read it", "check the path"), refusing_damage(path):
            self._add(self._open_files.enter_context(open_regular(path)), PurePosixPath(), path.name, depth=0)

    def _add(self, file: IO[bytes], folder: PurePosixPath, name: str, depth: int) -> None:
        """List the files of the archive with this name, which lies within so many others."""
        if name.lower().endswith(".stpz") and file.read(len(_GZIP_SIGNATURE)) == _GZIP_SIGNATURE:  # as FreeCAD's
            self.members[(folder / name).with_suffix(".stp")] = partial(_gunzipped, file)
            return
        names = self._add_zip(file, folder)
        if depth == _DEEPEST_NESTING:
            return
        for inner in filter(is_archive, names):
            with suppress(zipfile.BadZipFile):
                self._add(self._taken_out(inner), inner, inner.name, depth + 1)

    def _taken_out(self, name: PurePosixPath) -> IO[bytes]:
        """Return a member as a nameless file, in which seeking is quick, and strike it off the list."""
        with writing_scratch(self._scratch or tempfile.gettempdir()):
            copy = self._open_files.enter_context(tempfile.TemporaryFile(dir=self._scratch))  # noqa: SIM115
            with self.members.pop(name)() as packed:
                shutil.copyfileobj(packed, copy)
            copy.seek(0)
        return copy

    def _add_zip(self, file: IO[bytes], folder: PurePosixPath) -> Members:
        packed = zipfile.ZipFile(file)
        entries = packed.infolist()
        self._size += sum(entry.file_size for entry in entries)
        check_unpacked_size(self.path, self._size)
        if len(self.members) + len(entries) > _MOST_MEMBERS:
            raise KdrenderError(f"{self.path}: it holds more than the limit of {_MOST_MEMBERS:,} files; unpack it")
        if any(entry.header_offset < 0 for entry in entries):
            raise zipfile.BadZipFile
        if any(entry.flag_bits & _ENCRYPTED for entry in entries):
            raise Unsupported.of(self.path, "it is locked with a password; unpack it")
        added: Members = {folder / name: partial(packed.open, each) for each in entries if (name := _safe_name(each))}
        self.members |= added
        return added

    @cached_property
    def listings(self) -> dict[Path, Listing]:
        """Return the names in each folder."""
        names = defaultdict[Path, set[str]](set)
        for file in map(Path, self.members):
            for path in (file, *file.parents[:-1]):
                names[path.parent].add(path.name)
        return {folder: Listing(names[folder]) for folder in names}

    @cached_property
    def index(self) -> Namesakes:
        """Return the files that are not hidden, by their last names."""
        return Namesakes(Path(name) for name in self.members if "/." not in f"/{name}")

    @contextmanager
    def opened(self, name: PurePosixPath) -> Iterator[IO[bytes]]:
        """Open a member. Damage that is met inside the block is refused."""
        with (
            explaining(self.path, "read it", "copy it again"),
            refusing_damage(self.path),
            self.members[name]() as file,
        ):
            yield file

    def start_of(self, name: PurePosixPath, size: int) -> bytes:
        """Return a member's first bytes."""
        with self.opened(name) as file:
            return file.read(size)

    def unpack(self, name: PurePosixPath, target: Path) -> None:
        """Write a member to a new file."""
        scratch = self._scratch or target.parent
        with writing_scratch(scratch), refusing_damage(self.path), self.members[name]() as packed:
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("xb") as file:
                while piece := packed.read(_PIECE):
                    file.write(piece)
                    check_unpacked_size(self.path, file.tell())  # gzip has no header that says


def _gunzipped(file: IO[bytes]) -> IO[bytes]:
    file.seek(0)
    return cast("IO[bytes]", gzip.GzipFile(fileobj=file, mode="rb"))


_latest = WeakKeyDictionary[Disk, tuple[object, Archive]]()


def shared_archive(path: Path, scratch: Path) -> Archive:
    """Return an archive that stays open while listings are shared, or its n models would cost n squared."""
    disk = current_disk()
    state = path, signature(path), scratch
    if disk not in _latest or _latest[disk][0] != state:
        _latest[disk] = state, Archive(path, scratch)
    return _latest[disk][1]


def _safe_name(entry: zipfile.ZipInfo) -> PurePosixPath | None:
    """Return a file's path as one that stays inside the archive, or None for a folder or for macOS's litter."""
    text = entry.filename
    if not entry.flag_bits & _NAMED_IN_UTF8:
        with suppress(UnicodeError):
            text = text.encode("cp437").decode()  # macOS and Info-ZIP write UTF-8 without saying so
    text = unicodedata.normalize("NFC", text)  # as names are typed. macOS keeps accents apart from their letters
    *folders, name = text.replace("\\", "/").replace(":", "_").split("/")
    if not name.strip(". ") or name.startswith("._"):
        return None
    return PurePosixPath(*(folder for folder in folders if folder.strip(". ")), name)


class PackedFolders:
    """The `Folders` of an archive, as they would be if all of it were unpacked into `top`."""

    def __init__(self, archive: Archive | Path, top: Path) -> None:
        self._archive = archive if isinstance(archive, Archive) else Archive(archive, top.parent)
        self._top = top

    def step(self, folder: Path, name: str) -> Path:
        listing = self._archive.listings.get(folder.relative_to(self._top))
        return folder / (listing.nearest(name) if listing else name)

    def namesakes(self, folder: Path, name: str, model: Path) -> list[Path]:
        member = model.relative_to(self._top)
        found = [self._top / path for each in _as_listed(name) for path in self._archive.index.of(each, member)]
        return [path for path in found if folder in path.parents]

    def make_ready(self, path: Path) -> None:
        member = PurePosixPath(path.relative_to(self._top).as_posix())
        if member in self._archive.members and not os.path.exists(path):
            self._archive.unpack(member, path)


def _as_listed(name: str) -> set[str]:
    """Return a name, and what it becomes in the archives that Windows makes in other languages."""
    names = {name}
    if name.isascii():
        return names
    for code_page in _CODE_PAGES:
        with suppress(UnicodeError):
            names.add(name.encode(code_page).decode("cp437"))
    return names
