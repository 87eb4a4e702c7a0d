"""Sets a scene up for its frames. It takes a look at the model, to choose its framing, its view and its backdrop."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from kdrender.description.axes import upright_axes
from kdrender.description.color_scale import ColorScale
from kdrender.description.system import CoordinateSystem
from kdrender.errors import KdrenderError, warn
from kdrender.film.film import Film
from kdrender.film.splats import layer_columns
from kdrender.image.tonemap import Finish
from kdrender.integrator.config import Plane, RenderConfig, Shot, View, tile_side
from kdrender.integrator.glass.survey import is_clear_glass
from kdrender.lanes.device import Device
from kdrender.optics.camera import Camera
from kdrender.options.request import Request
from kdrender.options.resolve import Origin, ResolvedOptions
from kdrender.options.timeline import Timeline
from kdrender.scene.mapped import MappedScene
from kdrender.shapes.primitive import KINDS
from kdrender.studio.bulk import Bulk, bulk_of
from kdrender.studio.colorbar import bars_for, views_beside
from kdrender.studio.configure import config_for, finish_for, ground_height_for
from kdrender.studio.cut import cut_for
from kdrender.studio.draws import Draws, hdris_of
from kdrender.studio.lighting import LightingPlan
from kdrender.studio.staging import previewing, staging_for
from kdrender.studio.views import is_camera_fixed, views_for

if TYPE_CHECKING:
    from kdrender.studio.motion import Motion


@dataclass(frozen=True)
class Setup:
    """All that is settled before the first sample."""

    config: RenderConfig
    bulk: Bulk
    views: list[View]
    lighting: LightingPlan
    finish: Finish
    system: CoordinateSystem | None
    color_scales: list[ColorScale] | None
    timeline: Timeline
    motion: "Motion | None" = None  # of a clip that is played
    closing_view: View | None = None  # at the clip's end, through a file's camera that moves with it
    splat_layers: int = 0
    cut: Plane | None = None  # that of the option `clip`, which stands still as the model moves

    @property
    def film_columns(self) -> tuple[int, ...]:
        """Return the numbers of the columns that a frame's film has."""
        return self.config.channels + layer_columns(self.splat_layers)

    def shot(self, number: int) -> Shot:
        """Return what the frame with this number shows. A camera keeps its lighting from one moment to the next."""
        view = self.views[number]
        time = self.motion.times[self.timeline.moment_of(number)] if self.motion else 0.0
        return Shot(view, self.lighting.of_view(self.timeline.camera_of(number), view), time)

    def camera_after(self, number: int) -> Camera | None:
        """Return the camera of what follows a frame, or None for a tile, which is only a part of one picture."""
        if self.config.options.tile:
            return None
        if self.closing_view:
            is_last = number + 1 == len(self.views)
            return (self.closing_view if is_last else self.views[number + 1]).camera_in_world
        return self.views[self.timeline.camera_after(number)].camera_in_world

    def for_pose(self, scene: MappedScene) -> "Setup":
        """Return the setup for the scene of one moment, which has its own materials, caps and lights."""
        if not self.motion:
            return self
        own = config_for(scene, self.config.options, self.cut)
        config = replace(self.config, materials=own.materials, section=own.section, has_glass_walls=own.has_glass_walls)
        return replace(self, config=config, lighting=self.lighting.for_pose(scene))

    def blank_film(self, number: int) -> Film:
        view = self.views[number]
        return Film.blank(self.film_columns, view.camera.resolution, tile_side(view.whole))


def set_up(
    scene: MappedScene, request: Request, options: ResolvedOptions, device: Device, motion: "Motion | None" = None
) -> Setup:
    """Return the setup for a scene. `options` are the request's, with the scene's own added.

    With a `motion`, the scene is one moment of it. The studio looks at that, and makes room for all the others.
    """
    cut = cut_for(scene, options, motion.hull if motion else scene.hull)
    config = config_for(scene, options, cut)
    _refuse_glass_among_splats(scene, config)
    bars = bars_for(scene.name, scene.description.color_scales, options)
    draws = Draws(options, request.model or Path(scene.name).stem, hdris_of(options))
    lighting = LightingPlan.of(scene, options, draws)
    staged_bulk = _bulk_for(scene, request, config)
    bulk = staged_bulk._replace(hull=motion.swept(staged_bulk.hull, scene.hull)) if motion else staged_bulk
    config = replace(config, ground_height=ground_height_for(scene, options, bulk, cut))
    if request.applied:
        from kdrender.studio.alignment import aligned

        previews = previewing(scene, config, device, lighting)
        request = replace(request, cameras=aligned(request.cameras, request.applied, scene, options, previews))
    staging = staging_for(scene, request, config, staged_bulk, lighting, device)

    composition = staging.composition
    if motion:
        composition = replace(composition, hull=motion.swept(composition.hull, scene.hull))
    options = options.with_values(composition.options, Origin.DEFAULT)
    framed = bulk._replace(hull=composition.hull)

    def views_of(scene: MappedScene) -> list[View]:
        try:
            return views_beside(
                bars, request, options, lambda options: views_for(scene, request, options, framed, draws)
            )
        except ValueError as error:
            raise KdrenderError(f"{scene.name}: {error}") from None

    timeline = request.timeline_for(motion.moments if motion else 1)
    closing_view = None
    if motion and options.file_camera is not None:
        *views, closing_view = (views_of(moved)[0] for moved in motion.with_moving_cameras(scene))
    else:
        cameras = views_of(scene)
        timeline = replace(timeline, cameras=len(cameras))  # which only now counts an orthophoto's tiles
        views = [cameras[timeline.camera_of(frame)] for frame in range(timeline.frames)]
    if composition.roof and options.ground_height is None:  # the shadow of all that surrounds it would be black
        config = replace(config, ground_height=float((composition.hull @ upright_axes(options.up)[1]).min()))
    config = replace(
        config,
        options=config.options.with_values({"backfaces": options.backfaces}, Origin.DEFAULT),
        cuts=config.cuts + composition.cuts,
        passage=staging.passage,
    )
    finish = finish_for(options, staging.is_pale)
    setup = Setup(
        config=config,
        bulk=bulk,
        views=views,
        lighting=lighting.for_views(scene, views, composition.hull),
        finish=replace(finish, brightening=staging.brightening, bars=bars, has_splats=bool(scene.splats)),
        system=scene.description.system,
        color_scales=scene.description.color_scales,
        timeline=timeline,
        motion=motion,
        closing_view=closing_view,
        splat_layers=1 + scene.has_surfaces if scene.splats else 0,
        cut=cut,
    )
    setup.lighting.environment_of(setup.shot(0).lighting)  # so that a bad HDRI is refused before any output is begun
    return setup


def _refuse_glass_among_splats(scene: MappedScene, config: RenderConfig) -> None:
    """Refuse clear glass among splats, which no path can find through it."""
    is_traced = scene.has_surfaces and config.options.spp != 0
    if scene.splats and is_traced and any(map(is_clear_glass, config.materials)):
        cause = "its glass would hide the splats behind it"
        raise KdrenderError(f"{scene.name}: {cause}; hide that part, or give it a blended material")


def _bulk_for(scene: MappedScene, request: Request, config: RenderConfig) -> Bulk:
    """Return the part of the model that the framing and the ground go by, and warn if it leaves any strays out."""
    options = config.options
    is_fixed = is_camera_fixed(request, options)
    places_ground = config.ground and options.ground_height is None and options.spp != 0
    if options.normalize or options.pixel_size or (is_fixed and not places_ground):
        return Bulk(scene.hull)
    bulk = bulk_of(scene)
    if bulk.left_out:
        kinds = [kind if bulk.left_out > 1 else kind.removesuffix("s") for kind in KINDS if scene.report[kind]]
        subject = "the ground leaves" if is_fixed else "the framing and the ground leave"
        cause = f"{subject} out {bulk.left_out:,} stray {' or '.join(kinds)}, far from the rest"
        warn(f"{scene.name}: {cause}; delete what does not belong, or aim at it with target")
    return bulk
