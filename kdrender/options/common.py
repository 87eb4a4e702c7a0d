"""The options that building and rendering share, and those of `build`."""

from dataclasses import dataclass
from functools import partial

from kdrender import checks
from kdrender.checks import Triple, number, path_text, positive, size, whole
from kdrender.description.axes import AUTO, UP_AXES, up_axis_or_auto
from kdrender.image.colormaps import Colormap, colormap
from kdrender.options import values
from kdrender.options.fields import choice, option

FOR_THE_MACHINE = ("workers", "device", "max_memory", "tmp_dir")  # the options that say only how the work is done
COLORING = ("scalar", "colormap", "range")  # the options that colour a model by a value
ARRANGING = ("only", "hide", "part_color", "explode")  # the options that act on a model's parts

# A checkpoint need not compare most of these options: they change no sample, or they change the scene's digest too.
_option = partial(option, changes_film=False)


# Options are never compared or printed, and making those methods for so many fields would slow every start.
@dataclass(frozen=True, eq=False, repr=False)
class CommonOptions:
    """The options for reading a model and for the machine, which building and rendering share."""

    workers: int | None = _option(
        None, whole(1, 4096), "N", "Cores to use. [default: every core]", spelling="-j --workers"
    )
    device: str = _option("cpu", checks.device, "cpu|cuda|cuda:N", "Work on the CPU, or on an NVIDIA GPU.")
    up: str | None = option(
        None,
        up_axis_or_auto,
        (AUTO, *UP_AXES),
        "The axis that points up. auto guesses if the file states none. [default: auto, but not in a dataset]",
    )
    asset_root: str | None = _option(
        None, path_text, "DIR", "Let a model read textures and parts in this folder, as well as in its own."
    )
    instancing: str = choice(
        "auto",
        ("auto", "on", "off"),
        "Store a repeated mesh once. auto does where that saves a lot.",
        changes_film=False,
    )
    point_radius: float | str | None = _option(
        None, checks.radius_or_auto, "LENGTH|auto", "Draw points as spheres of this radius. 0 leaves them out."
    )
    line_radius: float | str | None = _option(
        None, checks.radius_or_auto, "LENGTH|auto", "Draw lines as tubes of this radius. 0 leaves them out."
    )
    variant: str | None = _option(None, checks.text, "NAME", "Use this variant of a glTF's materials.", is_text=True)
    animation: str | int | None = _option(
        None,
        values.name_or_index,
        "NAME|INDEX|all|none",
        "The clip that poses the model. [default: the first]",
        is_text=True,
    )
    time: float | None = _option(
        None, number(0), "SECONDS", "Pose the model as it is this long after its clip's start."
    )
    plate: int | str | None = _option(
        None, values.count_or("all", 1, 1 << 31), "N|all", "The plate of a slicer's project. [default: 1]"
    )
    tolerance: float | None = _option(
        None, positive, "LENGTH", "How far a STEP's or IGES's triangles may lie from its surfaces, in its units."
    )
    classes: tuple[int, ...] | None = _option(
        None,
        values.classes,
        "N,N,...",
        "Keep only these classes of a LAS, such as 2 for the ground. [default: all but noise]",
    )
    scalar: str | None = _option(
        None,
        checks.text,
        "NAME|height",
        "Colour by a PLY's property, a LAS's dimension, a simulation's field, or height.",
        is_text=True,
    )
    colormap: Colormap | None = _option(
        None, colormap, "NAME", "The scalar's colours, such as magma or coolwarm. [default: viridis]", is_text=True
    )
    range: tuple[float, float] | None = _option(
        None,
        values.value_range,
        "LOW:HIGH",
        "The values at the colour map's ends. [default: the least and the greatest]",
        is_text=True,
    )
    crs: str | None = _option(
        None,
        values.crs,
        "EPSG:N|WKT",
        "The coordinate system that the model is in. Nothing is reprojected. [default: the file's own]",
        is_text=True,
    )
    only: tuple[str, ...] | None = _option(
        None,
        values.patterns,
        "PATTERN",
        "Keep only the parts or groups of this name, such as 'bolt*'. It may repeat.",
        is_text=True,
        repeats=True,
    )
    hide: tuple[str, ...] | None = _option(
        None, values.patterns, "PATTERN", "Leave out such parts. It may repeat.", is_text=True, repeats=True
    )
    part_color: tuple[tuple[str, Triple], ...] | None = _option(
        None,
        values.part_colors,
        "PATTERN=COLOR",
        "Paint such parts, as in 'bolt*=#cc3322'. It may repeat.",
        is_text=True,
        repeats=True,
    )
    explode: float | None = _option(
        None, number(0, 1000), "FACTOR", "Move the parts apart. 1 doubles each one's distance from the centre."
    )
    max_memory: float | None = _option(
        None, size, "SIZE", "A build's memory, such as 2G. [default: half of what is free]"
    )
    tmp_dir: str | None = _option(None, path_text, "DIR", "Where scratch data goes. [default: beside the output]")

    @property
    def arranges_parts(self) -> bool:
        """Tell whether any parts are to be chosen, painted or moved."""
        return any(getattr(self, name) for name in ARRANGING)


@dataclass(frozen=True, eq=False, repr=False)
class BuildOptions(CommonOptions):
    """The options of `build`."""

    offset_bits: int = option(
        32, whole(12, 32), "N", "Narrow the offsets' reach (12 to 32), so that small trees get extensions."
    )
