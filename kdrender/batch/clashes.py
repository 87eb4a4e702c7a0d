"""Outputs that would replace each other, or a texture."""

import os
from collections import defaultdict

from kdrender.batch.paths import Input, OutputPaths
from kdrender.errors import (
    KdrenderError,
)
from kdrender.files import identity
from kdrender.load.mentions import files_in, images_named


def _first_outputs(source: Input, output_paths: OutputPaths) -> list[str]:
    return [os.path.normcase(os.path.normpath(path)) for path in output_paths.outputs(source, 1)]


def _remedy(one: Input, other: Input) -> str:
    if one.model == other.model and one.path.suffix == other.path.suffix:
        return "give the folder that holds both, since {model} and {ext} are the same for these"
    if one.model == other.model:
        return "put {ext} in the output's name"
    return "put {model} and {ext} in the output's name, or join the models with `kdrender build` for one picture"


def giving_way(inputs: list[Input], output_paths: OutputPaths, only_one: bool) -> dict[Input, str]:
    """Files of new formats that are left out for others, with why. `only_one` says that the options allow no more."""
    writers, reasons = dict[str, Input](), dict[Input, str]()
    for source in (
        sorted(inputs, key=lambda source: (source.is_new, source.is_optional)) if any(s.is_new for s in inputs) else ()
    ):
        paths = _first_outputs(source, output_paths)
        other, path = next(((writers[path], path) for path in paths if path in writers), (None, None))
        if other and (source.is_optional or (source.is_new and not other.is_new and other.model == source.model)):
            reasons[source] = f"since {other.path} writes {path}; {_remedy(source, other)}"
        elif only_one and writers and source.is_optional:
            reasons[source] = "since these options are for one model; render it by itself"
        else:
            for path in paths:
                writers.setdefault(path, source)
    return {source: f"{source.path}: it is left out, {reason}" for source, reason in reasons.items()}


def clashes(inputs: list[Input], output_paths: OutputPaths) -> dict[Input, KdrenderError]:
    writers = defaultdict[str, list[Input]](list)
    for source in inputs:
        for path in _first_outputs(source, output_paths):
            writers[path].append(source)
    return {
        source: KdrenderError(f"{source.path}: {other.path} would write {path} too; {_remedy(source, other)}")
        for path, sources in reversed(writers.items())
        if len(sources) > 1
        for source, other in zip(sources, [sources[1], *[sources[0]] * (len(sources) - 1)], strict=True)
    }


def over_textures(
    sources: list[Input], inputs: list[Input], output_paths: OutputPaths, asset_root: str | None
) -> dict[Input, KdrenderError]:
    """An output that we name may be an image that an input names, or a file beside the input or the output."""
    existing = {
        source: paths for source in sources if (paths := list(filter(os.path.isfile, output_paths.derived(source))))
    }
    if not existing:
        return {}
    folders = {source.path.parent for source in inputs}
    folders |= {path.parent for paths in existing.values() for path in paths}
    neighbours = [path for folder in sorted(folders) for path in files_in(folder)]
    users = images_named([*(source.path for source in inputs), *neighbours], asset_root)
    return {
        source: KdrenderError(
            f"{path}: writing it would destroy a texture of {users[identity(path)]}; "
            "give the output another name or folder with -o"
        )
        for source, paths in existing.items()
        for path in paths
        if identity(path) in users
    }
