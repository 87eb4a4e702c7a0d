"""XAML's materials, which are layers of diffuse, glowing and shiny paint, as one material of ours."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import linear_from_srgb, triple
from kdrender.description.material import ALPHA, Bitmap, Material, TextureRef
from kdrender.load.colors import plain_material, rgba
from kdrender.load.converting.scene import ImageName
from kdrender.load.formats.general.xaml_brushes import GREY, WHITE, Brush, Pattern, brush_of, color_in
from kdrender.load.parsing.xml import Element, tag_of
from kdrender.load.source import Source

_NO_PAINT = (0.0, 0.0, 0.0, 0.0)
_SPECULAR_POWER = 40  # WPF's default


def _hex_of(color: Any) -> str:
    return "#" + rgba(np.array(color))[:3].tobytes().hex()


class Look(NamedTuple):
    """A side's colour as #rrggbb, and the material that multiplies it."""

    color: str = _hex_of(GREY)
    material: Material = plain_material(colored=True)


class XamlMaterials:
    """Reads the materials of one file, and collects the images that they name."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.images: dict[ImageName, Bitmap] = {}  # each with the empty bitmap that stands for it

    def look_of(self, model: Element, side: str, uvs: NDArray[Any]) -> Look | None:
        """Return the look of a model's `Material` or `BackMaterial`, or None if it has no paint there."""
        if side in model.attrib:  # a binding, or a resource from another file
            self._source.pass_over("material", model.get(side), model.sourceline)
        layers = list(model.iterfind(f"{{*}}GeometryModel3D.{side}//{{*}}*"))
        diffuse = self._paint(layers, "DiffuseMaterial", uvs)
        glow = self._paint(layers, "EmissiveMaterial", uvs)
        if not diffuse and not glow:
            return None

        diffuse = diffuse or Brush((0, 0, 0, 1))
        material = self._diffuse_material(diffuse)
        if glow:
            material = self._with_glow(material, glow)
        if self._paint(layers, "SpecularMaterial", uvs):
            shiny = [layer for layer in layers if tag_of(layer) == "SpecularMaterial"]
            power = max(float(shiny[-1].get("SpecularPower", _SPECULAR_POWER)), 0)
            roughness_of_same_width = (2 / (power + 2)) ** 0.25
            material = replace(material, type="pbr", roughness=roughness_of_same_width)
        return Look(_hex_of(diffuse.color), material)

    def _paint(self, layers: list[Element], tag: str, uvs: NDArray[Any]) -> Brush | None:
        """Return what the layers of one kind come to, or None. Exporters write a black glow or highlight for none."""
        is_diffuse = tag == "DiffuseMaterial"
        paint = None
        for layer in layers:
            if tag_of(layer) != tag:
                continue
            brush = brush_of(self._source, layer, uvs, GREY if is_diffuse else _NO_PAINT)
            tint = color_in(self._source, layer, "Color", WHITE)
            brush = brush._replace(color=tuple(np.multiply(brush.color, tint).tolist()))
            if is_diffuse or (any(brush.color[:3]) and brush.color[ALPHA]):
                paint = self._laid_over(paint, brush, layer)
        return paint

    def _laid_over(self, below: Brush | None, above: Brush, layer: Element) -> Brush:
        """Return one brush over another. Only plain colours can be blended, so a pattern hides all that is plain."""
        if below is None or (above.color[ALPHA] == 1 and not (above.pattern and above.pattern.has_alpha)):
            return above
        if below.pattern or above.pattern:
            self._source.pass_over("blend with the layer", tag_of(layer), layer.sourceline)
            pattern = above.pattern or below.pattern
            colored = above if above.pattern else below
            return Brush((*colored.color[:3], below.color[ALPHA]), pattern and pattern._replace(has_alpha=False))
        weights = np.array([below.color[ALPHA] * (1 - above.color[ALPHA]), above.color[ALPHA]])
        color = weights @ [below.color[:3], above.color[:3]] / (weights.sum() or 1)
        return Brush((*color.tolist(), float(weights.sum())))

    def _diffuse_material(self, paint: Brush) -> Material:
        maps = {}
        if paint.pattern:
            maps["color"] = self._texture(paint.pattern)
            if paint.pattern.has_alpha:
                maps["opacity"] = replace(maps["color"], channel=ALPHA)
        opacity = paint.color[ALPHA]
        alpha = "blend" if opacity < 1 or "opacity" in maps else "opaque"
        return replace(plain_material(colored=True), alpha=alpha, opacity=opacity, maps=maps)

    def _with_glow(self, material: Material, glow: Brush) -> Material:
        emission = triple(linear_from_srgb(level) * glow.color[ALPHA] for level in glow.color[:3])
        maps = material.maps | ({"emission": self._texture(glow.pattern)} if glow.pattern else {})
        return replace(material, emission=emission, both_sides=True, maps=maps)

    def _texture(self, pattern: Pattern) -> TextureRef:
        a, b, c, d, e, f = np.nan_to_num(pattern.transform[:2]).ravel().tolist()
        bitmap = self.images.setdefault(pattern.image, Bitmap(0, 0))
        return TextureRef(bitmap, transform=(a, b, c, d, e, f), wrap=pattern.wrap)
