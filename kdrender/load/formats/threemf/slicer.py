"""What a slicer's project says beside its meshes: which volumes are printed, in which filament, and on which plate.

Bambu Studio and OrcaSlicer share one layout, and PrusaSlicer has another.
"""

import io
import json
import re
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kdrender.load.formats.threemf.package import Package
from kdrender.load.formats.threemf.properties import parsed_color
from kdrender.load.parsing.xml import Element, parse_xml
from kdrender.text import decoded

_BAMBU_MODEL = "Metadata/model_settings.config"
_BAMBU_SETTINGS = "Metadata/project_settings.config"
_PRUSA_MODEL = "Metadata/Slic3r_PE_model.config"
_PRUSA_SETTINGS = "Metadata/Slic3r_PE.config"
_PREFIX_OF_A_TAG = re.compile(rb"(</?)\w+:")
_GROWTH = 30  # bytes of memory for each byte of settings
_USUAL_LAYER_HEIGHT = 0.2  # in millimetres


class Volume(NamedTuple):
    """A piece of an object that has settings of its own. Modifiers and negative volumes are not printed."""

    is_printed: bool
    filament: int  # counted from 1
    component: str | None = None  # Bambu's volume is a component of the object, and this is its id
    triangles: range | None = None  # Prusa's is some triangles of the object's mesh
    is_negative: bool = False  # it is cut out of the object's printed volumes
    recolors: bool = False  # it is a modifier that gives its filament to what it overlaps
    name: str | None = None


class ProjectObject(NamedTuple):
    """The settings that a project has for one object."""

    name: str | None = None
    filament: int = 1
    volumes: tuple[Volume, ...] = ()


class Project:
    """The slicer's project in a package. That of a plain 3MF is empty."""

    def __init__(self, package: Package) -> None:
        self.objects: dict[str, ProjectObject] = {}  # by their ids
        # A plate lists its build items. Each is an object's id, and a number that counts that object's items from 0.
        self.plates: list[set[tuple[str, int]]] = []
        for part in (_PRUSA_MODEL, _BAMBU_MODEL):
            if part in package:
                self._read_model_settings(_model_settings(package, part))

        settings = _bambu_settings(package) or _prusa_settings(package)
        # An extruder's own colour takes the place of its filament's, but only in PrusaSlicer.
        codes = zip_longest(settings.get("extruder_colour", ()), settings.get("filament_colour", ()), fillvalue="")
        self.filaments = [parsed_color(extruder or filament) for extruder, filament in codes]  # each one's colour
        self.has_mixtures = any(settings.get("mixed_filament_definitions", ()))  # as filaments past those
        self.layer_height = next(iter(_numbers(settings, "layer_height")), _USUAL_LAYER_HEIGHT)
        self._bed_corners = _numbers(settings, "bed_shape")  # PrusaSlicer's, as x and y in turn

    def plate_of(self, item: tuple[str, int], place: NDArray[np.float64]) -> int | None:
        """Return the number of the plate that has a build item, whose origin is at `place`.

        PrusaSlicer lists none. Its further beds lie beyond the first along x and y, and they give None.
        """
        if self.plates:
            return next((number for number, plate in enumerate(self.plates, 1) if item in plate), None)
        ends = [max(self._bed_corners[axis::2], default=np.inf) for axis in range(2)]
        return 1 if (place[:2] <= ends).all() else None

    def _read_model_settings(self, root: Element) -> None:
        for element in root.iterfind("{*}object"):
            self.objects[element.get("id")] = _project_object(element)
        for plate in root.iterfind("{*}plate"):
            items = map(_settings, plate.iterfind("{*}model_instance"))
            self.plates.append({(item["object_id"], int(item.get("instance_id", 0))) for item in items})


def _model_settings(package: Package, part: str) -> Element:
    """Return the root of a slicer's settings. PrusaSlicer gives texts and shapes a prefix that it never declares."""
    text = _PREFIX_OF_A_TAG.sub(rb"\1", package.read(part, _GROWTH))
    package.source.check_xml_fits([text], _GROWTH)
    return parse_xml(package.source, io.BytesIO(text), part)


def _settings(element: Element) -> dict[str, str]:
    """Return the keys and values of an element's `metadata` children."""
    return {entry.get("key"): entry.get("value", "") for entry in element.iterfind("{*}metadata")}


def _filament(settings: dict[str, str], inherited: int) -> int:
    """Return the filament that some settings choose. Without a number, or with 0, it is the inherited one."""
    number = settings.get("extruder", "")
    if number.isdecimal() and int(number) > 0:
        return int(number)
    return inherited


def _project_object(element: Element) -> ProjectObject:
    settings = _settings(element)
    filament = _filament(settings, 1)
    volumes = [_bambu_volume(part, filament) for part in element.iterfind("{*}part")]
    volumes += [_prusa_volume(volume, filament) for volume in element.iterfind("{*}volume")]
    return ProjectObject(settings.get("name"), filament, tuple(volumes))


def _bambu_volume(element: Element, object_filament: int) -> Volume:
    kind = element.get("subtype", "normal_part")
    settings = _settings(element)
    filament = _filament(settings, object_filament)
    return Volume(
        is_printed=kind == "normal_part",
        filament=filament,
        component=element.get("id"),
        is_negative=kind == "negative_part",
        recolors=kind == "modifier_part" and _filament(settings, 0) > 0,
        name=settings.get("name"),
    )


def _prusa_volume(element: Element, object_filament: int) -> Volume:
    settings = _settings(element)
    kind = settings.get("volume_type", "ModelPart")
    if kind == "ModelPart" and settings.get("modifier", "0") != "0":  # as older files say it
        kind = "ParameterModifier"
    triangles = range(int(element.get("firstid")), int(element.get("lastid")) + 1)
    filament = _filament(settings, object_filament)
    return Volume(
        is_printed=kind == "ModelPart",
        filament=filament,
        triangles=triangles,
        is_negative=kind == "NegativeVolume",
        recolors=kind == "ParameterModifier" and _filament(settings, 0) > 0,
        name=settings.get("name"),
    )


def _bambu_settings(package: Package) -> dict[str, list[str]]:
    """Return the values of the settings that change a picture, or none if Bambu's are absent or damaged."""
    if _BAMBU_SETTINGS not in package:
        return {}
    try:
        settings = json.loads(decoded(package.read(_BAMBU_SETTINGS, _GROWTH)))
        colors = [str(code) for code in settings.get("filament_colour", ())]
        others = {key: [str(settings.get(key, ""))] for key in ("layer_height", "mixed_filament_definitions")}
        return others | {"filament_colour": colors}
    except (ValueError, AttributeError, TypeError):
        package.source.warn_once(f"its {_BAMBU_SETTINGS} is damaged, so its filaments' colours are lost")
        return {}


def _prusa_settings(package: Package) -> dict[str, list[str]]:
    """Return the values of each of Prusa's settings, of which there is one for each extruder or one for all."""
    if _PRUSA_SETTINGS not in package:
        return {}
    lines = re.findall(r"(?m)^;? *(\w+) *=(.*)", decoded(package.read(_PRUSA_SETTINGS, _GROWTH)))
    return {key: [value.strip(' "') for value in values.split(";")] for key, values in lines}


def _numbers(settings: dict[str, list[str]], key: str) -> list[float]:
    return [float(number) for value in settings.get(key, ()) for number in re.findall(r"-?\d*\.?\d+", value[:4096])]
