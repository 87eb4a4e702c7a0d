"""Rows: records in flight that are used one at a time. Each lies in one piece, so it costs one cache line."""

from typing import TYPE_CHECKING, Any, Generic, TypeVar

from kdrender.lanes.entries import primitive
from kdrender.lanes.layout import Layout, aligned_zeros, dtype_of, parsed
from kdrender.lanes.queue import BATCH
from kdrender.lanes.vectors import Int

T = TypeVar("T")


class RowsLayout(Layout):
    @property
    def stride(self) -> int:
        return 1 << (dtype_of(self.record).itemsize - 1).bit_length()


def rows_layout(annotation: Any) -> RowsLayout:
    _, (record,), details = parsed(annotation)
    return RowsLayout(record, *details or [BATCH])


class Rows(Generic[T]):
    """In a kernel, `rows[i]` is one entry as plain numbers, or one a lane if `i` is a vector. Nothing checks it."""

    def __init__(self, annotation: Any) -> None:
        layout = rows_layout(annotation)
        self._storage = aligned_zeros(layout.stride * layout.capacity)
        self._handle = layout.handle(self._storage.ctypes.data)

    if TYPE_CHECKING:

        def __getitem__(self, index: Int | int) -> T: ...
        def __setitem__(self, index: int, entry: T) -> None: ...


@primitive
def store_rows(rows: Rows[T], at: int, record: T) -> None:
    """One row a lane, from `at` on. The record's fields are 32 bits wide, and come in fours."""
