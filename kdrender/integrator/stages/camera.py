"""The first and last stages: camera rays for some pixels, and their samples onto the film."""

from typing import NamedTuple

from kdrender.integrator.state import Path, Traffic, Wave
from kdrender.lanes import (
    INFINITY,
    Float,
    Int,
    Table,
    Vec2,
    each,
    entry,
    grey,
    kernel,
    lane_numbers,
    store,
)
from kdrender.optics import sampler
from kdrender.optics.lens import Lens, filter_offset, ray_through
from kdrender.optics.warps import disk
from kdrender.shapes.ray import Ray


class Run(NamedTuple):
    """Consecutive pixels of a tile, and the same few samples of each. A pixel's samples lie side by side."""

    left: int
    top: int
    width: int
    first_pixel: int
    pixels: int
    first_sample: int
    samples: int


@kernel
def _divide(dividend: Int, divisor: int) -> tuple[Int, Int]:
    """Exact below 2 ** 22, which no wave and no task's count of pixels reaches."""
    quotient = Int((Float(dividend) + 0.5) * (1 / divisor))
    return quotient, dividend - quotient * divisor


@entry
def generate(
    wave: Wave, traffic: Traffic, count: int, run: Run, lenses: Table[Lens], seed: int, filter: int, pinhole: bool
) -> None:
    lens, zero = lenses[0], Float(0)
    for at in each(count):
        pixel, index = _divide(lane_numbers() + at, run.samples)
        row, column = _divide(pixel + run.first_pixel, run.width)
        x, y = column + run.left, row + run.top
        points = sampler.start(seed, y << 16 | x, index + run.first_sample)
        offset = filter_offset(filter, sampler.draw(points, sampler.DIRECTION))
        on_lens = Vec2(zero, zero) if pinhole else disk(sampler.draw(points, sampler.CHOICE))
        origin, direction = ray_through(lens, Vec2(Float(x) + 0.5 + offset.x, Float(y) + 0.5 + offset.y), on_lens)
        store(traffic.rays, at, Ray(origin, direction, zero, Float(INFINITY)))
        store(wave.path, at, Path(lane_numbers() + at, points, grey(1), Float(INFINITY)))
        store(wave.sample.light, at, grey(0))
        store(wave.sample.covered, at, zero)
        store(wave.sample.sky, at, grey(0))
        store(wave.sample.ground, at, Vec2(zero, zero))
