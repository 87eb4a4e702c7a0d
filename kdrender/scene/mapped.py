"""A `.kdt`, mapped and checked. Opening reads no geometry."""

import json
import mmap
import weakref
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from kdrender.description.material import Bitmap
from kdrender.description.scene import SceneDescription
from kdrender.errors import UsageError, explaining
from kdrender.files import open_regular
from kdrender.kdt.container import Container, damaged
from kdrender.options import stored_options
from kdrender.progress import phase
from kdrender.scene.integrity import CHECKED_WHOLE, Integrity
from kdrender.scene.regions import EMITTER_ROW, REGION_ROW
from kdrender.shapes.triangle import TRIANGLE_BYTES

_BYTES_A_RAY = 2048  # with a ray for each, hardly a page is missed


class MappedScene:
    """Kernels work in the tree's own coordinates, which are (x - origin) * scale."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        """Takes over `file`, which stays open so that workers can map the same one."""
        self.file, self.name = file, name
        weakref.finalize(self, file.close)
        self.container = container = Container(file, name)
        container.verify([section for section in container.sections if section.name in ("facts", "look")])
        try:
            facts = json.loads(container.section("facts").tobytes())
            self.origin: NDArray[np.float64] = np.array(facts["origin"], float).reshape(3)
            self.cell: NDArray[np.float64] = np.array(facts["cell"], float).reshape(2, 3)
            self.scale, self.root = float(facts["scale"]), int(facts["root"])
            self.report: dict[str, Any] = dict(facts["report"])
            self.bounds: NDArray[np.float64] = np.array(self.report["bounds"], float).reshape(2, 3)
            self.emitted, self.digest = float(facts.get("emitted", 0)), int(facts["digest"])
            self.description = SceneDescription.from_json(container.section("look").tobytes())
            stored_options(self.description)
        except UsageError as error:
            raise damaged(name, f"its stored {error}") from None
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise damaged(name, "its description cannot be read") from error
        if not 0 < self.root <= container.size - 64 or not self.scale > 0:
            raise damaged(name, "its root lies outside it")
        self.regions = container.section("regions", REGION_ROW)
        for use in (use for material in self.description.materials for use in material.maps.values()):
            self._check_place(use.bitmap, 4)
        if self.description.environment and self.description.environment.hdri:
            self._check_place(self.description.environment.hdri, 12)
        self.integrity = Integrity(file, container, self.description)

    def _check_place(self, bitmap: Bitmap, pixel_bytes: int) -> None:
        room = self.container.size - bitmap.offset
        if min(bitmap.width, bitmap.height, bitmap.offset) <= 0 or bitmap.width * bitmap.height * pixel_bytes > room:
            raise damaged(self.name, "an image lies outside it")

    @classmethod
    def open(cls, path: Path) -> "MappedScene":
        with explaining(path, "read it", "check the path"):
            scene = cls(open_regular(path), str(path))
        if scene.container.size <= CHECKED_WHOLE:
            scene.container.verify(scene.container.sections)
        return scene

    def expect(self, rays: float) -> None:
        """Reading ahead pays only if most of the file will be wanted, and will stay in memory once it is read."""
        size = self.container.size
        if size > CHECKED_WHOLE and hasattr(mmap, "MADV_RANDOM"):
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
        self.integrity.check_at([bitmap.offset])
        return np.ndarray((bitmap.height, bitmap.width, channels), kind, self.container.mapping, bitmap.offset)

    def emitters(self) -> NDArray[Any]:
        """Lights are sampled whether or not a ray has visited them, so they are checked at once."""
        self.integrity.check_at([section.offset for section in self.container.sections if section.name == "emitters"])
        rows = self.container.section("emitters", EMITTER_ROW)
        self.integrity.check_at(rows["triangle"])
        return rows

    def triangles(self, position: int, count: int) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Their corners, and their face numbers."""
        if not 0 <= position < position + count * TRIANGLE_BYTES <= self.container.size:
            raise damaged(self.name, "a region lies outside it")
        rows = np.ndarray(count, [("axes", "<f4", (3, 3)), ("face", "<i4")], self.container.mapping, position)
        return rows["axes"].swapaxes(1, 2), rows["face"]

    def is_mirrored(self, faces: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Such a face is stored with its last two corners swapped, so that its front stays outside."""
        return np.asarray(np.searchsorted(self.container.section("mirrored", "<i4"), faces, "right") % 2 == 1)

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
        summary = {"format_version": self.container.version, "bytes": self.container.size, "up": self.description.up}
        described: dict[str, Any] = json.loads(json.dumps(summary | self.report | {"sections": sections}))
        return described
