"""A glTF material's textures."""

import math
from typing import Any

from kdrender.description.material import Bitmap, TextureRef
from kdrender.load.formats.gltf.accessors import Document, embedded, extension
from kdrender.load.source import Source

_WRAPS = {33071: "clamp", 33648: "mirror"}
_NEAREST = 9728


class Maps:
    """Those of one material, by slot."""

    def __init__(self, source: Source, document: Document) -> None:
        self._source, self._document = source, document
        self.found: dict[str, TextureRef] = {}
        self.uv_sets: list[int] = []  # which of the file's are the material's first and second

    def add(self, slot: str, info: dict[str, Any] | None, channel: int, levels: tuple[float, float] = (0, 1)) -> bool:
        """Returns whether there was a texture to add."""
        if not info:
            return False
        texture, placing = self._document.item("textures", info["index"]), extension(info, "KHR_texture_transform")
        index = extension(texture, "EXT_texture_webp").get("source", texture.get("source"))
        index = extension(texture, "KHR_texture_basisu").get("source") if index is None else index
        if index is None or not (bitmap := self._bitmap(index)):
            return False
        if (uv_set := placing.get("texCoord", info.get("texCoord", 0))) not in self.uv_sets:
            if len(self.uv_sets) == 2:
                self._source.warn_once("a texture on a material's third UV set is left out")
                return False
            self.uv_sets.append(uv_set)
        sampler = self._document.item("samplers", texture["sampler"]) if "sampler" in texture else {}
        (left, top), (across, down) = placing.get("offset", (0, 0)), placing.get("scale", (1, 1))
        turn = placing.get("rotation", 0)
        cosine, sine = math.cos(turn), math.sin(turn)
        transform = cosine * across, sine * down, float(left), -sine * across, cosine * down, float(top)
        wrap = _WRAPS.get(sampler.get("wrapS", 0), "repeat"), _WRAPS.get(sampler.get("wrapT", 0), "repeat")
        nearest = sampler.get("magFilter") == _NEAREST
        self.found[slot] = TextureRef(bitmap, channel, self.uv_sets.index(uv_set), transform, wrap, nearest, levels)
        return True

    def _bitmap(self, index: int) -> Bitmap | None:
        image = self._document.item("images", index)
        if not image.get("uri", "data:").startswith("data:"):
            return self._source.assets.bitmap(image["uri"])

        def data() -> bytes:
            return embedded(image["uri"]) if "uri" in image else bytes(self._document.view(image["bufferView"]))

        return self._source.assets.bitmap(f"{image.get('name', 'image')} (number {index})", data=data)
