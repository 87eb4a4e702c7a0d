"""Loads the models of a plan, within the budget and the limits, and has them assembled."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np

from kdrender.description.system import CoordinateSystem
from kdrender.errors import TooLittleMemory, explaining
from kdrender.load.contents import file_holding
from kdrender.load.formats import MESH_FORMATS
from kdrender.load.graph import PLACEMENT_BYTES, check_placements
from kdrender.load.model import Model, Radius
from kdrender.load.radii import Radii
from kdrender.load.scenes.assembly import assemble, placement_count
from kdrender.load.scenes.painting import paint, tinted
from kdrender.load.scenes.plan import MeshInput, PlannedMesh, ScenePlan
from kdrender.load.scenes.units import in_one_unit
from kdrender.load.sizing import Company, auto_radius, radii_for, with_radii, without_radius_zero
from kdrender.load.systems.placing import located, relabelled
from kdrender.load.upright import joint_up, shared_guess
from kdrender.memory import Budget
from kdrender.progress import phase
from kdrender.shapes.primitive import TRIANGLE

LoadMesh = Callable[[MeshInput], Model]

_MESH_GROWTH = 16  # bytes of memory for each byte of a mesh that loads whole
_INSTANCES_MEASURED = 1000


def load_scene(plan: ScenePlan, load_mesh: LoadMesh, budget: Budget, system: CoordinateSystem | None) -> Model:
    """Return the model of a scene file's plan, in which each mesh's points and lines have their own radii."""
    plan = plan.copy()
    models = _located(plan, _load_within(budget, plan, load_mesh), system)
    placements = placement_count(plan, models)
    check_placements(plan.name, placements)
    budget.reserve(plan.name, "its instances", placements * PLACEMENT_BYTES, "")
    paint(plan, models)

    guess = plan.description.up_guess
    if guess and not any(map(_may_be_turned, plan.meshes)) and (shared := shared_guess(list(models.values()))):
        plan.description.up_guess = replace(shared, scope=guess.scope)

    @cache
    def unscaled_radius(mesh_input: MeshInput, kind: int) -> Radius:
        return auto_radius(models[mesh_input], kind, is_alone=mesh_input.radii.of(kind) == "alone")

    def radii_of(mesh: PlannedMesh) -> dict[int, Radius]:
        def auto(kind: int) -> Radius:
            return unscaled_radius(mesh.input, kind).times(_typical_scale(mesh))

        return radii_for(models[mesh.input], mesh.radii, auto)

    whole = assemble(plan, models, [radii_of(mesh) for mesh in plan.meshes])
    return without_radius_zero(_finished(whole, plan, models, budget))


def _finished(whole: Model, plan: ScenePlan, models: dict[MeshInput, Model], budget: Budget) -> Model:
    """Return the scene with its instances' colours.

    Automatic radii shrink where one file's points or lines would bury another's faces.
    """
    company = Company(whole.parts_of(TRIANGLE))
    remaining = iter(whole.parts)
    parts = []
    for mesh in plan.meshes:
        model = models[mesh.input]
        own = list(islice(remaining, len(model.parts) if mesh.copies else 0))
        if not model.parts_of(TRIANGLE):
            own = company.fitted(own, mesh.radii)
        parts += tinted(plan.name, own, mesh, whole.description.materials, budget)
    return replace(whole, parts=parts)


def load_join(
    plan: ScenePlan, load_mesh: LoadMesh, radii: Radii, is_up_named: bool, system: CoordinateSystem | None
) -> Model:
    """Return the model of a join's plan. It has one up axis, and its points or lines are sized together."""
    plan = plan.copy()
    inputs = plan.inputs()
    models = {}
    with phase("reading", len(inputs), "models") as advance:
        for mesh_input in inputs:
            models[mesh_input] = load_mesh(mesh_input)
            advance(1)
    models = _located(plan, models, system)
    if not is_up_named:
        plan.description.up, plan.description.up_guess = joint_up(list(models.values()))
    check_placements(plan.name, placement_count(plan, models))
    return with_radii(assemble(in_one_unit(plan, models), models), radii)


def _located(plan: ScenePlan, models: dict[MeshInput, Model], given: CoordinateSystem | None) -> dict[MeshInput, Model]:
    """Return the models in proportion, and give the plan the coordinate system of those that stay where they are."""
    unmoved = (mesh for mesh in plan.meshes if mesh.instances is None and np.array_equal(mesh.transform, np.eye(4)))
    staying = {mesh.input: models[mesh.input] for mesh in unmoved}
    placed = dict(zip(staying, located(list(staying.values()), given), strict=True))
    if placed:
        plan.description.system = next(iter(placed.values())).description.system
    elif given:
        plan.description.system = relabelled(None, given, plan.name)
    for each, model in models.items():
        if each not in placed:
            (placed[each],) = located([model], None)
    return {each: placed[each] for each in models}


def _may_be_turned(mesh: PlannedMesh) -> bool:
    """Tell whether a mesh is instanced, or is placed by more than a scale and a shift."""
    return mesh.instances is not None or not np.array_equal(np.sign(mesh.transform[:3, :3]), np.eye(3))


def _load_within(budget: Budget, plan: ScenePlan, load_mesh: LoadMesh) -> dict[MeshInput, Model]:
    """Return the model of each input. A budget that is named for one also holds those that are still to be loaded."""
    inputs = plan.inputs()
    models = {}
    for number, mesh_input in enumerate(inputs):
        try:
            with plan.naming(mesh_input):
                models[mesh_input] = load_mesh(mesh_input)
        except TooLittleMemory as error:
            files = [later.given for later in inputs[number + 1 :] if isinstance(later.given, Path)]
            still_needed = sum(map(_memory_to_load, files))
            if still_needed and error.needed:
                raise budget.too_small(plan.name, "its meshes", error.needed + still_needed) from None
            raise
    return models


def _memory_to_load(file: Path) -> int:
    """Return about how many bytes it takes to load a file, which is none if it is streamed."""
    file = file_holding(file)
    with explaining(file, "read it", "check its permissions"), file.open("rb") as opened:
        start = opened.read(1024)
    mesh_format = MESH_FORMATS.get(file.suffix.lower())
    streams = mesh_format.streams if mesh_format else "never"
    is_binary = b"\0" in start or b"format binary" in start
    if streams == "always" or (streams == "binary" and is_binary):
        return 0
    return file.stat().st_size * _MESH_GROWTH


def _typical_scale(mesh: PlannedMesh) -> float:
    """Return the median of the scales at which a mesh is placed, or 1 if that says nothing."""
    linear = mesh.transform[None, :3, :3]
    if mesh.instances is not None:
        linear = mesh.instances[:_INSTANCES_MEASURED, :3, :3] @ mesh.transform[:3, :3]
    if not len(linear):
        return 1.0
    scales = np.sort(np.sqrt((linear**2).sum((1, 2)) / 3))
    return float(scales[(len(scales) - 1) // 2]) or 1.0
