"""Tells which outputs would replace a map that a model names, whether or not that was read."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PureWindowsPath

from kdrender.files import real
from kdrender.inputs import NamedMap, folded
from kdrender.load.assets.finder import spellings
from kdrender.marks import read_mark


def maps_among(outputs: Iterable[Path], named: Collection[NamedMap]) -> list[Path]:
    """Return the outputs that would replace one of these maps.

    A file with our mark is taken for none, since it may only have the name of a map that is missing.
    """
    if not named:
        return []
    unmarked = [path for path in outputs if read_mark(path) is None]
    if not unmarked:
        return []
    places = {folded(os.path.normpath(place)) for each in named for place in _places_of(each)}
    return [path for path in unmarked if folded(str(real(path.parent) / path.name)) in places]


def _places_of(named: NamedMap) -> Iterator[Path]:
    """Yield the paths that a map's name may stand for. An absolute one may be that of another machine."""
    folder = real(named.beside.parent)
    for path in spellings(named.name):
        yield folder / path
        if PureWindowsPath(path).anchor:
            yield folder / path.name
