"""The commands. Each imports what it needs when it runs, so that `--help` is instant."""

import json
from pathlib import Path
from typing import Any

import click

import kdrender
from kdrender.cli import flags
from kdrender.cli.help import CommandWithHeadings
from kdrender.cli.terminal import reporting
from kdrender.files import allow_many_files
from kdrender.options import BuildOptions, RenderOptions, RequestOptions
from kdrender.options.files import FileOptions

_PATH = click.Path(path_type=Path, readable=False)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(kdrender.__version__, prog_name="kdrender")
def main() -> None:
    """Render 3D models on machines with no display."""


@main.command(cls=CommandWithHeadings)
@click.argument("sources", metavar="INPUT...", type=_PATH, nargs=-1, required=True)
@click.option("-o", "--output", type=_PATH, metavar="OUT.kdt", help="The tree. [default: NAME.kdt beside INPUT]")
@flags.flags_for(BuildOptions)
@flags.quiet
def build(sources: tuple[Path, ...], output: Path | None, quiet: bool, **options: Any) -> None:
    """Build the k-d tree of a mesh or a scene file, and write it to a .kdt file.

    Several meshes, or folders of them, are joined into one scene. A .kdt from an earlier release is converted to the
    current format, and may be its own output.
    """
    with reporting(quiet):
        from kdrender.cli.building import build_inputs

        allow_many_files()
        build_inputs(sources, output, options)


@main.command(cls=CommandWithHeadings)
@click.argument("sources", metavar="INPUT...", type=_PATH, nargs=-1)
@flags.flags_for(FileOptions, RenderOptions, RequestOptions)
@flags.quiet
def render(sources: tuple[Path, ...], quiet: bool, **options: Any) -> None:
    """Render models, folders of them, scene files or .kdt files. Given a checkpoint, write the picture it holds.

    \b
    Examples:
      kdrender render chair.glb
      kdrender render chair.glb -o chair.gif --turntable 60 --resolution 400
      kdrender render models -o 'thumbs/{model}.png' --skip-existing --keep-going

    \b
    The names of -o, --export-cameras and --export-mesh may have fields:
      {model}   The input's path below its folder, without the extension
      {ext}     That extension
      {frame}   The frame's number, from 0000, or as in {frame:03d}
      {moment}  With --animate, the moment's number
      {name}    With --cameras, the photo's name
      {tile}    With --tile, the row and the column
    """
    if not sources and not options["inputs"]:
        raise click.UsageError("Missing argument 'INPUT...'.")
    with reporting(quiet):
        from kdrender.cli.rendering import render_inputs

        allow_many_files()
        render_inputs(sources, options)


@main.command()
@click.argument("path", metavar="FILE", type=_PATH)
@click.option("--objects", is_flag=True, help="List the parts instead. FILE may then be any model.")
@click.option("--asset-root", metavar="DIR", help="With --objects, let a model read its parts in this folder too.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a report.")
@click.option("--verify", is_flag=True, help="Check every checksum, whatever the file's size.")
@click.option("--dump", type=click.IntRange(0, 1 << 31), metavar="N", help="Decode the first N nodes, breadth first.")
@click.option("--ray", type=flags.numbers, metavar="OX,OY,OZ,DX,DY,DZ", help="List the nodes that one ray visits.")
@click.option("--cells", type=_PATH, metavar="OUT.ply", help="Write the leaves' cells as a mesh.")
@flags.quiet
def inspect(path: Path, objects: bool, asset_root: str | None, as_json: bool, quiet: bool, **options: Any) -> None:
    """Explain a .kdt file, or list the parts of any model."""
    with reporting(quiet):
        from kdrender.cli.inspecting import inspect_file, inspect_parts
        from kdrender.cli.report import parts_report, report

        facts = inspect_parts(path, asset_root, options) if objects else inspect_file(path, **options)
        text_of = parts_report if objects else report
        click.echo(json.dumps(facts, indent=2) if as_json else text_of(path, facts))


@main.command()
@flags.quiet
def warmup(quiet: bool) -> None:
    """Compile everything for this CPU now, so that no later run has to."""
    with reporting(quiet):
        from kdrender.session.warmup import warm_up

        warm_up()
