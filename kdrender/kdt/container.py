"""The header, the sections and the directory. `docs/kdt-format.md` is their specification."""

import os
import struct
import zlib
from collections.abc import Callable
from functools import reduce
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.errors import KdrenderError
from kdrender.files import mapped

MAGIC = b"\x89KDT\r\n\x1a\n"  # as in PNG: a transfer in text mode breaks it
VERSION = 2  # the newest. A file has the lowest that holds its scene
ALIGNMENT = 64

_HEADER = struct.Struct("<8sIIQQI24x")  # magic, version, sections, directory's offset, file's size, directory's CRC
_ENTRY = struct.Struct("<16sQQI28x")
_PIECE = 1 << 24


class Section(NamedTuple):
    name: str
    offset: int
    size: int
    crc: int  # of the section and its padding

    @property
    def end(self) -> int:
        return self.offset + self.size + -self.size % ALIGNMENT


def damaged(name: str, cause: str) -> KdrenderError:
    return KdrenderError(f"{name}: the file is damaged ({cause}); build it again, or copy it again")


class Writer:
    """Sections go straight to the file, in the order given."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._sections = file, list[Section]()
        self.position = file.write(bytes(ALIGNMENT))

    def add(self, name: str, *parts: NDArray[Any] | bytes, crc: int | None = None) -> int:
        """Returns the section's offset. Its checksum, with the padding, may be known already."""
        data = [p if isinstance(p, bytes) else np.ascontiguousarray(p).reshape(-1).view(np.uint8).data for p in parts]
        size = sum(map(self._file.write, data))
        self._file.write(padding := bytes(-size % ALIGNMENT))
        if crc is None:
            crc = reduce(lambda so_far, part: zlib.crc32(part, so_far), [*data, padding], 0)
        section = Section(name, self.position, size, crc)
        self._sections.append(section)
        self.position = section.end
        return section.offset

    def finish(self, version: int = 1) -> None:
        directory = b"".join(_ENTRY.pack(name.encode(), *rest) for name, *rest in self._sections)
        size = self.position + self._file.write(directory)
        header = _HEADER.pack(MAGIC, version, len(self._sections), self.position, size, zlib.crc32(directory))
        self._file.seek(0)
        self._file.write(header + struct.pack("<I", zlib.crc32(header)))
        self._file.flush()


class Container:
    """A mapped file whose header and directory are sound. Nothing else has been read."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self.name, self.size = name, os.fstat(file.fileno()).st_size
        if self.size == 0:
            raise KdrenderError(f"{name}: the file is empty; make a .kdt with `kdrender build`")
        self.mapping = mapped(file, name)
        self.bytes = np.frombuffer(self.mapping, np.uint8)
        self.version, start = self._read_header()
        entries = _ENTRY.iter_unpack(self.mapping[start:])
        self.sections = [Section(label.rstrip(b"\0").decode("latin-1"), *rest) for label, *rest in entries]
        if any(s.offset % ALIGNMENT or s.offset < ALIGNMENT or s.end > start for s in self.sections):
            raise damaged(name, "a section lies outside it")

    def _read_header(self) -> tuple[int, int]:
        name, header = self.name, self.mapping[:ALIGNMENT]
        if not MAGIC.startswith(header[: len(MAGIC)]):
            raise KdrenderError(f"{name}: this is not a .kdt file; make one from a mesh with `kdrender build`")
        if len(header) < ALIGNMENT:
            raise damaged(name, "it is truncated inside its header")
        _, version, count, start, size, crc = _HEADER.unpack_from(header)
        if version > VERSION:
            raise KdrenderError(
                f"{name}: format version {version} is newer than this kdrender's {VERSION}; upgrade kdrender"
            )
        if struct.pack("<I", zlib.crc32(header[:-4])) != header[-4:]:
            raise damaged(name, "its header fails its checksum")
        if size != self.size:
            raise damaged(
                name, f"it is {'truncated' if self.size < size else 'too long'}: {self.size:,} bytes of {size:,}"
            )
        if count == 0 or start + count * _ENTRY.size != size or zlib.crc32(self.bytes[start:].data) != crc:
            raise damaged(name, "its directory fails its checksum")
        return version, start

    def section(self, name: str, dtype: Any = np.uint8) -> NDArray[Any]:
        """A view into the mapping. A section that is absent is empty."""
        found = next((s for s in self.sections if s.name == name), Section(name, 0, 0, 0))
        if found.size % np.dtype(dtype).itemsize:
            raise damaged(self.name, f"its {name} section has a wrong size")
        return np.frombuffer(self.mapping, dtype, found.size // np.dtype(dtype).itemsize, found.offset)

    def verify(self, sections: list[Section], advance: Callable[[int], object] = lambda _: None) -> None:
        for section in sections:
            crc = 0
            for start in range(section.offset, section.end, _PIECE):
                piece = self.bytes[start : min(start + _PIECE, section.end)]
                crc = zlib.crc32(piece.data, crc)
                advance(len(piece))
            if crc != section.crc:
                raise damaged(self.name, f"the {section.name} section at byte {section.offset:,} fails its checksum")
