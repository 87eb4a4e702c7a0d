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


def capsule_distances(points, starts, ends):
    """From each point to each segment, the way from its nearest place, and how far along that lies."""
    axes, offsets = ends - starts, points[..., None, :] - starts
    along = np.clip((offsets * axes).sum(-1) / np.maximum((axes * axes).sum(-1), 1e-300), 0, 1)
    away = offsets - along[..., None] * axes
    return np.linalg.norm(away, axis=-1), away, along


def capsule_spans(starts, ends, radius, origins, directions):
    """Where each ray enters and leaves each capsule, and how deep it goes. Its distance from one is convex."""
    origins, directions = np.asarray(origins, float)[:, None], np.asarray(directions, float)[:, None]
    axes = ends - starts

    def outside(t):
        offsets = origins + t[..., None] * directions - starts
        along = np.clip((offsets * axes).sum(-1) / np.maximum((axes * axes).sum(-1), 1e-300), 0, 1)
        return np.linalg.norm(offsets - along[..., None] * axes, axis=-1) - radius

    far = np.full((len(origins), len(starts)), 100.0)
    low, high = -far, far
    for _ in range(45):
        middle, step = (low + high) / 2, (high - low) / 100
        rising = outside(middle - step) < outside(middle + step)
        low, high = np.where(rising, low, middle - step), np.where(rising, middle + step, high)
    deepest, bounds = (low + high) / 2, []
    for beyond in (-far, far):
        within = deepest
        for _ in range(40):
            is_outside = outside(middle := (within + beyond) / 2) > 0
            within, beyond = np.where(is_outside, within, middle), np.where(is_outside, middle, beyond)
        bounds.append(within)
    return *bounds, -outside(deepest)


def surface_distances(corners, points):
    """From each point to each triangle: to its plane if it lies above it, and otherwise to the nearest edge."""
    corners, points = np.asarray(corners, float), np.asarray(points, float)
    a, b, c = corners.swapaxes(0, 1)
    edges = np.min([capsule_distances(points, start, end)[0] for start, end in ((a, b), (b, c), (c, a))], axis=0)
    across = np.cross(b - a, c - a)
    sides = [
        (np.cross(end - start, points[:, None] - start) * across).sum(-1) for start, end in ((a, b), (b, c), (c, a))
    ]
    with np.errstate(invalid="ignore", divide="ignore"):
        heights = abs(((points[:, None] - a) * across).sum(-1)) / np.linalg.norm(across, axis=1)
    return np.where(np.min(sides, axis=0) > 0, heights, edges)


def winding_numbers(corners, points):
    """By the triangles' solid angles (Van Oosterom and Strackee, 1983)."""
    a, b, c = np.moveaxis(np.asarray(corners, float) - np.asarray(points)[:, None, None], 2, 0)
    la, lb, lc = (np.linalg.norm(v, axis=-1) for v in (a, b, c))
    below = la * lb * lc + (a * b).sum(-1) * lc + (b * c).sum(-1) * la + (c * a).sum(-1) * lb
    return np.arctan2((a * np.cross(b, c)).sum(-1), below).sum(1) / (2 * np.pi)
