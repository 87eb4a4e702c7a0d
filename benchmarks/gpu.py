"""`make gpu-check`: pictures, counts and timings on whatever driver is installed, and then the GPU's tests.

On the stand-in driver this is a rehearsal. Its work is cut down, and it gives no speed.
Each part yields rows of the table: what was measured, the figure, and its target. Only the table goes to stdout, and
each row is printed as it is found, so a run that is cut short keeps its figures.
"""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from signal import SIGKILL
from unittest.mock import patch

import numpy as np
from support.devices import ROOT, gpu_kernels
from support.shapes import SHARED, built, lumpy_ball
from support.traffic import traffic_of

import kdrender
from benchmarks.gpu_features import FEATURES, compared
from benchmarks.measure import say, timed, wall_seconds
from benchmarks.meshes import PUBLIC, bounce_rays
from kdrender.lanes.device import open_device
from kdrender.pool.processes import worker_count
from kdrender.session.warmup import warm_up

STILL_LIFE = ROOT / "scenes/still-life.toml"
PYTEST = [sys.executable, "-m", "pytest", "-q", "--installed-driver", "-m", "gpu"]
SANITIZED = "every_stage or no_bit_depends or packed_bytes or longer_than_a_batch or film_is_sent or (damage and 7)"
ALL_SECONDS = 580  # which leaves room to start and to end within ten minutes
SANITIZER_SECONDS = 90


def passes(command, seconds):
    """Run a command for at most so long, and return its outcome as text."""
    process = subprocess.Popen(command, cwd=ROOT, stdout=sys.stderr, start_new_session=True)
    try:
        return "passed" if process.wait(seconds) == 0 else "FAILED"
    except subprocess.TimeoutExpired:
        return f"FAILED to end in {seconds:.0f} s"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, SIGKILL)


def has_sanitizer(rehearsal):
    return not rehearsal and shutil.which("compute-sanitizer")


def tests(gpu, rehearsal, deadline):
    """Run the GPU's tests in the time that is left, less the sanitizer's."""
    with gpu.held():
        with_room = gpu.driver.free_bytes() // (16 << 30)
    processes = int(np.clip(with_room, 2 if rehearsal else 1, 4))
    seconds = deadline - time.monotonic() - (SANITIZER_SECONDS if has_sanitizer(rehearsal) else 0)
    command = [*PYTEST, "-n", str(processes), "--dist", "loadfile"]
    yield "The GPU's tests", passes(command, None if rehearsal else max(seconds, 0)), ""


def sanitizer(gpu, rehearsal):
    if has_sanitizer(rehearsal):
        command = ["compute-sanitizer", "--error-exitcode", "1", "--target-processes", "application-only"]
        yield "compute-sanitizer", passes([*command, *PYTEST, "-k", SANITIZED], SANITIZER_SECONDS), ""
    else:
        yield "compute-sanitizer", "not run: it needs a card, and the CUDA toolkit", ""


def full_waves(gpu, rehearsal):
    """Compare the largest wave that the card takes. The stand-in would need 10 GB for that, so it gets a small one."""
    spp = 1 if rehearsal else gpu.capacity // (1024 * 512)
    render = partial(kdrender.render, kdrender.build(STILL_LIFE), resolution=(1024, 512), spp=spp)
    same = (render(device="cuda").color == render(device="cpu").color).all(axis=-1).mean()
    figure = f"{same:.4%}" if same == 1 else f"{same:.4%} FAILED"
    yield f"Pixels with the CPU's bits, from a wave of {1024 * 512 * spp:,} paths", figure, "all"


def overheads(gpu, rehearsal):
    """Count the host's work. A rehearsal skips the kernels, and has every path take every bounce, which costs most."""
    render = partial(kdrender.render, kdrender.build(STILL_LIFE), device="cuda")
    render(resolution=64, spp=1)  # which sends the scene, and makes the queues
    waits_before = gpu.waits
    with traffic_of(gpu, runs_kernels=not rehearsal) as traffic:
        seconds = wall_seconds(partial(render, resolution=(800, 600)))
    millions = sum(traffic.waves) / 1e6
    yield "Launches, a million samples of the still life", f"{traffic.launches / millions:.0f}", "at most 80"
    yield "Launches, a wave", f"{traffic.launches / len(traffic.waves):.0f}", ""
    yield "Paths, a wave", f"{np.mean(traffic.waves):,.0f} of {gpu.capacity:,}", ""
    yield "Waits, a million samples", f"{(gpu.waits - waits_before) / millions:.1f}", "at most 15"
    yield "Python, likewise", f"{(seconds - traffic.driver_seconds) / millions * 1e3:.1f} ms", "at most 5 ms"

    for spp in (16, 256):
        with traffic_of(gpu, runs_kernels=not rehearsal) as traffic:
            render(resolution=(1920, 1080), spp=spp)
        yield f"1920 x 1080 at {spp} samples", f"{len(traffic.waves)} waves, {copies_in(traffic)}", ""


def copies_in(traffic):
    """Return an account of the bytes that were copied."""
    share = traffic.overlapped / (traffic.sent + traffic.fetched)
    return f"{traffic.sent / 1e6:.2f} MB up, {traffic.fetched / 1e6:.0f} MB down, {share:.0%} of it beside kernels"


def building(gpu, rehearsal):
    mesh = lumpy_ball(6 if rehearsal else 8)
    launches_before = gpu.launches
    allocations_before = gpu.allocations
    gpu_seconds, by_gpu = timed(partial(built, mesh, device="cuda"), time.perf_counter)
    cpu_seconds, by_cpu = timed(partial(built, mesh, device="cpu"), time.perf_counter)
    cost = by_gpu.describe()["sah_cost"] / by_cpu.describe()["sah_cost"]
    yield f"Launches to build {len(mesh.faces):,} triangles", gpu.launches - launches_before, "at most 1,000"
    yield "Allocations, likewise", gpu.allocations - allocations_before, "at most 20"
    yield "SAH cost, over the CPU's", f"{cost:.3f}", "at most 1.02"
    yield "Speed of that build, over one core's", speed(rehearsal, f"{cpu_seconds / gpu_seconds:.2f}"), ""


def speed(rehearsal, figure):
    """Return a figure for speed, unless it comes from the stand-in, where it would mean nothing."""
    return "rehearsed" if rehearsal else figure


def kernel_seconds(gpu, job):
    """Call a function, and return the time of its kernels by the card's own clock."""
    launch = gpu.launch
    timestamps = []

    def stamped(*arguments):
        timestamps.append(gpu.timestamp())
        launch(*arguments)
        timestamps.append(gpu.timestamp())

    with patch.object(gpu, "launch", stamped):
        job()
    with gpu.held():
        nanoseconds = gpu.intervals(timestamps)[::2]  # the others lie between launches
    return sum(nanoseconds) / 1e9


def bouncing(gpu, rehearsal):
    sponza = PUBLIC["Crytek Sponza"]
    scene = built(sponza.mesh())
    origins, directions = bounce_rays(scene, *sponza.camera_rays(size=128 if rehearsal else 2048))
    trace = partial(scene.intersect, origins, directions)
    assert np.array_equal(trace(device="cuda").face, trace(device="cpu").face)
    on_gpu = partial(trace, device="cuda")

    def rate(seconds):
        return speed(rehearsal, f"{len(origins) / seconds / 1e6:.0f} million a second")

    by_kernels = min(kernel_seconds(gpu, on_gpu) for _ in range(3))
    yield "Bounce rays in Crytek Sponza, by kernel time", rate(by_kernels), "500 million on an H100"
    yield "The same by the whole call, with its copies", rate(min(wall_seconds(on_gpu) for _ in range(3))), ""


def atrium(gpu, rehearsal):
    scene = kdrender.build(SHARED / "scenes/atrium.toml")
    size = (96, 54) if rehearsal else (1920, 1080)
    spp = 16 if rehearsal else 256

    def seconds(spp, **where):
        kdrender.render(scene, resolution=256, spp=1, **where)  # starts the workers, or loads the kernels
        return wall_seconds(partial(kdrender.render, scene, resolution=size, spp=spp, **where))

    cores = worker_count(None)
    cpu_spp = spp * min(cores, 16) // 16  # a smaller machine takes fewer samples, so that the check ends in time
    gpu_seconds = seconds(spp, device="cuda")
    cpu_seconds = seconds(cpu_spp, workers=cores) * spp / cpu_spp
    figure = f"{cpu_seconds / gpu_seconds:.1f} times, in {gpu_seconds:.2f} s"
    yield f"The atrium, over {cores} cores", speed(rehearsal, figure), "5 times 16 cores, on an H100"


def compile_all(gpu):
    """Compile both devices' kernels side by side, so that no timing has to."""
    with subprocess.Popen([sys.executable, "-m", "kdrender", "warmup", "-q"]), gpu.held():
        gpu.compile(gpu_kernels())
    warm_up()


def parts_until(deadline):
    """Return the parts by name. The tests take longest, so they come after all the figures."""
    return {
        **{part.__name__: part for part in (full_waves, overheads, building, bouncing, atrium)},
        **{name: partial(compared, feature) for name, feature in FEATURES.items()},
        "tests": partial(tests, deadline=deadline),
        "sanitizer": sanitizer,
    }


def rows_of(name, part, gpu, rehearsal, deadline):
    """Yield a part's rows, or one that says why there are no more."""
    if part in (bouncing, atrium) and not SHARED.is_dir():
        yield name, "not run: the public models are not here", ""
    elif time.monotonic() > deadline and not rehearsal:
        yield name, f"FAILED to begin in time: give PARTS={name}", ""
    else:
        try:
            yield from part(gpu, rehearsal)
        except (kdrender.KdrenderError, AssertionError, OSError, ValueError) as error:
            yield name, f"FAILED: {error!r}", ""


def main():
    start = time.monotonic()
    deadline = start + ALL_SECONDS
    parts = parts_until(deadline)
    names = sys.argv[1:] or list(parts)
    if not parts.keys() >= set(names):
        sys.exit(f"The parts are: {' '.join(parts)}")
    try:
        gpu = open_device("cuda")
    except kdrender.KdrenderError as error:
        sys.exit(f"{error}\nTo rehearse: make stand-in && LD_LIBRARY_PATH=$PWD/out/driver make gpu-check")
    rehearsal = gpu.driver.model == "stand-in"
    compile_all(gpu)

    say("A rehearsal on the stand-in driver, which is not a GPU" if rehearsal else gpu.driver.model)
    say("\n| What | Figure | Target |\n|---|---|---|")
    has_failed = False
    for name in names:
        for what, figure, target in rows_of(name, parts[name], gpu, rehearsal, deadline):
            say(f"| {what} | {figure} | {target} |")
            has_failed |= "FAILED" in str(figure)
    in_all = speed(rehearsal, f"{time.monotonic() - start:.0f} s")
    say(f"| The whole check | {in_all} | under 600 s on an H100 |")
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
