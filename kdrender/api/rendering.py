"""`kdrender.render` and `kdrender.render_views`."""

from collections.abc import Iterator
from typing import Any

from kdrender.api.frame import Frame
from kdrender.api.request import Request
from kdrender.api.shoot import Shoot
from kdrender.errors import UsageError


def render(source: Any, **options: Any) -> Frame:
    """Path-trace a `Scene`, a `.kdt`, or anything that `build` takes. The options are listed in `docs/python.md`."""
    request = Request.of(options)
    if request.frames > 1:
        raise UsageError("these options ask for several frames; call render_views")
    (frame,) = Shoot(source, request).frames()
    return frame


def render_views(source: Any, **options: Any) -> Iterator[Frame]:
    """As `render`, with `views=`, `turntable=` or `cameras=`. Frames come in order, each as soon as it is finished."""
    return Shoot(source, Request.of(options)).frames()
