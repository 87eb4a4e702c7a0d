"""The steps of a build. The file depends on the model alone: not on the workers, and not on what spills to disk."""

import json
import zlib
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from kdrender.builder.buckets import BucketStore
from kdrender.builder.budget import BuildBudget, check_disk
from kdrender.builder.emitters import emitter_table
from kdrender.builder.hull import directions_for, farthest
from kdrender.builder.measure import ModelStats, attributes_of, measure_model, useful_attributes
from kdrender.builder.records import TriangleRows, columns_for, records, width_of
from kdrender.builder.region import BuildJob, RegionTask, SeamTask, builder_kernels
from kdrender.builder.seams import SeamNormals
from kdrender.builder.stats import TreeStats
from kdrender.builder.top import Top, TopLeaf
from kdrender.description.material import Bitmap
from kdrender.kdt.container import Writer
from kdrender.lanes.device import CPU
from kdrender.load.model import Model, check_count
from kdrender.memory import Budget
from kdrender.options import BuildOptions
from kdrender.pool.executor import Executor, in_order
from kdrender.pool.processes import running, worker_count
from kdrender.progress import phase
from kdrender.scene import integrity
from kdrender.scene.regions import REGION_ROW
from kdrender.shapes import triangle
from kdrender.tree.building.pack import pack_tree
from kdrender.tree.node import LEAF

_SMALL = 4_000_000  # triangles that build in about the time that workers take to start


def write_scene(model: Model, file: BinaryIO, folder: Path, options: BuildOptions, budget: Budget) -> None:
    """`file` lies in `folder`."""
    scratch = Path(options.tmp_dir or folder)
    check_count(model.name, model.triangles)
    for chunk in islice(model.chunks(), 1):
        width = width_of(columns_for(attributes_of(chunk, useful_attributes(model.description))))
        check_disk(model.name, model.triangles, width, budget.limit, folder, scratch)
    CPU.compile(builder_kernels())
    measured = measure_model(model)
    powers = np.array([material.power for material in model.description.materials])
    columns, on_gpu = columns_for(measured.attributes), options.device != "cpu"
    job = BuildJob(model.name, columns, directions_for(measured.cell), options.offset_bits, powers, options.device)
    build_budget, writer = (
        BuildBudget(budget, model.name, measured.triangles, measured.emitting, width_of(job.columns)),
        Writer(file),
    )
    with BucketStore(build_budget.for_buckets, scratch) as store:
        top, digest = _sort(model, measured, store)
        wanted = min(worker_count(options.workers, small=measured.triangles < _SMALL), len(top.leaves))
        workers = build_budget.workers(1 if on_gpu else wanted, largest=max(leaf.bucket.count for leaf in top.leaves))
        with running(job, workers) as executor:
            window, together = workers + (workers > 1), build_budget.rows_for_gpu() if on_gpu else 0
            facts = _write_tree(writer, top, store, job, executor, window, together, measured.triangles)
    measures = {"triangles": measured.triangles, "bounds": measured.bounds.tolist(), "area": measured.area}
    facts["report"] = measures | facts["report"]
    facts |= {
        "origin": measured.origin.tolist(),
        "scale": measured.scale,
        "cell": measured.cell.tolist(),
        "digest": digest,
    }
    if measured.mirrored:
        writer.add("mirrored", np.array(measured.mirrored, "<i4"))
    writer.add("look", model.description.with_bitmaps(partial(_write_bitmap, writer)).to_json())
    writer.add("facts", json.dumps(facts, separators=(",", ":")).encode())
    writer.finish()


def _write_bitmap(writer: Writer, bitmap: Bitmap, section: str) -> Bitmap:
    assert bitmap.pixels is not None
    return Bitmap(bitmap.width, bitmap.height, writer.add(section, bitmap.pixels))


def _sort(model: Model, measured: ModelStats, store: BucketStore) -> tuple[Top, int]:
    """The digest tells this model from others, whatever tree is built for it."""
    sample = [
        np.pad(measured.to_local(part.reshape(-1, 3, 3)).reshape(-1, 9), ((0, 0), (0, 1))) for part in measured.sample
    ]
    measured.sample.clear()
    description = replace(model.description, options={}).with_bitmaps(
        lambda b, _: Bitmap(b.width, b.height, b.checksum())
    )
    top, digest = Top(store), zlib.crc32(description.to_json() + measured.bounds.tobytes())

    def chunks() -> Iterator[TriangleRows]:
        nonlocal digest
        for rows in records(model, measured):
            digest = zlib.crc32(rows.data, digest)
            yield rows

    with phase("sorting", measured.triangles, "triangles") as advance:
        top.divide(TopLeaf(measured.cell, depth=0), chunks(), measured.triangles, sample, advance)
    return top, digest


def _seam_normals(leaves: list[TopLeaf], store: BucketStore, executor: Executor, window: int) -> Iterable[Any]:
    if len(leaves) == 1:
        return [None]
    seams, tasks = SeamNormals(store), (SeamTask(store.read(leaf.bucket), leaf.cell) for leaf in leaves)
    with phase("smoothing", sum(leaf.bucket.count for leaf in leaves), "triangles") as advance:
        for leaf, seam in zip(leaves, in_order(executor, tasks, window), strict=True):
            seams.report(*seam)
            advance(leaf.bucket.count)
        seams.settle()
    return map(seams.take, range(len(leaves)))


def _groups(leaves: list[TopLeaf], most_rows: int) -> Iterator[list[TopLeaf]]:
    group, rows = list[TopLeaf](), 0
    for leaf in leaves:
        if group and rows + leaf.bucket.count > most_rows:
            yield group
            group, rows = [], 0
        group.append(leaf)
        rows += leaf.bucket.count
    yield group


def _write_tree(
    writer: Writer,
    top: Top,
    store: BucketStore,
    job: BuildJob,
    executor: Executor,
    window: int,
    together: int,
    triangles: int,
) -> dict[str, Any]:
    """Regions share a task while they have no more than `together` rows."""
    leaves = [leaf for leaf in top.leaves if leaf.bucket.count]
    normals = iter(_seam_normals(leaves, store, executor, window))
    tasks = (
        [RegionTask(store.read(leaf.bucket), leaf.cell, leaf.depth, next(normals)) for leaf in group]
        for group in _groups(leaves, together)
    )
    regions = chain.from_iterable(in_order(executor, tasks, window))
    stats, subtree_roots, table, emitters, checksums, extremes = TreeStats(), [], [], [], array("I"), None
    with phase("building", sum(leaf.bucket.count for leaf in leaves), "triangles") as advance:
        for leaf in top.leaves:
            if leaf.bucket.count == 0:
                subtree_roots.append((LEAF, 0, 0))
                stats.leaf_sizes[0] += 1
                stats.leaf_depths[leaf.depth] += 1
                continue
            region = next(regions)
            region.row["start"] = start = writer.add("region", *region.parts)
            table.append(region.row)
            checksums.extend(region.checksums)
            region.emitters["triangle"] += start
            emitters.append(region.emitters)
            subtree_roots.append((region.root.tag, region.root.payload, start + region.root.target))
            stats.add(region.stats)
            candidates = [region.extremes] if extremes is None else [extremes, region.extremes]
            extremes = farthest(np.stack(candidates, axis=1), job.directions)
            store.discard(leaf.bucket)
            advance(leaf.bucket.count)
            del region  # before the next one is built

    build_tree = top.build_tree
    packed = pack_tree(triangle.SHAPE, build_tree, writer.position, job.offset_bits, np.array(subtree_roots, np.int64))
    writer.add("top", packed.data)
    writer.add("regions", np.array(table, REGION_ROW))
    if writer.position > integrity.CHECKED_WHOLE:
        writer.add("checksums", np.array(checksums, "<u4"))
    writer.add("hull", np.unique(np.asarray(extremes), axis=0))
    stats.add(TreeStats.of(build_tree, packed.extensions, with_leaves=False))
    report = {"regions": len(table), "offset_bits": job.offset_bits} | stats.report(
        triangles, float(build_tree.area[0])
    )
    facts: dict[str, Any] = {"root": packed.root_position, "report": report}
    if any(map(len, emitters)):
        rows, facts["emitted"] = emitter_table(np.concatenate(emitters))
        writer.add("emitters", rows)
    return facts
