"""DXF drawings: their faces, curves, blocks and layers."""

from pathlib import Path

import ezdxf
import numpy as np
import pytest
import trimesh
from ezdxf.render import forms
from ezdxf.xclip import XClip
from support.commands import refused
from support.loading import corners_of, loaded, material_colors_of, volume_of
from support.models import source_of

import kdrender
from kdrender.description.material import BASE_COLOR
from kdrender.load.formats.dxf.convert import convert
from kdrender.shapes.primitive import LINE

RED, GREEN, BLUE = (1, 0, 0), (0, 1, 0), (0, 0, 1)
TRIANGLE = [(0, 0, 0), (1, 0, 0), (0, 1, 1)]


@pytest.fixture
def drawing():
    return ezdxf.new()


def saved(drawing, **options):
    drawing.saveas("a.dxf", **options)
    return "a.dxf"


def length_of(segments):
    return np.linalg.norm(segments[:, 1] - segments[:, 0], axis=1).sum()


@pytest.mark.parametrize("form", ["asc", "bin"])
def test_every_kind_of_mesh_is_read(drawing, form):
    space = drawing.modelspace()
    forms.cube().render_3dfaces(space)
    forms.cube().translate(2, 0, 0).render_polyface(space)
    forms.cube().translate(4, 0, 0).render_mesh(space)
    space.add_solid([(6, 0), (7, 0), (6, 1), (7, 1)], dxfattribs={"thickness": 1})
    grid = space.add_polymesh((2, 2))
    for x, y in np.ndindex(2, 2):
        grid.set_mesh_vertex((x, y), (x, y, 9))
    model = loaded(saved(drawing, fmt=form))
    corners = corners_of(model)
    assert len(corners) == 4 * 12 + 2 and (corners[-2:, :, 2] == 9).all()
    assert [volume_of(cube) for cube in corners[:48].reshape(4, 12, 3, 3)] == pytest.approx([1] * 4)
    assert model.description.up == "+Z"


def test_blocks_are_placed_and_inherit_their_colours(drawing):
    drawing.layers.add("roofs", color=3)
    drawing.layers.add("hidden").off()
    block = drawing.blocks.new("tile", base_point=(1, 0, 0))
    block.add_3dface(TRIANGLE, dxfattribs={"color": 0})
    block.add_3dface(TRIANGLE)
    block.add_3dface(TRIANGLE, dxfattribs={"layer": "hidden"})
    space = drawing.modelspace()
    space.add_3dface(TRIANGLE)
    space.add_blockref("tile", (10, 0, 0), {"color": 1, "layer": "roofs", "rotation": 90, "zscale": 2})
    space.add_blockref("tile", (0, 0, 0), {"true_color": 0x0000FF}).grid((1, 2), (0, 5))
    model = loaded(saved(drawing))
    assert material_colors_of(model) == [BASE_COLOR, RED, GREEN, BLUE, BASE_COLOR, BLUE, BASE_COLOR]
    corners = corners_of(model)
    np.testing.assert_allclose(corners[1], [(10, -1, 0), (10, 0, 0), (9, -1, 2)], atol=1e-12)
    np.testing.assert_allclose(corners[5] - corners[3], [(5, 0, 0)] * 3)
    assert model.objects.listed("") == ["0", "tile", "tile", "tile"]


def test_a_flat_drawing_is_lines_even_with_fills_and_names_what_is_left_out(drawing):
    space = drawing.modelspace()
    space.add_line((0, 0, 0), (0, 0, 3))
    space.add_circle((0, 0), 1)
    space.add_hatch().paths.add_polyline_path([(0, 0), (1, 0), (1, 1), (0, 1)])
    space.add_text("a")
    with pytest.warns(kdrender.KdrenderWarning, match=r"left out \(1 TEXT\)"):
        model = loaded(saved(drawing))
    assert length_of(corners_of(model, LINE)) == pytest.approx(3 + 2 * np.pi + 4, rel=1e-3)


def test_lines_beside_faces_are_drawn(drawing):
    drawing.modelspace().add_3dface(TRIANGLE)
    drawing.modelspace().add_line((0, 0), (7, 7))
    drawing.modelspace().add_line(*TRIANGLE[:2])
    assert length_of(corners_of(loaded(saved(drawing)), LINE)) == pytest.approx(7 * 2**0.5)
    assert loaded("a.dxf", line_radius=0).counts[LINE] == 0


def test_a_flat_drawing_has_trimeshs_lines():
    trimesh.load_path([(0, 0), (3, 0), (3, 4), (0, 0)]).export("a.dxf")
    segments = corners_of(loaded("a.dxf"), LINE)
    theirs = trimesh.load_path("a.dxf")
    assert length_of(segments) == pytest.approx(theirs.length)
    assert set(map(tuple, segments[:, 0, :2])) == set(map(tuple, theirs.vertices))


@pytest.mark.parametrize(
    ("encoding", "style"),
    [("ascii", "8 a 62 1"), ("utf-16", "8 a 62 1"), ("utf-8-sig", "100 AcDbEntity 8 a 62 1 100 AcDbPolyline")],
)
def test_a_bare_list_of_entities_is_read(encoding, style):
    tags = f"0 SECTION 2 ENTITIES 0 LWPOLYLINE {style} 70 1 10 0 20 0 10 3 20 0 10 3 20 4 0 ENDSEC 0 EOF"
    Path("a.dxf").write_text(tags.replace(" ", "  \n"), encoding)
    model = loaded("a.dxf")
    assert length_of(corners_of(model, LINE)) == 12 and material_colors_of(model, LINE) == [RED] * 3


def test_solids_a_block_in_itself_and_half_a_file_are_refused(drawing):
    drawing.modelspace().add_line((0, 0), (1, 1))
    drawing.modelspace().add_3dsolid().sab = b"x"
    refused("build", saved(drawing), naming=["a.dxf", "1 3DSOLID", "STEP"])
    drawing.modelspace().delete_all_entities()
    block = drawing.blocks.new("loop")
    block.add_3dface(TRIANGLE)
    block.add_blockref("loop", (1, 0))
    drawing.modelspace().add_blockref("loop", (0, 0))
    refused("build", saved(drawing), naming=["a.dxf", "cycle"])
    Path("a.dxf").write_text(Path("a.dxf").read_text().partition("3DFACE")[0])
    refused("build", "a.dxf", naming=["a.dxf", "truncated"])


def converted(drawing):
    """Return a drawing's model, without the cost of a converter's process."""
    source = source_of(saved(drawing))
    return convert(source).model(source)


def test_a_smooth_mesh_is_subdivided_but_for_its_creases(drawing):
    mesh = forms.cube().scale_uniform(2).render_mesh(drawing.modelspace())
    mesh.dxf.subdivision_levels = 1
    corners = abs(corners_of(converted(drawing)))
    assert len(corners) == 48 and corners.min(2).max() == pytest.approx(5 / 9)  # by Catmull and Clark's rule
    mesh.edges = [(face[corner - 1], face[corner]) for face in mesh.faces for corner in range(4)]
    mesh.creases = [-1] * 24
    assert volume_of(corners_of(converted(drawing))) == pytest.approx(8)


def test_a_block_that_is_elsewhere_or_clipped_is_refused_unless_it_would_not_show(drawing):
    drawing.blocks.new("tile").add_3dface(TRIANGLE)
    drawing.add_xref_def("site.dwg", "site")
    layer = drawing.layers.add("references")
    drawing.modelspace().add_blockref("site", (0, 0), {"layer": "references"})
    clip = XClip(drawing.modelspace().add_blockref("tile", (0, 0)))
    clip.set_block_clipping_path([(0, 0), (0.5, 0.5)])
    with pytest.raises(kdrender.KdrenderError, match="site is not in this file; bind"):
        converted(drawing)
    layer.freeze()
    with pytest.raises(kdrender.KdrenderError, match="tile is clipped"):
        converted(drawing)
    clip.disable_clipping()
    assert converted(drawing).counts[0] == 1


def test_a_shape_of_an_unknown_type_is_refused_unless_its_layer_is_off():
    entities = "0 SECTION 2 ENTITIES 0 LINE 11 1 21 1 0 AEC_WALL 100 AcDbEntity 8 walls 0 ENDSEC 0 EOF"
    header = "0 SECTION 2 HEADER 9 $ACADVER 1 AC1015 0 ENDSEC"
    tables = "0 SECTION 2 TABLES 0 TABLE 2 LAYER 0 LAYER 100 AcDbSymbolTableRecord 100 AcDbLayerTableRecord 2 walls"
    Path("a.dxf").write_text(f"{header} {entities}".replace(" ", "\n"))
    with pytest.raises(kdrender.KdrenderError, match="1 AEC_WALL"):
        convert(source_of("a.dxf"))
    Path("a.dxf").write_text(f"{header} {tables} 62 -7 0 ENDTAB 0 ENDSEC {entities}".replace(" ", "\n"))
    assert len(convert(source_of("a.dxf")).root.children) == 1
