"""Paints a scene's splats, a cell at a time. No pixel depends on the tile that it is painted with."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.integrator.config import Plane, Tile
from kdrender.lanes import BATCH, Long, Queue, Table
from kdrender.lanes.device import CPU, Device
from kdrender.scene.device import file_of, tree_of
from kdrender.scene.mapped import MappedScene
from kdrender.splats.blending import (
    BLOCK_PIXELS,
    BLOCK_SIDE,
    LEAST_CLARITY,
    Paint,
    Sample,
    blend,
    clear_paint,
    list_by_block,
)
from kdrender.splats.footprints import Footprint, Projection, project_splats
from kdrender.splats.frustum import Sight, Values, find_sightlines
from kdrender.splats.gathering import gathered, walk_on
from kdrender.splats.ordering import Footprints, FrontToBack
from kdrender.tree.bvh import Bvh

Pixels = NDArray[np.float32]

_MOST_AT_ONCE = 1 << 18  # pixels of a cell, and splats that are projected together, where a device has room for so many
_MOST_LISTED = 1 << 24  # entries in the blocks' lists, however large the footprints are


class Layer(NamedTuple):
    """What the splats between two ranges show in each pixel of a tile."""

    color: Pixels  # three images of sRGB levels, times their alpha
    alpha: Pixels
    range: Pixels  # at which the alpha became solid, if it did


class Painter:
    """Paints any tiles of one scene. Use it while its device is held."""

    def __init__(self, scene: MappedScene, device: Device, cuts: tuple[Plane, ...]) -> None:
        assert scene.splats is not None
        self._scene = scene
        self._device = device
        self._degree = scene.splats.degree
        self._tree = tree_of(scene)
        self._bvh = Bvh(scene.splats.root, scene.splats.first_face)
        self._file = file_of(scene, device)
        self._at_once = min(device.capacity, _MOST_AT_ONCE)
        self._footprints = device.queue(Queue[Footprint], "footprints")
        self._paint = device.queue(Queue[Paint], "paint")
        self._cuts = [Plane(normal, float(offset - scene.origin @ normal) * scene.scale) for normal, offset in cuts]

    def compile(self) -> None:
        """Compile all the kernels, which is quicker together than as each is called."""
        on_host = [find_sightlines, walk_on, list_by_block]
        on_device = [project_splats, clear_paint, blend]
        if self._device is CPU:
            on_host += on_device
        else:
            self._device.compile(entry.kernels[None] for entry in on_device)  # type: ignore[attr-defined]
        CPU.compile(entry.kernels[None] for entry in on_host)  # type: ignore[attr-defined]

    def layers(self, sight: Sight, tile: Tile, limits: list[Values], with_harmonics: bool = True) -> list[Layer]:
        """Return a layer for each image of ranges, with the splats that lie before it and behind the image before."""
        area = tile.moved(*sight.view.corner)
        images = np.zeros((len(limits), 5, tile.height, tile.width), np.float32)
        bounds = np.array([np.zeros((tile.height, tile.width)), *limits])
        degree = self._degree if with_harmonics else 0
        for cell in self._cells_under(sight, area):
            part = cell.within(area)
            samples = _samples_in(sight, part, self._cuts)
            painted = cell if sight.has_lens else part
            footprints = FrontToBack(partial(self._footprints_in, sight, painted, samples, degree))
            if footprints.is_empty:
                continue
            window = part.window_in(area)
            for number, image in enumerate(images):
                limited = samples.copy()
                _, _, nearest, farthest = limited[:, : part.height, : part.width]
                np.maximum(nearest, bounds[number][window], out=nearest)
                np.minimum(farthest, bounds[number + 1][window], out=farthest)
                if (nearest < farthest).any():
                    image[:, *window] = self._blended(limited, footprints)[:, : part.height, : part.width]
        return [Layer(image[:3], image[3], image[4]) for image in images]

    def _cells_under(self, sight: Sight, area: Tile) -> Iterator[Tile]:
        """Yield the cells that a rectangle of the whole picture overlaps.

        A lens's frustum is not proven to hold every splat that shows. So its cells are the same on every device.
        """
        side = math.isqrt(BATCH if sight.has_lens else self._at_once)
        rows, columns = area.window
        tops = range(rows.start - rows.start % side, rows.stop, side)
        lefts = range(columns.start - columns.start % side, columns.stop, side)
        for top, left in product(tops, lefts):
            yield Tile(left, top, side, side).within(Tile(0, 0, *sight.view.whole))

    def _footprints_in(self, sight: Sight, area: Tile, samples: Pixels, degree: int) -> Iterator[Footprints]:
        """Yield the footprints that reach among some samples, which lie in an area of the picture."""
        frustum = sight.frustum(area)
        x, y = samples[:2, samples[2] < samples[3]].astype(float)
        if frustum is None or not len(x):
            return
        (left, top), (right, bottom) = sight.tangents.tolist()
        corners = (x.min() - 1, y.min() - 1), (x.max() + 1, y.max() + 1)
        projection = Projection(degree, sight.is_orthographic, sight.near, (left, top), (right, bottom), *corners)
        for positions in gathered(self._tree, self._bvh, frustum, self._at_once, self._scene.name):
            splats = self._file, Table(Long, positions)
            count = project_splats(len(positions), self._footprints, *splats, sight.cameras, projection)
            if count := self._device.exact(count):
                yield self._footprints.to_numpy(count).T.copy()

    def _blended(self, samples: Pixels, footprints: FrontToBack) -> Pixels:
        """Return the five images of a layer, for the four of some samples."""
        _, height, width = samples.shape
        blocks = samples.reshape(4, height // BLOCK_SIDE, BLOCK_SIDE, -1, BLOCK_SIDE).swapaxes(2, 3)
        sees_any = blocks[2] < blocks[3]
        columns = _spans_of(blocks[0].swapaxes(0, 1), sees_any.swapaxes(0, 1))
        rows = _spans_of(blocks[1], sees_any)
        table = Table(Sample, np.moveaxis(blocks, 0, -1))
        pixels = height * width

        clear_paint(pixels, self._paint)
        most_in_batch = min(_MOST_LISTED * BLOCK_PIXELS // pixels, _MOST_AT_ONCE)
        for batch in footprints.batches(self._at_once, most_in_batch):
            starts, listed = _lists_of(batch, columns, rows)
            if len(listed):
                lists = self._device.upload(starts), self._device.upload(listed)
                blend(pixels, self._paint, table, Table(Footprint, batch), *lists)
            if (self._paint.clarity.to_numpy(pixels)[sees_any.ravel()] < LEAST_CLARITY).all():
                break

        by_block = self._paint.to_numpy(pixels).reshape(5, *sees_any.shape)
        images = np.array(by_block.swapaxes(2, 3)).reshape(5, height, width)
        images[3] = 1 - images[3]
        return images


def _samples_in(sight: Sight, part: Tile, cuts: list[Plane]) -> Pixels:
    """Return an image of each number of a `Sample`. It is filled up to whole blocks with pixels that see nothing."""
    height, width = (math.ceil(side / BLOCK_SIDE) * BLOCK_SIDE for side in (part.height, part.width))
    images = np.zeros((4, height, width), np.float32)
    own = images[:, : part.height, : part.width]
    own[0] = np.arange(part.width) + part.left + 0.5
    own[1] = np.arange(part.height)[:, None] + part.top + 0.5
    own[3] = np.inf
    if sight.has_lens or cuts:
        rays = sight.rays(own[0].ravel(), own[1].ravel())
        own[2:] = np.reshape(sight.kept_ranges(rays, cuts), own[2:].shape)
        if sight.has_lens and sight.is_flat:
            own[:2] = sight.undistorted(rays).reshape(own[:2].shape)
    return images


def _spans_of(places: Pixels, is_used: NDArray[np.bool_]) -> Pixels:
    """Return the starts and the ends of some lines of blocks, from the places that are used. Neither ever falls."""
    starts = places.min((1, 2, 3), where=is_used, initial=np.inf)
    ends = places.max((1, 2, 3), where=is_used, initial=-np.inf)
    return np.array([np.minimum.accumulate(starts[::-1])[::-1], np.maximum.accumulate(ends)])


def _lists_of(footprints: Footprints, columns: Pixels, rows: Pixels) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return where each block's list starts, and all the lists of the footprints that reach them, which keep order."""
    starts = np.zeros(columns.shape[1] * rows.shape[1] + 1, np.int32)
    list_by_block(footprints, columns, rows, starts[1:], np.empty(0, np.int32))
    starts = starts.cumsum(dtype=np.int32)
    listed = np.empty(starts[-1], np.int32)
    list_by_block(footprints, columns, rows, starts.copy(), listed)
    return starts, listed
