"""Normals in other axes than their mesh are dropped, and all others are kept."""

from pathlib import Path

import numpy as np
import pytest
from support.loading import loaded
from trimesh.creation import box, icosphere

BALL = icosphere(1)
ROUND = BALL.vertices[BALL.faces]
SHEET = np.array([[[0, 0, 0], [1, 0, 0], [0, 1, 0]]], float)
CROSS = np.concatenate([SHEET, SHEET[..., ::-1]])


def keeps(corners, normals):
    lines = [f"v {x} {y} {z}" for x, y, z in corners.reshape(-1, 3)]
    lines += [f"vn {x} {y} {z}" for x, y, z in np.broadcast_to(normals, corners.shape).reshape(-1, 3)]
    lines += [f"f {k}//{k} {k + 1}//{k + 1} {k + 2}//{k + 2}" for k in range(1, 3 * len(corners), 3)]
    Path("a.obj").write_text("\n".join(lines) + "\n")
    (part,) = loaded("a.obj").parts
    return next(part.prototype.chunks()).normals is not None


@pytest.mark.parametrize("signs", [(1, 1, 1), (1, 1, -1), (-1, -1, -1)])
def test_normals_with_swapped_axes_are_dropped(signs):
    assert not keeps(ROUND, ROUND[..., [0, 2, 1]] * signs)


@pytest.mark.parametrize(
    ("corners", "normals"),
    [
        (ROUND, ROUND),
        (ROUND, -ROUND),
        (np.concatenate([ROUND, ROUND[:, ::-1]]), np.concatenate([ROUND, ROUND[:, ::-1]])),
        (box((9, 9, 0.1)).triangles, box((9, 9, 0.1)).triangles),
        (ROUND, (0, 1, 0)),
        (SHEET, (0, 1, 0)),
        (CROSS, np.array([[(0, 2, 1)], [(-1, 2, 0)]])),
    ],
    ids=["right", "flipped", "wound both ways", "a smoothed plate", "a bush lit from above", "a card", "crossed cards"],
)
def test_other_normals_are_kept(corners, normals):
    assert keeps(corners, normals)
