"""Scene files: TOML, or a dict of its shape, that places meshes and says what they are made of and how they are lit.

This module checks such a document and fills in a `ScenePlan`. It reads images and arrays, but no mesh.
"""

import os
import tomllib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from kdrender.checks import OWN_COLORS
from kdrender.description.axes import ALWAYS, AUTO, ON_REQUEST, UpGuess
from kdrender.description.light import Environment, Light
from kdrender.description.material import ALPHA, WHITE, Bitmap, Material, TextureRef
from kdrender.description.scene import SceneDescription
from kdrender.errors import KdrenderError, UsageError, explaining
from kdrender.image.hdr import read_hdri
from kdrender.inputs import note_input
from kdrender.load.assets.textures import TextureStore
from kdrender.load.radii import Radii
from kdrender.load.scenes.keys import CAMERA, ENVIRONMENT, LIGHT, MATERIAL, RENDER, TOP
from kdrender.load.scenes.meshes import MeshTables
from kdrender.load.scenes.plan import ScenePlan
from kdrender.load.scenes.tables import Tables
from kdrender.load.values.coloring import Coloring
from kdrender.memory import Budget
from kdrender.optics.bsdfs import BSDFS, MATERIAL_TYPES
from kdrender.optics.lights import LIGHT_TYPES
from kdrender.text import decoded, read_bytes

_GROWTH = 60  # bytes of memory for each byte of a scene file

_PARAMETERS = {name for bsdf in BSDFS for name in bsdf.parameters}  # that only some types have a use for
_MAKE_PBR = set(MATERIAL_TYPES["pbr"].parameters) - {"ior"}  # any of these makes that the default type
# These are stored even where the type ignores them. They count in the digest by which a checkpoint knows its scene.
_STORED_UNUSED = {"metallic", "roughness", "ior"}


class SceneFile:
    """The reader of one scene file. With no file, it stands for a dict, whose paths start from the working folder.

    `radii` and `coloring` are those of the options, which beat the file's.
    """

    def __init__(
        self, file: Path | None, budget: Budget, textures: TextureStore, radii: Radii, coloring: Coloring
    ) -> None:
        self._file = file or Path("the scene")
        self._budget = budget
        self._textures = textures
        self._radii = radii
        self._materials: dict[str, Material] = {}
        self._keeping_colors: set[str] = set()  # the materials that take on a model's own colours
        self._coloring = coloring
        self._tables = Tables(self._file)

    def read(self) -> ScenePlan:
        """Parse the file, and return its plan."""
        if os.path.isfile(self._file):
            self._budget.reserve(self._file, "this scene file", self._file.stat().st_size * _GROWTH, "")
        try:
            document = tomllib.loads(decoded(read_bytes(self._file)))
        except (ValueError, RecursionError) as error:
            raise KdrenderError(
                f"{self._file}: this is not valid TOML ({error}); correct it, and write paths with /"
            ) from None
        return self.plan_of(document)

    def plan_of(self, document: Mapping[str, Any]) -> ScenePlan:
        """Check a parsed file or a dict, and return its plan."""
        if _is_dict_of_meshes(document):
            raise UsageError(
                "a dict stands for a scene file; give meshes as a list, or as a trimesh.Scene to name them"
            )
        if "vertices" in document:
            raise UsageError('a dict stands for a scene file; give (vertices, faces), or {"meshes": [this dict]}')
        top = self._tables.checked("top level", document, TOP)
        options = self._tables.checked("[render]", top.get("render", {}), RENDER)
        options |= self._tables.checked("[camera]", top.get("camera", {}), CAMERA)
        description = SceneDescription(options=options)
        if top.get("up", AUTO) == AUTO:
            scope = ALWAYS if "up" in top else ON_REQUEST
            description.up_guess = UpGuess(description.up, scope=scope, is_tentative=True)
        else:
            description.up = top["up"]
        for number, given in enumerate(top.get("lights", ()), 1):
            description.lights.append(self._light(f"[[lights]] number {number}", given))
        for name, given in top.get("materials", {}).items():
            self._materials[name] = self._material(name, given)
        if "environment" in top:
            description.environment = self._environment(top["environment"])
        if description.lights or description.environment:  # or else it is in the studio, which has a ground
            description.options = {"ground": False} | options
        meshes = MeshTables(
            self._tables, self._budget, self._radii, self._coloring, self._materials, self._keeping_colors
        )
        return ScenePlan(str(self._file), meshes.planned(top.get("meshes", [])), description)

    def _material(self, name: str, given: Any) -> Material:
        table = f"[materials.{name}]"
        values = self._tables.checked(table, given, MATERIAL)
        if values.get("color") == OWN_COLORS:
            if "texture" in values:
                raise self._tables.error(table, 'color = "file" keeps the model\'s own textures; leave out texture')
            self._keeping_colors.add(name)
            del values["color"]

        kind = values.setdefault("type", "pbr" if values.keys() & _MAKE_PBR else "diffuse")
        unused = (values.keys() & _PARAMETERS) - set(MATERIAL_TYPES[kind].parameters)
        self._tables.no_use_for(table, unused, f"type {kind}")
        for key in unused - _STORED_UNUSED:
            del values[key]

        defaults = dict(MATERIAL_TYPES[kind].defaults)
        if values.get("opacity", 1) < 1:
            defaults["alpha"] = "blend"
        if "texture" in values:
            defaults |= _fields_for_texture(self._texture(table, values.pop("texture")))
        return Material(**defaults | values)

    def _texture(self, table: str, name: str) -> Bitmap | None:
        """Return a material's texture, or None if the budget is too small, which the store reports later."""
        try:
            path = note_input(self._tables.beside(table, "texture", name))
            with explaining(path, "read it", "check its permissions"), path.open("rb") as file:
                return self._textures.as_color(self._textures.read(self._file, name, file))
        except ValueError as error:
            raise self._tables.error(
                table, f"texture {name} cannot be read ({error}); save it again as a PNG"
            ) from None

    def _light(self, table: str, given: Any) -> Light:
        kind = self._tables.checked(table, given, LIGHT, ["type"])["type"]
        defaults = LIGHT_TYPES[kind]  # it has every key of the type, with None for those that must be given
        values = self._tables.checked(table, {**defaults, **given}, LIGHT, needed=defaults)
        used = {key: values.pop(key) for key in ("type", *defaults)}
        self._tables.no_use_for(table, values, f"a {kind} light")
        power = used.pop("irradiance" if "irradiance" in used else "intensity")
        return Light(power=power, **used)

    def _environment(self, given: Any) -> Environment:
        table = "[environment]"
        values = self._tables.checked(table, given, ENVIRONMENT, [] if "hdri" in given else ["color"])
        if "hdri" not in values:
            self._tables.no_use_for(table, values.keys() - {"color"}, "an environment without an hdri")
            return Environment(**values)
        self._tables.no_use_for(table, values.keys() & {"color"}, "an environment with an hdri")
        path = self._tables.beside(table, "hdri", values["hdri"])
        reserve = partial(self._budget.reserve, self._file, f"the HDRI {values['hdri']}", alternative="scale it down")
        values["hdri"] = Bitmap.of(read_hdri(path, reserve))
        return Environment(**values)


def _is_dict_of_meshes(document: Mapping[str, Any]) -> bool:
    """Tell whether a dict holds meshes by name, as `trimesh.Scene.geometry` does, and is no scene file."""
    if not document or document.keys() & TOP.keys():
        return False
    return all(hasattr(value, "vertices") for value in document.values())


def _fields_for_texture(bitmap: Bitmap | None) -> dict[str, Any]:
    """Return the fields of a material that shows a texture as it is, with its alpha if it has any."""
    fields: dict[str, Any] = {"color": WHITE, "maps": {}}
    if bitmap is None:
        return fields
    fields["maps"]["color"] = TextureRef(bitmap)
    if bitmap.pixels is not None and bitmap.pixels[..., ALPHA].min() < 255:
        fields["alpha"] = "blend"
        fields["maps"]["opacity"] = TextureRef(bitmap, channel=ALPHA)
    return fields
