"""An offline path tracer for meshes, over a compact memory-mapped k-d tree. See `docs/python.md`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kdrender.errors import KdrenderError, KdrenderWarning
from kdrender.version import __version__ as __version__

if TYPE_CHECKING:
    from kdrender.api.building import build
    from kdrender.api.frame import Frame
    from kdrender.api.hits import Hits
    from kdrender.api.intersector import RayMeshIntersector
    from kdrender.api.rendering import render, render_views
    from kdrender.api.scene import Scene, open
    from kdrender.optics.camera import Camera

__all__ = [
    "Camera",
    "Frame",
    "Hits",
    "KdrenderError",
    "KdrenderWarning",
    "RayMeshIntersector",
    "Scene",
    "build",
    "open",
    "render",
    "render_views",
]

# Each name is imported on first use, so that `--help` and `inspect` never wait for what they do not use.
_MODULES = {
    "Camera": "optics.camera",
    "Frame": "api.frame",
    "Hits": "api.hits",
    "RayMeshIntersector": "api.intersector",
    "Scene": "api.scene",
    "build": "api.building",
    "open": "api.scene",
    "render": "api.rendering",
    "render_views": "api.rendering",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'kdrender' has no attribute {name!r}")
    module = import_module(f"kdrender.{_MODULES[name]}")
    return getattr(module, name)


def __dir__() -> list[str]:
    return list(__all__)
