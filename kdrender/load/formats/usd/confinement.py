"""Opens a USD stage that reads only the files that a model may read.

USD would follow any path in a layer. So every layer is opened here first, and each of its paths is rewritten to a file
that has been checked, or to an empty layer that stands in for it. A stand-in matters only if the stage uses it, and not
if it lies in a variant that is not chosen.
"""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from pxr import Sdf, Tf, Usd

from kdrender.errors import check_headroom
from kdrender.inputs import note_input
from kdrender.load.assets.finder import Finder, MissingAsset, Reach
from kdrender.load.assets.packed import Archive, PackedFolders
from kdrender.load.assets.udim import tile_names
from kdrender.load.converting.scene import ImageName
from kdrender.load.formats.usd.losses import LostLayer, check_losses
from kdrender.load.formats.usd.packed_tiles import PackedTiles, UsdImage
from kdrender.load.formats.usd.shading.mtlx import materialx_layer
from kdrender.load.source import Source

_LAYER_SUFFIXES = (".usd", ".usda", ".usdc")
_PACKAGE_SUFFIX = ".usdz"
_MATERIALX_SUFFIX = ".mtlx"
_MOST_PACKAGES = 1000  # since one may hold itself
_LINE_IN_ERROR = re.compile(r"(?:on line |\.usd[ac]?:)(\d+)")


def _files_of_inputs(layer: Any) -> list[str]:
    """Return the paths that a layer gives to the inputs of shaders and lights, which are those of its images."""
    names = []

    def visit(path: Any) -> None:
        is_input = path.IsPropertyPath() and path.name.startswith("inputs:")
        attribute = layer.GetAttributeAtPath(path) if is_input else None
        if attribute and isinstance(attribute.default, Sdf.AssetPath):
            names.append(attribute.default.path)

    layer.Traverse(Sdf.Path.absoluteRootPath, visit)
    return names


def _redirect(layer: Any, name: str, replacement: str) -> None:
    """Change every use of a path in a layer.

    USD's own call stops at a sublayer of that name, and drops its time offset. So the sublayers are done here.
    """
    if name in layer.subLayerPaths:
        offsets_by_path: dict[str, Any] = {}
        for path, offset in zip(list(layer.subLayerPaths), list(layer.subLayerOffsets), strict=True):
            offsets_by_path.setdefault(replacement if path == name else path, offset)
        layer.subLayerPaths = list(offsets_by_path)
        for place, offset in enumerate(offsets_by_path.values()):
            layer.subLayerOffsets[place] = offset
    layer.UpdateCompositionAssetDependency(name, replacement)


def _empty_clips(layer: Any) -> None:
    """Empty a layer's value clips, which name files that USD does not list among the layer's dependencies."""

    def visit(path: Any) -> None:
        prim = None if path.IsPropertyPath() else layer.GetPrimAtPath(path)
        if prim and prim.HasInfo("clips"):
            prim.SetInfo("clips", {})

    layer.Traverse(Sdf.Path.absoluteRootPath, visit)


def authored_path(attribute: Any, time: Any) -> tuple[str, Any]:
    """Return the path in an attribute, or an empty one, and the layer that gives it.

    It is taken from that layer, since the stage would look for the file.
    """
    for spec in attribute.GetPropertyStack(time):
        samples = spec.layer.ListTimeSamplesForPath(spec.path)
        if samples or spec.HasDefaultValue():
            value = spec.layer.QueryTimeSample(spec.path, samples[0]) if samples else spec.default
            return value if isinstance(value, str) else getattr(value, "path", ""), spec.layer
    return "", None


class ConfinedLayers:
    """The layers of one stage. A USDZ is unpacked into the scratch folder, and its layers may name only its files."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._opened: dict[Path, Any] = {}  # which also keeps the changed layers alive until the stage holds them
        self._paths: dict[Any, Path] = {}  # of those layers
        self._stand_ins: dict[Any, LostLayer] = {}
        self._images: dict[tuple[str, Path], UsdImage] = {}
        self._unconfined: list[tuple[Any, Path]] = []
        self._packages: dict[Path, Finder] = {}  # by the folder that each is unpacked in

    def open_stage(self) -> Any:
        """Return the stage of the source's file."""
        root = self._open(self._source.path.absolute())
        while self._unconfined:
            layer, path = self._unconfined.pop()
            self._confine(layer, path)
            self._source.assets.spare(_files_of_inputs(layer), path)
        stage = Usd.Stage.Open(root)
        used = set(stage.GetUsedLayers())
        lost = {layer.identifier: loss for layer, loss in self._stand_ins.items() if layer in used}
        check_losses(self._source, stage, lost)
        return stage

    def image(self, attribute: Any, time: Any) -> UsdImage | None:
        """Return the image that an attribute names, or None. Its path starts from the layer that gives the value."""
        name, layer = authored_path(attribute, time)
        if not name:
            return None
        key = name, self._paths[layer]
        if key not in self._images:
            self._images[key] = self._new_image(*key)
        return self._images[key]

    def _new_image(self, name: str, beside: Path) -> UsdImage:
        """Return an image by its name, or with its bytes if it is in a package, since that is not kept unpacked."""
        package = self._package_of(beside)
        if not package:
            return ImageName(name, beside)
        tiles = []
        for place, tile_name in (tile_names(name) or {(0, 0): name}).items():
            with suppress(MissingAsset):
                path = package.find(tile_name, beside)
                tiles.append((place, ImageName(self._name_in_package(path), data=path.read_bytes())))
        if not tiles:
            self._source.warn_once(f"the texture {name} is missing from the package; export it again")
        return PackedTiles(tuple(tiles)) if tile_names(name) or not tiles else tiles[0][1]

    def _name_in_package(self, path: Path) -> str:
        """Return a name for an unpacked file that no other has."""
        number, *names = path.relative_to(self._source.scratch.resolve()).parts
        return "/".join(names) + ("" if number == "0" else f" (in package {number})")

    def _open(self, path: Path) -> Any:
        """Return the layer in a file, or the root layer of a package. A new layer is queued to be confined."""
        if path not in self._opened:
            note_input(path)
            if path.suffix.lower() == _PACKAGE_SUFFIX:
                self._opened[path] = self._open(self._unpack(path))
            else:
                is_materialx = path.suffix.lower() == _MATERIALX_SUFFIX
                layer = materialx_layer(self._source, path, self._find) if is_materialx else self._read_layer(path)
                self._opened[path] = layer
                self._paths[layer] = path
                self._unconfined.append((layer, path))
        return self._opened[path]

    def _read_layer(self, path: Path) -> Any:
        where = ""
        try:
            if layer := Sdf.Layer.FindOrOpen(str(path)):
                return layer
        except Tf.ErrorException as error:
            if line := _LINE_IN_ERROR.search(str(error)):
                where = f" on line {line[1]}"
        check_headroom()
        which = f"its layer {path.name}" if self._opened else "the file"
        raise self._source.error(f"{which} is truncated or malformed{where}")

    def _unpack(self, package: Path) -> Path:
        """Unpack a USDZ's first layer, which is its root, and return its path. The rest follow as they are named."""
        folder = (self._source.scratch / str(len(self._packages))).resolve()
        archive = Archive(package, self._source.scratch.parent)
        root = next((name for name in archive.members if name.suffix.lower() in _LAYER_SUFFIXES), None)
        if root is None or len(self._packages) == _MOST_PACKAGES:
            raise self._source.error(f"{package.name} holds no USD layer")
        archive.unpack(root, folder / root)
        reach = Reach(str(folder), archive=package)
        self._packages[folder] = Finder(folder / root, reach, PackedFolders(archive, folder))
        return folder / root

    def _package_of(self, path: Path) -> Finder | None:
        """Return the finder of the package that a file was unpacked from, or None."""
        return next((self._packages[folder] for folder in path.parents if folder in self._packages), None)

    def _find(self, name: str, beside: Path) -> Path:
        return (self._package_of(beside) or self._source.assets).find(name, beside)

    def _confine(self, layer: Any, path: Path) -> None:
        """Rewrite a layer, in memory, so that it names only layers that have been opened here."""
        checked = {""}
        for name in layer.GetCompositionAssetDependencies():
            if not name:  # a reference within the layer
                continue
            replacement = str(self._replacement(name, path).identifier)
            checked.add(replacement)
            if replacement != name:
                _redirect(layer, name, replacement)
        if unchecked := set(layer.GetCompositionAssetDependencies()) - checked:
            cause = f"its layer {min(unchecked)} is named in a way that cannot be checked"
            raise self._source.error(cause, "flatten the stage")
        _empty_clips(layer)

    def _replacement(self, name: str, beside: Path) -> Any:
        """Return the layer that a path names, or one that stands in for it."""
        try:
            found = self._find(name, beside)
            if found.suffix.lower() not in (*_LAYER_SUFFIXES, _PACKAGE_SUFFIX, _MATERIALX_SUFFIX):
                raise MissingAsset(f"{name} is not a USD file; flatten the stage")
            return self._open(found)
        except MissingAsset as error:
            stand_in = Sdf.Layer.CreateAnonymous()
            self._stand_ins[stand_in] = LostLayer(Path(os.path.normpath(beside.parent / name)), error)
            return stand_in
