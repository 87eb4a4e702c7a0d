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
from kdrender.lanes import entry, inline, minimum
from kdrender.lanes.functions import lowest_bit
from kdrender.lanes.layout import Bytes, DoubleRows, FloatRows, IntRows, Ints
from kdrender.scene.octahedron import encode
from kdrender.scene.regions import FLAT

_CREASE = math.cos(math.radians(40))  # faces that meet more sharply than this keep their edge
_HALF_CREASE = math.cos(math.radians(20))
_FLAT = 1 - 5e-9  # a normal that is this near its face's is not stored
_LARGEST_FAN = 32  # a larger fan is judged by this many of its faces, which keeps the work linear
_END = -1


class _Fans(NamedTuple):
    """A hash table of vertices, each with a list of its corners. Corner k of triangle t is number 4 t + k."""

    table: Ints  # the list's head
    following: Ints
    opened: Ints  # the slots that are in use
    faces: DoubleRows  # each triangle's unit normal, and its corners' weights


@inline
def _slot(words: IntRows, table: Ints, triangle: int, k: int) -> int:
    """Where a corner's position is in the table, or where it would go."""
    x, y, z = words[triangle, 3 * k], words[triangle, 3 * k + 1], words[triangle, 3 * k + 2]
    mixed = (x * 0x2545F4914F6CDD1D + y) * 0x369DEA0F31A53F85 + z
    slot: int = ((mixed ^ mixed >> 29) * 0x2545F4914F6CDD1D >> 36) & len(table) - 1
    while table[slot] != _END:
        other, first = np.uint32(table[slot] >> 2), np.uint32(3 * (table[slot] & 3))
        if (words[other, first] == x) & (words[other, first + 1] == y) & (words[other, first + 2] == z):
            break
        slot = slot + 1 & len(table) - 1
    return slot


@inline
def _link(rows: FloatRows, words: IntRows, wanted: Bytes, fans: _Fans, opening: np.bool_) -> int:
    """One pass opens a list for each wanted corner's vertex, and another adds the remaining corners to those."""
    vertices = 0
    for triangle in range(len(words)):
        linked = False
        for k in range(3):
            if wanted[3 * triangle + k] == opening and CREASED <= words[triangle, NORMALS + k] <= SMOOTH:
                slot = _slot(words, fans.table, triangle, k)
                head = fans.table[slot]
                if opening or head != _END:
                    fans.following[4 * triangle + k], fans.table[slot] = head, 4 * triangle + k
                    if opening:
                        fans.opened[vertices] = slot
                    vertices, linked = vertices + (head == _END), True
        if linked:
            _measure_face(rows, triangle, fans.faces)
    return vertices


@inline
def _point(rows: FloatRows, triangle: int, k: int) -> tuple[float, float, float]:
    return (
        np.float64(rows[triangle, 3 * k]),
        np.float64(rows[triangle, 3 * k + 1]),
        np.float64(rows[triangle, 3 * k + 2]),
    )


@inline
def _angle(sine: float, cosine: float) -> float:
    turn = (sine - abs(cosine)) / (sine + abs(cosine))
    acute = (1 + turn * (1.2694 + turn * turn * (0.1081 * turn * turn - 0.3775))) * (math.pi / 4)  # within 0.001
    return math.pi / 2 + math.copysign(math.pi / 2 - acute, -cosine)


@inline
def _measure_face(rows: FloatRows, triangle: int, faces: DoubleRows) -> None:
    a, b, c = _point(rows, triangle, 0), _point(rows, triangle, 1), _point(rows, triangle, 2)
    ux, uy, uz, vx, vy, vz = b[0] - a[0], b[1] - a[1], b[2] - a[2], c[0] - a[0], c[1] - a[1], c[2] - a[2]
    x, y, z = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
    sine, cosine = math.sqrt(x * x + y * y + z * z) + 1e-300, ux * vx + uy * vy + uz * vz
    inverse = 1 / sine
    faces[triangle, 0], faces[triangle, 1], faces[triangle, 2] = x * inverse, y * inverse, z * inverse
    faces[triangle, 3] = sine * _angle(sine, cosine)
    faces[triangle, 4] = sine * _angle(sine, ux * ux + uy * uy + uz * uz - cosine)
    faces[triangle, 5] = sine * _angle(sine, vx * vx + vy * vy + vz * vz - cosine)


@inline
def _face(faces: DoubleRows, corner: int) -> tuple[float, float, float, float]:
    """The unit normal of a corner's face, and the corner's weight."""
    triangle = corner >> 2
    return faces[triangle, 0], faces[triangle, 1], faces[triangle, 2], faces[triangle, 3 + (corner & 3)]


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
    return encode(sum_x, sum_y, sum_z) if 0 < cosine < _FLAT else FLAT, cosine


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


@inline
def _settle_gentle(words: IntRows, fans: _Fans, head: int) -> int:
    """Most vertices have all their faces near their mean, and so one normal. Returns the count of corners left."""
    x = y = z = 0.0
    corner, count = head, 0
    while corner != _END:
        face = _face(fans.faces, corner)
        x, y, z = x + face[3] * face[0], y + face[3] * face[1], z + face[3] * face[2]
        corner, count = fans.following[corner], count + 1
    length = math.sqrt(x * x + y * y + z * z)
    if not length > 0:
        return count
    code, corner, least = encode(x, y, z), head, length
    while corner != _END:
        face = _face(fans.faces, corner)
        corner, least = fans.following[corner], minimum(face[0] * x + face[1] * y + face[2] * z, least)
    if not least > length * _HALF_CREASE:
        return count
    corner = head
    while corner != _END:
        face = _face(fans.faces, corner)
        words[corner >> 2, NORMALS + (corner & 3)] = code * (face[0] * x + face[1] * y + face[2] * z < length * _FLAT)
        corner = fans.following[corner]
    return 0


@entry
def _smooth(rows: FloatRows, words: IntRows, wanted: Bytes, fans: _Fans, fan: DoubleRows) -> None:
    vertices = _link(rows, words, wanted, fans, np.bool_(True))
    _link(rows, words, wanted, fans, np.bool_(False))
    for slot in fans.opened[:vertices]:
        head = fans.table[slot]
        count = _settle_gentle(words, fans, head)
        corner, size = head, min(count, _LARGEST_FAN)
        for place in range(count):
            row = place if count == size else place * size // count
            fan[row, 0], fan[row, 1], fan[row, 2], fan[row, 3] = _face(fans.faces, corner)
            corner = fans.following[corner]

        corner = head
        for _ in range(count):
            x, y, z, _weight = _face(fans.faces, corner)
            creased = words[corner >> 2, NORMALS + (corner & 3)] == CREASED
            words[corner >> 2, NORMALS + (corner & 3)] = _normal(fan, size, x, y, z, creased)
            corner = fans.following[corner]


@entry
def _count_pending(words: IntRows, wanted: Bytes) -> int:
    count = 0
    for triangle in range(len(words)):
        for k in range(3):
            code = words[triangle, NORMALS + k]
            count += wanted[3 * triangle + k] & (code >= CREASED) & (code <= SMOOTH)
    return count


def work_out_normals(rows: TriangleRows, wanted: NDArray[np.bool_]) -> None:
    """Settle the pending corners that are `wanted`, and those that share their vertices.

    `rows` must hold every triangle around those vertices.
    """
    words, flags = rows.view(np.int32), np.ascontiguousarray(wanted).reshape(-1).view(np.uint8)
    if count := _count_pending(words, flags):
        table = np.full(1 << (count + len(rows)).bit_length(), _END, np.int32)
        fans = _Fans(table, np.empty(4 * len(rows), np.int32), np.empty(count, np.int32), np.empty((len(rows), 6)))
        _smooth(rows, words, flags, fans, np.empty((_LARGEST_FAN, 4)))
