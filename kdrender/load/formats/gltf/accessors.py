"""A glTF's JSON and the arrays behind it. trimesh decodes the accessors; what it would lose is read from the JSON."""

import base64
import io
import json
import struct
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray
from trimesh.exchange.gltf import load_gltf

from kdrender.errors import KdrenderError
from kdrender.load.finder import MissingAsset
from kdrender.load.source import Source
from kdrender.load.text import decoded

_GROWTH = 3
_JSON_BYTES = {b"{": 1700, b"[": 100, b",": 60}  # an object may be a node, with its transforms
_IMPLIED_BYTES = 8  # for each number, since most are converted or posed
_MOST_IMPLIED = 1 << 28  # elements of an accessor that has no data of its own


class Document:
    def __init__(self, source: Source) -> None:
        self._source, data, binary = source, source.whole(_GROWTH), memoryview(b"")
        if b"glTF".startswith(data[:4]):
            data, binary = self._chunks(memoryview(data))
        source.check_fits(len(data) + sum(data.count(sign) * size for sign, size in _JSON_BYTES.items()))
        try:
            self.json: dict[str, Any] = dict(json.loads(decoded(data)))
        except json.JSONDecodeError as error:
            raise source.error(f"the file is truncated, or is not glTF's JSON ({error})") from None
        if not str(self.json.get("asset", {}).get("version", "1")).startswith("2"):
            raise self._old_version()
        self._binary, self.buffer, self._accessors = binary, cache(self._buffer), dict[int, NDArray[Any]]()

    def _old_version(self) -> KdrenderError:
        return self._source.error("it is not glTF version 2", "convert it, with gltf-pipeline for example")

    def _chunks(self, data: memoryview) -> tuple[bytes, memoryview]:
        version, size, length = struct.unpack_from("<III", data, 4) if len(data) >= 20 else (2, 20, 0)
        if version != 2:
            raise self._old_version()
        if max(size, 20 + length) > len(data):
            raise self._source.truncated(f"{len(data):,} bytes of {max(size, 20 + length):,}")
        return bytes(data[20 : 20 + length]), data[28 + length :]

    def item(self, kind: str, index: int) -> Any:
        items = self.json.get(kind, [])
        if not 0 <= index < len(items):
            raise self._source.error(f"it refers to index {index} of {kind}, and has {len(items)}")
        return items[index]

    def _buffer(self, index: int) -> memoryview:
        uri = self.item("buffers", index).get("uri")
        if uri is None:
            return self._binary
        try:
            if uri.startswith("data:"):
                return memoryview(embedded(uri))
            self._source.check_fits(self._source.assets.find(uri).stat().st_size * _GROWTH)
            return memoryview(self._source.assets.read(uri))
        except MissingAsset as loss:
            raise KdrenderError(f"{self._source.path}: the buffer {loss}") from None

    def view(self, index: int) -> memoryview:
        view = self.item("bufferViews", index)
        data = self.buffer(view["buffer"])[view.get("byteOffset", 0) :][: view["byteLength"]]
        if len(data) != view["byteLength"]:
            raise self._source.truncated(f"buffer {view['buffer']} is shorter than its views")
        return data

    def _decoded(self, accessor: dict[str, Any]) -> NDArray[Any]:
        """Given as a point cloud's positions, an accessor comes back as it was stored."""
        data = self.view(accessor["bufferView"])
        self._source.check_fits(len(data))
        stride = self.item("bufferViews", accessor["bufferView"]).get("byteStride")
        alone = {
            "buffers": [{"uri": "data"}],
            "bufferViews": [{"buffer": 0, "byteLength": len(data)} | ({"byteStride": stride} if stride else {})],
            "accessors": [accessor | {"bufferView": 0}],
            "meshes": [{"primitives": [{"mode": 0, "attributes": {"POSITION": 0}}]}],
        }
        try:
            loaded = load_gltf(io.BytesIO(json.dumps(alone).encode()), {"data": data}, skip_materials=True)
            (points,) = loaded["geometry"].values()
        except (AssertionError, ValueError):
            detail = f"an accessor promises {accessor['count']:,} elements that its view lacks"
            raise self._source.truncated(detail) from None
        return np.asarray(points["vertices"]).reshape(accessor["count"], -1)

    def accessor(self, index: int, stored: NDArray[Any] | None = None) -> NDArray[Any]:
        """One row an element. `stored` holds the elements, if Draco has decoded them."""
        if stored is not None:
            return self._completed(self.item("accessors", index), stored)
        if index not in self._accessors:  # many primitives may share one
            self._accessors[index] = self._completed(self.item("accessors", index), None)
        return self._accessors[index]

    def _completed(self, accessor: dict[str, Any], stored: NDArray[Any] | None) -> NDArray[Any]:
        if stored is None and accessor["count"] and "bufferView" in accessor:
            stored = self._decoded(accessor)
        elif stored is None:
            shape = accessor["type"]
            width = 1 if shape == "SCALAR" else int(shape[-1]) ** (2 if shape.startswith("MAT") else 1)
            if accessor["count"] > _MOST_IMPLIED:
                raise self._source.error(
                    f"an accessor with no data has {accessor['count']:,} elements, past the limit of {_MOST_IMPLIED:,}"
                )
            self._source.check_fits(accessor["count"] * (width * _IMPLIED_BYTES + 16))
            stored = np.zeros((accessor["count"], width), np.float32)
        if sparse := accessor.get("sparse"):
            rows = self._decoded(sparse["indices"] | {"count": sparse["count"], "type": "SCALAR"})[:, 0]
            values = self._decoded(accessor | {"byteOffset": 0} | sparse["values"] | {"count": sparse["count"]})
            self._source.check_indices(rows, len(stored))
            stored = stored.astype(values.dtype)
            stored[rows] = values
        if accessor.get("normalized") and stored.dtype.kind in "iu":
            return np.asarray(np.maximum(stored / np.float32(np.iinfo(stored.dtype).max), -1))
        return stored

    def attributes(self, primitive: dict[str, Any]) -> tuple[Callable[[str], NDArray[Any] | None], NDArray[Any] | None]:
        """A primitive's attributes by name, and its indices."""
        named, packed = primitive["attributes"], dict[str, NDArray[Any]]()
        if draco := extension(primitive, "KHR_draco_mesh_compression"):
            import DracoPy

            try:
                mesh = DracoPy.decode(bytes(self.view(draco["bufferView"])))
            except (DracoPy.FileTypeException, DracoPy.EncodingFailedException, ValueError):
                raise self._source.error("its Draco data is damaged") from None
            packed = {
                name: np.asarray(mesh.get_attribute_by_unique_id(key)["data"])
                for name, key in draco["attributes"].items()
            }
            indices = np.asarray(mesh.faces).reshape(-1) if hasattr(mesh, "faces") else None
        else:
            indices = self.accessor(primitive["indices"]).reshape(-1) if "indices" in primitive else None
        return lambda name: self.accessor(named[name], packed.get(name)) if name in named else None, indices


def extension(owner: Mapping[str, Any], name: str) -> dict[str, Any]:
    return dict(owner.get("extensions", {}).get(name, {}))


def embedded(uri: str) -> bytes:
    return base64.b64decode(unquote(uri.partition(",")[2]) + "==")
