"""The frame that a render returns to a caller in Python."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import check_one, path_text
from kdrender.errors import KdrenderError
from kdrender.image.aovs import AOV_FORMATS, AovImage, Ranges
from kdrender.image.formats import needs_world_file
from kdrender.image.picture import Picture
from kdrender.image.place import Place
from kdrender.image.tonemap import Finish
from kdrender.image.write import png_of, world_file_for, write_image, write_world_file
from kdrender.inputs import NamedMap, Signature, destroying_input, signature
from kdrender.load.assets.sparing import maps_among
from kdrender.marks import BLANK, UNMARKED, read_mark
from kdrender.optics.camera import Camera


class Displayed(NamedTuple):
    """A picture for display that differs from the linear one, as it does by its smoother shadow."""

    picture: Picture
    linear_checksum: int  # of the arrays that it was made from, which the user may change


@dataclass(eq=False, repr=False)
class Frame:
    """A rendered picture, as `render` returns it and `render_views` yields it. In each array, row 0 is the top.

    `color` and `alpha` hold the linear values, and `image` what a PNG would hold. `aovs` has the further images that
    were asked for, `camera` took them all, and `spp` and `stats` tell of the work. `save` writes the picture to a file,
    and a notebook shows it.
    """

    color: NDArray[np.float32]
    """The linear, premultiplied colour as (height, width, 3), before exposure, tone mapping and a background colour."""
    alpha: NDArray[np.float32]
    """The model's coverage and the ground's shadow, as (height, width)."""
    aovs: dict[str, NDArray[Any]]
    """The images that the option `aov` asked for, such as `depth`, by their names."""
    camera: Camera
    """The camera that took the picture."""
    spp: int
    """The number of samples that every pixel has. With `spp="auto"`, many have more."""
    stats: dict[str, Any] | None
    """The figures that `stats=True` asks for: rays a second, nodes and triangles a ray, seconds by stage, and more."""
    time: float | None
    """The time of the model's pose, in seconds from the start of its animation, or None if it has no such pose."""
    _finish: Finish
    _displayed: Displayed | None = None
    _place: Place | None = None  # of an orthophoto
    _inputs: frozenset[Signature] = frozenset()  # the files that the render read
    _ranges: Ranges | None = None  # if it has AOVs
    _named_maps: frozenset[NamedMap] = frozenset()  # by its model, which may not have needed them

    def __repr__(self) -> str:
        width, height = self.camera.resolution
        return f"<kdrender.Frame {width} x {height}, {self.spp} spp>"

    def save(self, path: str | os.PathLike[str], *, aov: str | None = None, overwrite: bool = False) -> None:
        """Write the picture as a PNG, JPEG, WebP, TIFF or EXR, as the name's ending says.

        With `aov`, write the AOV of that name instead, as a TIFF, EXR, NPY or PNG.

        An existing file is replaced, unless the render read it or the model names it as a texture. An orthophoto's TIFF
        or EXR holds its place on the map. Any other kind gets a world file, which replaces one that kdrender did not
        write only with `overwrite`.
        """
        path = Path(check_one("path", path or "", path_text))
        if signature(path) in self._inputs or (os.path.isfile(path) and maps_among([path], self._named_maps)):
            raise destroying_input(path)
        world_file = world_file_for(path) if self._place and needs_world_file(path) else None
        if world_file and not overwrite and read_mark(world_file, thoroughly=True) is None:
            raise KdrenderError(f"{world_file}: {UNMARKED}; choose another name, or give overwrite=True")
        if aov is None:
            write_image(path, self._linear_picture(), self._displayed_picture(), self._finish, self._place)
        else:
            self._save_aov(path, aov)
        if world_file and self._place:
            write_world_file(world_file, self._place)

    def _save_aov(self, path: Path, name: str) -> None:
        kind = AOV_FORMATS.get(path.suffix[1:].lower())
        if kind is None:
            raise KdrenderError(f"{path}: an AOV cannot be written so; end the name in .{', .'.join(AOV_FORMATS)}")
        if not isinstance(name, str) or name not in self.aovs or self._ranges is None:
            raise KdrenderError(f"{path}: this frame has no AOV {name!r}; ask for it with aov when you render")
        if loss := kind.loss(name, self._ranges):
            raise KdrenderError(f"{path}: {loss}; write NPY or TIFF")
        kind.write(path, AovImage(name, self.aovs[name], self._ranges, self._place), BLANK)

    @property
    def image(self) -> NDArray[np.uint8]:
        """Return the sRGB and the alpha that a PNG would hold, as (height, width, 4)."""
        pixels = self._pixels()
        missing_channels = 4 - pixels.shape[2]  # an opaque picture has no alpha
        return np.pad(pixels, ((0, 0), (0, 0), (0, missing_channels)), constant_values=255)

    def _repr_png_(self) -> bytes:
        return png_of(self._pixels())

    def _pixels(self) -> NDArray[np.uint8]:
        return self._finish.picture(*self._displayed_picture())

    def _linear_picture(self) -> Picture:
        return Picture(self.color, self.alpha)

    def _displayed_picture(self) -> Picture:
        """Return the picture to display. If the user has changed `color` or `alpha`, those are shown as they are."""
        linear = self._linear_picture()
        if self._displayed and self._displayed.linear_checksum == linear.checksum():
            return self._displayed.picture
        return linear
