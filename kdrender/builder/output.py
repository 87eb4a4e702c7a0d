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
from kdrender.memory import Budget
from kdrender.options import BuildOptions
from kdrender.tree.building.bvh import BuildBvh, build_bvh, pack_bvh
from kdrender.tree.building.pack import PackedTree
from kdrender.tree.node import Node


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
    regions: list[NDArray[Any]] = field(default_factory=list)  # the rows of the region table
    checksums: "array[int]" = field(default_factory=lambda: array("I"))
    stats: TreeStats = field(default_factory=TreeStats)
    bvh_stats: BvhStats = field(default_factory=BvhStats)

    def add_region(self, parts: list[NDArray[Any]], checksums: list[int]) -> int:
        self.checksums.extend(checksums)
        return self.writer.add("region", *parts)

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
