"""The first and last stages: camera rays for some pixels, and their samples onto the film."""

from typing import NamedTuple

from kdrender.integrator.state import PathRay, PathState, RayQueues
from kdrender.lanes import (
    INFINITY,
    Float,
    Int,
    Table,
    Vec2,
    each,
    entry,
    inline,
    lane_numbers,
    splat3,
    store,
)
from kdrender.optics import sampler
from kdrender.optics.lens import CameraData, filter_offset, ray_through
from kdrender.optics.warps import disk
from kdrender.shapes.ray import Ray


class SampleBatch(NamedTuple):
    """Consecutive pixels of a tile, and the same few samples of each. A pixel's samples lie side by side."""

    left: int
    top: int
    width: int
    first_pixel: int
    pixels: int
    first_sample: int
    samples: int


@inline
def _divide(dividend: Int, divisor: int) -> tuple[Int, Int]:
    """Exact below 2 ** 22, which no wave and no task's count of pixels reaches."""
    quotient = Int((Float(dividend) + 0.5) * (1 / divisor))
    return quotient, dividend - quotient * divisor


@entry
def generate(
    state: PathState,
    queues: RayQueues,
    count: int,
    run: SampleBatch,
    lenses: Table[CameraData],
    seed: int,
    filter: int,
    pinhole: bool,
) -> None:
    lens, zero = lenses[0], Float(0)
    for at in each(count):
        pixel, index = _divide(lane_numbers() + at, run.samples)
        row, column = _divide(pixel + run.first_pixel, run.width)
        x, y = column + run.left, row + run.top
        points = sampler.start(seed, y << 16 | x, index + run.first_sample)
        offset = filter_offset(filter, sampler.sample_2d(points, sampler.DIRECTION))
        on_lens = Vec2(zero, zero) if pinhole else disk(sampler.sample_2d(points, sampler.CHOICE))
        origin, direction = ray_through(lens, Vec2(Float(x) + 0.5 + offset.x, Float(y) + 0.5 + offset.y), on_lens)
        store(queues.rays, at, Ray(origin, direction, zero, Float(INFINITY)))
        store(state.path, at, PathRay(lane_numbers() + at, points, splat3(1), Float(INFINITY)))
        store(state.sample.light, at, splat3(0))
        store(state.sample.covered, at, zero)
        store(state.sample.sky, at, splat3(0))
        store(state.sample.ground, at, Vec2(zero, zero))
