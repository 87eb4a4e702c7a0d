"""Judges the layers and the prims that a stage refers to and cannot have. It is refused if they may be geometry."""

from pathlib import Path
from typing import Any, NamedTuple

from pxr import Pcp, Sdf, Usd, UsdGeom, UsdLux, UsdShade

from kdrender.errors import KdrenderError
from kdrender.load.assets.finder import MissingAsset, OutsideAsset
from kdrender.load.source import Source

UNDRAWN_PURPOSES = ("guide", "proxy")
# Omniverse lists a layer of the last kind for each asset whose unit it has adjusted, and it is seldom passed on.
_SUFFIXES_WITHOUT_GEOMETRY = (".mtlx", ".mdl", ".metricsassembler")
_TYPES_WITHOUT_GEOMETRY = (
    UsdShade.NodeGraph,
    UsdShade.Shader,
    UsdGeom.Camera,
    UsdLux.BoundableLightBase,
    UsdLux.NonboundableLightBase,
)
_SCOPES_OF_MATERIALS = ("looks", "materials", "mtl")


class LostLayer(NamedTuple):
    """A layer that cannot be had."""

    path: Path  # by its name alone
    error: MissingAsset

    @property
    def may_hold_geometry(self) -> bool:
        return self.path.suffix.lower() not in _SUFFIXES_WITHOUT_GEOMETRY


def check_losses(source: Source, stage: Any, lost: dict[str, LostLayer]) -> None:
    """Refuse a stage that may lack geometry, and warn of all else that it lacks.

    `lost` has the layers that the stage uses and cannot have, by the identifiers of their stand-ins.
    """
    _refuse_outside(source, list(lost.values()))
    faults = stage.GetCompositionErrors()
    unresolved = [fault.rootSite.path for fault in faults if fault.errorType == Pcp.ErrorType_UnresolvedPrimPath]
    prims = list(filter(None, map(stage.GetPrimAtPath, unresolved)))
    prototypes = _prototypes_in(stage) if prims else set()
    drawn = [prim for prim in prims if _may_be_drawn(prim, prototypes)]
    harmless = _layers_named_by(prims) - _layers_named_by(drawn)

    for identifier, layer in lost.items():
        if layer.may_hold_geometry and identifier not in harmless:
            raise _refusal(source, layer)
        source.warn_once(f"the layer {layer.error}")
    for prim in drawn:
        names = _layers_named_by([prim])
        if names and all(map(_is_another_file, names)):
            files = " or ".join(sorted(Path(name).name for name in names))
            raise source.error(f"{prim.GetPath()} refers to a prim that {files} lacks", "correct the reference")
    if faults and not lost:
        source.warn_once(f"a part of {faults[0].rootSite.path} is left out, since it refers to what is not there")


def _refuse_outside(source: Source, lost: list[LostLayer]) -> None:
    """Refuse a stage that has geometry outside, by the farthest layer, whose asset root suits the others too."""
    outside = [layer for layer in lost if isinstance(layer.error, OutsideAsset)]
    if any(layer.may_hold_geometry for layer in outside):
        folders = set(source.path.resolve().parents)
        raise _refusal(source, min(outside, key=lambda layer: len(folders.intersection(layer.path.parents))))


def _refusal(source: Source, layer: LostLayer) -> KdrenderError:
    return KdrenderError(f"{source.path}: its layer {layer.error}")


def _prototypes_in(stage: Any) -> set[Any]:
    """Return the paths of what point instancers place, which they draw even if it is hidden where it is defined."""
    instancers = filter(None, map(UsdGeom.PointInstancer, stage.Traverse(Usd.TraverseInstanceProxies())))
    return {path for instancer in instancers for path in instancer.GetPrototypesRel().GetTargets()}


def _may_be_drawn(prim: Any, prototypes: set[Any]) -> bool:
    """Tell whether what a prim refers to could show in a picture, other than as a material."""
    paths = prim.GetPath().GetPrefixes()
    for each in map(prim.GetStage().GetPrimAtPath, paths):
        if any(map(each.IsA, _TYPES_WITHOUT_GEOMETRY)) or each.GetName().lower() in _SCOPES_OF_MATERIALS:
            return False
    if prototypes.intersection(paths):
        return True
    imageable = UsdGeom.Imageable(prim)
    is_hidden = imageable.ComputeVisibility() == "invisible" or imageable.ComputePurpose() in UNDRAWN_PURPOSES
    return prim.IsActive() and not prim.IsAbstract() and not is_hidden


def _layers_named_by(prims: list[Any]) -> set[str]:
    """Return the layers in some prims' references and payloads. An empty name stands for a prim's own layers."""
    specs = [spec for prim in prims for spec in prim.GetPrimStack()]
    lists = [arcs for spec in specs for arcs in (spec.referenceList, spec.payloadList)]
    return {arc.assetPath for arcs in lists for arc in arcs.GetAppliedItems()}


def _is_another_file(identifier: str) -> bool:
    """Tell whether a reference leads to a USD file of its own. Stand-ins and MaterialX's layers are anonymous."""
    return bool(identifier) and not Sdf.Layer.IsAnonymousLayerIdentifier(identifier)
