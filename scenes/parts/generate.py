"""Writes the meshes and images that the example scenes use, beside this file."""

from pathlib import Path

import imageio.v3 as imageio
import numpy as np
import trimesh

HERE = Path(__file__).parent


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def tube(path, radius, sides):
    """Around a closed path."""
    ahead, behind = np.roll(path, -1, 0), np.roll(path, 1, 0)
    along = unit(ahead - behind)
    across = unit(np.cross(along, ahead + behind))
    turn = np.linspace(0, 2 * np.pi, sides, endpoint=False)[:, None]
    rings = path[:, None] + radius * (across[:, None] * np.cos(turn) + np.cross(along, across)[:, None] * np.sin(turn))
    a = np.arange(len(path) * sides).reshape(-1, sides)
    b, d = np.roll(a, -1, 1), np.roll(a, -1, 0)
    faces = np.stack([a, b, np.roll(b, -1, 0), a, np.roll(b, -1, 0), d], -1).reshape(-1, 3)
    return trimesh.Trimesh(rings.reshape(-1, 3), faces, process=False)


def knot():
    """A (2, 5) torus knot, standing on y = 0."""
    t = np.linspace(0, 2 * np.pi, 280, endpoint=False)
    ring = 0.62 + 0.24 * np.cos(5 * t)
    mesh = tube(np.stack([ring * np.sin(2 * t), ring * np.cos(2 * t), 0.26 * np.sin(5 * t)], 1), 0.13, 24)
    return mesh.apply_translation([0, -mesh.bounds[0, 1], 0])


def tiles():
    y, x = np.mgrid[:512, :512]
    light = (x // 64 + y // 64) % 2 == 0
    grout = (np.minimum(x % 64, y % 64) < 1)[..., None]
    return np.where(grout, (150, 146, 138), np.where(light[..., None], (232, 226, 212), (58, 84, 104))).astype(np.uint8)


if __name__ == "__main__":
    knot().export(HERE / "knot.ply")
    trimesh.creation.icosphere(4).export(HERE / "ball.ply")
    trimesh.creation.box((2, 2, 2)).export(HERE / "cube.ply")
    imageio.imwrite(HERE / "tiles.png", tiles(), plugin="pillow")
    corners = "v -1 0 1\nv 1 0 1\nv 1 0 -1\nv -1 0 -1\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"
    (HERE / "square.obj").write_text(f"{corners}f 1/1 2/2 3/3 4/4\n")
