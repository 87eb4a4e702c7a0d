"""Everything about a scene except its triangles: materials, lights, cameras and preferred options."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin

from kdrender.checks import Triple
from kdrender.description.light import Environment, Light
from kdrender.description.material import Bitmap, Material


@dataclass(frozen=True)
class FileCamera:
    name: str
    eye: Triple
    ahead: Triple
    upward: Triple
    fov: float | None = None
    ortho: float | None = None
    aspect: float | None = None
    near: float = 0.0  # the depth before which it sees nothing


@dataclass
class SceneDescription:
    up: str = "+Y"
    materials: list[Material] = field(default_factory=list)
    environment: Environment | None = None
    lights: list[Light] = field(default_factory=list)
    file_lights: list[Light] = field(default_factory=list)  # a mesh file's own, which are used only when asked for
    file_cameras: list[FileCamera] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    variant: str | None = None  # of a glTF's materials, if one was chosen

    def with_bitmaps(self, change: Callable[[Bitmap, str], Bitmap]) -> "SceneDescription":
        """`change` gets each bitmap once, with the name of the section that it belongs in."""
        once, environment = cache(change), self.environment
        materials = [
            replace(m, maps={name: replace(use, bitmap=once(use.bitmap, "texels")) for name, use in m.maps.items()})
            for m in self.materials
        ]
        if environment and environment.hdri:
            environment = replace(environment, hdri=once(environment.hdri, "hdri"))
        return replace(self, materials=materials, environment=environment)

    def to_json(self) -> bytes:
        return json.dumps(self, separators=(",", ":"), default=_unusual_fields).encode()

    @classmethod
    def from_json(cls, text: bytes) -> "SceneDescription":
        description: SceneDescription = _revived(cls, json.loads(text))
        return description


def _unusual_fields(record: Any) -> dict[str, Any]:
    """A field that is left out has its default, so the defaults above are part of the file format."""
    return {
        f.name: value for f in fields(record) if (value := getattr(record, f.name)) is not None and value != f.default
    }


def _revived(kind: Any, value: Any) -> Any:
    """JSON's value, as the type that an annotation names. Fields that this version does not know are skipped."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return _revived(arguments[0], value)
    if origin is dict:
        return {name: _revived(arguments[1], entry) for name, entry in value.items()}
    if origin is list:
        return [_revived(arguments[0], entry) for entry in value]
    if origin is tuple:
        return tuple(_revived(*pair) for pair in zip(arguments, value, strict=True))
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**{f.name: _revived(f.type, value[f.name]) for f in fields(kind) if f.name in value})
    return kind(value) if kind in (int, float, str, bool) else value
