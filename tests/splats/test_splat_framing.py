"""The default views of captures."""

import numpy as np
import pytest
from support.loading import loaded
from support.splat_files import as_spz
from support.splat_rule import Cloud, saved

import kdrender


def shell(rng, count, radius, size, opacity=0.9, at=(0, 0, 0)):
    """Return round splats on a sphere."""
    directions = rng.normal(size=(count, 3))
    centres = directions * radius / np.linalg.norm(directions, axis=1, keepdims=True) + at
    colors = rng.uniform(-1, 1, (count, 1, 3))
    return Cloud(centres, np.full((count, 3), size), np.ones((count, 4)), np.full(count, opacity), colors)


def joined(*clouds):
    return Cloud(*map(np.concatenate, zip(*clouds, strict=True)))


def dish(rng, up):
    """Return fine splats on a dome that faces along Y or against it, over coarse ones that close its underside."""
    top, underside = shell(rng, 3000, 1, 0.03), shell(rng, 600, 1, 0.15)
    top.centres[:, 1] = up * abs(top.centres[:, 1]) / 2
    underside.centres[:, 1] = -up * abs(underside.centres[:, 1]) / 4
    return joined(top, underside)


def view_of(*clouds, **options):
    """Return the default picture's alpha, the eye, and the direction of view."""
    frame = kdrender.render(saved(joined(*clouds)), resolution=24, workers=1, **options)
    to_world = np.linalg.inv(frame.camera.world_to_camera)
    return frame.alpha, to_world[:3, 3], to_world[:3, 2]


def test_faint_and_distant_splats_are_not_framed(rng):
    subject = shell(rng, 2000, 1, 0.05)
    haze = shell(rng, 1500, 3, 0.05, opacity=0.01)
    floaters = shell(rng, 20, 2, 0.02), shell(rng, 60, 1, 0.2, at=(40, 0, 0))
    alpha, eye, _ = view_of(subject, haze, *floaters)
    assert 0.4 < np.mean(alpha > 0.5) < 0.7
    assert np.linalg.norm(eye) == pytest.approx(np.linalg.norm(view_of(subject)[1]), rel=0.1)


def test_an_object_is_seen_from_its_detailed_side(rng):
    for side in ((1, 0, 0), (-1, 0, 0)):
        _, eye, _ = view_of(shell(rng, 1000, 1, 0.08), shell(rng, 1000, 0.2, 0.01, at=side))
        assert eye @ side > 0


def test_a_turntable_starts_from_the_detailed_side(rng):
    capture = saved(joined(shell(rng, 1000, 1, 0.08), shell(rng, 1000, 0.2, 0.01, at=(-1, 0, 0))))
    still = kdrender.render(capture, resolution=8, workers=1)
    first, _ = kdrender.render_views(capture, turntable=2, resolution=8, workers=1)
    np.testing.assert_allclose(first.camera.world_to_camera[:3, :3], still.camera.world_to_camera[:3, :3])


def test_a_cut_is_seen_rather_than_the_detailed_side(rng):
    _, eye, _ = view_of(shell(rng, 1000, 1, 0.08), shell(rng, 1000, 0.2, 0.01, at=(1, 0, 0)), clip=(-1, 0, 0, 0))
    assert eye[0] < 0


def test_a_capture_with_surroundings_is_seen_from_within(rng):
    middle = np.array([3, 1, -2])
    capture = shell(rng, 1500, 1, 0.05, at=middle), shell(rng, 2000, 20, 1.5)
    for options in ({}, {"azimuth": 200}):
        alpha, eye, ahead = view_of(*capture, **options)
        distance = np.linalg.norm(middle - eye)
        assert 1.5 < distance < 4 and np.allclose(eye + distance * ahead, middle, atol=0.2) and alpha.min() > 0.5
    assert np.linalg.norm(view_of(*capture, framing="whole")[1]) > 20


def test_an_spz_on_its_head_is_stood_up_unless_it_has_surroundings_or_states_its_axes(rng):
    def guess(cloud, **stated):
        return loaded(as_spz(cloud, 2, **stated)).description.up_guess.axis

    toppled = dish(rng, -1)
    right_up_back = 4
    assert guess(dish(rng, 1)) == guess(toppled, axes=right_up_back) == "+Y"
    assert guess(joined(toppled, shell(rng, 300, 20, 1.5))) == "+Y"
    to_world = np.linalg.inv(kdrender.render(as_spz(toppled, 2), resolution=8, workers=1).camera.world_to_camera)
    assert to_world[1, 3] < 0 < to_world[1, 1]


def test_a_room_is_told_from_a_hollow_object_by_its_coarse_side(rng):
    assert np.linalg.norm(view_of(shell(rng, 3000, 1, 0.03), shell(rng, 1500, 1.1, 0.1))[1]) < 1
    assert np.linalg.norm(view_of(shell(rng, 3000, 1.1, 0.03), shell(rng, 1500, 1, 0.1))[1]) > 2


def test_an_object_on_a_coarse_plate_is_no_room(rng):
    plate = shell(rng, 1500, 2, 0.2)
    plate.centres[:, 1] = 0.1
    heap = shell(rng, 3000, 1, 0.03)
    heap.centres[:, 1] = -abs(heap.centres[:, 1]) / 3
    for up in ("-Y", "+Y"):
        assert np.linalg.norm(view_of(heap, plate, up=up)[1]) > 2


def test_the_up_axis_does_not_take_the_eye_out_of_a_room(rng):
    walls = joined(shell(rng, 3000, 1, 0.03), shell(rng, 1500, 1.1, 0.1))
    without_ceiling_or_floor = Cloud(*(column[abs(walls.centres[:, 2]) < 0.6] for column in walls))
    for up in ("-Y", "+Z"):
        assert np.linalg.norm(view_of(without_ceiling_or_floor, up=up)[1]) < 1
