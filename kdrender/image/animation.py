"""GIF, WebP and MP4. Frames wait in a nameless file, since none of these can be left half written."""

import io
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from kdrender.errors import KdrenderError, explaining, require
from kdrender.image.formats import IMAGE_FORMATS, check_format, format_of
from kdrender.image.write import pillow_metadata, png_of
from kdrender.marks import Mark, replacing_with_mark

_H264 = (
    "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2,fillborders=right={}:bottom={}:mode=smear,scale=out_color_matrix=bt709,"
    "format=yuv420p,setparams=range=tv:colorspace=bt709:color_primaries=bt709:color_trc=iec61966-2-1 "
    "-c:v libx264 -crf 16 -movflags +faststart -f mp4"
)


def check_animation(path: Path, resolutions: set[tuple[int, int]], transparent: bool) -> None:
    if len(resolutions) > 1:
        raise KdrenderError(f"{path}: the frames differ in size; give --resolution, or put {{frame}} in the name")
    if (kind := format_of(path)) and not kind.pillow_animated:
        require("imageio_ffmpeg", "video", f"{path}: {kind.name}")
    check_format(path, max(resolutions), transparent, animated=True)


class AnimationWriter:
    def __init__(self, folder: Path) -> None:
        self._folder, self._sizes = folder, list[int]()
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def __len__(self) -> int:
        return len(self._sizes)

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()

    def add(self, pixels: NDArray[np.uint8]) -> None:
        with explaining(self._folder, "keep the frames there", "free some room"):
            self._sizes.append(self._file.write(png_of(pixels)))

    def _images(self) -> Iterator[Any]:
        import PIL.Image

        self._file.seek(0)
        return (PIL.Image.open(io.BytesIO(self._file.read(size))) for size in self._sizes)

    def write(self, path: Path, fps: float, mark: Mark) -> None:
        kind = IMAGE_FORMATS[path.suffix.lower()]
        with replacing_with_mark(path) as file:
            if not kind.pillow_animated:
                self._write_video(path, file, fps, mark)
                return
            tick = kind.tick  # durations are rounded so that their errors do not add up
            ends = np.rint(np.arange(len(self) + 1) * 1000 / fps / tick).astype(int) * tick
            durations = np.maximum(np.diff(ends), 2 * tick).tolist()
            images = map(_paletted, self._images()) if kind.alpha_levels == 2 else self._images()
            style = {"format": kind.name, **kind.pillow_animated, **pillow_metadata(kind, mark)}
            duration = durations if len(self) > 1 else durations[0]
            next(images).save(file, save_all=True, append_images=images, duration=duration, loop=0, **style)

    def _write_video(self, path: Path, file: BinaryIO, fps: float, mark: Mark) -> None:
        """Players want even sides, so an odd one gets its last pixels twice."""
        from imageio_ffmpeg import get_ffmpeg_exe

        coding = _H264.format(*(side % 2 for side in next(self._images()).size)).split()
        reading = ["-y", "-v", "error", "-f", "png_pipe", "-framerate", str(fps), "-i", "-"]
        command = [get_ffmpeg_exe(), *reading, "-metadata", f"comment={mark.text()}", *coding, f"file:{file.name}"]
        self._file.seek(0)
        if complaint := _feed(command, self._file):
            raise KdrenderError(f"{path}: FFmpeg failed ({complaint[-120:]}); free some room, or write numbered frames")


def _feed(command: list[str], data: IO[bytes]) -> str:
    """Run a program on some data, and return its complaint if it fails. Through a pipe, it ends when we are killed."""
    reading, writing = os.pipe()
    with ThreadPoolExecutor(1) as feeder:
        pouring = feeder.submit(_pour, data, writing)
        try:
            ended = subprocess.run(command, stdin=reading, capture_output=True, errors="replace", check=False)
        finally:
            os.close(reading)
    if not ended.returncode:
        pouring.result()  # to the program, data that could not be read has simply ended
        return ""
    if ended.returncode < 0:
        return signal.strsignal(-ended.returncode) or "it was killed"
    return ended.stderr.strip() or f"status {ended.returncode}"


def _pour(data: IO[bytes], pipe: int) -> None:
    with suppress(BrokenPipeError), os.fdopen(pipe, "wb") as file:
        shutil.copyfileobj(data, file)


def _paletted(image: Any) -> Any:
    """A GIF's pixel is there or not, so half of its alpha decides."""
    paletted = image.convert("RGB").quantize(255)
    if image.mode == "RGBA":
        paletted.putpalette([*paletted.getpalette(), *[0] * 768][:768])
        paletted.paste(255, image.getchannel("A").point(lambda alpha: 255 * (alpha < 128)))
        paletted.info["transparency"] = 255
    return paletted
