"""The statistics of a tree, summed over its regions and its top."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kdrender.tree.building.subtree import BuildTree
from kdrender.tree.node import BLOCK, EXTENSION_BYTES, LEAF, NODE_BYTES

_WIDE_NODE_BYTES = 16  # a 64-bit offset and a second word, padded to the offset's alignment

# In steps through an inner node, as the stream pays them. This is the work alone, while `sah.py` prices bytes too.
_BLOCK_COST, _TRIANGLE_COST = 8, 0.25


@dataclass
class TreeStats:
    inner: int = 0
    extensions: int = 0
    cost: float = 0.0  # not yet divided by the root's area
    leaf_sizes: Counter[int] = field(default_factory=Counter)
    leaf_depths: Counter[int] = field(default_factory=Counter)
    bytes: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, build_tree: BuildTree, extensions: int, with_leaves: bool = True) -> "TreeStats":
        """The leaves of the top are counted as the roots of their regions."""
        inner = build_tree.tag != LEAF
        stats = cls(int(inner.sum()), extensions, float(build_tree.area[inner].sum(dtype=float)))
        if with_leaves:
            sizes = build_tree.payload[~inner]
            stats.cost += float(
                (build_tree.area[~inner] * (-(-sizes // BLOCK) * _BLOCK_COST + sizes * _TRIANGLE_COST)).sum()
            )
            stats.leaf_sizes, stats.leaf_depths = _counted(sizes), _counted(build_tree.depth[~inner])
        return stats

    def add(self, other: "TreeStats") -> None:
        for name, value in vars(other).items():
            setattr(self, name, getattr(self, name) + value)

    def report(self, triangles: int, root_area: float) -> dict[str, Any]:
        leaves, references = self.leaf_sizes.total(), sum(size * count for size, count in self.leaf_sizes.items())
        mean_depth = sum(depth * count for depth, count in self.leaf_depths.items()) / leaves
        return {
            "nodes": {
                "inner": self.inner,
                "leaves": leaves,
                "empty_leaves": self.leaf_sizes[0],
                "extensions": self.extensions,
            },
            "depth": {"max": max(self.leaf_depths), "mean": mean_depth},
            "leaf_sizes": {str(size): count for size, count in sorted(self.leaf_sizes.items())},
            "references_per_triangle": references / triangles,
            "sah_cost": self.cost / root_area if root_area else 0.0,
            "region_bytes": dict(self.bytes),
            "bytes_saved": (self.inner + leaves) * (_WIDE_NODE_BYTES - NODE_BYTES) - self.extensions * EXTENSION_BYTES,
        }


def _counted(values: Any) -> Counter[int]:
    counts = np.bincount(values)
    return Counter({value: int(counts[value]) for value in np.flatnonzero(counts).tolist()})
