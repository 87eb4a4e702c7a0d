"""What a build needs of the disk, for its file and for the rows that spill."""

import shutil
from pathlib import Path

from kdrender.builder.budget import FOR_BUCKETS, PLAIN_WIDTH
from kdrender.builder.instancing.plan import Plan
from kdrender.builder.measure import attributes_of, useful_attributes
from kdrender.builder.round_shapes import shape_of
from kdrender.builder.rows import columns_for, width_of
from kdrender.builder.splats import highest_degree, row_words
from kdrender.errors import KdrenderError, size_text
from kdrender.load.model import SPLAT, Model
from kdrender.scene.texels import stored_bytes
from kdrender.shapes.primitive import LINE, POINT

_TRIANGLE_BYTES = 32  # for a triangle with its shares of the vertices and of the tree
_BYTES_A_WORD = 1.25  # of its further attributes, which its neighbours share
_BVH_BYTES = 10  # of nodes, for a point, a line or a splat
_USUAL_COPIES = 1.1  # of a row, since one that crosses regions is spilled with each


def triangle_bytes(width: int) -> int:
    """Return about how many bytes of the file a triangle takes, if its row has so many words."""
    return _TRIANGLE_BYTES + round(_BYTES_A_WORD * (width - PLAIN_WIDTH))


def _sizes_of(model: Model, plan: Plan) -> tuple[int, int]:
    """Return about how many bytes a model's file takes, and how many the rows of its largest hierarchy do."""
    file_bytes = sum(stored_bytes(texture.width, texture.height) for texture in model.description.textures)
    row_bytes = 0
    for kind in (POINT, LINE, SPLAT):
        if parts := model.parts_of(kind):
            each = 4 * row_words(highest_degree(parts)) if kind == SPLAT else shape_of(kind).size
            file_bytes += model.counts[kind] * (each + _BVH_BYTES)
            row_bytes = max(row_bytes, model.counts[kind] * each)

    useful = useful_attributes(model)
    for triangles in (*plan.flattened.values(), *(repeated.prototype for repeated in plan.repeated)):
        first_chunk = next(triangles.chunks(), None)
        if first_chunk is not None:
            width = width_of(columns_for(attributes_of(first_chunk, useful)))
            file_bytes += triangles.count * triangle_bytes(width)
            row_bytes = max(row_bytes, triangles.count * 4 * width)
    return file_bytes, row_bytes


def check_disk(model: Model, plan: Plan, limit: float, output: Path, scratch: Path) -> None:
    """Refuse a build for which the folders `output` and `scratch` lack room. `limit` is its budget of memory."""
    file_bytes, row_bytes = _sizes_of(model, plan)
    bucketed = _USUAL_COPIES * row_bytes  # the hierarchies are sorted one at a time
    spilled = bucketed if bucketed > limit * FOR_BUCKETS else 0
    if output.stat().st_dev == scratch.stat().st_dev:
        needs = [(output, file_bytes + spilled)]
    else:
        needs = [(output, file_bytes), (scratch, spilled)]
    for folder, size in needs:
        free = shutil.disk_usage(folder).free
        if size > free:
            raise KdrenderError(
                f"{model.name}: building it takes about {size_text(size)} of disk in {folder}, where {size_text(free)} "
                "is free; free some room, or put the output or --tmp-dir on another disk"
            )
