"""Renders frames for a caller in Python."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Unpack

from kdrender.api.arrays import with_arrays
from kdrender.api.frame import Displayed, Frame
from kdrender.api.keywords import RenderKeywords
from kdrender.api.scene import Scene
from kdrender.errors import KdrenderError, UsageError, warn
from kdrender.image.aovs import Ranges
from kdrender.image.tonemap import Finish
from kdrender.inputs import NamedMap, Signature, signature
from kdrender.options.request import Request
from kdrender.session.checkpoint import is_checkpoint
from kdrender.session.held import held_picture
from kdrender.session.images import RenderedImage
from kdrender.session.remembered import request_of
from kdrender.session.session import Session


def render(source: Any, **options: Unpack[RenderKeywords]) -> Frame:
    """Path-trace one picture of a model, and return it as a `Frame`.

    `source` is a `Scene`, the path of a `.kdt`, or anything that `build` takes. A bare mesh is framed and lit for you.
    Given the path of a checkpoint, return the picture that it holds. `values` are as for `build`.

    The options are named as the flags of `kdrender render` are, with underscores, as in `resolution=(640, 480)`,
    `spp=256` or `aov=["depth"]`. `camera` takes a `Camera`. A failure raises `KdrenderError`.
    """
    source, keywords = with_arrays(source, options)
    request = request_of(keywords, from_python=True)
    if request.has_several:
        raise UsageError("these options ask for several frames; call render_views")
    (frame,) = _frames(source, request)
    return frame


def render_views(source: Any, **options: Unpack[RenderKeywords]) -> Iterator[Frame]:
    """Return an iterator over several frames of a model, which yields each in order as soon as it is finished.

    It takes what `render` does, and one of `views`, `random_views`, `turntable`, `tile` and `cameras` says which frames
    there are. `animate` plays the model's animation in so many moments. A dataset's cameras then each see every moment,
    and the frames of a moment come together. The options are checked and the model is read at the call, and the frames
    are rendered as you iterate.
    """
    source, keywords = with_arrays(source, options)
    return _frames(source, request_of(keywords, from_python=True))


def _frames(source: Any, request: Request) -> Iterator[Frame]:
    """Return the frames' iterator. This is no generator itself, so that a bad model is refused at the call."""
    if isinstance(source, str | os.PathLike) and is_checkpoint(Path(source)):
        held = held_picture(Path(source), request)
        _warn_of(held.failures)
        return iter([_frame_of(held.image, held.finish, _signatures([Path(source)]))])
    if isinstance(source, Scene):
        source = source._stored
    return _frames_of(Session(source, request))


def _frames_of(session: Session) -> Iterator[Frame]:
    """Yield a session's frames, each of which knows the files that it must never be saved over."""
    hdris = session.setup.lighting.draws.hdris
    inputs = _signatures([*session.inputs.files, *session.scene.sources, *session.request.camera_files, *hdris])
    named_maps = frozenset(NamedMap(name, beside.absolute()) for name, beside in session.inputs.named)
    with closing(session.images()) as images:
        for image in images:
            _warn_of(session.failures)
            yield _frame_of(image, session.setup.finish, inputs, named_maps, session.ranges if image.aovs else None)
    _warn_of(session.failures)


def _frame_of(
    image: RenderedImage,
    finish: Finish,
    inputs: frozenset[Signature],
    named_maps: frozenset[NamedMap] = frozenset(),
    ranges: Ranges | None = None,
) -> Frame:
    displayed = None if image.displayed is image.linear else Displayed(image.displayed, image.linear.checksum())
    color, alpha = image.linear
    return Frame(
        color=color,
        alpha=alpha,
        aovs=image.aovs,
        camera=image.camera,
        spp=image.spp,
        stats=image.stats,
        time=image.time,
        _finish=finish,
        _displayed=displayed,
        _place=image.place,
        _inputs=inputs,
        _ranges=ranges,
        _named_maps=named_maps,
    )


def _signatures(paths: Iterable[Path]) -> frozenset[Signature]:
    return frozenset(filter(None, map(signature, paths)))


def _warn_of(failures: list[KdrenderError]) -> None:
    """Turn failures of denoising or of a checkpoint into warnings, since an exception would lose the frame."""
    while failures:
        warn(str(failures.pop(0)))
