"""Writes one input's files, each as soon as its frame is finished, and records what came of the input."""

import logging
import time
from collections import defaultdict, deque
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from kdrender.batch.paths import FrameFiles
from kdrender.batch.provenance import Provenance
from kdrender.batch.targets import Targets
from kdrender.errors import DeviceError, printable
from kdrender.files import make_folders, nearest_folder
from kdrender.image.animation import AnimationWriter
from kdrender.image.aovs import AOV_FORMATS, AovImage, tiff_no_data, tiff_values
from kdrender.image.place import Place
from kdrender.image.tiff import TiffWriter
from kdrender.image.write import write_image, write_world_file
from kdrender.inputs import Inputs
from kdrender.marks import Mark
from kdrender.options.resolve import Origin
from kdrender.session.images import RenderedImage

if TYPE_CHECKING:
    from kdrender.session.session import Session

WORTH_KEEPING = 2.0  # seconds of work. If Ctrl-C would lose more, a partial picture is written


@dataclass
class JobResult:
    """What came of one input. It is filled in as the work goes on, so a failure keeps what was known by then."""

    input: Path
    status: str = "failed"  # or "done", "skipped" or "unsupported"
    outputs: list[Path] = field(default_factory=list)
    error: Exception | None = None
    cause: str = ""  # why it was left out
    is_unchecked: bool = False  # it was skipped, though its outputs have no mark
    warnings: list[str] = field(default_factory=list)
    triangles: int | None = None
    coverage: float | None = None  # the share of the pixels that show the model
    up: str | None = None
    up_guess: str | None = None  # the evidence, if that axis is a guess
    seconds: float = 0.0
    reached: list[int] = field(default_factory=list)  # each frame's samples a pixel, under a time limit
    stats: list[dict[str, Any]] = field(default_factory=list)  # each frame's, with `--stats`
    inputs: Inputs = field(default_factory=Inputs)  # of a model that was only loaded to find its assets


@dataclass
class FrameWriter:
    """Renders the frames that the stale files need, and writes those files."""

    session: "Session"
    targets: Targets
    provenance: Provenance
    stale: set[Path]
    result: JobResult

    def write(self) -> None:
        frames = self.targets.frames
        self._write_meshes()
        if self.targets.output_paths.animated:
            self._write_animations()
        elif self.session.options.tile and not self.targets.output_paths.tiles:
            self._write_joined(frames[0])
        elif numbers := [number for number, files in enumerate(frames) if self.stale.intersection(files.own)]:
            self._write_stills(numbers)
        self._write_cameras()

    def _write_stills(self, numbers: list[int]) -> None:
        """Render these frames, and write the stale files of each. An interruption may leave a partial picture."""
        waiting = deque(self.targets.frames[number] for number in numbers)
        frame = None  # the one that is rendered, and not yet written
        unsaved_since = time.monotonic()
        with closing(self.session.images(numbers)) as frames:
            try:
                for frame in frames:
                    picture = waiting[0].image
                    if picture in self.stale:
                        mark = self._picture_mark(picture)
                        self._write_picture(self._ready(picture), frame, mark)
                        unsaved_since = time.monotonic()
                    self._write_companions(frame, waiting[0])
                    frame = None
                    self.result.outputs += waiting.popleft().own
            except (KeyboardInterrupt, DeviceError) as stop:
                if _is_worth_keeping(stop, unsaved_since) and waiting and waiting[0].image in self.stale:
                    self._keep_picture(waiting[0].image, frame or self.session.unfinished())
                raise

    def _write_animations(self) -> None:
        """Render the frames that stale animations and AOVs need. An interruption may leave partial animations."""
        frames = enumerate(self.targets.frames)
        needed = {number: files for number, files in frames if self.stale.intersection([files.image, *files.own])}
        waiting = deque(needed.values())
        movies = dict.fromkeys(files.image for files in waiting if files.image in self.stale)
        finish = self.session.setup.finish
        started = time.monotonic()
        with ExitStack() as stack:
            animations = {path: stack.enter_context(closing(AnimationWriter(nearest_folder(path)))) for path in movies}
            try:
                for frame in stack.enter_context(closing(self.session.images(needed))):
                    if waiting[0].image in animations:
                        animations[waiting[0].image].add(finish.picture(*frame.displayed))
                    self._write_companions(frame, waiting[0])
                    del frame  # its memory is free while the next is rendered
                    self.result.outputs += waiting.popleft().own
                for path in movies:
                    animations[path].write(self._ready(path), self.targets.output_paths.fps, self._picture_mark(path))
                    del animations[path]
            except (KeyboardInterrupt, DeviceError) as stop:
                if _is_worth_keeping(stop, started):
                    for path, animation in animations.items():
                        self._keep_animation(path, animation)
                raise

    def _write_joined(self, files: FrameFiles) -> None:
        """Render every block of an orthophoto into its stale TIFFs. An interruption may leave a partial picture."""
        session = self.session
        aovs = {path: name for name, path in files.aovs.items()}
        place = session.place_of(session.views[0])
        started = time.monotonic()
        with ExitStack() as stack:
            tiffs = {}
            for path in filter(self.stale.__contains__, files.own):
                no_data = tiff_no_data(aovs[path]) if path in aovs else None
                tiff = TiffWriter(nearest_folder(path), session.views[0].whole, no_data)
                tiffs[path] = stack.enter_context(closing(tiff))
            try:
                blocks = stack.enter_context(closing(session.images()))
                for block, view in zip(blocks, session.views, strict=True):
                    for path, tiff in tiffs.items():
                        tiff.add(self._tiff_pixels(block, aovs.get(path)), *view.corner)
                    self._note_figures(block)
            except (KeyboardInterrupt, DeviceError) as stop:
                if _is_worth_keeping(stop, started) and files.image in tiffs:
                    self._keep_blocks(files.image, tiffs[files.image], place)
                raise
            for path, tiff in tiffs.items():
                tiff.write(self._ready(path), place, self._mark(path) if path in aovs else self._picture_mark(path))
                self.result.outputs.append(path)

    def _tiff_pixels(self, block: RenderedImage, aov: str | None) -> NDArray[Any]:
        """Return a block's pixels for the GeoTIFF of an AOV, or with None for that of the picture."""
        if aov:
            return tiff_values(aov, block.aovs[aov], self.session.ranges)
        return self.session.setup.finish.for_geotiff().picture(*block.displayed)

    def _write_picture(self, path: Path, frame: RenderedImage, mark: Mark) -> None:
        write_image(path, frame.linear, frame.displayed, self.session.setup.finish, frame.place, mark)

    def _write_companions(self, frame: RenderedImage, files: FrameFiles) -> None:
        """Write a frame's stale AOVs and world files, and add its figures to the result."""
        aov_format = AOV_FORMATS[self.targets.output_paths.aov_format]
        for name, path in files.aovs.items():
            if path in self.stale:
                aov = AovImage(name, frame.aovs[name], self.session.ranges, frame.place)
                aov_format.write(self._ready(path), aov, self._mark(path))
        if frame.place:
            for path in self.stale.intersection(files.world_files):
                write_world_file(self._ready(path), frame.place, self._mark(path))
        self._note_figures(frame)

    def _note_figures(self, frame: RenderedImage) -> None:
        if self.session.options.time_limit:
            self.result.reached.append(frame.spp)
        if frame.stats:
            self.result.stats.append(frame.stats)

    def _write_meshes(self) -> None:
        moment_of = self.targets.output_paths.timeline.moment_of
        moments = {}
        for number, files in enumerate(self.targets.frames):
            for path in self.stale.intersection(files.meshes):
                moments[path] = moment_of(number)
        for path, moment in moments.items():
            from kdrender.batch.meshes import export_mesh

            export_mesh(self._ready(path), self.session, moment, self._mark(path))

    def _write_cameras(self) -> None:
        frames_by_file = defaultdict[Path, dict[int, FrameFiles]](dict)
        for number, files in enumerate(self.targets.frames):
            for path in files.cameras:
                if path in self.stale:
                    frames_by_file[path][number] = files
        for path, frames in frames_by_file.items():
            from kdrender.batch.cameras import export_cameras

            export_cameras(self._ready(path), self.session, frames, self._mark(path))

    def _keep_picture(self, picture: Path, frame: RenderedImage | None) -> None:
        if frame:
            path = make_folders(self.targets.checked_partial(picture))
            self._write_picture(path, frame, self.targets.unfinished_mark(picture))
            _say_kept(path, f"{frame.spp} samples a pixel or more")

    def _keep_animation(self, movie: Path, animation: AnimationWriter) -> None:
        if len(animation):
            path = make_folders(self.targets.checked_partial(movie))
            animation.write(path, self.targets.output_paths.fps, self.targets.unfinished_mark(movie))
            _say_kept(path, f"{len(animation)} frames")

    def _keep_blocks(self, picture: Path, tiff: TiffWriter, place: Place | None) -> None:
        if tiff.share_done:
            path = make_folders(self.targets.checked_partial(picture))
            tiff.write(path, place, self.targets.unfinished_mark(picture))
            _say_kept(path, f"{tiff.share_done:.0%} of the orthophoto")

    def _ready(self, output: Path) -> Path:
        """Make an output's folders, and return it. It is checked again, since a file may have come meanwhile."""
        return make_folders(self.targets.checked(output))

    def _mark(self, output: Path) -> Mark:
        return self.targets.mark(output, self.provenance)

    def _picture_mark(self, picture: Path) -> Mark:
        """Return a picture's mark. It is unfinished after a failure, or if the same command might give more samples."""
        options = self.session.options
        is_count_open = options.time_limit or options.origin("spp") is not Origin.USER
        if self.session.failures or (options.checkpoint and is_count_open):
            return self.targets.unfinished_mark(picture)
        return self._mark(picture)


def _is_worth_keeping(stop: BaseException, unsaved_since: float) -> bool:
    """Tell whether to write what was rendered before a GPU failed, or before the user pressed Ctrl-C."""
    return isinstance(stop, DeviceError) or time.monotonic() - unsaved_since >= WORTH_KEEPING


def _say_kept(path: Path, amount: str) -> None:
    logging.getLogger("kdrender").warning(printable(f"{path} holds what was rendered so far: {amount}"))
