"""Makes the model in which parts are hidden, painted and moved. Its faces and its objects keep their numbers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import Triple
from kdrender.description.presets import in_paint
from kdrender.description.scene import SceneDescription
from kdrender.load.extent import placed_count
from kdrender.load.model import Channel, Mesh, Model, Part, Prototype
from kdrender.load.parts.choosing import UNPAINTED, Choices, choices_for
from kdrender.load.parts.pieces import Pieces, pieces_of
from kdrender.load.parts.tree import PartTree
from kdrender.memory import Budget
from kdrender.options import CommonOptions


def arranged(model: Model, options: CommonOptions, budget: Budget, in_batch: bool, is_played: bool) -> Model:
    """Return the model as `only`, `hide`, `part_color` and `explode` want it. It may be one moment of a clip."""
    may_gain_parts = is_played and placed_count(model.parts) < sum(model.counts)
    tree = PartTree.of(model, budget)
    all_pieces = pieces_of(model.parts, tree)
    choices = choices_for(model.name, tree, all_pieces, options, in_batch, may_gain_parts)
    palette = _Palette(model.description, [color for _, color in options.part_color or ()])
    arrangement = _Arrangement(choices, palette)
    parts = [part for pieces in all_pieces for part in arrangement.parts_for(pieces)]
    return replace(model, parts=parts, description=palette.description())


class _Palette:
    """A model's materials, followed by their painted copies."""

    def __init__(self, description: SceneDescription, colors: list[Triple]) -> None:
        self._description = description
        self._colors = colors
        self._materials = list(description.materials)
        self._numbers: dict[object, int] = {}  # of the copies

    def number_of(self, material: int, paint: int) -> int:
        """Return the number that a material has in a paint. Those that then look alike share one."""
        if paint == UNPAINTED:
            return material
        painted = in_paint(self._materials[material], self._colors[paint])
        key = repr(painted), *(use.bitmap for use in painted.maps.values())
        if key not in self._numbers:
            self._numbers[key] = len(self._materials)
            self._materials.append(painted)
        return self._numbers[key]

    def description(self) -> SceneDescription:
        painted = [*(self._description.painted or ()), *self._numbers.values()]
        return replace(self._description, materials=self._materials, painted=painted or None)


class _Arrangement:
    """Applies the choices to one placed prototype after another. Placements that fare alike still share a prototype."""

    def __init__(self, choices: Choices, palette: _Palette) -> None:
        self._choices = choices
        self._palette = palette
        self._prototypes: dict[object, Prototype] = {}

    def parts_for(self, pieces: Pieces) -> Iterator[Part]:
        """Yield what is left of a `Part`, divided by what becomes of its placements."""
        placed = pieces.placed
        is_shown, paints, shifts = (choice[pieces.nodes] for choice in self._choices)

        # A placement moves as its first piece does. The others make up the difference within the prototype.
        transforms = placed.transforms.copy()
        transforms[:, :3, 3] += shifts[:, 0]
        shifts = shifts - shifts[:, :1]
        if shifts.any():
            shifts = shifts @ np.linalg.pinv(np.nan_to_num(transforms[:, :3, :3])).swapaxes(1, 2)
        moved = replace(placed, transforms=transforms)

        fates = np.hstack([is_shown, paints, shifts.reshape(len(shifts), -1)])
        _, examples, fate_numbers = np.unique(fates, axis=0, return_index=True, return_inverse=True)
        for number, example in enumerate(examples):
            if is_shown[example].any():
                fate = Choices(is_shown[example], paints[example], shifts[example])
                yield self._changed(moved.only(fate_numbers.ravel() == number), pieces, fate)

    def _changed(self, placed: Part, pieces: Pieces, fate: Choices) -> Part:
        """Return some placements with a prototype whose pieces have met this fate."""
        is_painted = (fate.paints[fate.is_shown] != UNPAINTED).any()
        if fate.is_shown.all() and not is_painted and not fate.shifts.any():
            return placed
        renumbered = np.zeros((0, 2), np.int64)
        if is_painted:
            renumbered, materials = self._painted_materials(pieces, fate)
            placed = replace(placed, materials=materials)

        key = placed.prototype, renumbered.tobytes(), *(choice.tobytes() for choice in fate)
        if key not in self._prototypes:

            def meshes() -> Iterator[Mesh]:
                for chunk, own_pieces in pieces.chunks():
                    is_shown = fate.is_shown[own_pieces]
                    if is_shown.any():
                        yield _changed_mesh(chunk.only(is_shown), own_pieces[is_shown], fate, renumbered)

            count = int(pieces.sizes[fate.is_shown].sum())
            self._prototypes[key] = replace(placed.prototype, meshes=meshes, count=count)
        return replace(placed, prototype=self._prototypes[key])

    def _painted_materials(self, pieces: Pieces, fate: Choices) -> tuple[NDArray[np.int64], range]:
        """Return the range of materials that a painted prototype takes, after a row for each look that it has.

        A row has the look's code, and the place of its material within that range.
        """
        codes = set[int]()
        for chunk, own_pieces in pieces.chunks():
            looks = _codes_of_looks(chunk, fate.paints[own_pieces])
            codes.update(np.unique(looks[fate.is_shown[own_pieces]]).tolist())
        own = pieces.placed.materials
        numbers = []
        for code in sorted(codes):
            paint, material = divmod(code, 1 << 32)
            numbers.append(self._palette.number_of(own[min(material, len(own) - 1)], paint))
        materials = range(min(numbers), max(numbers) + 1)
        return np.column_stack([sorted(codes), np.subtract(numbers, materials.start)]), materials


def _codes_of_looks(mesh: Mesh, paints: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return a number for each face, whose upper half is its paint and whose lower half is its material."""
    return np.asarray((paints << 32) + mesh.materials)


def _changed_mesh(mesh: Mesh, pieces: NDArray[Any], fate: Choices, renumbered: NDArray[np.int64]) -> Mesh:
    """Return a mesh with its faces moved and painted. `pieces` has the piece of each."""
    corners = np.arange(mesh.positions.indices.size).reshape(len(mesh), -1)
    if fate.shifts.any():
        positions = mesh.positions.corners() + fate.shifts[pieces, None]
        mesh = replace(mesh, positions=Channel(positions.reshape(-1, 3), corners))
    if len(renumbered):
        paints = fate.paints[pieces]
        rows = np.searchsorted(renumbered[:, 0], _codes_of_looks(mesh, paints))
        mesh = replace(mesh, materials=renumbered[rows, 1].astype(np.int32))
        if mesh.colors is not None:
            colors = np.array(mesh.colors.corners())
            colors[paints != UNPAINTED, :, :3] = 255  # they multiply the paint
            mesh = replace(mesh, colors=Channel(colors.reshape(-1, 4), corners))
    return mesh
