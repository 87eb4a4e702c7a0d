"""The steps of a build. The file depends on the model alone: not on the workers, and not on what spills to disk."""

import json
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from kdrender.builder import halving, neighbours, scans
from kdrender.builder.bitmaps import NO_BITMAPS, StoredBitmaps, write_bitmaps
from kdrender.builder.disk import check_disk
from kdrender.builder.emitters import EmitterSet, emitter_tables
from kdrender.builder.instancing import extent
from kdrender.builder.instancing.plan import Plan, Repeated, plan_for
from kdrender.builder.instancing.write import INSTANCE_WORK, PlacedTree, write_instances, write_prototype
from kdrender.builder.kdtree import write_kd_tree
from kdrender.builder.measure import Measures, check_measures, measure, useful_attributes
from kdrender.builder.output import Output
from kdrender.builder.region import builder_kernels
from kdrender.builder.round_shapes import write_round_shapes
from kdrender.builder.sizes import BuildSizes
from kdrender.builder.space import LocalSpace
from kdrender.builder.splats import highest_degree, write_splats
from kdrender.builder.upright import Glimpse, settled_guess
from kdrender.description.axes import UpGuess
from kdrender.description.material import Bitmap
from kdrender.description.scene import SceneDescription
from kdrender.kdt.container import Writer
from kdrender.lanes import kernels_in
from kdrender.lanes.device import CPU
from kdrender.load.flattening import flattened
from kdrender.load.model import MODEL_KINDS, SPLAT, Model, Prototype, check_count
from kdrender.memory import Budget
from kdrender.options import BuildOptions
from kdrender.scene.contents import HIERARCHIES, features_of
from kdrender.shapes import anchor
from kdrender.shapes.hull import directions_for, farthest
from kdrender.shapes.primitive import LINE, POINT, TRIANGLE
from kdrender.tree.building import bvh


def write_scene(
    model: Model,
    file: BinaryIO,
    folder: Path,
    options: BuildOptions,
    budget: Budget,
    samples: float,
    sizes: BuildSizes,
    stored: StoredBitmaps = NO_BITMAPS,
) -> None:
    """Build a model into `file`, which lies in `folder`.

    A file that is for one render of so many `samples` may get a coarser tree. For any other, they are infinite.
    The file may begin with some of the model's bitmaps, which were `stored` for all the poses of a clip.
    """
    powers = np.array([material.power for material in model.description.materials])
    scratch = Path(options.tmp_dir or folder)
    plan = plan_for(model, options.instancing, powers, sizes.worth_instancing)
    in_bvhs = {kind: flattened(model.parts_of(kind)) for kind in (POINT, LINE, SPLAT) if model.parts_of(kind)}
    _check_room(model, plan, list(in_bvhs), budget, folder, scratch)
    _compile(plan, list(in_bvhs), model.description)
    digest = 0 if stored.sections else _digest_of(model.description)  # it reads every texel, and serves checkpoints
    output = Output(model.name, options, sizes, budget, scratch, Writer(file, stored.sections), digest, samples)
    output.checksums.extend(stored.checksums)
    build = _Build(model, output, powers)

    # A prototype has local coordinates of its own. All else must wait for the scene's, which depend on everything.
    for repeated in plan.repeated:
        build.add_prototype(repeated)
    flat_measures = {first_face: build.measure(triangles) for first_face, triangles in plan.flattened.items()}
    bvh_measures = {kind: build.measure(primitives) for kind, primitives in in_bvhs.items()}
    build.choose_space()

    for first_face, triangles in plan.flattened.items():
        build.add_flattened(triangles, flat_measures[first_face], first_face)
    build.join_trees()
    for kind, primitives in in_bvhs.items():
        build.add_bvh(primitives, bvh_measures[kind])
    build.finish(stored)


def _digest_of(description: SceneDescription) -> int:
    """Return a checksum of what every picture depends on.

    It leaves out the options, the guess of the up axis, the sides that are hidden and the near planes, which a
    checkpoint records for itself, and the coordinate system.
    """

    def checksum_for_offset(bitmap: Bitmap, section: str) -> Bitmap:
        return Bitmap(bitmap.width, bitmap.height, bitmap.checksum())

    materials = [replace(material, single_sided=False) for material in description.materials]
    cameras = [replace(camera, near=0.0) for camera in description.file_cameras]
    stripped = replace(description, options={}, up_guess=None, system=None, materials=materials, file_cameras=cameras)
    stripped.pose = None  # which only names what the geometry shows
    return zlib.crc32(stripped.with_bitmaps(checksum_for_offset).to_json())


class _Build:
    """Writes a model's hierarchies one by one, and gathers what they leave for the file's last sections."""

    def __init__(self, model: Model, output: Output, powers: NDArray[np.float64]) -> None:
        self._model = model
        self._output = output
        self._powers = powers
        self._useful = useful_attributes(model)
        self._first_faces = [sum(model.counts[:kind]) for kind in range(len(MODEL_KINDS))]
        self._measures: dict[int, list[Measures]] = {kind: [] for kind in range(len(MODEL_KINDS))}
        self._trees: list[PlacedTree] = []
        self._facts: dict[str, Any] = {}
        self._extremes: list[NDArray[Any]] = []
        self._emitters: list[EmitterSet] = []
        self._digests: list[int] = []
        self._mirrored = list(model.mirrored)  # a face that is mirrored once more is listed twice, which undoes it
        self._instances = 0

    def _first_pass(self, primitives: Prototype, powers: NDArray[np.float64]) -> Measures:
        return measure(primitives, powers, self._useful, self._output.threads_for_pass(primitives.count))

    def _all_measures(self) -> list[Measures]:
        return [measured for of_kind in self._measures.values() for measured in of_kind]

    def measure(self, primitives: Prototype) -> Measures:
        """Return the measures of some flattened primitives, and count them as part of the scene."""
        measured = self._first_pass(primitives, self._powers)
        self._measures[primitives.kind].append(measured)
        return measured

    def add_prototype(self, repeated: Repeated) -> None:
        """Write a prototype's tree, and count its instances as part of the scene."""
        measured = self._first_pass(repeated.prototype, repeated.powers)
        if measured.count:
            placed, measured = write_prototype(self._output, repeated, measured, self._powers)
            self._trees.append(placed)
            self._instances += repeated.copies
        self._measures[TRIANGLE].append(measured)

    def choose_space(self) -> None:
        """Settle the scene's bounds and its local coordinates. Everything must have been measured."""
        self._bounds = check_measures(self._model.name, self._measures)
        sample = [part for measured in self._all_measures() for part in measured.sample]
        self._space = LocalSpace.around(self._bounds, sample)
        self._glimpse = Glimpse.of(sample, is_cloud=not self._model.counts[TRIANGLE])
        self._directions = directions_for(self._space.cell_around(self._bounds))
        for placed in self._trees:
            self._extremes.append(placed.localise(self._space, self._directions))

    def add_flattened(self, triangles: Prototype, measured: Measures, first_face: int) -> None:
        """Write the tree of some triangles that are not instanced, whose numbers count from `first_face`."""
        if not measured.count:
            return
        tree = write_kd_tree(self._output, triangles, measured, self._space, self._powers, self._directions)
        self._trees.append(PlacedTree.in_place(tree, measured, self._space, first_face, len(self._powers)))
        self._extremes.append(tree.extremes)
        self._mirrored += [first_face + face for face in measured.mirrored]

    def join_trees(self) -> None:
        """Write the BVH of the instances, of which the flattened triangles are one more.

        Without instances, those triangles' tree is the scene's own.
        """
        self._digests += [placed.tree.digest for placed in self._trees]
        if self._instances:
            facts, emitters, digest = write_instances(self._output, self._trees)
            self._facts["instances"] = facts
            self._facts["prototypes"] = [placed.facts() for placed in self._trees]
            self._emitters += emitters
            self._digests.append(digest)
        elif self._trees:
            tree = self._trees[0].tree
            self._facts["root"] = tree.root
            self._emitters.append(EmitterSet.in_place(tree.emitters))

    def add_bvh(self, primitives: Prototype, measured: Measures) -> None:
        """Write the BVH of the points, of the lines, or of the splats."""
        if not measured.count:
            return
        output = self._output
        if primitives.kind == SPLAT:
            degree = highest_degree(self._model.parts_of(SPLAT))
            written = write_splats(output, primitives, degree, measured, self._space, self._directions)
        else:
            written = write_round_shapes(output, primitives, measured, self._space, self._powers, self._directions)
        self._facts[MODEL_KINDS[primitives.kind]] = written.facts | {"first_face": self._first_faces[primitives.kind]}
        self._extremes.append(written.extremes)
        self._emitters.append(EmitterSet.in_place(written.emitters))
        self._digests.append(written.digest)

    def finish(self, stored: StoredBitmaps) -> None:
        """Write the sections that follow the hierarchies, and then the directory."""
        model = self._model
        writer = self._output.writer
        bvhs = [name for name in (*HIERARCHIES, "splats") if name in self._facts]
        hull = farthest(np.stack(self._extremes, axis=1), self._directions)
        facts = self._facts | self._scene_facts(bvhs, hull)

        description = write_bitmaps(self._output, model.description, stored)
        self._output.add_region_tables()
        writer.add("hull", np.unique(hull, axis=0))
        if tables := emitter_tables(self._emitters):
            writer.add("emitters", tables.rows)
            writer.add("emitter_groups", tables.groups)
            facts["emitted"] = tables.power
        if self._mirrored:
            writer.add("mirrored", np.sort(np.array(self._mirrored, "<i8")))
        if model.objects.has_names:
            writer.add("objects", model.objects.to_json(self._first_faces))
        cad_faces = model.cad_faces()
        if len(cad_faces.bodies):
            writer.add("cad_faces", cad_faces.bounds)
            writer.add("cad_bodies", cad_faces.bodies)
        description.up_guess = self._up_guess(hull)
        writer.add("look", description.to_json())
        writer.add("facts", json.dumps(facts, separators=(",", ":")).encode())
        writer.finish()

    def _up_guess(self, local_hull: NDArray[np.float32]) -> UpGuess | None:
        """Return the guess to store. One that agrees with the scene's own axis is not worth that."""
        description = self._model.description
        guess = description.up_guess
        if guess and guess.is_tentative and "splats" not in self._facts:  # the shape of a capture says nothing
            hull = local_hull.astype(float) / self._space.scale + self._space.origin
            guess = settled_guess(guess, hull, self._glimpse)
        return guess if guess and guess.axis != description.up else None

    def _scene_facts(self, bvhs: list[str], local_hull: NDArray[np.float32]) -> dict[str, Any]:
        """Return the facts that belong to no one hierarchy."""
        # Checkpoints know a scene by its digest, so the way in which that is made must not change.
        digest = zlib.crc32(np.array(self._digests, "<u4").data) if bvhs else self._digests[0]
        features = features_of(self._model.description)
        cell = self._space.cell_around(self._bounds)
        if any(measured.is_scanned for measured in self._all_measures()):
            features.append("scans")
            corners = np.vstack([cell, local_hull])  # a scan's bounds are its points', and its spheres reach farther
            cell = np.stack([corners.min(0), corners.max(0)])
        return {
            "report": self._report(),
            "origin": self._space.origin.tolist(),
            "scale": self._space.scale,
            "cell": cell.tolist(),
            "digest": digest,
            "faces": sum(self._model.counts),
            "requires": [*bvhs, *features],
        }

    def _report(self) -> dict[str, Any]:
        output = self._output
        counts = {
            MODEL_KINDS[kind]: sum(measured.count for measured in of_kind) for kind, of_kind in self._measures.items()
        }
        if not counts["splats"]:
            del counts["splats"]
        stored = sum(placed.triangles for placed in self._trees)
        return {
            **counts,
            "stored_triangles": stored,
            "instances": self._instances,
            "bounds": self._bounds.tolist(),
            "area": sum(measured.area for measured in self._all_measures()),
            "regions": len(output.regions) + output.bvh_stats.regions,
            "offset_bits": output.options.offset_bits,
            **output.stats.report(stored, output.bvh_stats),
        }


def _check_room(model: Model, plan: Plan, in_bvhs: list[int], budget: Budget, folder: Path, scratch: Path) -> None:
    """Refuse a model that has too many of a kind `in_bvhs`, too little disk, or too little memory for its instances."""
    for kind in in_bvhs:
        check_count(model.name, model.counts[kind], kind)
    check_disk(model, plan, budget.limit, folder, scratch)
    instances = sum(repeated.copies for repeated in plan.repeated)
    budget.reserve(model.name, f"{instances:,} instances", instances * INSTANCE_WORK, "")


def _compile(plan: Plan, in_bvhs: list[int], description: SceneDescription) -> None:
    """Compile the build's kernels together, which is quicker than as each is needed. Some kinds lie `in_bvhs`."""
    kernels = builder_kernels()
    if plan.repeated:
        kernels += kernels_in(extent)
    if in_bvhs:
        kernels += builder_kernels(anchor.SHAPE)
    if POINT in in_bvhs:
        kernels += kernels_in(neighbours, scans)
    if plan.repeated or in_bvhs:
        kernels += kernels_in(bvh)
    if description.textures:
        kernels += kernels_in(halving)
    CPU.compile(kernels)
