"""XAML's brushes: a colour, a gradient or an image, which is laid over the box of a mesh's UVs."""

import hashlib
import io
import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

from kdrender.image.tonemap import srgb
from kdrender.load.colors import rgba
from kdrender.load.converting.scene import ImageName
from kdrender.load.parsing.xml import Element, tag_of
from kdrender.load.source import Source

WHITE = (1.0, 1.0, 1.0, 1.0)
GREY = (203 / 255, 203 / 255, 203 / 255, 1.0)  # our default colour
_GRADIENT_TEXELS = 256
_SPREADS = {"Reflect": "mirror", "Repeat": "repeat"}
_TILINGS = {
    "Tile": ("repeat", "repeat"),
    "FlipX": ("mirror", "repeat"),
    "FlipY": ("repeat", "mirror"),
    "FlipXY": ("mirror", "mirror"),
}
_APPLICATION = re.compile(r"^pack://[^/]*/|^.*;component/")  # what comes before the path of a program's own resource

Rgba = tuple[float, ...]  # sRGB and alpha, from 0 to 1


class Pattern(NamedTuple):
    """An image, and how it lies on a mesh."""

    image: ImageName
    transform: NDArray[np.float64]  # 3 x 3, from a mesh's UVs to the image's unit square
    wrap: tuple[str, str] = ("clamp", "clamp")
    has_alpha: bool = False


class Brush(NamedTuple):
    """A colour, which multiplies the pattern if there is one."""

    color: Rgba
    pattern: Pattern | None = None


def listed(element: Element, name: str) -> str:
    """Return a list of numbers with spaces between them. It may be an attribute, or an element of its own."""
    text: str = element.get(name, "")
    for holder in element.iterfind(f"{{*}}{tag_of(element)}.{name}"):
        text = " ".join(holder.itertext())
    return text.replace(",", " ").strip()


def numbers_in(element: Element, name: str, default: str) -> NDArray[np.float64]:
    return np.array((listed(element, name) or default).split(), float)


def color_in(source: Source, element: Element, name: str, default: Rgba) -> Rgba:
    """Return the colour that an element has for a property. One that cannot be read is grey, with a warning."""
    text = element.get(name)
    for holder in element.iterfind(f"{{*}}{tag_of(element)}.{name}/{{*}}*"):
        text = holder.text or tag_of(holder)
    if text is None:
        return default
    try:
        return tuple(level / 255 for level in _color(text.strip()))
    except ValueError:
        source.pass_over("colour", text, element.sourceline)
        return GREY


def _color(text: str) -> list[int]:
    """Return the RGBA bytes of a name, of #rgb with an optional alpha in front, or of linear numbers after sc#."""
    if text.startswith("sc#"):
        numbers = np.array(text[3:].split(","), float).clip(0, 1)
        alpha = numbers[0] if len(numbers) == 4 else 1
        return [round(255 * level) for level in (*srgb(numbers[-3:]), alpha)]
    if text.lower() == "transparent":
        return [255, 255, 255, 0]
    if text.startswith("#") and len(text) in (5, 9):
        digits = len(text) // 4
        text = f"#{text[1 + digits :]}{text[1 : 1 + digits]}"  # CSS has the alpha last
    return list(np.ravel(ImageColor.getcolor(text, "RGBA")).tolist())


def brush_of(source: Source, material: Element, uvs: NDArray[Any], default: Rgba) -> Brush:
    """Return a material's brush, for a mesh with these UVs."""
    element = material.find(f"{{*}}{tag_of(material)}.Brush/{{*}}*")
    if element is None:
        return Brush(color_in(source, material, "Brush", default))
    opacity = min(max(float(element.get("Opacity", 1)), 0), 1)
    if tag_of(element) == "SolidColorBrush":
        *color, alpha = color_in(source, element, "Color", default)
        return Brush((*color, alpha * opacity))
    pattern = _pattern_of(source, element, uvs) if len(uvs) else None
    if pattern is None:
        source.pass_over("brush", tag_of(element), element.sourceline)
        return Brush(default)
    for name in ("Transform", "RelativeTransform", "Viewbox", "GradientOrigin"):
        if _has_unusual(element, name):
            source.pass_over("property", f"{name} of a brush", element.sourceline)
    return Brush((1, 1, 1, opacity), pattern)


def _has_unusual(brush: Element, name: str) -> bool:
    """Tell whether a brush has a property that is not read, with another value than is taken for it."""
    if brush.find(f"{{*}}{tag_of(brush)}.{name}") is not None:
        return True
    return listed(brush, name).split() not in ([], ["Identity"], ["0", "0", "1", "1"], ["0.5", "0.5"])


def _pattern_of(source: Source, brush: Element, uvs: NDArray[Any]) -> Pattern | None:
    """Return the pattern of a gradient or an image, or None for any other brush."""
    tag = tag_of(brush)
    if tag == "ImageBrush":
        pattern = _image(brush)
    elif tag in ("LinearGradientBrush", "RadialGradientBrush"):
        pattern = _gradient(source, brush)
    else:
        return None
    if pattern is None or "Absolute" in (brush.get("ViewportUnits"), brush.get("MappingMode")):
        return pattern
    return pattern._replace(transform=pattern.transform @ _to_unit_square(uvs.min(0), np.ptp(uvs, axis=0)))


def _to_unit_square(corner: NDArray[Any], size: NDArray[Any]) -> NDArray[np.float64]:
    """Return the transform that takes a rectangle to the unit square."""
    scales = 1 / np.where(size != 0, size, 1)
    transform = np.diag([*scales, 1])
    transform[:2, 2] = -corner * scales
    return transform


def _image(brush: Element) -> Pattern | None:
    name = brush.get("ImageSource", "")
    for bitmap in brush.iter("{*}BitmapImage"):
        name = bitmap.get("UriSource", "")
    if not name or name.startswith("{"):  # a program would supply it
        return None
    viewport = numbers_in(brush, "Viewport", "0 0 1 1")
    wrap = _TILINGS.get(brush.get("TileMode"), ("clamp", "clamp"))
    image = ImageName(_APPLICATION.sub("", name))
    return Pattern(image, _to_unit_square(viewport[:2], viewport[2:]), wrap, has_alpha=name.lower().endswith(".png"))


def _gradient(source: Source, brush: Element) -> Pattern | None:
    """Return a gradient as an image: a strip if it is linear, and a square around its ellipse if it is radial."""
    stops = sorted(brush.iter("{*}GradientStop"), key=_offset_of)
    if not stops:
        return None
    centres = (np.arange(_GRADIENT_TEXELS) + 0.5) / _GRADIENT_TEXELS
    wrap = "clamp"
    if tag_of(brush) == "LinearGradientBrush":
        start = numbers_in(brush, "StartPoint", "0 0")
        way = numbers_in(brush, "EndPoint", "1 1") - start
        slope = way / (way @ way or 1)
        transform = np.array([(*slope, -slope @ start), (0, 0, 0.5), (0, 0, 1)])
        offsets = centres[None]
        wrap = _SPREADS.get(brush.get("SpreadMethod"), wrap)
    else:
        radii = np.array([brush.get("RadiusX", 0.5), brush.get("RadiusY", 0.5)], float)
        transform = _to_unit_square(numbers_in(brush, "Center", "0.5 0.5") - radii, 2 * radii)
        offsets = 2 * np.hypot(centres - 0.5, centres[:, None] - 0.5)

    colors = np.array([color_in(source, stop, "Color", WHITE) for stop in stops])
    levels = [np.interp(offsets, list(map(_offset_of, stops)), channel) for channel in colors.T]
    encoded = io.BytesIO()
    Image.fromarray(rgba(np.dstack(levels))).save(encoded, "PNG", compress_level=1)
    data = encoded.getvalue()
    image = ImageName(f"gradient {hashlib.sha256(data).hexdigest()}", data=data)  # images are told apart by name
    return Pattern(image, transform, (wrap, "clamp"), has_alpha=bool(colors[:, 3].min() < 1))


def _offset_of(stop: Element) -> float:
    return float(stop.get("Offset", 0))
