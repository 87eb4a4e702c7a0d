"""Each device's builder. It builds some subtrees, and packs them once their triangles have their final numbers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.errors import DeviceFull
from kdrender.lanes import kernels_in
from kdrender.lanes.cuda import scan
from kdrender.lanes.cuda.buffers import Arena
from kdrender.lanes.cuda.gpu import Gpu
from kdrender.lanes.device import Device
from kdrender.shapes.interface import Shape
from kdrender.tree.building import level_pack, levels, pack
from kdrender.tree.building.level_pack import Packing, Roots, Spans
from kdrender.tree.building.levels import LOW_HALF, OWNER_OFFSET, PLANES, Budgets, Nodes
from kdrender.tree.building.pack import PackedTree
from kdrender.tree.building.subtree import NUMBER_OFFSET, BuildTree, Workspace, build_subtree, root_boxes
from kdrender.tree.node import Node

_COARSE_LEAF = 32  # triangles
_REFERENCES, _NODES = 4, 1.5  # that a group has room for, for each triangle. Scans and buildings need about 3 and 1.2


class Subtree(NamedTuple):
    """What `build_subtree` takes."""

    triangles: NDArray[np.float32]
    cell: NDArray[np.float32]
    depth: int
    most_references: int


class CpuBuilder:
    def __init__(self, shape: Shape, offset_bits: int, coarse: bool) -> None:
        self._shape, self._offset_bits, self._enough = shape, offset_bits, _COARSE_LEAF if coarse else 0
        self._workspace = Workspace()

    def build(self, subtrees: Sequence[Subtree]) -> list[BuildTree] | None:
        return [
            build_subtree(
                self._shape,
                s.triangles,
                s.cell,
                depth=s.depth,
                most_references=s.most_references,
                enough=self._enough,
                workspace=self._workspace,
            )
            for s in subtrees
        ]

    def pack_tree(self, build_trees: Sequence[BuildTree], starts: Sequence[int]) -> list[PackedTree]:
        return [pack.pack_tree(self._shape, *pair, self._offset_bits) for pair in zip(build_trees, starts, strict=True)]


class _GroupArrays:
    """The arrays of one group of subtrees. Any one of them would fit by itself, however its triangles multiply."""

    def __init__(self, arena: Arena, subtrees: Sequence[Subtree]) -> None:
        self.first_rows = _starts([len(subtree.triangles) for subtree in subtrees])
        self.byte_starts, self.node_count = _starts([]), 0  # once they are built
        roots, rows, worst = len(subtrees), int(self.first_rows[-1]), max(s.most_references for s in subtrees)
        references = worst if roots == 1 else max(worst, _REFERENCES * rows, rows)
        nodes = worst + 1 if roots == 1 else max(worst + 1, int(_NODES * rows))

        def carve(array: Any) -> None:
            self.triangles = array((rows, subtrees[0].triangles.shape[1]), "f4")
            self.boxes = array((references, 8), "f4"), array((references, 8), "f4")
            self.sides = scan.sums_for(references, array)
            self.listed, self.totals = array(references, "i4"), array(2, "i8")
            self.typical, self.shifts = array(roots, "f4"), array(roots, "i8")
            self.budgets: Any = Budgets(*(array(roots, "i8") for _ in Budgets._fields))
            self.roots: Any = Roots(*(array(roots, "i8") for _ in Roots._fields))
            bounds = array((nodes, 8), "f4"), array((nodes, 6), "i4")
            self.nodes: Any = Nodes(*bounds, array(nodes, "i8"), *(array(nodes, "i4") for _ in Nodes._fields[3:]))
            sizes, starts = (Spans(array(nodes, "i4"), array(nodes, "i4"), array(nodes, "i8")) for _ in range(2))
            self.packing: Any = Packing(sizes, starts, array(nodes, "i8"))
            tag, payload, depth, area = (array(nodes, kind) for kind in ("i4", "i4", "i4", "f4"))
            self.build_tree: Any = BuildTree(tag, payload, depth, area, array(references, "i4"))
            self.out = array(pack.most_bytes(nodes, references), "u1")

        arena.carve(carve)


class GpuBuilder:
    _space: _GroupArrays

    def __init__(self, gpu: Gpu, name: str, shape: Shape, offset_bits: int) -> None:
        self._shape = shape
        self._arena, self._reach = Arena(gpu, f"{name}: building it"), 1 << offset_bits - 1
        gpu.compile(kernels_in(levels, level_pack, scan))

    def build(self, subtrees: Sequence[Subtree]) -> list[BuildTree] | None:
        """None says that they are too much at once. One alone never is, though the card may be too small for it."""
        try:
            self._space = _GroupArrays(self._arena, subtrees)
        except DeviceFull:
            if len(subtrees) == 1:
                raise
            return None
        held = self._start_roots(subtrees)
        levels_built = self._build_levels(held, np.subtract([subtree.most_references for subtree in subtrees], held))
        return self._build_trees(levels_built) if levels_built else None

    def _start_roots(self, subtrees: Sequence[Subtree]) -> NDArray[np.int64]:
        """Upload the triangles, the roots and their boxes. Returns each root's count of boxes."""
        space, held, areas = self._space, list[int](), []
        for number, subtree in enumerate(subtrees):
            boxes, typical = root_boxes(self._shape, subtree.triangles, subtree.cell)
            boxes.view(np.int32)[:, NUMBER_OFFSET // 4] += space.first_rows[number]
            boxes.view(np.int32)[:, OWNER_OFFSET // 4] = number
            space.triangles[space.first_rows[number] :].write(subtree.triangles)
            space.boxes[0][sum(held) :].write(boxes)
            held.append(len(boxes))
            areas.append(typical)
        cells, nodes = np.array([subtree.cell for subtree in subtrees], np.float32), space.nodes
        nodes.cell.write(np.pad(cells, ((0, 0), (0, 0), (0, 1))))
        nodes.reach.write(levels.ordered(np.hstack([-cells[:, 0], cells[:, 1]]).view(np.int32)))
        nodes.split.write(np.zeros(len(subtrees)))
        nodes.subtree.write(np.arange(len(subtrees)))
        nodes.depth.write([subtree.depth for subtree in subtrees])
        nodes.first.write(_starts(held)[:-1])
        nodes.held.write(held)
        space.typical.write(areas)
        return np.array(held)

    def _build_levels(self, held: NDArray[np.int64], spare: NDArray[np.int64]) -> list[range] | None:
        """Returns each level's nodes, or None if they outgrow the workspace."""
        space, level, levels_built, listed = self._space, range(len(held)), list[range](), 0
        nodes, budgets, (boxes, moved) = space.nodes, space.budgets, space.boxes

        def open_budgets() -> None:
            for buffer, values in zip(budgets, (spare, held, 0 * held, 0 * held), strict=True):
                buffer.write(values)
            space.totals.write([listed, 0])

        open_budgets()
        while level:
            count = int(held.sum())
            levels.price_planes(nodes, 3 * PLANES * len(level), level.start, boxes, space.typical, budgets)
            levels.count_references(nodes, count, boxes, self._shape, space.triangles, space.sides.values)
            scan.scan(space.sides, count)
            levels.split_nodes(nodes, len(level), level.start, space.sides, budgets, space.totals)
            listed, taken = space.totals.read().tolist()  # the level's one wait
            following = range(level.stop, level.stop + (taken >> 32))
            if following.stop > len(nodes.split) or listed + (taken & LOW_HALF) > len(boxes):
                return None
            held, spare = budgets.references.read(), spare - budgets.spent.read()
            open_budgets()
            levels.move_boxes(nodes, count, boxes, self._shape, space.triangles, space.sides, moved, space.listed)
            levels_built.append(level)
            level, boxes, moved = following, moved, boxes
        return levels_built

    def _build_trees(self, levels_built: list[range]) -> list[BuildTree]:
        space = self._space
        for level in reversed(levels_built):
            level_pack.measure_level(space.nodes, len(level), level.start, space.packing, self._reach)
        starts: Any = Spans(*(_starts(sizes[: len(levels_built[0])].read()) for sizes in space.packing.sizes))
        space.byte_starts, space.node_count = starts.bytes, levels_built[-1].stop
        for buffer, values in zip(space.packing.starts, starts, strict=True):
            buffer.write(values[:-1])
        for level in levels_built:
            level_pack.flatten_level(
                space.nodes, len(level), level.start, space.packing, space.listed, space.build_tree
            )
        columns = [_shares(buffer, starts.nodes) for buffer in space.build_tree[:-1]]
        references = map(
            np.subtract, _shares(space.build_tree.references, starts.references), space.first_rows.tolist()
        )
        return list(map(BuildTree, *columns, references))

    def pack_tree(self, build_trees: Sequence[BuildTree], starts: Sequence[int]) -> list[PackedTree]:
        """For the build trees that were built last."""
        space = self._space
        references, out, roots = space.build_tree.references, space.out[: space.byte_starts[-1]], space.roots
        references.write(np.concatenate([build_tree.references for build_tree in build_trees]))
        space.shifts.write(np.subtract(starts, space.byte_starts[:-1]))
        out.clear()  # for the padding
        roots.extensions.clear()
        level_pack.write_nodes(
            space.nodes,
            space.node_count,
            space.packing,
            references,
            self._shape.size,
            space.shifts,
            self._reach,
            out,
            roots,
        )
        rows = zip(_shares(out, space.byte_starts), starts, *(column.read().tolist() for column in roots), strict=True)
        return [PackedTree(data, Node(*root), start + len(data), extensions) for data, start, *root, extensions in rows]


def _starts(sizes: Any) -> Any:
    """Where each begins, and then the end."""
    return np.cumsum([0, *sizes], dtype=np.int64)


def _shares(buffer: Any, starts: Any) -> list[NDArray[Any]]:
    return np.split(buffer[: starts[-1]].read(), starts[1:-1])


def builder_on(device: Device, name: str, shape: Shape, offset_bits: int, coarse: bool) -> CpuBuilder | GpuBuilder:
    """A `coarse` tree is quicker for the CPU to build, and slower to trace."""
    return (
        GpuBuilder(device, name, shape, offset_bits)
        if isinstance(device, Gpu)
        else CpuBuilder(shape, offset_bits, coarse)
    )
