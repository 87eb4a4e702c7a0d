"""A scene made ready for rays: the queues, the tracer, and the way from a hit to a painted vertex."""

from collections import Counter
from typing import Any

from kdrender.description.material import TEXTURE_SLOTS
from kdrender.integrator import tables
from kdrender.integrator.config import RenderConfig, View
from kdrender.integrator.stages import camera, surface
from kdrender.integrator.stages.alpha import AlphaTest
from kdrender.integrator.stages.textures import Texturing
from kdrender.integrator.state import PathState, RayQueues
from kdrender.integrator.stats import Stats
from kdrender.lanes import Table
from kdrender.lanes.device import Device
from kdrender.optics.lens import CameraData, camera_data
from kdrender.scene.device import geometry_of, tree_of
from kdrender.scene.mapped import MappedScene
from kdrender.scene.regions import WHITE
from kdrender.tree.tracing.tracers import tracer_on


class RenderContext:
    def __init__(self, scene: MappedScene, config: RenderConfig, device: Device) -> None:
        self.scene, self.config, self.device, self.state = scene, config, device, device.queue(PathState, "paths")
        self.geometry, tree = geometry_of(scene, device), tree_of(scene, device, fronts_first=True)
        self.tracer = tracer_on(device, tree, scene.name, "rays")
        self.queues = RayQueues(self.tracer.rays, self.tracer.hits)
        self.coatings, self.meter = tables.material_table(config), Stats(device, config.stats)
        maps = {TEXTURE_SLOTS.index(name) for material in config.materials for name in material.maps}
        tinted = (scene.regions["colors"] != 0) | (scene.regions["color"] != WHITE)
        colored = config.vertex_colors and bool(tinted.any())
        self.texturing = Texturing(self.state, self.geometry, self.coatings, tables.textures_of(config), maps, colored)
        has_alpha = any(material.alpha != "opaque" for material in config.materials)
        self.alpha_test = AlphaTest(device, tree, scene.name, self.texturing) if has_alpha else None
        self._lens: tuple[View, Table[CameraData]] | None = None

    def entries(self, costs: bool) -> list[Any]:
        """`costs` says whether the AOVs count steps or tests."""
        needed = [camera.generate, surface.gather_hits, surface.meet, *self.texturing.stages()]
        return needed + self.tracer.entries(costs, self.config.stats) + [*AlphaTest.entries] * bool(self.alpha_test)

    def lens(self, view: View) -> Table[CameraData]:
        if self._lens is None or self._lens[0] is not view:
            origin = (self.scene.origin - view.centre) / view.unit
            self._lens = view, camera_data(view.camera, origin, self.scene.scale * view.unit, view.aperture, view.focus)
        return self._lens[1]

    def trace(self, count: int, any_hit: bool = False, by_chance: bool = True) -> None:
        self.meter.count_rays(self.tracer, count, any_hit)
        self.tracer.trace(count, any_hit and not self.alpha_test)
        if self.alpha_test:
            self.alpha_test.skip_transparent(self.queues, count, by_chance)
        self.meter.lap("shadow rays" if any_hit else "tracing")

    def meet(self, rays: int) -> int:
        """Turn the hits into vertices with their base colours. Returns how many there are."""
        vertices = surface.gather_hits(self.state, self.queues, rays)
        surface.meet(self.state, vertices, self.geometry, self.coatings)
        self.texturing.color(vertices)
        return vertices

    def finish(self) -> Counter[str]:
        """Ends a task, and returns what was counted since the meter was started."""
        totals = self.meter.stop()
        for tracer in (self.tracer, *(self.alpha_test.tracers if self.alpha_test else ())):
            totals.update(tracer.finish())
        self.scene.integrity.check_visited()
        return totals
