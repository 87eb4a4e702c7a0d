"""The top of the tree: splits that are planned on a sample, down to regions of a fixed size."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from kdrender.builder.buckets import Pile, Yard
from kdrender.builder.measure import sampled
from kdrender.builder.records import FACE, Rows
from kdrender.progress import Advance
from kdrender.tree.building.route import Router
from kdrender.tree.building.subtree import Outline, grow
from kdrender.tree.node import LEAF

REGION = 1 << 16  # the size aimed at; a pile of more than twice this is split again
MOST_COPIES = 2.0  # top splits stop before they would multiply the triangles by more
_FEWEST_SAMPLES = 64  # a region


@dataclass
class Site:
    """A leaf of the top, where a region will stand."""

    cell: NDArray[np.float32]
    depth: int
    pile: Pile = field(default_factory=Pile)


class Top:
    def __init__(self, yard: Yard) -> None:
        self._yard = yard
        self._nodes: list[tuple[int, int, int, float]] = []
        self.sites: list[Site] = []

    @property
    def outline(self) -> Outline:
        tag, second, depth, area = zip(*self._nodes, strict=True)
        return Outline(
            np.array(tag, "i4"), np.array(second, "i4"), np.array(depth, "i4"), np.array(area, "f4"), np.empty(0, "i4")
        )

    def divide(
        self,
        site: Site,
        chunks: Iterable[Rows],
        count: int,
        sample: list[Rows],
        advance: Advance,
        copies: float = MOST_COPIES,
    ) -> None:
        """Plan the splits below `site`, and sort its `count` triangles into the new leaves' piles.

        The sample is used up, so that no caller holds it through the recursion.
        """
        plan = _plan(site, np.concatenate(sample), count, copies)
        sample.clear()
        router = Router(plan, site.cell)
        leaves = {node: Site(cell, int(plan.depth[node])) for node, cell in router.cells.items()}
        for rows in chunks:
            for node, taken in router.route(rows):
                self._yard.add(leaves[node].pile, rows.take(taken, axis=0))
            advance(len(rows))

        copies *= count / sum(leaf.pile.count for leaf in leaves.values())
        for node, entry in enumerate(zip(*(column.tolist() for column in plan[:4]), strict=True)):
            if entry[0] == LEAF and 2 * REGION < leaves[node].pile.count < count:
                self._divide_again(leaves[node], copies)
            else:
                self._nodes.append(entry)
                self.sites += [leaves[node]] if entry[0] == LEAF else []

    def _divide_again(self, site: Site, copies: float) -> None:
        count = site.pile.count
        # The first sample chose by the same hash, so turn the faces' numbers to get a fresh one.
        parts = [
            rows[sampled(rows.view("u4")[:, FACE] ^ site.depth << 20, count), : FACE + 1]
            for rows in self._yard.chunks(site.pile)
        ]
        self.divide(site, self._yard.drain(site.pile), count, parts, lambda _: None, copies)


def _plan(site: Site, sample: Rows, count: int, copies: float) -> Outline:
    enough = max(len(sample) * REGION // count, _FEWEST_SAMPLES) if count > 2 * REGION else len(sample)
    plan = grow(sample, site.cell, depth=site.depth, most_references=int(len(sample) * max(copies, 1)), enough=enough)
    return Outline(plan.tag.copy(), plan.second.copy(), plan.depth.copy(), plan.area.copy(), np.empty(0, np.int32))
