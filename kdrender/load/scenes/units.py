"""Gives the files of a join one unit of length."""

import logging
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from kdrender.errors import KdrenderError, printable
from kdrender.load.extent import bulk_box, placed_sample
from kdrender.load.model import Model
from kdrender.load.scenes.plan import MeshInput, ScenePlan

_ANOTHER_UNIT = 20  # the ratio of two reaches that suggests one. Inches are 25.4 millimetres


def in_one_unit(plan: ScenePlan, models: Mapping[MeshInput, Model]) -> ScenePlan:
    """Return the plan with each file that states its unit scaled to that of the first such file.

    The other files must seem to be in that unit. Those in a coordinate system are in its unit, whatever they state.
    """
    units = {each: model.unit for each, model in models.items() if model.unit and 1e-12 < model.unit < 1e12}
    if not units or plan.description.system:
        return plan
    first, unit = next(iter(units.items()))
    scales = {each: own / unit for each, own in units.items()}
    _check_unstated(models, scales)
    meshes = []
    for mesh in plan.meshes:
        scale = scales.get(mesh.input, 1)
        if not math.isclose(scale, 1, rel_tol=1e-6):  # some formats keep their unit in single precision
            notice = f"{mesh.input.given}: it is scaled by {scale:.6g}, to the unit of {first.given}"
            logging.getLogger("kdrender").info(printable(notice))
            mesh = replace(mesh, transform=np.diag([scale, scale, scale, 1]))
        meshes.append(mesh)
    return replace(plan, meshes=meshes)


def _check_unstated(models: Mapping[MeshInput, Model], scales: Mapping[MeshInput, float]) -> None:
    """Refuse files that state no unit, if they seem to be in another than those that have `scales`.

    Files of one format are judged together. Models in memory are where their owner has put them.
    """
    by_format = defaultdict[str, list[Model]](list)
    for each, model in models.items():
        if each not in scales and isinstance(each.given, Path):
            by_format[each.given.suffix.lower()].append(model)
    if not by_format:
        return
    stated_reach = max(_reach_of(models[each]) * scale for each, scale in scales.items())
    for unstated in by_format.values():
        reach = max(map(_reach_of, unstated))
        if 0 < _ANOTHER_UNIT * min(reach, stated_reach) < max(reach, stated_reach):
            first = models[next(iter(scales))]
            cause = f"its coordinates reach {reach:.3g} where those of {first.name} reach {stated_reach:.3g}"
            remedy = "place the files in a scene file, and give each its scale"
            raise KdrenderError(f"{unstated[0].name}: its unit is in doubt, since it states none and {cause}; {remedy}")


def _reach_of(model: Model) -> float:
    """Return a model's largest coordinate, less strays. Unlike its size, that of a small part is near the whole's."""
    sample = placed_sample(model.parts)
    return float(abs(bulk_box(sample)).max()) if len(sample) else 0.0
