"""An FBX's clips, which it calls takes or stacks. ufbx works out their curves, layers, skins and blend shapes."""

from typing import Any

from kdrender.load.animation.clips import ClipTitle
from kdrender.load.formats.fbx.binding import evaluated

_TICK = 1e-9  # seconds. A step that lies on a moment has been taken, however the two are rounded


def takes_of(fbx: Any) -> list[Any]:
    """Return the takes that have keys. Exporters often put an empty one first."""
    return [take for take in fbx.anim_stacks if _curves_of(take)]


def title_of(take: Any) -> ClipTitle:
    start, end = _span_of(take)
    return ClipTitle(take.name or f"animation {take.typed_id}", end - start)


class FbxAnimation:
    """Some of a file's takes, which play at once. Where several move one thing, the first counts."""

    def __init__(self, fbx: Any, takes: list[Any]) -> None:
        self._fbx = fbx
        self._spans: dict[int, tuple[float, float]] = {}  # by the numbers of the takes that count for something
        self.switched = set[int]()  # the nodes that they show and hide
        moved = set[tuple[int, str]]()
        for take in takes:
            tracks = [track for layer in take.layers for track in layer.anim_props if _target_of(track) not in moved]
            if tracks:
                self._spans[take.typed_id] = _span_of(take)
            self.switched.update(track.element.element_id for track in tracks if _switches(track))
            moved.update(map(_target_of, tracks))

    def scene_at(self, time: float) -> Any:
        """Return the whole scene as it is at a time. Its elements have the ids that they have in the file's."""
        scene = self._fbx
        for number, (start, end) in reversed(self._spans.items()):  # each covers those that were worked out before it
            take = list(scene.anim_stacks)[number]
            scene = evaluated(scene, take.anim, min(start + time, end) + _TICK)
        return scene


def _target_of(track: Any) -> tuple[int, str]:
    return track.element.element_id, track.prop_name


def _switches(track: Any) -> bool:
    """Tell whether a track shows and hides its node."""
    return track.prop_name == "Visibility" and any(map(_changes, track.anim_value.curves))


def _changes(curve: Any) -> bool:
    return bool(curve) and curve.min_value != curve.max_value


def _curves_of(take: Any) -> list[Any]:
    curves = (curve for layer in take.layers for value in layer.anim_values for curve in value.curves)
    return [curve for curve in curves if curve and len(curve.keyframes)]


def _span_of(take: Any) -> tuple[float, float]:
    """Return when a take starts and ends. If it does not say, its keys do."""
    if take.time_begin < take.time_end:
        return take.time_begin, take.time_end
    curves = _curves_of(take)
    return min(curve.min_time for curve in curves), max(curve.max_time for curve in curves)
