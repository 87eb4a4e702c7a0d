"""A build's textures. Each is decoded by itself and set aside on disk, so the budget need hold only the largest."""

import io
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from kdrender.description.material import TEXTURE_SLOTS, Bitmap, Material
from kdrender.errors import TooLittleMemory, Unsupported, missing_extra, writing_scratch
from kdrender.files import scratch_folder
from kdrender.image.hdr import EXR_SIGNATURE, decode_exr_texture, float_bands
from kdrender.image.read import KTX2_SIGNATURE, decode_ktx2, joined_bands, ktx2_size, open_texture, texel_bands
from kdrender.load.assets.udim import Grid
from kdrender.load.shelf import Shelf
from kdrender.memory import MIB, Budget

_HELD = 16 * MIB  # of the first textures, which stay in memory
_KTX2_BYTES = 16  # for a texel, in the two processes together
_UNCOMPRESSED = 3  # what an image may take to decode, over its file's size, if that is large


class TextureStore:
    """The decoder and keeper of all the textures of one build.

    Once a texture does not fit the budget, the rest are only measured. `close` then names a budget that suits them all.
    """

    def __init__(self, budget: Budget, scratch: Path) -> None:
        self._budget = budget
        self._held = 0  # bytes
        self.shelf = Shelf(scratch)
        self._scratch = scratch
        self._shortfall: TooLittleMemory | None = None
        self._grids: dict[Bitmap, Grid] = {}  # of those that are joined from tiles
        self._in_srgb: dict[Bitmap, Bitmap] = {}  # for those whose files are linear, the form that a colour takes

    def read(self, owner: Path, name: str, file: BinaryIO) -> Bitmap | None:
        """Return the texture in a file, or None if the budget is too small, which `close` reports.

        An image that cannot be decoded raises ValueError with the cause. `owner` and `name` are for messages.
        """
        size = file.seek(0, io.SEEK_END)
        file.seek(0)
        if not self._fits(owner, name, size):  # a reader may take in all of it for the header
            self._fits(owner, name, size * _UNCOMPRESSED)  # only to record the larger need
            return None
        start = file.read(64)
        file.seek(0)
        if start.startswith(KTX2_SIGNATURE):
            return self._read_ktx2(owner, name, file, size, *ktx2_size(start))
        if start.startswith(EXR_SIGNATURE):
            return self._read_exr(owner, name, file)
        image, decoding = open_texture(file)
        if not self._fits(owner, name, size + decoding + _HELD) or self._shortfall:
            return None
        return self.keep(image.width, image.height, texel_bands(image))

    def _read_ktx2(self, owner: Path, name: str, file: BinaryIO, size: int, width: int, height: int) -> Bitmap | None:
        if need := missing_extra("opengl_basisu", "formats"):
            raise Unsupported.of(owner, f"a KTX2 texture {need}")
        if not self._fits(owner, name, 3 * size + _KTX2_BYTES * width * height + _HELD) or self._shortfall:
            return None
        return self.keep(width, height, [decode_ktx2(file.read())])

    def _read_exr(self, owner: Path, name: str, file: BinaryIO) -> Bitmap | None:
        """Return an EXR's numbers as they are. It is not known yet whether they are colours, so both forms are kept."""

        def reserve(size: int) -> None:
            if not self._fits(owner, name, size + _HELD) and self._shortfall:
                raise self._shortfall

        with scratch_folder(self._scratch) as folder:
            copy = folder / "texture.exr"
            with writing_scratch(self._scratch), copy.open("wb") as target:
                shutil.copyfileobj(file, target)
            try:
                pixels = decode_exr_texture(copy, reserve)
            except TooLittleMemory:
                return None
        height, width = pixels.shape[:2]
        numbers = self.keep(width, height, float_bands(pixels, is_color=False))
        self._in_srgb[numbers] = self.keep(width, height, float_bands(pixels, is_color=True))
        return numbers

    def joined(self, tiles: dict[tuple[int, int], Bitmap | None]) -> Bitmap | None:
        """Return one bitmap for a UDIM texture's tiles, or None if none of them was read."""
        texels = {place: tile.pixels for place, tile in tiles.items() if tile and tile.pixels is not None}
        if not texels:
            return None
        grid = Grid.around(texels)
        whole = self.keep(grid.width, grid.height, grid.texel_bands(texels))
        self._grids[whole] = grid
        colors = {place: self.as_color(tile) for place, tile in tiles.items()}
        if colors != tiles and (in_srgb := self.joined(colors)):
            self._in_srgb[whole] = in_srgb
        return whole

    def as_color(self, bitmap: Bitmap | None) -> Bitmap | None:
        """Return a bitmap with sRGB levels, which only that of a linear file lacks."""
        return self._in_srgb.get(bitmap, bitmap) if bitmap else None

    def derived(self, original: Bitmap, bands: Iterable[NDArray[np.uint8]]) -> Bitmap:
        """Return a bitmap with new texels, which has the size and the tiles of another."""
        bitmap = self.keep(original.width, original.height, bands)
        if original in self._grids:
            self._grids[bitmap] = self._grids[original]
        return bitmap

    def tile_width(self, bitmap: Bitmap) -> int:
        """Return the texels across one unit of UV space."""
        return self._grids[bitmap].tile_width if bitmap in self._grids else bitmap.width

    def fitted(self, material: Material) -> Material:
        """Return a material as a reader made it, with its maps adapted to their tiles and their linear files."""
        if not self._grids and not self._in_srgb:
            return material
        maps = {}
        for slot, use in material.maps.items():
            if use.bitmap in self._grids:
                use = self._grids[use.bitmap].fitted(use)
            if TEXTURE_SLOTS[slot].is_color:
                use = replace(use, bitmap=self._in_srgb.get(use.bitmap, use.bitmap))
            maps[slot] = use
        return replace(material, maps=maps)

    def _fits(self, owner: Path, name: str, size: int) -> bool:
        """Tell whether the budget has room for so many bytes, and remember the largest need that it could not meet."""
        try:
            self._budget.reserve(owner, f"the texture {name}", size, "scale it down")
        except TooLittleMemory as shortfall:
            if self._shortfall is None or shortfall.needed > self._shortfall.needed:
                self._shortfall = shortfall
            return False
        return True

    def keep(self, width: int, height: int, bands: Iterable[NDArray[np.uint8]]) -> Bitmap:
        """Return a bitmap with these bands of RGBA rows. It lies on disk, unless it is among the first few."""
        size = 4 * width * height
        if self._held + size <= _HELD:
            self._held += size
            return Bitmap.of(joined_bands(bands, width, height))
        texels = self.shelf.put(size, (band.data for band in bands))
        return Bitmap.of(texels.reshape(height, width, 4))

    def close(self) -> None:
        """Close the shelf, and raise the error for the largest texture that did not fit, if there was one."""
        self.shelf.close()
        if self._shortfall:
            raise self._shortfall
