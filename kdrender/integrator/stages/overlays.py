"""Stages that look only at what the camera sees first: the wireframe, and the denoiser's features."""

from kdrender.film.channels import LINE_COLOR
from kdrender.integrator.caps.mark import is_cap
from kdrender.integrator.state import PathState, RayQueues
from kdrender.lanes import (
    INFINITY,
    Float,
    Int,
    Mask,
    Queue,
    Table,
    clamp,
    inline,
    load,
    maximum,
    minimum,
    scatter,
    select,
    splat3,
    stage,
    store,
    store_where,
)
from kdrender.optics.bsdfs.interface import GLOSSY, TRANSMITS, MaterialPoint, has
from kdrender.optics.bsdfs.layer_weights import LayerParameters
from kdrender.optics.lens import CameraData, direction_on_film, pixels_from_line
from kdrender.scene.attributes import Geometry, material_at
from kdrender.scene.surfaces import AnySurfaces
from kdrender.shapes.ray import MISS
from kdrender.shapes.triangle import corners

_SHEEN_ALBEDO = 0.2  # about what white sheen reflects
DIELECTRIC_GLOSS = 0.5  # of a smooth dielectric, where a mirror's is 1
_GLASS_GLOSS = 1.55  # it shows many images at once, and sharper ones than most metals do


@stage
def draw_wireframe(
    at: int,
    active: Mask,
    state: PathState,
    queues: RayQueues,
    geometry: Geometry,
    surfaces: AnySurfaces,
    cameras: Table[CameraData],
    half_width: float,
    is_wired: Table[Int],
) -> None:
    """Give each sample near an edge of its triangle the line's colour. Its path then gathers nothing more.

    `is_wired` says for each material whether it has a wireframe.
    """
    ray = load(queues.rays, at)
    hit = load(queues.hits, at)
    patch = surfaces.patch(geometry, hit.primitive, hit.barycentrics)
    a, b, c = corners(patch.triangle)
    direction = direction_on_film(cameras[0], ray.direction)
    nearest = Float(INFINITY)
    for _edge in range(3):
        nearest = minimum(pixels_from_line(cameras[0], ray.origin, direction, a, b), nearest)
        a, b, c = b, c, a
    on_line = (hit.face != MISS) & patch.is_triangle & ~is_cap(hit.barycentrics) & (nearest < half_width)
    on_line &= is_wired[material_at(geometry, surfaces.locate(geometry, hit.primitive))] != 0
    store(state.channels.radiance, at, select(on_line, splat3(LINE_COLOR), 0))
    store_where(state.path.throughput, at, splat3(0), on_line)


@inline
def _sharpness(roughness: Float) -> Float:
    """Return how sharp a reflection is: 1 up to a roughness of 0.4, falling to 0 at 0.8."""
    return clamp(2 - 2.5 * roughness, 0, 1)


@inline
def gloss_of(material: MaterialPoint) -> Float:
    """Return how much a surface shows of its surroundings, which no other feature explains."""
    if_smooth = select(has(material, TRANSMITS), Float(_GLASS_GLOSS), maximum(material.metallic, DIELECTRIC_GLOSS))
    return select(has(material, GLOSSY), _sharpness(material.roughness) * if_smooth, 0)


@stage
def add_features(at: int, active: Mask, state: PathState) -> None:
    """Write the albedo, the normal and the gloss of each camera ray's interaction to its sample."""
    hit = load(state.interaction, at)
    sample = hit.receiver.sample
    scatter(state.channels.albedo, sample, hit.material.color * hit.throughput, active)
    scatter(state.channels.normal, sample, hit.material.normal, active)
    scatter(state.channels.gloss, sample, gloss_of(hit.material), active)


@stage
def add_layer_features(at: int, active: Mask, state: PathState, layers: Queue[LayerParameters]) -> None:
    """Replace the albedo and the gloss that `add_features` wrote with ones that count the layers.

    Cloth may be black but for its sheen, and a coat may be all that shines.
    """
    hit = load(state.interaction, at)
    parameters = load(layers, at)
    albedo = minimum(hit.material.color + parameters.sheen * _SHEEN_ALBEDO, 1) * hit.throughput
    coat_gloss = parameters.clearcoat * _sharpness(parameters.clearcoat_roughness) * DIELECTRIC_GLOSS
    scatter(state.channels.albedo, hit.receiver.sample, albedo, active)
    scatter(state.channels.gloss, hit.receiver.sample, maximum(gloss_of(hit.material), coat_gloss), active)


@stage
def add_emitted_feature(at: int, active: Mask, state: PathState) -> None:
    """Count as emitted the light that each sample has before its path goes on."""
    store(state.channels.emitted, at, load(state.channels.radiance, at))
