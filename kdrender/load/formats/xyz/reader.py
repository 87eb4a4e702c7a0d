"""Reads an XYZ or a PTS. Its text is parsed once, into a scratch file, and is streamed from there."""

import re
from contextlib import closing
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.description.axes import UpGuess
from kdrender.description.scene import SceneDescription
from kdrender.description.system import DEGREES
from kdrender.load.colors import plain_material, rgba
from kdrender.load.formats.xyz.columns import Columns, columns_of, guessed_color
from kdrender.load.formats.xyz.table import Block, Table, blocks_of
from kdrender.load.geometry import point_cloud
from kdrender.load.model import Convert, Model
from kdrender.load.parsing.levels import white_for
from kdrender.load.parsing.sampling import sample_of
from kdrender.load.parsing.spool import Spool
from kdrender.load.source import Source

# Chemists' files have the same ending. They start with a count of atoms, a title, and an element with its place.
_MOLECULE = re.compile(r"\s*\d+[ \t]*\n.*\n[ \t]*[A-Z][a-z]?(?:[ \t]+[-+.\d]\S*){3}")
_STEEPEST = 100  # a cloud's height over its width
_COUNTED_AT_ONCE = 1 << 20  # intensities


def read(source: Source) -> Model:
    """Return the point cloud in an XYZ or a PTS file."""
    table, columns, rows = _parsed(source)
    if source.path.suffix.lower() == ".pts" and len(rows) < sum(table.counts):
        raise source.truncated(f"its counts promise {sum(table.counts):,} points, and it has {len(rows):,}")

    colors = _colors(rows, columns)
    if not colors and columns.intensity:
        colors = _greys(source, rows)
    description = SceneDescription("+Y", [plain_material(colors is not None)])
    if columns.is_survey:
        description.up = "+Z"
        description.up_guess = UpGuess("+Z", "it has a survey's columns")
    if columns.is_in_degrees:
        description.system = DEGREES
    elif not source.options.crs and _seem_in_degrees(_positions(sample_of(rows))):
        remedy = "name them Longitude and Latitude on a first line, or give --crs EPSG:4326 if the longitude is first"
        raise source.error("its x and y seem to be degrees, in an order that is not known", remedy)
    return Model.of(str(source.path), [point_cloud(rows, _positions, colors)], description)


def _parsed(source: Source) -> tuple[Table, Columns, NDArray[np.float64]]:
    """Return the file's table, what its columns hold, and each point's values in the order of those fields."""
    blocks = blocks_of(source)
    first_block = next(blocks, Block("", 1))
    if _MOLECULE.match(first_block.text):
        raise source.error("it is a molecule, and not a point cloud", "export it as a mesh")
    table = Table(source, first_block)
    columns = columns_of(source, table)
    places = [*columns.position, *columns.intensity, *columns.color, *columns.unnamed]
    with closing(Spool(source, (float, (len(places),)))) as spool:
        for block in chain([table.body], blocks):
            spool.extend(table.read(block, places))
        return table, columns, spool.finish()


def _positions(rows: NDArray[Any]) -> NDArray[Any]:
    return rows[..., :3]


def _seem_in_degrees(sample: NDArray[np.float64]) -> bool:
    """Tell whether points make a needle that stands somewhere on the globe, as heights in metres over degrees do."""
    sample = sample[np.isfinite(sample).all(axis=1) & sample.any(axis=1)]
    if len(sample) < 3 or abs(sample[:, :2]).max() > 360:
        return False
    east, north, up = np.ptp(sample, axis=0)
    width = max(east, north)
    return bool(min(east, north) > 0 and _STEEPEST * width < min(up, abs(sample[0, :2]).max()))


def _colors(rows: NDArray[np.float64], columns: Columns) -> Convert | None:
    """Return what makes RGBA bytes of some rows, or None if they have no colours or only black ones."""
    start = 3 + len(columns.intensity)
    first = 0 if columns.color else guessed_color(sample_of(rows)[:, start:])
    if first is None:
        return None
    levels = slice(start + first, start + first + 3)
    brightest = np.fmax.reduce(rows[:, levels], axis=None, initial=0)
    if not brightest:
        return None
    return lambda some: rgba(some[..., levels], white_for(brightest))


def _greys(source: Source, rows: NDArray[np.float64]) -> Convert | None:
    """Return what makes RGBA bytes of some rows' intensities, or None if those show nothing."""
    greys = None
    for first in range(0, len(rows), _COUNTED_AT_ONCE):
        batch = rows[first : first + _COUNTED_AT_ONCE]
        has_returned = _positions(batch).any(axis=1)
        greys = source.intensity_scales["XYZ"].add(batch[has_returned, 3]) or greys
    if greys is None:
        return None
    return lambda some: greys(some[..., 3])
