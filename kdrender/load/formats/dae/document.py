"""Finds a COLLADA file's elements by their URLs, which may lead to other files, and reads the numbers in them."""

import io
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from kdrender.errors import KdrenderError
from kdrender.load.assets.finder import MissingAsset
from kdrender.load.parsing.xml import Element, parse_xml, tag_of
from kdrender.load.source import Source
from kdrender.text import MICROSOFT_NAN

_GROWTH = 15  # bytes of memory for each byte of the file
_SHAPES = ("visual_scene", "node", "geometry", "controller")


class _File(NamedTuple):
    """One parsed file."""

    path: Path
    # The tag is part of the key, since exporters do give one id to elements of two kinds.
    by_tag_and_id: dict[tuple[str, str], Element]


def root_of(element: Element) -> Element:
    """Return the root of the file that an element lies in."""
    return element.getroottree().getroot()


class ColladaDocument:
    """A parsed COLLADA file, with the other files that it refers to. Those are read when they are first needed."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._files: dict[Element, _File] = {}  # by their roots
        self._roots: dict[Path, Element] = {}
        self.has_one_unit = True  # and one up axis, in all that has been read
        self.root = self._add_file(source.path.resolve(), source.whole(_GROWTH), "its XML")
        if tag_of(self.root) != "COLLADA":
            raise source.mistaken_for("COLLADA")

    def _add_file(self, path: Path, data: bytes, called: str) -> Element:
        """Parse a file, and return its root."""
        self.source.check_xml_fits([data], _GROWTH)
        root = parse_xml(self.source, io.BytesIO(data.lstrip()), called)
        by_tag_and_id: dict[tuple[str, str], Element] = {}
        for element in root.xpath("//*[@id]"):
            by_tag_and_id.setdefault((tag_of(element), element.get("id")), element)
        if self._files or len(root.findall(".//{*}asset")) > 1:
            self.has_one_unit = False
        self._files[root] = _File(path, by_tag_and_id)
        self._roots[path] = root
        origins = root.iterfind(".//{*}image/{*}init_from")
        images = [(origin.findtext("{*}ref") or origin.text or "").strip() for origin in origins]
        self.source.assets.spare([name for name in images if not name.startswith("data:")], path)
        return root

    def path_of(self, element: Element) -> Path | None:
        """Return the path of the file that an element lies in, or None if that is the model's own."""
        root = root_of(element)
        return None if root is self.root else self._files[root].path

    def find(self, tag: str, url: str | None, owner: Element) -> Element:
        """Return the element with this tag that a URL or a bare id in `owner` names, or None."""
        try:
            return self._resolve(tag, url, owner)
        except MissingAsset:
            return None

    def target(self, tag: str, owner: Element, attribute: str = "url") -> Element:
        """Return the element that an attribute of `owner` names. If there is none, warn and return None.

        A shape that cannot be had is refused, since the picture would lack it.
        """
        url = owner.get(attribute, "")
        try:
            found = self._resolve(tag, url, owner)
        except MissingAsset as loss:
            cause = f"the {tag} on {self.line_of(owner)} lies in another file, and {loss}"
            if tag in _SHAPES:
                raise KdrenderError(f"{self.source.path}: {cause}") from None
            self.source.warn_once(cause)
            return None
        if found is None:
            cause = f"the {tag} {url[:60]} on {self.line_of(owner)} is not defined"
            if tag in _SHAPES:
                raise self.source.error(cause)
            self.source.warn_once(f"{cause}, so it is left out")
        return found

    def source_of(self, input_element: Element) -> Element:
        """Return the source that an input names, or None. Those near it come first, since meshes may repeat ids."""
        name = input_element.get("source", "").removeprefix("#")
        for source in input_element.getparent().getparent().iterfind("{*}source"):
            if source.get("id") == name:
                return source
        return self.find("source", name, input_element)

    def _resolve(self, tag: str, url: str | None, owner: Element) -> Element:
        """Return what `find` does, or raise MissingAsset if it lies in a file that cannot be had."""
        name = (url or "").strip()
        file = self._files[root_of(owner)]
        file_name, hash_sign, fragment = name.partition("#")
        if hash_sign and (tag, name) not in file.by_tag_and_id:  # a bare id may have that sign in it
            name = fragment
            if unquote(file_name).removeprefix("./") not in ("", file.path.name):
                file = self._other_file(file_name, self.path_of(owner))
        if (tag, name) not in file.by_tag_and_id:
            name = unquote(name)
        return file.by_tag_and_id.get((tag, name))

    def _other_file(self, name: str, beside: Path | None) -> _File:
        path = self.source.assets.find(name, beside)
        if path not in self._roots:
            self.source.check_fits(path.stat().st_size)
            self._add_file(path, self.source.assets.read(name, beside), path.name)
        return self._files[self._roots[path]]

    def line_of(self, element: Element) -> str:
        """Return the words by which a message says where an element is."""
        path = self.path_of(element)
        return f"line {element.sourceline} of {path.name}" if path else f"line {element.sourceline}"

    def error(self, element: Element, cause: str) -> KdrenderError:
        """Return a refusal that names an element and its line."""
        return self.source.error(f"the {tag_of(element)} on {self.line_of(element)} {cause}")

    def numbers(self, element: Element, count: int | None = None) -> NDArray[Any]:
        """Return the real numbers in an element's text. If `count` is given, there must be that many."""
        values = self._parsed(element, np.float64)
        if count is not None and len(values) != count:
            raise self.error(element, f"has {len(values):,} numbers, and not {count}")
        return values

    def integers(self, element: Element) -> NDArray[np.int64]:
        """Return the integers in an element's text."""
        return self._parsed(element, np.int64)

    def integer(self, element: Element, attribute: str, default: int) -> int:
        """Return the value of an attribute, which must be a whole number from 0 up."""
        text = element.get(attribute, str(default)).strip()
        if not text.isdecimal():
            raise self.error(element, f"has no whole number for its {attribute}")
        return int(text)

    def _parsed(self, element: Element, dtype: Any) -> NDArray[Any]:
        text = (element.text or "").strip()
        text = text.replace(",", ".")  # spaces part the numbers, so a comma can only be a decimal one
        if "#" in text or "(" in text:  # an array may be huge, and this is far quicker than the pattern
            text = MICROSOFT_NAN.sub("nan", text)
        try:
            return np.fromstring(text, dtype, sep=" ")
        except ValueError:
            raise self.error(element, "holds something other than numbers") from None
