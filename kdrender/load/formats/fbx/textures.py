"""Reads the textures of an FBX's materials: their images, and how they lie on the UVs."""

from typing import Any

import numpy as np
import ufbx
from numpy.typing import NDArray

from kdrender.description.material import RGB, TextureRef
from kdrender.load.converting.scene import ConvertedScene, ImageName, flipped_transform
from kdrender.load.source import Source


def file_texture(term: Any) -> Any:
    """Return a term's first texture that has a file, below any layers or shaders, or None."""
    if not (term.texture and term.texture_enabled):
        return None
    return next(iter(term.texture.file_textures), None)


def file_name_of(texture: Any) -> str:
    """Return the name by which a texture's image is looked for."""
    return str(texture.relative_filename or texture.absolute_filename or texture.name)


class FbxMaps:
    """Collects the textures of one material, and the names of their UV sets."""

    def __init__(self, source: Source, scene: ConvertedScene, metadata: Any) -> None:
        self._source = source
        self._scene = scene
        self._is_from_blender = metadata.exporter == ufbx.Exporter.BLENDER_BINARY
        self.by_slot: dict[str, TextureRef] = {}
        self.uv_names: dict[str, str] = {}

    def add(self, slot: str, term: Any, channel: int = RGB, levels: tuple[float, float] = (0, 1)) -> bool:
        """Put a term's texture in a slot, and return whether it has one."""
        texture = file_texture(term)
        if not texture:
            return False
        if len(list(term.texture.layers)) > 1:
            self._source.warn_once("only the first layer of a layered texture is drawn")
        image = ImageName(file_name_of(texture), data=bytes(texture.content) or None)
        if image == ImageName("."):  # Blender's name for an image that has no file
            return False
        self.by_slot[slot] = TextureRef(
            self._scene.bitmap(image),
            channel,
            transform=flipped_transform(_uv_rows(texture, self._is_from_blender)),
            wrap=(_wrap_of(texture.wrap_u), _wrap_of(texture.wrap_v)),
            levels=levels,
        )
        self.uv_names[slot] = texture.uv_set
        return True


def _uv_rows(texture: Any, is_from_blender: bool) -> NDArray[Any]:
    """Return the rows that take (u, v, 1) to the image: a scale and a turn, each about its pivot, and then an offset.

    For Autodesk's programs the scale counts the repeats. Blender inverts it, and its angle, which is in radians.
    ufbx's own matrices suit neither, and collapse if u and v are swapped.
    """

    def vector(name: str, default: float = 0) -> NDArray[Any]:
        found = texture.props.find_prop(name)
        return np.array(found.value_vec4 if found else [default] * 3, float)

    scale = vector("Scaling", 1)[:2]
    scale[scale == 0] = 1
    angle = vector("Rotation")[2]
    scale, angle = (1 / scale, -angle) if is_from_blender else (scale, np.radians(angle))
    turn = np.array([(np.cos(angle), -np.sin(angle)), (np.sin(angle), np.cos(angle))])
    scaling_pivot = vector("TextureScalingPivot")[:2]
    turning_pivot = vector("TextureRotationPivot")[:2]
    offset = turn @ (scaling_pivot * (1 - scale) - turning_pivot) + turning_pivot + vector("Translation")[:2]
    rows = np.column_stack([turn * scale, offset])
    return rows[::-1] if texture.props.find_bool("UVSwap", False) else rows


def _wrap_of(mode: Any) -> str:
    return "clamp" if mode == ufbx.WrapMode.CLAMP else "repeat"
