"""Writes the tree, its places, the island and its survey beside this file."""

from pathlib import Path

import laspy
import numpy as np
import trimesh

here, rng = Path(__file__).parent, np.random.default_rng(4)

parts = [trimesh.creation.cylinder(0.05, segment=[(0, 0, 0), (0, 0, 0.5)], sections=7)]
parts[0].visual.vertex_colors = 96, 70, 48
for level in np.linspace(0, 1, 9):
    boughs = trimesh.creation.cone(0.5 - 0.4 * level, 0.42, sections=22)
    boughs.vertices[:, :2] *= rng.uniform(0.6, 1.15, (len(boughs.vertices), 1))
    boughs.vertices[:, 2] += 0.3 + 1.3 * level + rng.normal(0, 0.025, len(boughs.vertices))
    boughs.visual.vertex_colors = np.uint8(
        np.outer(rng.uniform(0.8, 1.2, len(boughs.vertices)), (70 + 40 * level, 125, 62))
    )
    parts.append(boughs)
trimesh.util.concatenate(parts).export(here / "fir.ply")

spots = rng.uniform(-30, 30, (2600, 2))
spots = spots[abs(spots[:, 0] - 4 * np.sin(spots[:, 1] / 6)) > 1.6]
places = np.array([trimesh.transformations.rotation_matrix(turn, (0, 0, 1)) for turn in rng.uniform(0, 7, len(spots))])
places[:, :3, :3] *= rng.uniform(0.7, 1.4, (len(spots), 1, 1))
places[:, :2, 3] = spots
np.save(here / "places.npy", places.astype(np.float16))


def ground(x, y):
    """The island's points, in metres, and their colours."""
    ridges = sum(
        (1 - abs(np.sin(k * x + 2 * k + np.sin(k * y)) * np.cos(k * y - k))) / k for k in (2, 3.7, 7.1, 15, 29)
    )
    z = np.maximum(0.62 * ridges * np.exp(-3 * (x * x + y * y)) - 0.07, 0)
    palette = [(60, 120, 170), (222, 205, 150), (105, 155, 80), (70, 115, 62), (135, 125, 115), (245, 245, 245)]
    colors = [np.interp(z, (0, 0.004, 0.04, 0.2, 0.32, 0.42), channel) for channel in np.transpose(palette)]
    return np.stack([x, y, z], 1) * 400 + (500_000, 4_000_000, 0), np.stack(colors, 1).astype(np.uint8)


x, y = np.mgrid[-1:1:280j, -1:1:280j].reshape(2, -1) + rng.normal(0, 0.001, (2, 280**2))
points, colors = ground(x[x * x + y * y < 1], y[x * x + y * y < 1])
island = laspy.create(point_format=2)
island.header.scales, island.header.offsets = [0.25] * 3, [500_000, 4_000_000, 0]
island.x, island.y, island.z = points.T
island.red, island.green, island.blue = colors.T.astype("u2") << 8
island.write(here / "island.laz")

(here / "tiles").mkdir(exist_ok=True)
corner = np.arange(41 * 41).reshape(41, 41)[:-1, :-1].reshape(-1, 1)
for name, (west, south) in {"sw": (-0.8, -0.8), "se": (0, -0.8), "nw": (-0.8, 0), "ne": (0, 0)}.items():
    points, colors = ground(*np.mgrid[:41, :41].reshape(2, -1) * 0.02 + [[west], [south]])
    faces = (corner + np.array([0, 41, 42, 0, 42, 1])).reshape(-1, 3)
    trimesh.Trimesh(points, faces, vertex_colors=colors, process=False).export(here / "tiles" / f"{name}.ply")

(here / "colmap").mkdir(exist_ok=True)
(here / "colmap/cameras.txt").write_text("1 RADIAL 400 300 330 200 150 -0.2 0.05\n")
with (here / "colmap/images.txt").open("w") as file:
    for number, turn in enumerate((0.4, 2.5), 1):
        pose = trimesh.transformations.euler_matrix(turn, 0, 2.2, "szyx")
        shift = (0, 0, 650) - pose[:3, :3] @ (500_000, 4_000_000, 20)
        print(
            number,
            *trimesh.transformations.quaternion_from_matrix(pose),
            *shift,
            1,
            f"DJI_{number:04}.JPG\n",
            file=file,
        )
