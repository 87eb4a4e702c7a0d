"""What a build needs of memory, and how it shares out what it has."""

from kdrender.builder.output import Output
from kdrender.builder.region import most_references
from kdrender.builder.top import MOST_GROWTH
from kdrender.errors import KdrenderError
from kdrender.memory import MIB

FOR_BUCKETS = 1 / 4  # their share of the memory that is spare
PLAIN_WIDTH = 13  # the words of a triangle's row, if it has no attribute but its normals

# Bytes of memory.
_PASSES = 96 * MIB  # for the chunks, the sample and the plan of the passes over the model
_PASSES_A_FACE = 1000  # for the same, in a model that is too small to need all that
_LISTS_A_FACE = 0.5  # for the lists of regions and of spills
_EMITTER = 100  # for each face that emits, while their table is made
_WORK_A_ROW = 100  # in a region that is being built, beside the rows themselves
_WORK_A_REFERENCE = 36
_PAIRS_A_ROW = 260  # for a triangle's vertices, pair and records, if it shares nothing
_PAIRS_A_WORD = 8  # of its further attributes, which are copied to its vertices and then to its region's arrays
_NEIGHBOURS_A_ROW = 160  # for a point's list of them, and its plane
_FROM_GPU_A_ROW = 200  # for the build tree and the nodes that come back from a GPU

# A region's offsets have 31 bits, and a triangle takes up to 142 bytes before its tree. The walks also need a leaf's
# records, of up to 64 bytes a triangle, to lie within 1 GiB.
_MOST_IN_A_REGION = 15_000_000


class BuildBudget:
    """Shares out the memory for one hierarchy, between its buckets and the regions that are being built.

    Make it once the model is loaded and the kernels are compiled, since both take from the budget.
    """

    def __init__(self, output: Output, faces: int, emitting: int, width: int, kind: str = "triangles") -> None:
        """Refuse a budget that is too small for so many faces, in rows of `width` words."""
        budget = output.budget
        self._budget = budget
        self._name = output.name
        self._sizes = output.sizes
        self._kind = kind
        self._row_bytes = 4 * width
        self._pair_bytes = _PAIRS_A_ROW + _PAIRS_A_WORD * (width - PLAIN_WIDTH) if kind == "triangles" else 0
        self._neighbour_bytes = _NEIGHBOURS_A_ROW if kind == "points" else 0
        self._copy_bytes = 2 * self._row_bytes if kind == "splats" else 0  # as they are put in order, and parted
        self._fixed = budget.used + _LISTS_A_FACE * faces + _EMITTER * emitting
        self._most_for_buckets = 2 * MOST_GROWTH * faces * self._row_bytes
        self.for_buckets = min((budget.limit - self._fixed) * FOR_BUCKETS, self._most_for_buckets)
        self._spare = budget.limit - self._fixed - self.for_buckets - _PASSES
        for_region = self._region_bytes(min(faces, self._sizes.most_region_rows))
        for_passes = min(_PASSES, _PASSES_A_FACE * faces)
        self._demand(max(for_region, for_passes), "this model")

    def _region_bytes(self, rows: int) -> float:
        a_row = self._row_bytes + self._pair_bytes + self._neighbour_bytes + self._copy_bytes + _WORK_A_ROW
        return rows * a_row + most_references(rows) * _WORK_A_REFERENCE

    def _demand(self, work: float, purpose: str) -> None:
        """Refuse the budget unless it has `work` bytes left beside the buckets' share."""
        needed = self._fixed + min(work / (1 - FOR_BUCKETS), work + self._most_for_buckets)
        if needed > self._budget.limit:
            raise self._budget.too_small(self._name, purpose, needed)

    def workers(self, wanted: int, largest: int) -> int:
        """Return how many regions of up to `largest` rows may be built at once."""
        if self._kind == "triangles" and largest > _MOST_IN_A_REGION:
            raise KdrenderError(
                f"{self._name}: it has {largest:,} triangles that no plane can part, and the limit is "
                f"{_MOST_IN_A_REGION:,}; remove those that are copies, or lie across each other"
            )
        work = self._region_bytes(largest)
        self._demand(work, f"{largest:,} {self._kind} that no plane can part")
        each = 2 * work  # with a task or a result that waits its turn
        affordable = int(self._spare // each)
        return max(min(wanted, affordable), 1)

    def rows_for_gpu(self) -> int:
        """Return how many rows a GPU may build in one go. This process holds them, and what is made of them."""
        affordable = int(self._spare // (2 * self._row_bytes + self._pair_bytes + _FROM_GPU_A_ROW))
        return min(affordable, self._sizes.most_gpu_rows)
