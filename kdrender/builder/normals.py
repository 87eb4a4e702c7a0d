"""Shading normals for corners that came without: smooth where the surface curves, and sharp at creases.

A corner's normal is the mean of the faces around its vertex that its own face reaches in steps under the crease angle.
They are weighted by area and by angle, so that a large face stays flat up to a small fillet, and so that it
does not matter how a quad was cut. Corners are one vertex if their positions are equal.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.builder.records import CREASED, NORMALS, SMOOTH, TriangleRows
from kdrender.lanes import entry, inline
from kdrender.lanes.functions import lowest_bit
from kdrender.lanes.layout import Bytes, DoubleRows, FloatRows, IntRows, Ints
from kdrender.scene.octahedron import encode
from kdrender.scene.regions import FLAT

_CREASE = math.cos(math.radians(40))  # faces that meet more sharply than this keep their edge
_LARGEST_FAN = 32  # a larger fan is judged by this many of its faces, which keeps the work linear
_END, _FREE = -1, -2


class _Fans(NamedTuple):
    """A hash table of vertices, each with a list of its corners. Corner k of triangle t is number 4 t + k."""

    table: IntRows  # a position's three words, and the list's head
    following: Ints


@inline
def _slot(table: IntRows, x: int, y: int, z: int) -> int:
    """Where a position is in the table, or where it would go."""
    mixed = (x * 0x2545F4914F6CDD1D + y) * 0x369DEA0F31A53F85 + z
    slot = ((mixed ^ mixed >> 29) * 0x2545F4914F6CDD1D >> 36) & len(table) - 1
    while table[slot, 3] != _FREE:
        if (table[slot, 0] == x) & (table[slot, 1] == y) & (table[slot, 2] == z):
            break
        slot = slot + 1 & len(table) - 1
    return slot


@inline
def _link(words: IntRows, wanted: Bytes, fans: _Fans, opening: np.bool_) -> None:
    """One pass opens a list for each wanted corner's vertex, and another adds the remaining corners to those."""
    for triangle in range(len(words)):
        for k in range(3):
            if wanted[3 * triangle + k] == opening and CREASED <= words[triangle, NORMALS + k] <= SMOOTH:
                x, y, z = words[triangle, 3 * k], words[triangle, 3 * k + 1], words[triangle, 3 * k + 2]
                slot = _slot(fans.table, x, y, z)
                head = fans.table[slot, 3]
                if opening or head != _FREE:
                    fans.table[slot, 0], fans.table[slot, 1], fans.table[slot, 2] = x, y, z
                    fans.following[4 * triangle + k], fans.table[slot, 3] = max(head, _END), 4 * triangle + k


@inline
def _point(rows: FloatRows, triangle: int, k: int) -> tuple[float, float, float]:
    return (
        np.float64(rows[triangle, 3 * k]),
        np.float64(rows[triangle, 3 * k + 1]),
        np.float64(rows[triangle, 3 * k + 2]),
    )


@inline
def _face(rows: FloatRows, corner: int) -> tuple[float, float, float, float]:
    """The unit normal of a corner's face, and the corner's weight."""
    triangle, k = corner >> 2, corner & 3
    a, b, c = _point(rows, triangle, k), _point(rows, triangle, (k + 1) % 3), _point(rows, triangle, (k + 2) % 3)
    ux, uy, uz, vx, vy, vz = b[0] - a[0], b[1] - a[1], b[2] - a[2], c[0] - a[0], c[1] - a[1], c[2] - a[2]
    x, y, z = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
    sine, cosine = math.sqrt(x * x + y * y + z * z) + 1e-300, ux * vx + uy * vy + uz * vz
    turn = (sine - abs(cosine)) / (sine + abs(cosine))
    acute = (1 + turn * (1.2694 + turn * turn * (0.1081 * turn * turn - 0.3775))) * (math.pi / 4)  # within 0.001
    inverse = 1 / sine
    return x * inverse, y * inverse, z * inverse, sine * (acute if cosine > 0 else math.pi - acute)


@inline
def _near(fan: DoubleRows, size: int, x: float, y: float, z: float, least: float) -> int:
    """A bit for each face whose cosine with (x, y, z) is above `least`."""
    near = 0
    for k in range(size):
        near |= (fan[k, 0] * x + fan[k, 1] * y + fan[k, 2] * z > least) << k
    return near


@inline
def _mean(fan: DoubleRows, size: int, members: int, x: float, y: float, z: float) -> tuple[int, float]:
    """The members' normal, and its cosine with (x, y, z)."""
    sum_x = sum_y = sum_z = 0.0
    for k in range(size):
        weight = fan[k, 3] * (members >> k & 1)
        sum_x, sum_y, sum_z = sum_x + weight * fan[k, 0], sum_y + weight * fan[k, 1], sum_z + weight * fan[k, 2]
    cosine = (sum_x * x + sum_y * y + sum_z * z) / math.sqrt(sum_x * sum_x + sum_y * sum_y + sum_z * sum_z)
    return encode(sum_x, sum_y, sum_z) if 0 < cosine < 1 - 5e-9 else FLAT, cosine


@inline
def _normal(fan: DoubleRows, size: int, x: float, y: float, z: float, creased: bool) -> int:
    reached = near = _near(fan, size, x, y, z, _CREASE if creased else -0.99)  # never the face's own back
    if creased and near != (1 << size) - 1:
        waiting = near
        while waiting:
            k = lowest_bit(waiting)
            found = _near(fan, size, fan[k, 0], fan[k, 1], fan[k, 2], _CREASE) & ~reached
            reached, waiting = reached | found, waiting & waiting - 1 | found
    code, cosine = _mean(fan, size, reached, x, y, z)
    # At a cone's tip the faces reach all the way round, and their mean suits none of them.
    return code if reached == near or cosine > _CREASE else _mean(fan, size, near, x, y, z)[0]


@entry
def _smooth(rows: FloatRows, words: IntRows, wanted: Bytes, fans: _Fans, fan: DoubleRows) -> None:
    _link(words, wanted, fans, np.bool_(True))
    _link(words, wanted, fans, np.bool_(False))
    for triangle in range(len(rows)):
        for k in range(3):
            if not (wanted[3 * triangle + k] and CREASED <= words[triangle, NORMALS + k] <= SMOOTH):
                continue
            x, y, z = words[triangle, 3 * k], words[triangle, 3 * k + 1], words[triangle, 3 * k + 2]
            head = corner = fans.table[_slot(fans.table, x, y, z), 3]
            count = 0
            while corner != _END:
                count, corner = count + 1, fans.following[corner]

            corner, size = head, min(count, _LARGEST_FAN)
            for place in range(count):
                row = place if count == size else place * size // count
                fan[row, 0], fan[row, 1], fan[row, 2], fan[row, 3] = _face(rows, corner)
                corner = fans.following[corner]

            corner = head
            for place in range(count):
                own = (fan[place, 0], fan[place, 1], fan[place, 2], 0.0) if count == size else _face(rows, corner)
                creased = words[corner >> 2, NORMALS + (corner & 3)] == CREASED
                words[corner >> 2, NORMALS + (corner & 3)] = _normal(fan, size, own[0], own[1], own[2], creased)
                corner = fans.following[corner]


def work_out_normals(rows: TriangleRows, wanted: NDArray[np.bool_]) -> None:
    """Settle the pending corners that are `wanted`, and those that share their vertices.

    `rows` must hold every triangle around those vertices.
    """
    words = rows.view(np.int32)
    codes = words[:, NORMALS : NORMALS + 3]
    count = int(np.count_nonzero(wanted & (codes >= CREASED) & (codes <= SMOOTH)))
    if count:
        table = np.full((1 << count.bit_length(), 4), _FREE, np.int32)
        fans = _Fans(table, np.empty(4 * len(rows), np.int32))
        _smooth(rows, words, np.ascontiguousarray(wanted).reshape(-1).view(np.uint8), fans, np.empty((_LARGEST_FAN, 4)))
