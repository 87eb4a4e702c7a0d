"""A model's file, with the limits that it is read under and the ways in which it can be refused."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.errors import KdrenderError, TooLittleMemory, Unsupported, size_text, warn
from kdrender.files import mapped
from kdrender.load.animation.clips import Playback
from kdrender.load.assets.finder import MissingAsset
from kdrender.load.assets.named import Assets
from kdrender.load.parsing.intensity import IntensityScale
from kdrender.load.radii import Radii
from kdrender.load.values.scalars import Scalars
from kdrender.memory import Budget
from kdrender.options import BuildOptions
from kdrender.shapes.primitive import KINDS, POINT
from kdrender.text import line_of, read_bytes

_BAD_NUMBER = r"(?m)^[^#\n]*?(?<!\S)([-+]?\d+,\d+)"  # one with a decimal comma, outside a comment
_MOST_PASSED_OVER = 12  # names. A file with more is not what its ending says
_FEW = {"lines": 4, "bytes": 1024}  # past a header's counts, as in a signature.
_WORTH_MAPPING = 1 << 18  # bytes
# What libxml2 takes for an element and for an attribute, each with a text.
_ELEMENT_BYTES = 280
_ATTRIBUTE_BYTES = 250


class Source:
    """What a reader is given: one file, the way to its assets, the memory budget and the options for reading it."""

    def __init__(
        self, path: Path, assets: Assets, budget: Budget, scratch: Path, radii: Radii, options: BuildOptions
    ) -> None:
        self.path = path
        self.assets = assets
        self.budget = budget
        self.scratch = scratch
        self.radii = radii
        self.options = options
        self.variant = options.variant
        self.plate = options.plate
        self.tolerance = options.tolerance
        self.keeps_uvs = False  # a mesh is to have them even if no material reads them
        self.intensity_scales = defaultdict[str, IntensityScale](IntensityScale)  # by format. Tiles share them

        # The reader fills these in, so that a variant, a plate or a class that no file has can be refused.
        self.variants: list[str] = []
        self.plates = 1
        self.classes: dict[str, set[int]] = {}  # of the points in each scan
        self.scalars = Scalars()
        self.playback = Playback()

        self._warned: set[str] = set()
        self._passed_over: set[tuple[str, str]] = set()

    def error(self, cause: str, remedy: str = "export it again") -> KdrenderError:
        """Return the error for a file that is faulty."""
        return KdrenderError(f"{self.path}: {cause}; {remedy}")

    def unsupported(self, cause: str, remedy: str) -> Unsupported:
        """Return the error for a file that may be sound, but uses something that we cannot read."""
        return Unsupported.of(self.path, f"{cause}; {remedy}")

    def undrawable(self, shape: str, line: int | None = None) -> Unsupported:
        """Return the error for a surface or a solid that we cannot draw, and that the picture would lack."""
        if line:
            shape += f" on line {line}"
        return self.unsupported(f"its {shape} cannot be drawn", "export it as a mesh")

    def unplayable(self, cause: str, remedy: str = "export it as a GLB") -> Unsupported:
        """Return the error for an animation that was asked for, and that we cannot play."""
        return self.unsupported(f"its animation cannot be played, since {cause}", remedy)

    def truncated(self, detail: str) -> KdrenderError:
        return self.error(f"the file is truncated ({detail})", "copy or export it again")

    def mistaken_for(self, kind: str) -> KdrenderError:
        return self.error(f"it does not start as a {kind} file does", "check that its ending suits its format")

    def decimal_comma(self, line: object, number: str = "") -> KdrenderError:
        cause = f"line {line} has a decimal comma"
        if number:
            cause += f" in {number}"
        return self.error(cause, "export it again with decimal points")

    def needed_asset(self, name: str) -> bytes:
        """Return the bytes of an asset without which the model must be refused."""
        try:
            return self.assets.read(name)
        except MissingAsset as loss:
            cause, _, remedy = str(loss).rpartition("; ")
            raise self.error(cause, remedy) from None

    @property
    def wants_points(self) -> bool:
        """Tell whether the user has asked for points, by giving them a radius."""
        return self.radii.asks_for(POINT)

    def drawn(self, present: Iterable[int], has_triangles: bool) -> list[int]:
        """Return which of the `present` kinds, points or lines, are to be read."""
        return self.radii.drawn(present, has_triangles)

    @contextmanager
    def sparing_triangles(self, kind: int, has_triangles: bool) -> Iterator[None]:
        """Turn a fault in a file's points or lines into a warning, if it has triangles and nobody asked for more."""
        try:
            yield
        except KdrenderError as error:
            if not has_triangles or self.radii.asks_for(kind) or isinstance(error, TooLittleMemory):
                raise
            cause = str(error).removeprefix(f"{self.path}: ")
            self.warn_once(f"{KINDS[kind]} are left out, since {cause}")

    def warn_once(self, loss: str) -> None:
        if loss not in self._warned:
            self._warned.add(loss)
            warn(f"{self.path}: {loss}")

    def is_news(self, kind: str, name: str) -> bool:
        """Tell whether `pass_over` would warn of this, so that a reader can save itself finding the line."""
        return (kind, name) not in self._passed_over and len(self._passed_over) < _MOST_PASSED_OVER

    def pass_over(self, kind: str, name: str, line: int | None = None) -> None:
        """Tell of something that a reader does not understand, once for each name."""
        if self.is_news(kind, name):
            self._passed_over.add((kind, name))
            what = f"the {kind} {name[:60]}"
            if line:
                what += f" on line {line}"
            warn(f"{self.path}: {what} is ignored, so the picture may differ from what was meant")

    def check_surplus(self, surplus: int, unit: str) -> None:
        """Warn of data past what a header promises, or refuse so much that the picture would lack a part."""
        cause = f"{surplus:,} {unit} follow its last element"
        if surplus > _FEW[unit]:
            raise self.error(f"{cause}, so its header's counts are wrong", "correct them, or export it again")
        self.warn_once(f"{cause}, and are ignored; its header may be wrong")

    def check_indices(self, indices: NDArray[Any], count: int) -> None:
        """Refuse an index that is not below `count`. Indices here count from 0, whatever the file does."""
        if indices.size and not 0 <= indices.min() <= indices.max() < count:
            raise self.error(f"it has an index out of range (there are {count:,} to choose from)")

    def check_fits(self, size: float) -> None:
        """Refuse the file if the budget has no room for so many more bytes."""
        advice = "convert it to OBJ, binary PLY or binary STL, which are streamed"
        self.budget.reserve(self.path, f"this format, which loads whole in about {size_text(size)}", size, advice)

    def whole(self, growth: float) -> bytes:
        """Return the file's bytes, if the budget has room for `growth` times as many while it loads."""
        self.check_fits(self.path.stat().st_size * growth)
        return read_bytes(self.path)

    def check_xml_fits(self, pieces: Iterable[bytes], growth: float) -> None:
        """Refuse XML whose tree the budget cannot hold.

        A tree's size goes by its elements and attributes, of which a few bytes can hold many.
        """
        size = 0
        overhead = 0
        for piece in pieces:
            elements = piece.count(b"<") - piece.count(b"</")
            attributes = piece.count(b"=")
            size += len(piece)
            overhead += elements * _ELEMENT_BYTES + attributes * _ATTRIBUTE_BYTES
        self.check_fits(max(size * growth, size + overhead))

    def mapped(self) -> NDArray[np.uint8]:
        """Return the file's bytes. A small one is not worth the descriptor that a mapping would keep open."""
        with self.path.open("rb") as file:
            if self.path.stat().st_size < _WORTH_MAPPING:
                return self.kept(file.read())
            return np.frombuffer(mapped(file, self.path), np.uint8)

    def kept(self, data: bytes) -> NDArray[np.uint8]:
        """Return some of the model's bytes as an array, which is on disk once many tiles have filled the memory."""
        if data and self.budget.used > self.budget.limit / 3:
            return self.assets.textures.shelf.put(len(data), [data])
        return np.frombuffer(data, np.uint8)

    def check_commas(self, text: str, first_line: int = 1) -> None:
        """Refuse text in which a number has a decimal comma. It starts on the file's line `first_line`."""
        if "," not in text:
            return
        if found := re.search(_BAD_NUMBER, text):
            line = first_line - 1 + line_of(text, found.end())
            raise self.decimal_comma(line, found[1])
