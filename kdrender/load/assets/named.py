"""The files that a model names: its libraries, its buffers and its textures."""

import io
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from kdrender.description.material import Bitmap
from kdrender.errors import KdrenderError, explaining, warn
from kdrender.image.read import TooLarge
from kdrender.inputs import Inputs, NamedMap, note, note_input
from kdrender.load.assets.finder import Finder, MissingAsset, Reach
from kdrender.load.assets.folders import Folders
from kdrender.load.assets.textures import TextureStore
from kdrender.load.assets.udim import tile_names


class Assets:
    """A reader's only way to other files. Each is found by the `Finder`, and is recorded as an input."""

    def __init__(self, model: Path, reach: Reach, textures: TextureStore, folders: Folders | None = None) -> None:
        self.reach = reach
        self.find = Finder(model, reach, folders).find
        self.textures = textures
        self._model = model
        self._bitmaps: dict[object, Bitmap | None] = {}

    @contextmanager
    def _opened(self, name: str, beside: Path | None) -> Iterator[BinaryIO]:
        """Find an asset and open it.

        A file that may not be read is only missing. A lack of memory or descriptors, or a bad disk, is a failure.
        """
        path = note_input(self.find(name, beside))
        with explaining(path, "read it", "check the disk, and try again"):
            try:
                with path.open("rb") as file:
                    yield file
            except PermissionError as error:
                raise MissingAsset(f"{name} cannot be read ({error.strerror}); check its permissions") from error

    def read(self, name: str, beside: Path | None = None) -> bytes:
        """Return an asset's bytes, or raise MissingAsset."""
        with self._opened(name, beside) as file:
            return file.read()

    def spare(self, names: Iterable[str], beside: Path | None = None) -> None:
        """Record the maps that a file names, so that no output replaces one, even if it is never read."""
        note(Inputs(named={NamedMap(name, beside or self._model) for name in names}))

    def bitmap(self, name: str, beside: Path | None = None, data: Callable[[], bytes] | None = None) -> Bitmap | None:
        """Return a texture, from its file or from the `data` that the model holds.

        Each is decoded once. One that is lost gives None, and gets one warning.
        """
        if not data and tile_names(name):
            return self._tiled(name, beside)
        key = name if data else self._found(name, beside) or name  # two spellings may lead to one file
        if key not in self._bitmaps:
            self._bitmaps[key] = self._new_bitmap(name, beside, data)
        return self._bitmaps[key]

    def _found(self, name: str, beside: Path | None) -> Path | None:
        with suppress(MissingAsset):
            return self.find(name, beside)
        return None

    def _tiled(self, name: str, beside: Path | None) -> Bitmap | None:
        """Return the one bitmap for all the tiles of a UDIM texture."""
        key = name, beside
        if key not in self._bitmaps:
            names = tile_names(name)
            present = [place for place in names if self._found(names[place], beside)]
            # With no tile at all, the first gives the warning.
            tiles = {place: self._new_bitmap(names[place], beside, None) for place in present or [(0, 0)]}
            self._bitmaps[key] = self.textures.joined(tiles)
        return self._bitmaps[key]

    def _new_bitmap(self, name: str, beside: Path | None, data: Callable[[], bytes] | None) -> Bitmap | None:
        try:
            with io.BytesIO(data()) if data else self._opened(name, beside) as file:
                return self.textures.read(self._model, name, file)
        except MissingAsset as loss:
            warn(f"{self._model}: the texture {loss}")
        except TooLarge as error:
            raise KdrenderError(f"{self._model}: the texture {name} is too large ({error}); scale it down") from None
        except ValueError as error:
            warn(f"{self._model}: the texture {name} is left out, since {error}; save it again as a PNG")
        return None
