"""Shading normals for corners that came without: smooth where the surface curves, and sharp at creases.

A corner's normal is the mean of the faces around its vertex that its own face reaches in steps under the crease angle.
They are weighted by area and by angle, so that a large face stays flat up to a small fillet, and so that it
does not matter how a quad was cut. Corners are one vertex if their positions are equal.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from kdrender.builder.records import CREASED, NORMALS, SMOOTH, TriangleRows
from kdrender.lanes import entry, inline, movemask, reduce_sum, select, sqrt
from kdrender.lanes.functions import four_lane_numbers, lowest_bit, rotate_triples
from kdrender.lanes.layout import Bytes, FloatRows, IntRows, Ints, Longs
from kdrender.lanes.memory import address_of, peek, poke, prefetch
from kdrender.lanes.vectors import FloatX4, FloatX8
from kdrender.scene.octahedron import encode
from kdrender.scene.regions import FLAT

_CREASE = math.cos(math.radians(40))  # faces that meet more sharply than this keep their edge
# These two are squared distances between unit vectors, since in float32 a cosine cannot tell small angles apart.
_HALF_CREASE = 2 - 2 * math.cos(math.radians(20))
_FLAT = 1e-8  # a normal that is this near its face's is not stored
_MAGNIFIED = 2.0**16  # keeps the squares of areas within float32's range
_LARGEST_FAN = 32  # a larger fan is judged by this many of its faces, which keeps the work linear
_RUN = 32  # triangles whose places in the hash table are fetched ahead
_END = -1


class _Mesh(NamedTuple):
    """Corner k of triangle t is number 4 t + k. Vectors have a fourth lane of 0."""

    face_normals: FloatRows
    weights: FloatRows  # by triangle and corner
    vertex_of: Ints  # by corner, or _END if its normal was given
    following: Ints  # the next corner of the same vertex
    creased: Bytes  # by corner
    positions: FloatRows  # by vertex, as are the rest
    means: FloatRows  # of the face normals
    first_corner: Ints
    codes: Ints  # of the means
    sharp: Bytes  # some face is far from the mean


class _Fan(NamedTuple):
    """The faces around one vertex."""

    normals: FloatRows
    columns: FloatRows  # the same, transposed
    weighted: FloatRows  # their normals times their weights
    neighbours: Longs  # a bit for each face within the crease angle


@inline
def _row(rows: FloatRows, row: Any) -> Any:
    return peek(FloatX4, address_of(rows) + 16 * row)


@inline
def _set_row(rows: FloatRows, row: int, vector: FloatX4) -> None:
    poke(address_of(rows) + 16 * row, vector)


@inline
def _point(words: IntRows, triangle: int, k: int) -> Any:
    return select(four_lane_numbers() < 3, peek(FloatX4, address_of(words) + triangle * words.strides[0] + 12 * k), 0)


@inline
def _dot(a: FloatX4, b: FloatX4) -> Any:
    return reduce_sum(a * b)


@inline
def _angles(sine: FloatX4, cosine: FloatX4) -> FloatX4:
    turn = (sine - abs(cosine)) / (sine + abs(cosine))
    acute = (1 + turn * (1.2694 + turn * turn * (0.1081 * turn * turn - 0.3775))) * (math.pi / 4)  # within 0.001
    return select(cosine < 0, math.pi - acute, acute)


@inline
def _measure_face(words: IntRows, triangle: int, mesh: _Mesh) -> None:
    a = _point(words, triangle, 0)
    u, v = (_point(words, triangle, 1) - a) * _MAGNIFIED, (_point(words, triangle, 2) - a) * _MAGNIFIED
    normal = rotate_triples(u * rotate_triples(v) - rotate_triples(u) * v)
    sine, corner = sqrt(FloatX4(_dot(normal, normal))), four_lane_numbers()
    cosine = select(corner == 0, FloatX4(_dot(u, v)), select(corner == 1, FloatX4(_dot(u, u - v)), _dot(v, v - u)))
    _set_row(mesh.face_normals, triangle, select(sine > 0, normal / sine, 0))
    _set_row(mesh.weights, triangle, select(sine > 0, sine * _angles(sine, cosine), 0))


@inline
def _weighted(mesh: _Mesh, corner: int) -> Any:
    return _row(mesh.face_normals, corner >> 2) * peek(np.float32, address_of(mesh.weights) + 4 * corner)


@inline
def _hash(words: IntRows, triangle: int, k: int) -> int:
    x, y, z = words[triangle, 3 * k], words[triangle, 3 * k + 1], words[triangle, 3 * k + 2]
    mixed: int = (x * 0x2545F4914F6CDD1D + y) * 0x369DEA0F31A53F85 + z
    return (mixed ^ mixed >> 29) * 0x2545F4914F6CDD1D >> 36


@inline
def _vertex_at(point: FloatX4, slot: int, table: Ints, mesh: _Mesh, unused: int) -> Any:
    """From a hash table of positions. A new one becomes vertex `unused`, with no branch to mispredict."""
    _set_row(mesh.positions, unused, point)
    _set_row(mesh.means, unused, FloatX4(0))
    mesh.first_corner[unused] = _END
    while True:
        place = np.uint32(slot & len(table) - 1)
        table[place] = vertex = min(np.uint32(table[place]), np.uint32(unused))
        if movemask(_row(mesh.positions, vertex) == point) == 15:
            return vertex
        slot += 1


@inline
def _weld(words: IntRows, table: Ints, mesh: _Mesh) -> int:
    """Join the pending corners into vertices, and sum the faces around those. Returns their count."""
    vertices = 0
    for first in range(0, len(words), _RUN):
        end = min(first + _RUN, len(words))
        for triangle in range(first, end):
            _measure_face(words, triangle, mesh)
            for k in range(3):
                mesh.vertex_of[4 * triangle + k] = slot = _hash(words, triangle, k) & len(table) - 1
                prefetch(address_of(table) + 4 * slot)
        for triangle in range(first, end):
            for k in range(3):
                corner, code = 4 * triangle + k, words[triangle, NORMALS + k]
                slot, mesh.vertex_of[corner] = mesh.vertex_of[corner], _END
                if CREASED <= code <= SMOOTH:
                    mesh.vertex_of[corner] = vertex = _vertex_at(
                        _point(words, triangle, k), slot, table, mesh, vertices
                    )
                    mesh.following[corner], mesh.first_corner[vertex] = mesh.first_corner[vertex], corner
                    mesh.creased[corner] = code == CREASED
                    _set_row(mesh.means, vertex, _row(mesh.means, vertex) + _weighted(mesh, corner))
                    vertices += vertex == vertices
    return vertices


@inline
def _direction(total: FloatX4) -> tuple[FloatX4, int]:
    """As a unit vector and as a code. A total of 0 gives NaNs, and a code that must not be used."""
    return total / sqrt(FloatX4(_dot(total, total))), encode(
        np.float64(total[0]), np.float64(total[1]), np.float64(total[2])
    )


@inline
def _near(fan: _Fan, size: int, normal: FloatX4, least: float) -> int:
    """A bit for each face whose cosine with `normal` is above `least`."""
    near = 0
    for first in range(0, size, 8):
        at = address_of(fan.columns) + 4 * first
        x, y, z = peek(FloatX8, at), peek(FloatX8, at + 4 * _LARGEST_FAN), peek(FloatX8, at + 8 * _LARGEST_FAN)
        near |= movemask(x * normal[0] + y * normal[1] + z * normal[2] > least) << first
    return near & (1 << size) - 1


@inline
def _reached(fan: _Fan, near: int) -> int:
    """All that can be reached from the `near` faces in steps under the crease angle."""
    reached = waiting = near
    while waiting:
        found = fan.neighbours[lowest_bit(waiting)] & ~reached
        reached, waiting = reached | found, waiting & waiting - 1 | found
    return reached


@inline
def _mean(fan: _Fan, members: int) -> tuple[FloatX4, int]:
    total = FloatX4(0)
    while members:
        total, members = total + _row(fan.weighted, lowest_bit(members)), members & members - 1
    return _direction(total)


@inline
def _gather_fan(mesh: _Mesh, vertex: int, fan: _Fan) -> int:
    corner, count = mesh.first_corner[vertex], 0
    while corner != _END:
        corner, count = mesh.following[corner], count + 1
    corner, size = mesh.first_corner[vertex], min(count, _LARGEST_FAN)
    for place in range(count):
        row, normal = place if count == size else place * size // count, _row(mesh.face_normals, corner >> 2)
        fan.columns[0, row], fan.columns[1, row], fan.columns[2, row] = normal[0], normal[1], normal[2]
        _set_row(fan.normals, row, normal)
        _set_row(fan.weighted, row, _weighted(mesh, corner))
        corner = mesh.following[corner]
    return size


@inline
def _settle_sharp(words: IntRows, mesh: _Mesh, vertex: int, fan: _Fan) -> None:
    size, corner = _gather_fan(mesh, vertex, fan), mesh.first_corner[vertex]
    for k in range(size):
        fan.neighbours[k] = _near(fan, size, _row(fan.normals, k), _CREASE)
    group, group_mean, group_code = 0, FloatX4(0), 0  # the last that was reached, which the next corner may share
    while corner != _END:
        normal, creased = _row(mesh.face_normals, corner >> 2), mesh.creased[corner] != 0
        near = _near(fan, size, normal, _CREASE if creased else -0.99)  # never the face's own back
        if creased and near & ~group:
            group = _reached(fan, near)
            group_mean, group_code = _mean(fan, group)
        mean, code = group_mean, group_code
        # At a cone's tip the faces reach all the way round, and their mean suits none of them.
        if not (creased and near and _dot(mean, normal) > _CREASE):
            mean, code = _mean(fan, near)
        stored = (_dot(mean, normal) > 0) & (_dot(mean - normal, mean - normal) > _FLAT)
        words[corner >> 2, NORMALS + (corner & 3)] = select(stored, code, FLAT)
        corner = mesh.following[corner]


@inline
def _settle_gentle(words: IntRows, mesh: _Mesh, vertices: int) -> None:
    """Most vertices have all their faces near their mean, and so one normal. The others are marked sharp."""
    for vertex in range(vertices):
        mean, mesh.codes[vertex] = _direction(_row(mesh.means, vertex))
        _set_row(mesh.means, vertex, mean)
        mesh.sharp[vertex] = False
    for triangle in range(len(words)):
        for k in range(3):
            own = mesh.vertex_of[4 * triangle + k]
            if own >= 0:
                apart = _row(mesh.means, own) - _row(mesh.face_normals, triangle)
                words[triangle, NORMALS + k] = mesh.codes[own] * (_dot(apart, apart) > _FLAT)
                mesh.sharp[own] |= not _dot(apart, apart) < _HALF_CREASE


@entry
def _smooth(words: IntRows, table: Ints, mesh: _Mesh, fan: _Fan) -> None:
    vertices = _weld(words, table, mesh)
    _settle_gentle(words, mesh, vertices)
    for vertex in range(vertices):
        if mesh.sharp[vertex]:
            _settle_sharp(words, mesh, vertex, fan)


@entry
def _count_pending(words: IntRows) -> int:
    count = 0
    for triangle in range(len(words)):
        for k in range(3):
            count += CREASED <= words[triangle, NORMALS + k] <= SMOOTH
    return count


def work_out_normals(rows: TriangleRows) -> bool:
    """Settle the pending corners, and say whether there were any. A normal is right if `rows` holds its whole fan."""
    words, corners = rows.view(np.int32), 4 * len(rows)
    if not (count := _count_pending(words)):
        return False
    mesh = _Mesh(
        face_normals=_vectors(len(rows)),
        weights=_vectors(len(rows)),
        vertex_of=np.empty(corners, np.int32),
        following=np.empty(corners, np.int32),
        creased=np.empty(corners, np.uint8),
        positions=_vectors(count),
        means=_vectors(count),
        first_corner=np.empty(count, np.int32),
        codes=np.empty(count, np.int32),
        sharp=np.empty(count, np.uint8),
    )
    columns, neighbours = np.zeros((3, _LARGEST_FAN), np.float32), np.empty(_LARGEST_FAN, np.int64)
    table = np.full(1 << (count + count // 3).bit_length(), count, np.int32)  # an empty slot is above every vertex
    _smooth(words, table, mesh, _Fan(_vectors(_LARGEST_FAN), columns, _vectors(_LARGEST_FAN), neighbours))
    return True


def _vectors(count: int) -> FloatRows:
    return np.empty((count, 4), np.float32)
