"""The file that a build is writing, with the tables that all its hierarchies add to."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.builder.stats import BvhStats, TreeStats
from kdrender.kdt.container import Writer
from kdrender.memory import LEAST, MIB, Budget
from kdrender.options import BuildOptions
from kdrender.pool.processes import worker_count
from kdrender.scene.integrity import joined_checksum
from kdrender.tree.building.bvh import BuildBvh, build_bvh, pack_bvh
from kdrender.tree.building.pack import PackedTree
from kdrender.tree.node import Node

_SMALL = 1 << 17  # faces that make one region
_MOST_IN_A_PASS, _PASS_BYTES = 4, 128 * MIB


class BvhRegion(NamedTuple):
    """Records, and the nodes over them."""

    parts: list[NDArray[Any]]
    root: Node
    box: NDArray[np.float32]
    stats: BvhStats

    @classmethod
    def of(cls, records: NDArray[Any], bvh: BuildBvh, offset_bits: int) -> "BvhRegion":
        """They are in the BVH's order."""
        packed: PackedTree = pack_bvh(bvh, records.nbytes // len(records), records.nbytes, offset_bits)
        return cls([records, packed.data], packed.root, bvh.box[0].copy(), BvhStats.of(bvh, packed.extensions))


@dataclass
class Output:
    name: str  # of the model
    options: BuildOptions
    budget: Budget
    scratch: Path
    writer: Writer
    digest: int  # of the description
    samples: float  # of the one render that the file is for, or else infinite
    regions: list[NDArray[Any]] = field(default_factory=list)  # the rows of the region table
    checksums: "array[int]" = field(default_factory=lambda: array("I"))
    stats: TreeStats = field(default_factory=TreeStats)
    bvh_stats: BvhStats = field(default_factory=BvhStats)

    def threads_for(self, faces: int) -> int:
        return worker_count(self.options.workers, small=faces < _SMALL)

    def threads_for_pass(self, faces: int) -> int:
        """Over a model's chunks. Reading them is one thread's work, so more than a few do not help."""
        return int(
            max(min(self.threads_for(faces), _MOST_IN_A_PASS, (self.budget.limit - LEAST) // _PASS_BYTES + 1), 1)
        )

    def add_region(self, parts: list[NDArray[Any]], checksums: list[int]) -> int:
        self.checksums.extend(checksums)
        return self.writer.add("region", *parts, crc=joined_checksum(checksums, sum(part.nbytes for part in parts)))

    def add_bvh(self, name: str, regions: Iterable[tuple[BvhRegion, list[int]]]) -> dict[str, Any]:
        """Write regions with their checksums, and then the top over them. Returns the hierarchy's facts."""
        records, roots, boxes, stats = [], [], [], BvhStats()
        for region, checksums in regions:
            start = self.add_region(region.parts, checksums)
            records.append((start, len(region.parts[0])))
            roots.append((region.root.tag, region.root.payload, start + region.root.target))
            boxes.append(region.box)
            stats.add(region.stats)
            self.stats.bytes.update({name: region.parts[0].nbytes, "bvh": region.parts[1].nbytes})
        top = build_bvh(np.array(boxes)[:, :3], np.array(boxes)[:, 4:7], leaf_size=1, inner_root=False)
        packed = pack_bvh(top, 0, self.writer.position, self.options.offset_bits, np.array(roots, np.int64))
        self.writer.add("top", packed.data)
        stats.add_top(BvhStats.of(top, packed.extensions))
        self.bvh_stats.add(stats)
        return {"root": packed.root_position, "records": records}
