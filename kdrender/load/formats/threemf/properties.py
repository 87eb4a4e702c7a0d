"""The colours and textures that a 3MF gives its triangles' corners.

A property is one colour, or one point in a texture. Properties are listed in groups. A triangle names a group by its
id, and gives an index into that group for each corner.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import linear_from_srgb
from kdrender.description.material import WHITE, Material, TextureRef
from kdrender.description.scene import SceneDescription
from kdrender.image.tonemap import srgb
from kdrender.load.colors import plain_material, rgba
from kdrender.load.formats.threemf.package import Package
from kdrender.load.geometry import flipped
from kdrender.load.model import Channel
from kdrender.load.parsing.words import padded
from kdrender.load.parsing.xml import Element, children_of, tag_of

# The numbers of the two materials that every file has: plain grey, and white under the corners' colours.
PLAIN, COLORED = 0, 1
GREY = (203, 203, 203, 255)  # the plain material's colour, in sRGB
_WRAPS = {"mirror": "mirror", "clamp": "clamp", "none": "clamp"}

Color = tuple[int, ...]  # RGBA bytes, in sRGB


class PropertyGroup(NamedTuple):
    """A group of properties, with a row in its arrays for each, and the material that draws them."""

    colors: NDArray[np.uint8]
    uvs: NDArray[np.float64] | None = None
    material: int = COLORED


class MeshProperties(NamedTuple):
    """The material of each of a mesh's triangles, and the channels that those materials read."""

    materials: NDArray[np.int32]
    colors: Channel | None = None
    uvs: Channel | None = None


def parsed_color(code: str | None) -> Color | None:
    """Return the RGBA bytes of a colour that is written as #RRGGBB or #RRGGBBAA, or None for any other text."""
    try:
        levels = tuple(bytes.fromhex((code or "").strip().removeprefix("#")))
    except ValueError:
        return None
    if len(levels) == 3:
        return (*levels, 255)
    return levels if len(levels) == 4 else None


def _linear(colors: NDArray[Any]) -> NDArray[np.float64]:
    """Return linear RGB for sRGB bytes."""
    levels = colors[..., :3] / 255
    return np.asarray(np.vectorize(linear_from_srgb, [float])(levels))


def _choice_of(owner: Element, triangle: Element) -> tuple[str, str, str, str]:
    """Return the id of a triangle's group, and the index of each corner's property.

    A triangle without p1 takes the property of the object that owns it. One without p2 or p3 has p1 at every corner.
    """
    first, second, third = triangle.get("p1"), triangle.get("p2"), triangle.get("p3")
    if first is None:
        group_id = owner.get("pid") or triangle.get("pid", "")
        index = owner.get("pindex", "0")
        return group_id, index, index, index
    group_id = triangle.get("pid") or owner.get("pid", "")
    if second and third:
        return group_id, first, second, third
    return group_id, first, first, first


class Properties:
    """Reads a package's groups of properties as they are used, and collects their materials in `description`."""

    def __init__(self, package: Package) -> None:
        self._package = package
        self._source = package.source
        self.description = SceneDescription("+Z", [plain_material(colored=False), plain_material(colored=True)])
        self._group = cache(self._read_group)
        self._textured_material = cache(self._add_textured_material)

    def add_material(self, material: Material) -> int:
        """Add a material to the description, and return its number."""
        self.description.materials.append(material)
        return len(self.description.materials) - 1

    def of_mesh(self, part: str, owner: Element, triangles: list[Element]) -> MeshProperties:
        """Return the properties of the triangles of the object `owner`. A triangle that has none is `PLAIN`."""
        count = len(triangles)
        choices = [_choice_of(owner, triangle) for triangle in triangles]
        group_ids = np.array([choice[0] for choice in choices])
        indices = np.array([choice[1:] for choice in choices], np.int64).reshape(-1, 3)

        materials = np.full(count, PLAIN, np.int32)
        colors = np.full((count, 3, 4), 255, np.uint8)
        uvs = None
        for group_id in dict.fromkeys(group_ids.tolist()):
            group = self._group(part, group_id) if group_id else None
            if group is None:
                continue
            in_group = group_ids == group_id
            chosen = indices[in_group]
            if not 0 <= chosen.min() <= chosen.max() < len(group.colors):
                raise self._source.error(f"a triangle has an index out of range for the properties {group_id[:20]}")
            materials[in_group] = group.material
            colors[in_group] = group.colors[chosen]
            if group.uvs is not None:
                if uvs is None:
                    uvs = np.zeros((count, 3, 2))
                uvs[in_group] = group.uvs[chosen]

        if (materials == PLAIN).all():
            return MeshProperties(materials)
        corners = np.arange(3 * count).reshape(-1, 3)
        uv_channel = None if uvs is None else Channel(uvs.reshape(-1, 2), corners, flipped)
        return MeshProperties(materials, Channel(colors.reshape(-1, 4), corners), uv_channel)

    def _read_group(self, part: str, group_id: str) -> PropertyGroup | None:
        """Return a group that triangles name, or None, with a warning, if it cannot be read."""
        element = self._package.resources(part).get(group_id)
        if element is None:
            self._source.warn_once(f"the properties {group_id[:20]} are not defined, so their triangles are plain grey")
            return None
        if any(owner.get("displaypropertiesid") for owner in (element, *children_of(element))):
            self._source.pass_over("attribute", "displaypropertiesid")
        if tag_of(element) == "multiproperties":
            return self._blended_layers(part, element)
        group = self._layer(part, element)
        if group is None:
            return None

        colors = group.colors.copy()
        alphas = group.colors[:, 3]
        if tag_of(element) == "basematerials" and ((alphas > 0) & (alphas < 255)).any():
            colors[alphas == 0, 3] = 255
            return PropertyGroup(colors, material=self.add_material(Material(color=WHITE, alpha="blend")))
        # Any other alpha is for blending layers, and a group that is used alone is the lowest layer, which is opaque.
        colors[:, 3] = 255
        return group._replace(colors=colors)

    def _layer(self, part: str, element: Element) -> PropertyGroup | None:
        """Return a group of any kind that can be a layer, with its alphas, or None if it is not understood."""
        resources = self._package.resources(part)
        tag = tag_of(element)
        if tag in ("basematerials", "colorgroup"):
            return PropertyGroup(self._colors_of(element))
        if tag == "compositematerials" and element.get("matid") in resources:
            return self._composites(element, resources[element.get("matid")])
        if tag == "texture2dgroup" and element.get("texid") in resources:
            uvs = np.array([(entry.get("u"), entry.get("v")) for entry in children_of(element)], float).reshape(-1, 2)
            white = np.full((len(uvs), 4), 255, np.uint8)
            return PropertyGroup(white, uvs, self._textured_material(resources[element.get("texid")]))
        self._source.pass_over("element", tag, element.sourceline)
        return None

    def _colors_of(self, group: Element) -> NDArray[np.uint8]:
        """Return the RGBA bytes of a group of colours or of base materials."""
        colors = [parsed_color(entry.get("displaycolor") or entry.get("color")) for entry in children_of(group)]
        if not all(colors):
            self._source.warn_once("a colour that is not written as #RRGGBB is drawn plain grey")
        return np.array([color or GREY for color in colors], np.uint8).reshape(-1, 4)

    def _composites(self, element: Element, base_materials: Element) -> PropertyGroup:
        """Return a group whose colours are mixtures of base materials."""
        base_colors = self._colors_of(base_materials)
        chosen = [int(index) for index in element.get("matindices", "").split()]
        ingredients = _linear(base_colors[chosen])
        rows = [padded(entry.get("values", "").split(), len(chosen), 0) for entry in children_of(element)]
        shares = np.nan_to_num(np.array(rows, float)).clip(0, 1).reshape(-1, len(chosen))
        shares += 1e-9  # so that shares that are all zero count as equal
        return PropertyGroup(rgba(srgb(shares @ ingredients / shares.sum(1, keepdims=True))))

    def _add_textured_material(self, texture: Element) -> int:
        """Return the number of a new material that has this texture, or `COLORED` if its image is lost."""
        path = texture.get("path", "")
        if path not in self._package:
            self._source.warn_once(f"the texture {path[:80]} is missing from the archive; export it again")
            return COLORED
        bitmap = self._source.assets.bitmap(path, data=lambda: self._package.read(path, 1))
        if not bitmap:
            return COLORED
        wrap = _WRAPS.get(texture.get("tilestyleu"), "repeat"), _WRAPS.get(texture.get("tilestylev"), "repeat")
        color_map = TextureRef(bitmap, wrap=wrap, nearest=texture.get("filter") == "nearest")
        return self.add_material(Material(color=WHITE, maps={"color": color_map}))

    def _blended_layers(self, part: str, element: Element) -> PropertyGroup:
        """Return the group of a `multiproperties` element, which lays properties of other groups over each other.

        Colours are blended exactly. A material has one texture, so only the topmost is kept, and the blended colour
        multiplies it.
        """
        group_ids = element.get("pids", "").split()
        methods = padded(["mix", *element.get("blendmethods", "").split()], len(group_ids), "mix")
        rows = [padded(entry.get("pindices", "").split(), len(group_ids), 0) for entry in children_of(element)]
        indices = np.array(rows, np.int64).reshape(-1, len(group_ids))

        colors = np.ones((len(indices), 3))
        uvs = None
        material = COLORED
        for level, group_id in enumerate(group_ids):
            resource = self._package.resources(part).get(group_id)
            layer = None if resource is None else self._layer(part, resource)
            if layer is None:
                continue
            chosen = indices[:, level]
            self._source.check_indices(chosen, len(layer.colors))
            layer_colors = layer.colors[chosen]
            mixes = methods[level] != "multiply"
            if mixes:
                opacity = layer_colors[:, 3:] / 255 if level > 0 else 1
                colors = colors + (_linear(layer_colors) - colors) * opacity
            else:
                colors = colors * _linear(layer_colors)

            is_texture = layer.uvs is not None
            is_see_through_texture = is_texture and level > 0 and mixes and self._has_alpha(layer.material)
            covers_a_texture = uvs is not None and (is_texture or mixes)
            if is_see_through_texture or covers_a_texture:
                self._source.warn_once(
                    "its multiproperties blend a texture with other layers, which is only roughly drawn"
                )
            if layer.uvs is not None:
                uvs = layer.uvs[chosen]
                material = layer.material
        return PropertyGroup(rgba(srgb(colors)), uvs, material)

    def _has_alpha(self, material: int) -> bool:
        """Tell whether a material's texture has a pixel that is not opaque."""
        images = (texture.bitmap.pixels for texture in self.description.materials[material].maps.values())
        return any(pixels is not None and pixels[..., 3].min() < 255 for pixels in images)
