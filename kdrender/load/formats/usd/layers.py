"""Opens a stage that reads only what a model may. Each layer's paths are rewritten before USD follows any."""

import re
from pathlib import Path
from typing import Any

from pxr import Sdf, Tf, Usd

from kdrender.load.archive import opened_archive
from kdrender.load.converted_scene import ImageName
from kdrender.load.finder import Finder, MissingAsset
from kdrender.load.source import Source

_SUFFIXES = (".usd", ".usda", ".usdc", ".usdz")
_MOST_PACKAGES = 1000  # since one may hold itself


class Layers:
    def __init__(self, source: Source) -> None:
        self._source, self._opened, self._waiting = source, dict[Path, Any](), list[tuple[Any, Path]]()
        self._packages: dict[Path, Finder] = {}  # by the folder that each is unpacked in

    def stage(self) -> Any:
        root = self._open(self._source.path.absolute())
        while self._waiting:
            self._confine(*self._waiting.pop())
        stage = Usd.Stage.Open(root)
        for fault in stage.GetCompositionErrors()[:1]:
            self._source.warn_once(f"a part of {fault.rootSite.path} is left out, since it refers to what is not there")
        return stage

    def _open(self, path: Path) -> Any:
        if path in self._opened:
            return self._opened[path]
        if path.suffix.lower() == ".usdz":
            self._opened[path] = self._open(self._unpacked(path))
            return self._opened[path]
        try:
            layer, place = Sdf.Layer.FindOrOpen(str(path)), None
        except Tf.ErrorException as error:
            layer, place = None, re.search(r"(?:on line |\.usd[ac]?:)(\d+)", str(error))
        if not layer:
            which = "the file" if len(self._opened) == len(self._waiting) == 0 else f"its layer {path.name}"
            raise self._source.error(f"{which} is truncated or malformed" + (f" on line {place[1]}" if place else ""))
        self._opened[path] = layer
        self._waiting.append((layer, path))
        return layer

    def _unpacked(self, package: Path) -> Path:
        """Returns its first file, which is its root layer."""
        folder = (self._source.scratch / str(len(self._packages))).resolve()
        with opened_archive(self._source, package) as archive:
            files = [Path(archive.extract(member, folder)) for member in archive.infolist() if not member.is_dir()]
        layers = [path for path in files if path.suffix.lower() in _SUFFIXES[:3]]
        if not layers or len(self._packages) == _MOST_PACKAGES:
            raise self._source.error(f"{package.name} holds no USD layer")
        self._packages[folder] = Finder(folder, None)
        return layers[0]

    def _package_of(self, path: Path) -> Finder | None:
        return next((self._packages[folder] for folder in path.parents if folder in self._packages), None)

    def _confine(self, layer: Any, path: Path) -> None:
        find = package.find if (package := self._package_of(path)) else self._source.assets.find
        for name in filter(None, layer.GetCompositionAssetDependencies()):
            try:
                if (found := find(name, path)).suffix.lower() not in _SUFFIXES:
                    raise MissingAsset(f"{name} is not a USD file; flatten the stage")
                layer.UpdateCompositionAssetDependency(name, self._open(found).identifier)
            except MissingAsset as loss:
                self._source.warn_once(f"the layer {loss}")
                layer.UpdateCompositionAssetDependency(name, "")

        def drop_clips(place: Any) -> None:
            if not place.IsPropertyPath() and (prim := layer.GetPrimAtPath(place)) and prim.HasInfo("clips"):
                prim.ClearInfo("clips")
                self._source.pass_over("metadata", "clips")

        layer.Traverse(Sdf.Path.absoluteRootPath, drop_clips)

    def image(self, attribute: Any, time: Any) -> ImageName | None:
        """A name counts from the layer that gives it."""
        if not (asset := attribute.Get(time)):
            return None
        name, specs = getattr(asset, "path", str(asset)), attribute.GetPropertyStack(time)
        beside = Path(next((spec for spec in specs if spec.HasDefaultValue()), specs[0]).layer.realPath)
        if not (package := self._package_of(beside)):
            return ImageName(name, beside)
        try:
            return ImageName(name, data=package.find(name, beside).read_bytes())
        except MissingAsset:
            self._source.warn_once(f"the texture {name} is missing from the package; export it again")
            return None
