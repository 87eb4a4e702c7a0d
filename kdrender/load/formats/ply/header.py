"""PLY's header, which declares the file's tables.

PLY calls a table an element, and a column a property. A property holds one number for each record, or a list of them.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.load.source import Source

_TYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
}
_TYPES |= {np.dtype(code).name: code for code in (*_TYPES.values(), "i8", "u8", "f2")}  # names such as uint8
_BYTE_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_HARMLESS = ("ply", "obj_info", "created")  # an old Blender writes the last without "comment" before it
_MOST_RECORDS = (1 << 62) - 1


class Property(NamedTuple):
    """The type of a property's numbers and, if it is a list, the type of its length."""

    dtype: np.dtype[Any]
    length_dtype: np.dtype[Any] | None = None

    @property
    def is_list(self) -> bool:
        return self.length_dtype is not None


class Column(NamedTuple):
    """One property of some records: all its numbers in a row, and how many of them belong to each record."""

    values: NDArray[Any]
    sizes: NDArray[np.int64]


Columns = dict[str, Column]  # by the names of their properties


def records_of(arrays: dict[str, NDArray[Any]]) -> NDArray[Any]:
    """Return a structured array with a field for each of some equally long arrays."""
    layout = [(name, values.dtype) for name, values in arrays.items()]
    return np.rec.fromarrays(list(arrays.values()), layout).view(np.ndarray)


def _no_chunks(names: Iterable[str]) -> Iterator[Columns]:
    return iter(())


@dataclass
class PlyElement:
    """A table of `count` records. Once the data is located, either `records` or `chunks` gives access to it."""

    count: int
    properties: dict[str, Property] = field(default_factory=dict)
    records: NDArray[Any] | None = None  # a structured array in the mapped file, if it is binary and has no lists
    chunks: Callable[[Iterable[str]], Iterator[Columns]] = _no_chunks  # yields the named columns, some rows at a time

    def spelling(self, spellings: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
        """Return the first of these sets of names that the element has in full, or an empty tuple."""
        for names in spellings:
            if all(name in self.properties for name in names):
                return names
        return ()

    def integer_lists(self) -> tuple[str, ...]:
        """Return the names of the properties that are lists of whole numbers."""
        return tuple(name for name, each in self.properties.items() if each.is_list and each.dtype.kind in "iu")

    def scalar_names(self) -> list[str]:
        """Return the names of the properties that are no lists."""
        return [name for name, declared in self.properties.items() if not declared.is_list]

    def scalars(self) -> NDArray[Any]:
        """Return a structured array of all the records, without the properties that are lists."""
        if self.records is not None:
            return self.records
        names = self.scalar_names()
        chunks = list(self.chunks(names))
        return records_of({name: np.concatenate([chunk[name].values for chunk in chunks]) for name in names})


class Ply(NamedTuple):
    """A file's elements, by name and in the order of their data, and the comments of its header."""

    elements: dict[str, PlyElement]
    comments: list[str]

    def element(self, name: str) -> PlyElement:
        """Return the element of this name, or an empty one if the file has none."""
        return self.elements.get(name, PlyElement(0))


def parse_header(source: Source, text: str) -> Ply:
    """Return the elements that a header declares, which have no data yet."""
    if not text.lstrip().lower().startswith("ply"):
        raise source.mistaken_for("PLY")
    ply = Ply({}, [])
    byte_order = "="
    element = PlyElement(0)  # takes any properties that come before the first element

    def dtype_of(name: str) -> np.dtype[Any]:
        return np.dtype(byte_order + _TYPES[name])

    for number, line in enumerate(text.split("\n"), 1):
        try:
            match line.split():
                case ["format", name, *_]:
                    byte_order = _BYTE_ORDERS[name]
                case ["element", name, count] if 0 <= int(count) <= _MOST_RECORDS:
                    element = PlyElement(int(count))
                    ply.elements[name] = element
                case ["property", "list", length_type, item_type, name]:
                    element.properties[name] = Property(dtype_of(item_type), dtype_of(length_type))
                case ["property", item_type, name]:
                    element.properties[name] = Property(dtype_of(item_type))
                case ["property" | "element", *_]:
                    raise ValueError
                case ["comment", *_]:
                    ply.comments.append(line.strip().removeprefix("comment").strip())
                case ["end_header"]:
                    return ply
                case [keyword, *_] if keyword.lower() not in _HARMLESS:
                    source.pass_over("keyword", keyword, number)
        except (KeyError, ValueError):
            raise source.error(f"line {number} of its header is malformed: {line.strip()[:40]}") from None
    raise source.truncated("its header has no end")
