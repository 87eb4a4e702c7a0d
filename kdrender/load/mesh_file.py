"""Reads one mesh file with the reader of its format, after the checks that all formats share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from kdrender.errors import KdrenderError, explaining, is_lack_of_memory, out_of_memory
from kdrender.files import open_regular
from kdrender.inputs import note_input
from kdrender.load.contents import file_holding
from kdrender.load.foreign_normals import without_foreign_normals
from kdrender.load.formats import MODEL_SUFFIXES, MeshFormat, format_of, is_archive, lack_for
from kdrender.load.lost_returns import without_lost_returns
from kdrender.load.model import Clip, Model
from kdrender.load.outlines import without_outlines
from kdrender.load.source import Source
from kdrender.load.upright import first_guess
from kdrender.text import decoded

# A file's structure can be wrong in more ways than a reader could name.
MALFORMED = (ArithmeticError, AttributeError, LookupError, RuntimeError, SyntaxError, TypeError, ValueError)
# How files start that were downloaded in place of a model.
_IMPOSTORS = {
    "version https://git-lfs": "it is a Git LFS pointer and not the model; fetch that with `git lfs pull`",
    "<!doctype html": "it is a web page and not the model; download the raw file",
    "<html": "it is a web page and not the model; download the raw file",
}


def read_mesh_file(source: Source) -> Model:
    """Return the file's model. Its reader is imported only when its format is met."""
    file = file_holding(source.path)
    with _blaming(source):
        mesh_format = _checked_format(source, file)
        model: Model = import_module(f"kdrender.load.formats.{mesh_format.module}").read(source)
        if is_archive(file):  # its model has come through here already
            return model
        clip = model.clip if source.playback.choice.is_played else None
        model = _finished(source, model)
    if not mesh_format.states_up and model.description.up_guess is None:
        model.description.up_guess = first_guess(source.path, model.description)
    model.clip = clip and replace(clip, posed=partial(_posed, source, clip))
    return model


def _posed(source: Source, clip: Clip, time: float) -> Model:
    with _blaming(source):
        return _finished(source, clip.posed(time))


def _finished(source: Source, model: Model) -> Model:
    model = without_outlines(model, source.radii.unstated(), source.check_fits)
    model = without_lost_returns(model)
    model = without_foreign_normals(model)
    model.description.materials = list(map(source.assets.textures.fitted, model.description.materials))
    return model


@contextmanager
def _blaming(source: Source) -> Iterator[None]:
    """Turn a reader's stray exception in the block into a refusal of its file."""
    with explaining(source.path, "read it", "check the path"):
        try:
            yield
        except (MemoryError, *MALFORMED) as error:
            if is_lack_of_memory(error):
                raise out_of_memory(source.path) from None
            raise source.error(f"the file is malformed ({_cause_of(error)})") from error


def _checked_format(source: Source, path: Path) -> MeshFormat:
    """Return a file's format, or refuse one that plainly holds no model."""
    with open_regular(note_input(path)) as file:
        start = file.read(256)
    if lack := lack_for(path):
        raise lack
    suffix = path.suffix.lower()
    if suffix in (".kdt", ".toml"):
        raise source.error("only meshes can be built, joined or placed", "give those that it was made from")
    mesh_format = format_of(path)
    if mesh_format is None:
        raise source.error(
            "this kind of file cannot be read as a mesh", f"convert it to one of {', '.join(MODEL_SUFFIXES)}"
        )
    if not start:
        raise source.error("the file is empty, so it has no triangles")
    text = decoded(start).lstrip().lower()
    for opening, message in _IMPOSTORS.items():
        if text.startswith(opening):
            raise KdrenderError(f"{path}: {message}")
    return mesh_format


def _cause_of(error: BaseException) -> str:
    """Return what a reader's stray exception says about the file, in a user's words."""
    if isinstance(error, KeyError) and str(error).strip("'").isidentifier():
        return f"it lacks {error}"
    return "a value in it is missing, or has the wrong type or size"
