"""The table that says where each region keeps its triangles and their attributes."""

import numpy as np

# Words a triangle. An attribute's place in a region counts bytes from its start; 0 says that it is absent.
ATTRIBUTES = {"normals": 3, "uvs": 6, "second_uvs": 6, "colors": 3, "materials": 1}

REGION_ROW = np.dtype(
    [
        ("start", "<i8"),
        ("triangles", "<i4"),
        *((name, "<i4") for name in ATTRIBUTES),
        ("material", "<i4"),
        ("color", "<i4"),
    ]
)

FLAT = 0  # the code of a corner that takes its face's own normal
WHITE = -1  # as RGBA bytes


# An emitting triangle, and where its stretch of [0, 1) starts when one is chosen.
EMITTER_ROW = np.dtype([("triangle", "<i8"), ("first", "<f4"), ("share", "<f4")])
