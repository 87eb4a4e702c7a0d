"""What the user has asked of a model's points and lines: whether they are drawn, and how thick."""

from collections.abc import Iterable
from typing import NamedTuple

from kdrender.shapes.primitive import LINE, POINT

SIZED_KINDS = {POINT: "point", LINE: "line"}  # each with the word in its option's name


class Radii(NamedTuple):
    """The radii that the user asked for.

    - A length or "auto" draws all that a file lists, and 0 draws none.
    - None is the default. It is "auto", less what lies on the triangles' corners (`outlines.py`).
    - "alone" draws them only in a file with no triangles, and sizes them with no regard for what they could bury.
    """

    points: float | str | None = None
    lines: float | str | None = None

    def of(self, kind: int) -> float | str | None:
        return self.points if kind == POINT else self.lines

    def asks_for(self, kind: int) -> bool:
        """Tell whether the user has asked for all of a kind, by giving it a radius."""
        return self.of(kind) not in (None, 0, "alone")

    def unstated(self) -> list[int]:
        """Return the kinds that the user has said nothing of."""
        return [kind for kind in SIZED_KINDS if self.of(kind) is None]

    def over(self, weaker: "Radii") -> "Radii":
        """Return these radii, with the weaker ones wherever these only say what to do by default."""
        pairs = zip(self, weaker, strict=True)
        return Radii(*(other if own in (None, "alone") and other is not None else own for own, other in pairs))

    def for_reading(self) -> "Radii":
        """Return radii with which a file is read just as with these. No length matters there, but for 0."""
        return Radii(*("auto" if self.asks_for(kind) else self.of(kind) for kind in SIZED_KINDS))

    def drawn(self, present: Iterable[int], has_triangles: bool) -> list[int]:
        """Return which of the `present` kinds a reader is to take.

        Without triangles it takes all, so that a radius of 0 can be named as the cause if nothing is left.
        """
        return [kind for kind in sorted(set(present)) if not has_triangles or self.of(kind) not in (0, "alone")]
