"""A scene made ready for rays: the queues, the tracer, and the way from a hit to a painted vertex."""

from collections import Counter
from typing import Any

from kdrender.description.material import MAPS
from kdrender.integrator import tables
from kdrender.integrator.config import Setting, View
from kdrender.integrator.stages import camera, surface
from kdrender.integrator.stages.alpha import Veils
from kdrender.integrator.stages.textures import Painter
from kdrender.integrator.state import Traffic, Wave
from kdrender.integrator.stats import Meter
from kdrender.lanes import Table
from kdrender.lanes.device import Device
from kdrender.optics.lens import Lens, lens_for
from kdrender.scene.device import geometry_of, tree_of
from kdrender.scene.mapped import MappedScene
from kdrender.scene.regions import WHITE
from kdrender.tree.tracing.tracers import tracer_on


class Stage:
    def __init__(self, scene: MappedScene, setting: Setting, device: Device) -> None:
        self.scene, self.setting, self.device, self.wave = scene, setting, device, device.queue(Wave, "paths")
        self.geometry, tree = geometry_of(scene, device), tree_of(scene, device, fronts_first=True)
        self.tracer = tracer_on(device, tree, scene.name, "rays")
        self.traffic = Traffic(self.tracer.rays, self.tracer.hits)
        self.coatings, self.meter = tables.coatings_of(setting), Meter(device, setting.stats)
        maps = {MAPS.index(name) for material in setting.materials for name in material.maps}
        tinted = (scene.regions["colors"] != 0) | (scene.regions["color"] != WHITE)
        colored = setting.vertex_colors and bool(tinted.any())
        self.painter = Painter(self.wave, self.geometry, self.coatings, tables.textures_of(setting), maps, colored)
        veiled = any(material.alpha != "opaque" for material in setting.materials)
        self.veils = Veils(device, tree, scene.name, self.painter) if veiled else None
        self._lens: tuple[View, Table[Lens]] | None = None

    def entries(self, efforts: bool) -> list[Any]:
        """`efforts` says whether the AOVs count steps or tests."""
        needed = [camera.generate, surface.gather_hits, surface.meet, *self.painter.stages()]
        return needed + self.tracer.entries(efforts, self.setting.stats) + [*Veils.entries] * bool(self.veils)

    def lens(self, view: View) -> Table[Lens]:
        if self._lens is None or self._lens[0] is not view:
            origin = (self.scene.origin - view.centre) / view.unit
            self._lens = view, lens_for(view.camera, origin, self.scene.scale * view.unit, view.aperture, view.focus)
        return self._lens[1]

    def trace(self, count: int, any_hit: bool = False, by_chance: bool = True) -> None:
        self.meter.count_rays(self.tracer, count, any_hit)
        self.tracer.trace(count, any_hit and not self.veils)
        if self.veils:
            self.veils.see_through(self.traffic, count, by_chance)
        self.meter.lap("shadow rays" if any_hit else "tracing")

    def meet(self, rays: int) -> int:
        """Turn the hits into vertices with their base colours. Returns how many there are."""
        vertices = surface.gather_hits(self.wave, self.traffic, rays)
        surface.meet(self.wave, vertices, self.geometry, self.coatings)
        self.painter.color(vertices)
        return vertices

    def finish(self) -> Counter[str]:
        """Ends a task, and returns what was counted since the meter was started."""
        totals = self.meter.stop()
        for tracer in (self.tracer, *(self.veils.tracers if self.veils else ())):
            totals.update(tracer.finish())
        self.scene.integrity.check_visited()
        return totals
