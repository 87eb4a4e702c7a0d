"""Splats from each format into a `.kdt`, which the reference reader then reads."""

import json
import shutil
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import trimesh
from support.building import built_with
from support.commands import refused, run
from support.damage import paths_in, with_wrong_value, with_wrong_words
from support.loading import colors_of, corners_of, loaded
from support.reference_reader import ReferenceReader
from support.shapes import SHARED
from support.splat_files import as_compressed_ply, as_gltf, as_sog, as_splat, as_spz
from support.splat_rule import C0, colors_along, covariances, psnr, random_cloud, saved

import kdrender
from kdrender.batch.finding import find_inputs
from kdrender.builder.sizes import BuildSizes
from kdrender.load.model import SPLAT
from kdrender.shapes.primitive import POINT

UNWARNED = pytest.mark.filterwarnings("ignore::kdrender.KdrenderWarning")
FORMS = {  # the writer, the up axis, and the share by which a covariance may be rounded
    "trainer's": (saved, "-Y", 1e-5),
    "compressed": (as_compressed_ply, "-Y", 0.02),
    "splat": (as_splat, "-Y", 0.03),
    "spz 1": (partial(as_spz, version=1), "+Y", 0.3),
    "spz 2": (partial(as_spz, version=2), "+Y", 0.3),
    "spz 3": (partial(as_spz, version=3), "+Y", 0.07),
    "spz 4": (partial(as_spz, version=4), "+Y", 0.07),
    "sog": (as_sog, "-Y", 0.04),
    "sog 1, unzipped": (partial(as_sog, version=1, is_zipped=False), "-Y", 0.04),
    "gltf": (as_gltf, "+Y", 1e-5),
}


def stored_splats(name="a.kdt"):
    """Return the columns of a file's splats by their face numbers, having checked each against its leaf's box."""
    reader = ReferenceReader(Path(name))
    splats = []
    for (low, high), positions in reader.bvh_leaves("splats"):
        for splat in map(reader.splat, positions):
            _, centre, covariance, opacity, *_ = splat
            reach = np.sqrt(covariance.diagonal() * 2 * np.log(max(255 * opacity, 1)))
            assert (low <= centre - reach).all() and (centre + reach <= high).all()
            splats.append(splat)
    return [np.array(column) for column in zip(*sorted(splats, key=lambda splat: splat[0]), strict=True)]


def assert_holds(cloud, transform=None, rounding=1e-5, first_face=0):
    """The file has these splats, and each shows the same colour from the side that the transform has turned."""
    linear, offset = (np.eye(3), 0) if transform is None else (transform[:3, :3], transform[:3, 3])
    faces, centres, shapes, opacities, colors, harmonics = stored_splats()
    assert faces.tolist() == list(range(first_face, first_face + len(cloud.centres)))
    assert np.allclose(centres, cloud.centres @ linear.T + offset, atol=max(rounding / 5, 1e-5))
    expected = linear @ covariances(cloud) @ linear.T
    assert (np.linalg.norm(shapes - expected, axis=(1, 2)) < rounding * np.linalg.norm(expected, axis=(1, 2))).all()
    assert np.allclose(opacities, cloud.opacities, atol=0.006)
    sides = cloud.quaternions[:, :3]
    left, _, right = np.linalg.svd(linear)
    found = colors_along(np.hstack([(colors[:, None] - 0.5) / C0, harmonics]), sides @ (left @ right).T)
    assert np.allclose(found, colors_along(cloud.harmonics, sides), atol=0.04)


@pytest.mark.parametrize("form", FORMS)
def test_a_format_gives_its_splats_or_their_centres(form, rng):
    write, up, rounding = FORMS[form]
    cloud = random_cloud(rng, 300 if form in ("compressed", "sog") else 41, degree=0 if form == "splat" else 3)
    name = write(cloud)
    assert kdrender.build(name, "a.kdt").describe()["up"] == up
    assert_holds(cloud, rounding=rounding)
    points = loaded(name, point_radius=0.1)
    assert points.description.up == up and not points.counts[SPLAT]
    assert np.allclose(corners_of(points, POINT)[:, 0], cloud.centres, atol=0.003)
    assert np.allclose(colors_of(points, POINT) / 255, 0.5 + C0 * cloud.harmonics[:, 0], atol=0.01)


def test_splats_are_placed_with_their_harmonics(rng):
    cloud = random_cloud(rng, 40)
    turn = trimesh.transformations.euler_matrix(*np.radians([20, 50, 110]))
    transform = trimesh.transformations.translation_matrix((5, 0, 1)) @ turn @ np.diag([2, -3, 1, 1])
    placed = {"file": saved(cloud), "scale": [2, -3, 1], "rotate": [20, 50, 110], "translate": [5, 0, 1]}
    trimesh.creation.box().export("box.stl")
    scene = kdrender.build({"meshes": [placed, {"file": "box.stl"}]}, "b.kdt")
    assert scene.objects == ["splats", "box"]
    run("build", "b.kdt", "-o", "a.kdt", "--hide", "box", "-q")
    assert_holds(cloud, transform, first_face=12)

    kdrender.build(as_gltf(cloud, matrix=transform.T.ravel().tolist()), "a.kdt")
    assert_holds(cloud, transform)
    left_handed_with_z_up = 11
    assert kdrender.build(as_spz(cloud, 4, axes=left_handed_with_z_up), "a.kdt").describe()["up"] == "+Z"
    assert_holds(cloud, np.diag([-1, 1, 1, 1]), rounding=0.07)


def test_a_join_of_two_degrees_in_many_regions_is_one_file_for_any_workers(rng):
    plain, shiny = random_cloud(rng, 150, degree=0), random_cloud(rng, 151, degree=2)
    names = [saved(plain, "plain.ply"), saved(shiny, "shiny.ply")]
    for name, workers in (("a.kdt", 1), ("b.kdt", 2)):
        facts = built_with(BuildSizes(region_rows=32), names, name, workers=workers, offset_bits=12).describe()
    assert facts["regions"] > 2 and facts["nodes"]["extensions"] and facts["up"] == "-Y" and not facts["up_guess"]
    assert Path("a.kdt").read_bytes() == Path("b.kdt").read_bytes()
    padded = plain._replace(harmonics=np.pad(plain.harmonics, ((0, 0), (0, 8), (0, 0))))
    assert_holds(type(plain)(*map(np.concatenate, zip(padded, shiny, strict=True))))


def unzipped_sog(folder, cloud):
    Path(folder).mkdir(parents=True)
    with chdir(folder):
        as_sog(cloud, is_zipped=False)


def test_a_sog_is_found_in_a_folder_or_a_zip_and_has_its_folders_name(rng):
    cloud = random_cloud(rng, 9, degree=1)
    unzipped_sog("all/rooms/hall", cloud)
    Path("all/meta.json").write_text('{"means": [0.4, 0.5, 0.4]}')
    Path("all/rooms/camera_meta.json").write_text("{}")
    for given, name in [("all", "rooms/hall"), ("all/rooms/hall", "hall"), ("all/rooms/hall/meta.json", "hall")]:
        assert [found.model for found in find_inputs([Path(given)])] == [name]
    for given in ("all", shutil.make_archive("all", "zip", "all")):
        kdrender.build(given, "a.kdt")
        assert_holds(cloud, rounding=0.04)


def test_a_sog_with_levels_of_detail_gives_its_finest_and_its_surroundings(rng):
    clouds = {name: random_cloud(rng, 9, degree=1) for name in ("1_0", "0_0", "0_1", "env")}
    for name, cloud in clouds.items():
        unzipped_sog(f"town/{name}", cloud)
    *filenames, environment = (f"{name}/meta.json" for name in clouds)
    leaves = [{"lods": {"0": {"file": file}, "1": {"file": 0}}} for file in (1, 1, 2)]
    levels = {"lodLevels": 2, "environment": environment, "filenames": filenames, "tree": {"children": leaves}}
    index = Path("town/lod-meta.json")
    index.write_text(json.dumps(levels))
    assert [(found.path, found.model) for found in find_inputs([Path()])] == [(index, "town")]
    kdrender.build("town", "a.kdt")
    _, *finest = clouds.values()
    assert_holds(type(cloud)(*map(np.concatenate, zip(*finest, strict=True))), rounding=0.04)

    sound = index.read_bytes()
    for _ in range(12):
        damaged = np.frombuffer(sound, np.uint8).copy()
        damaged[rng.integers(len(sound))] = rng.choice(list(b'0-9"{[ x'))
        damaged.tofile(index)
        with suppress(kdrender.KdrenderError):
            assert loaded(index).counts[SPLAT] <= 27
    index.write_bytes(sound)
    Path("town/0_1/quats0.webp").unlink()
    with pytest.raises(kdrender.KdrenderError, match="lacks its file 0_1/quats0"):
        loaded(index)


def test_a_file_of_splats_is_inspected_and_not_queried(rng):
    scene = kdrender.build(saved(random_cloud(rng, 20)), "a.kdt")
    assert ReferenceReader(Path("a.kdt")).facts["requires"] == ["splats"]
    facts = json.loads(run("inspect", "a.kdt", "--verify", "--dump", 99, "--json").stdout)
    assert facts["splats"] == sum(node.get("splats", 0) for node in facts["dump"]) == 20
    assert "splats" in run("inspect", "a.kdt", "--objects").stdout
    refused("inspect", "a.kdt", "--ray", "0,0,5,0,0,-1", naming=["a.kdt", "splats"])
    with pytest.raises(kdrender.KdrenderError, match="no surface"):
        scene.intersect((0, 0, 5), (0, 0, -1))
    assert loaded(scene._stored, point_radius=0.1).counts[POINT] == 20
    assert loaded("splats.ply", scalar="opacity").description.color_scales


def test_splats_that_make_no_sense_are_dropped_or_clear(rng):
    cloud = random_cloud(rng, 5)
    cloud.centres[0] = cloud.scales[1] = cloud.harmonics[2] = np.nan
    cloud.quaternions[3] = 0
    with pytest.warns(kdrender.KdrenderWarning, match="dropped 1 splat that is not finite"):
        kdrender.build(saved(cloud), "a.kdt")
    faces, _, shapes, opacities, *_ = stored_splats()
    assert faces.tolist() == [1, 2, 3, 4] and (opacities > 0).tolist() == [False, False, True, True]
    assert np.allclose(shapes[2], np.diag(cloud.scales[3] ** 2))


@UNWARNED
@pytest.mark.parametrize("form", FORMS)
def test_a_damaged_file_is_built_or_refused_by_name(form, rng):
    name = FORMS[form][0](random_cloud(rng, 6, degree=1))
    data = np.fromfile(name, np.uint8)
    refusals = 0
    for attempt in range(12):
        changed = data.copy()
        changed[rng.integers(len(data), size=2)] = rng.integers(256, size=2)
        (changed if attempt % 4 else data[: rng.integers(len(data))]).tofile(name)
        try:
            assert kdrender.build(name, workers=1).describe().get("splats", 0) <= 6
        except kdrender.KdrenderError as error:
            assert name in str(error) and "\n" not in str(error)
            refusals += 1
    assert refusals


@UNWARNED
def test_damaged_sections_are_drawn_or_refused(rng):
    kdrender.build(saved(random_cloud(rng, 70, degree=1)), "a.kdt")
    sound = ReferenceReader(Path("a.kdt"))
    words = [word for name, at, size in sound.sections if name in ("region", "top") for word in range(at, at + size, 4)]
    paths = [("splats", *path) for path in paths_in(sound.facts["splats"])]
    drawn = 0
    for path in [*paths, *[None] * 10]:
        if path:
            with_wrong_value(sound, "facts", path, rng)
        else:
            with_wrong_words(ReferenceReader(Path("a.kdt")), "b.kdt", rng.choice(words, 40) // 4, rng)
        with suppress(kdrender.KdrenderError):
            assert kdrender.render("b.kdt", resolution=8, workers=1).image.shape[:2] == (8, 8)
            drawn += 1
    assert 0 < drawn < len(paths) + 10


@pytest.mark.skipif(not SHARED.exists(), reason="it needs the public models")
def test_the_seven_forms_of_a_capture_have_one_default_picture():
    folder = SHARED / "models/more/splats/playbot-8k"
    frames = {path.name: kdrender.render(path, resolution=64, workers=1) for path in folder.iterdir()}
    first = frames["playbot.ply"]
    for name, frame in frames.items():
        agreement = psnr(frame.image[..., :3] / 255, first.image[..., :3] / 255, first.alpha)
        assert agreement > (25 if name == "playbot.splat" else 35), name  # which has no harmonics


def test_splats_in_linear_light_are_refused_but_for_their_centres(rng):
    path = Path(as_gltf(random_cloud(rng, 5)))
    path.write_text(path.read_text().replace("srgb_rec709", "lin_rec709"))
    with pytest.raises(kdrender.KdrenderError, match="linear light"):
        kdrender.build(path)
    assert len(corners_of(loaded(path, point_radius=0.1), POINT)) == 5
