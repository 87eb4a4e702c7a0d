"""A ray's test against a leaf of spheres or capsules, on either device."""

from typing import NamedTuple

import numpy as np

from kdrender.lanes import Queue, clamp_index, inline
from kdrender.lanes.functions import lane_of
from kdrender.lanes.memory import peek
from kdrender.shapes.capsule import FACE_OFFSET, RoundShape, coordinates_of
from kdrender.shapes.ray import Hit, HitKey, Ray, precedes
from kdrender.shapes.triangle import widened
from kdrender.tree.bvh import WIDTH, Bvh
from kdrender.tree.node import Node, Tree, last_position


class Batch(NamedTuple):
    """Rays with their nearest hits so far, which each hierarchy in turn may replace."""

    rays: Queue[Ray]
    after: Queue[HitKey]
    hits: Queue[Hit]


@inline
def intersect_round_leaf(shape: RoundShape, tree: Tree, bvh: Bvh, leaf: Node, batch: Batch, ray: int) -> None:
    """A ray that starts inside a shape hits it on its way out."""
    origin, direction = widened(batch.rays.origin[ray]), widened(batch.rays.direction[ray])
    t_min, after, hits = batch.rays.t_min[ray], batch.after[ray], batch.hits
    for record in range(min(leaf.payload, WIDTH)):
        position = clamp_index(leaf.target + shape.size * record, last_position(tree.file))
        address = tree.file.address + position
        enters, exits = shape.span(address, origin, direction)
        if enters > exits:
            continue
        face = bvh.first_face + peek(np.int32, address + FACE_OFFSET)
        key = HitKey(np.float32(enters), face)  # type: ignore[arg-type]
        distance = enters if (key.distance > t_min) & precedes(after, key) else exits
        key = HitKey(np.float32(distance), face)  # type: ignore[arg-type]
        if (key.distance > t_min) & precedes(after, key) & precedes(key, hits[ray]):
            coordinates = lane_of(coordinates_of(shape, address, origin + direction * distance), 0)
            hits[ray] = (key.distance, face, position | shape.kind, coordinates)
