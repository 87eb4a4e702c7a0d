"""For kernels that read a stream a byte at a time."""

from typing import Any

import numpy as np

from kdrender.lanes.entries import inline
from kdrender.lanes.layout import Bytes


@inline
def byte_at(data: Bytes, at: int) -> int:
    """Signed, since Numba makes a float of a signed and an unsigned number together."""
    value: Any = np.int64(data[np.uint64(at)])
    return value  # type: ignore[no-any-return]
