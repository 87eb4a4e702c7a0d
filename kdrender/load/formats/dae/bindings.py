"""Makes meshes of COLLADA's primitives, with the materials that each instance of a geometry binds to them."""

from functools import cache
from typing import NamedTuple

from kdrender.description.material import Material
from kdrender.load.colors import plain_material
from kdrender.load.formats.dae.document import ColladaDocument
from kdrender.load.formats.dae.effects import Effect, EffectMaterial
from kdrender.load.formats.dae.geometry import ColladaPrimitive, Geometries
from kdrender.load.model import Channel, Mesh
from kdrender.load.parsing.xml import Element
from kdrender.shapes.primitive import TRIANGLE

UvSets = tuple[tuple[str, int], ...]  # each name that an effect has for a UV set, with the number of that set


class BoundPrimitive(NamedTuple):
    """One of a geometry's primitives, with the material that an instance binds to it. Equal ones share a mesh."""

    geometry: Element
    number: int  # among the geometry's primitives
    kind: int
    material: Element  # or None
    uv_sets: UvSets


class BoundMeshes:
    """Makes a document's meshes, and appends their materials to a list."""

    def __init__(self, document: ColladaDocument, geometries: Geometries, materials: list[Material]) -> None:
        self._document = document
        self._source = document.source
        self._geometries = geometries
        self._materials = materials
        self._material = cache(self._add_material)
        self.mesh = cache(self._make_mesh)

    def primitives(self, geometry: Element, instance: Element) -> list[BoundPrimitive]:
        """Return a geometry's primitives as an instance binds them."""
        bindings = {binding.get("symbol"): binding for binding in instance.iterfind(".//{*}instance_material")}
        return [
            BoundPrimitive(geometry, number, primitive.kind, *self._bind(primitive.symbol, bindings, geometry))
            for number, primitive in enumerate(self._geometries.primitives(geometry))
        ]

    def _bind(self, symbol: str | None, bindings: dict[str, Element], geometry: Element) -> tuple[Element, UvSets]:
        """Return the material that is bound to a symbol, or None, and its UV sets.

        Exporters do not always make their symbols agree. Then the only material that is bound is meant, or else the
        material whose id is the symbol.
        """
        document = self._document
        binding = bindings.get(symbol or "")
        if binding is None and len(bindings) == 1:
            (binding,) = bindings.values()
        if binding is None:
            material = document.find("material", symbol, geometry)
            if material is None and symbol and bindings:
                self._source.warn_once(f"no material is bound to {symbol[:60]}, so it is plain grey")
            return material, ()
        uv_sets = tuple(
            (vertex_input.get("semantic"), document.integer(vertex_input, "input_set", 0))
            for vertex_input in binding.iterfind("{*}bind_vertex_input")
        )
        return document.target("material", binding, "target"), uv_sets

    def _add_material(self, element: Element, colored: bool) -> tuple[int, list[str]]:
        """Add the material of an element or of None. Return its number, and the names that it has for its UV sets."""
        if element is None:
            effect = EffectMaterial(plain_material(colored), [])
        else:
            effect = Effect(self._document, element).read(colored)
        self._materials.append(effect.material)
        return len(self._materials) - 1, effect.texcoords

    def _make_mesh(self, bound: BoundPrimitive) -> Mesh:
        primitive = self._geometries.primitives(bound.geometry)[bound.number]
        colors = primitive.first("COLOR")
        if colors and bound.material is not None and _is_unpainted(colors):
            colors = None
        material, texcoords = self._material(bound.material, colors is not None)
        set_numbers = dict(bound.uv_sets)
        uvs = [_uvs_of(primitive, set_numbers.get(name)) for name in texcoords or [""]]
        return Mesh(
            primitive.positions,
            normals=primitive.first("NORMAL") if primitive.kind == TRIANGLE else None,
            uvs=uvs[0],
            second_uvs=uvs[1] if len(uvs) > 1 else None,
            colors=colors,
            materials=material,
            kind=primitive.kind,
        )


def _uvs_of(primitive: ColladaPrimitive, set_number: int | None) -> Channel | None:
    """Return a primitive's UV set of this number, or else its first, or None."""
    sets = primitive.channels.get("TEXCOORD", {})
    return sets[set_number] if set_number in sets else primitive.first("TEXCOORD")


def _is_unpainted(colors: Channel) -> bool:
    """Tell whether vertex colours are all white or all black, as in a layer that nobody has touched."""
    rgb = colors.values[:, :3]
    return bool((rgb >= 1).all() or not rgb.any())
