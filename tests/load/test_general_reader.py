"""trimesh as the general reader: its formats, its rules for assets, and its agreement with our own readers."""

import io
import sys
import zipfile
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import trimesh
from support.commands import refused
from support.loading import colors_of, corners_of, loaded, paths_of, volume_of
from support.scenery import save_texture
from support.shapes import lumpy_ball
from test_cases import BLUE, GREEN, RED, albedo, at

import kdrender
from kdrender.inputs import recording
from kdrender.load.formats import MESH_FORMATS, MeshFormat
from kdrender.shapes.primitive import POINT

SQUARE = "<VertexBuffer><Positions>0 0 0, 1 0 0, 0 1 0, 1 1 0</Positions>{}</VertexBuffer>"
COLOR = '<SurfaceAttributes><Color xsi:type="RGBAColorType" red="{}" green="{}" blue="{}"/></SurfaceAttributes>'
MOVED_BY_THE_VIEW = (
    "<DefaultViewProperty><OccurenceId><id>1</id><id>4</id></OccurenceId><RelativePosition/></DefaultViewProperty>"
)
WPF = (
    'xmlns="http://schemas.microsoft.com/winfx/2006/xaml/presentation" '
    'xmlns:x="http://schemas.microsoft.com/winfx/2006/xaml"'
)


def in_order(triangles):
    """Return triangles in an order of their own, each from its least corner on, so that two readers' compare."""
    rows = []
    for corners in (np.round(triangles, 4) + 0.0).tolist():
        first = corners.index(min(corners))
        rows.append(corners[first:] + corners[:first])
    return sorted(rows)


def test_every_reader_but_the_general_one_has_its_reason():
    for suffix, mesh_format in MESH_FORMATS.items():
        assert bool(mesh_format.reason) == (mesh_format.module != MeshFormat().module), suffix


@pytest.mark.parametrize("suffix", ["obj", "ply", "stl", "off", "glb", "gltf", "3mf", "dae", "zip", "zae", "vtu"])
@pytest.mark.filterwarnings("ignore:.*meshio.*:DeprecationWarning")
def test_our_own_readers_have_trimeshs_geometry(suffix):
    ball = lumpy_ball(2)
    ball.vertices = np.round(ball.vertices * 16) / 16
    name = f"a.{suffix}"
    if suffix in ("glb", "gltf", "3mf"):
        scene = trimesh.Scene(ball)
        scene.add_geometry(ball, transform=trimesh.transformations.rotation_matrix(np.pi / 2, (0, 0, 1), (3, 0, 0)))
        scene.export(name)
    elif suffix in ("zip", "zae"):
        inner = {"zip": "obj", "zae": "dae"}[suffix]
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr(f"ball.{inner}", ball.export(file_type=inner))
    elif suffix == "vtu":
        import meshio

        meshio.write_points_cells(name, ball.vertices, {"triangle": ball.faces})
    else:
        ball.export(name)
    theirs = trimesh.load_scene(name, process=False).triangles
    assert len(theirs) >= len(ball.faces)
    assert in_order(corners_of(loaded(name))) == in_order(theirs)


def test_our_xyz_reader_has_trimeshs_points(rng):
    trimesh.PointCloud(rng.random((20, 3))).export("a.xyz")
    np.testing.assert_allclose(corners_of(loaded("a.xyz"), POINT)[:, 0], trimesh.load("a.xyz").vertices)


def test_our_step_reader_has_trimeshs_shape():
    """The two cut curved surfaces differently, and trimesh gives metres where the file has inches."""
    path = Path(__file__).parent / "samples/pins.step"
    theirs = trimesh.load_scene(path).triangles / 0.0254
    assert volume_of(corners_of(loaded(path))) == pytest.approx(volume_of(theirs), rel=0.05)


def test_trimesh_finds_assets_only_where_we_allow_and_each_is_recorded(monkeypatch):
    monkeypatch.setitem(MESH_FORMATS, ".obj", MeshFormat())
    Path("model").mkdir()
    Path("model/m.obj").write_text("mtllib M.MTL\nusemtl a\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nf 1/1 2/1 3/1\n")
    Path("model/m.mtl").write_text("newmtl a\nmap_Kd ../red.png\n")
    save_texture("red.png", [[[255, 0, 0]]])
    with pytest.warns(kdrender.KdrenderWarning, match="red.png lies outside"), recording() as inputs:
        assert not loaded("model/m.obj").description.materials[0].maps
    assert {path.name for path in inputs.files} == {"m.obj", "m.mtl"}
    with recording() as inputs:
        (material,) = loaded("model/m.obj", asset_root=".").description.materials
    assert material.maps["color"].bitmap.pixels.tolist() == [[[255, 0, 0, 255]]]
    assert {path.name for path in inputs.files} == {"m.obj", "m.mtl", "red.png"}


@pytest.mark.parametrize(("name", "library"), [("a.3dxml", "networkx"), ("a.dxf", "ezdxf"), ("a.vtu", "meshio")])
def test_a_missing_library_names_its_extra(name, library, monkeypatch):
    Path(name).write_text("x")
    monkeypatch.setitem(sys.modules, library, None)
    refused("build", name, naming=[name, "pip install 'kdrender[formats]'"])


def link(tag, number, parent, child, more=""):
    ends = f"<IsAggregatedBy>{parent}</IsAggregatedBy><IsInstanceOf>{child}</IsInstanceOf>"
    return f'<{tag} id="{number}" name="n">{ends}{more}</{tag}>'


def part(number, name, file):
    return (
        f'<Reference3D id="{number}" name="{name}"/>'
        f'<ReferenceRep id="{number}r" format="TESSELLATED" associatedFile="urn:3DXML:{file}"/>'
    ) + link("InstanceRep", f"{number}i", number, f"{number}r")


def rep(content):
    return f'<X xmlns="urn:3ds" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"><Root>{content}</Root></X>'


def threedxml(structure, **files):
    product = f'<ProductStructure root="1"><Reference3D id="1" name="cart"/>{structure}</ProductStructure>'
    with zipfile.ZipFile("a.3dxml", "w") as archive:
        archive.writestr("Manifest.xml", "<Manifest><Root>top.3dxml</Root></Manifest>")
        archive.writestr("top.3dxml", f'<Model_3dxml xmlns="urn:3ds">{product}</Model_3dxml>')
        for name, content in files.items():
            archive.writestr(name.replace("_", "."), content)
    return "a.3dxml"


def test_a_3dxml_keeps_parts_that_share_a_name_and_draws_each_face_once():
    coarse = '<PolygonalLOD><Faces><Face triangles="0 1 3"/></Faces></PolygonalLOD>'
    faces = f'<Faces><Face triangles="0 1 2"/><Face fans="1 3 2">{COLOR.format(0, 0, 1)}</Face></Faces>'
    two_colors = rep(f"<Rep>{COLOR.format(1, 0, 0)}{coarse}{faces}{SQUARE.format('')}</Rep>")
    green = rep(f'{COLOR.format(0, 1, 0)}<Rep><Faces><Face strips="0 1 2 3"/></Faces>{SQUARE.format("")}</Rep>')
    moved = "<RelativeMatrix>1 0 0 0 1 0 0 0 1 5 0 0</RelativeMatrix>"
    structure = part(2, "plate", "a.3DRep") + part(3, "plate", "b.3DRep")
    structure += link("Instance3D", 4, 1, 2) + link("Instance3D", 5, 1, 3, moved)
    model = loaded(threedxml(structure, a_3DRep=two_colors, b_3DRep=green))
    assert corners_of(model)[:, :, 0].min(1).tolist() == [0, 0, 5, 5]
    assert colors_of(model).tolist() == [[255, 0, 0], [0, 0, 255], [0, 255, 0], [0, 255, 0]]
    assert paths_of(model) == ["cart/plate"] * 2
    assert model.description.up == "+Z"


def test_a_3dxml_keeps_a_tiled_texture_beside_plain_faces():
    image = io.BytesIO()
    PIL.Image.new("RGB", (2, 2), (0, 0, 255)).save(image, "PNG")
    applied = '<MaterialApplication><MaterialId id="urn:3DXML:CATMaterialRef.3dxml#7"/></MaterialApplication>'
    uvs = '<TextureCoordinates dimension="2D">0 0, 4 0, 0 4, 4 4</TextureCoordinates>'
    face = '<Faces><Face triangles="0 1 2"/></Faces>'
    textured = f"<Rep><SurfaceAttributes>{applied}</SurfaceAttributes>{face}{SQUARE.format(uvs)}</Rep>"
    texture = '<Attr Name="TextureImage" Value="urn:3DXML:i.3dxml#1"/>'
    name = threedxml(
        part(2, "plate", "a.3DRep") + link("Instance3D", 4, 1, 2),
        a_3DRep=rep(f"{textured}<Rep>{face}{SQUARE.format('')}</Rep>"),
        CATMaterialRef_3dxml='<M><MaterialDomain id="7" associatedFile="urn:3DXML:m.3DRep"/></M>',
        m_3DRep=f'<M><Feature Alias="RenderingFeature">{texture}</Feature></M>',
        i_3dxml='<M><CATRepImage><CATRepresentationImage id="1" associatedFile="urn:3DXML:t.png"/></CATRepImage></M>',
        t_png=image.getvalue(),
    )
    model = loaded(name)
    with_texture, plain = model.description.materials
    assert with_texture.maps["color"].bitmap.pixels[0, 0].tolist() == [0, 0, 255, 255] and not plain.maps
    assert model.objects.listed("") == ["plate"]


@pytest.mark.parametrize(
    ("structure", "cause"),
    [
        (part(2, "plate", "a.3DRep") + link("Instance3D", 4, 1, 2), "binary"),
        (link("Instance3D", 4, 1, "urn:3DXML:other.3dxml#1"), "other.3dxml is not in its archive"),
        (link("Instance3D", 4, 1, 9), "does not define"),
        (MOVED_BY_THE_VIEW, "moves single parts"),
        (MOVED_BY_THE_VIEW.replace("RelativePosition", 'GeneralAttributes visible="false"'), "hides single parts"),
        (link("Instance3D", 4, 1, "urn:3DXML:top.3dxml#1"), "cycle"),
        (
            "".join(
                f'<Reference3D id="{k + 1}" name="n"/>'
                + link("Instance3D", f"a{k}", k, k + 1)
                + link("Instance3D", f"b{k}", k, k + 1)
                for k in range(1, 40)
            ),
            "past the limit",
        ),
    ],
    ids=["binary", "external", "undefined", "moved", "hidden", "cycle", "huge"],
)
def test_a_3dxml_that_would_lose_parts_or_never_end_is_refused(structure, cause):
    refused("build", threedxml(structure, a_3DRep=b"V5_CFV2\0"), naming=["a.3dxml", cause])


def version_3_part(name, color, form="TESSELLATED"):
    """Return a document with one square, which it holds itself. All such documents use the same ids."""
    mesh = f'<Rep>{COLOR.format(*color)}<Faces><Face strips="0 1 2 3 "/></Faces>{SQUARE.format("")}</Rep>'
    return f"""<Model_3dxml xmlns="urn:3ds" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">
      <ProductStructure root="1">
        <Reference3D id="1" name="{name}"/>{link("InstanceRep", 4, 1, "urn:3DXML:Reference:loc:5")}
        <ReferenceRep id="5"/><RepFormat format="{form}" owner="5" associatedFile="urn:3DXML:Representation:loc:1"/>
      </ProductStructure>
      <GeometricRepresentationSet>
        <Representation id="1"><AssociatedXML>{mesh}</AssociatedXML></Representation>
      </GeometricRepresentationSet>
    </Model_3dxml>"""


def test_a_3dxml_is_assembled_from_the_documents_in_its_archive():
    moved = "<RelativeMatrix>1 0 0 0 1 0 0 0 1 {} 0 0</RelativeMatrix>"
    structure = link("Instance3D", 4, 1, "urn:3DXML:Reference:ext:red.3dxml#1")
    structure += link("Instance3D", 5, 1, "urn:3DXML:blue.3dxml#1", moved.format(5))
    structure += link("Instance3D", 6, 1, "urn:3DXML:blue.3dxml#1", moved.format(9))
    red = version_3_part("red", (1, 0, 0))
    model = loaded(threedxml(structure, red_3dxml=red, blue_3dxml=version_3_part("blue", (0, 0, 1))))
    drawn = zip(corners_of(model)[:, :, 0].min(1).tolist(), colors_of(model).tolist(), strict=True)
    assert sorted(drawn)[::2] == [(0, [255, 0, 0]), (5, [0, 0, 255]), (9, [0, 0, 255])]
    exact = version_3_part("blue", (0, 0, 1), form="EXACT")
    refused("build", threedxml(structure, red_3dxml=red, blue_3dxml=exact), naming=["blue.3dxml", "binary"])


def test_an_unzipped_3dxml_has_its_parts_as_assets():
    Path("model").mkdir()
    Path("red.3dxml").write_text(version_3_part("red", (1, 0, 0)))
    assert colors_of(loaded("red.3dxml")).tolist() == [[255, 0, 0]] * 2
    structure = '<Reference3D id="1"/>' + link("Instance3D", 4, 1, "urn:3DXML:../red.3dxml#1")
    Path("model/a.3dxml").write_text(f'<M><ProductStructure root="1">{structure}</ProductStructure></M>')
    refused("build", "model/a.3dxml", naming=["red.3dxml", "--asset-root"])
    with recording() as inputs:
        assert loaded("model/a.3dxml", asset_root=".").counts[0] == 2
    assert {path.name for path in inputs.files} == {"a.3dxml", "red.3dxml"}


def test_a_3dxml_is_held_to_the_limit_on_unpacking():
    with zipfile.ZipFile("a.3dxml", "w") as archive:
        archive.writestr("Manifest.xml", "")
        archive.filelist[0].file_size = 1 << 40
    refused("build", "a.3dxml", naming=["unpacks to", "limit"])


def test_xaml_as_people_write_it():
    Path("a.xaml").write_text(f"""<Viewport3D {WPF}>
      <Viewport3D.Resources><MeshGeometry3D x:Key="sail" Positions="0,0,0 1,0,0 0,1,0"/></Viewport3D.Resources>
      <ModelVisual3D>
        <ModelVisual3D.Transform><TranslateTransform3D OffsetZ="7"/></ModelVisual3D.Transform>
        <ModelVisual3D.Content><Model3DGroup>
          <GeometryModel3D Geometry="{{StaticResource sail}}">
            <GeometryModel3D.Material><DiffuseMaterial Brush="Red"/></GeometryModel3D.Material>
          </GeometryModel3D>
          <GeometryModel3D Geometry="{{StaticResource sail}}">
            <GeometryModel3D.Material><DiffuseMaterial><DiffuseMaterial.Brush>
              <SolidColorBrush Color="#FF0000FF"/>
            </DiffuseMaterial.Brush></DiffuseMaterial></GeometryModel3D.Material>
            <GeometryModel3D.Transform><Transform3DGroup>
              <ScaleTransform3D ScaleX="2"/>
              <RotateTransform3D CenterX="1"><RotateTransform3D.Rotation>
                <AxisAngleRotation3D Axis="0,0,1" Angle="90"/>
              </RotateTransform3D.Rotation></RotateTransform3D>
            </Transform3DGroup></GeometryModel3D.Transform>
          </GeometryModel3D>
        </Model3DGroup></ModelVisual3D.Content>
      </ModelVisual3D>
    </Viewport3D>""")
    model = loaded("a.xaml")
    expected = [[(0, 0, 7), (1, 0, 7), (0, 1, 7)], [(1, -1, 7), (1, 1, 7), (0, -1, 7)]]
    np.testing.assert_allclose(corners_of(model), expected, atol=1e-12)
    assert colors_of(model).tolist() == [[255, 0, 0], [0, 0, 255]]


RED_PAINT = '<DiffuseMaterial Brush="Red"/>'


def painted_xaml(front=RED_PAINT, back=""):
    """Write a unit square whose UVs run from 2 to 4, and return its name."""
    Path("a.xaml").write_text(f"""<GeometryModel3D {WPF}>
      <GeometryModel3D.Geometry>
        <MeshGeometry3D Positions="0,0,0 1,0,0 1,1,0 0,1,0" TriangleIndices="0 1 2 0 2 3"
          TextureCoordinates="2,4 4,4 4,2 2,2"/>
      </GeometryModel3D.Geometry>
      <GeometryModel3D.BackMaterial>{back}</GeometryModel3D.BackMaterial>
      <GeometryModel3D.Material><MaterialGroup>{front}</MaterialGroup></GeometryModel3D.Material>
    </GeometryModel3D>""")
    return "a.xaml"


def with_brush(brush, kind="DiffuseMaterial"):
    return f"<{kind}><{kind}.Brush>{brush}</{kind}.Brush></{kind}>"


def test_xaml_lays_a_brush_over_the_box_of_the_uvs():
    save_texture("t.png", np.array([[RED, GREEN], [BLUE, BLUE]]).repeat(8, 0).repeat(8, 1) * 255)
    stops = '<GradientStop Color="Blue" Offset="0.6"/><GradientStop Color="Red" Offset="0.4"/>'
    tiles = '<ImageBrush ImageSource="/App;component/t.png" ViewportUnits="Absolute" TileMode="Tile"/>'
    seen_by_brush = {
        '<ImageBrush ImageSource="t.png"/>': {(0.2, 0.8): RED, (0.8, 0.8): GREEN, (0.2, 0.2): BLUE},
        tiles: {(0.1, 0.9): RED, (0.4, 0.9): GREEN, (0.6, 0.9): RED},
        f'<LinearGradientBrush EndPoint="0,1">{stops}</LinearGradientBrush>': {(0.9, 0.8): RED, (0.1, 0.2): BLUE},
        f"<RadialGradientBrush>{stops}</RadialGradientBrush>": {(0.5, 0.6): RED, (0.5, 0.1): BLUE},
    }
    row = ""
    for place, brush in enumerate(seen_by_brush):
        model = Path(painted_xaml(with_brush(brush))).read_text()
        row += f'<Model3DGroup Transform="1 0 0 0 0 1 0 0 0 0 1 0 {place} 0 0 1">{model}</Model3DGroup>'
    Path("a.xaml").write_text(f"<Viewport3D {WPF}>{row}</Viewport3D>")
    scene = kdrender.build("a.xaml")
    for place, seen in enumerate(seen_by_brush.values()):
        np.testing.assert_allclose([albedo(scene, place + x, y) for x, y in seen], list(seen.values()), atol=1e-3)


def test_xaml_has_a_back_of_its_own_and_the_front_keeps_its_numbers():
    scene = kdrender.build(painted_xaml(back='<DiffuseMaterial Brush="Blue"/>'))
    assert albedo(scene, 0.7, 0.2) == pytest.approx(RED)
    assert at(scene, 0.7, 0.2, eye=(0.7, 0.2, -10)).aovs["albedo"][0, 0] == pytest.approx(BLUE)
    assert scene.intersect((0.2, 0.7, 1), (0, 0, -1)).face == 1


def test_xamls_layers_make_one_material():
    layers = '<DiffuseMaterial Brush="White" Color="Red"/><DiffuseMaterial Brush="#330000FF"/>'
    layers += '<EmissiveMaterial Brush="Lime"/><SpecularMaterial Brush="White" SpecularPower="30"/>'
    model = loaded(painted_xaml(layers))
    assert colors_of(model).tolist() == [[204, 0, 51]] * 2
    (material,) = model.description.materials
    assert (material.type, material.roughness, material.emission, material.alpha) == ("pbr", 0.5, (0, 1, 0), "opaque")


def test_xaml_warns_of_a_brush_that_a_program_would_supply():
    with pytest.warns(kdrender.KdrenderWarning, match="brush ImageBrush"):
        model = loaded(painted_xaml(RED_PAINT + with_brush("<ImageBrush/>", "EmissiveMaterial")))
    assert colors_of(model).tolist() == [[255, 0, 0]] * 2


def test_xaml_does_not_warn_of_materials_that_change_nothing():
    name = painted_xaml(RED_PAINT + '<EmissiveMaterial Brush="#000000"/>', back='<DiffuseMaterial Brush="#f00"/>')
    assert colors_of(loaded(name)).tolist() == [[255, 0, 0]] * 2


@pytest.mark.parametrize("shape", ["<SphereVisual3D/>", '<GeometryModel3D Geometry="{Binding Hull}"/>'])
def test_xaml_whose_shape_a_program_would_supply_is_refused(shape):
    model = Path(painted_xaml()).read_text()
    Path("a.xaml").write_text(f"<Viewport3D {WPF}>{model}{shape}</Viewport3D>")
    with pytest.raises(kdrender.KdrenderError, match=r"SphereVisual3D|Hull"):
        loaded("a.xaml")


def test_xaml_without_a_model_is_refused():
    Path("a.xaml").write_text(f"<Window {WPF}><Button/></Window>")
    refused("build", "a.xaml", naming=["a.xaml", "no MeshGeometry3D"])


def test_voxels_show_their_outer_sides_at_the_files_scale():
    header = b"#binvox 1\ndim 4 4 4\ntranslate 10 20 30\nscale 2\ndata\n"
    Path("a.binvox").write_bytes(header + bytes([1, 2, 0, 62]))  # y runs fastest
    corners = corners_of(loaded("a.binvox"))
    assert len(corners) == 20 and volume_of(corners) == pytest.approx(2 * 0.5**3)
    np.testing.assert_allclose([corners.min((0, 1)), corners.max((0, 1))], [(10, 20, 30), (10.5, 21, 30.5)])
    Path("a.binvox").write_bytes(header + bytes([1, 2, 0, 30]))
    refused("build", "a.binvox", naming=["a.binvox", "truncated"])
