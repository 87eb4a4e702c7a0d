"""Inks the pixels around the crossings of lines.

A pixel's ink depends on its distance from the nearest crossing, so lines have one width in every direction.
"""

import math
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np

from kdrender.description.material import Material
from kdrender.integrator.config import Tile, View
from kdrender.integrator.context import RenderContext
from kdrender.integrator.edges.crossings import Crossings, crossings_in
from kdrender.integrator.edges.sights import Places, Probe, ProbeNotes, Values
from kdrender.integrator.estimate import Pixels
from kdrender.integrator.state import FEATURE_RAYS, RayKind
from kdrender.lanes import Queue

_WIDTH = 1.4  # of a line, over the wireframe's
_BLOCK = 256  # pixels along the side of what is drawn at once, which bounds the memory
_LEAST_STROKE = 2  # pixels. Anything shorter is a speck
_DOUBTFUL_STROKE = 12  # the same, for the crossings that are doubtful
_FAINTEST = 0.01  # the opacity of a cover that is still there


class _Layer(NamedTuple):
    """The surfaces that one kind of ray stops at, and how dark their lines are."""

    rays: RayKind
    strength: float


def _layers_of(materials: Iterable[Material]) -> list[_Layer]:
    """Return one layer, or with transparent covers two: all that is in front, and what shows through the covers."""
    blended = [each for each in materials if each.alpha == "blend" and "opacity" not in each.maps]
    opacities = [each.opacity for each in blended if _FAINTEST < each.opacity < 1 - _FAINTEST]
    if not opacities:
        return [_Layer(FEATURE_RAYS, 1.0)]
    in_front = FEATURE_RAYS._replace(passes_up_to=min(min(opacities) - _FAINTEST, FEATURE_RAYS.passes_up_to))
    behind = FEATURE_RAYS._replace(passes_up_to=max(max(opacities) + _FAINTEST, FEATURE_RAYS.passes_up_to))
    return [_Layer(in_front, 1.0), _Layer(behind, 1 - min(opacities) / 2)]


class Edges:
    """Draws the lines of any tiles of one scene. No pixel depends on the tile that it is drawn with."""

    def __init__(self, context: RenderContext) -> None:
        self._context = context
        self._layers = _layers_of(context.config.materials)
        self._notes = context.device.queue(Queue[ProbeNotes], "surfaces at edges")

    def rehearse(self, view: View) -> None:
        """Call every stage that drawing needs."""
        Probe(self._context, view, FEATURE_RAYS, self._notes).rehearse()

    def ink(self, view: View, tile: Tile) -> Values:
        """Return an image of the share of each of a tile's pixels that lines cover."""
        width = view.line_width * _WIDTH
        apron = math.ceil(width / 2) + _DOUBTFUL_STROKE + 1
        area = tile.moved(*view.corner)
        rows, columns = area.window
        ink = np.zeros((tile.height, tile.width), np.float32)
        tops = range(rows.start, rows.stop, _BLOCK)
        lefts = range(columns.start, columns.stop, _BLOCK)
        for top, left, layer in product(tops, lefts, self._layers):
            block = Tile(left, top, _BLOCK, _BLOCK).within(area)
            outer = block.grown(apron)
            crossings = crossings_in(Probe(self._context, view, layer.rays, self._notes), outer)
            drawn = _inked(_without_specks(crossings, outer), outer, width)[block.window_in(outer)]
            own = ink[block.window_in(area)]
            np.maximum(own, drawn * np.float32(layer.strength), out=own)
        self._context.stats.lap("shading")
        return ink


def _pixels_of(places: Places, area: Tile) -> tuple[Pixels, Pixels]:
    """Return the row and the column of each place, in an image of the area."""
    x, y = np.floor(places).astype(np.intp)
    return (y - area.top).clip(0, area.height - 1), (x - area.left).clip(0, area.width - 1)


def _without_specks(crossings: Crossings, area: Tile) -> Places:
    """Return the places of the crossings that lie on strokes which are long enough to be lines.

    A stroke is a chain of touching pixels with crossings. Each pixel learns the box around its stroke from its
    neighbours, a step at a time, so it depends on none that is more than `_DOUBTFUL_STROKE` away.
    """
    rows, columns = _pixels_of(crossings.places, area)
    pitch = area.width + 2  # leaves a border without crossings
    pixels, own = np.unique((rows + 1) * pitch + columns + 1, return_inverse=True)
    numbers = np.full((area.height + 2) * pitch, -1)
    numbers[pixels] = np.arange(len(pixels))
    steps = np.add.outer([-pitch, 0, pitch], [-1, 0, 1]).reshape(-1, 1)
    neighbours = numbers[pixels + steps]
    neighbours = np.where(neighbours < 0, numbers[pixels], neighbours)

    y, x = np.divmod(pixels, pitch)
    reaches = np.array([x, y, -x, -y], np.int16)
    for _ in range(_DOUBTFUL_STROKE):
        reaches = reaches.take(neighbours, axis=1).max(1)
    lengths = (reaches[:2] + reaches[2:]).max(0)
    return crossings.places[:, lengths[own] >= np.where(crossings.is_doubtful, _DOUBTFUL_STROKE, _LEAST_STROKE)]


def _inked(crossings: Places, area: Tile, width: float) -> Values:
    """Return an image of an area with lines of this width through the crossings. They fade out over one pixel."""
    reach = math.ceil(width / 2)
    rows, columns = _pixels_of(crossings, area)
    x, y = crossings - np.floor(crossings) - np.float32(0.5)  # from their pixels' centres
    ink = np.zeros((area.height + 2 * reach, area.width + 2 * reach), np.float32)
    for down, across in product(range(-reach, reach + 1), repeat=2):
        distances = np.sqrt(np.square(x - across) + np.square(y - down))
        pixels = (rows + reach + down) * ink.shape[1] + columns + reach + across
        np.maximum.at(ink.ravel(), pixels, np.float32((width + 1) / 2) - distances)
    return np.minimum(ink[reach:-reach, reach:-reach], 1)
