"""Which files a command reads, and which it writes for each."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kdrender.errors import KdrenderError, Unsupported, UsageError, warn
from kdrender.image.formats import format_of
from kdrender.load.formats import MESH_FORMATS, MESH_SUFFIXES, OTHER_FORMATS, lack_for
from kdrender.options import FileOptions
from kdrender.session.request import Request

_FIELD = re.compile(r"\{(model|ext|frame)\}")


class Input(NamedTuple):
    path: Path
    model: str  # its path below the folder that it was found in, without the extension
    in_folder: bool = False

    @property
    def is_new(self) -> bool:
        """Whether release 0.1.0 could not read its format."""
        return (kind := MESH_FORMATS.get(self.path.suffix.lower())) is not None and kind.is_new

    @property
    def is_optional(self) -> bool:
        """A run on its folder worked without it, and must not fail by it."""
        return self.in_folder and self.is_new

    @property
    def lack(self) -> Unsupported | None:
        """Why a file that was only found cannot be read here, if its format says so."""
        return lack_for(self.path) if self.in_folder else None


def find_inputs(paths: Iterable[Path]) -> list[Input]:
    found = {path: _meshes_in(path) if os.path.isdir(path) else [Input(path, _stem(path))] for path in paths}
    inputs = dict[tuple[Path, str], Input]()
    for item in (item for items in found.values() for item in items):
        inputs[item[:2]] = min(inputs.get(item[:2], item), item)  # one that is also named counts as named
    for folder in (path for path, items in found.items() if not items):
        message = f"{folder}: it has no mesh files; give a folder with some of {', '.join(MESH_SUFFIXES)}"
        if not inputs:
            raise KdrenderError(message)
        warn(message)
    return sorted(inputs.values(), key=lambda item: item.is_optional)


def _stem(path: Path) -> str:
    """That of `...obj` would lead out of the output's folder."""
    return path.stem if path.stem.strip(". ") else path.stem.replace(".", "_")


def _meshes_in(folder: Path) -> list[Input]:
    def pass_over(error: OSError) -> None:
        warn(f"{error.filename}: this folder is left out, since it cannot be listed ({error.strerror})")

    paths = sorted(
        Path(root, name)
        for root, _, names in os.walk(folder, onerror=pass_over)
        for name in names
        if name.lower().endswith((*MESH_SUFFIXES, *OTHER_FORMATS))
        and not name.startswith("._")  # macOS leaves those beside each file
    )
    return [Input(path, (path.parent / _stem(path)).relative_to(folder).as_posix(), in_folder=True) for path in paths]


class FrameFiles(NamedTuple):
    image: Path  # which is not written at 0 samples, nor alone in an animation
    aovs: dict[str, Path]
    cameras: Path | None
    own: list[Path]  # those that this frame writes by itself


@dataclass(frozen=True)
class OutputPaths:
    """A pattern is filled in once, so braces in a file's own name stay as they are."""

    image: str
    cameras: str | None
    aov_format: str
    fps: float
    frames: int
    aovs: tuple[str, ...]
    lit: bool
    root: Path = Path()

    @classmethod
    def of(cls, request: Request, files: FileOptions) -> "OutputPaths":
        options, many = request.options(), request.frames > 1
        image = files.output or ("{model}-{frame}.png" if many else "{model}.png")
        output_paths = cls(
            image, files.export_cameras, files.aov_format, files.fps, request.frames, options.aov, options.spp != 0
        )
        if image.endswith(("/", os.sep)) or os.path.isdir(image):
            raise KdrenderError(
                f"{image}: is a folder; give the output a file's name, such as {Path(image, '{model}.png')}"
            )
        first = output_paths.files(Input(Path("model.ext"), "model"), 0)
        if first.cameras in (first.image, *first.aovs.values()):
            raise UsageError(f"{files.export_cameras}: the cameras would replace an image; give them another name")
        if output_paths.animated and "{frame}" in image:
            raise UsageError(f"{image}: an animation holds all the frames; leave out {{frame}}, or write PNGs")
        if many and "{frame}" not in image and not output_paths.animated:
            raise UsageError(
                f"{image}: there are several frames; put {{frame}} in it, or end it in .gif, .webp or .mp4"
            )
        if output_paths.animated and (kind := format_of(Path(image))) and files.fps > kind.most_fps:
            cause = f"a {kind.name} plays at most {kind.most_fps:g} frames a second, so it will be slower"
            warn(f"{image}: {cause}; lower --fps, or write an MP4")
        return output_paths

    @property
    def animated(self) -> bool:
        kind = format_of(Path(self.image))
        return bool(kind and kind.animated and (not kind.still or self._frames_share_a_name))

    @property
    def _frames_share_a_name(self) -> bool:
        return self.frames > 1 and "{frame}" not in self.image

    @property
    def makes_folders(self) -> bool:
        """A pattern says that a tree of files is wanted. In a plain name, a missing folder is more likely a slip."""
        return bool(_FIELD.search(self.image + (self.cameras or "")))

    def _filled(self, pattern: str, source: Input, frame: int) -> Path:
        values = {"model": source.model, "ext": source.path.suffix[1:], "frame": f"{frame:04}"}
        return self.root / _FIELD.sub(lambda field: values[field[1]], pattern)

    def files(self, source: Input, frame: int) -> FrameFiles:
        image = self._filled(self.image, source, frame)
        stem = f"{image.stem}.{frame:04}" if self._frames_share_a_name else image.stem
        aovs = {name: image.parent / f"{stem}.{name}.{self.aov_format}" for name in self.aovs}
        cameras = self._filled(self.cameras, source, frame) if self.cameras else None
        own = [image, *aovs.values()] if self.lit and not self.animated else [*aovs.values()]
        return FrameFiles(image, aovs, cameras, own)

    def outputs(self, source: Input, frames: int | None = None) -> list[Path]:
        """Of all frames, or of the first few."""
        return list(dict.fromkeys(self._outputs(source, frames or self.frames)))

    def derived(self, source: Input) -> list[Path]:
        """The images whose names the user has not spelt out, with those of unfinished ones."""
        frames = [self.files(source, frame) for frame in range(self.frames)]
        images = list(dict.fromkeys(files.image for files in frames if self.lit))
        named_by_us = images if _FIELD.search(self.image) else []
        if self.cameras and _FIELD.search(self.cameras):
            named_by_us = [*named_by_us, *{files.cameras for files in frames if files.cameras}]
        return [*named_by_us, *map(unfinished, images), *(path for files in frames for path in files.aovs.values())]

    def _outputs(self, source: Input, frames: int) -> Iterator[Path]:
        for files in (self.files(source, frame) for frame in range(frames)):
            if self.lit:
                yield files.image
            yield from files.aovs.values()
            if files.cameras:
                yield files.cameras


def giving_way(inputs: list[Input], output_paths: OutputPaths, only_one: bool) -> dict[Input, str]:
    """Files of new formats that are left out for others, with why. `only_one` says that the options allow no more."""
    writers, reasons = dict[str, Input](), dict[Input, str]()
    for source in (
        sorted(inputs, key=lambda source: (source.is_new, source.is_optional)) if any(s.is_new for s in inputs) else ()
    ):
        paths = [os.path.normcase(os.path.normpath(path)) for path in output_paths.outputs(source, 1)]
        other, path = next(((writers[path], path) for path in paths if path in writers), (None, None))
        if other and (source.is_optional or (source.is_new and not other.is_new and other.model == source.model)):
            remedy = "{ext}" if other.model == source.model else "{model} and {ext}"
            reasons[source] = f"since {other.path} writes {path}; put {remedy} in the output's name"
        elif only_one and writers and source.is_optional:
            reasons[source] = "since these options are for one model; render it by itself"
        else:
            for path in paths:
                writers.setdefault(path, source)
    return {source: f"{source.path}: it is left out, {reason}" for source, reason in reasons.items()}


def all_exist(paths: Iterable[Path]) -> bool:
    """An empty file is what a power cut leaves."""
    return all(os.path.isfile(path) and path.stat().st_size for path in paths)


def unfinished(path: Path) -> Path:
    return path.with_name(f"{path.stem}.partial{path.suffix}")
