"""Runs `kdrender build`, and keeps one model's tree from replacing another's under the default name.

A tree's bytes depend on the model alone, and not on its file's name. So a stamp notes what it was built from.
"""

import os
from pathlib import Path
from typing import Any

import kdrender
from kdrender.digests import has_other_stamp, put_stamp
from kdrender.errors import KdrenderError, UsageError
from kdrender.files import real
from kdrender.inputs import folded
from kdrender.load.contents import file_holding

_SUBJECT = "source"  # of the stamp


def build_inputs(sources: tuple[Path, ...], output: Path | None, options: dict[str, Any]) -> None:
    """Build the inputs of a command line into one tree. `output` is its name, if the user gave one."""
    if len(sources) > 1 and not output:
        raise UsageError("several inputs are joined into one file; name it with -o")
    first = _spelt_out(sources[0])
    names = [folded(_spelt_out(source).name) for source in sources]
    is_of_a_tree = first.suffix.lower() == ".kdt"  # which does not say what its model was called
    tree = output or _tree_beside(first)
    if not output and not is_of_a_tree and has_other_stamp(tree, _SUBJECT, names):
        cause = f"it was built from another input than {sources[0]}"
        raise KdrenderError(f"{tree}: {cause}; give -o with another name, or with this one to replace it")

    kdrender.build(sources if len(sources) > 1 else sources[0], tree, **options)
    if not is_of_a_tree:
        put_stamp(tree, _SUBJECT, names)


def _spelt_out(source: Path) -> Path:
    """Return a path that ends in what its file or its folder is called, as `.` and `..` do not."""
    return real(source) if source.name in ("", "..") else source


def _tree_beside(source: Path) -> Path:
    """Return the default name of the tree for a file, a folder or a model in an archive."""
    archive = file_holding(source)
    if archive != source:
        return archive.with_name(f"{archive.stem}-{source.stem}.kdt")
    name = source.name if os.path.isdir(source) else source.stem
    return source.parent / f"{name}.kdt"
