"""The options of a render, which are the same on the command line and in Python."""

import math
from dataclasses import dataclass
from typing import Any

from kdrender import checks
from kdrender.checks import (
    Triple,
    checks_of,
    duration,
    length_or_auto,
    number,
    path_text,
    positive,
    reflectance_or_file,
    switch,
    triple,
    whole,
)
from kdrender.description.axes import UP_AXES, up_axis
from kdrender.description.presets import MATERIAL_PRESETS
from kdrender.image.aovs import AOVS
from kdrender.image.tonemap import TONE_MAPS
from kdrender.optics.camera import Camera
from kdrender.optics.lens import FILTERS
from kdrender.options import values
from kdrender.options.common import BuildOptions, CommonOptions
from kdrender.options.fields import choice, option, toggle

SHADINGS = ("auto", "flat", "smooth")
MOST_FRAMES = 1_000_000
ALIASES = {"samples": "spp"}  # other names for Python's keywords

# The studio's view and backdrop.
AZIMUTH = 30.0
ELEVATION = 20.0
FOV = 30.0
BACKDROP = "#f4f4f5"
DARKER_BACKDROP = "#767d88"  # for a pale model

# The azimuth and the elevation of each standard view. The isometric one looks along a cube's diagonal.
STANDARD_VIEWS = {
    "front": (0.0, 0.0),
    "back": (180.0, 0.0),
    "left": (-90.0, 0.0),
    "right": (90.0, 0.0),
    "top": (0.0, 90.0),
    "bottom": (0.0, -90.0),
    "iso": (45.0, math.degrees(math.atan(0.5**0.5))),
}


@dataclass(frozen=True, eq=False, repr=False)
class RenderOptions(CommonOptions):
    """The options of `render`. Each also has its line in `api/keywords.py`.

    A value of None leaves the choice to the scene, or to the studio.
    """

    resolution: tuple[int, int] = option(
        (800, 600), checks.resolution, "N|WxH", "Width and height in pixels.", table="render"
    )
    spp: int | str = option(
        64,
        values.count_or("auto", 0, values.MOST_SAMPLES),
        "N|auto",
        "Samples a pixel. auto follows the noise, and smooths. [default: auto, but 64 in a dataset or an EXR]",
        spelling="--spp --samples",
        table="render",
        changes_film=False,
    )
    bounces: int = option(12, whole(0, 1024), "N", "Bounces of light. 1 is direct light only.", table="render")
    seed: int = option(0, whole(0, (1 << 64) - 1), "N", "Another seed gives other noise.", table="render")
    filter: str = choice(
        "gaussian", FILTERS, "The pixel filter. [default: gaussian, but box in an orthophoto]", table="render"
    )
    clamp: float | None = option(
        None, positive, "LIMIT", "Dim samples above this radiance: less noise, some bias.", table="render"
    )
    time_limit: float | None = option(
        None, duration, "TIME", "Stop sampling an image after this long, such as 30s or 2h.", changes_film=False
    )
    stats: bool = toggle("Print rays a second, nodes and triangles a ray, and time by stage.", changes_film=False)

    view: str | None = choice(None, STANDARD_VIEWS, "A standard view, orthographic unless --fov is given.")
    eye: Triple | None = option(None, triple, "X,Y,Z", "Where the camera stands.", table="camera")
    target: Triple | None = option(None, triple, "X,Y,Z", "What it looks at. [default: the model]", table="camera")
    fov: float = option(
        FOV, number(1e-6, 180, exclusive=True), "DEGREES", "The vertical field of view.", table="camera"
    )
    azimuth: float | None = option(
        None,
        number(),
        "DEGREES",
        f"The angle around the model. [default: the best side, or {AZIMUTH:g}]",
        table="camera",
    )
    elevation: float | None = option(
        None, number(-90, 90), "DEGREES", f"The angle above the horizon. [default: {ELEVATION:g}]", table="camera"
    )
    distance: float | None = option(None, positive, "LENGTH", "From the target. [default: so that the model fits]")
    zoom: float = option(1.0, number(1e-6, 1e6), "FACTOR", "Magnify without moving the eye.", table="camera")
    ortho: float | str | None = option(
        None, length_or_auto, "HEIGHT|auto", "An orthographic view, this high in model units.", table="camera"
    )
    aperture: float = option(
        0.0, number(0), "RADIUS", "The lens's radius in model units, for depth of field.", table="camera"
    )
    focus: float | None = option(
        None, positive, "DISTANCE", "The distance that is sharp. [default: the target's]", table="camera"
    )
    framing: str = choice(
        "subject",
        ("subject", "whole"),
        "Look past a large floor, a dome or a plain box, or frame the whole model.",
        table="render",
    )
    file_camera: str | int | None = option(
        None, values.name_or_index, "NAME|INDEX", "Look through one of the model's own cameras.", is_text=True
    )

    lighting: str | None = choice(
        None,
        ("studio", "camera", "uniform", "random"),
        "Softboxes that stand still, or move with the camera; even light; or other lights for each view.",
    )
    hdri: str | None = option(
        None, path_text, "FILE|DIR", "Light with a .hdr or .exr environment map. From a folder, each view draws one."
    )
    hdri_rotation: float | None = option(None, number(), "DEGREES", "Turn the map about the up axis.")
    hdri_strength: float | None = option(None, number(0), "FACTOR", "Scale the map's light.")
    file_lights: bool = toggle("Use the model's own lights.")
    background: Triple | str | None = option(
        None,
        values.background,
        "COLOR|transparent|sky",
        "What lies behind the model. A colour is '#rrggbb' or linear R,G,B.",
        table="render",
    )
    ground: bool | None = option(
        None, switch, "", "A ground that only catches shadows.", table="render", spelling="--ground/--no-ground"
    )
    ground_height: float | None = option(
        None, number(), "HEIGHT", "Where the ground lies along the up axis. [default: under the model]"
    )
    material: str | None = choice(None, MATERIAL_PRESETS, "Replace the materials. unlit shows the model's own colours.")
    color: Triple | str | None = option(
        None, reflectance_or_file, "COLOR|file", "Replace the base colours, or keep the file's under --material."
    )
    clip: tuple[float, ...] | None = option(
        None, values.plane, "NX,NY,NZ[,D]", "Cut away all where n.p > D. With no D, cut through the middle."
    )
    caps: bool = option(
        True, switch, "", "Close the solids that --clip cuts. [default: on]", spelling="--caps/--no-caps"
    )
    shading: str = choice("auto", SHADINGS, "How normals are found. auto keeps creases sharp.")
    backfaces: str = choice(
        "file", ("file", "keep", "cull"), "Hide the backs of single-sided faces, of none, or of all."
    )
    wireframe: bool = toggle("Draw the triangles' edges.")
    edges: bool = toggle("Draw outlines, creases, and the borders of parts and of CAD faces.")
    colorbar: bool = toggle("Add a labelled bar of the colours.", table="render", changes_film=False)
    denoise: bool = toggle("Remove noise with Intel Open Image Denoise.", table="render")
    exposure: float = option(
        0.0, number(-60, 60), "STOPS", "Brighten or darken the picture.", table="render", changes_film=False
    )
    tonemap: str = choice(
        "soft", TONE_MAPS, "How bright light is fitted to the display.", table="render", changes_film=False
    )

    aov: tuple[str, ...] = option(
        (),
        values.aov_names,
        "LIST",
        f"Also write images of data, such as out.depth.exr: {', '.join(AOVS)}.",
        changes_film=False,
    )
    fps: float = option(25.0, number(0.01, 240), "RATE", "Frames a second of a film.", changes_film=False)
    turntable: int | None = option(
        None, whole(1, MOST_FRAMES), "N", "Go once around the model, in N frames.", changes_film=False
    )
    animate: int | str | None = option(
        None,
        values.count_or("auto", 1, MOST_FRAMES),
        "N|auto",
        "Play the model's animation in N moments, or in real time.",
        changes_film=False,
    )
    views: int | None = option(None, whole(1, MOST_FRAMES), "N", "Cameras spread over the whole sphere.")
    random_views: int | None = option(
        None,
        whole(1, MOST_FRAMES),
        "N",
        "Cameras drawn at random. --azimuth, --elevation, --fov and --distance then also take LOW:HIGH.",
    )
    world_up: str | None = option(
        None,
        up_axis,
        UP_AXES,
        "The up axis of cameras, normals and positions. [default: the model's]",
        changes_film=False,
    )
    normalize: bool = toggle("Give cameras and depths as if the model were centred, with a longest side of 1.")
    pixel_size: float | None = option(
        None, positive, "LENGTH", "An orthophoto with pixels of this size, placed on the map."
    )
    tile: int | None = option(
        None, whole(1, math.isqrt(checks.MOST_PIXELS)), "N", "Cut the orthophoto into tiles of N x N pixels."
    )
    checkpoint: str | None = option(
        None, path_text, "FILE", "Save progress here, and resume from it.", changes_film=False
    )

    @property
    def keeps_colors(self) -> bool:
        """Tell whether the model keeps its own base colours, whatever material it is given."""
        return self.color == checks.OWN_COLORS or (self.color is None and self.material in (None, "unlit"))

    @property
    def building(self) -> BuildOptions:
        """Return the options for building a model that has no tree yet."""
        return BuildOptions(**{name: getattr(self, name) for name in checks_of(CommonOptions)})


@dataclass(frozen=True, eq=False, repr=False)
class RequestOptions:
    """The options of `render` that become fields of a `Request`, or are used up in making one."""

    camera: Camera | None = option(None, values.camera, "", "")
    cameras: tuple[Camera, ...] | str | None = option(
        None, values.cameras, "FILE|DIR", "Render each frame of a transforms.json or a COLMAP folder."
    )
    apply_transform: bool | None = option(
        None,
        switch,
        "",
        "Undo a Nerfstudio file's applied_transform or not, where the model does not tell.",
        spelling="--apply-transform/--no-apply-transform",
    )
    cluster: Any = option(None, values.cluster, "ADDRESS", "Render on this Dask scheduler's workers.", is_text=True)
