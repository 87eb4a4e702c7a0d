"""The caps on the solids that `clip` cuts."""

import manifold3d
import numpy as np
import PIL.Image
import pytest
import trimesh
from support.scenery import scene
from support.shapes import mesh_of, painted

import kdrender
from kdrender.integrator.caps.shells import OPEN, shells_of

SIDE = 32
DOWN = {"eye": (0, 0, 9), "target": (0, 0, 0), "up": "+Y", "ortho": 8, "resolution": SIDE, "clip": (0, 0, 1, 0)}
X, Y = np.meshgrid((np.arange(SIDE) + 0.5) / 4 - 4, 4 - (np.arange(SIDE) + 0.5) / 4)


def box(x, y, half, half_z=None, z=0.1):
    return trimesh.creation.box(2 * np.array([half, half, half_z or half])).triangles + np.array([x, y, z])


def inside(x, y, half):
    return (abs(X - x) < half) & (abs(Y - y) < half)


def corners_of(manifold):
    mesh = manifold.to_mesh()
    return mesh.vert_properties[mesh.tri_verts]


def cracked(x, y, half):
    """Return a box whose first two triangles are divided and shrunk a little, so that they share no edge with it."""
    whole = box(x, y, half)
    pieces = trimesh.Trimesh(**trimesh.triangles.to_kwargs(whole[:2])).subdivide().triangles
    return np.concatenate([whole[2:], pieces + (pieces.mean(1, keepdims=True) - pieces) * 1e-4])


@pytest.mark.parametrize("instancing", ["off", "on"])
def test_each_solid_is_capped_as_its_own_part_and_open_shells_stay_open(instancing, device):
    flipped = box(1, 3, 0.5)
    flipped[::3] = flipped[::3, ::-1]
    sheet = np.array([[(-4, 0.4, -1), (-2, 0.4, -1), (-3, 1.9, 1)]])
    mirrors = np.array([np.diag([1.0, 1, 1, 1]), np.diag([-1.0, 1, 1, 1])])
    stack = [box(0, 0, 0.3, 0.02, z=-0.15 - 0.1 * layer) for layer in range(8)]
    parts = [
        {"corners": np.concatenate([box(-3, 3, 0.75), box(-3, 3, 0.5)[:, ::-1]])},  # hollow
        {"corners": box(-3, 3, 0.25)},  # in that hollow
        {"corners": box(-1, 3, 0.5)[:, ::-1]},
        {"corners": flipped},
        {"corners": cracked(3, 3, 0.5)},
        {"corners": np.concatenate([box(-3, 1, 0.5), sheet])},
        {"corners": box(3, 1, 0.5)[1:]},  # open
        {"corners": np.concatenate([box(0, 0, 1, 2), *stack])},  # so many faces that a probe takes several lists
        {"corners": box(0, 0, 0.5, 3)},  # through the last, which has no hole for it
        {"corners": box(0.5, -2, 0.5), "places": mirrors},  # two that touch
        {"corners": box(3, -3, 0.5, z=0.5)},  # it stands on the plane
    ]
    expected = np.full((SIDE, SIDE), -1)
    squares = [(0, -3, 3, 0.75), (-1, -3, 3, 0.5), (1, -3, 3, 0.25), (2, -1, 3, 0.5), (3, 1, 3, 0.5), (4, 3, 3, 0.5)]
    squares += [(5, -3, 1, 0.5), (7, 0, 0, 1), (8, 0, 0, 0.5), (9, 0.5, -2, 0.5), (10, -0.5, -2, 0.5)]
    for part, *square in squares:
        expected[inside(*square)] = part

    built = kdrender.build(scene(*parts), instancing=instancing)
    aovs = kdrender.render(built, spp=0, aov="object,depth,normal", backfaces="cull", **DOWN).aovs
    on_cap = (abs(aovs["depth"] - 9) < 1e-5) & ~inside(3, -3, 0.5)
    assert np.array_equal(np.where(on_cap, aovs["object"], -1), expected)
    assert (aovs["normal"][on_cap] == (0, 0, 1)).all()
    assert not (aovs["object"] == 11).any()
    open_depths = kdrender.render(built, spp=0, aov="depth", caps=False, **DOWN).aovs["depth"]
    assert (open_depths[on_cap] > 9.01).all()


@pytest.mark.parametrize("material", [{"color": [0.8, 0.4, 0.2]}, {"type": "glass"}])
def test_a_capped_cut_is_lit_as_a_boolean_one(material):
    drill = manifold3d.Manifold.cylinder(4, 0.4, 0.4, 8, True)
    part = manifold3d.Manifold.cube((2, 2, 2), True) - drill
    normal = np.array([0.6, 0, 0.8])
    lamp = {"type": "point", "position": [-1, 4, 2], "intensity": [30] * 3}
    view = {"eye": (3, 2, 5), "target": (0, -0.3, 0), "up": "+Y", "resolution": 8, "spp": 256, "shading": "flat"}

    def render(manifold, **more):
        mesh = {"corners": corners_of(manifold), "material": material}
        source = scene(mesh, environment={"color": [0.5] * 3}, lights=[lamp])
        return kdrender.render(source, ground=True, aov="depth,normal,albedo", **view, **more)

    capped = render(part, clip=(*normal, 0.2))
    cut = render(part.trim_by_plane(-normal, -0.2))
    for name, image in cut.aovs.items():
        np.testing.assert_allclose(capped.aovs[name], image, atol=1e-4)
    assert abs(capped.color - cut.color).mean() < 0.01
    assert abs(capped.alpha - cut.alpha).mean() < 0.01


def test_a_cap_has_its_own_solids_colour_and_none_of_its_maps_or_lines():
    red, blue = (mesh_of(box(x, 0, 1)) for x in (-1, 1))
    red.visual.vertex_colors, blue.visual.vertex_colors = (255, 0, 0), (0, 0, 255)
    pair = kdrender.render(red + blue, material="unlit", wireframe=True, spp=1, filter="box", **DOWN)
    assert (pair.color[inside(-1, 0, 1)] == (1, 0, 0)).all() and (pair.color[inside(1, 0, 1)] == (0, 0, 1)).all()

    bumps = trimesh.visual.material.PBRMaterial(normalTexture=PIL.Image.new("RGB", (2, 2), (200, 128, 200)))
    red.visual = trimesh.visual.TextureVisuals(red.vertices @ [[1, 0], [0, 1], [0.3, 0.4]], bumps)
    normals = kdrender.render(red, spp=0, aov="normal", **DOWN).aovs["normal"]
    assert (normals[inside(-1, 0, 1)] == (0, 0, 1)).all()


@pytest.mark.parametrize("normal", [(-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, -0.6, -0.8)])
def test_the_chosen_view_faces_the_cut(normal):
    frame = kdrender.render(mesh_of(box(0, 0, 1)), clip=(*normal, 0), spp=0, aov="normal", resolution=9)
    np.testing.assert_allclose(frame.aovs["normal"][4, 4], normal, atol=1e-6)


def capped(source):
    return abs(kdrender.render(source, spp=0, aov="depth", **DOWN).aovs["depth"] - 9) < 1e-5


def test_a_room_is_opened_and_what_stands_in_it_is_capped():
    room, table = box(0, 0, 3)[:, ::-1], box(0, 0, 1)
    assert np.array_equal(capped(scene({"corners": room}, {"corners": table})), inside(0, 0, 1))
    assert np.array_equal(capped(mesh_of(np.concatenate([room, table]))), inside(0, 0, 1))


def test_an_empty_room_is_opened_if_it_is_meant_to_be_seen_from_within():
    room = box(0, 0, 3)[:, ::-1]
    lamp = {"type": "point", "position": [0, 2, -1], "intensity": [1, 1, 1]}
    assert not capped(painted(mesh_of(room), 0.5)).any()
    assert not capped(scene({"corners": room}, lights=[lamp])).any()
    assert np.array_equal(capped(scene({"corners": room}, lights=[lamp | {"position": [0, 4, 0]}])), inside(0, 0, 3))


def test_a_solid_that_is_inside_out_is_no_room_for_its_hollow_or_its_debris():
    outer = box(0, 0, 3)[:, ::-1]
    walls = inside(0, 0, 3) & ~inside(0, 0, 2.5)
    assert np.array_equal(capped(mesh_of(np.concatenate([outer, box(0, 0, 2.5)]))), walls)
    assert np.array_equal(capped(mesh_of(np.concatenate([outer, box(0, 0, 1)[:1]]))), inside(0, 0, 3))


def test_flush_parts_inside_one_placed_file_have_a_cap_each():
    trimesh.Scene([mesh_of(box(x, 0, 1)) for x in (-1, 1)]).export("pair.glb")
    faces = kdrender.render({"meshes": [{"file": "pair.glb"}]}, spp=0, aov="face", **DOWN).aovs["face"]
    assert sorted([faces[16, 12] // 12, faces[16, 20] // 12]) == [0, 1]


def test_a_checkpoint_resumes_with_or_without_caps_as_it_was_begun():
    built = kdrender.build(scene({"corners": box(0, 0, 1)}))
    options = DOWN | {"resolution": 4, "checkpoint": "film"}
    whole = kdrender.render(built, spp=2, caps=False, **options | {"checkpoint": None})
    kdrender.render(built, spp=1, caps=False, **options)
    with pytest.raises(kdrender.KdrenderError, match="caps false, not true"):
        kdrender.render(built, spp=2, caps=True, **options)
    assert np.array_equal(kdrender.render(built, spp=2, **options).color, whole.color)


def test_what_closes_up():
    def shells(corners, objects=0, looks=0):
        each = np.zeros(len(corners), np.int64)
        return shells_of(np.float32(corners), each + objects, each + looks, reserve=id).of_triangle

    cube = box(0, 0, 1)
    ball = trimesh.creation.icosphere(3).triangles
    tube = trimesh.creation.cylinder(1, 4).triangles
    assert (shells(cube, np.arange(12)) == 0).all()  # each face is an object
    assert (shells(cube, looks=np.arange(12) // 2) == 0).all()
    halves = np.arange(24) // 12
    assert np.array_equal(shells(np.concatenate([cube, box(2, 0, 1)]), looks=halves), halves)  # they share corners
    assert (shells(ball[1:]) == 0).all()
    assert (shells(tube[np.ptp(tube[..., 2], axis=1) > 0]) == OPEN).all()
    assert (shells(ball[abs(ball.mean(1)).max(1) < 0.98]) == OPEN).all()  # six holes, which face each other
    assert (shells(np.random.default_rng(0).normal(size=(3000, 3, 3))) == OPEN).all()


@pytest.mark.parametrize("cost", ["solids._TRIANGLE_BYTES", "solids._PLACED_BYTES", "shells._RIM_BYTES"])
def test_solids_that_do_not_fit_the_budget_are_refused(cost, monkeypatch):
    monkeypatch.setattr(f"kdrender.integrator.caps.{cost}", 1 << 30)
    with pytest.raises(kdrender.KdrenderError, match="--no-caps, or give at least --max-memory"):
        kdrender.render(mesh_of(cracked(0, 0, 1)), spp=0, aov="depth", max_memory="1G", **DOWN)
