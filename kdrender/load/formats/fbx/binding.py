"""ufbx 0.0.5 hands out some objects without counting the reference, and crashes once such a one has been dropped.

So nothing that it gives is ever dropped, in a process that ends soon.
"""

import gc
from collections.abc import Iterator
from typing import Any

import numpy as np
import ufbx
from numpy.typing import NDArray

_KEPT: list[Any] = []


class _Kept:
    def __init__(self, native: Any) -> None:
        self._native = native

    def __getattr__(self, name: str) -> Any:
        return _kept(getattr(self._native, name))

    def __iter__(self) -> Iterator[Any]:
        return (_kept(self._native[place]) for place in range(len(self._native)))

    def array(self, kind: type) -> NDArray[Any]:
        return np.array(self._native, kind)


def _kept(value: Any) -> Any:
    _KEPT.append(value)
    return _Kept(value) if type(value).__module__ == "ufbx" else value


def load_scene(data: bytes) -> Any:
    """In its default pose. No other file is opened."""
    gc.disable()
    options = {"evaluate_skinning": True, "ignore_animation": True, "use_blender_pbr_material": True}
    return _kept(ufbx.load_memory(data, file_format=ufbx.FileFormat.FBX, **options))
