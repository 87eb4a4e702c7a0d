"""Has `convert.py` read the file, in a process of its own that keeps to the memory budget."""

from kdrender.load.converting.converter import converted
from kdrender.load.model import Model
from kdrender.load.source import Source
from kdrender.memory import MIB

_GROWTH = 12  # bytes of memory for each byte of the file
# Several of meshio's parsers wait forever for the rest of a truncated file. A whole one takes far less than this.
_SECONDS = 20
_SECONDS_PER_MIB = 10


def read(source: Source) -> Model:
    """Return the model that the converter makes of the file."""
    patience = _SECONDS + _SECONDS_PER_MIB * source.path.stat().st_size / MIB
    program = "kdrender.load.formats.cells.convert"
    scene, field_names = converted(source, program, _GROWTH, source.scalars.wanted, patience=patience)
    source.scalars.pick(field_names)
    model: Model = scene.model(source)
    return model
