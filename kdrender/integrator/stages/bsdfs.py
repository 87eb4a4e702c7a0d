"""The BSDFs as stages. Each fills in its own interactions, so a scene pays only for those that it has."""

from typing import Annotated

from kdrender.integrator.state import PathState
from kdrender.lanes import Mask, StaticData, any_lane, load, stage, store, store_where
from kdrender.optics.bsdfs import BSDFS
from kdrender.optics.bsdfs.albedos import Albedos
from kdrender.optics.bsdfs.interface import Bsdf
from kdrender.optics.sampler import CHOICE, DIRECTION, sample_2d

# Each is a `Bsdf` that has the function in question.
_Prepared = Annotated[Bsdf, tuple(bsdf for bsdf in BSDFS if bsdf.prepare)]
_Evaluated = Annotated[Bsdf, tuple(bsdf for bsdf in BSDFS if bsdf.evaluate)]
_Sampled = Annotated[Bsdf, tuple(bsdf for bsdf in BSDFS if bsdf.sample)]


@stage
def prepare_bsdf(
    at: int, active: Mask, state: PathState, bsdf: _Prepared, number: int, lobes: StaticData, albedos: Albedos
) -> None:
    material = load(state.interaction.material, at)
    if any_lane(active & (material.bsdf == number)):
        store(lobes, at, bsdf.prepare(material, load(lobes, at), albedos))  # type: ignore[misc]


@stage
def evaluate_bsdf(at: int, active: Mask, state: PathState, bsdf: _Evaluated, number: int, lobes: StaticData) -> None:
    material, incoming = load(state.interaction.material, at), load(state.light_sample.direction, at)
    mine = active & (material.bsdf == number)
    if any_lane(mine):
        store_where(state.bsdf_eval, at, bsdf.evaluate(material, load(lobes, at), incoming), mine)  # type: ignore[misc]


@stage
def sample_bsdf(
    at: int, active: Mask, state: PathState, bsdf: _Sampled, number: int, lobes: StaticData, dimension: int
) -> None:
    material, sampler = load(state.interaction.material, at), load(state.interaction.receiver.sampler, at)
    mine = active & (material.bsdf == number)
    if any_lane(mine):
        random = sample_2d(sampler, dimension + DIRECTION)
        choice = sample_2d(sampler, dimension + CHOICE).y  # roulette takes the other half of this pair
        store_where(state.bsdf_sample, at, bsdf.sample(material, load(lobes, at), random, choice), mine)  # type: ignore[misc]
