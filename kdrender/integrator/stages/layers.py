"""The parameters of layered materials at each interaction. They have a queue of their own, which plain scenes lack."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from kdrender.description.material import TEXTURE_SLOTS, Material
from kdrender.integrator.stages.tangents import mapped_normal, tangent_space
from kdrender.integrator.stages.textures import Texturing
from kdrender.integrator.state import PathState, SurfacePoint
from kdrender.lanes import Float, Mask, Queue, Table, Vec2, Vec3, any_lane, load, select, stage, store
from kdrender.optics.bsdfs.layer_weights import LayerParameters
from kdrender.optics.texture import Texture
from kdrender.scene.attributes import CornerUvs, Geometry, corner_uvs
from kdrender.scene.surfaces import AnySurfaces


class LayerData(NamedTuple):
    """The layers of one material, before its textures. Its table has a row for each material."""

    layers: LayerParameters
    clearcoat_normal_scale: Float
    turn: Vec2  # the cosine and the sine of the anisotropy's rotation


@stage
def start_layers(
    at: int,
    active: Mask,
    points: Queue[SurfacePoint],
    normals: Queue[Vec3],
    layers: Queue[LayerParameters],
    rows: Table[LayerData],
) -> None:
    """Give each point its material's parameters, and a coat that follows its shading normal."""
    row = rows[0] if len(rows) == 1 else rows[load(points.material, at)]
    store(layers, at, row.layers)
    store(layers.clearcoat_normal, at, load(normals, at))


@stage
def map_coat_normals(
    at: int,
    active: Mask,
    state: PathState,
    layers: Queue[LayerParameters],
    rows: Table[LayerData],
    geometry: Geometry,
    surfaces: AnySurfaces,
    textures: Table[Texture],
    uvs: Queue[CornerUvs],
) -> None:
    """Bend each coat's normal by its own normal map, whose value is in `state.texel`."""
    hit = load(state.interaction, at)
    texture = textures[hit.point.material]
    scale = rows[hit.point.material].clearcoat_normal_scale
    is_mapped = texture.width > 0
    if any_lane(active & is_mapped):
        space = tangent_space(hit, geometry, surfaces, texture, load(uvs, at))
        bent = mapped_normal(hit, space, load(state.texel, at), scale, is_mapped)
        store(layers.clearcoat_normal, at, bent)


@stage
def aim_anisotropy(
    at: int,
    active: Mask,
    state: PathState,
    layers: Queue[LayerParameters],
    rows: Table[LayerData],
    geometry: Geometry,
    surfaces: AnySurfaces,
    normal_maps: Table[Texture],
    direction_maps: Table[Texture],
) -> None:
    """Set the tangent along which the anisotropy runs: its map's direction in `state.texel`, turned by its rotation.

    Tangent space follows the UVs of the normal map, if the material has one.
    """
    hit = load(state.interaction, at)
    direction_map = direction_maps[hit.point.material]
    normal_map = normal_maps[hit.point.material]
    texture = select(normal_map.width > 0, normal_map, direction_map)
    uvs = corner_uvs(geometry, surfaces.locate(geometry, hit.point.primitive), texture.uv_set != 0)
    space = tangent_space(hit, geometry, surfaces, texture, uvs)

    texel = load(state.texel, at) * 2 - 1
    x, y = select(direction_map.width > 0, Vec2(texel.x, texel.y), Vec2(Float(1), Float(0)))
    cosine, sine = rows[hit.point.material].turn
    store(layers.tangent, at, space.x * (cosine * x - sine * y) + space.y * (sine * x + cosine * y))


def _row(material: Material) -> dict[str, Any]:
    return {
        "layers": vars(material) | {"clearcoat_normal": 0, "tangent": 0},  # each interaction has its own of these two
        "clearcoat_normal_scale": material.clearcoat_normal_scale,
        "turn": (math.cos(material.anisotropy_rotation), math.sin(material.anisotropy_rotation)),
    }


class Layering:
    """A queue of the layers' parameters, which it fills by only those stages that some material has a use for."""

    def __init__(self, layers: Queue[LayerParameters], materials: Sequence[Material], texturing: Texturing) -> None:
        self.layers = layers
        self._rows = Table.of(LayerData, map(_row, materials))
        self._texturing = texturing
        self._is_anisotropic = any(material.anisotropy for material in materials)

    def start(self, count: int, points: Queue[SurfacePoint], normals: Queue[Vec3], slots: list[str]) -> None:
        """Fill in the parameters at some points, with their textures in these slots, but with no direction mapped."""
        start_layers(count, points, normals, self.layers, self._rows)
        for slot in slots:
            if TEXTURE_SLOTS[slot].is_layer:
                self._texturing.multiply(count, slot, getattr(self.layers, slot))

    def fill(self, hits: int) -> None:
        """Fill in each interaction. This must precede the base's normal map, which the coat and the tangent ignore."""
        texturing = self._texturing
        state = texturing.state
        self.start(hits, state.interaction.point, state.interaction.material.normal, texturing.slots)

        common = (state, self.layers, self._rows, texturing.geometry, texturing.surfaces)
        if texturing.look_up(hits, "clearcoat_normal"):
            map_coat_normals(
                hits, *common, texturing.table("clearcoat_normal"), texturing.uvs(hits, "clearcoat_normal")
            )
        if self._is_anisotropic:
            texturing.look_up(hits, "anisotropy_direction")
            aim_anisotropy(hits, *common, texturing.table("normal"), texturing.table("anisotropy_direction"))
