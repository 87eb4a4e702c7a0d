"""A glTF's JSON, and the buffers and buffer views that it describes."""

import json
import re
import struct
from collections.abc import Mapping
from copy import copy
from functools import cache, lru_cache
from typing import Any

from kdrender.errors import KdrenderError
from kdrender.load.assets.finder import MissingAsset
from kdrender.load.parsing.data_uri import embedded
from kdrender.load.source import Source
from kdrender.text import decoded

Json = dict[str, Any]

GROWTH = 3  # bytes of memory for each byte of the file, or of a buffer
# The bytes of memory for each of these signs in the JSON. An object may be a node, with its transforms.
_JSON_BYTES = {b"{": 1700, b"[": 100, b",": 60}
_INTEGER_KEYS = re.compile(
    "[A-Z_].*|buffer.*|byte.*|camera|children|componentType|count|index|indices|inverseBindMatrices|joints|light"
    "|material|mesh|mode|nodes|sampler|scene|skin|source|texCoord|variants"
)

_GLB_MAGIC = b"glTF"
_GLB_START = struct.Struct("<4xIII4x")  # the version, the size of the file, and the size of its JSON chunk
_CHUNK_HEADER_BYTES = 8

_TIGHTEST_MESHOPT = 1024  # bytes that one byte of a stream can stand for
_MESHOPT_GROWTH = 8  # bytes of memory for each byte that is decoded


def extension(owner: Mapping[str, Any], name: str) -> Json:
    """Return what a JSON object has for an extension, which is empty if it does not use it."""
    return dict(owner.get("extensions", {}).get(name, {}))


def _meshopt_of(view: Json) -> Json:
    return extension(view, "KHR_meshopt_compression") or extension(view, "EXT_meshopt_compression")


@lru_cache(maxsize=256)
def _holds_integers(key: str) -> bool:
    return bool(_INTEGER_KEYS.fullmatch(key))


def _as_integer_if_whole(value: Any) -> Any:
    return int(value) if type(value) is float and value.is_integer() else value


def _with_integers(fields: Json) -> Json:
    """Return a JSON object whose indices and counts are integers. Some writers give 6.0 for 6, which JSON allows."""
    for key, value in fields.items():
        if type(value) is float and _holds_integers(key):
            fields[key] = _as_integer_if_whole(value)
        elif type(value) is list and _holds_integers(key):
            fields[key] = list(map(_as_integer_if_whole, value))
    return fields


class GltfDocument:
    """A parsed glTF or GLB. Its buffers are read, and its compressed views decoded, when they are first used."""

    def __init__(self, source: Source, data: bytes) -> None:
        self.source = source
        self._binary_chunk = memoryview(b"")
        if _GLB_MAGIC.startswith(data[:4]):
            data, self._binary_chunk = self._glb_chunks(memoryview(data))
        self.json = self._parse(data)
        self._check_version()
        source.assets.spare(self._image_files())
        self._buffer = cache(self._read_buffer)
        self._decoded_view = cache(self._decode_view)

    def item(self, kind: str, index: int) -> Any:
        """Return an entry of one of the top-level lists, such as "nodes", or refuse an index that is out of range."""
        items = self.json.get(kind, [])
        if not 0 <= index < len(items):
            raise self.source.error(f"it refers to index {index} of {kind}, and has {len(items)}")
        return items[index]

    def with_json(self, changed: Json) -> "GltfDocument":
        """Return a document with other JSON, which shares the buffers that this one has read."""
        document = copy(self)
        document.json = changed
        return document

    def view(self, index: int) -> memoryview:
        """Return the bytes of a buffer view."""
        view = self.item("bufferViews", index)
        return self._decoded_view(index) if _meshopt_of(view) else self._bytes_of(view)

    def _glb_chunks(self, data: memoryview) -> tuple[bytes, memoryview]:
        """Return a GLB's JSON chunk and its binary chunk."""
        if len(data) < _GLB_START.size:
            raise self.source.truncated(f"{len(data):,} bytes of {_GLB_START.size}")
        version, file_size, json_size = _GLB_START.unpack_from(data)
        if version != 2:
            raise self._other_version()
        json_end = _GLB_START.size + json_size
        promised = max(file_size, json_end)
        if promised > len(data):
            raise self.source.truncated(f"{len(data):,} bytes of {promised:,}")
        return bytes(data[_GLB_START.size : json_end]), data[json_end + _CHUNK_HEADER_BYTES :]

    def _parse(self, text: bytes) -> Json:
        self.source.check_fits(len(text) + sum(text.count(sign) * size for sign, size in _JSON_BYTES.items()))
        try:
            return dict(json.loads(decoded(text), object_hook=_with_integers))
        except json.JSONDecodeError as error:
            place = f"line {error.lineno}, column {error.colno}"
            raise self.source.error(f"the file is truncated, or is not glTF's JSON from {place} on") from None

    def _image_files(self) -> list[str]:
        """Return the names of the images that lie in files of their own."""
        uris = [image.get("uri") for image in self.json.get("images") or () if isinstance(image, dict)]
        return [uri for uri in uris if isinstance(uri, str) and not uri.startswith("data:")]

    def _check_version(self) -> None:
        asset = self.json.get("asset", {})
        if not str(asset.get("version", "1")).startswith("2"):
            raise self._other_version()
        needed = str(asset.get("minVersion", "2.0"))
        if needed not in ("2", "2.0"):
            raise self.source.unsupported(f"it needs a reader of glTF {needed[:20]}", "export it as glTF 2.0")

    def _other_version(self) -> KdrenderError:
        return self.source.unsupported("it is not glTF version 2", "convert it, with gltf-pipeline for example")

    def _read_buffer(self, index: int) -> memoryview:
        uri = self.item("buffers", index).get("uri")
        if uri is None:
            return self._binary_chunk
        if uri.startswith("data:"):
            return memoryview(embedded(uri))
        try:
            self.source.check_fits(self.source.assets.find(uri).stat().st_size * GROWTH)
            return memoryview(self.source.assets.read(uri))
        except MissingAsset as loss:
            raise KdrenderError(f"{self.source.path}: the buffer {loss}") from None

    def _bytes_of(self, view: Json) -> memoryview:
        """Return the part of a buffer that a view, or its meshopt extension, describes."""
        start = view.get("byteOffset", 0)
        size = view["byteLength"]
        data = self._buffer(view["buffer"])[start:][:size]
        if start < 0 or len(data) != size:
            raise self.source.truncated(f"buffer {view['buffer']} is shorter than its views")
        return data

    def _decode_view(self, index: int) -> memoryview:
        from kdrender.load.formats.gltf import meshopt

        packing = _meshopt_of(self.item("bufferViews", index))
        stream = self._bytes_of(packing)
        count = packing["count"]
        stride = packing["byteStride"]
        try:
            if count * stride > _TIGHTEST_MESHOPT * len(stream):
                raise meshopt.Damaged
            self.source.check_fits(count * (_MESHOPT_GROWTH * stride))
            return meshopt.decode(stream, count, stride, packing["mode"], packing.get("filter", "NONE"))
        except meshopt.Damaged:
            raise self.source.error(f"the meshopt data of buffer view {index} is damaged") from None
