"""Safe handling of files: an output appears whole or not at all, and what a killed process leaves is cleared away.

An output is written as a *part file* in its target's folder, and is then renamed. The writer holds a lock on it, so a
part file that has no lock was abandoned, and `sweep` removes it.
"""

import errno
import mmap
import os
import shutil
import stat
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from weakref import WeakKeyDictionary

from kdrender.errors import KdrenderError, explaining, warn, writing_scratch

_REMEDY = "choose a folder that exists, may be written to and has room"
if sys.platform == "win32":
    _REMEDY = f"close whatever has it open, or {_REMEDY}"
_PREFIX = ".kdrender-"  # starts the name of everything that lies in a folder only while we work
_TOKEN_BYTES = 8  # of randomness in a part file's name
_UNLOCKED_SECONDS = 10  # after which a part that has no lock is taken to be abandoned
_SWEEPING_SHARE = 0.01  # the share of the time that sweeps may take in a folder that is written to again and again
_MOST_SWEPT_FOLDERS = 1000  # that are remembered
_next_sweeps: dict[Path, float] = {}  # the time at which each folder is due for a sweep

# A process that must end without unwinding needs these two, to say which file failed and to leave nothing behind.
mappings: WeakKeyDictionary[mmap.mmap, str] = WeakKeyDictionary()  # the name of each mapped file
temporaries = set[Path]()  # our part files and locks


def real(path: Path) -> Path:
    """Return an absolute path without links. `Path.resolve` would raise for a loop of links before Python 3.13."""
    return Path(os.path.realpath(path))


def identity(path: Path) -> object:
    """Return a value that is equal for all the names of one file, as on a disk that ignores letter case."""
    with suppress(OSError, ValueError):
        facts = path.stat()
        if facts.st_ino:  # some file systems number no files
            return facts.st_dev, facts.st_ino
    return os.path.normcase(real(path))


def open_regular(path: Path) -> BinaryIO:
    """Open a file for reading, and refuse all but an ordinary one, since opening a named pipe would wait for ever."""
    if path.exists() and not path.is_file():
        raise KdrenderError(f"{path}: it is a folder, a pipe or a device; name an ordinary file")
    return path.open("rb")


def _warn_of_unlisted(error: OSError) -> None:
    warn(f"{error.filename}: this folder is left out, since it cannot be listed ({error.strerror})")


def files_below(
    folder: Path, suffixes: tuple[str, ...], on_error: Callable[[OSError], None] = _warn_of_unlisted
) -> list[Path]:
    """Return the files with these suffixes at any depth, sorted by path. Our own scratch folders are passed over."""
    found = []
    for root, folders, names in os.walk(folder, onerror=on_error):
        folders[:] = [name for name in folders if not name.startswith(_PREFIX)]
        for name in names:
            if name.lower().endswith(suffixes) and not name.startswith("._"):  # macOS leaves those beside each file
                found.append(Path(root, name))
    return sorted(found, key=lambda path: os.path.normcase(path).split(os.sep))  # noqa: PTH206 (for speed)


def allow_many_files() -> None:
    """Raise this process's limit on open files as far as it goes, since each mapped tile of a survey holds one."""
    if sys.platform != "win32":
        import resource

        with suppress(ValueError, OSError):
            _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))


def mapped(file: BinaryIO, name: object) -> mmap.mmap:
    """Return a read-only mapping of a whole file. `name` is for the message if the file is cut short while in use."""
    mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    mappings[mapping] = str(name)
    return mapping


def advise(mapping: mmap.mmap, advice: str, start: int, end: int) -> None:
    """Tell the system how a range of a mapping will be read, if it takes the advice that has this name in `mmap`."""
    if hasattr(mmap, advice):
        first_page = start - start % mmap.PAGESIZE
        with suppress(OSError):
            mapping.madvise(getattr(mmap, advice), first_page, end - first_page)


def try_lock(file: BinaryIO) -> bool | None:
    """Lock a file until it closes. Return False if another has the lock, and None if there are no locks here."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    except OSError:
        return None
    return True


@contextmanager
def lock_beside(target: Path) -> Iterator[None]:
    """Hold the one lock on a file's name, or raise BlockingIOError. The system frees it if this process is killed.

    The lock's own file is deleted at the end, so whoever gets a lock must see that its file still has that name.
    `filelock` is not used, since it cannot safely delete its file, which would then stay in the user's folder.
    """
    target = real(target)
    path = target.with_name(f"{_PREFIX}{zlib.crc32(os.fsencode(target.name)):08x}.lock")
    while True:
        with path.open("a+b") as file:
            is_ours = try_lock(file)
            if is_ours is False:
                raise BlockingIOError
            if not _has_name(file, path):
                continue
            temporaries.add(path)
            try:
                if is_ours is None:
                    raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))
                yield
            finally:
                temporaries.discard(path)
                if sys.platform == "win32":  # Windows deletes no file that we, or the next holder, have open
                    file.close()
                with suppress(OSError):
                    path.unlink()
            return


def _has_name(file: BinaryIO, path: Path) -> bool:
    """Tell whether a path still leads to an open file."""
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    return False


def _part_name() -> str:
    return f"{_PREFIX}{os.urandom(_TOKEN_BYTES).hex()}.part"


@contextmanager
def part_file(folder: Path) -> Iterator[BinaryIO]:
    """Yield a new file in a folder, which is deleted at the end unless the block has closed and renamed it.

    Its lock tells `sweep` that its process lives. `tempfile` is not used, since only their owner may read its files.
    """
    with ExitStack() as stack:
        while True:
            path = folder / _part_name()
            temporaries.add(path)
            stack.callback(temporaries.discard, path)
            stack.callback(path.unlink, missing_ok=True)
            file = stack.enter_context(path.open("x+b"))
            if sys.platform == "win32":  # Windows deletes no open file, so none needs a lock
                break
            was_swept = try_lock(file) is False or not path.exists()  # between its creation and its lock
            if not was_swept:
                stack.callback(os.close, os.dup(file.fileno()))  # the copy keeps the lock once the file is closed
                break
        yield file


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield the real path of a new folder, which is deleted at the end with all that it holds.

    A part file in it tells `sweep` that its process lives.
    """
    folder = real(parent) / _part_name()
    with ExitStack() as stack:
        with writing_scratch(parent):
            folder.mkdir(0o700)
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            stack.enter_context(part_file(folder))
        yield folder


def sweep(folder: Path, now: bool = False) -> None:
    """Remove the part files and the scratch folders of processes that were killed.

    Listing a large folder is slow, so one that was swept a moment ago is skipped, unless `now` is set.
    """
    start = time.monotonic()
    if not now and start < _next_sweeps.get(folder, start):
        return
    with suppress(OSError):
        for path in _parts_in(folder):
            with suppress(OSError):
                _remove_if_abandoned(path)
    if len(_next_sweeps) > _MOST_SWEPT_FOLDERS:
        _next_sweeps.clear()
    seconds = time.monotonic() - start
    _next_sweeps[folder] = start + seconds / _SWEEPING_SHARE


def _parts_in(folder: Path) -> list[Path]:
    return list(folder.glob(f"{_PREFIX}*.part"))


def _remove_if_abandoned(path: Path) -> None:
    """Remove a part file or a scratch folder, unless its process lives."""
    # A live folder has no lock for a moment after it is made. On Windows, so has a file before it is renamed.
    is_old = time.time() - path.stat().st_mtime > _UNLOCKED_SECONDS
    if path.is_dir():
        parts = _parts_in(path)
        for part in filter(os.path.isfile, parts):
            _remove_if_abandoned(part)
        if (parts or is_old) and not _parts_in(path):
            shutil.rmtree(path)  # it refuses to follow a link
    elif sys.platform == "win32":
        if is_old:
            path.unlink()
    elif path.is_file():
        with path.open("r+b") as file:
            if try_lock(file):
                path.unlink()


def _folder_of(target: Path) -> Path:
    """Return the real folder of an output, and refuse a name that belongs to anything but a file."""
    if not target.name or (target.exists() and not target.is_file()):
        raise KdrenderError(f"{target}: is a folder or a device; give the output a file's name")
    return real(target).parent


def nearest_folder(target: Path) -> Path:
    """Return the deepest folder on the way to `target` that exists."""
    return next(folder for folder in target.absolute().parents if os.path.lexists(folder))


def check_writable(target: Path, making_folders: bool = False) -> None:
    """Raise an error if an output cannot be written, so that the user learns it before the work.

    With `making_folders`, its folder need not exist yet.
    """
    with explaining(target, "write it", _REMEDY):
        folder = _folder_of(target)
        if not making_folders and not folder.exists():
            raise KdrenderError(f"{target}: cannot write it, since its folder does not exist; make that folder first")
        trial_folder = nearest_folder(real(target)) if making_folders else folder
        with part_file(trial_folder):
            sweep(folder)


def make_folders(target: Path) -> Path:
    """Make the folders on the way to an output, and return the output's path."""
    with explaining(target, "write it", _REMEDY):
        target.parent.mkdir(parents=True, exist_ok=True)
    return target


@contextmanager
def replacing(target: Path) -> Iterator[BinaryIO]:
    """Yield a new file that takes `target`'s place and its permissions, once the block ends well.

    Readers of the old one are not disturbed.
    """
    with explaining(target, "write it", _REMEDY):
        folder = _folder_of(target)
        with part_file(folder) as file:
            sweep(folder)
            with suppress(OSError):  # so that nobody may read the new content who may not read the old
                Path(file.name).chmod(target.stat().st_mode | stat.S_IRUSR | stat.S_IWUSR)
            yield file
            file.close()
            with suppress(OSError):
                shutil.copymode(target, file.name)
            Path(file.name).replace(real(target))


def duplicate(file: BinaryIO) -> BinaryIO:
    """Return a second handle for reading a file, which outlives the first and whatever happens to the name."""
    file.flush()
    return os.fdopen(os.dup(file.fileno()), "rb")
