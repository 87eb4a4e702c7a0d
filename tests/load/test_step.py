"""STEP's assemblies, styles, names and parts in other files.

Most tests run the converter's work in this process, since starting one takes longer than all of them.
"""

import warnings
from pathlib import Path

import numpy as np
import pytest
from support.loading import paths_of
from support.models import colors_from_above, source_of

import kdrender
from kdrender.builder.heights import colored_by_height
from kdrender.load.formats.cad.step.entities import Entities
from kdrender.load.formats.cad.step.scene import StepGraph
from kdrender.load.formats.kdt import model_of
from kdrender.options import BuildOptions
from kdrender.scene.mapped import MappedScene

RED, GREEN, BLUE, GREY = (1, 0, 0), (0, 1, 0), (0, 0, 1), (0.6, 0.6, 0.6)


class Step:
    """A file that is being written. Each method returns a reference to what it has added."""

    def __init__(self, unit="(LENGTH_UNIT()NAMED_UNIT(*)SI_UNIT(.MILLI.,.METRE.))"):
        self.rows = []
        self.shapes = {}
        angle = self("(NAMED_UNIT(*)PLANE_ANGLE_UNIT()SI_UNIT($,.RADIAN.))")
        units = f"GLOBAL_UNIT_ASSIGNED_CONTEXT(({self(unit)},{angle}))"
        self.context = self(f"(GEOMETRIC_REPRESENTATION_CONTEXT(3){units}REPRESENTATION_CONTEXT('',''))")
        self.origin = self.place(0)

    def __call__(self, text):
        self.rows.append(f"#{len(self.rows) + 1}={text};")
        return f"#{len(self.rows)}"

    def point(self, x):
        return self(f"CARTESIAN_POINT('',({x:.4f},0.,0.))")

    def place(self, x, way="1.,0.,0."):
        z = self("DIRECTION('',(0.,0.,1.))")
        along = self(f"DIRECTION('',({way}))")
        return self(f"AXIS2_PLACEMENT_3D('',{self.point(x)},{z},{along})")

    def disc(self, x, surface="PLANE"):
        place = self.place(x)
        vertex = self(f"VERTEX_POINT('',{self.point(x + 0.4)})")
        circle = self(f"CIRCLE('',{place},0.4)")
        edge = self(f"EDGE_CURVE('',{vertex},{vertex},{circle},.T.)")
        oriented = self(f"ORIENTED_EDGE('',*,*,{edge},.T.)")
        loop = self(f"EDGE_LOOP('',({oriented}))")
        bound = self(f"FACE_OUTER_BOUND('',{loop},.T.)")
        plane = self(f"{surface}('',{place})")
        return self(f"ADVANCED_FACE('',({bound}),{plane},.T.)")

    def body(self, *faces):
        shell = self(f"OPEN_SHELL('',({','.join(faces)}))")
        return self(f"SHELL_BASED_SURFACE_MODEL('',({shell}))")

    def product(self, name, *items):
        product = self(f"PRODUCT('id','{name}','',())")
        formation = self(f"PRODUCT_DEFINITION_FORMATION('','',{product})")
        definition = self(f"PRODUCT_DEFINITION('',$,{formation},$)")
        self.shapes[definition] = self.shape_of(definition, self.origin, *items)
        return definition

    def shape_of(self, owner, *items):
        shape = self(f"SHAPE_REPRESENTATION('',({','.join(items)}),{self.context})")
        link = self(f"PRODUCT_DEFINITION_SHAPE('','',{owner})")
        self(f"SHAPE_DEFINITION_REPRESENTATION({link},{shape})")
        return shape

    def use(self, assembly, part, x, name="NAUO1", way="1.,0.,0.", is_reversed=False):
        """Place a part. Return the usage, and the relationship between the two shapes."""
        step = -1 if is_reversed else 1
        usage = self(f"NEXT_ASSEMBLY_USAGE_OCCURRENCE('1','{name}','',{assembly},{part},$)")
        shapes = ",".join([self.shapes[part], self.shapes[assembly]][::step])
        places = ",".join([self.origin, self.place(x, way)][::step])
        operator = self(f"ITEM_DEFINED_TRANSFORMATION('','',{places})")
        link = self(
            f"(REPRESENTATION_RELATIONSHIP('','',{shapes})REPRESENTATION_RELATIONSHIP_WITH_TRANSFORMATION({operator})"
            "SHAPE_REPRESENTATION_RELATIONSHIP())"
        )
        shape = self(f"PRODUCT_DEFINITION_SHAPE('','',{usage})")
        self(f"CONTEXT_DEPENDENT_SHAPE_REPRESENTATION({link},{shape})")
        return usage, link

    def paint(self, item, color, within=None, path=None):
        style = self(f"DRAUGHTING_PRE_DEFINED_COLOUR('{color}')")
        for form in ("FILL_AREA_STYLE_COLOUR('',%s)", "FILL_AREA_STYLE('',(%s))", "SURFACE_STYLE_FILL_AREA(%s)"):
            style = self(form % style)
        style = self("SURFACE_STYLE_USAGE(.BOTH.,{})".format(self(f"SURFACE_SIDE_STYLE('',({style}))")))
        if within:
            style = self(f"PRESENTATION_STYLE_BY_CONTEXT(({style}),{self.shape_of(within)})")
        else:
            style = self(f"PRESENTATION_STYLE_ASSIGNMENT(({style}))")
        if path:
            return self(f"CONTEXT_DEPENDENT_OVER_RIDING_STYLED_ITEM('',({style}),{item},$,({','.join(path)}))")
        return self(f"STYLED_ITEM('',({style}),{item})")

    def outer_part(self, name, file):
        part = self.product(name)
        document = self(f"DOCUMENT_FILE('{file}','',$,$,'',$)")
        self(f"APPLIED_DOCUMENT_REFERENCE({document},'',({part}))")
        return part

    def text(self):
        return "ISO-10303-21;\nHEADER;\nENDSEC;\nDATA;\n" + "\n".join(self.rows) + "\nENDSEC;\nEND-ISO-10303-21;\n"

    def save(self, name="a.step"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(self.text(), encoding="utf-8")
        return name


def loaded(name, **options):
    source = source_of(name, **options)
    return StepGraph(source, None).scene().model(source)


def colors(name, count, **options):
    """Return the colour at each whole x from 0 on, or None where there is nothing."""
    return colors_from_above(loaded(name, **options), [(x, 0.01) for x in range(count)])


def test_a_triangle_knows_its_face_in_each_placement_and_in_a_tree_that_is_read_back():
    step = Step()
    top = step.product("top")
    part = step.product("part", step.body(step.disc(0), step.disc(1)), step.body(step.disc(2)))
    for x in (0, 3):
        step.use(top, part, x)
    model = loaded(step.save())
    each = model.counts[0] // 6
    triangles = np.arange(-1, 6 * each + 1)
    expected = [-1, *np.arange(6).repeat(each) * each, -1]
    assert model.cad_faces().first_triangles(triangles).tolist() == expected
    by_height = colored_by_height(model, BuildOptions(scalar="height"))
    assert by_height.cad_faces().first_triangles(triangles).tolist() == expected

    for instancing in ("on", "off"):
        kdrender.build("a.step", f"{instancing}.kdt", instancing=instancing)
        stored = MappedScene.open(Path(f"{instancing}.kdt"))
        assert stored.cad_faces.first_triangles(triangles).tolist() == expected
        assert model_of(stored, textures=None).cad_faces().first_triangles(triangles).tolist() == expected


def test_a_face_s_colour_covers_its_body_s_and_that_its_assembly_s():
    step = Step()
    face = step.disc(0)
    body = step.body(face, step.disc(1))
    top = step.product("top")
    step.use(top, step.product("part", body, step.body(step.disc(2))), 0)
    step.product("loose", step.body(step.disc(3)))
    for item, color in ((face, "red"), (body, "green"), (step.shapes[top], "blue")):
        step.paint(item, color)
    assert colors(step.save(), 5) == [RED, GREEN, BLUE, GREY, None]


def test_the_colour_of_a_body_s_outlines_serves_if_it_has_no_other():
    step = Step()
    face = step.disc(0)
    body = step.body(face, step.disc(1))
    step.product("part", body)
    step.paint(face, "red")
    style = step("CURVE_STYLE('',$,$,{})".format(step("COLOUR_RGB('',0.,0.,1.)")))
    for form in ("SURFACE_STYLE_BOUNDARY(%s)", "SURFACE_SIDE_STYLE('',(%s))", "SURFACE_STYLE_USAGE(.BOTH.,%s)"):
        style = step(form % style)
    for item in (face, body):
        step("STYLED_ITEM('',({}),{})".format(step(f"PRESENTATION_STYLE_ASSIGNMENT(({style}))"), item))
    assert colors(step.save(), 2) == [RED, BLUE]


def test_an_assembly_paints_and_hides_single_instances():
    step = Step()
    body = step.body(step.disc(0))
    step.paint(body, "red")
    part, pair, top = step.product("part", body), step.product("pair"), step.product("top")
    (left, _), (_, right_link) = step.use(pair, part, 0), step.use(pair, part, 1)
    pairs = [step.use(top, pair, x) for x in (0, 2, 4, 6)]
    step.paint(body, "green", within=step(f"SPECIFIED_HIGHER_USAGE_OCCURRENCE('','','',$,$,$,{pairs[1][0]},{left})"))
    step.paint(step.shapes[part], "blue", path=[pairs[1][1], right_link])
    step.paint(body, "blue", within=pairs[2][0])
    step(f"INVISIBILITY(({step.paint(body, 'red', path=[pairs[3][1], right_link])}))")
    assert colors(step.save(), 8) == [RED, RED, GREEN, BLUE, BLUE, BLUE, RED, None]


def test_what_is_invisible_is_left_out_unless_all_is():
    step = Step()
    bodies = [step.body(step.disc(x)) for x in range(3)]
    face = step.disc(3)
    step.product("part", *bodies, step.body(face, step.disc(4)))
    off = step(f"PRESENTATION_LAYER_ASSIGNMENT('off','',({bodies[1]},{bodies[2]}))")
    step(f"PRESENTATION_LAYER_ASSIGNMENT('on','',({bodies[2]}))")
    step(f"INVISIBILITY(({step.paint(bodies[0], 'red')},{off},{step.paint(face, 'blue')}))")
    assert colors(step.save(), 5) == [None, None, GREY, None, GREY]
    step(f"INVISIBILITY(({','.join(step.shapes.values())}))")
    assert colors(step.save(), 5) == [RED, GREY, GREY, BLUE, GREY]


def test_parts_are_placed_by_relationships_either_way_round_and_by_mapped_items():
    step = Step("(LENGTH_UNIT() NAMED_UNIT(*) SI_UNIT(/* the maker's */ $, .METRE.))")
    part = step.product("part", step.body(step.disc(1)))
    mapping = step(f"REPRESENTATION_MAP({step.place(1)},{step.shapes[part]})")
    top = step.product("top")
    step.use(top, part, 1, way="-1.,0.,0.")
    step.use(top, part, 1, is_reversed=True)
    step.product("other", step(f"MAPPED_ITEM('',{mapping},{step.place(4)})"))
    assert colors(step.save(), 5) == [GREY, None, GREY, None, GREY]


def test_an_instance_without_a_name_of_its_own_has_its_product_s():
    step = Step()
    part = step.product(r"1/4'' caf\X\E9: \X2\03A9\X0\ /* \\ */ ü", step.body(step.disc(0)))
    top = step.product("top")
    for x, name in enumerate(["NAUO1", "", "=>[0:1:1:2]", "Next assembly relationship", "Bob's; #1"]):
        step.use(top, part, x, name)
    assert loaded(step.save()).objects.names == [r"1/4' café: Ω /* \ */ ü"] * 4 + ["Bob's; #1"]


@pytest.mark.parametrize("marks", [1024, 1])
def test_a_face_that_is_lost_is_named(marks, monkeypatch):
    monkeypatch.setattr("kdrender.load.formats.cad.step.bodies._MARKS", marks)
    step = Step()
    odd = step.disc(1, "VENDOR_SURFACE")
    step.product("part", step.body(step.disc(0), odd, step.disc(2)), step.body(step.disc(3), "#999"))
    with pytest.raises(kdrender.KdrenderError, match=f"the faces {odd}, #999 are damaged"):
        loaded(step.save())

    monkeypatch.setattr("kdrender.load.formats.cad.faces._MOST_LOST", 2 / 5)
    with pytest.warns(kdrender.KdrenderWarning, match=f"the faces {odd}, #999 are damaged"):
        assert colors(step.save(), 4) == [GREY, None, GREY, GREY]
    monkeypatch.setattr("kdrender.load.formats.cad.faces._MOST_LOST", 1)
    step.product("absent", "#998")
    with pytest.raises(kdrender.KdrenderError, match=r"a body cannot be drawn, .*#998"):
        loaded(step.save())


def test_a_cone_that_the_library_loses_by_its_seam_is_drawn():
    step = Step()
    place = step.place(0)
    rims = []
    corners = []
    for radius, height in ((5, 0), (2, -3)):
        centre = step(f"CARTESIAN_POINT('',(0.,0.,{height}.))")
        circle = step("CIRCLE('',{},{}.)".format(step(f"AXIS2_PLACEMENT_3D('',{centre},$,$)"), radius))
        corner = step(f"CARTESIAN_POINT('',(-{radius}.,1.E-14,{height}.))")  # rounding is the cause
        corners.append(step(f"VERTEX_POINT('',{corner})"))
        rims.append(step(f"EDGE_CURVE('',{corners[-1]},{corners[-1]},{circle},.T.)"))
    way = step("VECTOR('',{},1.)".format(step("DIRECTION('',(-1.,0.,1.))")))
    seam = step("EDGE_CURVE('',{},{},{},.T.)".format(*corners[::-1], step(f"LINE('',{corner},{way})")))
    edges = ((rims[1], "F"), (seam, "T"), (rims[0], "T"), (seam, "F"))
    loop = ",".join(step(f"ORIENTED_EDGE('',*,*,{edge},.{sense}.)") for edge, sense in edges)
    bound = step("FACE_OUTER_BOUND('',{},.T.)".format(step(f"EDGE_LOOP('',({loop}))")))
    cone = step(f"CONICAL_SURFACE('',{place},5.,0.785398163397449)")
    step.product("sink", step.body(step(f"ADVANCED_FACE('',({bound}),{cone},.F.)")))
    seen = colors_from_above(loaded(step.save()), [(1, 0.1), (3, 0.1), (-3, 0.1), (0.1, 4), (6, 0.1)])
    assert seen == [None, GREY, GREY, GREY, None]


def test_the_solids_of_one_product_are_parts_of_one_object():
    step = Step()
    shells = [step(f"CLOSED_SHELL('',({step.disc(x)}))") for x in range(2)]
    solids = [step(f"MANIFOLD_SOLID_BREP('{name}',{shell})") for name, shell in zip(("pin", ""), shells, strict=True)]
    hinge = step.product("hinge", *solids)
    door = step.product("door")
    for x in (0, 5):
        step.use(door, hinge, x)
    model = loaded(step.save())
    assert model.objects.names == ["hinge", "hinge"]
    assert paths_of(model) == ["door/hinge/pin", "door/hinge/body 2"] * 2
    assert model.unit == 1e-3


def assembly_of(*files):
    step = Step()
    top = step.product("top")
    for x, file in enumerate(files):
        step.use(top, step.outer_part(f"part {x}", file), x)
    return step


def save_part(name, unit=".MILLI.", x=0):
    step = Step(f"(LENGTH_UNIT()NAMED_UNIT(*)SI_UNIT({unit},.METRE.))")
    body = step.body(step.disc(x))
    step.paint(body, "red")
    step.product("inner name", body)
    step.save(name)


def test_parts_come_from_the_files_beside_an_assembly():
    save_part("sub/Pin.stp")
    assembly_of("pin.stp").save("sub/holder.stp")
    scene = kdrender.build(assembly_of("sub/holder.stp", r"C:\\work\\sub\\Pin.stp").save(), instancing="on")
    assert scene.objects == ["part 0", "part 1"]
    assert scene.occluded([(x, 0, 1) for x in range(3)], (0, 0, -1)).tolist() == [True, True, False]


def test_an_assembly_that_lacks_a_part_is_refused():
    save_part("pin.stp")
    for file, cause in [("gone.stp", "the part gone.stp is missing; put it"), ("pin.jt", "pin.jt is not a STEP file")]:
        with pytest.raises(kdrender.KdrenderError, match=cause):
            loaded(assembly_of("pin.stp", file).save())
    step = assembly_of("pin.stp")
    step(f"NEXT_ASSEMBLY_USAGE_OCCURRENCE('','','',{next(iter(step.shapes))},#999,$)")
    with pytest.raises(kdrender.KdrenderError, match="the part #999, which it does not define"):
        loaded(step.save())


def test_a_managed_document_leads_to_a_part_in_another_folder():
    save_part("sub/pin.stp")
    step = Step()
    part = step.product("part")
    step.use(step.product("top"), part, 1)
    file, document = step("DOCUMENT_FILE('17','',$,$,'',$)"), step("DOCUMENT('','',$,$)")
    version, folder = step("PRODUCT_DEFINITION_FORMATION('','',$)"), step("EXTERNAL_SOURCE(IDENTIFIER('sub'))")
    step(f"APPLIED_EXTERNAL_IDENTIFICATION_ASSIGNMENT('pin.stp',$,{folder},({file}))")
    step(f"PRODUCT_DEFINITION_WITH_ASSOCIATED_DOCUMENTS('','',{version},$,({file}))")
    step(f"DOCUMENT_PRODUCT_EQUIVALENCE('',$,{document},{version})")
    step(f"APPLIED_DOCUMENT_REFERENCE({document},'',({part}))")
    assert colors(step.save(), 2) == [None, RED]


def test_a_part_in_another_unit_keeps_its_size():
    save_part("pin.stp", ".CENTI.", x=1)
    seen = colors(assembly_of("pin.stp").save(), 16)
    assert (seen[5], seen[7], seen[13], seen[15]) == (None, RED, RED, None)


def test_a_part_outside_is_refused_and_a_note_on_a_whole_part_is_never_read():
    save_part("pin.stp")
    name = assembly_of("../pin.stp").save("model/a.step")
    with pytest.raises(kdrender.KdrenderError, match=r"the part ../pin.stp lies outside.*--asset-root"):
        loaded(name)
    assert colors(name, 1, asset_root=".") == [RED]

    step = Step()
    document = step(f"/* it's */ DOCUMENT_FILE('{Path('pin.stp').absolute()}','',$,$,'',$)")
    step(f"APPLIED_DOCUMENT_REFERENCE({document},'',({step.product('part', step.body(step.disc(0)))}))")
    assert colors(step.save("model/b.step"), 1) == [GREY]
    assert b"pin" not in Entities(step.text().encode()).excerpt(range(100), {})


def test_files_that_name_each_other_are_refused():
    assembly_of("a.step").save("b.step")
    with pytest.raises(kdrender.KdrenderError, match="cycle"):
        loaded(assembly_of("b.step").save())


def test_a_damaged_assembly_loads_or_gets_our_own_error(rng, monkeypatch):
    """Open CASCADE may crash on damage, and so has a process of its own. Here it gives nothing, which is quick."""
    monkeypatch.setattr("kdrender.load.formats.cad.step.bodies.glb_of", lambda *_, **__: b"")
    save_part("pin.stp")
    step = assembly_of("pin.stp")
    body = step.body("#3")
    part, top = step.product(r"\X2\00E9\X0\\", body), step.product("top")
    usage, link = step.use(top, part, 1)
    step(f"INVISIBILITY(({step.paint(body, 'red', within=usage, path=[link])}))")
    whole = np.frombuffer(step.text().encode(), np.uint8)
    for _ in range(200):
        text = whole.copy()
        text[rng.integers(len(text), size=6)] = rng.choice(list(b"0123456789'();,#$/*.E\\\xff"), 6)
        Path("a.step").write_bytes(text.tobytes())
        with pytest.raises(kdrender.KdrenderError, match=r"^a.step: "), warnings.catch_warnings(action="error"):
            loaded("a.step")
