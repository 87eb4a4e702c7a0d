"""The tree's nodes one by one, decoded for people to read."""

from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from kdrender.kdt.container import damaged
from kdrender.scene.geometry import tree_of
from kdrender.scene.mapped import MappedScene
from kdrender.tree.node import LEAF, MAX_DEPTH, NODE_BYTES, node_at


def explain(scene: MappedScene, position: int, depth: int) -> dict[str, Any]:
    """A split is in the user's coordinates. `extension` is the position of the record that a node goes through."""
    if depth > MAX_DEPTH:
        raise damaged(scene.name, "its nodes form a loop")
    (tag, second, target), record = node_at(tree_of(scene).file, position)
    node = {"position": position, "depth": depth, "kind": "leaf" if tag == LEAF else "inner", "target": target}
    if tag == LEAF:
        node["triangles"] = second
    else:
        node |= {
            "axis": "xyz"[tag],
            "split": float(np.int32(second).view(np.float32)) / scene.scale + float(scene.origin[tag]),
        }
    return node | ({"extension": record} if record else {})


def breadth_first(scene: MappedScene) -> Iterator[dict[str, Any]]:
    waiting = deque([(scene.root, 0)])
    while waiting:
        yield (node := explain(scene, *waiting.popleft()))
        if node["kind"] == "inner":
            waiting += [(node["target"] + side, node["depth"] + 1) for side in (0, NODE_BYTES)]
