"""Has `convert.py` read the file, in a process of its own that keeps to the memory budget."""

from kdrender.load.converting.converter import converted
from kdrender.load.converting.scene import ConvertedScene
from kdrender.load.model import Model
from kdrender.load.source import Source

_GROWTH = 12  # bytes of memory for each byte of the file


def read(source: Source) -> Model:
    """Return the model that the converter makes of the file."""
    scene: ConvertedScene = converted(source, "kdrender.load.formats.general.convert", _GROWTH)
    return scene.model(source)
