"""The flags that stand for options. They only turn text into values: `settings` checks those."""

from collections.abc import Callable
from typing import Any

import click

from kdrender.description.axes import UP_AXES
from kdrender.options import (
    AOV_FORMATS,
    AOVS,
    AZIMUTH,
    ELEVATION,
    PRESET_NAMES,
    SHADINGS,
    BuildOptions,
    FileOptions,
    RenderOptions,
)

Decorator = Callable[[Any], Any]


def _number(text: str) -> Any:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text


def numbers(text: str) -> Any:
    """One number, or a list of them. Anything else stays text, for the option's check to take or refuse."""
    parts = [_number(part) for part in text.split(",")]
    return text if any(isinstance(part, str) for part in parts) else parts if len(parts) > 1 else parts[0]


def _sides(text: str) -> Any:
    return numbers(text.lower().replace("x", ","))


def flag(spelling: str, metavar: str | tuple[str, ...], help: str, parse: Callable[[str], Any] = numbers) -> Decorator:
    """A tuple for `metavar` lists the choices, for the help and for the shell to complete."""
    names = spelling.split()
    name = next(name for name in names if name.startswith("--"))[2:].replace("-", "_")
    default = next(
        (getattr(kind, name) for kind in (RenderOptions, BuildOptions, FileOptions) if hasattr(kind, name)), None
    )
    if default:
        shown = "x".join(map(str, default)) if isinstance(default, tuple) else str(default).removesuffix(".0")
        help = f"{help} [default: {shown}]"
    if isinstance(metavar, tuple):
        choices = metavar
        return click.option(
            *names,
            name,
            metavar="|".join(choices),
            help=help,
            shell_complete=lambda _, __, typed: [c for c in choices if c.startswith(typed)],
        )
    kind = click.Path() if metavar in ("FILE", "DIR") else parse
    return click.option(*names, name, metavar=metavar, type=kind, help=help)


def switch(spelling: str, help: str) -> Decorator:
    return click.option(spelling, is_flag=True, default=None, help=help)


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


quiet = click.option("-q", "--quiet", is_flag=True, help="Show no progress.")

shared = together(
    flag("-j --workers", "N", "Processes to use. [default: every core]"),
    flag("--device", "cpu|cuda|cuda:N", "Work on the CPU, or on an NVIDIA GPU.", str),
    flag("--up", UP_AXES, "The axis that points up. [default: +Z for STL and 3MF, else +Y]"),
    flag("--asset-root", "DIR", "Let a model read textures anywhere in this folder, as well as in its own."),
    flag("--max-memory", "SIZE", "For a build's processes together, such as 2G. [default: half of what is free]", str),
    flag("--tmp-dir", "DIR", "Where scratch data goes. [default: beside the output]"),
    quiet,
)

work = together(
    flag("--resolution", "N|WxH", "Width and height in pixels.", _sides),
    flag("--spp", "N", "Samples a pixel."),
    flag("--samples", "N", "Another name for --spp."),
    flag("--bounces", "N", "Scattering events; 1 is direct light only."),
    flag("--seed", "N", "Another seed gives other noise."),
    flag("--filter", ("box", "gaussian"), "The pixel filter."),
    flag("--clamp", "LIMIT", "Dim samples above this radiance: less noise, some bias."),
    flag("--time-limit", "TIME", "Stop sampling an image after this long, such as 30s or 2h.", str),
    switch("--stats", "Print rays a second, nodes and triangles a ray, and time by stage."),
)

camera = together(
    flag("--eye", "X,Y,Z", "Where the camera stands."),
    flag("--target", "X,Y,Z", "What it looks at. [default: the model]"),
    flag("--fov", "DEGREES", "The vertical field of view."),
    flag("--azimuth", "DEGREES", f"Around the model; 0 is its front. [default: {AZIMUTH:g}]"),
    flag("--elevation", "DEGREES", f"Above the horizon. [default: {ELEVATION:g}]"),
    flag("--aperture", "RADIUS", "The lens's radius in model units, for depth of field."),
    flag("--focus", "DISTANCE", "The distance that is sharp. [default: the target's]"),
    flag("--file-camera", "NAME|INDEX", "Look through one of the mesh file's own cameras.", str),
    flag("--zoom", "FACTOR", "Magnify without moving the eye."),
    flag("--ortho", "HEIGHT|auto", "An orthographic view, this high in model units."),
)

description = together(
    flag("--hdri", "FILE", "Light the scene with a .hdr or .exr panorama."),
    flag("--hdri-rotation", "DEGREES", "Turn the panorama about the up axis."),
    flag("--hdri-strength", "FACTOR", "Scale its light."),
    switch("--file-lights", "Use the mesh file's own lights."),
    flag("--material", PRESET_NAMES, "Replace the materials."),
    flag("--background", "COLOR|transparent|sky", "A colour is '#rrggbb' or linear R,G,B."),
    switch("--ground/--no-ground", "A ground that only catches shadows."),
    flag("--color", "COLOR", "Replace the base colours."),
    flag("--shading", SHADINGS, "auto is smooth on curves and sharp at creases."),
    switch("--wireframe", "Draw the triangles' edges."),
    switch("--denoise", "Remove noise with Intel Open Image Denoise."),
    flag("--exposure", "STOPS", "Brighten or darken the picture."),
    flag("--tonemap", ("neutral", "agx", "none"), "How bright light is fitted to the display."),
)

views = together(
    flag("--aov", "LIST", f"Also write these, named as out.depth.exr: {','.join(AOVS)}.", str),
    flag("--aov-format", AOV_FORMATS, "The AOVs' kind of file."),
    flag("--turntable", "N", "Frames of one turn around the model."),
    flag("--fps", "RATE", "Frames a second of a GIF, WebP or MP4."),
    flag("--views", "N", "Cameras spread over the whole sphere."),
    flag("--cameras", "FILE", "Render each frame of a transforms.json."),
    flag("--export-cameras", "FILE", "Write the cameras as a transforms.json."),
    switch("--normalize", "Give cameras and depths as if the model were centred, with a longest side of 1."),
)

jobs = together(
    switch("--skip-existing", "Skip a model, or a numbered frame, whose outputs all exist."),
    switch("--keep-going", "Carry on past a model that fails."),
    flag("--timeout", "TIME", "Fail a model whose work takes longer than this in all, such as 90s.", str),
    flag("--report", "FILE", "Write a line of JSON as each input ends."),
    flag("--checkpoint", "FILE", "Save progress here, and resume from it."),
    flag("--cluster", "ADDRESS", "Render on this Dask scheduler's workers.", str),
)
