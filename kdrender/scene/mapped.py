"""A `.kdt`, mapped and checked. Opening reads no geometry, and does not import Numba."""

import json
import mmap
import weakref
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from kdrender.errors import explaining
from kdrender.kdt.container import Container, damaged
from kdrender.progress import phase
from kdrender.scene.look import Bitmap, Look
from kdrender.scene.regions import REGION_ROW

_CHECKED_WHOLE = 64 << 20
_BYTES_A_RAY = 2048  # with a ray for each, hardly a page is missed
_BULK = ("region", "texels", "hdri", "emitters")


class MappedScene:
    """Kernels work in the tree's own coordinates, which are (x - origin) * scale."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        """Takes over `file`, which stays open so that workers can map the same one."""
        self.file, self.name = file, name
        weakref.finalize(self, file.close)
        self.container = container = Container(file, name)
        container.verify([section for section in container.sections if section.name not in _BULK])
        try:
            facts = json.loads(container.section("facts").tobytes())
            self.origin: NDArray[np.float64] = np.array(facts["origin"], float).reshape(3)
            self.cell: NDArray[np.float64] = np.array(facts["cell"], float).reshape(2, 3)
            self.scale, self.root = float(facts["scale"]), int(facts["root"])
            self.report: dict[str, Any] = dict(facts["report"])
            self.bounds: NDArray[np.float64] = np.array(self.report["bounds"], float).reshape(2, 3)
            self.emitted, self.digest = float(facts.get("emitted", 0)), int(facts["digest"])
            self.look = Look.from_json(container.section("look").tobytes())
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise damaged(name, "its description cannot be read") from error
        if not 0 < self.root <= container.size - 64 or not self.scale > 0:
            raise damaged(name, "its root lies outside it")
        self.regions = container.section("regions", REGION_ROW)

    @classmethod
    def open(cls, path: Path) -> "MappedScene":
        with explaining(path, "read it", "check the path"):
            scene = cls(path.open("rb"), str(path))
        if scene.container.size <= _CHECKED_WHOLE:
            scene.container.verify(scene.container.sections)
        return scene

    def expect(self, rays: float) -> None:
        """Reading ahead pays only if most of the file will be wanted, and will stay in memory once it is read."""
        size = self.container.size
        if size > _CHECKED_WHOLE and hasattr(mmap, "MADV_RANDOM"):
            from kdrender.memory import free_memory

            wanted_whole = rays > size / _BYTES_A_RAY and size < free_memory()
            self.container.mapping.madvise(mmap.MADV_NORMAL if wanted_whole else mmap.MADV_RANDOM)

    def verify(self) -> None:
        with phase("verifying", self.container.size, "B") as advance:
            self.container.verify(self.container.sections, advance)

    def pixels(self, bitmap: Bitmap, section: str) -> NDArray[Any]:
        if bitmap.pixels is not None:
            return bitmap.pixels
        kind, channels = (np.float32, 3) if section == "hdri" else (np.uint8, 4)
        try:
            return np.ndarray((bitmap.height, bitmap.width, channels), kind, self.container.mapping, bitmap.offset)
        except (TypeError, ValueError) as error:
            raise damaged(self.name, "an image lies outside it") from error

    def to_local(self, points: Any) -> NDArray[np.float64]:
        return np.asarray((np.asarray(points, float) - self.origin) * self.scale)

    @property
    def hull(self) -> NDArray[np.float64]:
        """The model's extreme points in a few hundred directions, in the user's coordinates."""
        return np.asarray(self.container.section("hull", np.dtype(("<f4", 3))).astype(float) / self.scale + self.origin)

    def describe(self) -> dict[str, Any]:
        sections: dict[str, int] = {}
        for section in self.container.sections:
            sections[section.name] = sections.get(section.name, 0) + section.size
        summary = {"format_version": self.container.version, "bytes": self.container.size, "up": self.look.up}
        described: dict[str, Any] = json.loads(json.dumps(summary | self.report | {"sections": sections}))
        return described
