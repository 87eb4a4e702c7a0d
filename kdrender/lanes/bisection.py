"""The binary search of a sorted `Table`, for a key in each lane. It does not branch on what it reads."""

from collections.abc import Callable
from typing import TypeVar

from kdrender.lanes.entries import inline
from kdrender.lanes.functions import any_lane, maximum, select
from kdrender.lanes.table import Table
from kdrender.lanes.vectors import Float, Int, Long

T = TypeVar("T")
Key = TypeVar("Key", Float, Long)


@inline
def bisect_between(table: Table[T], key_of: Callable[[T], Key], key: Key, first: Int, count: Int) -> Int:
    """Return the index of the last row whose key is at most `key`, of `count` rows from `first` on, or else `first`."""
    while any_lane(count > 1):
        half = maximum(count, 1) >> 1
        middle = first + half
        first = select(key_of(table[middle]) <= key, middle, first)
        count -= half
    return first


@inline
def bisect(table: Table[T], key_of: Callable[[T], Key], key: Key) -> Int:
    """Return the index of a table's last row whose key is at most `key`, or else 0."""
    return bisect_between(table, key_of, key, Int(0), Int(len(table)))
