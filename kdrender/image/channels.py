"""What the film sums for each pixel."""

from collections.abc import Iterable
from itertools import accumulate, pairwise
from typing import NamedTuple

from kdrender.lanes import Float, Vec3
from kdrender.lanes.layout import columns_of, members


class Channels(NamedTuple):
    """Checkpoints store a channel's numbers, which count its columns. So a new one goes at the end."""

    radiance: Vec3
    coverage: Float  # by the model
    environment: Vec3  # seen directly
    unshadowed: Float  # the light that falls on the shadow catcher
    shadowed: Float  # the part of that which the model blocks
    albedo: Vec3  # the denoiser's features
    normal: Vec3


_STARTS = list(accumulate((len(columns_of(member)) for member in members(Channels).values()), initial=0))
CHANNELS = {name: range(*ends) for name, ends in zip(Channels._fields, pairwise(_STARTS), strict=True)}
COLUMNS = _STARTS[-1]


def numbers_of(names: Iterable[str]) -> tuple[int, ...]:
    return tuple(sorted(number for name in names for number in CHANNELS[name]))
