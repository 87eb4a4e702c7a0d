"""The BSDFs as stages. Each fills in the vertices of its own kind, so a scene pays only for the kinds that it has."""

from typing import NamedTuple, TypeVar

from kdrender.integrator.state import PathState
from kdrender.lanes import (
    Entry,
    Float,
    Int,
    Mask,
    Queue,
    Table,
    Vec2,
    any_lane,
    each,
    entry,
    inline,
    load,
    select,
    store,
)
from kdrender.optics.bsdfs import diffuse, glass, pbr, rough_glass, thin_glass
from kdrender.optics.bsdfs.interface import DIFFUSE, GLASS, PBR, ROUGH_GLASS, THIN_GLASS
from kdrender.optics.sampler import CHOICE, sample_2d

T = TypeVar("T")


@inline
def _mine(state: PathState, at: int, kind: int) -> Mask:
    kinds: Int = load(state.vertex.surface.kind, at)
    return kinds == kind


@inline
def _update(queue: Queue[T], at: int, value: T, mine: Mask) -> None:
    store(queue, at, select(mine, value, load(queue, at)))


@inline
def _random(state: PathState, at: int, dimension: int) -> Vec2:
    return sample_2d(load(state.vertex.site.sampler, at), dimension)


@inline
def _choice(state: PathState, at: int, dimension: int) -> Float:
    """The other half of the pair that roulette draws from."""
    return _random(state, at, dimension + CHOICE).y


@entry
def evaluate_diffuse(state: PathState, count: int) -> None:
    for at in each(count):
        mine, surface = _mine(state, at, DIFFUSE), load(state.vertex.surface, at)
        if any_lane(mine):
            response = diffuse.evaluate(surface, load(state.incident.direction, at))
            _update(state.response, at, response, mine)


@entry
def sample_diffuse(state: PathState, count: int, dimension: int) -> None:
    for at in each(count):
        mine, surface = _mine(state, at, DIFFUSE), load(state.vertex.surface, at)
        if any_lane(mine):
            scatter = diffuse.sample(surface, _random(state, at, dimension))
            _update(state.scatter, at, scatter, mine)


@entry
def evaluate_pbr(state: PathState, count: int) -> None:
    for at in each(count):
        mine, surface = _mine(state, at, PBR), load(state.vertex.surface, at)
        if any_lane(mine):
            response = pbr.evaluate(surface, load(state.lobes, at), load(state.incident.direction, at))
            _update(state.response, at, response, mine)


@entry
def sample_pbr(state: PathState, count: int, dimension: int) -> None:
    for at in each(count):
        mine, surface = _mine(state, at, PBR), load(state.vertex.surface, at)
        if any_lane(mine):
            random, choice = _random(state, at, dimension), _choice(state, at, dimension)
            scatter = pbr.sample(surface, load(state.lobes, at), random, choice)
            _update(state.scatter, at, scatter, mine)


@entry
def sample_glass(state: PathState, count: int, dimension: int) -> None:
    for at in each(count):
        mine, surface = _mine(state, at, GLASS), load(state.vertex.surface, at)
        if any_lane(mine):
            scatter = glass.sample(surface, _choice(state, at, dimension))
            _update(state.scatter, at, scatter, mine)


@entry
def evaluate_rough_glass(state: PathState, count: int) -> None:
    for at in each(count):
        mine, surface = _mine(state, at, ROUGH_GLASS), load(state.vertex.surface, at)
        if any_lane(mine):
            response = rough_glass.evaluate(surface, load(state.incident.direction, at))
            _update(state.response, at, response, mine)


@entry
def sample_rough_glass(state: PathState, count: int, dimension: int) -> None:
    for at in each(count):
        mine, surface = _mine(state, at, ROUGH_GLASS), load(state.vertex.surface, at)
        if any_lane(mine):
            scatter = rough_glass.sample(surface, _random(state, at, dimension), _choice(state, at, dimension))
            _update(state.scatter, at, scatter, mine)


@entry
def evaluate_thin_glass(state: PathState, count: int) -> None:
    for at in each(count):
        mine, surface = _mine(state, at, THIN_GLASS), load(state.vertex.surface, at)
        if any_lane(mine):
            response = thin_glass.evaluate(surface, load(state.incident.direction, at))
            _update(state.response, at, response, mine)


@entry
def sample_thin_glass(state: PathState, count: int, dimension: int) -> None:
    for at in each(count):
        mine, surface = _mine(state, at, THIN_GLASS), load(state.vertex.surface, at)
        if any_lane(mine):
            scatter = thin_glass.sample(surface, _random(state, at, dimension), _choice(state, at, dimension))
            _update(state.scatter, at, scatter, mine)


@entry
def prepare_pbr(state: PathState, count: int, albedos: Table[pbr.AlbedoCell]) -> None:
    for at in each(count):
        if any_lane(_mine(state, at, PBR)):
            store(state.lobes, at, pbr.lobes_of(load(state.vertex.surface, at), albedos))


class Bsdf(NamedTuple):
    sample: Entry[[PathState, int, int], None]
    evaluate: Entry[[PathState, int], None] | None  # a smooth surface cannot use light samples


BSDFS = {
    DIFFUSE: Bsdf(sample_diffuse, evaluate_diffuse),
    PBR: Bsdf(sample_pbr, evaluate_pbr),
    GLASS: Bsdf(sample_glass, None),
    ROUGH_GLASS: Bsdf(sample_rough_glass, evaluate_rough_glass),
    THIN_GLASS: Bsdf(sample_thin_glass, evaluate_thin_glass),
}
