"""The tree's nodes one by one, decoded for people to read."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import Triple
from kdrender.kdt.container import damaged
from kdrender.scene.device import file_of
from kdrender.scene.mapped import MappedScene
from kdrender.tree.node import LEAF, MAX_DEPTH, NODE_BYTES, axis_of, node_at


def explain(scene: MappedScene, position: int, depth: int) -> dict[str, Any]:
    """A split is in the user's coordinates. `extension` is the position of the record that a node goes through."""
    if depth > MAX_DEPTH:
        raise damaged(scene.name, "its nodes form a loop")
    (tag, payload, target), record = node_at(file_of(scene), position)
    node = {"position": position, "depth": depth, "kind": "leaf" if tag == LEAF else "inner", "target": target}
    if tag == LEAF:
        node["triangles"] = payload
    else:
        node |= {
            "axis": "xyz"[axis_of(tag)],
            "split": float(np.int32(payload).view(np.float32)) / scene.scale + float(scene.origin[axis_of(tag)]),
        }
    return node | ({"extension": record} if record else {})


def breadth_first(scene: MappedScene) -> Iterator[dict[str, Any]]:
    waiting = deque([(scene.root, 0)])
    while waiting:
        yield (node := explain(scene, *waiting.popleft()))
        if node["kind"] == "inner":
            waiting += [(node["target"] + side, node["depth"] + 1) for side in (0, NODE_BYTES)]


def along_ray(scene: MappedScene, origin: Triple, direction: Triple, distance: float) -> Iterator[dict[str, Any]]:
    """The nodes that a ray visits up to its hit at `distance`, each with the stretch of the ray inside its cell."""
    near, far = 0.0, math.inf
    for start, step, (low, high) in zip(origin, direction, _root_cell(scene).T.tolist(), strict=True):
        inside = (-math.inf, math.inf) if low <= start < high else (math.inf, math.inf)
        entry, leave = sorted(((low - start) / step, (high - start) / step)) if step else inside
        near, far = max(near, entry), min(far, leave)
    waiting = [(scene.root, 0, near, far)] if near <= far < math.inf else []
    while waiting and waiting[-1][2] <= distance * (1 + 1e-6):
        position, depth, near, far = waiting.pop()
        node = explain(scene, position, depth)
        yield node | {"near": near, "far": far}
        if node["kind"] == "inner":
            start, step = origin["xyz".index(node["axis"])], direction["xyz".index(node["axis"])]
            crossing = (node["split"] - start) / step if step else math.inf
            first = NODE_BYTES * (step < 0 if step else start >= node["split"])
            if crossing <= far:
                waiting.append((node["target"] + NODE_BYTES - first, depth + 1, max(near, crossing), far))
            if crossing >= near:
                waiting.append((node["target"] + first, depth + 1, near, min(far, crossing)))


def _root_cell(scene: MappedScene) -> NDArray[np.float64]:
    return np.asarray(scene.cell / scene.scale + scene.origin)


class Cells(NamedTuple):
    boxes: NDArray[np.float64]  # low, high
    depths: NDArray[np.int64]
    whole: bool  # or else some are inner nodes'


def cells(scene: MappedScene, most: int) -> Cells:
    """The leaves that have triangles. A large tree is opened a level at a time for as long as `most` cells hold it."""
    low, high = _root_cell(scene).tolist()
    leaves, level, depth = list[tuple[float, ...]](), [(scene.root, low, high)], 0
    while level and len(leaves) + 2 * len(level) <= most:
        following = []
        for position, low, high in level:
            node = explain(scene, position, depth)
            if node["kind"] == "inner":
                top, bottom = high.copy(), low.copy()
                top["xyz".index(node["axis"])] = bottom["xyz".index(node["axis"])] = node["split"]
                following += [(node["target"], low, top), (node["target"] + NODE_BYTES, bottom, high)]
            elif node["triangles"]:
                leaves.append((*low, *high, depth))
        level, depth = following, depth + 1
    rest = [(*low, *high, depth) for at, low, high in level if explain(scene, at, depth).get("triangles", 1)]
    rows = np.array(leaves + rest).reshape(-1, 7)
    return Cells(rows[:, :6].reshape(-1, 2, 3), rows[:, 6].astype(np.int64), not level)
