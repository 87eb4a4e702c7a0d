"""From a film to the images that a user gets."""

from functools import partial
from typing import Any, NamedTuple

from numpy.typing import NDArray

from kdrender.errors import KdrenderError
from kdrender.film.film import Film
from kdrender.film.resolve import resolved
from kdrender.film.splats import layers_of, with_splats
from kdrender.image.picture import Picture
from kdrender.image.place import Place
from kdrender.optics.camera import Camera
from kdrender.options.resolve import ResolvedOptions
from kdrender.session.blocks import Pictures, resolved_by_blocks


class RenderedImage(NamedTuple):
    """One frame, as the command line writes it and as Python returns it."""

    linear: Picture
    displayed: Picture
    aovs: dict[str, NDArray[Any]]
    camera: Camera
    spp: int
    stats: dict[str, Any] | None
    place: Place | None  # of an orthophoto
    time: float | None = None  # of the model's pose, in seconds


def pictures_of(
    film: Film, name: str, options: ResolvedOptions, denoise: bool, threads: int, failures: list[KdrenderError]
) -> Pictures:
    """Return the linear picture and the displayed one. A fault that leaves a picture is added to `failures`."""

    def pictures(denoise: bool) -> Pictures:
        fades = not options.is_orthophoto  # a map goes on beyond its edge
        resolve = partial(resolved, exposure=options.exposure, denoise=denoise, fades=fades, threads=threads)
        is_whole_orthophoto = options.is_orthophoto and not options.tile
        is_smoothed = denoise or film.adaptive or film.has("shadowed")
        traced = resolved_by_blocks(film, resolve) if is_whole_orthophoto and is_smoothed else resolve(film)
        return with_splats(film, *traced, options.exposure, options.tonemap) if len(layers_of(film)) else traced

    if spoilt := film.pixels_without_a_number():
        cause = f"{spoilt:,} pixels are not numbers, and show as black"
        failures.append(KdrenderError(f"{name}: {cause}; render them afresh"))
    if denoise:
        try:
            return pictures(denoise=True)
        except Exception as error:
            cause = f"denoising failed ({str(error)[:120] or type(error).__name__}), so the picture has its noise"
            failures.append(KdrenderError(f"{name}: {cause}; free some memory, or take more samples"))
    return pictures(denoise=False)
