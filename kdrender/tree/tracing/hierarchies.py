"""What a tracer is given of a scene."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.lanes import Table
from kdrender.shapes.capsule import RoundShape
from kdrender.tree.bvh import Bvh
from kdrender.tree.node import Tree
from kdrender.tree.tracing.spaces import Prototype

FEW_TRIANGLES = 48  # that the CPU traces sooner without their tree


class Hierarchies(NamedTuple):
    """All of a scene's. The tree has no root if there are no triangles, or if they are the prototypes'."""

    tree: Tree
    instances: Bvh | None
    prototypes: Table[Prototype]
    round_shapes: dict[RoundShape, Bvh]
    few: tuple[NDArray[np.float32], int] | None  # the corners and the position of the tree's triangles, if they are few

    @property
    def bvhs(self) -> int:
        return bool(self.instances) + len(self.round_shapes)
