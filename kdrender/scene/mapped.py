"""A `.kdt` of the current version, mapped and checked. Opening reads no geometry."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from kdrender.description.cad_faces import BODY_ROW, BOUND, CadFaces
from kdrender.description.innermost import InnermostParts
from kdrender.description.material import Bitmap
from kdrender.description.objects import objects_of
from kdrender.errors import KdrenderError
from kdrender.kdt.container import VERSION, damaged
from kdrender.scene.integrity import Integrity
from kdrender.scene.paging import Paging
from kdrender.scene.records import (
    INSTANCE_ROW,
    RoundRegion,
    TriangleRegion,
    view_records,
)
from kdrender.scene.regions import EMITTER_ROW, GROUP_ROW, REGION_ROW
from kdrender.scene.splats import SplatRegion
from kdrender.scene.stored import StoredScene
from kdrender.scene.texels import TEXEL_BYTES, Texels, mipmap_bytes, untiled
from kdrender.shapes.capsule import RoundShape
from kdrender.shapes.primitive import instance_of, position_of

_HDRI_PIXEL_BYTES = 12


class MappedScene(StoredScene):
    """An open `.kdt` that the kernels can read, with its tables."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        super().__init__(file, name)
        if self.container.version != VERSION:
            raise KdrenderError(f"{name}: the file was replaced by an older one as it was opened; try again")
        self.sources: list[Path] = []  # the files that it was built from, if this process built it
        self.regions = self.container.section("regions", REGION_ROW)
        if (self.regions["triangles"] < 0).any():
            raise damaged(name, "a region's count of triangles makes no sense")
        if self.has_surfaces and not self.description.materials:
            raise damaged(name, "it lists no materials")
        self._check_images()
        self.integrity = Integrity(file, self.container, self.regions)
        self.paging = Paging(self.container)

    def _check_images(self) -> None:
        for material in self.description.materials:
            for use in material.maps.values():
                self._check_image(use.bitmap, TEXEL_BYTES)
        environment = self.description.environment
        if environment and environment.hdri:
            self._check_image(environment.hdri, _HDRI_PIXEL_BYTES)

    def _check_image(self, bitmap: Bitmap, pixel_bytes: int) -> None:
        room = self.container.size - bitmap.offset
        if min(bitmap.width, bitmap.height, bitmap.offset) <= 0 or bitmap.width * bitmap.height * pixel_bytes > room:
            raise damaged(self.name, "an image lies outside it")
        if not 0 <= bitmap.mipmaps <= self.container.size - mipmap_bytes(bitmap.width, bitmap.height):
            raise damaged(self.name, "an image's mipmaps lie outside it")

    def hdri_pixels(self, bitmap: Bitmap) -> NDArray[np.float32]:
        """Return an environment map's pixels, which are a checked view into the file unless it has its own."""
        if bitmap.pixels is not None:
            return bitmap.pixels
        self.integrity.check_at([bitmap.offset])
        return np.ndarray((bitmap.height, bitmap.width, 3), np.float32, self.container.mapping, bitmap.offset)

    def texel_bands(self, bitmap: Bitmap) -> Iterator[Texels]:
        """Check the file, and return the rows of a texture's finest level, a band at a time."""
        self.integrity.check_all()
        return untiled(self.container.bytes[bitmap.offset :], bitmap.width, bitmap.height)

    def emitters(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the table of emitters, and that of their groups.

        Lights are sampled whether or not a ray has visited them, so their shapes and instances are checked here.
        """
        self.integrity.check_at([section.offset for section in self.container.named("emitters")])
        rows = self.container.section("emitters", EMITTER_ROW)
        groups = self.container.section("emitter_groups", GROUP_ROW)
        self.integrity.check_at(position_of(rows["primitive"]))
        if self.has_instances:
            self.integrity.check_at(self.first_instance + INSTANCE_ROW.itemsize * groups["instance"].astype(np.int64))
        return rows, groups

    @property
    def first_instance(self) -> int:
        """Return the position of the first instance's record, or 0 if there is none."""
        if not self.has_instances:
            return 0
        position, _ = self.bvhs["instances"].records[0]
        return position

    def instances(self) -> NDArray[Any]:
        """Return a view of all the instances' records."""
        position, count = self.bvhs["instances"].records[0]
        return view_records(self.container, position, count, INSTANCE_ROW)

    def region(self, number: int) -> TriangleRegion:
        """Return a reader of the triangles in one row of the region table."""
        return TriangleRegion(self.container, self.regions[number])

    def round_regions(self, shape: RoundShape) -> list[RoundRegion]:
        """Return a reader for each region of points, or of lines."""
        stored = self.bvhs[shape.name].records if shape.name in self.bvhs else []
        return [RoundRegion(self.container, shape, start, count) for start, count in stored]

    def round_records(self, shape: RoundShape) -> list[NDArray[Any]]:
        """Return a view of the records in each region of points, or of lines."""
        return [region.records for region in self.round_regions(shape)]

    def splat_regions(self) -> list[SplatRegion]:
        """Return a reader for each region of splats."""
        if self.splats is None:
            return []
        return [SplatRegion(self.container, start, count, self.splats.degree) for start, count in self.splats.records]

    @property
    def mirrored(self) -> NDArray[np.int64]:
        """Return the face numbers at which the stored triangles start and stop being mirrored, in turn."""
        return self.container.section("mirrored", "<i8")

    def is_mirrored(self, faces: NDArray[np.int64], primitives: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Tell for each hit triangle whether its last two corners are swapped, so that its front stays outside."""
        mirrored = np.searchsorted(self.mirrored, faces, "right") % 2 == 1
        if self.has_instances:
            instances = self.instances()
            numbers = np.clip(instance_of(primitives), 0, len(instances) - 1)
            mirrored ^= instances["mirrored"][numbers] != 0
        return np.asarray(mirrored)

    @cached_property
    def _object_runs(self) -> NDArray[np.int64]:
        return self.objects.first_runs()

    def objects_of(self, faces: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the number of each face's object, or -1 for a miss."""
        return objects_of(faces, self._object_runs)

    @cached_property
    def innermost_parts(self) -> InnermostParts:
        return InnermostParts(self.objects)

    @cached_property
    def cad_faces(self) -> CadFaces:
        """Return the tables that tell which CAD face a triangle belongs to. Most models' are empty."""
        self.container.verify(self.container.named("cad_faces", "cad_bodies"))
        return CadFaces(self.container.section("cad_faces", BOUND), self.container.section("cad_bodies", BODY_ROW))

    @property
    def hull(self) -> NDArray[np.float64]:
        """Return the model's extreme points in a few hundred directions, in the user's coordinates."""
        local = self.container.section("hull", np.dtype(("<f4", 3)))
        return np.asarray(local.astype(float) / self.scale + self.origin)
