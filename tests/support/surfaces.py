"""One material at every interaction of a wave, for tests of the BSDFs' stages."""

import math
from typing import Annotated

from kdrender.description.material import Material
from kdrender.integrator.stages import bsdfs
from kdrender.integrator.state import PathState, RayQueues
from kdrender.lanes import BATCH, Mask, Queue, StaticData, allocate, load, stage, store
from kdrender.optics.bsdfs import BSDFS
from kdrender.optics.bsdfs.interface import TRANSMITS, Bsdf, BsdfEval
from kdrender.optics.bsdfs.layer_weights import LayerParameters
from kdrender.shapes.ray import Hit, Ray

COAT = {"clearcoat": 0.8, "clearcoat_roughness": 0.5, "clearcoat_normal": (0.28, 0, 0.96)}
SHEEN = {"sheen": (0.3, 0.9, 0.6), "sheen_roughness": 0.6}
FILM = {"iridescence": 0.9, "iridescence_ior": 1.7, "iridescence_thickness": 320}
BRUSHED = {"anisotropy": 0.7, "tangent": (0.6, 0.8, 0), "roughness": 0.5}
SOLID = {"transmission": 0.8, "has_volume": 1}
LAYERED = {
    "specular": {"specular": 0.7, "specular_color": (30, 4, 0.5)},
    "no specular": {"specular": 0},
    "clearcoat": COAT,
    "sheen": SHEEN,
    "smooth sheen": SHEEN | {"sheen_roughness": 0.3},
    "thin wall": {"transmission": 0.8, "metallic": 0.2},
    "into a solid": SOLID,
    "out of a solid": SOLID | {"eta": 1 / 1.5},
    "iridescence": FILM,
    "iridescent metal": FILM | {"metallic": 1},
    "anisotropy": BRUSHED | {"metallic": 1},
    "all of them": COAT | SHEEN | FILM | BRUSHED | SOLID | {"metallic": 0.3, "roughness": 0.7},
}


def fill(queue, value):
    """Set a whole wave's entries to one value, or each to a row of its own."""
    queue.to_numpy().T[:BATCH] = value


def taken(queue):
    """Return a copy of a whole wave's entries, with a row for each."""
    return queue.to_numpy().T[:BATCH].astype(float)


def surface(cosine, **parameters):
    """Return a material's values by name, at a point whose normal is +Z and which is seen at this cosine."""
    usual = {
        "normal": (0, 0, 1),
        "outgoing": (math.sqrt(1 - cosine**2), 0, cosine),
        "color": (0.9, 0.5, 0.2),
        "roughness": 0.7,
        "eta": 1.5,
        "clearcoat_normal": (0, 0, 1),
        "tangent": (1, 0, 0),
        "flags": TRANSMITS if "transmission" in parameters else 0,
    }
    return vars(Material()) | usual | parameters


def set_surface(state, bsdf, cosine, **parameters):
    """Put that surface at every interaction, and return the BSDF's prepared lobes. The BSDF's number is 0."""
    lobes = allocate(bsdf.data)
    for name, value in surface(cosine, **parameters).items():
        if hasattr(state.interaction.material, name):
            fill(getattr(state.interaction.material, name), value)
        elif bsdf.reads_layers and name in LayerParameters._fields:
            fill(getattr(lobes.layers, name), value)
    if bsdf.prepare:
        bsdfs.prepare_bsdf(BATCH, state.interaction.material, bsdf, 0, lobes, bsdf.albedos())
    return lobes


def sample_bsdf(state, bsdf, lobes):
    """Fill `state.bsdf_sample`, as a render does."""
    queues = RayQueues(allocate(Queue[Ray]), allocate(Queue[Hit]))
    bsdfs.extend_paths(BATCH, state, queues, bsdf, 0, lobes, 8, 1.0, False, 0)


@stage
def _evaluate(
    at: int,
    active: Mask,
    state: PathState,
    bsdf: Annotated[Bsdf, tuple(bsdf for bsdf in BSDFS if bsdf.evaluate)],
    lobes: StaticData,
    out: Queue[BsdfEval],
) -> None:
    material = load(state.interaction.material, at)
    store(out, at, bsdf.evaluate(material, load(lobes, at), load(state.light_sample.direction, at)))


def evaluate_bsdf(state, bsdf, lobes, incoming):
    """Return the BSDF's values and densities for a wave of directions."""
    out = allocate(Queue[BsdfEval])
    fill(state.light_sample.direction, incoming)
    _evaluate(BATCH, state, bsdf, lobes, out)
    return BsdfEval(taken(out.value), taken(out.pdf))
