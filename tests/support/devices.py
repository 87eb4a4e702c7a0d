"""The GPU that the tests use: the stand-in driver, unless `--installed-driver` is given."""

import ctypes
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from filelock import FileLock

from kdrender.session.warmup import all_kernels

ROOT = Path(__file__).parents[2]
STAND_IN = ROOT / "out" / "driver"
# The names of the kernels that run on both devices start with one of these.
ON_BOTH = (
    "kdrender.integrator.",
    *(f"kdrender.splats.{name}" for name in ("footprints", "blending.clear_paint", "blending.blend")),
    *(f"kdrender.queries.crossings.{name}" for name in ("start_rays", "note_crossings", "go_on")),
    *(
        f"kdrender.tree.tracing.{name}"
        for name in ("hit_lists", "onward", "closest", "bvh_single", "bvh_tracer", "arrays.read", "arrays.write")
    ),
)
ON_CPU_ALONE = ("kdrender.integrator.emitter_texels.", "kdrender.integrator.glass.survey.")  # among those


def gpu_kernels():
    """Return every kernel that a GPU may launch."""
    kernels = [kernel for kernel in all_kernels() if not kernel.name.startswith(ON_CPU_ALONE)]
    return [kernel for kernel in kernels if not kernel.entry.runs_on_cpu or kernel.name.startswith(ON_BOTH)]


def load_stand_in():
    """Build and load the stand-in. It then answers to the driver's name, and child processes find it on their path."""
    if not shutil.which("cc"):
        pytest.skip("the stand-in driver needs a C compiler")
    STAND_IN.mkdir(parents=True, exist_ok=True)
    with FileLock(STAND_IN / "lock"):
        subprocess.run(["make", "--silent", "stand-in"], cwd=ROOT, check=True)
    ctypes.CDLL(str(STAND_IN / "libcuda.so.1"))
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, [str(STAND_IN), os.environ.get("LD_LIBRARY_PATH")]))
