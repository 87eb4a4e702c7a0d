"""The mark that every output carries, by which a later run knows it for ours and knows what it shows.

It is one line of text, in the file's metadata or else in a record beside it. `docs/your-files.md` gives its fields.
Editors copy metadata, so a mark holds its file's size and checksum, and counts only while those are right.
"""

import os
import re
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from kdrender.digests import digest, file_digest, has_stamp, put_stamp
from kdrender.errors import KdrenderError
from kdrender.files import open_regular, replacing

KEY = "kdrender"  # the mark's key in the metadata, where a format has keys
LONGEST_TRAILS = 4096  # characters
UNMARKED = "writing it would destroy a file that does not have kdrender's mark, or was edited"

_OPENING = b"kdrender mark 1, size "
_SEAL = "{size:014}, crc {crc:08x}"  # its length is fixed, so it can be filled in once the file is written
_TEXT = re.compile(
    _OPENING + rb"(?P<size>\d+), crc (?P<crc>[0-9a-f]+), "
    rb"input (?P<input>\w*), kind (?P<kind>\w*), model (?P<model>\w*), recipe (?P<recipe>\w*), "
    rb"trails (?P<trails>[\w.?-]*);"
)
_WINDOW = 2 * LONGEST_TRAILS  # bytes in which a mark is looked for
_PIECE = 1 << 20  # bytes that are read at a time
_LONGEST_NAME = 240  # bytes, which leave room for what a record's name adds
_PNG = b"\x89PNG"
_PNG_CHUNK = b"tEXt" + KEY.encode() + b"\0"
_PNG_CRC_BYTES = 4
# How a whole PNG, JPEG or GIF ends, by how it starts.
_ENDINGS = {_PNG: b"IEND\xaeB`\x82", b"\xff\xd8\xff": b"\xff\xd9", b"GIF8": b"\0;"}


class Mark(NamedTuple):
    """What an output was made from, as hashes. The blank mark says only that a file is ours to replace."""

    input: str = ""  # the way from the output to its input, without the input's extension
    kind: str = ""  # that extension
    model: str = ""  # the content of the input and of its assets
    recipe: str = ""  # the release, and the options that this file depends on
    trails: str = "?"  # where the assets lie, as `batch/provenance.py` writes that

    def text(self, size: int = 0) -> str:
        """Return the mark's line, with a checksum of 0. `replacing_with_mark` fills in the size and the checksum."""
        seal = _SEAL.format(size=size, crc=0)
        fields = ", ".join(f"{name} {value}" for name, value in self._asdict().items())
        return f"{_OPENING.decode()}{seal}, {fields};"


BLANK = Mark()


def input_digest(way: str, stem: str) -> str:
    """Return a mark's `input`, for the way from the output's folder to the input's, and the input's name."""
    return digest(way, stem)[:16]


@contextmanager
def replacing_with_mark(target: Path) -> Iterator[BinaryIO]:
    """Yield a file as `replacing` does. The block puts a mark's text in its metadata, and the mark is then sealed."""
    with replacing(target) as file:
        yield file
        _seal(file)


def _seal(file: BinaryIO) -> None:
    """Write a finished file's size and checksum into its mark."""
    size = file.seek(0, os.SEEK_END)
    place, text = _find(file, size)
    crc = _checksum(file, place, text)
    sealed = _OPENING + _SEAL.format(size=size, crc=crc).encode()
    text = sealed + text[len(sealed) :]
    file.seek(0)
    if file.read(len(_PNG)) == _PNG:  # the chunk's own checksum follows its text
        text += zlib.crc32(_PNG_CHUNK + text).to_bytes(_PNG_CRC_BYTES, "big")
    file.seek(place)
    file.write(text)


@contextmanager
def replacing_with_record(target: Path, mark: Mark) -> Iterator[BinaryIO]:
    """Yield a file as `replacing` does, for a format with no metadata. A record beside it holds its digest and mark.

    Two files cannot be replaced at once, so until both are, the record speaks for the old file and for the new.
    """
    earlier = _record_lines(target)
    with replacing(target) as file:
        yield file
        file.flush()
        content = file_digest(Path(file.name))
        line = f"{content} {mark.text(file.tell())}\n".encode()
        _write_record(target, [line, *earlier])
    if earlier:
        _write_record(target, [line])
    with suppress(OSError):
        put_stamp(target, "content", content, target.stat().st_mtime_ns)


def read_mark(path: Path, thoroughly: bool = False) -> Mark | None:
    """Return a file's mark, or None if the file is not ours as it stands.

    The blank mark is returned where there is nothing to lose: for a missing file, for an empty one such as a power cut
    leaves, and for one of ours that is cut short. `thoroughly` reads it all, to find an edit that has kept its size.
    """
    try:
        facts = path.stat()
    except (OSError, ValueError):
        return BLANK
    if not facts.st_size or not stat.S_ISREG(facts.st_mode):  # nothing is ever written over a folder or a device
        return BLANK
    with suppress(OSError, KdrenderError), path.open("rb", buffering=0) as file:
        place, text = _find(file, facts.st_size)
        if not text:
            return _recorded_mark(path, facts, thoroughly)
        found = _parsed(text)
        if not found:
            return None
        marked_size = int(found["size"])
        if facts.st_size < marked_size and _lacks_its_ending(file, facts.st_size):
            return BLANK
        if facts.st_size != marked_size:
            return None
        if thoroughly and _checksum(file, place, text) != int(found["crc"], 16):
            return None
        return _mark_in(found)
    return None


def _checksum(file: BinaryIO, place: int, text: bytes) -> int:
    """Return the CRC of a file without its mark and the four bytes after it, which in a PNG depend on the mark."""
    file.seek(0)
    crc = 0
    for start in range(0, place, _PIECE):
        crc = zlib.crc32(file.read(min(place - start, _PIECE)), crc)
    file.seek(place + len(text) + _PNG_CRC_BYTES)
    while piece := file.read(_PIECE):
        crc = zlib.crc32(piece, crc)
    return crc


def _find(file: BinaryIO, size: int) -> tuple[int, bytes]:
    """Return the position and the bytes of a file's mark, which are empty if it has none.

    Only the file's start is searched, and the end of its metadata.
    """
    place = 0
    file.seek(place)
    window = file.read(_WINDOW)
    if _OPENING not in window and size > _WINDOW:
        place = max(_end_of_metadata(window, size) - _WINDOW, 0)
        file.seek(place)
        window = file.read(_WINDOW)
    start = window.find(_OPENING)
    if start < 0:
        return 0, b""
    end = window.find(b";", start) + 1
    return place + start, window[start:end]


def _end_of_metadata(start: bytes, size: int) -> int:
    """Return the position at which a file's metadata ends, given the file's first bytes and its size.

    A WebP has its metadata last. In our MP4s it ends the second box, after an index of any length.
    """
    if start[4:8] != b"ftyp":
        return size
    second_box = int.from_bytes(start[:4], "big")  # each box starts with its own length
    return second_box + int.from_bytes(start[second_box : second_box + 4], "big")


def _parsed(text: bytes) -> re.Match[bytes] | None:
    return _TEXT.match(text.replace(b"\xff", b""))  # a GIF has that byte between the pieces of its comment


def _mark_in(found: re.Match[bytes]) -> Mark:
    return Mark._make(map(bytes.decode, found.group(*Mark._fields)))


def _lacks_its_ending(file: BinaryIO, size: int) -> bool:
    """Tell whether a file is a PNG, a JPEG or a GIF that was cut short."""
    file.seek(0)
    start = file.read(4)
    file.seek(max(size - _WINDOW, 0))
    end = file.read()
    return any(start.startswith(opening) and ending not in end for opening, ending in _ENDINGS.items())


def _record_of(path: Path) -> Path:
    """Return the path of the hidden record beside a file."""
    name = path.name if len(os.fsencode(path.name)) <= _LONGEST_NAME else digest(path.name)
    return path.with_name(f".{name}.kdrender")


def _record_lines(path: Path) -> list[bytes]:
    with suppress(OSError, KdrenderError), open_regular(_record_of(path)) as record:
        return record.readlines()
    return []


def _write_record(path: Path, lines: list[bytes]) -> None:
    with replacing(_record_of(path)) as record:
        record.writelines(lines)


def _recorded_mark(path: Path, facts: os.stat_result, thoroughly: bool) -> Mark | None:
    """Return the mark from the line of a file's record that has the file's digest, or None if no line has."""
    for line in _record_lines(path):
        content, _, text = line.decode(errors="replace").partition(" ")
        found = _parsed(text.encode())
        if not found or int(found["size"]) != facts.st_size:
            continue
        if not thoroughly and has_stamp(path, "content", content, facts.st_mtime_ns):
            return _mark_in(found)
        if file_digest(path) == content:
            put_stamp(path, "content", content, facts.st_mtime_ns)
            return _mark_in(found)
    return None
