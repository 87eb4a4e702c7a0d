"""A glTF's materials, lights and cameras."""

import math
from dataclasses import replace
from typing import Any

from kdrender.checks import LARGEST, Triple, one_of, triple
from kdrender.description.light import Light
from kdrender.description.material import BLACK, RGB, WHITE, Bitmap, Material, TextureRef
from kdrender.description.scene import FileCamera
from kdrender.load.formats.gltf.accessors import Document, embedded, extension
from kdrender.load.source import Source

_WRAPS = {33071: "clamp", 33648: "mirror"}
_NEAREST = 9728


def _share(value: Any, most: float = 1) -> float:
    return min(max(float(value), 0), most)


def _color(values: Any, scale: float = 1) -> Triple:
    return triple(_share(value) * _share(scale, LARGEST) for value in values[:3])


def material_of(source: Source, document: Document, given: dict[str, Any]) -> tuple[Material, list[int]]:
    """Also returns which of the file's UV sets are the material's first and second."""
    pbr, sets = given.get("pbrMetallicRoughness", {}), list[int]()
    alpha, base = given.get("alphaMode", "OPAQUE").lower(), pbr.get("baseColorFactor", [1, 1, 1, 1])
    wanted = {
        "color": (pbr.get("baseColorTexture"), RGB),
        "opacity": (alpha != "opaque" and pbr.get("baseColorTexture"), 3),
        "metallic": (pbr.get("metallicRoughnessTexture"), 2),
        "roughness": (pbr.get("metallicRoughnessTexture"), 1),
        "emission": (given.get("emissiveTexture"), RGB),
        "normal": (given.get("normalTexture"), RGB),
    }
    maps = {
        name: use
        for name, (info, channel) in wanted.items()
        if info and (use := _map(source, document, info, channel, sets))
    }
    strength = extension(given, "KHR_materials_emissive_strength").get("emissiveStrength", 1)
    lost_its_glow = "emissiveTexture" in given and "emission" not in maps  # mostly black, so white would be far off
    material = Material(
        type=_type(source, given),
        color=_color(base),
        metallic=_share(pbr.get("metallicFactor", 1)),
        roughness=_share(pbr.get("roughnessFactor", 1)),
        ior=max(_share(extension(given, "KHR_materials_ior").get("ior", 1.5) or 1e3, 1e3), 1),
        emission=BLACK if lost_its_glow else _color(given.get("emissiveFactor", BLACK), strength),
        both_sides=bool(given.get("doubleSided")),
        alpha=one_of("opaque", "mask", "blend")(alpha),
        opacity=1.0 if alpha == "opaque" else _share([*base, 1][3]),
        cutoff=_share(given.get("alphaCutoff", 0.5), 2),
        normal_scale=float(given.get("normalTexture", {}).get("scale", 1)),
        maps=maps,
    )
    return replace(material, emission=BLACK) if material.type == "unlit" else material, sets or [0]


def _type(source: Source, given: dict[str, Any]) -> str:
    if "KHR_materials_unlit" in given.get("extensions", {}):
        return "unlit"
    transmission, volume = extension(given, "KHR_materials_transmission"), extension(given, "KHR_materials_volume")
    pbr = given.get("pbrMetallicRoughness", {})
    metallic = 0 if "metallicRoughnessTexture" in pbr else pbr.get("metallicFactor", 1)
    share = transmission.get("transmissionFactor", 0) * (1 - metallic)
    if 0.1 < share < 0.9 or (share and "transmissionTexture" in transmission):
        source.warn_once(
            "a material with partial KHR_materials_transmission is drawn wholly clear, or wholly solid below 0.5"
        )
    if share >= 0.5 and min(volume.get("attenuationColor", WHITE)) < 1 and "attenuationDistance" in volume:
        source.warn_once("the attenuation of KHR_materials_volume is ignored, so thick glass looks too clear")
    return "pbr" if share < 0.5 else "glass" if volume.get("thicknessFactor") else "thin_glass"


def _map(source: Source, document: Document, info: dict[str, Any], channel: int, sets: list[int]) -> TextureRef | None:
    texture, placing = document.item("textures", info["index"]), extension(info, "KHR_texture_transform")
    index = extension(texture, "EXT_texture_webp").get("source", texture.get("source"))
    if index is None or not (bitmap := _bitmap(source, document, index)):
        return None
    if (uv_set := placing.get("texCoord", info.get("texCoord", 0))) not in sets:
        if len(sets) == 2:
            source.warn_once("a texture on a material's third UV set is left out")
            return None
        sets.append(uv_set)
    sampler = document.item("samplers", texture["sampler"]) if "sampler" in texture else {}
    (left, top), (across, down) = placing.get("offset", (0, 0)), placing.get("scale", (1, 1))
    turn = placing.get("rotation", 0)
    cosine, sine = math.cos(turn), math.sin(turn)
    transform = cosine * across, sine * down, float(left), -sine * across, cosine * down, float(top)
    wrap = _WRAPS.get(sampler.get("wrapS", 0), "repeat"), _WRAPS.get(sampler.get("wrapT", 0), "repeat")
    return TextureRef(bitmap, channel, sets.index(uv_set), transform, wrap, sampler.get("magFilter") == _NEAREST)


def _bitmap(source: Source, document: Document, index: int) -> Bitmap | None:
    image = document.item("images", index)
    if not image.get("uri", "data:").startswith("data:"):
        return source.assets.bitmap(image["uri"])
    name = f"{image.get('name', 'image')} (number {index})"
    return source.assets.bitmap(
        name, data=lambda: embedded(image["uri"]) if "uri" in image else bytes(document.view(image["bufferView"]))
    )


def light_of(given: dict[str, Any]) -> Light:
    """At the origin, shining down -Z. Candelas and lux are taken as they are."""
    kind, cone = {"directional": "sun", "point": "point", "spot": "spot"}[given["type"]], given.get("spot", {})
    light = Light(kind, _color(given.get("color", WHITE), given.get("intensity", 1)), direction=(0.0, 0.0, -1.0))
    outer, inner = math.degrees(cone.get("outerConeAngle", math.pi / 4)), math.degrees(cone.get("innerConeAngle", 0))
    return replace(light, angle=outer, inner_angle=inner) if kind == "spot" else light


def camera_of(given: dict[str, Any], name: str) -> FileCamera:
    camera = FileCamera(str(given.get("name") or name), (0.0, 0.0, 0.0), ahead=(0.0, 0.0, -1.0), upward=(0.0, 1.0, 0.0))
    if lens := given.get("orthographic"):
        return replace(camera, ortho=2 * abs(lens["ymag"]), aspect=abs(lens["xmag"] / (lens["ymag"] or 1)))
    lens = given.get("perspective", {})
    return replace(camera, fov=_share(math.degrees(lens.get("yfov", 0)), 179), aspect=lens.get("aspectRatio"))
