"""Finds the files that a model names, wherever they were packed, and looks nowhere outside the allowed folders."""

import os
import re
import shlex
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import unquote

from kdrender.errors import KdrenderError
from kdrender.files import real
from kdrender.inputs import folded, way_to
from kdrender.load.assets.folders import Folders, current_disk
from kdrender.load.assets.namesakes import key_of, unlikeliness
from kdrender.load.assets.packed import PackedFolders
from kdrender.marks import input_digest, read_mark

NEIGHBOURS = ("textures", "materials")  # the folders beside its own that a model may read
_LONGEST_TAIL = 32  # names in a path
_NO_PART_OF_A_PATH = "^file://|[\0\ud800-\udfff]"
_ON_THE_NETWORK = re.compile(r"(?i)(?:https?|ftps?|s3|gs|omniverse)://")
_IN_A_PACKAGE = re.compile(r"(?:model|package)://([^/]+)")  # as Gazebo and ROS name files


class MissingAsset(Exception):
    """An asset that cannot be had. The message gives the cause and the remedy, without the model's name."""


class OutsideAsset(MissingAsset):
    """An asset whose name leads outside the allowed folders. Whether it is there is not known."""


class Reach(NamedTuple):
    """What a model may read, besides all that lies below its own folder."""

    root: str | None = None  # any file in this folder that it names
    has_neighbours: bool = False  # the user gave a folder above its own, which opens the `NEIGHBOURS`
    archive: Path | None = None  # it lies in this archive, whose files are unpacked into `root` as they are found


def spellings(name: str) -> list[PurePosixPath]:
    """Return the paths that a name may stand for: itself, itself without quotes, and itself read as a URL."""
    texts = dict.fromkeys((name, name.strip("\"' "), unquote(name)))
    return [PurePosixPath(re.sub(_NO_PART_OF_A_PATH, "", text.replace("\\", "/"))) for text in texts]


def _tails(path: PurePosixPath) -> list[tuple[str, ...]]:
    """Return the ever shorter endings of a path, and then its last name in a folder called `textures`."""
    parts = path.parts[-_LONGEST_TAIL:]
    return [*(parts[start:] for start in range(len(parts))), ("textures", path.name)]


def _is_vague(tail: tuple[str, ...]) -> bool:
    """Tell whether a path has no folder in it but those that most models have."""
    return all(folded(name) in NEIGHBOURS for name in tail[:-1])


def _joined(folder: Path, *names: str) -> Path:
    """Return a path with no `..` in it. Only its text is used, so that nothing is looked at on the way."""
    return Path(os.path.normpath(folder.joinpath(*names)))


class Finder:
    """The search for one model's assets."""

    def __init__(self, model: Path, reach: Reach, folders: Folders | None = None) -> None:
        if reach.root and not os.path.isdir(reach.root):
            raise KdrenderError(f"{reach.root}: there is no such folder; check --asset-root")
        self._is_named_absolutely = model.is_absolute()
        self._folder = real(model.parent)
        self._model = self._folder / model.name
        self._root = real(Path(reach.root)) if reach.root else None
        self._is_packed = reach.archive is not None
        self._allowed = [self._folder, self._root] if self._root else [self._folder]
        is_below_root = self._root is not None and self._root in self._folder.parents
        self._has_neighbours = reach.has_neighbours or is_below_root
        if folders is None and reach.archive and self._root:
            folders = PackedFolders(reach.archive, self._root)
        self._folders = folders or current_disk()
        self._step = cache(self._folders.step)

    def find(self, name: str, beside: Path | None = None) -> Path:
        """Return the real path of the file that a name stands for, or raise MissingAsset.

        A path from another machine is tried by ever shorter tails. `beside` is the file that gave the name.
        """
        start = real(beside.parent) if beside else self._folder
        paths = spellings(name)
        is_linked_outside = False
        for place in self._places(paths, start):
            found = self._followed(place)
            if not self._start_of(found):
                is_linked_outside |= found != place
            elif self._is_file(found, name) and not self._is_own_picture(found):
                return found
        if is_linked_outside:
            cause = f"{name} lies outside the model's folder, behind a link"
            raise OutsideAsset(f"{cause}; give the folder that the link leads to as --asset-root")
        raise self._loss(name, _joined(start, str(paths[-1])))

    def _places(self, paths: list[PurePosixPath], start: Path) -> Iterator[Path]:
        """Yield the places that are tried, the likeliest first.

        What a vague name leads to in the root may be another model's file, so it competes with the nearer namesakes.
        """
        near = [start, self._folder]
        rivals = set[Path]()
        for path in paths:
            for tail, folder in product(_tails(path), dict.fromkeys([start, *self._allowed])):
                if folder in near or not _is_vague(tail):
                    yield _joined(folder, *tail)
                else:
                    rivals.add(_joined(folder, *tail))
        rivals |= self._namesakes(paths)
        yield from sorted(rivals, key=lambda each: unlikeliness(each, paths[-1], self._model))

    def _start_of(self, path: Path) -> Path | None:
        """Return the folder from which a path may be followed, or None if the model may not read it."""
        for folder in self._allowed:
            if path.is_relative_to(folder):
                return folder
        above = self._folder.parent
        if self._has_neighbours and above in path.parents and folded(path.relative_to(above).parts[0]) in NEIGHBOURS:
            return above
        return None

    def _followed(self, path: Path) -> Path:
        """Return where a path leads, with its spelling mended. It is followed only as far as the model may read."""
        found = self._start_of(path)
        if found is None:
            return path
        for name in path.relative_to(found).parts:
            found = self._step(found, name)
            if not self._start_of(found):
                break
        return found

    def _is_file(self, path: Path, name: str) -> bool:
        self._folders.make_ready(path)
        if os.path.isfile(path):
            return True
        if os.path.exists(path) and not os.path.isdir(path):
            raise MissingAsset(f"{name} is a pipe or a device, which is never read; put an ordinary file there")
        return False

    def _is_own_picture(self, path: Path) -> bool:
        """Tell whether a file is our picture of this model, whose default name may be that of a lost texture."""
        if folded(path.stem) != folded(self._model.stem):
            return False
        mark = read_mark(path)
        return mark is not None and mark.input == input_digest(way_to(self._folder, path.parent), self._model.stem)

    def _namesakes(self, paths: list[PurePosixPath]) -> set[Path]:
        """Return the files that have the last name of one of these paths, or nearly so.

        An asset root is not searched in this way, since it may be a library in which many models have a `diffuse.png`.
        """
        if self._is_packed and self._root:
            tops = [self._root]
        else:
            neighbours = [self._followed(self._folder.parent / name) for name in NEIGHBOURS]
            tops = list(filter(self._start_of, [self._folder, *neighbours]))
        found = set[Path]()
        for top, path in product(tops, paths):
            if key_of(path.name).strip("."):
                found.update(self._folders.namesakes(top, path.name, self._model))
        return found

    def _loss(self, name: str, named: Path) -> MissingAsset:
        """Return the error for a name that was not found. `named` is where it leads as it stands."""
        if _ON_THE_NETWORK.match(name):
            return MissingAsset(f"{name} is on the network, which is never read; download it to the model's folder")
        is_outside = not self._start_of(named)
        if self._is_packed:
            if is_outside:
                return OutsideAsset(f"{name} lies outside the archive, where nothing is read; put it in the archive")
            return MissingAsset(f"{name} is missing; put it in the archive")
        if package := _IN_A_PACKAGE.match(name):
            return OutsideAsset(f"{name} is missing; give the folder that holds {package[1]} as --asset-root")

        roots = [_root_for(named, self._folder, name)] if is_outside else []
        roots = [root for root in roots if root != root.parent]  # nobody should open a whole disk to a model
        remedies = [f"allow it with {self._flag(root)}" for root in roots] or ["put it in the model's folder"]
        above = self._folder.parent
        if not self._has_neighbours and not any(map(above.is_relative_to, roots)):
            remedies.append(f"give {self._flag(above)} if a textures or materials folder there has it")
        remedy = ", or ".join(remedies)
        if is_outside:
            return OutsideAsset(f"{name} lies outside the model's folder; {remedy}")
        return MissingAsset(f"{name} is missing; {remedy}")

    def _flag(self, root: Path) -> str:
        """Return the option that names a root, spelt as the model was."""
        way = root.as_posix() if self._is_named_absolutely else way_to(root, real(Path()))
        return f"--asset-root {shlex.quote(way)}"


def _root_for(named: Path, folder: Path, name: str) -> Path:
    """Return the asset root that lets a model in a folder read a file."""
    if name.startswith(("/", "\\", "file:")):
        return named.parent
    return next((above for above in named.parents if folder.is_relative_to(above)), named.parent)
