"""The materials that show a slicer's filaments: one for each colour, and textures for triangles that have several."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import linear_from_srgb, triple
from kdrender.description.material import WHITE, Material, TextureRef
from kdrender.load.formats.threemf.paint import atlas_of, painted_filaments, tile_sides
from kdrender.load.formats.threemf.properties import GREY, PLAIN, Color, Properties
from kdrender.load.formats.threemf.slicer import Project
from kdrender.load.geometry import flipped
from kdrender.load.model import Channel, Mesh
from kdrender.load.source import Source

_TEXEL_BYTES = 10  # of memory, while a texture of paint is made


class Filaments:
    """A project's filaments, which are counted from 1. Their materials are added to `properties` as they are used."""

    def __init__(self, source: Source, properties: Properties, project: Project) -> None:
        self._source = source
        self._properties = properties
        self._colors = project.filaments
        self._has_mixtures = project.has_mixtures
        self.material = cache(self._add_filament_material)
        self.flat_material = cache(self._add_flat_material)
        self.ramp_material = cache(self._add_ramp_material)
        self.of_material = {PLAIN: 1}  # the filament that a material stands for

    def color_of(self, filament: int) -> Color | None:
        """Return a filament's colour, if it has any. A slicer prints a filament that it lacks in the first."""
        if 0 < filament <= len(self._colors):
            return self._colors[filament - 1]
        return None if self._is_mixture(filament) else next(iter(self._colors), None)

    def _is_mixture(self, filament: int) -> bool:
        return self._has_mixtures and filament > len(self._colors)

    def _warn_if_mixture(self, filament: int) -> None:
        if self._is_mixture(filament):
            self._source.warn_once("its mixed filaments are plain grey, since it does not give their colours")

    def painted(self, mesh: Mesh, codes: list[str], unpainted: NDArray[Any]) -> Mesh:
        """Return the mesh with its plain triangles in their filaments. Each has a code of paint, which may be empty."""
        filaments = unpainted.copy()
        is_mixed = np.zeros(len(mesh), bool)
        for number, code in enumerate(codes):
            if code:
                shares = painted_filaments(code)
                filaments[number] = next(iter(shares)) or unpainted[number]
                is_mixed[number] = len(shares) > 1
                self._warn_if_mixture(max(shares))
        is_plain = mesh.materials == PLAIN
        materials = np.where(is_plain, self._materials(filaments), mesh.materials)
        mixed = np.flatnonzero(is_mixed & is_plain)
        if not len(mixed):
            return replace(mesh, materials=materials)

        vertices, faces, _ = mesh.positions
        sides = tile_sides(vertices[faces[mixed]], vertices)
        self._source.check_fits(int((sides**2).sum()) * _TEXEL_BYTES)
        palette = np.array([self.color_of(filament) or GREY for filament in range(256)], np.uint8)
        uvs = np.zeros((len(mesh), 3, 2)) if mesh.uvs is None else mesh.uvs.values[mesh.uvs.indices]
        for side in np.unique(sides).tolist():
            atlas = atlas_of(mixed[sides == side], side, codes, unpainted)
            materials[atlas.triangles] = self._add_textured_material(palette[atlas.filaments])
            uvs[atlas.triangles] = atlas.uvs
        corners = np.arange(3 * len(mesh)).reshape(-1, 3)
        return replace(mesh, materials=materials, uvs=Channel(uvs.reshape(-1, 2), corners, flipped))

    def _materials(self, filaments: NDArray[Any]) -> NDArray[np.int32]:
        """Return the number of the material for each of an array of filaments."""
        distinct, places = np.unique(filaments, return_inverse=True)
        return np.array(list(map(self.material, distinct.tolist())), np.int32)[places]

    def _add_filament_material(self, filament: int) -> int:
        self._warn_if_mixture(filament)
        material = self._add_flat_material(self.color_of(filament))
        self.of_material.setdefault(material, filament)
        return material

    def _add_flat_material(self, color: Color | None) -> int:
        """Return the number of a new material in a colour, or `PLAIN` if there is no colour."""
        if not color:
            return PLAIN
        linear = triple(linear_from_srgb(level / 255) for level in color[:3])
        return self._properties.add_material(Material("pbr", linear))

    def _add_ramp_material(self, colors: tuple[Color | None, ...]) -> int:
        """Return the number of a new material whose texture is one column of colours."""
        return self._add_textured_material(np.array([[color or GREY] for color in colors], np.uint8))

    def _add_textured_material(self, texels: NDArray[np.uint8]) -> int:
        height, width, _ = texels.shape
        bitmap = self._source.assets.textures.keep(width, height, [texels])
        color_map = TextureRef(bitmap, wrap=("clamp", "clamp"), nearest=True)
        return self._properties.add_material(Material("pbr", WHITE, maps={"color": color_map}))
