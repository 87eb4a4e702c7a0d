"""`kdrender.render` and `kdrender.render_views`."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

from kdrender.api.frame import Frame
from kdrender.errors import UsageError, warn
from kdrender.session.request import Request
from kdrender.session.session import Session


def render(source: Any, **options: Any) -> Frame:
    """Path-trace a `Scene`, a `.kdt`, or anything that `build` takes. The options are listed in `docs/python.md`."""
    request = Request.of(options)
    if request.frames > 1:
        raise UsageError("these options ask for several frames; call render_views")
    (frame,) = _frames(Session(source, request))
    return frame


def render_views(source: Any, **options: Any) -> Iterator[Frame]:
    """As `render`, with `views=`, `turntable=` or `cameras=`. Frames come in order, each as soon as it is finished."""
    return _frames(Session(source, Request.of(options)))


def _frames(session: Session) -> Iterator[Frame]:
    """An exception would lose the frame, so a failure of its denoising or of its checkpoint is a warning."""

    def tell() -> None:
        while session.failures:
            warn(str(session.failures.pop(0)))

    with closing(session.frames()) as frames:
        for frame in frames:
            tell()
            yield frame
    tell()
