"""Reads a material's colour, emission, relief and transparency from COLLADA's common profile.

A fault here costs a material, and never a mesh.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kdrender.checks import LARGEST, Triple, linear_from_srgb, triple
from kdrender.description.material import BLACK, WHITE, Bitmap, Material, TextureRef
from kdrender.load.colors import plain_material
from kdrender.load.formats.dae.document import ColladaDocument, root_of
from kdrender.load.formats.dae.opacity import Transparency, with_cut_outs
from kdrender.load.parsing.bumps import as_normal_map
from kdrender.load.parsing.data_uri import embedded
from kdrender.load.parsing.xml import Element, children_of, tag_of

_SHADERS = ("constant", "lambert", "phong", "blinn")
_WRAPS = {"MIRROR": "mirror", "CLAMP": "clamp", "BORDER": "clamp", "NONE": "clamp", "MIRROR_ONCE": "mirror"}


class EffectMaterial(NamedTuple):
    """A material, and the names by which its effect knows its first and second UV sets."""

    material: Material
    texcoords: list[str]


class Effect:
    """The effect that a `material` element instantiates, with the parameters that the material sets."""

    def __init__(self, document: ColladaDocument, material: Element) -> None:
        self._document = document
        self._source = document.source
        self._texcoords: list[str] = []
        self._parameters: dict[str, Element] = {}
        self._shader: Element = None
        self._bump: Element = None
        tool = root_of(material).findtext("{*}asset/{*}contributor/{*}authoring_tool") or ""
        self._is_from_sketchup = "sketchup" in tool.lower()

        instance = material.find("{*}instance_effect")
        effect = None if instance is None else document.target("effect", instance)
        if effect is None:
            return
        for parameter in effect.iter("{*}newparam"):
            self._parameters[parameter.get("sid")] = parameter
        for parameter in instance.iterfind("{*}setparam"):
            self._parameters[parameter.get("ref")] = parameter

        candidates = effect.iterfind("{*}profile_COMMON/{*}technique/*")
        self._shader = next((shader for shader in candidates if tag_of(shader) in _SHADERS), None)
        if self._shader is None:
            for profile in effect.xpath("*[starts-with(local-name(), 'profile_')]"):
                self._source.pass_over("element", tag_of(profile), profile.sourceline)
        self._bump = effect.find(".//{*}bump/{*}texture")  # which exporters put among their extra elements

    def read(self, colored: bool) -> EffectMaterial:
        """Return the effect's material. If the mesh is `colored`, its vertex colours replace the effect's colour."""
        if self._shader is not None and tag_of(self._shader) == "constant":
            is_an_edge = self._is_from_sketchup and self._input("emission") is None  # whose colour it puts elsewhere
            material = replace(self._painted("transparent" if is_an_edge else "emission", colored), type="unlit")
        else:
            material = self._painted("diffuse", colored)
            material = self._with_bump(self._with_emission(material))
        return EffectMaterial(self._with_alpha(material), self._texcoords)

    def _painted(self, name: str, colored: bool) -> Material:
        """Return a material whose base colour is the shader's input of this name."""
        if self._has_texture(name):
            texture = self._texture(self._input(name))
            return Material(color=WHITE, maps={"color": texture} if texture else {})
        color = self._color(name, most=1)
        if color and not colored:
            return Material(color=color)
        return plain_material(colored)

    def _with_emission(self, material: Material) -> Material:
        if not self._has_texture("emission"):
            return replace(material, emission=self._color("emission", most=LARGEST) or BLACK)
        if texture := self._texture(self._input("emission")):
            return replace(material, emission=WHITE, maps=material.maps | {"emission": texture})
        return material

    def _with_bump(self, material: Material) -> Material:
        texture = None if self._bump is None else self._texture(self._bump)
        if not texture:
            return material
        normals, _ = as_normal_map(texture.bitmap, 1, self._source.assets.textures)
        return replace(material, maps=material.maps | {"normal": replace(texture, bitmap=normals)})

    def _with_alpha(self, material: Material) -> Material:
        """Return the material with the opacity that the inputs `transparent` and `transparency` give it."""
        if self._is_from_sketchup:  # which always heeds an image's alpha, and does not say so
            material = with_cut_outs(material)
        numbers = self._numbers(self._input("transparency"), 1)
        scale = min(numbers[0], 1) if numbers else 1
        if scale == 0:  # older exporters write that for an opaque surface, whatever the mode
            return material
        transparent = None if self._shader is None else self._shader.find("{*}transparent")
        # SketchUp meant the scale for the transparency for as long as it named no mode.
        usual_mode = "A_ZERO" if self._is_from_sketchup and numbers else "A_ONE"
        transparency = Transparency(usual_mode if transparent is None else transparent.get("opaque", usual_mode), scale)
        if not self._has_texture("transparent"):
            return transparency.with_color(material, self._numbers(self._input("transparent"), 3) or list(WHITE))
        texture = self._texture(self._input("transparent"))
        return transparency.with_texture(material, texture) if texture else material

    def _input(self, name: str) -> Element:
        """Return the colour, number or texture element that the shader has for an input, or None."""
        value = None if self._shader is None else self._shader.find(f"{{*}}{name}/*")
        if value is None or tag_of(value) != "param":
            return value
        parameter = self._parameters.get(value.get("ref"))
        children = [] if parameter is None else children_of(parameter)
        return children[-1] if children else None  # annotations and a semantic come before the value

    def _has_texture(self, name: str) -> bool:
        value = self._input(name)
        return value is not None and tag_of(value) == "texture"

    def _numbers(self, value: Element, least: int) -> list[float] | None:
        """Return an input's numbers, of which it must have at least so many, or None if it does not."""
        if value is None or tag_of(value) == "texture":
            return None
        try:
            # They are parted by spaces, so a comma can only be a decimal one.
            numbers = np.array((value.text or "").replace(",", ".").split(), float)
        except ValueError:
            numbers = np.empty(0)
        if len(numbers) >= least and np.isfinite(numbers).all():
            return list(numbers.clip(0, LARGEST).tolist())
        self._source.warn_once(f"the {tag_of(value)} on line {value.sourceline} is ignored, since it lacks its numbers")
        return None

    def _color(self, name: str, most: float) -> Triple | None:
        numbers = self._numbers(self._input(name), 3)
        if not numbers:
            return None
        if self._is_from_sketchup:  # whose colours are those on the screen
            return triple(linear_from_srgb(min(level, 1)) for level in numbers[:3])
        return triple(min(level, most) for level in numbers[:3])

    def _texture(self, texture: Element) -> TextureRef | None:
        """Return what a `texture` element describes, or None if its image is lost."""
        parameter = self._parameters.get(texture.get("texture"))
        sampler = None if parameter is None else parameter.find("{*}sampler2D")
        bitmap = self._bitmap(texture, sampler)
        if not bitmap:
            return None

        def setting(tag: str) -> str:
            return "" if sampler is None else (sampler.findtext(f"{{*}}{tag}") or "").strip()

        return TextureRef(
            bitmap,
            uv_set=self._uv_set(texture.get("texcoord", "")),
            transform=self._uv_transform(texture),
            wrap=(_WRAPS.get(setting("wrap_s"), "repeat"), _WRAPS.get(setting("wrap_t"), "repeat")),
            nearest=setting("magfilter") == "NEAREST",
        )

    def _uv_set(self, texcoord: str) -> int:
        """Return 0 for the first name of a UV set that is met, and 1 for any other, since a material has only two."""
        if texcoord not in self._texcoords and len(self._texcoords) < 2:
            self._texcoords.append(texcoord)
        return 0 if texcoord == self._texcoords[0] else 1

    def _uv_transform(self, texture: Element) -> tuple[float, float, float, float, float, float]:
        """Return a texture's transform from Maya's extra elements, which other exporters write too."""

        def number(tag: str, default: float) -> float:
            text = texture.findtext(f".//{{*}}{tag}") or str(default)
            try:
                value = float(text.replace(",", "."))
            except ValueError:
                return default
            return float(np.nan_to_num(value))

        if number("rotateUV", 0):
            self._source.pass_over("element", "rotateUV", texture.sourceline)
        repeat_u, repeat_v = number("repeatU", 1), number("repeatV", 1)
        offset_u, offset_v = number("offsetU", 0), number("offsetV", 0)
        return repeat_u, 0, offset_u, 0, repeat_v, 1 - repeat_v - offset_v  # COLLADA's v runs up, and ours down

    def _image_name(self, texture: Element, sampler: Element) -> str | None:
        """Return the id or the URL of a texture's image."""
        name: str | None
        if sampler is None:  # some exporters name the image outright
            name = texture.get("texture")
        elif (instance := sampler.find("{*}instance_image")) is not None:  # version 1.5
            name = instance.get("url")
        else:  # version 1.4 goes by way of a surface
            name = (sampler.findtext("{*}source") or "").strip()
            if name in self._parameters:
                name = self._parameters[name].findtext("{*}surface/{*}init_from")
        return name

    def _bitmap(self, texture: Element, sampler: Element) -> Bitmap | None:
        """Return a texture's image, from a file or from the document itself, or None if it is lost."""
        image = self._document.find("image", self._image_name(texture, sampler), texture)
        if image is None:
            line = self._document.line_of(texture)
            self._source.warn_once(f"the texture on {line} is left out, since its image is not defined")
            return None
        assets = self._source.assets
        if digits := image.findtext("{*}data") or image.findtext("{*}init_from/{*}hex"):
            return assets.bitmap(image.get("id"), data=lambda: bytes.fromhex(digits))
        path = (image.findtext("{*}init_from/{*}ref") or image.findtext("{*}init_from") or "").strip()
        if path.startswith("data:"):
            return assets.bitmap(image.get("id"), data=lambda: embedded(path))
        return assets.bitmap(path or image.get("id"), self._document.path_of(image))
