"""Tests of what an FBX shows. Each file holds many cases, since its reader is a program that is slow to start."""

from itertools import count
from pathlib import Path

import numpy as np
import psutil
import pytest
from support.loading import chunks_of, gap_between, loaded, numbered_corners, paths_of, played
from support.scenery import save_texture
from support.shapes import SHARED, needs_shared

from kdrender.description.material import ALPHA, GREEN, WHITE, Material

SQUARE = "Vertices: *12 { a: 0,0,0, 1,0,0, 1,1,0, 0,1,0 }\nPolygonVertexIndex: *4 { a: 0,1,2,-4 }\n"
STRIP = (
    "Vertices: *18 { a: 0,0,0, 1,0,0, 1,1,0, 0,1,0, 2,0,0, 2,1,0 }\nPolygonVertexIndex: *8 { a: 0,1,2,-4, 1,4,5,-3 }\n"
)
TICKS = 46186158000  # in a second
LINEAR_KEYS = "KeyAttrFlags: *1 { a: 4 }\nKeyAttrDataFloat: *4 { a: 0,0,0,0 }\nKeyAttrRefCount: *1 { a: 2 }"


def layer(kind, array, mapping, values):
    return f"""LayerElement{kind}: 0 {{
MappingInformationType: "{mapping}"
ReferenceInformationType: "Direct"
{array}: *{np.size(values)} {{ a: {",".join(map(str, np.ravel(values)))} }}
}}
"""


def painted(*color):
    return SQUARE + layer("Color", "Colors", "ByPolygonVertex", [color] * 4)


class Document:
    """An FBX that is being written."""

    def __init__(self, creator="FBX SDK/FBX Plugins version 2020.2"):
        self._creator = creator
        self._numbers = count(1)
        self._objects = []
        self._links = []

    def add(self, kind, name="", subtype="", body="", **properties):
        number = next(self._numbers)
        rows = [f'P: "{key}", "", "", "", {",".join(map(str, np.ravel(value)))}\n' for key, value in properties.items()]
        body += f"\nProperties70: {{\n{''.join(rows)}}}"
        self._objects.append(f'{kind}: {number}, "{kind}::{name}", "{subtype}" {{\n{body}\n}}\n')
        return number

    def link(self, child, parent, slot=None):
        self._links.append(f'C: "OP", {child}, {parent}, "{slot}"\n' if slot else f'C: "OO", {child}, {parent}\n')

    def node(self, name, geometry=SQUARE, parent=0, **properties):
        node = self.add("Model", name, "Mesh", **properties)
        self.link(node, parent)
        self.link(self.add("Geometry", subtype="Mesh", body=geometry), node)
        return node

    def material(self, name, geometry=SQUARE, shading="lambert", **properties):
        """Add a node that has a material with these properties, and return the material."""
        material = self.add("Material", body=f'ShadingModel: "{shading}"', **properties)
        self.link(material, self.node(name, geometry))
        return material

    def texture(self, material, slot, file, **properties):
        self.link(self.add("Texture", body=f'RelativeFilename: "{file}"', **properties), material, slot)

    def take(self, name, *tracks):
        """Add a take from second 1 to second 3. A track has a node, a property, its component and its two values."""
        ticks = [seconds * TICKS for seconds in (1, 3)]
        layer = self.add("AnimationLayer")
        self.link(layer, self.add("AnimationStack", name, LocalStart=ticks[0], LocalStop=ticks[1]))
        for node, slot, component, (first, last) in tracks:
            keys = f"KeyTime: *2 {{ a: {ticks[0]},{ticks[1]} }}\nKeyValueFloat: *2 {{ a: {first},{last} }}\n"
            value = self.add("AnimationCurveNode")
            self.link(value, layer)
            self.link(value, node, slot)
            self.link(self.add("AnimationCurve", body=keys + LINEAR_KEYS), value, component)

    def write(self):
        Path("a.fbx").write_text(f"""; FBX 7.4.0 project file
FBXHeaderExtension: {{\nFBXVersion: 7400\nCreator: "{self._creator}"\n}}
Objects: {{\n{"".join(self._objects)}}}
Connections: {{\n{"".join(self._links)}}}
""")

    def read(self):
        """Load the file, and return each object's mesh and its first material, by its name."""
        self.write()
        model = loaded("a.fbx")
        self.paths = paths_of(model)
        names = [path.split("/")[-1] for path in self.paths]
        meshes = {name: next(iter(part.prototype.meshes())) for name, part in zip(names, model.parts, strict=True)}
        return meshes, {name: model.description.materials[mesh.materials[0]] for name, mesh in meshes.items()}


def test_what_is_hidden_is_left_out():
    document = Document()
    hidden = document.node("hidden", Visibility=0)
    document.node("heir", parent=hidden)
    document.node("free", parent=hidden, **{"Visibility Inheritance": 0})
    document.node("child", parent=document.node("not shown", Show=0))
    for shown in (0, 1):
        display_layer = document.add("CollectionExclusive", subtype="DisplayLayer", Show=shown)
        document.link(document.node(f"layer {shown}"), display_layer)
    for name in ("rock_LOD1", "rock_LOD0", "tree_LOD2", "UCX_rock"):
        document.node(name)
    document.node("holed", STRIP + layer("Hole", "Hole", "ByPolygon", [1, 0]))
    handle = 'Order: 2\nForm: "Open"\nPoints: *8 { a: 0,0,0,1, 1,0,0,1 }\nKnotVector: *4 { a: 0,0,1,1 }'
    document.add("Geometry", subtype="NurbsCurve", body=handle)  # which is not worth a warning
    meshes, _ = document.read()
    assert "not shown/child" in document.paths
    assert set(meshes) == {"free", "child", "layer 1", "rock_LOD0", "tree_LOD2", "holed"}
    assert np.unique(meshes["holed"].corners()[..., 0]).tolist() == [1, 2]


def test_paint_replaces_a_stand_in_and_opacity_is_found_wherever_it_is():
    document = Document()
    document.material("stand-in", painted(0.2, 0.4, 0.6, 0), DiffuseColor=(0.5, 0.5, 0.5))
    document.material("tinted", painted(0.2, 0.4, 0.6, 1), DiffuseColor=(1, 0.5, 0.5))
    document.material("unpainted", painted(1, 1, 1, 1), DiffuseColor=(0.5, 0.5, 0.5))
    opacities = {
        "opaque": (1, {"TransparentColor": WHITE, "TransparencyFactor": 1}),
        "by colour": (0.75, {"TransparentColor": (0.25, 0.25, 0.25), "TransparencyFactor": 1, "Opacity": 1}),
        "stated": (0.5, {"TransparentColor": (1, 0, 0), "TransparencyFactor": 0.5, "Opacity": 0.5}),
        "unconfirmed": (1, {"TransparencyFactor": 0, "Opacity": 0}),
    }
    for name, (_, properties) in opacities.items():
        document.material(name, **properties)
    channels = {  # the slot, the texels' alpha, and the channel that holds the opacity
        "leaf": ("DiffuseColor", (0, 255), ALPHA),
        "gloss": ("DiffuseColor", (30, 200), None),
        "no alpha at all": ("DiffuseColor", (0, 0), None),
        "gloss in islands": ("DiffuseColor", np.pad(np.full((4, 4), 200), 2), None),
        "glow": ("DiffuseColor", 200 * np.outer(np.hanning(32), np.hanning(32)), ALPHA),
        "mask": ("TransparentColor", (255, 255), GREEN),
        "veil": ("TransparencyFactor", (30, 200), ALPHA),
    }
    for name, (slot, alphas, _) in channels.items():
        image = save_texture(f"{name}.png", [[(9, 9, 9, alpha) for alpha in row] for row in np.atleast_2d(alphas)])
        document.texture(document.material(name), slot, image)

    meshes, materials = document.read()
    assert meshes["stand-in"].colors.corners()[0, 0].tolist() == [51, 102, 153, 255]
    assert [materials[name].color for name in ("stand-in", "tinted", "unpainted")] == [WHITE, (1, 0.5, 0.5), (0.5,) * 3]
    for name, (opacity, _) in opacities.items():
        assert materials[name].opacity == opacity, name
    for name, (_, _, channel) in channels.items():
        assert getattr(materials[name].maps.get("opacity"), "channel", None) == channel, name


def test_bumps_gloss_glass_and_the_layout_of_a_texture():
    document = Document()
    heights = save_texture("heights.png", [[(level,) * 3 for level in (0, 80, 160, 240)]])
    normals = save_texture("normals.png", [[(128, 128, 255)]])
    document.texture(document.material("heights"), "Bump", heights)
    document.texture(document.material("normals", BumpFactor=0.5), "Bump", normals)
    document.texture(document.material("gloss", shading="phong", SpecularColor=WHITE), "ShininessExponent", heights)
    layout = {"Scaling": (3, 2, 1), "TextureScalingPivot": (1, 0, 0), "Rotation": (0, 0, 90), "UVSwap": 1}
    document.texture(document.material("tiled"), "DiffuseColor", normals, **layout)
    physical = {
        "ClassIDa": 0x3D6B1CEC,
        "ClassIDb": -0x21523FFF,
        "Parameters|transparency": 1,
        "Parameters|trans_ior": 2,
    }
    properties = {f"3dsMax|{name}": value for name, value in physical.items()}
    document.material("glass", shading="unknown", Opacity=0, TransparencyFactor=1, **properties)

    _, materials = document.read()
    assert materials["heights"].maps["normal"].bitmap.pixels[0, 1, :3].tolist() == [126, 128, 255]
    assert materials["normals"].normal_scale == 0.5
    assert materials["gloss"].maps["roughness"].levels == (1, 0)
    assert image_place(materials["tiled"], 2, 1) == pytest.approx((4, -2))
    assert (materials["glass"].transmission, materials["glass"].ior, materials["glass"].opacity) == (1, 2, 1)


def image_place(material, u, v):
    """Return where a UV lies in a material's colour image, with v running up."""
    x, y = np.reshape(material.maps["color"].transform, (2, 3)) @ (u, 1 - v, 1)
    return x, 1 - y


def test_blender_inverts_the_scale_of_a_texture_but_not_its_offset():
    """Its only mesh is hidden and wholly clear, too, and is drawn all the same."""
    document = Document("Blender (stable FBX IO) - 4.2.0 - 5.12.3")
    material = document.add("Material", TransparencyFactor=1)
    document.link(material, document.node("floor", Visibility=0))
    image = save_texture("t.png", [[(9, 9, 9)]])
    mapping = {"Scaling": (0.5, 0.25, 1), "Translation": (0.25, 0, 0), "Rotation": (0, 0, -np.pi / 2)}
    document.texture(material, "DiffuseColor", image, **mapping)
    _, materials = document.read()
    assert image_place(materials["floor"], 1, 1) == pytest.approx((0.25 - 4, 2))
    assert materials["floor"].opacity == 1


def test_only_a_mesh_that_is_shown_smooth_is_subdivided():
    document = Document()
    strip = STRIP + layer("Hole", "Hole", "ByPolygon", [1, 0]) + "PreviewDivisionLevels: 1\nRenderDivisionLevels: 2\n"
    document.node("plain", strip + "Smoothness: 0")
    document.node("from ZBrush", strip + "Smoothness: 3\nBoundaryRule: 0")
    document.node("cornered", strip + "Smoothness: 3\nBoundaryRule: 1")
    document.node("round", strip + "Smoothness: 2\nBoundaryRule: 2")
    pin = layer("VertexCrease", "VertexCrease", "ByVertice", [0, 0, 0, 0, 0, 1])
    document.node("pinned", strip + pin + "Smoothness: 2\nBoundaryRule: 2")
    meshes, _ = document.read()
    assert [len(mesh) for mesh in meshes.values()] == [2, 2, 32, 32, 32]
    assert [mesh.corners().sum(2).max() == 3 for mesh in meshes.values()] == [True, True, True, False, True]


@needs_shared
def test_a_creased_cube_is_mayas():
    path = SHARED / "models/more/subdivision/maya_subsurf_3x_cube_crease"
    (ours,) = chunks_of(loaded(f"{path}_7500_ascii.fbx"))
    lines = path.with_suffix(".obj").read_text().splitlines()
    mayas = np.array([line.split()[1:] for line in lines if line.startswith("v ")], float)
    distances = np.linalg.norm(np.unique(ours.corners().reshape(-1, 3), axis=0)[:, None] - mayas, axis=2)
    assert max(distances.min(0).max(), distances.min(1).max()) < 1e-5


@needs_shared
def test_an_old_version_is_visible():
    assert loaded(SHARED / "models/misread/fbx/max7_cube_5000_binary.fbx").counts[0] == 12


def test_a_material_whose_texture_is_lost_keeps_its_own_color():
    document = Document()
    for name, color in {"red": (1, 0, 0), "black": (0, 0, 0)}.items():
        document.texture(document.material(name, DiffuseColor=color), "DiffuseColor", "lost.png")
    document.texture(document.material("no file"), "DiffuseColor", ".")
    with pytest.warns(UserWarning, match="lost.png"):
        _, materials = document.read()
    assert (materials["red"].color, materials["black"].color) == ((1, 0, 0), Material().color)


def test_takes_move_and_hide_nodes_and_aim_cameras():
    document = Document()
    mover = document.node("mover")
    blinker = document.node("blinker")
    document.node("last")
    camera = document.add("Model", "eye", "Camera", **{"Lcl Translation": (0, 0, 5)})
    document.link(camera, 0)
    document.link(document.add("NodeAttribute", subtype="Camera", ApertureMode=2, FieldOfView=40), camera)
    document.link(mover, camera, "LookAtProperty")
    document.take("empty")
    document.take("slide", (mover, "Lcl Translation", "d|X", (0, 8)), (blinker, "Visibility", "d|Visibility", (1, 0)))
    document.write()

    before = psutil.Process().children()
    clip = played("a.fbx").clip
    middle, end = clip.posed(0.5), clip.posed(9)
    assert clip.duration == 2
    assert [numbered_corners(pose)[0][0, 0] for pose in (middle, end)] == pytest.approx([2, 8])
    assert [list(numbered_corners(pose)) for pose in (middle, end)] == [[0, 1, 2, 3, 4, 5], [0, 1, 4, 5]]
    assert middle.description.file_cameras[0].ahead == pytest.approx((2, 0, -5))
    clip.close()
    assert psutil.Process().children() == before


def test_all_takes_play_at_once_and_the_first_counts():
    document = Document()
    left = document.node("left")
    right = document.node("right")
    document.take("slide", (left, "Lcl Translation", "d|X", (0, 8)))
    document.take("covered", (left, "Lcl Translation", "d|X", (0, -8)))
    document.take("rise", (right, "Lcl Translation", "d|Y", (0, 4)), (left, "Lcl Translation", "d|X", (0, 80)))
    document.take("grow", (left, "Lcl Scaling", "d|Y", (1, 5)))
    document.write()
    corners = numbered_corners(loaded("a.fbx", animation="all", time=0.5))
    assert corners[0][:, 0].min() == pytest.approx(2)
    assert np.ptp(corners[0][:, 1]) == pytest.approx(2)
    assert corners[2][:, 1].min() == pytest.approx(1)


@pytest.mark.parametrize(
    ("creator", "powers"),
    [
        ("FBX SDK/FBX Plugins version 2020.2", [25, 5, 1, 25, 4, 1000 / (4 * np.pi)]),
        ("Blender (stable FBX IO) - 2.78 (sub 0) - 3.7.7", [25, 5, 1, 25, 4, 25000]),
        ("Blender (stable FBX IO) - 3.4.1 - 4.37.1", np.divide([1, 1, 1, 1, 1, 1000], 4 * np.pi)),
    ],
)
def test_a_lamp_lights_the_model_as_its_decay_or_its_watts_say(creator, powers):
    document = Document(creator)
    document.node("five metres away")
    for decay, start, percent in [(0, 0, 100), (1, 0, 100), (2, 0, 100), (2, 3000, 100), (2, 200, 100), (2, 3000, 1e5)]:
        node = document.add("Model", "lamp", "Light", **{"Lcl Translation": (0, 0, 500)})
        document.link(node, 0)
        lamp = document.add("NodeAttribute", subtype="Light", DecayType=decay, DecayStart=start, Intensity=percent)
        document.link(lamp, node)
    document.write()
    lights = loaded("a.fbx").description.file_lights
    assert [light.power[0] / 100**2 for light in lights] == pytest.approx(powers, rel=1e-4)


@needs_shared
def test_a_skin_in_a_later_take_agrees_with_maya():
    folder = SHARED / "models/more/animation/fbx"
    model = loaded(folder / "maya_game_sausage_7500_binary_combined.fbx", animation="spin", time=7 / 24)
    lines = (folder / "maya_game_sausage_spin_7.obj").read_text().splitlines()
    assert gap_between(model, np.float64([line.split()[1:] for line in lines if line.startswith("v ")])) < 1e-6
