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

from kdrender.builder.buckets import Yard
from kdrender.builder.budget import Room, check_disk
from kdrender.builder.emitters import emitter_table
from kdrender.builder.hull import directions_for, farthest
from kdrender.builder.measure import Survey, attributes_of, take_survey, useful_attributes
from kdrender.builder.records import Rows, columns_for, records, width_of
from kdrender.builder.region import BakeJob, BorderTask, RegionTask, compile_builder
from kdrender.builder.seams import Borders
from kdrender.builder.stats import Tally
from kdrender.builder.top import Site, Top
from kdrender.description.material import Bitmap
from kdrender.kdt.container import Writer
from kdrender.load.model import Model, check_count
from kdrender.memory import Budget
from kdrender.options import BuildOptions
from kdrender.pool.executor import Executor, in_order
from kdrender.pool.processes import running, worker_count
from kdrender.progress import phase
from kdrender.scene import integrity
from kdrender.scene.regions import REGION_ROW
from kdrender.tree.building.pack import lay_out
from kdrender.tree.node import LEAF

_SMALL = 4_000_000  # triangles that build in about the time that workers take to start


def bake(model: Model, file: BinaryIO, folder: Path, options: BuildOptions, budget: Budget) -> None:
    """`file` lies in `folder`."""
    scratch = Path(options.tmp_dir or folder)
    check_count(model.name, model.triangles)
    for chunk in islice(model.chunks(), 1):
        width = width_of(columns_for(attributes_of(chunk, useful_attributes(model.look))))
        check_disk(model.name, model.triangles, width, budget.limit, folder, scratch)
    survey = take_survey(model)
    powers = np.array([material.power for material in model.look.materials])
    columns, on_gpu = columns_for(survey.attributes), options.device != "cpu"
    job = BakeJob(model.name, columns, directions_for(survey.cell), options.offset_bits, powers, options.device)
    compile_builder()
    room, writer = Room(budget, model.name, survey.triangles, survey.emitting, width_of(job.columns)), Writer(file)
    with Yard(room.for_piles, scratch) as yard:
        top, digest = _sort(model, survey, yard)
        wanted = min(worker_count(options.workers, small=survey.triangles < _SMALL), len(top.sites))
        workers = room.workers(1 if on_gpu else wanted, largest=max(site.pile.count for site in top.sites))
        with running(job, workers) as executor:
            window, together = workers + (workers > 1), room.rows_for_gpu() if on_gpu else 0
            facts = _write_tree(writer, top, yard, job, executor, window, together, survey.triangles)
    measures = {"triangles": survey.triangles, "bounds": survey.bounds.tolist(), "area": survey.area}
    facts["report"] = measures | facts["report"]
    facts |= {"origin": survey.origin.tolist(), "scale": survey.scale, "cell": survey.cell.tolist(), "digest": digest}
    if survey.mirrored:
        writer.add("mirrored", np.array(survey.mirrored, "<i4"))
    writer.add("look", model.look.with_bitmaps(partial(_write_bitmap, writer)).to_json())
    writer.add("facts", json.dumps(facts, separators=(",", ":")).encode())
    writer.finish()


def _write_bitmap(writer: Writer, bitmap: Bitmap, section: str) -> Bitmap:
    assert bitmap.pixels is not None
    return Bitmap(bitmap.width, bitmap.height, writer.add(section, bitmap.pixels))


def _sort(model: Model, survey: Survey, yard: Yard) -> tuple[Top, int]:
    """The digest tells this model from others, whatever tree is built for it."""
    sample = [
        np.pad(survey.to_local(part.reshape(-1, 3, 3)).reshape(-1, 9), ((0, 0), (0, 1))) for part in survey.sample
    ]
    survey.sample.clear()
    look = replace(model.look, options={}).with_bitmaps(lambda b, _: Bitmap(b.width, b.height, b.checksum()))
    top, digest = Top(yard), zlib.crc32(look.to_json() + survey.bounds.tobytes())

    def chunks() -> Iterator[Rows]:
        nonlocal digest
        for rows in records(model, survey):
            digest = zlib.crc32(rows.data, digest)
            yield rows

    with phase("sorting", survey.triangles, "triangles") as advance:
        top.divide(Site(survey.cell, depth=0), chunks(), survey.triangles, sample, advance)
    return top, digest


def _border_normals(sites: list[Site], yard: Yard, executor: Executor, window: int) -> Iterable[Any]:
    if len(sites) == 1:
        return [None]
    borders, tasks = Borders(yard), (BorderTask(yard.read(site.pile), site.cell) for site in sites)
    with phase("smoothing", sum(site.pile.count for site in sites), "triangles") as advance:
        for site, border in zip(sites, in_order(executor, tasks, window), strict=True):
            borders.report(*border)
            advance(site.pile.count)
        borders.settle()
    return map(borders.take, range(len(sites)))


def _groups(sites: list[Site], most_rows: int) -> Iterator[list[Site]]:
    group, rows = list[Site](), 0
    for site in sites:
        if group and rows + site.pile.count > most_rows:
            yield group
            group, rows = [], 0
        group.append(site)
        rows += site.pile.count
    yield group


def _write_tree(
    writer: Writer, top: Top, yard: Yard, job: BakeJob, executor: Executor, window: int, together: int, triangles: int
) -> dict[str, Any]:
    """Regions share a task while they have no more than `together` rows."""
    sites = [site for site in top.sites if site.pile.count]
    normals = iter(_border_normals(sites, yard, executor, window))
    tasks = (
        [RegionTask(yard.read(site.pile), site.cell, site.depth, next(normals)) for site in group]
        for group in _groups(sites, together)
    )
    regions = chain.from_iterable(in_order(executor, tasks, window))
    tally, grafts, table, emitters, checksums, extremes = Tally(), [], [], [], array("I"), None
    with phase("building", sum(site.pile.count for site in sites), "triangles") as advance:
        for site in top.sites:
            if site.pile.count == 0:
                grafts.append((LEAF, 0, 0))
                tally.leaf_sizes[0] += 1
                tally.leaf_depths[site.depth] += 1
                continue
            region = next(regions)
            region.row["start"] = start = writer.add("region", *region.parts)
            table.append(region.row)
            checksums.extend(region.checksums)
            region.emitters["triangle"] += start
            emitters.append(region.emitters)
            grafts.append((region.root.tag, region.root.second, start + region.root.target))
            tally.add(region.tally)
            rivals = [region.extremes] if extremes is None else [extremes, region.extremes]
            extremes = farthest(np.stack(rivals, axis=1), job.directions)
            yard.discard(site.pile)
            advance(site.pile.count)
            del region  # before the next one is built

    outline = top.outline
    laid = lay_out(outline, writer.position, job.offset_bits, np.array(grafts, np.int64))
    writer.add("top", laid.data)
    writer.add("regions", np.array(table, REGION_ROW))
    if writer.position > integrity.CHECKED_WHOLE:
        writer.add("checksums", np.array(checksums, "<u4"))
    writer.add("hull", np.unique(np.asarray(extremes), axis=0))
    tally.add(Tally.of(outline, laid.extensions, with_leaves=False))
    report = {"regions": len(table), "offset_bits": job.offset_bits} | tally.report(triangles, float(outline.area[0]))
    facts: dict[str, Any] = {"root": laid.root_position, "report": report}
    if any(map(len, emitters)):
        rows, facts["emitted"] = emitter_table(np.concatenate(emitters))
        writer.add("emitters", rows)
    return facts
