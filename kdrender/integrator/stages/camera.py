"""The first stage: camera rays for some pixels."""

from typing import NamedTuple

import numpy as np

from kdrender.integrator.state import PathRay, PathState, RayQueues
from kdrender.lanes import (
    INFINITY,
    Float,
    Int,
    Mask,
    Table,
    Vec2,
    dot,
    inline,
    lane_numbers,
    select,
    splat3,
    stage,
    store,
)
from kdrender.optics import sampler
from kdrender.optics.lens import CameraData, filter_offset, ray_through, undistorted
from kdrender.optics.warps import disk
from kdrender.shapes.ray import Ray


class SampleBatch(NamedTuple):
    """Consecutive pixels of a tile or a list, and the same few samples of each, which lie side by side."""

    left: int
    top: int
    width: int
    first_pixel: int
    pixels: int
    first_sample: int
    samples: int


class Sampling(NamedTuple):
    seed: int
    pixel_filter: int
    pinhole: bool
    listed: Table[Int] = Table(Int, np.empty(0, np.int32))  # the places of the tile's pixels to take, if not all
    planned: int = 0  # samples a pixel, if that is known and is a power of two
    shift: tuple[float, float] = (0.0, 0.0)  # on the film, in pixels
    corner: tuple[int, int] = (0, 0)  # of the view's window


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
    sampling: Sampling,
) -> None:
    pixel, index = _divide(lane_numbers() + at, batch.samples)
    pixel, index = pixel + batch.first_pixel, index + batch.first_sample
    row, column = _divide(sampling.listed[pixel] if len(sampling.listed) else pixel, batch.width)
    x, y = column + (batch.left + sampling.corner[0]), row + (batch.top + sampling.corner[1])
    if sampling.planned:
        points = sampler.start_in_block(sampling.seed, x, y, index, sampling.planned)
    else:
        points = sampler.start(sampling.seed, (y << 16) + x, index)
    offset = filter_offset(sampling.pixel_filter, sampler.sample_2d(points, sampler.DIRECTION))
    on_film = Vec2(Float(x) + 0.5 + offset.x + sampling.shift[0], Float(y) + 0.5 + offset.y + sampling.shift[1])
    on_lens = Vec2(Float(0), Float(0)) if sampling.pinhole else disk(sampler.sample_2d(points, sampler.CHOICE))
    t_max = Float(INFINITY)
    if cameras[0].distortion.is_present[0] != 0:
        on_film, is_seen = undistorted(cameras[0].distortion, on_film)
        t_max = select(is_seen, t_max, 0)
    origin, direction = ray_through(cameras[0], on_film, on_lens)
    t_min = cameras[0].near / dot(direction, cameras[0].ahead) if cameras[0].near[0] > 0 else Float(0)
    store(queues.rays, at, Ray(origin, direction, t_min, t_max))
    store(state.path, at, PathRay(lane_numbers() + at, points, splat3(1), Float(INFINITY)))
