"""Renders that end in files."""

from pathlib import Path
from typing import Any

from kdrender.api.building import check_not_input
from kdrender.files import check_writable
from kdrender.image.write import check_format
from kdrender.settings import RenderOptions, checked, checks_of


def render_to_file(source: Path, output: Path, options: dict[str, Any]) -> None:
    """Everything that can be checked is, before the work starts."""
    chosen = RenderOptions(**checked(options, checks_of(RenderOptions)))
    check_format(output, chosen.resolution, chosen.background == "transparent")
    check_writable(output)
    check_not_input(output, source)

    from kdrender.api.rendering import render

    render(source, **options).save(output)
