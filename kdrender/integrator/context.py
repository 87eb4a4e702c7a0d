"""A scene made ready for rays: the queues, the tracer, and the way from a hit to a textured interaction."""

from collections import Counter

from kdrender.integrator import tables
from kdrender.integrator.config import RenderConfig, View
from kdrender.integrator.stages.alpha import AlphaTest
from kdrender.integrator.stages.surface import compute_interaction, gather_hits
from kdrender.integrator.stages.textures import Texturing
from kdrender.integrator.state import PathState, RayQueues
from kdrender.integrator.stats import Stats
from kdrender.lanes import Table
from kdrender.lanes.device import Device
from kdrender.optics.lens import CameraData, camera_data
from kdrender.scene.device import geometry_of, hierarchies_of, surfaces_of
from kdrender.scene.mapped import MappedScene
from kdrender.scene.regions import WHITE
from kdrender.tree.tracing.tracers import tracer_on


class RenderContext:
    def __init__(self, scene: MappedScene, config: RenderConfig, device: Device) -> None:
        self.scene, self.config, self.device = scene, config, device
        self.state = device.queue(PathState, "paths")
        self.geometry, self.surfaces = geometry_of(scene, device), surfaces_of(scene)
        hierarchies = hierarchies_of(scene, device, fronts_first=True, within=config.within)
        self.tracer = tracer_on(device, hierarchies, scene.name, "rays")
        self.queues = RayQueues(self.tracer.rays, self.tracer.hits)
        self.materials = tables.material_table(config)
        self.stats = Stats(device, config.options.stats)

        slots = {name for material in config.materials for name in material.maps}
        tinted = (scene.regions["colors"] != 0) | (scene.regions["color"] != WHITE)
        vertex_colors = config.vertex_colors and bool(tinted.any() or hierarchies.round_shapes)
        textures = tables.texture_table(config)
        self.texturing = Texturing(
            self.state, self.geometry, self.surfaces, self.materials, textures, slots, vertex_colors
        )
        has_alpha = any(material.alpha != "opaque" for material in config.materials)
        self.alpha_test = AlphaTest(device, hierarchies, scene.name, self.texturing) if has_alpha else None
        self._camera: tuple[View, Table[CameraData]] | None = None

    def camera(self, view: View) -> Table[CameraData]:
        if self._camera is None or self._camera[0] is not view:
            origin, scale = (self.scene.origin - view.centre) / view.unit, self.scene.scale * view.unit
            self._camera = view, camera_data(view.camera, origin, scale, view.aperture, view.focus)
        return self._camera[1]

    def trace(self, count: int, any_hit: bool = False, by_chance: bool = True) -> None:
        self.stats.count_rays(self.tracer, count, any_hit)
        self.tracer.trace(count, any_hit and not self.alpha_test)
        if self.alpha_test:
            self.alpha_test.skip_transparent(count, self.queues, by_chance)
        self.stats.lap("shadow rays" if any_hit else "tracing")

    def interact(self, rays: int) -> int:
        """Turn the hits into interactions, with all their textures but normal maps. Returns how many there are."""
        hits = gather_hits(rays, self.state, self.queues)
        compute_interaction(hits, self.state, self.geometry, self.surfaces, self.materials)
        self.texturing.apply_parameters(hits)
        return hits

    def finish(self) -> Counter[str]:
        """Ends a task, and returns what was counted since `stats` was started."""
        totals = self.stats.stop()
        totals.update(self.tracer.finish())
        for tracer in self.alpha_test.tracers if self.alpha_test else ():
            totals.update(tracer.finish())
        self.scene.integrity.check_visited()
        return totals
