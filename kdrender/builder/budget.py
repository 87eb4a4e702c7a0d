"""What a build needs of memory and disk, and how it shares out what it has."""

import shutil
from pathlib import Path

from kdrender.builder.region import most_references
from kdrender.builder.top import MOST_COPIES, REGION
from kdrender.errors import KdrenderError, size_text
from kdrender.memory import MIB, Budget

_PASSES = 96 * MIB  # the chunks, the sample and the plan of the passes over the model
_FOR_BUCKETS = 1 / 4  # of what is spare
_BOOKS = 0.5  # bytes a triangle, for the lists of regions and of spills
_EMITTER = 100  # bytes for each triangle that emits, while their table is made
_ROW, _REFERENCE = 100, 36  # bytes of work in a region, beside its rows
_BUILT_ROW = 200  # bytes of build tree and tree that come back from a GPU
_MOST_GPU_ROWS = 3 << 19  # whose arena takes about 1 GB
_FILE_BYTES = 75  # a triangle with its normals and its share of the tree
_PLAIN_WIDTH = 13


class BuildBudget:
    """Made once the model is loaded and the kernels are compiled, since both take from the budget."""

    def __init__(
        self, budget: Budget, name: str, triangles: int, emitting: int, width: int, kind: str = "triangles"
    ) -> None:
        self._budget, self._name, self._row, self._kind = budget, name, 4 * width, kind
        self._fixed = budget.used + _BOOKS * triangles + _EMITTER * emitting
        self._most_bucketed = MOST_COPIES * triangles * self._row
        self.for_buckets = min((budget.limit - self._fixed) * _FOR_BUCKETS, 2 * self._most_bucketed)
        self._spare = budget.limit - self._fixed - self.for_buckets - _PASSES
        self._demand(max(self._region(min(triangles, 2 * REGION)), min(_PASSES, 1000 * triangles)), "this model")

    def _region(self, rows: int) -> float:
        return rows * (self._row + _ROW) + most_references(rows) * _REFERENCE

    def _demand(self, work: float, purpose: str) -> None:
        needed = self._fixed + min(work / (1 - _FOR_BUCKETS), work + 2 * self._most_bucketed)
        if needed > self._budget.limit:
            raise self._budget.too_small(self._name, purpose, needed)

    def workers(self, wanted: int, largest: int) -> int:
        """How many regions of up to `largest` rows may be built at once."""
        work = self._region(largest)
        self._demand(work, f"{largest:,} {self._kind} that no plane can part")
        each = 2 * work  # with a task or a result that waits its turn
        return max(min(wanted, int(self._spare // each)), 1)

    def rows_for_gpu(self) -> int:
        """How many may be built in one go. This process holds them, and what is made of them."""
        return min(int(self._spare // (2 * self._row + _BUILT_ROW)), _MOST_GPU_ROWS)


def triangle_bytes(width: int) -> int:
    """In the file, for rows of so many words."""
    return _FILE_BYTES + 4 * (width - _PLAIN_WIDTH)


def check_disk(name: str, tree: float, rows: float, limit: float, output: Path, scratch: Path) -> None:
    """`tree` is the bytes of the file, and `rows` of what is sorted at once. The paths are folders."""
    spilled = 1.1 * rows if 1.1 * rows > limit * _FOR_BUCKETS else 0
    same = output.stat().st_dev == scratch.stat().st_dev
    for folder, size in [(output, tree + spilled)] if same else [(output, tree), (scratch, spilled)]:
        if size > (free := shutil.disk_usage(folder).free):
            raise KdrenderError(
                f"{name}: building it takes about {size_text(size)} of disk in {folder}, where {size_text(free)} is "
                "free; free some room, or put the output or --tmp-dir on another disk"
            )
