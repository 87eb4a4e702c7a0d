"""The BSDFs as stages. Each fills in the vertices of its own kind, so a scene pays only for the kinds that it has."""

from typing import NamedTuple, TypeVar

from kdrender.integrator.state import Wave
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
    kernel,
    load,
    select,
    store,
)
from kdrender.optics.bsdfs import diffuse, glass, pbr, rough_glass, thin_glass
from kdrender.optics.bsdfs.interface import DIFFUSE, GLASS, PBR, ROUGH_GLASS, THIN_GLASS
from kdrender.optics.sampler import CHOICE, draw

T = TypeVar("T")


@kernel
def _mine(wave: Wave, at: int, kind: int) -> Mask:
    kinds: Int = load(wave.vertex.surface.kind, at)
    return kinds == kind


@kernel
def _update(queue: Queue[T], at: int, value: T, mine: Mask) -> None:
    store(queue, at, select(mine, value, load(queue, at)))


@kernel
def _random(wave: Wave, at: int, dimension: int) -> Vec2:
    return draw(load(wave.vertex.site.sampler, at), dimension)


@kernel
def _choice(wave: Wave, at: int, dimension: int) -> Float:
    """The other half of the pair that roulette draws from."""
    return _random(wave, at, dimension + CHOICE).y


@entry
def evaluate_diffuse(wave: Wave, count: int) -> None:
    for at in each(count):
        mine, surface = _mine(wave, at, DIFFUSE), load(wave.vertex.surface, at)
        if any_lane(mine):
            response = diffuse.evaluate(surface, load(wave.incident.direction, at))
            _update(wave.response, at, response, mine)


@entry
def sample_diffuse(wave: Wave, count: int, dimension: int) -> None:
    for at in each(count):
        mine, surface = _mine(wave, at, DIFFUSE), load(wave.vertex.surface, at)
        if any_lane(mine):
            scatter = diffuse.sample(surface, _random(wave, at, dimension))
            _update(wave.scatter, at, scatter, mine)


@entry
def evaluate_pbr(wave: Wave, count: int) -> None:
    for at in each(count):
        mine, surface = _mine(wave, at, PBR), load(wave.vertex.surface, at)
        if any_lane(mine):
            response = pbr.evaluate(surface, load(wave.lobes, at), load(wave.incident.direction, at))
            _update(wave.response, at, response, mine)


@entry
def sample_pbr(wave: Wave, count: int, dimension: int) -> None:
    for at in each(count):
        mine, surface = _mine(wave, at, PBR), load(wave.vertex.surface, at)
        if any_lane(mine):
            random, choice = _random(wave, at, dimension), _choice(wave, at, dimension)
            scatter = pbr.sample(surface, load(wave.lobes, at), random, choice)
            _update(wave.scatter, at, scatter, mine)


@entry
def sample_glass(wave: Wave, count: int, dimension: int) -> None:
    for at in each(count):
        mine, surface = _mine(wave, at, GLASS), load(wave.vertex.surface, at)
        if any_lane(mine):
            scatter = glass.sample(surface, _choice(wave, at, dimension))
            _update(wave.scatter, at, scatter, mine)


@entry
def evaluate_rough_glass(wave: Wave, count: int) -> None:
    for at in each(count):
        mine, surface = _mine(wave, at, ROUGH_GLASS), load(wave.vertex.surface, at)
        if any_lane(mine):
            response = rough_glass.evaluate(surface, load(wave.incident.direction, at))
            _update(wave.response, at, response, mine)


@entry
def sample_rough_glass(wave: Wave, count: int, dimension: int) -> None:
    for at in each(count):
        mine, surface = _mine(wave, at, ROUGH_GLASS), load(wave.vertex.surface, at)
        if any_lane(mine):
            scatter = rough_glass.sample(surface, _random(wave, at, dimension), _choice(wave, at, dimension))
            _update(wave.scatter, at, scatter, mine)


@entry
def evaluate_thin_glass(wave: Wave, count: int) -> None:
    for at in each(count):
        mine, surface = _mine(wave, at, THIN_GLASS), load(wave.vertex.surface, at)
        if any_lane(mine):
            response = thin_glass.evaluate(surface, load(wave.incident.direction, at))
            _update(wave.response, at, response, mine)


@entry
def sample_thin_glass(wave: Wave, count: int, dimension: int) -> None:
    for at in each(count):
        mine, surface = _mine(wave, at, THIN_GLASS), load(wave.vertex.surface, at)
        if any_lane(mine):
            scatter = thin_glass.sample(surface, _random(wave, at, dimension), _choice(wave, at, dimension))
            _update(wave.scatter, at, scatter, mine)


@entry
def prepare_pbr(wave: Wave, count: int, albedos: Table[pbr.Square]) -> None:
    for at in each(count):
        if any_lane(_mine(wave, at, PBR)):
            store(wave.lobes, at, pbr.lobes_of(load(wave.vertex.surface, at), albedos))


class Bsdf(NamedTuple):
    sample: Entry[[Wave, int, int], None]
    evaluate: Entry[[Wave, int], None] | None  # a smooth surface cannot use light samples


BSDFS = {
    DIFFUSE: Bsdf(sample_diffuse, evaluate_diffuse),
    PBR: Bsdf(sample_pbr, evaluate_pbr),
    GLASS: Bsdf(sample_glass, None),
    ROUGH_GLASS: Bsdf(sample_rough_glass, evaluate_rough_glass),
    THIN_GLASS: Bsdf(sample_thin_glass, evaluate_thin_glass),
}
