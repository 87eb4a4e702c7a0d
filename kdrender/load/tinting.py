"""Gives the instances of a node their own colours. They still share their triangles, and differ in their materials."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import triple
from kdrender.description.material import Material
from kdrender.load.colors import linear_rgba
from kdrender.load.graph import SceneNode
from kdrender.load.source import Source

_MOST_TINTS = 1 << 15  # for one node. Past that, near colours merge, down to five bits for each channel
MATERIAL_BYTES = 3000  # of memory, with the part that uses it


def tint_instances(source: Source, node: SceneNode, colors: NDArray[Any], materials: list[Material]) -> None:
    """Multiply the base colours of each of a node's instances by a row of `colors`, which are linear.

    Each mesh must have one of `materials` for all its faces. Tinted copies of those are appended.
    """
    own = [materials[int(mesh.materials)] for mesh in node.meshes]
    tints, tint_numbers = palette_of(np.nan_to_num(colors[:, :3]).clip(0, 1))
    source.check_fits(len(tints) * len(own) * MATERIAL_BYTES)
    node.meshes = [replace(mesh, materials=number) for number, mesh in enumerate(node.meshes)]
    node.materials = range(len(materials), len(materials) + len(own))
    node.material_shifts = tint_numbers * len(own)
    for tint in tints:
        materials += [replace(material, color=triple((tint * material.color).tolist())) for material in own]


def palette_of(colors: NDArray[Any]) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return the distinct colours, and the number of each given one among them."""
    levels = linear_rgba(colors)
    for dropped_bits in range(4):
        words = (levels >> dropped_bits).view(np.uint32)[:, 0]
        _, numbers, counts = np.unique(words, return_inverse=True, return_counts=True)
        if len(counts) <= _MOST_TINTS:
            break
    means = [np.bincount(numbers, channel) / counts for channel in colors.T]
    return np.stack(means, axis=1), numbers
