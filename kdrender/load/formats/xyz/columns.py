"""Decides which columns hold a point's coordinates, colour and intensity: by their names, or by their numbers."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.errors import KdrenderError
from kdrender.load.formats.xyz.names import LONGITUDES, is_known, meanings_of, names_in
from kdrender.load.formats.xyz.table import Table
from kdrender.load.source import Source

_COLORS = ("red", "green", "blue")
_LAST_GROUP = re.compile(r"0\d\d(?:\.\d*)?")  # of digits, which could not start a number
_LEAST_ON_A_MAP = 10_000  # of an easting or a northing. No altitude is as great
_LEAST_ON_A_SITE = 500  # of the same in a site's own grid, whose first point is given a round number such as 1000
_FLAT = 0.25  # the most that a site's heights span, over its shorter side
# The eastings of UTM, and its northings beyond 30 degrees north. Few other grids pair such numbers the other way round.
_UTM_EASTINGS = (160_000, 840_000)
_UTM_NORTHINGS = (3_300_000, 10_000_000)
# By the count of numbers after the coordinates, where among them a colour may start, the likeliest first. A colour
# comes before or after a normal, and after an intensity or before an alpha.
_COLOR_STARTS = {3: (0,), 4: (1,), 5: (0, 1), 6: (0, 3), 7: (1, 0, 4, 3)}


class Columns(NamedTuple):
    """The places of a point's values on its line."""

    position: list[int]
    intensity: list[int]  # one, or none
    color: list[int]  # three, or none
    unnamed: list[int]  # which may hold a colour
    is_survey: bool  # the third coordinate is known to be a height
    is_in_degrees: bool = False


def columns_of(source: Source, table: Table) -> Columns:
    """Return what the columns of a table hold, or refuse one that leaves its coordinates in doubt."""
    _check_no_number_is_cut(source, table)
    for line in reversed(table.header):
        names = names_in(line, table.dialect)
        meanings = meanings_of(names)
        if "east" in meanings and "north" in meanings:
            if _lie_above_their_columns(names, table):
                return _named(source, table, names)
            if not meanings["east"] < meanings["north"] < meanings.get("height", len(names)):
                raise _in_doubt(source, f"its header has {len(names)} names for {table.width} columns")
    return _guessed(source, table)


def _in_doubt(source: Source, reason: str) -> KdrenderError:
    remedy = "name each column on a first line, with words such as ID, Easting, Northing and Elevation, or X, Y and Z"
    return source.error(f"its columns are in doubt, since {reason}", remedy)


def _check_no_number_is_cut(source: Source, table: Table) -> None:
    """Refuse a table whose commas also lie within its numbers, as in 1,001.25 without quotes."""
    if table.dialect.separator == ",":
        for place in table.numeric[1:3]:
            follows_a_whole_number = "." not in "".join(table.fields(place - 1))
            if follows_a_whole_number and any(map(_LAST_GROUP.fullmatch, table.fields(place))):
                raise _cut_numbers(source)


def _cut_numbers(source: Source) -> KdrenderError:
    cause = "its commas seem to lie within its numbers, as well as between them"
    return source.error(cause, "export it again with decimal points and no other marks, and a name for each column")


def _lie_above_their_columns(names: list[str], table: Table) -> bool:
    """Tell whether a line's words are the columns' names. In a sentence, or in a name of two words, they are not."""
    meanings = meanings_of(names)
    last = max(meanings["east"], meanings["north"])
    return len(names) == table.width or (last < table.width and all(map(is_known, names[:last])))


def _named(source: Source, table: Table, names: list[str]) -> Columns:
    is_first_an_axis = 0 in (meanings_of(names)["east"], meanings_of(names)["north"])
    if len(names) < table.width and is_first_an_axis and (0 not in table.numeric or _starts_numbered(source, table)):
        names = ["", *names]  # a header may leave out the points' numbers
    meanings = meanings_of(names)
    has_whole_x = "." not in "".join(table.fields(meanings["east"]))
    if table.dialect.separator == "," and has_whole_x and max(table.numeric, default=0) >= len(names):
        raise _cut_numbers(source)
    if "height" not in meanings:
        others = [place for place in table.numeric if place >= len(names) or not is_known(names[place])]
        if len(others) != 1:
            raise _in_doubt(source, "its header names no height")
        meanings["height"] = others[0]
    position = [meanings["east"], meanings["north"], meanings["height"]]
    color = [meanings[name] for name in _COLORS if meanings.get(name) in table.numeric]
    intensity = [place for place in table.numeric if place == meanings.get("intensity")]
    is_in_degrees = names[meanings["east"]] in LONGITUDES
    is_survey = names[meanings["east"]] not in ("x", "points0")
    return Columns(position, intensity, color if len(color) == 3 else [], [], is_survey, is_in_degrees)


def _guessed(source: Source, table: Table) -> Columns:
    names = next((names_in(line, table.dialect) for line in reversed(table.header) if line.strip()), [])
    has_names = len(names) == table.width and table.dialect.delimiter is not None and all(names[1:])
    numeric = table.numeric
    if len(numeric) < 3:
        raise _in_doubt(source, "fewer than three of them always hold numbers")
    if len(numeric) > 3 and _starts_numbered(source, table):
        numeric = numeric[1:]
    if has_names and len(numeric) > 3:
        raise _in_doubt(source, "its header names no coordinates")

    x, y, z = map(table.typical, numeric[:3])
    if _may_start_with_northing(table, numeric[:3]):
        raise _in_doubt(source, f"{x:.0f} may be an easting or a northing")
    if min(y, z) > _LEAST_ON_A_MAP > x and _counts_up(table.first_rows(numeric[:1])[:, 0]):
        raise _in_doubt(source, "its points seem to have a number, an easting and a northing, but no height")

    # A scanner's PTS has an intensity after the coordinates, and then perhaps a colour.
    unnamed = numeric[3:]
    is_pts = source.path.suffix.lower() == ".pts"
    is_scan = len(unnamed) in (1, 4, 7) and (is_pts or bool(table.counts))
    intensity = unnamed[:1] if is_scan else []
    return Columns(numeric[:3], intensity, [], unnamed if len(unnamed) in _COLOR_STARTS else [], is_scan and is_pts)


def _may_start_with_northing(table: Table, position: list[int]) -> bool:
    """Tell whether columns without names may hold y before x, which would mirror the cloud.

    Scanners and libraries write x first. Surveyors, who label each point, as often write the northing first.
    """
    x, y, _ = map(table.typical, position)
    has_labels = position[0] > 0
    if not has_labels:
        return _UTM_NORTHINGS[0] < x < _UTM_NORTHINGS[1] and _UTM_EASTINGS[0] < y < _UTM_EASTINGS[1]
    width, depth, height = map(table.span, position)
    return min(x, y) > _LEAST_ON_A_SITE or 0 < height < _FLAT * min(width, depth)


def _counts_up(column: NDArray[np.float64]) -> bool:
    """Tell whether some numbers always rise, and mostly by one."""
    return _rises(column) and bool((column[1:] == column[:-1] + 1).mean() > 0.5)


def _rises(column: NDArray[np.float64]) -> bool:
    return len(column) > 2 and bool((column[1:] > column[:-1]).all())


def _starts_numbered(source: Source, table: Table) -> bool:
    """Tell whether the first of four or more columns of numbers only numbers the points."""
    rows = table.first_rows(table.numeric[:6])
    rows = rows[np.isfinite(rows).all(1) & rows[:, 1:3].any(1)]  # lost returns say nothing
    if len(table.numeric) < 4 or not len(rows):
        return False
    first = rows[:, 0]
    is_whole = np.asarray((rows == np.round(rows)).all(0))
    is_on_a_map = abs(rows).min(0) > _LEAST_ON_A_MAP
    has_map_after = is_on_a_map[1:3].all() and not is_on_a_map[3]
    if is_on_a_map[:2].all() and not is_on_a_map[2]:
        return False
    if not is_whole[0]:
        if _rises(first) and has_map_after:
            raise _in_doubt(source, "the first may be a time or a coordinate")
        return False

    # An x that is whole belongs to a grid, in which it comes again and again, and in which y is whole too.
    is_unlike_coordinates = not is_whole[1:3].any() and 2 * len(np.unique(first)) > len(first)
    is_numbered = is_unlike_coordinates or _counts_up(first) or (has_map_after and not is_on_a_map[0])
    ends_in_a_color = len(table.numeric) == 6 and _looks_like_colors(rows[:, 3:])
    is_row_of_a_grid = _rises(first) and (rows[:, 1] == rows[0, 1]).all()
    may_be_x = not has_map_after and (ends_in_a_color or is_row_of_a_grid)
    if (is_numbered and may_be_x) or (not is_numbered and _rises(first)):
        raise _in_doubt(source, "the first may be a point's number or its x")
    return bool(is_numbered)


def guessed_color(rows: NDArray[np.float64]) -> int | None:
    """Return where three numbers start that look like a colour, among the unnamed ones after the coordinates."""
    width = rows.shape[1]
    starts = _COLOR_STARTS.get(width, ())
    if width == 4 and _is_opaque_alpha(rows[:, 3]) and _looks_like_colors(rows[:, :3]):
        starts = (0,)
    return next((first for first in starts if _looks_like_colors(rows[:, first : first + 3])), None)


def _is_opaque_alpha(column: NDArray[np.float64]) -> bool:
    return bool((column == 1).all() or (column == 255).all())


def _looks_like_colors(rows: NDArray[np.float64]) -> bool:
    """Tell whether rows of three numbers are in the range of colours, and are not normals."""
    are_whole = (rows == np.round(rows)).all()
    if not (rows.min() >= 0 and rows.max() <= (65535 if are_whole else 1)):
        return False
    have_unit_length = (abs(np.linalg.norm(rows, axis=1) - 1) < 0.01).all()
    # Pure red, green and blue have unit length too. So whole numbers are normals only if they all point up.
    are_normals = have_unit_length and (not are_whole or (rows == (0, 0, 1)).all())
    return not are_normals
