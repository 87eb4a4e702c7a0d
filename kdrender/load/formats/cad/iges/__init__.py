"""IGES, of which we read the unit and the colours, and Open CASCADE the surfaces."""

from typing import NamedTuple

from kdrender.checks import Triple

SECTION_COLUMN = 72  # has the letter of a line's section, and the line's text comes before it


class IgesContents(NamedTuple):
    """What the program that reads a file sends back."""

    glbs: dict[Triple | None, bytes]  # by the linear colour of their surfaces, if those have one
    face_count: int  # the fewest that the GLBs should have
