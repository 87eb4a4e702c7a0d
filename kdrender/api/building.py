"""Builds a model's tree for a caller in Python."""

import os
from pathlib import Path
from typing import Any, Unpack

from kdrender.api.arrays import with_arrays
from kdrender.api.keywords import BuildKeywords
from kdrender.api.scene import Scene
from kdrender.builder.files import read_model
from kdrender.checks import check_one, checked, checks_of, path_text
from kdrender.description.color_scale import HEIGHT
from kdrender.errors import KdrenderError, UsageError
from kdrender.files import check_writable
from kdrender.inputs import check_spared
from kdrender.load.formats import MESH_SUFFIXES
from kdrender.migration.opening import convert, is_older, open_stored, traceable
from kdrender.options import COLORING, BuildOptions
from kdrender.options.common import FOR_THE_MACHINE
from kdrender.scene.mapped import MappedScene
from kdrender.scene.stored import StoredScene

_FOR_READING = ("variant", "animation", "time", "plate", "tolerance", "classes", "crs")


def build(source: Any, target: str | os.PathLike[str] | None = None, **options: Unpack[BuildKeywords]) -> Scene:
    """Build the tree for a model, and return it as an open `Scene`, which can be rendered and queried.

    `source` is a mesh file, a scene file, `(vertices, faces)`, an N x 3 array of points, an object of trimesh, PyVista
    or Open3D, a folder or a list of meshes to join, or a dict that is shaped like a scene file. `values` colours it,
    with a number for each vertex, face or point. The tree is written to `target`, a `.kdt` file that `open` can map
    later. With no target, no file is left behind.

    A `.kdt` from an earlier release is converted to the current format, and may be its own target. With no target, it
    is migrated to a copy in your cache folder. With `only`, `hide`, `part_color`, `explode` or `scalar="height"`, any
    `.kdt` or `Scene` gives a new tree.

    The options are named as the flags of `kdrender build` are, with underscores, as in `max_memory="2G"`. A failure
    raises `KdrenderError`.
    """
    sources = source if isinstance(source, list | tuple) else [source]
    given, keywords = with_arrays(source, options)
    chosen = BuildOptions(**checked(keywords, checks_of(BuildOptions)))
    is_tree = isinstance(given, str | os.PathLike) and Path(given).suffix.lower() == ".kdt"
    if (chosen.arranges_parts or chosen.scalar == HEIGHT) and (is_tree or isinstance(source, Scene)):
        return Scene(_arranged(open_stored(Path(source)) if is_tree else source._stored, target, chosen))
    for each in sources:
        if isinstance(each, Scene):
            raise UsageError(f"{each._stored.name}: this tree is built already; give the model that it was built from")
    if is_tree:
        return Scene(_converted(Path(source), target, chosen))
    path = None if target is None else _checked_target(target, source)
    return Scene(read_model(given, path, chosen).build())


def _arranged(stored: StoredScene, target: str | os.PathLike[str] | None, options: BuildOptions) -> MappedScene:
    """Return a new tree, in which the parts of a built one are chosen, painted or moved."""
    settled = _FOR_READING if options.scalar == HEIGHT else (*_FOR_READING, *COLORING)
    for name in settled:
        if getattr(options, name) is not None:
            raise UsageError(f"{stored.name}: it is built, so {name} cannot change it; give that with its model")
    path = None if target is None else _checked_target(target, stored.name)
    return read_model(traceable(stored, options), path, options).build()


def _converted(source: Path, target: str | os.PathLike[str] | None, options: BuildOptions) -> MappedScene:
    """Return an older `.kdt` in the current format, which is written to `target` if there is one."""
    if not is_older(source):
        MappedScene.open(source)  # which has a better reason, if it is no sound `.kdt`
        cause = "it is built already, and in the current format"
        raise KdrenderError(f"{source}: {cause}; to change it, give the model that it was built from")
    for name in checks_of(BuildOptions):
        if name not in FOR_THE_MACHINE and getattr(options, name) != getattr(BuildOptions(), name):
            raise UsageError(f"{source}: converting it changes nothing else; leave out {name}, or build from its model")
    if target is None:
        return traceable(open_stored(source), options)
    return convert(source, _checked_target(target, None), options)


def _checked_target(target: str | os.PathLike[str], source: Any) -> Path:
    """Return the tree's path, unless it cannot be written or looks like that of a model."""
    path = Path(check_one("target", target, path_text))
    check_writable(path)
    if isinstance(source, str | os.PathLike):
        check_spared([path], [Path(source)])
    if path.suffix.lower() in (*MESH_SUFFIXES, ".toml"):
        raise UsageError(f"{path}: this is a model's name, and a tree is to be written; end it in .kdt")
    return path
