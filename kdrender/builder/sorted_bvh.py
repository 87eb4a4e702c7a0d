"""One BVH of points, lines or splats: they are sorted into regions by their anchors, which threads then build.

A row starts with its anchor, which is a centre or a first end, and the face's number follows that.
"""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.builder.buckets import BucketStore
from kdrender.builder.budget import BuildBudget
from kdrender.builder.measure import Measures
from kdrender.builder.output import BvhRegion, Output
from kdrender.builder.space import LocalSpace
from kdrender.builder.top import Top
from kdrender.load.model import MODEL_KINDS, Mesh, Prototype
from kdrender.pool.executor import in_threads
from kdrender.progress import phase
from kdrender.shapes import anchor
from kdrender.shapes.hull import farthest

Rows = NDArray[np.float32]
Cell = NDArray[np.float32]

FACE_WORD = 3  # of a row


class BuiltBvhRegion(NamedTuple):
    """A region, with what the whole file needs to know of it."""

    region: BvhRegion
    extremes: NDArray[np.float32]  # its farthest point in each direction
    emitters: NDArray[Any]  # with positions from the region's start


class SortedBvh(NamedTuple):
    """A BVH that has been written."""

    facts: dict[str, Any]
    extremes: NDArray[np.float32]
    emitters: NDArray[Any]
    digest: int


def write_sorted_bvh(
    output: Output,
    primitives: Prototype,
    measured: Measures,
    space: LocalSpace,
    directions: NDArray[np.float32],
    budget: BuildBudget,
    rows_of: Callable[[Mesh], Rows],
    region_of: Callable[[Rows, Cell], BuiltBvhRegion],
) -> SortedBvh:
    """Build and write the BVH of some primitives, and return it. The directions are those of the hull."""
    kind = MODEL_KINDS[primitives.kind]
    with BucketStore(budget.for_buckets, output.scratch) as store:
        top = Top(store, anchor.SHAPE, FACE_WORD, output.sizes, output.threads_for_pass(measured.count))
        digest = top.sort(
            cell=space.cell_around(measured.bounds),
            chunks=primitives.chunks(),
            rows_of=rows_of,
            count=measured.count,
            sample=[np.pad(space.to_local(part), ((0, 0), (0, 1))) for part in measured.sample],
            digest=output.digest,
            kind=kind,
        )

        leaves = top.filled_leaves()
        threads = budget.workers(output.threads_for(measured.count), largest=max(leaf.bucket.count for leaf in leaves))
        tasks = ((store.read(leaf.bucket), leaf.cell) for leaf in leaves)
        results = in_threads(lambda task: region_of(*task), tasks, threads)
        extremes = list[NDArray[np.float32]]()  # one array, once a region has been built
        emitters = []
        with closing(results), phase("building", measured.count, kind) as advance:

            def regions() -> Iterator[BvhRegion]:
                nonlocal extremes
                for leaf, built in zip(leaves, results, strict=True):
                    extremes = [farthest(np.stack([*extremes, built.extremes], axis=1), directions)]
                    built.emitters["primitive"] += output.writer.position  # where this region is about to be written
                    emitters.append(built.emitters)
                    store.discard(leaf.bucket)
                    advance(leaf.bucket.count)
                    yield built.region

            facts = output.add_bvh(kind, regions())
    return SortedBvh(facts, extremes[0], np.concatenate(emitters), digest)
