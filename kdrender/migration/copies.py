"""The migrated copies of older files, which are kept in a folder that only their user may read.

A copy is named after its original's content, and gets that name only once it is whole. So reading one needs no lock,
and a migration that was killed leaves only a part file, which the next one sweeps away.
"""

import errno
import logging
import os
import shlex
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from kdrender.digests import digest, tree_digest
from kdrender.errors import KdrenderError, explaining, printable, size_text, writing_scratch
from kdrender.files import duplicate, lock_beside, part_file, sweep
from kdrender.kdt.container import VERSION
from kdrender.migration.older import OlderScene
from kdrender.options import BuildOptions
from kdrender.scene.mapped import MappedScene
from kdrender.version import __version__

if TYPE_CHECKING:
    from kdrender.migration.transcoding import Migration

MOST_BYTES = 20 << 30  # of the copies in one folder
_SUFFIX = ".migrated"  # and not .kdt, so that no search for models finds a copy
_DIGESTED_END = 4 << 20  # bytes at each end of the original. Its directory has the checksums of the rest
_PAUSE = 0.05  # seconds between two tries for a lock


def migrated_copy(older: OlderScene, options: BuildOptions) -> MappedScene:
    """Return the copy of an older file in the current version. It is made unless it is there already."""
    older.check_unchanged()
    folder = _private_folder(options.tmp_dir)
    if folder is None:
        return _nameless_copy(older, options)
    path = folder / _name_of_copy(older)
    if copy := _found_copy(older, path):
        return copy
    if not os.access(folder, os.W_OK):
        return _nameless_copy(older, options)
    with explaining(folder, f"write a copy of {older.name} there", _remedy(older)), _locked(older, path):
        return _found_copy(older, path) or _new_copy(older, options, path)


def places_of_copies(older: OlderScene, tmp_dir: str | None) -> set[Path]:
    """Return the paths at which an older file may have a copy: in the usual folder, and in that of `tmp_dir`."""
    return {_folder_of_copies(parent) / _name_of_copy(older) for parent in (None, tmp_dir)}


def _name_of_copy(older: OlderScene) -> str:
    return digest(tree_digest(older.file, _DIGESTED_END), VERSION, __version__) + _SUFFIX


def _folder_of_copies(tmp_dir: str | None) -> Path:
    parent = Path(tmp_dir or os.environ.get("KDRENDER_MIGRATION_DIR") or platformdirs.user_cache_dir())
    user = "" if sys.platform == "win32" else f"-{os.geteuid()}"
    return parent / f"kdrender-migrated{user}"


def _private_folder(tmp_dir: str | None) -> Path | None:
    """Make the folder for copies, and return it. Return None if there can be none that is this user's alone."""
    folder = _folder_of_copies(tmp_dir)
    try:
        folder.mkdir(0o700, parents=not tmp_dir, exist_ok=True)
        facts = folder.lstat()
    except OSError:
        return None
    if sys.platform == "win32":  # which has no such owners and modes, and where a user's own folders are private
        return folder
    is_private = facts.st_uid == os.geteuid() and not facts.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    return folder if is_private else None


def _open_copy(older: OlderScene, path: Path) -> MappedScene:
    """Return a copy under its original's name. Its container keeps its own, so its damage is not blamed on that."""
    copy = MappedScene.open(path)
    copy.name = older.name
    return copy


def _found_copy(older: OlderScene, path: Path) -> MappedScene | None:
    """Return the copy at a path, and note that it was used. One that is damaged counts as missing."""
    try:
        copy = _open_copy(older, path)
    except KdrenderError:
        return None
    with suppress(OSError):  # its time of modification stays, or those who have it open would check it again
        os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))
    return copy


@contextmanager
def _locked(older: OlderScene, path: Path) -> Iterator[None]:
    """Hold the lock on a copy's name, once whoever has it has finished or died."""
    with ExitStack() as stack:
        has_waited = False
        while not _try_lock(stack, path):
            if not has_waited:
                _notify(f"{older.name}: waiting for another process that is migrating it")
            has_waited = True
            time.sleep(_PAUSE)
        yield


def _try_lock(stack: ExitStack, path: Path) -> bool:
    try:
        stack.enter_context(lock_beside(path))
    except BlockingIOError:
        return False
    except OSError as error:
        if error.errno != errno.ENOLCK:  # on a disk with no locks, two may do the work, and either's copy will do
            raise
    return True


def _new_copy(older: OlderScene, options: BuildOptions, path: Path) -> MappedScene:
    folder = path.parent
    migration = _migration_of(older, options)
    size = migration.size
    if size > MOST_BYTES and not options.tmp_dir:
        cause = f"migrating it takes about {size_text(size)}, and the cache holds at most {size_text(MOST_BYTES)}"
        raise KdrenderError(f"{older.name}: {cause}; {_remedy(older)}")
    sweep(folder, now=True)
    copies = _copies_in(folder)
    check_room(older, size, folder, _remedy(older), freeable=sum(copies.values()))
    _evict(copies, keeping=min(MOST_BYTES, _free_bytes(folder) + sum(copies.values())) - size)

    _notify_of_migration(older, f"a copy in {folder}")
    with part_file(folder) as file:
        migration.write(file, folder)
        file.close()
        Path(file.name).replace(path)
    copy = _open_copy(older, path)
    copy.integrity.trust()

    others = _copies_in(folder)  # the size was a guess, and other processes may have added theirs
    others.pop(path, None)
    _evict(others, keeping=MOST_BYTES - copy.container.size)
    return copy


def _nameless_copy(older: OlderScene, options: BuildOptions) -> MappedScene:
    """Return a copy that lasts only for as long as it is open."""
    scratch = Path(options.tmp_dir or tempfile.gettempdir())
    migration = _migration_of(older, options)
    with writing_scratch(scratch), tempfile.TemporaryFile(dir=scratch) as nameless:
        check_room(older, migration.size, scratch, _remedy(older))
        _notify_of_migration(older, "a copy that is lost after this run, since no private folder can keep it")
        migration.write(nameless, scratch)
        copy = MappedScene(duplicate(nameless), older.name)
    copy.integrity.trust()
    return copy


def _migration_of(older: OlderScene, options: BuildOptions) -> "Migration":
    """Return a migration on the CPU, so that a copy does not depend on who made it."""
    from kdrender.migration.transcoding import Migration

    return Migration(older, BuildOptions(workers=options.workers, max_memory=options.max_memory))


def _copies_in(folder: Path) -> dict[Path, int]:
    """Return the size of each copy in a folder, from the one that was used longest ago."""
    found = []
    for path in folder.glob(f"*{_SUFFIX}"):
        with suppress(OSError):
            facts = path.stat()
            found.append((facts.st_atime_ns, path, facts.st_size))
    return {path: size for _, path, size in sorted(found)}


def _evict(copies: dict[Path, int], keeping: int) -> None:
    """Delete the first of some copies, until at most so many bytes are left. Whoever has one open can go on with it."""
    left = sum(copies.values())
    for path, size in copies.items():
        if left <= keeping:
            return
        with suppress(OSError):  # Windows deletes no open file
            path.unlink(missing_ok=True)
            left -= size


def _free_bytes(folder: Path) -> int:
    return shutil.disk_usage(folder).free


def check_room(older: OlderScene, size: int, folder: Path, remedy: str, freeable: int = 0) -> None:
    """Refuse a migration of `size` bytes for which a folder lacks room, even once `freeable` bytes are deleted."""
    free = _free_bytes(folder) + freeable
    if size > free:
        cause = f"migrating it takes about {size_text(size)} of disk in {folder}, where {size_text(free)} is free"
        raise KdrenderError(f"{older.name}: {cause}; {remedy}")


def _command(older: OlderScene) -> str:
    name = f'"{older.name}"' if sys.platform == "win32" else shlex.quote(older.name)
    return f"`kdrender build {name} -o new.kdt`"


def _remedy(older: OlderScene) -> str:
    return f"give a --tmp-dir with that much room, or convert it with {_command(older)}"


def _notify_of_migration(older: OlderScene, destination: str) -> None:
    doing = f"migrating it from format {older.container.version} to {destination}"
    _notify(f"{older.name}: {doing}; {_command(older)} converts it for good, and -o may name the same file")


def _notify(message: str) -> None:
    logging.getLogger("kdrender").info(printable(message))
