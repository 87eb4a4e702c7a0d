"""Tests of an IGES file's colours, and of what it may lose."""

from pathlib import Path

import numpy as np
import pytest
from support.loading import corners_of, loaded, material_colors_of

import kdrender
from kdrender.description.material import Material
from kdrender.load.formats.cad import convert, reader
from kdrender.load.formats.cad.iges.entities import IgesEntities

DEPENDENT = 10_000


@pytest.fixture(autouse=True)
def converting_in_this_process(monkeypatch):
    monkeypatch.setattr(reader, "converted", lambda source, _, __, *arguments: convert._convert(source, *arguments))


def square(x):
    """Return the parameters of a bilinear patch."""
    corners = [f"{x + u}.,{v}.,0." for v in (0, 1) for u in (0, 1)]
    return [128, 1, 1, 1, 1, 0, 0, 1, 0, 0, *["0.,0.,1.,1."] * 2, "1.,1.,1.,1.", *corners, "0.,1.,0.,1."]


def iges(*entities):
    """Return a file with these entities. Each has its parameters, its colour and its status."""
    header = (Path(__file__).parent / "samples" / "pin.igs").read_text().splitlines()
    sections = {"S": [""], "G": [line[:72] for line in header if line[72] == "G"], "D": [], "P": []}
    for parameters, color, status in entities:
        rows = [*(f"{parameter}," for parameter in parameters[:-1]), f"{parameters[-1]};"]
        kind = parameters[0]
        sections["D"] += [f"{kind:8}{len(sections['P']) + 1:8}{status:56}", f"{kind:8}{0:8}{color:8}{len(rows):8}"]
        sections["P"] += [f"{row:64}{len(sections['D']) - 1:8}" for row in rows]
    sections["T"] = [""]
    lines = [f"{row:72}{name}{number:7}\n" for name, rows in sections.items() for number, row in enumerate(rows, 1)]
    return "".join(lines).encode()


SQUARES = iges(
    ([314, "0.,1.D2,100."], 0, 0),
    (square(0), 0, DEPENDENT),
    ([144, 3, 0, 0, 0], -1, 0),
    (square(2), 2, 0),
    (square(4), 0, 0),
)


def test_each_surface_has_its_color_and_is_drawn_once():
    Path("a.igs").write_bytes(SQUARES)
    model = loaded("a.igs")
    corners = corners_of(model)
    places = corners[..., 0].min(1).round().tolist()
    colors = dict(zip(places, material_colors_of(model), strict=True))
    np.testing.assert_allclose([colors[x] for x in (0, 2, 4)], [(0, 1, 1), (1, 0, 0), Material().color])
    assert len(corners) == 6
    assert model.cad_faces().first_triangles(np.arange(6)).tolist() == [0, 0, 2, 2, 4, 4]
    assert model.description.options == {"framing": "whole"}


def painted_squares(colors):
    """Return a file with a square for each colour, which is in percent."""
    definitions = [([314, ",".join(f"{level:.1f}" for level in color)], 0, 0) for color in colors]
    return iges(*definitions, *((square(x), -2 * x - 1, 0) for x in range(len(colors))))


def test_many_colors_are_all_drawn_and_too_many_merge_with_near_ones(rng):
    Path("a.igs").write_bytes(painted_squares([(5 * x, 0, 0) for x in range(18)]))
    reds = np.array(material_colors_of(loaded("a.igs")))[::2, 0]
    assert len(reds) == 18 and (np.diff(reds) > 0).all()

    colors = IgesEntities(painted_squares(rng.uniform((50, 0, 0), (100, 50, 50), (300, 3)))).commonest_colors()
    assert 32 < len(colors) <= 128
    assert all(red >= max(green, blue) for red, green, blue in colors)


def test_lost_faces_and_parts_in_other_files_are_refused():
    whole = [(square(0), 0, DEPENDENT), ([144, 1, 0, 0, 0], 0, 0)]
    for entity, cause in [([144, 0, 0, 0, 0], "1 of its faces is damaged"), ([416, "5Hb.igs"], "parts in other files")]:
        Path("a.igs").write_bytes(iges(*whole, (entity, 0, 0)))
        with pytest.raises(kdrender.KdrenderError, match=cause):
            loaded("a.igs")


def test_a_color_that_is_not_read_is_noticed():
    for kind in (408, 510):
        assert IgesEntities(iges((square(0), 0, 0), ([kind, 0], 2, 0))).has_unread_colors()
        assert not IgesEntities(iges((square(0), 2, 0), ([kind, 0], 2, 0))).has_unread_colors()


def test_any_damage_leaves_colors_in_their_range(rng):
    for _ in range(200):
        damaged = bytearray(SQUARES)
        for place in rng.integers(len(SQUARES), size=100):
            damaged[place] = rng.choice(list(b"0123456789-.,DEP \n\xb2"))
        file = IgesEntities(bytes(damaged))
        assert all(0 <= level <= 1 for color in file.commonest_colors() for level in color or ())
        assert file.without(set(file.commonest_colors())).endswith(b"T      1\n")
