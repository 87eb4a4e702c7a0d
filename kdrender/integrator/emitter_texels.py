"""How much of its material's emission each leaf of the light tree has, once the texture is applied.

The file lists emitters by their materials alone, so a model with one glowing dial in its atlas is listed whole. A few
points of each leaf are looked up here, in a level so coarse that they cover the leaf between them. This runs on the
CPU for either device. The answer only guides the samples, so a wrong one costs noise and no light.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.integrator.emitter_leaves import EmitterLeaves
from kdrender.lanes import (
    BATCH,
    Float,
    Int,
    Mask,
    Queue,
    Table,
    Vec2,
    allocate,
    dot,
    floor,
    inline,
    interpolate,
    lane_numbers,
    maximum,
    minimum,
    select,
    splat3,
    sqrt,
    stage,
    store,
)
from kdrender.optics import warps
from kdrender.optics.lights.area import Emission, EmitterLeaf, EmitterRow, choose_primitive
from kdrender.optics.texture import TexelFile, Texture, in_texels, look_up
from kdrender.optics.texture_level import level_of_side
from kdrender.scene.attributes import CornerUvs, Geometry, corner_uvs, material_at
from kdrender.scene.device import geometry_of, surfaces_of, tree_of
from kdrender.scene.mapped import MappedScene
from kdrender.scene.surfaces import AnySurfaces

_LOOKUPS = 1 << 17  # for all the leaves together, which takes some milliseconds
_POINTS = (2, 1024)  # the least and the most for one leaf
_GOLDEN_RATIO = 0.618034  # its fraction, whose multiples lie far apart


@inline
def _covering_level(texture: Texture, uvs: CornerUvs, share: Float) -> Int:
    """Return the level at which one lookup takes in this share of a triangle."""
    a = in_texels(texture, uvs.a)
    b = in_texels(texture, uvs.b)
    c = in_texels(texture, uvs.c)
    low = minimum(minimum(a, b), c)
    high = maximum(maximum(a, b), c)
    span = maximum(high.x - low.x, high.y - low.y)
    return level_of_side(texture, span * sqrt(share))


@stage
def average_texels(
    at: int,
    active: Mask,
    means: Queue[Float],
    leaves: Table[EmitterLeaf],
    rows: Table[EmitterRow],
    points: int,
    geometry: Geometry,
    surfaces: AnySurfaces,
    file: TexelFile,
    textures: Table[Texture],
    emissions: Table[Emission],
) -> None:
    """Fill `means` with the share of each leaf's emission that its texture leaves, over a lattice of points."""
    leaf = leaves[lane_numbers() + at]
    total = Float(0)
    for k in range(points):
        turns = Float((k + 0.5) * _GOLDEN_RATIO)
        primitive, remapped = choose_primitive(rows, leaf, Float((k + 0.5) / points))
        barycentrics = warps.triangle(Vec2(turns - floor(turns), remapped))
        place = surfaces.locate(geometry, primitive)
        material = material_at(geometry, place)
        texture = textures[material]
        is_mapped = active & (texture.width > 0)

        uvs = corner_uvs(geometry, place, texture.uv_set > 0)
        a, b, c = uvs
        uv = Vec2(interpolate(a.x, b.x, c.x, barycentrics), interpolate(a.y, b.y, c.y, barycentrics))
        level = _covering_level(texture, uvs, Float(leaf.rows) / points)
        texel = look_up(file, texture, uv, level, True, is_mapped)
        radiance = emissions[material].radiance
        total += select(is_mapped, dot(texel, radiance) / dot(splat3(1), radiance), 1)
    store(means, at, total / points)


def weighed_by_texels(
    scene: MappedScene, emitters: EmitterLeaves, textures: Table[Texture], emissions: Table[Emission]
) -> EmitterLeaves:
    """Return the emitters with the powers that their textures leave them. A black one has none."""
    tree = tree_of(scene)
    reading = geometry_of(scene), surfaces_of(scene), TexelFile(tree.file, tree.visits, tree.block_bits)
    rows = Table(EmitterRow, emitters.rows)
    points = int(np.clip(_LOOKUPS // len(emitters.leaves), *_POINTS))
    queue = allocate(Queue[Float])
    means: NDArray[Any] = np.empty(len(emitters.leaves))
    for first in range(0, len(means), BATCH):
        leaves = Table(EmitterLeaf, emitters.leaves[first : first + BATCH])
        average_texels(len(leaves), queue, leaves, rows, points, *reading, textures, emissions)
        means[first : first + BATCH] = queue.to_numpy(len(leaves))
    bounds = emitters.bounds
    return emitters._replace(bounds=bounds._replace(power=bounds.power * np.fmax(means, 0)))
