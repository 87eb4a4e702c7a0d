"""One input, rendered into its files. Each frame is written as it is finished."""

import logging
import os
import time
from collections import defaultdict, deque
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from kdrender.batch.paths import FrameFiles, Input, OutputPaths, all_exist, unfinished
from kdrender.errors import DeviceError, KdrenderError, printable, warn
from kdrender.files import check_spared, check_writable, make_folders, nearest_folder, sparing_inputs
from kdrender.image.animation import AnimationWriter, check_animation
from kdrender.image.aovs import AOV_FORMATS, has_other_scale
from kdrender.image.formats import check_format, format_of
from kdrender.image.write import write_image, write_world_file
from kdrender.options import FIRST_PLATE
from kdrender.session.request import Request

if TYPE_CHECKING:
    from kdrender.session.session import Session

WORTH_KEEPING = 2.0  # seconds of work that Ctrl-C would lose
_FINE = 1e-5  # of the model's size


@dataclass
class JobResult:
    input: Path
    status: str = "failed"
    outputs: list[Path] = field(default_factory=list)
    error: Exception | None = None
    warnings: list[str] = field(default_factory=list)
    triangles: int | None = None
    coverage: float | None = None  # the share of the pixels that show the model
    seconds: float = 0.0
    reached: list[int] = field(default_factory=list)  # each frame's samples, under a time limit
    stats: list[dict[str, Any]] = field(default_factory=list)


def check_kind(path: Path, output_paths: OutputPaths, resolutions: set[tuple[int, int]], transparent: bool) -> None:
    if output_paths.animated:
        check_animation(path, resolutions, transparent)
    elif output_paths.lit:
        for resolution in resolutions:
            check_format(path, resolution, transparent)


def render_files(
    source: Input, request: Request, output_paths: OutputPaths, skip_existing: bool, result: JobResult
) -> None:
    """Everything that can be checked is, before the work starts."""
    outputs, image = output_paths.outputs(source), output_paths.files(source, 0).image
    check_spared(
        outputs, [source.path, *(filter(os.path.isfile, request.photos) if output_paths.has_photos_names else ())]
    )
    for path in output_paths.outputs(source, 1):
        check_writable(path, output_paths.makes_folders)

    from kdrender.session.session import Session

    defaults: dict[str, Any] = {"tmp_dir": str(nearest_folder(image)), "plate": FIRST_PLATE}
    if (kind := format_of(image)) and kind.alpha_levels == 2 and request.given.get("background") == "transparent":
        defaults["ground"] = False  # a GIF would turn its shadow into a black blot
    with sparing_inputs(outputs):
        displayed = output_paths.lit and kind is not None and not kind.linear
        own = replace(
            request, given=defaults | request.given, chooses_view=True, only_displayed=displayed, model=source.model
        )
        session = Session(source.path, own)
        if session.options.tile:
            output_paths = output_paths.for_tiles(session.views, session.options.tile)
            outputs[:] = output_paths.outputs(source)
    result.triangles = session.scene.report["triangles"]
    check_kind(image, output_paths, {view.camera.resolution for view in session.views}, session.finish.backdrop is None)
    _check_aovs(session, output_paths)
    if output_paths.lit and session.options.spp == 0:
        raise KdrenderError(f"{source.path}: its spp of 0 gives no picture; give --spp, with 0 for the AOVs alone")
    if skip_existing and output_paths.tiles and all_exist(outputs):
        result.status, result.outputs = "skipped", outputs
        return
    files = [output_paths.files(source, frame) for frame in range(output_paths.frames)]
    resuming = skip_existing and output_paths.frames > 1 and not output_paths.animated
    _write_frames(session, _still_to_do(session, files) if resuming else dict(enumerate(files)), output_paths, result)
    _write_cameras(session, files)
    result.coverage = session.coverage
    result.outputs = outputs
    for failure in session.failures:
        raise failure
    result.status = "done"


def _still_to_do(session: "Session", files: list[FrameFiles]) -> dict[int, FrameFiles]:
    # The camera file comes last, so one that exists is of another run, whose frames may show other views.
    if files[0].cameras is not None and all_exist([files[0].cameras]):
        return dict(enumerate(files))
    wanted = {
        number: frame
        for number, frame in enumerate(files)
        if not all_exist(frame.own) or any(has_other_scale(path, session.ranges) for path in frame.aovs.values())
    }
    if files[0].cameras is not None and (kept := len(files) - len(wanted)):
        notice = f"{session.scene.name}: {kept} of its frames exist, and are taken to show this command's views"
        logging.getLogger("kdrender").info(printable(notice))
    return wanted


def _check_aovs(session: "Session", output_paths: OutputPaths) -> None:
    """That their kind of file can hold them."""
    scene, kind = session.scene, AOV_FORMATS[output_paths.aov_format]
    if "face" in output_paths.aovs and scene.faces > kind.largest_number:
        cause = f"an {kind.name} cannot hold the numbers of its {scene.faces:,} faces"
        raise KdrenderError(f"{scene.name}: {cause}; write them as NPY, with --aov-format npy")
    for aov in {"position", "height"} & set(output_paths.aovs):
        box = session.ranges.box if aov == "position" else scene.bounds
        step = np.abs(box if aov == "position" else session.ranges.heights).max() * kind.rounding
        if step > _FINE * np.ptp(box, axis=0).max():
            warn(
                f"{scene.name}: an {kind.name} rounds its {aov} to steps of {step:.2g}; write it with --aov-format npy"
            )


def _write_frames(
    session: "Session", wanted: dict[int, FrameFiles], output_paths: OutputPaths, result: JobResult
) -> None:
    waiting, frame = deque(wanted.values()), None
    movie, started = waiting[0].image if output_paths.animated and output_paths.lit else None, time.monotonic()
    with ExitStack() as stack:
        animation = stack.enter_context(closing(AnimationWriter(nearest_folder(movie)))) if movie else None
        try:
            for frame in stack.enter_context(closing(session.images(list(wanted)))):
                if animation is not None:
                    animation.add(session.finish.picture(*frame.displayed))
                elif output_paths.lit:
                    write_image(make_folders(waiting[0].image), frame.linear, frame.displayed, session.finish)
                    started = time.monotonic()
                for name, path in waiting[0].aovs.items():
                    AOV_FORMATS[output_paths.aov_format].write(
                        make_folders(path), name, frame.aovs[name], session.ranges
                    )
                for path in waiting[0].placed:
                    write_world_file(path, frame.world_file or "")
                if session.options.time_limit:
                    result.reached.append(frame.spp)
                if frame.stats:
                    result.stats.append(frame.stats)
                frame = None
                result.outputs += waiting.popleft().own
            if movie and animation:
                animation.write(make_folders(movie), output_paths.fps)
        except (KeyboardInterrupt, DeviceError) as stop:
            if not output_paths.lit or (
                isinstance(stop, KeyboardInterrupt) and time.monotonic() - started < WORTH_KEEPING
            ):
                raise
            if movie and animation:
                animation.write(make_folders(unfinished(movie)), output_paths.fps)
                _say_kept(unfinished(movie), f"{len(animation)} frames")
            elif not movie and waiting and (frame := frame or session.unfinished()):
                write_image(make_folders(unfinished(waiting[0].image)), frame.linear, frame.displayed, session.finish)
                _say_kept(unfinished(waiting[0].image), f"{frame.spp} samples a pixel or more")
            raise


def _say_kept(path: Path, amount: str) -> None:
    logging.getLogger("kdrender").warning(printable(f"{path} holds what was rendered so far: {amount}"))


def _write_cameras(session: "Session", files: list[FrameFiles]) -> None:
    groups = defaultdict(list)
    for number, frame in enumerate(files):
        groups[frame.cameras].append((number, frame))
    for path, frames in groups.items():
        if path is not None:
            from kdrender.batch.cameras import write_transforms

            write_transforms(make_folders(path), session, frames)
