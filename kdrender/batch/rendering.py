"""Renders one input: opens it, makes every check that can come before the work, and has its stale files written."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from kdrender.batch.finding import Input
from kdrender.batch.order import Order
from kdrender.batch.outputs import FrameWriter, JobResult
from kdrender.batch.paths import OutputPaths
from kdrender.batch.provenance import Provenance, provenance_of
from kdrender.batch.targets import Targets
from kdrender.errors import KdrenderError
from kdrender.files import check_writable, make_folders, nearest_folder, sweep
from kdrender.image.animation import check_animation
from kdrender.image.aovs import AOV_FORMATS
from kdrender.image.formats import check_format, format_of
from kdrender.image.write import write_image, write_world_file
from kdrender.inputs import check_spared, recording
from kdrender.load.assets.sparing import maps_among
from kdrender.options.request import Request
from kdrender.options.resolve import Origin
from kdrender.session import blocks
from kdrender.session.checkpoint import is_checkpoint

if TYPE_CHECKING:
    from kdrender.session.session import Session

ModelCheck = Callable[[Provenance], bool]


def render_files(source: Input, order: Order, result: JobResult, is_right_model: ModelCheck = lambda _: True) -> None:
    """Write an input's files, and fill in its result. Nothing is written if `is_right_model` rejects what was read."""
    _prepare_folders(source, order.output_paths)
    if is_checkpoint(source.path):
        _write_held_picture(source, order, result, is_right_model)
    else:
        _render_model(source, order, result, is_right_model)


def request_for(source: Input, order: Order) -> Request:
    """Return the order's request for one input, with what follows from the place and the kind of its picture."""
    image = order.output_paths.files(source, 0).image
    kind = format_of(image)
    request = order.request.with_values({"tmp_dir": str(nearest_folder(image))}, Origin.SUGGESTED)
    if kind and kind.alpha_levels == 2 and request.options.background == "transparent":
        # A GIF would turn the ground's shadow into a black blot.
        request = request.with_values({"ground": False}, Origin.IMPLIED)
    is_only_displayed = order.output_paths.has_pictures and kind is not None and not kind.linear
    return replace(request, is_only_displayed=is_only_displayed, model=source.model)


def check_kind(path: Path, output_paths: OutputPaths, resolutions: set[tuple[int, int]], transparent: bool) -> None:
    """Refuse a kind of picture file that cannot hold frames of these sizes, or their transparency."""
    if output_paths.animated:
        check_animation(path, resolutions, transparent)
    elif output_paths.has_pictures:
        for resolution in resolutions:
            check_format(path, resolution, transparent)


def _prepare_folders(source: Input, output_paths: OutputPaths) -> None:
    """Check that the first frame's files can be written, and clear away what a killed run left above them."""
    for path in output_paths.outputs(source, 1):
        check_writable(path, output_paths.makes_folders)
    if output_paths.makes_folders:
        for folder in output_paths.files(source, 0).image.parents:
            sweep(folder)  # that run had its scratch data in the nearest that existed then


def _render_model(source: Input, order: Order, result: JobResult, is_right_model: ModelCheck) -> None:
    from kdrender.session.session import Session

    request = request_for(source, order)
    if order.output_paths.joins_blocks and not request.options.needs_uniform_spp:
        request = request.overridden(tile=blocks.BLOCK_SIDE)
    session = Session(source.to_load, request)
    provenance = provenance_of(source.file, session.inputs, session.options.asset_root)
    if not is_right_model(provenance):
        return
    result.triangles = session.scene.report["triangles"]
    result.up = session.options.up
    guess = session.scene.description.up_guess
    if guess and guess.axis == result.up and not session.options.named_up:
        result.up_guess = guess.evidence
    output_paths = order.output_paths
    if output_paths.tiles and session.options.tile:
        output_paths = output_paths.for_tiles(session.views, session.options.tile)
    if output_paths.is_in_real_time:
        output_paths = replace(output_paths, timeline=session.setup.timeline)
    targets = Targets(source, order, output_paths)
    _check_pictures(session, targets)

    result.is_unchecked = targets.are_left_unchecked
    stale = [] if result.is_unchecked else targets.stale(provenance.digest)
    replaced = list(filter(os.path.isfile, targets.with_partial_pictures(stale)))
    check_spared(replaced, [*session.inputs.files, *maps_among(replaced, session.inputs.named)])
    targets.check(stale)
    if stale:
        FrameWriter(session, targets, provenance, set(stale), result).write()
        provenance.stamp(targets.outputs[0])

    result.coverage = session.coverage
    result.outputs = targets.outputs
    if session.failures:
        raise session.failures[0]
    result.status = "done" if stale else "skipped"


def _check_pictures(session: "Session", targets: Targets) -> None:
    """Refuse outputs that cannot hold what this scene gives, with the options that it has added."""
    output_paths = targets.output_paths
    resolutions = {view.camera.resolution for view in session.views}
    check_kind(targets.frames[0].image, output_paths, resolutions, transparent=session.setup.finish.backdrop is None)
    _check_aovs(session, output_paths)
    if output_paths.cameras:
        from kdrender.batch.cameras import check_cameras

        check_cameras(session, targets.frames)
    if output_paths.has_pictures and session.options.spp == 0:
        remedy = "give --spp, with 0 for the AOVs alone"
        raise KdrenderError(f"{targets.source.path}: its spp of 0 gives no picture; {remedy}")


def _check_aovs(session: "Session", output_paths: OutputPaths) -> None:
    """Refuse a kind of AOV file that cannot hold the faces' numbers, or would round coordinates."""
    for aov in output_paths.aovs:
        if loss := AOV_FORMATS[output_paths.aov_format].loss(aov, session.ranges):
            remedy = "write NPY or TIFF, with --aov-format npy or --aov-format tif"
            raise KdrenderError(f"{session.scene.name}: {loss}; {remedy}")


def _write_held_picture(source: Input, order: Order, result: JobResult, is_right_model: ModelCheck) -> None:
    """Write the picture that a checkpoint holds, and any world file that it needs."""
    from kdrender.session.held import held_picture

    if order.output_paths.cameras or order.output_paths.mesh or order.output_paths.animated:
        remedy = "write it as a PNG, JPEG, WebP, TIFF or EXR, with no --export-cameras or --export-mesh"
        raise KdrenderError(f"{source.path}: a checkpoint gives one still picture and nothing else; {remedy}")
    with recording() as inputs:
        image, finish, failures = held_picture(source.path, request_for(source, order))
    provenance = provenance_of(source.path, inputs, order.request.options.asset_root)
    if not is_right_model(provenance):
        return
    output_paths = replace(order.output_paths, is_orthophoto=image.place is not None)
    targets = Targets(source, order, output_paths)
    (files,) = targets.frames
    check_kind(files.image, output_paths, {image.camera.resolution}, transparent=finish.backdrop is None)
    check_spared(filter(os.path.isfile, targets.outputs), inputs.files)
    targets.check(targets.outputs)

    # A later run knows nothing of the world file until it reads the checkpoint, so it may not skip an orthophoto.
    is_finished = not failures and not files.world_files
    mark = targets.mark(files.image, provenance) if is_finished else targets.unfinished_mark(files.image)
    write_image(make_folders(files.image), image.linear, image.displayed, finish, image.place, mark)
    if image.place:
        for path in files.world_files:
            write_world_file(path, image.place, targets.mark(path, provenance))
    result.outputs = targets.outputs
    if failures:
        raise failures[0]
    result.status = "done"
