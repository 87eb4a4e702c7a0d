"""Each reader records the maps that its file names, also those that it never reads, so that no output replaces one."""

from pathlib import Path

import pytest
from support.gltfs import panes, pbr
from support.loading import loaded
from test_converted import MESH, fbx

import kdrender
from kdrender.inputs import recording
from kdrender.load.assets.sparing import maps_among

TEXTS = {
    "a.obj": "mtllib a.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nusemtl a\nf 1 2 3\n",
    "a.mtl": "newmtl a\nrefl -type sphere C:\\maps\\My Map.png\n",
    "a.ply": "ply\nformat ascii 1.0\ncomment TextureFile my map.png\nelement vertex 3\n"
    "property float x\nproperty float y\nproperty float z\nelement face 1\nproperty list uchar int vertex_indices\n"
    "end_header\n0 0 0\n1 0 0\n0 1 0\n3 0 1 2\n",
    "a.usda": f"""#usda 1.0
        def Mesh "a" {{ {MESH} }}
        def Shader "unused" {{
            asset inputs:file = @./my map.png@
        }}""",
    "a.dae": """<COLLADA version="1.4.1">
        <library_images><image id="i"><init_from>my%20map.png</init_from></image></library_images>
        <library_geometries><geometry id="g"><mesh>
        <source id="s"><float_array id="f" count="9">0 0 0 1 0 0 0 1 0</float_array>
        <technique_common><accessor source="#f" count="3" stride="3">
        <param name="X"/><param name="Y"/><param name="Z"/></accessor></technique_common></source>
        <vertices id="v"><input semantic="POSITION" source="#s"/></vertices>
        <triangles count="1"><input semantic="VERTEX" source="#v" offset="0"/><p>0 1 2</p></triangles>
        </mesh></geometry></library_geometries>
        <library_visual_scenes><visual_scene id="w"><node><instance_geometry url="#g"/></node></visual_scene>
        </library_visual_scenes><scene><instance_visual_scene url="#w"/></scene></COLLADA>""",
}


@pytest.mark.parametrize("name", ["a.obj", "a.ply", "a.usda", "a.dae", "a.gltf", "a.fbx"])
def test_a_map_that_is_not_read_is_recorded(name):
    for file, text in TEXTS.items():
        Path(file).write_text(text)
    gltf = Path(panes(pbr()))
    gltf.write_text(gltf.read_text().replace('"images": []', '"images": [{"uri": "my%20map.png"}]'))
    autodesk = Path(fbx('RelativeFilename: "my map.png"'))
    autodesk.write_text(autodesk.read_text().replace('C: "OP", 7, 5, "DiffuseColor"', ""))
    images = [Path("my map.png"), Path("other.png")]
    for image in images:
        image.write_text("a user's own")

    with recording() as inputs:
        loaded(Path(name))
    assert not any(path.suffix == ".png" for path in inputs.files)
    assert maps_among(images, inputs.named) == images[:1]


def test_a_frame_is_not_saved_over_a_map_that_was_not_read(monkeypatch):
    for file in ("a.obj", "a.mtl"):
        Path(file).write_text(TEXTS[file])
    frame = kdrender.render("a.obj", resolution=4, spp=1, workers=1)
    image = Path("My Map.png").absolute()
    for _ in range(2):  # while the map is missing, its name is free
        frame.save(image)
    image.write_text("a user's own")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    with pytest.raises(kdrender.KdrenderError, match=r"My Map\.png"):
        frame.save(image)
    assert image.read_text() == "a user's own"
