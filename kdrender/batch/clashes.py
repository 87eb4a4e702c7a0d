"""Inputs that would write the same output."""

import os
from collections import defaultdict

from kdrender.batch.paths import Input, OutputPaths
from kdrender.errors import KdrenderError
from kdrender.load.formats import MESH_SUFFIXES


def _remedy(one: Input, other: Input) -> str:
    if one.model == other.model and one.path.suffix == other.path.suffix:
        return "give the folder that holds both, since {model} and {ext} are the same for these"
    if one.model == other.model:
        return "put {ext} in the output's name"
    return "put {model} and {ext} in the output's name, or join the models with `kdrender build` for one picture"


def _rank(source: Input) -> tuple[bool, int]:
    """An input that the user named comes before one that was found, and then the order of the formats decides."""
    return source.in_folder, MESH_SUFFIXES.index(source.path.suffix.lower()) if source.in_folder else 0


def giving_way(inputs: list[Input], output_paths: OutputPaths) -> dict[Input, str]:
    """Return the files that are left out for another format of the same model in their folder, each with the cause."""
    formats = defaultdict[tuple[str, str], list[Input]](list)
    for source in inputs:
        formats[os.path.dirname(source.path), source.model].append(source)
    causes = {}
    for chosen, *others in (sorted(sources, key=_rank) for sources in formats.values() if len(sources) > 1):
        taken = output_paths.first_names(chosen)
        for other in others:
            shared = [path for path in output_paths.first_names(other) if path in taken]
            if shared and _rank(other) > _rank(chosen):
                cause = f"it is left out, since {chosen.path} writes {shared[0]}"
                causes[other] = f"{other.path}: {cause}; {_remedy(other, chosen)}"
    return causes


def clashes(inputs: list[Input], output_paths: OutputPaths) -> dict[Input, KdrenderError]:
    writers = defaultdict[str, list[Input]](list)
    for source in inputs:
        for path in output_paths.first_names(source):
            writers[path].append(source)
    return {
        source: KdrenderError(f"{source.path}: {other.path} would write {path} too; {_remedy(source, other)}")
        for path, sources in reversed(writers.items())
        if len(sources) > 1
        for source, other in zip(sources, [sources[1], *[sources[0]] * (len(sources) - 1)], strict=True)
    }
