"""One input, rendered into its files. Each frame is written as it is finished."""

import logging
import time
from collections import defaultdict, deque
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kdrender.batch.paths import FrameFiles, Input, Naming, all_exist, unfinished
from kdrender.errors import DeviceError, KdrenderError, printable
from kdrender.files import check_spared, check_writable, make_folders, nearest_folder, sparing_inputs
from kdrender.image.animation import Reel, check_animation
from kdrender.image.aovs import depth_scale_for, write_aov
from kdrender.image.write import check_format
from kdrender.session.request import Request

if TYPE_CHECKING:
    from kdrender.session.session import Shoot

WORTH_KEEPING = 2.0  # seconds of work that Ctrl-C would lose


@dataclass
class Outcome:
    input: Path
    status: str = "failed"
    outputs: list[Path] = field(default_factory=list)
    error: Exception | None = None
    warnings: list[str] = field(default_factory=list)
    triangles: int | None = None
    seconds: float = 0.0
    reached: list[int] = field(default_factory=list)  # each frame's samples, under a time limit
    stats: list[dict[str, Any]] = field(default_factory=list)


def check_kind(path: Path, naming: Naming, resolutions: set[tuple[int, int]], transparent: bool) -> None:
    if naming.animated:
        check_animation(path, resolutions, transparent)
    for resolution in resolutions if naming.lit and not naming.animated else ():
        check_format(path, resolution, transparent)


def render_files(source: Input, request: Request, naming: Naming, skip_existing: bool, outcome: Outcome) -> None:
    """Everything that can be checked is, before the work starts."""
    outputs, image = naming.outputs(source), naming.files(source, 0).image
    check_spared(outputs, [source.path])
    for path in naming.outputs(source, 1):
        check_writable(path, naming.makes_folders)

    from kdrender.session.session import Shoot

    defaults: dict[str, Any] = {"tmp_dir": str(nearest_folder(image))}
    if image.suffix.lower() == ".gif" and request.given.get("background") == "transparent":
        defaults["ground"] = False  # a GIF would turn its shadow into a black blot
    with sparing_inputs(outputs):
        shoot = Shoot(source.path, replace(request, given=defaults | request.given))
    outcome.triangles = shoot.scene.report["triangles"]
    check_kind(image, naming, {view.camera.resolution for view in shoot.views}, shoot.finish.backdrop is None)
    if naming.lit and shoot.options.spp == 0:
        raise KdrenderError(f"{source.path}: its spp of 0 gives no picture; give --spp, with 0 for the AOVs alone")
    files = [naming.files(source, frame) for frame in range(naming.frames)]
    # The camera file comes last, so one that exists is of another run, whose frames may show other views.
    exported = files[0].cameras is not None and all_exist([files[0].cameras])
    resuming = skip_existing and naming.frames > 1 and not naming.animated and not exported
    _write_frames(shoot, {k: f for k, f in enumerate(files) if not (resuming and all_exist(f.own))}, naming, outcome)
    _write_cameras(shoot, files)
    outcome.outputs = outputs
    for setback in shoot.setbacks:
        raise setback
    outcome.status = "done"


def _write_frames(shoot: "Shoot", wanted: dict[int, FrameFiles], naming: Naming, outcome: Outcome) -> None:
    waiting, depth_scale, frame = deque(wanted.values()), depth_scale_for(shoot.farthest), None
    movie, started = waiting[0].image if naming.animated and naming.lit else None, time.monotonic()
    with ExitStack() as stack:
        reel = stack.enter_context(closing(Reel(nearest_folder(movie)))) if movie else None
        try:
            for frame in stack.enter_context(closing(shoot.frames(list(wanted)))):
                if reel is not None:
                    reel.add(shoot.finish.picture(frame.color, frame.alpha))
                elif naming.lit:
                    frame.save(make_folders(waiting[0].image))
                    started = time.monotonic()
                for name, path in waiting[0].aovs.items():
                    write_aov(make_folders(path), name, frame.aovs[name], depth_scale)
                outcome.reached += [frame.spp] if shoot.options.time_limit else []
                outcome.stats += [frame.stats] if frame.stats else []
                frame = None
                outcome.outputs += waiting.popleft().own
            if movie and reel:
                reel.write(make_folders(movie), naming.fps)
        except (KeyboardInterrupt, DeviceError) as stop:
            if not naming.lit or (isinstance(stop, KeyboardInterrupt) and time.monotonic() - started < WORTH_KEEPING):
                raise
            if movie and reel:
                reel.write(make_folders(unfinished(movie)), naming.fps)
                _say_kept(unfinished(movie), f"{len(reel)} frames")
            elif not movie and waiting and (frame := frame or shoot.unfinished()):
                frame.save(make_folders(unfinished(waiting[0].image)))
                _say_kept(unfinished(waiting[0].image), f"{frame.spp} samples a pixel or more")
            raise


def _say_kept(path: Path, amount: str) -> None:
    logging.getLogger("kdrender").warning(printable(f"{path} holds what was rendered so far: {amount}"))


def _write_cameras(shoot: "Shoot", files: list[FrameFiles]) -> None:
    groups = defaultdict(list)
    for view, frame in zip(shoot.views, files, strict=True):
        groups[frame.cameras].append((view, frame))
    for path, frames in groups.items():
        if path is not None:
            from kdrender.batch.cameras import write_transforms

            scale = depth_scale_for(shoot.farthest)
            write_transforms(make_folders(path), frames, shoot.scene.bounds, shoot.options.normalize, scale)
