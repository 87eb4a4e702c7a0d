"""Prefix sums on a GPU, in three launches. A reader adds up the three tiers, so nothing is handed back down."""

from typing import NamedTuple

import numpy as np

from kdrender.lanes.cuda.buffers import Carver
from kdrender.lanes.entries import gpu_entry, inline
from kdrender.lanes.layout import Longs
from kdrender.lanes.threads import each_one

_CHUNK_BITS = 7
_CHUNK = 1 << _CHUNK_BITS  # the values that one thread sums


class Sums(NamedTuple):
    """Fill `values`, call `scan`, read `sum_before`."""

    values: Longs
    chunks: Longs
    groups: Longs
    total: Longs


def sums_for(capacity: int, array: Carver) -> Sums:
    values, chunks, groups = (array((capacity >> _CHUNK_BITS * tier) + 1, np.int64) for tier in range(3))
    return Sums(values, chunks, groups, array(1, np.int64))


@gpu_entry
def scan_chunks(values: Longs, count: int, length: int, chunk: int, totals: Longs) -> None:
    for number in each_one(count):
        total = 0
        for k in range(number * chunk, min((number + 1) * chunk, length)):
            values[k], total = total, total + values[k]
        totals[number] = total


def scan(sums: Sums, count: int) -> None:
    """One place more is summed, so that a stretch that ends with the last value has an end to read."""
    chunks, groups = (count >> _CHUNK_BITS) + 1, (count >> 2 * _CHUNK_BITS) + 1
    scan_chunks(sums.values, chunks, count + 1, _CHUNK, sums.chunks)
    scan_chunks(sums.chunks, groups, chunks, _CHUNK, sums.groups)
    scan_chunks(sums.groups, 1, groups, groups, sums.total)


@inline
def sum_before(sums: Sums, place: int) -> int:
    total: int = sums.values[place] + sums.chunks[place >> _CHUNK_BITS] + sums.groups[place >> 2 * _CHUNK_BITS]
    return total
