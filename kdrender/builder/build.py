"""The steps of a build. The file depends on the model alone: not on the workers, and not on what spills to disk."""

import json
import zlib
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from kdrender.builder import outline
from kdrender.builder.budget import check_disk, triangle_bytes
from kdrender.builder.emitters import EmitterSet, emitter_tables
from kdrender.builder.hull import directions_for, farthest
from kdrender.builder.instances import INSTANCE_WORK, Placed, write_instances, write_prototype
from kdrender.builder.instancing import Plan, plan_for
from kdrender.builder.kdtree import write_kd_tree
from kdrender.builder.measure import LocalSpace, Measures, attributes_of, check_measures, measure, useful_attributes
from kdrender.builder.output import Output
from kdrender.builder.records import columns_for, width_of
from kdrender.builder.region import builder_kernels
from kdrender.builder.round_shapes import shape_of, write_round_shapes
from kdrender.description.material import Bitmap
from kdrender.kdt.container import Writer
from kdrender.lanes import kernels_in
from kdrender.lanes.device import CPU
from kdrender.load.model import Model, Prototype, check_count, flattened
from kdrender.memory import Budget
from kdrender.options import BuildOptions
from kdrender.scene import integrity
from kdrender.scene.contents import FEATURES
from kdrender.scene.regions import REGION_ROW
from kdrender.shapes import anchor
from kdrender.shapes.primitive import KINDS, LINE, POINT, TRIANGLE
from kdrender.tree.building import bvh

_BVH_BYTES = 10  # for a point or a line


@dataclass
class _Written:
    """What the hierarchies leave for the file's last sections."""

    facts: dict[str, Any] = field(default_factory=dict)
    extremes: list[NDArray[Any]] = field(default_factory=list)
    emitters: list[EmitterSet] = field(default_factory=list)
    digests: list[int] = field(default_factory=list)
    mirrored: list[int] = field(default_factory=list)


def write_scene(
    model: Model, file: BinaryIO, folder: Path, options: BuildOptions, budget: Budget, samples: float
) -> None:
    """`file` lies in `folder`. It is for one render of so many `samples`, unless those are infinite."""
    powers, scratch = (
        np.array([material.power for material in model.description.materials]),
        Path(options.tmp_dir or folder),
    )
    plan, useful = plan_for(model, options.instancing, powers), useful_attributes(model.description)
    round_shapes = {kind: flattened(parts) for kind in (POINT, LINE) if (parts := model.parts_of(kind))}
    _check_room(model, plan, round_shapes, budget, folder, scratch)
    _compile(plan, round_shapes)
    stripped = replace(model.description, options={}).with_bitmaps(lambda b, _: Bitmap(b.width, b.height, b.checksum()))
    output = Output(model.name, options, budget, scratch, Writer(file), zlib.crc32(stripped.to_json()), samples)

    def measured_with(powers: NDArray[np.float64], primitives: Prototype) -> Measures:
        return measure(primitives, powers, useful, output.threads_for_pass(primitives.count))

    # Prototypes have spaces of their own, so they come first. All else must wait for the scene's.
    trees, measures = list[Placed](), {kind: list[Measures]() for kind in range(len(KINDS))}
    for repeated in plan.repeated:
        if (measured := measured_with(repeated.powers, repeated.prototype)).count:
            placed, measured = write_prototype(output, repeated, measured, powers)
            trees.append(placed)
        measures[TRIANGLE].append(measured)
    flat = {first: measured_with(powers, triangles) for first, triangles in plan.flattened.items()}
    measures[TRIANGLE] += flat.values()
    measures |= {kind: [measured_with(powers, primitives)] for kind, primitives in round_shapes.items()}
    bounds = check_measures(model.name, measures)
    space = LocalSpace.around(bounds, [part for kind in measures.values() for m in kind for part in m.sample])
    directions, written = directions_for(space.cell_around(bounds)), _Written()

    instances = sum(len(placed.maps) for placed in trees)
    for placed in trees:
        assert placed.outline is not None
        placed.localise(space)
        written.extremes.append(placed.outline.extremes(placed.maps, directions, exactly=False).astype(np.float32))
    for first, measured in flat.items():
        if measured.count:
            tree = write_kd_tree(output, plan.flattened[first], measured, space, powers, directions)
            trees.append(Placed.in_place(tree, measured, space, first, len(powers)))
            written.extremes.append(tree.extremes)
            written.mirrored += [first + face for face in measured.mirrored]
    _add_triangles(output, written, trees, instances > 0)
    for kind, primitives in round_shapes.items():
        if measures[kind][0].count:
            facts, extremes, emitters, digest = write_round_shapes(
                output, primitives, measures[kind][0], space, powers, directions
            )
            written.facts[KINDS[kind]] = facts | {"first_face": sum(model.counts[:kind])}
            written.extremes.append(extremes)
            written.emitters.append(EmitterSet.in_place(emitters))
            written.digests.append(digest)

    counts = {KINDS[kind]: sum(m.count for m in of_kind) for kind, of_kind in measures.items()}
    counts |= {"stored_triangles": sum(placed.triangles for placed in trees), "instances": instances}
    extent = {"bounds": bounds.tolist(), "area": sum(m.area for kind in measures.values() for m in kind)}
    written.facts["report"] = counts | extent | _statistics(output, counts["stored_triangles"])
    written.facts |= {"origin": space.origin.tolist(), "scale": space.scale, "cell": space.cell_around(bounds).tolist()}
    _finish(output, model, written, directions)


def _check_room(
    model: Model, plan: Plan, round_shapes: dict[int, Prototype], budget: Budget, folder: Path, scratch: Path
) -> None:
    instances, sizes = sum(repeated.copies for repeated in plan.repeated), []
    for kind in round_shapes:
        check_count(model.name, model.counts[kind], kind)
        sizes.append((model.counts[kind], shape_of(kind).size + _BVH_BYTES, shape_of(kind).size))
    for triangles in (*plan.flattened.values(), *(repeated.prototype for repeated in plan.repeated)):
        for chunk in islice(triangles.chunks(), 1):
            width = width_of(columns_for(attributes_of(chunk, useful_attributes(model.description))))
            sizes.append((triangles.count, triangle_bytes(width), 4 * width))
    stored, bucketed = (
        sum(count * size for count, size, _ in sizes),
        max((count * row for count, _, row in sizes), default=0),
    )
    check_disk(model.name, stored, bucketed, budget.limit, folder, scratch)
    budget.reserve(model.name, f"{instances:,} instances", instances * INSTANCE_WORK, "")


def _compile(plan: Plan, round_shapes: dict[int, Prototype]) -> None:
    """Together, which is quicker than as each is needed."""
    kernels = builder_kernels() + (kernels_in(outline) if plan.repeated else [])
    kernels += builder_kernels(anchor.SHAPE) if round_shapes else []
    CPU.compile(kernels + (kernels_in(bvh) if plan.repeated or round_shapes else []))


def _add_triangles(output: Output, written: _Written, trees: list[Placed], instanced: bool) -> None:
    """With instances, the flattened triangles are one more of them. Without, they are the scene's own tree."""
    written.digests += [placed.tree.digest for placed in trees]
    if instanced:
        written.facts["instances"], emitters, digest = write_instances(output, trees)
        written.facts["prototypes"] = [placed.facts() for placed in trees]
        written.emitters += emitters
        written.digests.append(digest)
    elif trees:
        written.facts["root"] = trees[0].tree.root
        written.emitters.append(EmitterSet.in_place(trees[0].tree.emitters))


def _statistics(output: Output, stored_triangles: int) -> dict[str, Any]:
    regions = len(output.regions) + output.bvh_stats.regions
    return {"regions": regions, "offset_bits": output.options.offset_bits} | output.stats.report(
        stored_triangles, output.bvh_stats
    )


def _finish(output: Output, model: Model, written: _Written, directions: NDArray[np.float32]) -> None:
    writer, facts = output.writer, written.facts
    if required := [feature for feature in FEATURES if feature in facts]:
        facts |= {"requires": required, "faces": sum(model.counts)}
    writer.add("regions", np.array(output.regions, REGION_ROW))
    if writer.position > integrity.CHECKED_WHOLE:
        writer.add("checksums", np.array(output.checksums, "<u4"))
    writer.add("hull", np.unique(farthest(np.stack(written.extremes, axis=1), directions), axis=0))
    if tables := emitter_tables(written.emitters):
        rows, groups, facts["emitted"] = tables
        writer.add("emitters", rows)
        if required:
            writer.add("emitter_groups", groups)
    if written.mirrored:
        writer.add("mirrored", np.array(written.mirrored, "<i8" if required else "<i4"))
    if model.objects.names not in ([], [""]):
        writer.add("objects", model.objects.to_json([sum(model.counts[:kind]) for kind in range(len(KINDS))]))
    facts["digest"] = zlib.crc32(np.array(written.digests, "<u4").data) if required else written.digests[0]
    writer.add("look", model.description.with_bitmaps(partial(_write_bitmap, writer)).to_json())
    writer.add("facts", json.dumps(facts, separators=(",", ":")).encode())
    writer.finish(version=2 if required else 1)


def _write_bitmap(writer: Writer, bitmap: Bitmap, section: str) -> Bitmap:
    assert bitmap.pixels is not None
    return Bitmap(bitmap.width, bitmap.height, writer.add(section, bitmap.pixels))
