"""Reads the texture maps of an MTL entry, with their options."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.checks import LARGEST
from kdrender.description.material import ALPHA, BLUE, GREEN, RED, RGB, TEXTURE_SLOTS, TextureRef
from kdrender.load.formats.obj.entry import NUMBER, MtlEntry
from kdrender.load.parsing.bumps import as_normal_map

# The slot of a material that each keyword fills. Of several keywords for one slot, the first here wins.
MAP_SLOTS = {
    "map_kd": "color",
    "map_ka": "color",
    "map_d": "opacity",
    "map_pm": "metallic",
    "map_pr": "roughness",
    "map_ns": "roughness",
    "map_ks": "specular_color",
    "map_ps": "sheen",
    "map_ke": "emission",
    **dict.fromkeys(("norm", "map_kn", "map_bump", "bump", "disp", "map_disp"), "normal"),
}
_WITHOUT_PREFIX = ("norm", "bump", "disp", "decal", "refl")  # the keywords of all other maps start with map_
_OF_HIGHLIGHTS = ("map_ks", "map_ns")
_OF_NORMALS = ("norm", "map_kn")  # the others for that slot may hold heights
_NUMERIC_OPTION = re.compile(rf"-(s|o|t|mm|bm|boost|texres)((?:\s+{NUMBER}(?=\s))+)\s+")
_WORD_OPTION = re.compile(r"-(blendu|blendv|cc|clamp|imfchan|type)\s+(\S+)\s+")
_TRAILING_BUMP_OPTION = re.compile(r"\s(-bm\s+\S+)\s*$")
_CHANNELS = {"r": RED, "g": GREEN, "b": BLUE, "m": ALPHA}  # by the word after -imfchan
_STRONGEST_BUMP = 1e3

Options = dict[str, list[str]]  # the words after each option, by its name without the dash


class MtlMaps(NamedTuple):
    """An entry's textures by slot, and the strength of its normal map."""

    by_slot: dict[str, TextureRef]
    normal_scale: float


def maps_of(entry: MtlEntry, has_highlight: bool) -> MtlMaps:
    """Return those of an entry's maps that its illumination model uses, and whose images can be read."""
    textures = {}
    normal_scale = 1.0
    for keyword, slot in MAP_SLOTS.items():
        if keyword not in entry or slot in textures or (keyword in _OF_HIGHLIGHTS and not has_highlight):
            continue
        options, file = _options_and_file(entry.lines[keyword].text)
        bitmap = entry.source.assets.bitmap(file, entry.path) if file else None
        if bitmap is None or bitmap.pixels is None:
            continue
        channel = _channel(slot, options, bitmap.pixels)
        if slot == "normal":
            normal_scale = min(max(float(options.get("bm", [1])[0]), -_STRONGEST_BUMP), _STRONGEST_BUMP)
            if keyword not in _OF_NORMALS:
                bitmap, normal_scale = as_normal_map(bitmap, normal_scale, entry.source.assets.textures)
        _warn_of_unused_options(entry, keyword, options)
        wrap = "clamp" if options.get("clamp") == ["on"] else "repeat"
        textures[slot] = TextureRef(
            bitmap, channel, transform=_uv_transform(options), wrap=(wrap, wrap), levels=_levels(slot, options)
        )
    return MtlMaps(textures, normal_scale)


def files_named_by(entry: MtlEntry) -> list[str]:
    """Return the names of all an entry's maps, also of those that are not drawn."""
    keywords = [keyword for keyword in entry.lines if keyword in _WITHOUT_PREFIX or keyword.startswith("map_")]
    return [_options_and_file(entry.lines[keyword].text)[1] for keyword in keywords]


def _options_and_file(text: str) -> tuple[Options, str]:
    """Split what follows a map's keyword into its options and the name of its image, which may have spaces."""
    text = text.partition(" #")[0]
    if trailing := _TRAILING_BUMP_OPTION.search(text):  # some exporters write this one after the name
        text = f"{trailing[1]} {text[: trailing.start()]}"
    options = {}
    while option := _NUMERIC_OPTION.match(text) or _WORD_OPTION.match(text):
        options[option[1]] = option[2].split()
        text = text[option.end() :]
    return options, text.strip()


def _two_numbers(options: Options, name: str, defaults: tuple[float, float]) -> tuple[float, float]:
    """Return an option's first two numbers, with a default for each that is missing."""
    words = options.get(name, [])
    first = words[0] if words else defaults[0]
    second = words[1] if len(words) > 1 else defaults[1]
    return float(first), float(second)


def _channel(slot: str, options: Options, pixels: NDArray[np.uint8]) -> int:
    """Return the channel of an image that a slot reads."""
    if slot == "normal" or TEXTURE_SLOTS[slot].is_color:
        return RGB
    if "imfchan" in options:
        return _CHANNELS.get(options["imfchan"][0], RED)
    if slot == "opacity" and pixels[..., 3].min() < 255:
        return ALPHA
    return RED


def _uv_transform(options: Options) -> tuple[float, float, float, float, float, float]:
    scale_u, scale_v = _two_numbers(options, "s", (1, 1))
    offset_u, offset_v = _two_numbers(options, "o", (0, 0))
    return scale_u, 0, offset_u, 0, scale_v, 1 - scale_v - offset_v  # an OBJ's v runs up, and ours down


def _levels(slot: str, options: Options) -> tuple[float, float]:
    """Return the values that an image's black and white stand for."""
    if slot == "normal":
        return 0, 1
    base, gain = _two_numbers(options, "mm", (0, 1))
    most = LARGEST if slot == "emission" else 1
    return min(max(base, 0), most), min(max(base + gain, 0), most)


def _warn_of_unused_options(entry: MtlEntry, keyword: str, options: Options) -> None:
    """Warn of turbulence and of a type of projection, unless they are all zeros."""
    for name in ("t", "type"):
        if any(word.strip("0.") for word in options.get(name, ())):
            entry.source.pass_over("option", f"-{name} of {entry.path.name}", entry.lines[keyword].number)
