"""Turns an MTL entry's Phong terms, and those of the PBR extension, into one of our materials."""

import math
from dataclasses import replace

from kdrender.checks import LARGEST, Triple
from kdrender.description.material import BLACK, WHITE, Material
from kdrender.load.colors import plain_material
from kdrender.load.formats.obj.entry import MtlEntry
from kdrender.load.formats.obj.maps import MAP_SLOTS, maps_of

_READ = ("kd", "ks", "ke", "kt", "ns", "ni", "d", "tr", "tf", "illum")
_READ_FOR_PBR = ("pr", "pm", "ps", "pc", "pcr", "aniso", "anisor")
_HARMLESS = ("", "ka", "map_ao", "map_aat", "refl", "map_refl", "sharpness", "km")  # a path tracer finds these itself
_KNOWN = {*_READ, *_READ_FOR_PBR, *_HARMLESS, *MAP_SLOTS}
_SIGNS_OF_PBR = ("pr", "pm", "map_pr", "map_pm")

# The numbers of `illum`, the illumination model.
_HIGHLIGHT = 2  # this one and all later ones have a highlight
_MIRRORS = (3, 5)
_TRANSPARENT = 4
_REFRACTING = (6, 7)
_BLENDERS_METALS = (3, 6)  # solid and see-through. It puts their metalness in `Ka`


def material_of(entry: MtlEntry, colored: bool) -> Material:
    """Return an entry's material. `colored` says whether the OBJ has vertex colours, which multiply it."""
    _warn_of_unknown_lines(entry)
    illumination = entry.number("illum", _HIGHLIGHT, most=10)
    is_pbr = any(keyword in entry for keyword in _SIGNS_OF_PBR)
    material = _diffuse_material(entry, colored, has_highlight=is_pbr or illumination >= _HIGHLIGHT)
    specular = _under_map(entry.color("ks", BLACK), "specular_color" in material.maps)
    if entry.habits.is_blender and illumination in _BLENDERS_METALS and not is_pbr:
        metallic = material.metallic or entry.number("ka", 1)
        return replace(material, type="pbr", metallic=metallic)
    if _is_glass(entry, illumination, material.opacity):
        return _as_glass(entry, material)
    if is_pbr:
        return _with_layers(entry, replace(material, type="pbr"))
    if illumination in _MIRRORS and max(specular) > 4 * max(material.color):
        return replace(material, type="pbr", color=specular, metallic=1.0)
    if illumination >= _HIGHLIGHT and any(specular):
        return replace(material, type="pbr", ior=_ior_of(specular))
    return material


def _diffuse_material(entry: MtlEntry, colored: bool, has_highlight: bool) -> Material:
    """Return a diffuse material that has all the terms that every illumination model shares."""
    maps, normal_scale = maps_of(entry, has_highlight)
    has_color_map = "map_kd" in entry or "color" in maps
    color = entry.color("kd", plain_material(colored or has_color_map).color)
    if entry.habits.maps_replace_colors and "color" in maps and "map_kd" in entry:
        color = WHITE

    opacity_from_tr = 1 - entry.number("tr", 0)
    opacity = entry.number("d", opacity_from_tr or 1)  # MeshLab writes Tr 1 for solid things
    if opacity == 0 and "map_d" in entry:  # an old Blender's way of leaving it all to the map
        opacity = 1.0

    roughness_of_same_width = _roughness_of_highlight(entry)
    roughness = entry.number("pr", 1.0 if "roughness" in maps else roughness_of_same_width)
    if "roughness" in maps and "map_pr" not in entry and not entry.habits.is_blender:
        # This map scales the exponent, so its black is wholly rough. Blender alone puts the roughness itself there.
        maps["roughness"] = replace(maps["roughness"], levels=(1, roughness_of_same_width))
    return Material(
        color=_under_map(color, has_color_map),
        metallic=entry.number("pm", 1.0 if "metallic" in maps else 0.0),
        roughness=roughness,
        ior=max(entry.number("ni", 1.5, most=10), 1),
        emission=_under_map(entry.color("ke", BLACK, most=LARGEST), "emission" in maps),
        alpha="blend" if opacity < 1 or "opacity" in maps else "opaque",
        opacity=opacity,
        normal_scale=normal_scale,
        maps=maps,
    )


def _roughness_of_highlight(entry: MtlEntry) -> float:
    """Return the roughness that an entry's Phong exponent stands for."""
    exponent = entry.number("ns", 30, most=1e6)
    if entry.habits.is_blender and entry.number("ni", 1, most=10) > 1:  # before 2.8 it had true exponents, and Ni 1
        return max(1 - math.sqrt(exponent / 1000), 0)
    return float((2 / (exponent + 2)) ** 0.25)


def _under_map(color: Triple, has_map: bool) -> Triple:
    """Return the colour that a map is to multiply. Maya writes black under a texture, and Blender nothing."""
    return WHITE if has_map and not any(color) else color


def _warn_of_unknown_lines(entry: MtlEntry) -> None:
    for keyword, line in entry.lines.items():
        if line.text and keyword not in _KNOWN and not keyword.startswith("#"):
            entry.source.pass_over("keyword", f"{keyword[:30]} of {entry.path.name}", line.number)


def _is_glass(entry: MtlEntry, illumination: float, opacity: float) -> bool:
    """Tell whether an entry is glass. `illum` alone cannot say: Maya writes 4 for all things, and Cinema 4D 7."""
    if illumination not in (_TRANSPARENT, *_REFRACTING):
        return False
    bends_light = entry.number("ni", 1, most=10) > 1
    if illumination == _TRANSPARENT:
        return opacity < 1 and bends_light
    return opacity < 1 or bends_light or entry.number("tr", 0) > 0 or "tf" in entry or "kt" in entry


def _as_glass(entry: MtlEntry, material: Material) -> Material:
    """Return a material as glass. Without `Tf` or `Kt` it has its diffuse colour, unless that is nearly black."""
    return replace(
        material,
        type="glass",
        color=entry.color("tf" if "tf" in entry else "kt", material.color if max(material.color) > 0.1 else WHITE),
        roughness=entry.number("pr", 0),
        alpha="blend" if "opacity" in material.maps else "opaque",
        opacity=1.0,
    )


def _with_layers(entry: MtlEntry, material: Material) -> Material:
    """Return a material with the entry's clearcoat, anisotropy and sheen. Blender writes them all, mostly as 0."""
    if clearcoat := entry.number("pc", 0):
        material = replace(material, clearcoat=clearcoat, clearcoat_roughness=entry.number("pcr", 0))
    if anisotropy := entry.number("aniso", 0):
        material = replace(material, anisotropy=anisotropy, anisotropy_rotation=entry.number("anisor", 0) * math.tau)
    return replace(material, sheen=_under_map(entry.color("ps", BLACK), "sheen" in material.maps))


def _ior_of(specular: Triple) -> float:
    """Return the index of refraction for a specular colour on Blender's scale, where 0.5 is a plastic's 4%."""
    root_of_reflectance = math.sqrt(0.08 * max(specular))
    return (1 + root_of_reflectance) / (1 - root_of_reflectance)
