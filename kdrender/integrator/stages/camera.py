"""The first stage: camera rays for some pixels."""

from typing import NamedTuple

from kdrender.integrator.state import PathRay, PathState, RayQueues
from kdrender.lanes import INFINITY, Float, Int, Mask, Table, Vec2, inline, lane_numbers, splat3, stage, store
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


@stage
def generate_rays(
    at: int,
    active: Mask,
    state: PathState,
    queues: RayQueues,
    batch: SampleBatch,
    cameras: Table[CameraData],
    seed: int,
    pixel_filter: int,
    pinhole: bool,
) -> None:
    pixel, index = _divide(lane_numbers() + at, batch.samples)
    row, column = _divide(pixel + batch.first_pixel, batch.width)
    x, y = column + batch.left, row + batch.top
    points = sampler.start(seed, y << 16 | x, index + batch.first_sample)
    offset = filter_offset(pixel_filter, sampler.sample_2d(points, sampler.DIRECTION))
    on_lens = Vec2(Float(0), Float(0)) if pinhole else disk(sampler.sample_2d(points, sampler.CHOICE))
    origin, direction = ray_through(cameras[0], Vec2(Float(x) + 0.5 + offset.x, Float(y) + 0.5 + offset.y), on_lens)
    store(queues.rays, at, Ray(origin, direction, Float(0), Float(INFINITY)))
    store(state.path, at, PathRay(lane_numbers() + at, points, splat3(1), Float(INFINITY)))
