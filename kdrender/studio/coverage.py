"""Refuses a blank picture or warns of one that shows next to nothing, and guesses why."""

import numpy as np

from kdrender.errors import KdrenderError, warn
from kdrender.integrator.config import RenderConfig
from kdrender.options.request import Request
from kdrender.scene.mapped import MappedScene
from kdrender.shapes.diagonal import diagonal_of
from kdrender.studio.bulk import Bulk
from kdrender.studio.previews import hides_any_backs

_NEARLY_EMPTY = 0.001  # a share of the pixels


def refuse_if_blank(scene: MappedScene, config: RenderConfig, bulk: Bulk, request: Request, coverage: float) -> None:
    """Refuse a picture for show, in a view of our own, of a model that has nothing to see from any side."""
    options = config.options
    if (
        coverage
        or scene.splats
        or options.animate
        or not (request.is_only_displayed and request.leaves_camera_open(options))
    ):
        return
    if scene.report["area"] == 0 or all(material.alpha != "opaque" for material in config.materials):
        raise KdrenderError(f"{scene.name}: no pixel sees the model{_cause(scene, config, bulk, aimed=False)}")


def warn_if_empty(
    scene: MappedScene, config: RenderConfig, bulk: Bulk, request: Request, coverages: list[float]
) -> None:
    """Warn if some frame does not show the model, or if all show very little of it.

    `coverages` has the share of each frame's pixels that show it. Whoever gives calibrated cameras may well mean the
    model to be small, so that alone gets no warning.
    """
    if config.options.tile and coverages:
        coverages = [float(np.mean(coverages))]  # the tiles are one picture, and some may well be empty
    if unseen := coverages.count(0):
        where = f" in {unseen} of {len(coverages)} views" if len(coverages) > 1 else ""
        finding = f"no pixel sees the model{where}"
    elif coverages and not request.cameras and max(coverages) < _NEARLY_EMPTY:
        finding = f"the model covers only {max(coverages):.2g} of the picture"
    else:
        return
    cause = _cause(scene, config, bulk, aimed=request.aims(config.options))
    warn(f"{scene.name}: {finding}{cause}")


def _cause(scene: MappedScene, config: RenderConfig, bulk: Bulk, aimed: bool) -> str:
    """Return the warning's likeliest cause, and its remedy. `aimed` says that the user placed the camera."""
    area = scene.report["area"]
    if area == 0 and not scene.splats:
        return ", since its triangles have no area; export it again with its surfaces"
    if config.options.clip:
        return ", perhaps since clip cuts it away; move the plane, or turn it round"
    is_transparent = all(material.alpha != "opaque" for material in config.materials)
    if hides_any_backs(scene, config) and (aimed or not is_transparent):
        remedy = "check the camera" if aimed else "look from the other side"
        return f", perhaps since its back faces are hidden; {remedy}, or give --backfaces keep"
    if config.options.pixel_size and np.median(np.ptp(scene.bounds, axis=0)) < config.options.pixel_size:
        return ", since it is narrower than a pixel; give a smaller --pixel-size"
    if config.options.pixel_size:
        return ", perhaps since it is seen edge on; say which axis is up, as with --up +Z"
    if aimed and config.options.world_up:
        return "; check the camera, and that --world-up is the up axis of its world"
    if aimed:
        return "; check the camera, or leave its options out"
    if scene.splats:
        return ", since its splats are faint or tiny; aim at them with target and zoom, or give --point-radius"
    is_sparse = area < 10 * _NEARLY_EMPTY * diagonal_of(bulk.hull) ** 2
    if is_sparse and not scene.report["triangles"]:
        return ", since its points or lines are so thin; give a larger --point-radius or --line-radius"
    if is_sparse:
        return ", since its parts are tiny or thin, and lie far apart; aim at one with target and zoom"
    if any(material.alpha != "opaque" for material in config.materials):
        return ", since its materials are transparent; replace them, as with material clay"
    return ", perhaps since it is seen edge on; choose another azimuth or elevation"
