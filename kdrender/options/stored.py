"""The options that a scene file or a `.kdt` may set."""

from collections.abc import Mapping
from typing import Any

from kdrender.checks import Check, checked, checks_of
from kdrender.description.scene import SceneDescription
from kdrender.errors import UsageError
from kdrender.options.fields import options_of
from kdrender.options.render import RenderOptions


def checks_in(*tables: str) -> dict[str, Check]:
    """Return the checks of the options that these tables of a scene file may set, by their names."""
    options = options_of(RenderOptions)
    return {name: check for name, check in checks_of(RenderOptions).items() if options[name].table in tables}


def check_camera(given: Mapping[str, Any]) -> None:
    """Refuse an `eye` that does not agree with the other options that were given with it."""
    if "eye" in given and given.keys() & {"azimuth", "elevation"}:
        raise UsageError("eye already fixes the direction; leave out either it, or azimuth and elevation")
    if "eye" in given and given["eye"] == given.get("target"):
        raise UsageError("eye lies on its target; move one of them")


def stored_options(description: SceneDescription) -> dict[str, Any]:
    """Return the checked options that a scene file or a `.kdt` sets, and ignore any that it may not set.

    A file is data: it says how the picture looks, and never what is read, written or run.
    """
    allowed = checks_in("render", "camera")
    stored = checked({name: value for name, value in description.options.items() if name in allowed}, allowed)
    check_camera(stored)
    return stored
