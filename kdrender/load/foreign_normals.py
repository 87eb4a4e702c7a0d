"""Drops the normals that do not belong to their mesh, so that the builder makes new ones.

Some exporters turn a model's positions and forget its normals. Such normals fit the faces badly as they are, and well
after one rotation or reflection. Those that an artist has bent, as for foliage, fit no better after any, and stay.
"""

from dataclasses import replace

import numpy as np

from kdrender.load.model import Model, Prototype
from kdrender.load.parsing.sampling import sample_of
from kdrender.shapes.primitive import TRIANGLE

_JUDGED = 16  # of a model's largest prototypes
_SAMPLE = 128  # faces of each
_FEWEST_DIRECTIONS = 4  # of those faces. Some rotation fits any fewer, such as the crossed cards of a plant

# These are mean cosines between the normals and the faces' own.
_BAD_FIT = 0.7
_GOOD_FIT = 0.8
_CURVED = 0.05  # what a second direction must add to the fit, since some rotation fits any flat sheet


def without_foreign_normals(model: Model) -> Model:
    """Return the model without the normals that are plainly in other axes than their faces.

    If that is so for most of what is judged, the exporter is at fault, and the other triangles lose theirs too.
    """
    prototypes = list(dict.fromkeys(part.prototype for part in model.parts_of(TRIANGLE)))
    judged = sorted(prototypes, key=lambda prototype: -prototype.count)[:_JUDGED]
    wrong = list(filter(_has_foreign_normals, judged))
    if not wrong:
        return model
    if 2 * sum(prototype.count for prototype in wrong) > sum(prototype.count for prototype in judged):
        wrong = prototypes
    mended = {prototype: prototype.changed(normals=None, tangents=None) for prototype in wrong}
    parts = [replace(part, prototype=mended.get(part.prototype, part.prototype)) for part in model.parts]
    return replace(model, parts=parts)


def _has_foreign_normals(prototype: Prototype) -> bool:
    """Tell by a sample of a prototype's first mesh whether its normals are turned away from its faces."""
    mesh = next(iter(prototype.meshes()), None)
    if mesh is None or mesh.normals is None or mesh.shading == "stored":
        return False
    positions, normals = (
        channel._replace(indices=sample_of(channel.indices, _SAMPLE)).corners().astype(float)
        for channel in (mesh.positions, mesh.normals)
    )
    with np.errstate(all="ignore"):
        a, b, c = positions.swapaxes(0, 1)
        pairs = np.stack([normals.sum(1), np.cross(b - a, c - a)])
        pairs /= np.linalg.norm(pairs, axis=-1, keepdims=True)
    given, own = pairs[:, np.isfinite(pairs).all((0, 2))]
    if not len(given) or abs((given * own).sum(1)).mean() > _BAD_FIT:  # a face may be wound either way
        return False
    if len(np.unique(own.round(1), axis=0)) < _FEWEST_DIRECTIONS:
        return False
    # The singular values add up to the best fit of any orthogonal map, as in the orthogonal Procrustes problem.
    fits = np.linalg.svd(given.T @ own / len(given), compute_uv=False)
    return bool(fits.sum() > _GOOD_FIT and fits[1] > _CURVED)
