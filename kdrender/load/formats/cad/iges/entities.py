"""An IGES file's entities. It is split by the colours of its surfaces, since Open CASCADE hands on none of them."""

import re
from collections import Counter

from kdrender.checks import Triple, linear_from_srgb, triple
from kdrender.load.formats.cad.iges import SECTION_COLUMN

_PARAMETER_COLUMNS = 64
_FIELD = 8  # columns

# Types of entity.
_SURFACES = {"108", "114", "118", "120", "122", "128", "140"}
_BOUNDED_SURFACES = {"143", "144"}
_SOLID = "186"
_FACE_OF_A_SOLID = "510"
_INSTANCE = "408"
_EXTERNAL_REFERENCE = "416"

_MOST_COLORS = 128  # The file is read once for each, so past that near ones merge
_ROUNDINGS = (31, 15, 7, 4)  # steps from black to white. The last leaves 125 colours
_NUMBERED_COLORS = ((0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 0), (1, 0, 1), (0, 1, 1), (1, 1, 1))  # from 1
_COLOR_DEFINITION = re.compile(r" *314" + r" *, *(\d+\.?\d*(?:[ED][-+]?\d\d?)?)" * 3)  # in percent
_PHYSICALLY_DEPENDENT = ("01", "03")  # values of a status's second pair of digits


class IgesEntities:
    """The entities of one file. Each is known by its place in the directory, where it has two lines."""

    def __init__(self, data: bytes) -> None:
        lines = data.decode("latin-1").replace("\r", "\n").split("\n")
        self._sections = {name: [line for line in lines if line.startswith(name, SECTION_COLUMN)] for name in "SGDP"}
        self._entities = range(len(self._sections["D"]) // 2)
        self._kinds = [self._field(entity, 1) for entity in self._entities]
        self._palette = self._read_palette()
        drawn = list(filter(self._is_drawn, self._entities))
        self._colors = dict(zip(drawn, _merged(list(map(self._color_of, drawn))), strict=True))

    def commonest_colors(self) -> list[Triple | None]:
        """Return the linear colours, with the commonest first. None stands for the surfaces that have none."""
        return [color for color, _ in Counter(self._colors.values()).most_common()]

    def has_unread_colors(self) -> bool:
        """Tell whether a solid's face has a colour that no surface has, or an instance one that they may need."""
        drawn = set(map(self._color_of, self._colors))
        kinds = (_FACE_OF_A_SOLID, _INSTANCE) if None in drawn else (_FACE_OF_A_SOLID,)
        given = {self._color_of(entity) for entity in self._entities if self._kinds[entity] in kinds}
        return bool(given - drawn - {None})

    def face_count(self) -> int:
        """Return how many surfaces have bounds. A bare one may only serve to construct others."""
        return sum(kind in _BOUNDED_SURFACES or kind == _FACE_OF_A_SOLID for kind in self._kinds)

    def names_other_files(self) -> bool:
        return _EXTERNAL_REFERENCE in self._kinds

    def without(self, colors: set[Triple | None]) -> bytes:
        """Return the file with null entities in place of those that have these colours.

        The library draws whatever nothing refers to, so one more entity lists their parts as its properties.
        """
        sections = {name: list(lines) for name, lines in self._sections.items()}
        for entity, color in self._colors.items():
            if color in colors:
                for place in (2 * entity, 2 * entity + 1):
                    sections["D"][place] = f"{0:{_FIELD}}{sections['D'][place][_FIELD:]}"
                for place in self._parameter_lines(entity)[:1]:
                    sections["P"][place] = "0;".ljust(_PARAMETER_COLUMNS) + sections["P"][place][_PARAMETER_COLUMNS:]

        parts = [2 * entity + 1 for entity in self._entities if self._is_dependent(entity)]
        rows = [f"314,0.,0.,0.,1H-,0,{len(parts)},", *(f"{part}," for part in parts)]
        rows[-1] = rows[-1].removesuffix(",") + ";"
        pointer = 2 * len(self._entities) + 1
        sections["D"] += [f"{314:8}{len(sections['P']) + 1:8}", f"{314:8}{0:8}{0:8}{len(rows):8}"]
        sections["P"] += [f"{row:{_PARAMETER_COLUMNS}}{pointer:8}" for row in rows]
        sections["T"] = ["".join(f"{name}{len(lines):7}" for name, lines in sections.items())]
        return "".join(
            f"{line[:SECTION_COLUMN]:{SECTION_COLUMN}}{name}{number:7}\n"
            for name, lines in sections.items()
            for number, line in enumerate(lines, 1)
        ).encode("latin-1")

    def _field(self, entity: int, number: int) -> str:
        """Return one of an entity's twenty fields, which the standard counts from 1."""
        row, column = divmod(number - 1, 10)
        return self._sections["D"][2 * entity + row][column * _FIELD : (column + 1) * _FIELD].strip()

    def _parameter_lines(self, entity: int) -> range:
        """Return the places of the lines from an entity's first parameter on."""
        pointer = self._field(entity, 2)
        return range(len(self._sections["P"]))[int(pointer) - 1 :] if pointer.isdecimal() else range(0)

    def _is_dependent(self, entity: int) -> bool:
        return self._field(entity, 9).rjust(_FIELD).replace(" ", "0")[2:4] in _PHYSICALLY_DEPENDENT

    def _is_drawn(self, entity: int) -> bool:
        """Tell whether an entity is drawn as itself, and not as a part of a trimmed surface or of a solid."""
        kind = self._kinds[entity]
        return kind in _BOUNDED_SURFACES or kind == _SOLID or (kind in _SURFACES and not self._is_dependent(entity))

    def _color_of(self, entity: int) -> Triple | None:
        return self._palette.get(self._field(entity, 13))

    def _read_palette(self) -> dict[str, Triple]:
        """Return the sRGB colours by what an entity calls them: a number, or the negated pointer to a definition."""
        colors = {str(number): triple(color) for number, color in enumerate(_NUMBERED_COLORS, 1)}
        for entity in self._entities:
            if self._kinds[entity] != "314":
                continue
            text = "".join(
                self._sections["P"][place][:_PARAMETER_COLUMNS] for place in self._parameter_lines(entity)[:2]
            )
            if found := _COLOR_DEFINITION.match(text):
                shares = [min(float(word.replace("D", "E")) / 100, 1) for word in found.groups()]
                colors[f"-{2 * entity + 1}"] = triple(shares)
        return colors


def _merged(colors: list[Triple | None]) -> list[Triple | None]:
    """Return the linear form of each sRGB colour. They are rounded as coarsely as it takes to leave few enough."""
    rounded = colors
    for steps in _ROUNDINGS:
        if len(set(rounded)) > _MOST_COLORS:
            rounded = [color and triple(round(level * steps) / steps for level in color) for color in colors]
    return [color and triple(map(linear_from_srgb, color)) for color in rounded]
