"""Renders the tiles of a scene that has splats, and of any meshes among them.

The splats are painted before a tile's first sample, into channels of the film that no sample changes. Where there are
meshes there are two layers, one before them and one behind, so that their edges keep all their samples.
"""

from collections import Counter
from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from kdrender.description.axes import upright_axes
from kdrender.description.light import Environment, Light
from kdrender.film.film import over
from kdrender.image.aovs import AOVS, blank_aovs
from kdrender.image.tonemap import linear_of
from kdrender.integrator.aovs import CentreRays
from kdrender.integrator.config import RenderConfig, Shot, Tile, View
from kdrender.integrator.guiding.guide import Guidance, Report
from kdrender.integrator.renderer import Sums, TileRenderer
from kdrender.integrator.state import FEATURE_RAYS
from kdrender.integrator.waves import batches
from kdrender.lanes.device import Device
from kdrender.scene.mapped import MappedScene
from kdrender.splats.blending import SOLID
from kdrender.splats.frustum import Rays, Sight, Values, along
from kdrender.splats.painter import Layer, Painter
from kdrender.splats.shadow import Shadow

_FILTER_REACH = 2  # pixels. A mesh may have samples in a pixel that lies so far from any whose centre it covers
_TO_SOLIDS = FEATURE_RAYS._replace(passes_up_to=0.99)
_TO_COVERS = FEATURE_RAYS._replace(passes_up_to=0.01)


class SplatRenderer:
    """Stands in for a `TileRenderer`, and has one only if there is something to trace."""

    def __init__(
        self,
        scene: MappedScene,
        config: RenderConfig,
        device: Device,
        environment: Environment,
        samples: float,
        processes: int = 1,
    ) -> None:
        self._scene = scene
        self._config = config
        self._painter = Painter(scene, device, config.cuts)
        self._sight: Sight | None = None
        self._seen = 0  # the pixels of this task's AOVs that show a splat and no mesh
        self._traced = None
        if scene.has_surfaces or config.shows_environment:
            self._traced = TileRenderer(scene, config, device, environment, samples, processes)
        else:
            scene.paging.expect_render(samples, processes)

    def compile(self, lights: tuple[Light, ...], aovs: Collection[str]) -> None:
        self._painter.compile()
        if self._traced:
            self._traced.compile(lights, [*aovs, "distance"] if self._scene.has_surfaces else [])

    def start(self, guidance: Guidance | None) -> None:
        self._seen = 0
        if self._traced:
            self._traced.start(guidance)

    def rehearse(self, shot: Shot, tile: Tile, samples: range) -> None:
        if self._traced:
            self._traced.rehearse(shot, tile, samples)

    def report(self) -> Report:
        return self._traced.report() if self._traced else None

    def finish(self) -> Counter[str]:
        totals = self._traced.finish() if self._traced else Counter()
        totals["seen"] += self._seen
        self._scene.integrity.check_visited()
        return totals

    def add_samples(self, shot: Shot, tile: Tile, samples: range, sums: Sums | None) -> Sums:
        """Return the tile's sums with these samples added, and after them its layers of splats."""
        rows = len(self._config.channels)
        if self._traced:
            traced = self._traced.add_samples(shot, tile, samples, None if sums is None else sums[:rows])
        else:
            traced = np.zeros((rows, tile.height, tile.width), np.float32)
        return np.concatenate([traced, self._layers(shot.view, tile) if sums is None else sums[rows:]])

    def _layers(self, view: View, tile: Tile) -> Values:
        sight = self._sight_of(view)
        limits: list[Values] = [np.full((tile.height, tile.width), np.inf)]
        if self._scene.has_surfaces:
            limits.insert(0, self._ranges_of_meshes(sight, tile))
        layers = self._painter.layers(sight, tile, limits)
        images = np.array([image for layer in layers for image in (*layer.color, layer.alpha)])
        if self._config.ground:  # a shadow is black, so it adds only to the last layer's alpha
            images[-1] = over(images[-1], self._shadow.seen_by(_rays_of(sight, tile)).reshape(tile.height, tile.width))
        return images

    @cached_property
    def _shadow(self) -> Shadow:
        return Shadow(self._scene, self._config, self._painter)

    def _ranges_of_meshes(self, sight: Sight, tile: Tile) -> Values:
        """Return the range that parts each pixel's splats before the meshes from those behind them.

        It is that of the first opaque surface, or else of a blended one, or else the least of the nearest pixels'.
        """
        assert self._traced is not None
        context = self._traced.context
        area = tile.grown(_FILTER_REACH)
        distances = np.full(area.pixels, np.inf)
        for kind in (_TO_COVERS, _TO_SOLIDS) if context.has_alpha else (_TO_SOLIDS,):
            for batch in batches(area, area.pixels, range(1), context.device.capacity):
                hits = CentreRays(context, sight.view, batch, [AOVS["distance"]], kind)
                distances[batch.first_pixel + hits.pixels] = hits.distance
        ranges = distances * sight.unit * sight.range_per_distance(_rays_of(sight, area))
        ranges = ranges.reshape(area.height, area.width)
        for _ in range(_FILTER_REACH):
            around = sliding_window_view(ranges, (3, 3)).min((2, 3))
            ranges = np.where(np.isinf(ranges[1:-1, 1:-1]), around, ranges[1:-1, 1:-1])
        return np.asarray(ranges)

    def aovs(self, view: View, tile: Tile, names: tuple[str, ...]) -> dict[str, NDArray[Any]]:
        """Return the tile's image of each named AOV. Splats show in it where those before any mesh are solid."""
        wanted = tuple({*names, "distance"})
        if self._traced and self._scene.has_surfaces:
            images = self._traced.aovs(view, tile, wanted)
        else:
            images = blank_aovs(wanted, tile.height, tile.width)
        sight = self._sight_of(view)
        rays = _rays_of(sight, tile)
        per_distance = sight.range_per_distance(rays).reshape(tile.height, tile.width) * sight.unit
        (layer,) = self._painter.layers(sight, tile, [images["distance"] * per_distance], with_harmonics=False)

        is_solid = layer.alpha >= SOLID
        self._seen += int(np.isinf(images["distance"][is_solid]).sum())
        shown = rays.where(is_solid.ravel())
        distances = layer.range[is_solid] / per_distance[is_solid]
        values = self._values_at(sight, shown, distances, Layer(*(image[..., is_solid] for image in layer)))
        for name in names:
            images[name][is_solid] = values[name]
        return {name: images[name] for name in names}

    def _values_at(self, sight: Sight, rays: Rays, distances: Values, layer: Layer) -> dict[str, Any]:
        """Return each AOV's values for the splats that some rays meet at these distances, in the view's units."""
        scene = self._scene
        view = sight.view
        local = rays.origins + rays.directions * (distances * sight.unit)[:, None]
        points = local / scene.scale + scene.origin
        system = scene.description.system
        surveyed = points / system.stretch if system else points
        placed = ((surveyed if self._config.options.pixel_size else points) - view.centre) / view.unit
        return {
            "mask": True,
            "albedo": linear_of(np.minimum(layer.color / layer.alpha, 1)).T,
            "distance": distances,
            "depth": distances * along(rays.directions, sight.axes[2]),
            "position": placed @ view.to_world[:3, :3].T,
            "height": surveyed @ upright_axes(self._config.up)[1],
        }

    def _sight_of(self, view: View) -> Sight:
        """Return a view's sight. The latest one is kept, since its tiles come together."""
        if self._sight is None or self._sight.view is not view:
            self._sight = Sight(self._scene, view)
        return self._sight


def _rays_of(sight: Sight, tile: Tile) -> Rays:
    """Return the rays through the centres of a tile's pixels, row by row."""
    y, x = np.mgrid[tile.moved(*sight.view.corner).window]
    return sight.rays(x.ravel() + 0.5, y.ravel() + 0.5)
