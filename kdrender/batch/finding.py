"""Finds a command's inputs, among its arguments, in its folders and in its list, and gives each model a name."""

import os
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from kdrender.errors import KdrenderError, Unsupported, explaining, warn
from kdrender.files import real
from kdrender.load.contents import file_holding, several_in
from kdrender.load.formats import COLMAP_POINTS, lack_for, models_below, why_no_models
from kdrender.load.found import FileInSubfolder
from kdrender.load.sog_index import SOG_INDICES
from kdrender.text import decoded


class Input(NamedTuple):
    """One file to render."""

    path: Path
    model: str  # what `{model}` stands for: its path below the folder that it was found in, without the extension
    in_folder: bool = False  # the user named only a folder that holds it
    is_in_subfolder: bool = False  # of the one that the user named

    @property
    def file(self) -> Path:
        """Return the file that is read, which is the archive if the path leads into one."""
        return file_holding(self.path)

    @property
    def to_load(self) -> Path | FileInSubfolder:
        return FileInSubfolder(self.path) if self.is_in_subfolder else self.path

    @property
    def lack(self) -> Unsupported | None:
        """Return the reason why a file that was found in a folder cannot be read here, if its format gives one."""
        return lack_for(self.path) if self.in_folder else None


def find_inputs(named: Iterable[Path], listed: Sequence[Path] = (), has_ext: bool = False) -> list[Input]:
    """Return the inputs in order, each once, for the files and folders that were named and that were listed.

    `has_ext` says that the outputs' names tell formats apart.
    """
    found = {path: _inputs_at(path) for path in [*named, *listed]}
    longer_names = _longer_names(chain.from_iterable(found[path] for path in listed), has_ext)
    for path in listed:
        found[path] = [source._replace(model=longer_names.get(source.path, source.model)) for source in found[path]]

    inputs: dict[tuple[Path, str], Input] = {}
    for source in chain.from_iterable(found.values()):
        key = source.path, source.model
        if key not in inputs or not source.in_folder:  # one that is both found and named counts as named
            inputs[key] = source

    empty_folders = [path for path, sources in found.items() if not sources]
    for folder in empty_folders:
        message = why_no_models(folder)
        if not inputs:
            raise KdrenderError(message)
        warn(message)
    return list(inputs.values())


def _inputs_at(path: Path) -> list[Input]:
    """Return the input that a file is, or those that a folder holds. An archive of several models is a folder."""
    if not os.path.isdir(path):
        return _members_of(path, []) or [Input(path, _stem(path))]
    inputs = []
    for file in models_below(path):
        if file.name in COLMAP_POINTS:  # the folder itself is the model
            return [Input(file, real(path).name)]
        names = _names_below(path, file)
        source = Input(file, "/".join(names), in_folder=True, is_in_subfolder=file.parent != path)
        inputs += _members_of(file, names) or [source]
    return _without_packed_copies(inputs)


def _without_packed_copies(inputs: list[Input]) -> list[Input]:
    """Return a folder's inputs, but for the models of `kit.zip` that lie unpacked in `kit`, and so have their names."""
    unpacked = {(source.model, source.path.name) for source in inputs if source.file == source.path}
    kept = []
    archives = set[Path]()
    for source in inputs:
        if source.file != source.path and (source.model, source.path.name) in unpacked:
            archives.add(source.file)
        else:
            kept.append(source)
    for archive in sorted(archives):
        warn(f"{archive}: those of its models that lie unpacked beside it are left out")
    return kept


def _members_of(path: Path, prefix: list[str]) -> list[Input]:
    """Return the models in an archive that has several. Their names start with those in `prefix`."""
    inputs = []
    for member in several_in(path):
        names = [*prefix, *_names_below(path, member)]
        inputs.append(Input(member, "/".join(names), in_folder=True))
    return inputs


def _names_below(top: Path, file: Path) -> list[str]:
    """Return the folders that lead from a folder or an archive to a model, and then the model's own name."""
    folders = file.parts[len(top.parts) : -1]
    return [*(folders[:-1] if file.name in SOG_INDICES else folders), _stem(file)]


def _stem(path: Path) -> str:
    """Return a model's name in a safe form. The stem of `...obj` would lead out of the output's folder.

    A SOG that is not zipped has the name of its folder.
    """
    stem = Path(os.path.abspath(path)).parent.name if path.name in SOG_INDICES else path.stem  # noqa: PTH100
    return stem if stem.strip(". ") else stem.replace(".", "_")


def _longer_names(inputs: Iterable[Input], has_ext: bool) -> dict[Path, str]:
    """Return new names, by their paths, for the inputs that share a name and lie in different folders.

    Many datasets call every file `model.obj`. Each is named by its path below the folder that holds them all.
    """
    namesakes = defaultdict[str, dict[Path, Path]](dict)  # by their name, the inputs' paths and absolute paths
    for source in inputs:
        namesakes[source.model][source.path] = Path(os.path.abspath(source.path))  # noqa: PTH100
    confused: dict[Path, Path] = {}
    for group in namesakes.values():
        if _differ_only_by_folder(group.values(), has_ext):
            confused |= group
    try:
        shared = os.path.commonpath([absolute.parent for absolute in confused.values()])
    except ValueError:  # there are none, or they lie on several drives
        return {}
    return {path: "/".join(_names_below(Path(shared), absolute)) for path, absolute in confused.items()}


def _differ_only_by_folder(namesakes: Iterable[Path], has_ext: bool) -> bool:
    """Tell whether two of these files lie in different folders, and `{ext}` does not tell them apart."""
    folders_by_suffix = defaultdict[str, set[Path]](set)
    for path in namesakes:
        folders_by_suffix[path.suffix if has_ext else ""].add(path.parent)
    return any(len(folders) > 1 for folders in folders_by_suffix.values())


def shard_of(inputs: list[Input], shard: tuple[int, int] | None) -> list[Input]:
    """Return the inputs that `--shard` takes, or all of them if it is not given."""
    if shard is None:
        return inputs
    number, count = shard
    return inputs[number::count]


def listed_inputs(path: Path) -> list[Path]:
    """Return the paths in the list of `--inputs`, which may be a pipe, or `-` for stdin."""
    with explaining(path, "read it", "check the path"):
        data = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
        lines = [line.strip() for line in decoded(data).split("\n")]
    names = [_unquoted(line) for line in lines if line]
    if any("\0" in name for name in names):
        raise KdrenderError(f"{path}: it is not a list of paths; give text with one input on each line")
    inputs = [Path(name) for name in names if not _is_comment(name)]
    if not inputs:
        raise KdrenderError(f"{path}: it lists no inputs; put one on each line")
    return inputs


def _unquoted(line: str) -> str:
    """Return a line without the quotes that Windows puts round a path that it copies."""
    return line[1:-1] if line.startswith('"') and line.endswith('"') else line


def _is_comment(line: str) -> bool:
    return line.startswith("#") and not os.path.exists(line)
