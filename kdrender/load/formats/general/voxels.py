"""binvox. trimesh gives a grid of voxels, and we draw the sides that lie between a full one and an empty one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.description.material import Material
from kdrender.description.scene import SceneDescription
from kdrender.load.converting.scene import ConvertedScene
from kdrender.load.formats.general.loading import load_with_trimesh
from kdrender.load.graph import SceneNode
from kdrender.load.model import Channel, Mesh
from kdrender.load.source import Source

_SIDE = np.array([(0, 0, 0), (0, 1, 0), (0, 1, 1), (0, 0, 0), (0, 1, 1), (0, 0, 1)])  # two triangles that face +X


def convert(source: Source) -> ConvertedScene:
    """Return the scene of a binvox file."""
    data = source.path.read_bytes()
    if not data.startswith(b"#binvox"):
        raise source.mistaken_for("binvox")
    (grid,) = load_with_trimesh(source, data).geometry.values()
    # The file's scale is the length of the grid. trimesh takes it to reach from the first voxel's centre to the last's.
    longest = max(grid.shape)
    voxel_size = grid.transform[0, 0] * (longest - 1) / longest
    corners = _exposed_sides(np.asarray(grid.matrix)) * voxel_size + grid.transform[:3, 3]
    mesh = Mesh(Channel(corners, np.arange(len(corners)).reshape(-1, 3)), shading="flat")
    return ConvertedScene(SceneDescription("+Y", [Material()]), SceneNode(meshes=[mesh]))


def _exposed_sides(is_full: NDArray[np.bool_]) -> NDArray[Any]:
    """Return the corners of the triangles that bound the full voxels, in voxels. They face the empty ones."""
    corners = []
    for axis in range(3):
        steps = np.diff(is_full.astype(np.int8), axis=axis, prepend=np.int8(0), append=np.int8(0))
        side = np.roll(_SIDE, axis, axis=1)
        corners.append(np.argwhere(steps < 0)[:, None] + side)
        corners.append(np.argwhere(steps > 0)[:, None] + side[::-1])
    return np.concatenate(corners).reshape(-1, 3)
