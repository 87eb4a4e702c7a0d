"""The faces of a CAD model: which triangles came from each, and how many may give none."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.load.model import Mesh
from kdrender.load.source import Source
from kdrender.shapes.primitive import TRIANGLE

_FEWEST_FACETS = 64
_TRIANGLES_A_FACET = 1.5  # on average. A true face has at least two, unless it is a flat triangle
_MOST_LOST = 1 / 100  # of a model's faces. Sound files have the odd sliver that Open CASCADE cannot mesh


def check_lost_faces(source: Source, subject: str, share: float) -> None:
    """Warn of a few faces that give no triangles, and refuse a larger share. `subject` names them, with its verb."""
    cause = f"{subject} damaged or of an unknown kind"
    if share > _MOST_LOST:
        raise source.error(cause, "export it again, or as a mesh")
    source.warn_once(f"{cause}, and left out; export it again")


def with_cad_faces(mesh: Mesh, labels: NDArray[Any]) -> Mesh:
    """Return the mesh with these labels, which count from 0.

    A body that was converted from triangles has a face for each. It gets none, or its edges would be its wireframe.
    """
    if mesh.kind != TRIANGLE or not len(mesh):
        return mesh
    count = labels[-1] + 1
    is_faceted = count >= _FEWEST_FACETS and len(mesh) < count * _TRIANGLES_A_FACET
    return mesh if is_faceted else replace(mesh, cad_faces=labels.astype(np.int32))


def unjoined_faces(mesh: Mesh) -> NDArray[np.int64]:
    """Return each triangle's label, in a mesh whose faces follow each other and each have their own vertices."""
    corners = mesh.positions.indices
    highest_so_far = np.maximum.accumulate(corners.max(1))
    lowest_to_come = np.minimum.accumulate(corners.min(1)[::-1])[::-1]
    return np.cumsum(np.append(False, lowest_to_come[1:] > highest_so_far[:-1]))
