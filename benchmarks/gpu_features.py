"""A picture of each feature, which `make gpu-check` renders on both devices, to compare their bits and times."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from time import perf_counter
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import trimesh
from support.devices import ROOT

import kdrender
from benchmarks.measure import timed
from kdrender.pool.processes import worker_count
from kdrender.session import pilot

SCENES = ROOT / "scenes"
SIZE, SPP = (1920, 1080), 16
REHEARSED_SIZE, REHEARSED_SPP = (32, 18), 3


class Feature(NamedTuple):
    title: str
    source: Callable[[], object]
    options: dict
    kernel: str  # which the card must launch, or the picture has missed its feature


def built(name, **options):
    return partial(kdrender.build, SCENES / name, **options)


def room(*meshes):
    """Return a room that is lit by the sun and the sky through its one window."""
    walls = trimesh.creation.box((4, 3, 4)).subdivide()
    is_window = (walls.triangles_center[:, 0] > 1.9) & (walls.triangles_center[:, 1] > 0)
    walls.update_faces(~is_window)
    return kdrender.build(
        {
            "meshes": [{"file": walls}, *meshes],
            "materials": {"pane": {"type": "glass"}},
            "environment": {"color": [4, 4, 4]},
            "lights": [{"type": "sun", "direction": [-1, -0.8, -0.3], "irradiance": [9, 9, 9], "angle": 1}],
            "camera": {"eye": [-1, 0, 1.8], "target": [0, -0.5, -2], "fov": 70},
        }
    )


def glazed_room():
    return room({"file": trimesh.creation.box((0.02, 3, 4)), "translate": [2.1, 0, 0], "material": "pane"})


def fisheye(size):
    """Return a camera over the still life's floor, whose picture spans half a turn."""
    width, height = size
    focal = width / np.pi
    pose = np.diag([1.0, -1, -1, 1])
    pose[:3, 3] = 0, 1, 2
    intrinsics = [[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]]
    return kdrender.Camera(intrinsics, pose, size, "fisheye", (0.04, -0.01, 0, 0))


COUPLING = built("assembly/coupling.glb")
STILL_LIFE = built("still-life.toml")
FEATURES = {
    "scan": Feature("A scan's surface", built("outdoors/island.laz"), {"aov": "height,depth"}, "meet_first_points"),
    "caps": Feature("A section with caps", COUPLING, {"clip": (0, 0, 1, 0), "aov": "object,normal"}, "hit_caps"),
    "edges": Feature("Edges", COUPLING, {"edges": True}, "generate_probes"),
    "clip": Feature(
        "Three poses, with `flow` and `uv`",
        lambda: SCENES / "animation/starfish.glb",
        {"animate": 3, "aov": "flow,uv"},
        "price_planes",
    ),
    "splats": Feature("Gaussian splats", built("splats/cherry.splat"), {"aov": "depth"}, "blend"),
    "fisheye": Feature("A fisheye lens", STILL_LIFE, {"camera": fisheye, "aov": "distance"}, "generate_rays"),
    "mipmaps": Feature("Filtered textures", STILL_LIFE, {"aov": "albedo"}, "find_footprints"),
    "guiding": Feature("A guided room", room, {}, "turn_paths"),
    "glass": Feature("The sun through a pane", glazed_room, {}, "pass_glass"),
    "scalars": Feature(
        "A scalar, with its colour bar", built("parts/knot.ply", scalar="x"), {"colorbar": True}, "look_up_texture"
    ),
    "auto": Feature("Adaptive samples, smoothed", COUPLING, {"spp": "auto"}, "add_features"),
}


def images_of(frames):
    """Return every array of some frames, by the frame's number and the array's name."""
    return {
        f"{name} of frame {number}": values
        for number, frame in enumerate(frames)
        for name, values in ({"color": frame.color, "alpha": frame.alpha, "image": frame.image} | frame.aovs).items()
    }


def differences(frames, expected):
    """Return the names of the arrays in which some frames differ from those expected."""
    ours = images_of(frames)
    return [name for name, values in images_of(expected).items() if not np.array_equal(ours[name], values, True)]


def compared(feature, gpu, rehearsal):
    """Yield the row of a feature. A small picture comes first, which starts the workers or sends the scene."""
    source = feature.source()
    cores = worker_count(None)

    def frames(size, spp, **where):
        options = {"spp": spp} | feature.options | where
        options |= {"camera": options["camera"](size)} if "camera" in options else {"resolution": size}
        return list(kdrender.render_views(source, **options))

    def timed_frames(**where):
        if rehearsal:
            return 0, frames(REHEARSED_SIZE, REHEARSED_SPP, **where | {"workers": 1})
        frames((256, 144), 1, **where)
        return timed(partial(frames, SIZE, SPP, **where), perf_counter)

    launch = gpu.launch
    launched = set()

    def noted(kernel, arguments):
        launched.add(kernel.entry.function.__name__)
        return launch(kernel, arguments)

    with patch.object(pilot, "_FIRST_PATHS", 1) if rehearsal else nullcontext(), patch.object(gpu, "launch", noted):
        gpu_seconds, by_gpu = timed_frames(device="cuda")
        cpu_seconds, by_cpu = timed_frames(workers=cores)

    assert feature.kernel in launched, f"{feature.kernel} was not launched"
    assert by_cpu[0].color.std() > 0, "the picture is blank"
    differing = differences(by_gpu, by_cpu)
    bits = f"FAILED in the {', '.join(differing)}" if differing else "the CPU's bits"
    speed = "rehearsed" if rehearsal else f"{gpu_seconds:.2f} s, against {cpu_seconds:.2f} s on {cores} cores"
    yield feature.title, f"{bits}; {speed}", "the CPU's bits"
