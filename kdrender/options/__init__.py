"""Declares every option once, as a field of a dataclass.

An option's flag, its key in a scene file and its place in a checkpoint all follow from its field. The fields are in
`common.py`, `render.py` and `files.py`. `request.py` checks the user's values against each other, and `resolve.py`
decides which value each option has in a render.
"""

from kdrender.options.common import ARRANGING, COLORING, BuildOptions, CommonOptions
from kdrender.options.fields import options_of
from kdrender.options.render import (
    ALIASES,
    AZIMUTH,
    BACKDROP,
    DARKER_BACKDROP,
    ELEVATION,
    MOST_FRAMES,
    SHADINGS,
    STANDARD_VIEWS,
    RenderOptions,
    RequestOptions,
)
from kdrender.options.stored import check_camera, checks_in, stored_options

__all__ = [
    "ALIASES",
    "ARRANGING",
    "AZIMUTH",
    "BACKDROP",
    "COLORING",
    "DARKER_BACKDROP",
    "ELEVATION",
    "MOST_FRAMES",
    "SHADINGS",
    "STANDARD_VIEWS",
    "BuildOptions",
    "CommonOptions",
    "RenderOptions",
    "RequestOptions",
    "check_camera",
    "checks_in",
    "options_of",
    "stored_options",
]
