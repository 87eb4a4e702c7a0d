"""Makes each choice that needs a look at the model, and that the options leave to us."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from kdrender.description.axes import upright_axes
from kdrender.description.light import Environment
from kdrender.integrator.config import LightPassage, RenderConfig
from kdrender.integrator.renderer import TileRenderer
from kdrender.lanes.device import Device
from kdrender.options.request import Request
from kdrender.options.resolve import ResolvedOptions
from kdrender.scene.mapped import MappedScene
from kdrender.studio.bulk import Bulk
from kdrender.studio.composition import Composition, around_subject, with_backs_if_needed, with_chosen_view
from kdrender.studio.enclosures import passage_for
from kdrender.studio.lighting import LightingPlan, has_own_environment
from kdrender.studio.previews import Previewer, hides_any_backs
from kdrender.studio.subject import subject_of
from kdrender.studio.tones import brightening_for, is_pale, may_be_brightened, may_be_pale
from kdrender.studio.views import is_camera_fixed


class Staging(NamedTuple):
    """What the previews of a model have decided."""

    composition: Composition
    passage: LightPassage = LightPassage()
    is_pale: bool = False
    brightening: float = 1.0


class _OpenChoices(NamedTuple):
    """Which of the choices are ours to make."""

    view: bool
    backs: bool
    passage: bool
    backdrop: bool
    brightness: bool


def staging_for(
    scene: MappedScene, request: Request, config: RenderConfig, bulk: Bulk, lighting: LightingPlan, device: Device
) -> Staging:
    """Return the choices for a scene. If none is left to us, no ray is traced."""
    options = config.options
    composition = _first_composition(scene, request, options, bulk)
    if not scene.has_surfaces:
        return Staging(composition)
    sees_all = not scene.splats  # previews show no splats, so they would choose for the meshes alone
    in_studio = options.is_in_studio(scene.description)
    is_aimed = request.aims(options)
    file_lights = lighting.lights if options.file_lights and not has_own_environment(scene, options) else ()
    ours = _OpenChoices(
        view=sees_all and (in_studio or bool(file_lights)) and request.leaves_camera_open(options),
        backs=request.leaves_camera_open(options) and hides_any_backs(scene, config),
        passage=options.spp != 0 and hides_any_backs(scene, config),
        backdrop=in_studio and may_be_pale(config),
        brightness=sees_all and in_studio and may_be_brightened(scene, config),
    )
    subject = None
    if sees_all and options.framing == "subject" and not (is_aimed or options.is_dataset or options.normalize):
        subject = subject_of(scene, bulk.hull, upright_axes(options.up)[1])
    if subject is None and not any(ours):
        return Staging(composition)

    with previewing(scene, replace(config, within=bulk.surroundings()), device, lighting) as previewer:
        if subject is not None:
            composition = around_subject(previewer, bulk.hull, subject)
        if ours.view:
            composition = with_chosen_view(previewer, composition, file_lights)
            previewer.cut_away(composition.cuts)
        elif ours.backs:
            composition = with_backs_if_needed(previewer, composition)

        # Lights that a scene has placed itself keep to the walls that it has placed.
        is_lit_from_afar = in_studio or bool(options.hdri and not is_aimed)
        passage = LightPassage()
        if ours.passage and "backfaces" not in composition.options:
            passage = passage_for(previewer, bulk.hull, is_lit_from_afar)
        staging = Staging(composition, replace(passage, roof=composition.roof if is_lit_from_afar else None))

        if ours.backdrop or ours.brightness:
            seen = previewer.look_around(composition.hull)
            pale = ours.backdrop and is_pale(seen, options.exposure)
            staging = staging._replace(is_pale=pale, brightening=brightening_for(seen) if ours.brightness else 1.0)
    return staging


def _first_composition(scene: MappedScene, request: Request, options: ResolvedOptions, bulk: Bulk) -> Composition:
    """Return the composition that needs no preview. It holds the bulk, unless that is a capture's surroundings."""
    if not scene.splats:
        return Composition(bulk.hull)
    from kdrender.studio.captures import from_within, richest_side

    is_placed = is_camera_fixed(request, options)
    seeks_subject = options.framing == "subject" and not (is_placed or options.normalize or options.pixel_size)
    if seeks_subject and (within := from_within(scene, options)):
        return within
    if not scene.has_surfaces and request.leaves_camera_open(options.without("turntable")):
        return Composition(bulk.hull, {"azimuth": richest_side(scene, options)})
    return Composition(bulk.hull)


@contextmanager
def previewing(scene: MappedScene, config: RenderConfig, device: Device, lighting: LightingPlan) -> Iterator[Previewer]:
    """Yield a previewer. The render's kernels are compiled with its own, since together is quicker."""
    with device.held():
        if config.options.spp == 0:
            renderer = TileRenderer(scene, config, device, Environment(), samples=0)
        else:
            renderer = TileRenderer(scene, config, device, lighting.environment, samples=1)
        renderer.compile(lighting.lights, ["normal"])
        yield Previewer(renderer.context)
        renderer.context.finish()
