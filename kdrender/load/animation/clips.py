"""A file's clips, and which of them the options choose. Time is in seconds from the start of the chosen clip."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from kdrender.description.pose import ALL, NONE, Pose
from kdrender.errors import KdrenderError

_MOST_LISTED = 6  # clips, in a refusal
_SHOWN = 60  # characters of a name


class ClipTitle(NamedTuple):
    """A clip as its file lists it."""

    name: str
    duration: float

    @property
    def action(self) -> str:
        """Return the name without the armature's, which Blender puts before a bar."""
        return self.name.rpartition("|")[2]


class ClipChoice(NamedTuple):
    """What the user has said about animation."""

    animation: str | int | None = None
    time: float | None = None
    is_played: bool = False  # the model is to be posed again and again

    @property
    def is_asked_for(self) -> bool:
        """Tell whether the user wants a pose from a clip, so that one which cannot be played must be refused."""
        return self.animation != NONE and (self.animation is not None or self.time is not None or self.is_played)

    def wants_clips(self, is_skinned: bool) -> bool:
        """Tell whether a file's clips need be read. A skin's default pose is mostly a T, which nobody means to see."""
        return self.is_asked_for or (is_skinned and self.animation is None)

    def among(self, titles: Sequence[ClipTitle]) -> list[int]:
        """Return the indices of the chosen clips. A whole name counts first, then an index, and then a sole action."""
        indices = range(len(titles))
        if self.animation == ALL:
            return list(indices)
        if self.animation is None:
            return list(indices[:1])
        named = [index for index in indices if titles[index].name == self.animation]
        numbered = [index for index in indices if str(index) == str(self.animation)]
        by_action = [index for index in indices if titles[index].action == self.animation]
        return named[:1] or numbered or (by_action if len(by_action) == 1 else [])


class Playback:
    """The choice of a clip for all the files of one model, and what they turn out to have."""

    def __init__(self, choice: ClipChoice | None = None) -> None:
        self.choice = choice or ClipChoice()
        self.time = self.choice.time or 0.0
        self.held = ExitStack()  # what the files' clips need for as long as they may be posed
        self._titles: list[tuple[int, ClipTitle]] = []  # each with its index in its file
        self._pose: Pose | None = None

    def note(self, titles: Sequence[ClipTitle]) -> None:
        """Take note of a file's clips, once those that the choice takes have posed it."""
        self._titles += enumerate(titles)
        chosen = self.choice.among(titles)
        if chosen and not self._pose:
            is_all = self.choice.animation == ALL
            self._pose = Pose(self.time, ALL) if is_all else Pose(self.time, titles[chosen[0]].name, chosen[0])

    def pose(self, name: str) -> Pose | None:
        """Return the pose that the model is in, if any was chosen. Refuse an animation that none of its files had."""
        animation = self.choice.animation
        if self._pose or (animation is None and self.choice.time is None):
            return self._pose
        if animation in (None, ALL, NONE):
            return Pose(self.time, ALL if animation == ALL else NONE)
        raise KdrenderError(f'{name}: it has no animation "{animation}"; {self._remedy(str(animation))}')

    def _remedy(self, wanted: str) -> str:
        """Return the advice to choose among the clips whose names are most like a wrong one."""
        from difflib import SequenceMatcher

        def likeness(entry: tuple[int, ClipTitle]) -> float:
            action = entry[1].action[:_SHOWN]
            return SequenceMatcher(None, wanted.rpartition("|")[2][:_SHOWN].lower(), action.lower()).ratio()

        titles = list(dict.fromkeys(self._titles))
        if not titles:
            return "leave out animation, since it has none"
        nearest = sorted(sorted(titles, key=likeness, reverse=True)[:_MOST_LISTED])
        listed = ", ".join(f'{index} "{name[:_SHOWN]}" ({duration:.4g} s)' for index, (name, duration) in nearest)
        others = f", or another of its {len(titles):,} clips" if len(nearest) < len(titles) else ""
        return f"choose one of {listed}{others}, or all or none"
