"""Prints a scan's scales and offsets, and then a `RECORD` for each point.

It is a program of its own, since a damaged LAZ can make the library's native code end its process.
"""

import sys

import numpy as np

RECORD = np.dtype([("position", "<i4", 3), ("color", "<u2", 3)])
_AT_ONCE = 1 << 18  # points


def _decode(path: str) -> None:
    import laspy

    with laspy.open(path, read_evlrs=False) as reader:
        header, decoded = reader.header, 0
        sys.stdout.buffer.write(np.array([header.scales, header.offsets], "<f8").tobytes())
        for points in reader.chunk_iterator(_AT_ONCE):
            records = np.zeros(len(points), RECORD)
            records["position"] = np.stack([points.X, points.Y, points.Z], axis=1)
            if "red" in header.point_format.dimension_names:
                records["color"] = np.stack([points.red, points.green, points.blue], axis=1)
            sys.stdout.buffer.write(records.tobytes())
            if (decoded := decoded + len(points)) < header.point_count and len(points) < _AT_ONCE:
                break
        if decoded < header.point_count:
            raise EOFError


if __name__ == "__main__":
    _decode(sys.argv[1])
