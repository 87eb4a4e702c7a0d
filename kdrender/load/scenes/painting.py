"""Gives a plan's meshes and instances their values, colours and radii, and colours those that have values."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import triple
from kdrender.description.color_scale import ColorScale
from kdrender.description.material import Material
from kdrender.image.tonemap import linear_from_bytes
from kdrender.load.model import Model, Part
from kdrender.load.scenes.plan import MeshInput, PlannedMesh, ScenePlan
from kdrender.load.tinting import MATERIAL_BYTES, palette_of
from kdrender.load.values.attaching import INSTANCES, place_of, with_colors, with_point_radii, with_values
from kdrender.load.values.coloring import Coloring, colored, colors_of, has_values, values_in
from kdrender.memory import Budget


def paint(plan: ScenePlan, models: dict[MeshInput, Model]) -> None:
    """Replace the plan's meshes, and their models, by coloured ones. The plan's description gains the scales."""
    by_coloring = defaultdict[Coloring, list[int]](list)
    for number, given in enumerate(plan.meshes):
        with plan.naming(given.input):
            mesh, model = _with_arrays(given, models[given.input])
        plan.meshes[number] = mesh
        models[mesh.input] = model
        if mesh.instance_values is not None or (mesh.input.coloring.label is not None and has_values(model)):
            by_coloring[mesh.input.coloring].append(number)

    scales = []
    for coloring, numbers in by_coloring.items():
        scale = coloring.scale_for(plan.name, _values_of([plan.meshes[number] for number in numbers], models))
        scales.append(scale)
        for number in numbers:
            mesh = plan.meshes[number]
            plan.meshes[number], models[mesh.input] = _in_scale(mesh, models[mesh.input], scale)
    plan.description.color_scales = scales or None


def _with_arrays(mesh: PlannedMesh, model: Model) -> tuple[PlannedMesh, Model]:
    """Return a mesh and its model, each with those of the user's arrays that belong to it."""
    values, colors, radii, stated_place = mesh.input.arrays
    instances = None if mesh.instances is None else mesh.copies
    if values is not None:
        place = place_of(model, "values", len(values), stated_place, instances)
        if place == INSTANCES:
            mesh = replace(mesh, instance_values=values)
        else:
            model = with_values(model, values, place)
    elif colors is not None:
        is_of_instances = stated_place is None and len(colors) == instances
        place = INSTANCES if is_of_instances else place_of(model, "colors", len(colors), stated_place, instances)
        if place == INSTANCES:
            mesh = replace(mesh, instance_colors=colors)
        else:
            mesh = replace(mesh, keeps_colors=True)
            model = with_colors(model, colors, place)
    if radii is not None:
        model = with_point_radii(model, radii)
    return mesh, model


def _values_of(meshes: list[PlannedMesh], models: dict[MeshInput, Model]) -> Iterator[NDArray[Any]]:
    for mesh in meshes:
        if mesh.instance_values is None:
            yield from values_in(models[mesh.input])
        else:
            yield mesh.instance_values


def _in_scale(mesh: PlannedMesh, model: Model, scale: ColorScale) -> tuple[PlannedMesh, Model]:
    """Return a mesh and its model in the colours of their values. A model that meshes share is coloured only once."""
    if mesh.instance_values is not None:
        return replace(mesh, instance_colors=colors_of(mesh.instance_values, scale)), model
    if has_values(model):
        model = colored(model, scale)
    return replace(mesh, keeps_colors=True), model


def tinted(name: str, parts: list[Part], mesh: PlannedMesh, materials: list[Material], budget: Budget) -> list[Part]:
    """Return a mesh's placed parts, split by their instances' colours. Their materials are added to `materials`.

    They keep their prototypes, and so still share their triangles.
    """
    if mesh.instance_colors is None or not parts:
        return parts
    tints, tint_numbers = palette_of(linear_from_bytes(mesh.instance_colors[:, :3]))
    material_count = sum(len(part.materials) for part in parts)
    budget.reserve(name, "its instances' colours", len(tints) * material_count * MATERIAL_BYTES, "")
    order = np.argsort(tint_numbers, kind="stable")
    groups = np.split(order, np.cumsum(np.bincount(tint_numbers))[:-1])

    split = []
    for part in parts:
        own = [materials[number] for number in part.materials]
        placements = np.arange(len(part.transforms)).reshape(mesh.copies, -1)
        for tint, instances in zip(tints.tolist(), groups, strict=True):
            rows = placements[instances].ravel()
            numbers = range(len(materials), len(materials) + len(own))
            materials += [replace(material, color=triple(tint)) for material in own]
            split.append(
                replace(part, transforms=part.transforms[rows], first_faces=part.first_faces[rows], materials=numbers)
            )
    return split
