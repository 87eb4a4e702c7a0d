"""Brute force in float64: every ray against every triangle."""

import numpy as np


def crossings(corners, origins, directions):
    """For each ray and triangle, the distance to its plane and the least barycentric weight there."""
    a, b, c = np.asarray(corners, float).swapaxes(0, 1)
    origins, directions = np.asarray(origins, float)[:, None], np.asarray(directions, float)[:, None]
    across, offset = np.cross(b - a, c - a), origins - a
    moment = np.cross(directions, offset)
    with np.errstate(divide="ignore", invalid="ignore"):
        slope = (directions * across).sum(-1)
        u, v = (moment * (c - a)).sum(-1) / slope, -(moment * (b - a)).sum(-1) / slope
        return -(offset * across).sum(-1) / slope, np.minimum(np.minimum(u, v), 1 - u - v)


def assert_hits_are_right(hits, corners, origins, directions, least=0.0, greatest=np.inf, slack=1e-3):
    """A ray within `slack` of an edge may go either way. Every other verdict is fixed."""
    distance, inside = crossings(corners, origins, directions)
    within = (distance > np.reshape(least, (-1, 1))) & (distance < np.reshape(greatest, (-1, 1)))
    sure, possible = (np.where(within & (inside > limit), distance, np.inf) for limit in (slack, -slack))
    hit = hits.face >= 0
    assert np.all(hits.distance <= sure.min(1) + 1e-5 * abs(sure.min(1)) + 1e-6)
    assert np.all(np.isinf(hits.distance[~hit]))
    np.testing.assert_allclose(hits.distance[hit], possible[hit, hits.face[hit]], rtol=1e-4, atol=1e-6)
