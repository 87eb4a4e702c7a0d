"""A chi-square test for every sampling routine, run through the stages that renders use."""

import math

import numpy as np
import pytest
from support.scenery import scene
from support.shapes import square

import kdrender
from kdrender.description.axes import upright_axes
from kdrender.integrator import tables
from kdrender.integrator.stages import emitters, lights
from kdrender.integrator.state import PathState, RayQueues
from kdrender.lanes import BATCH, Queue, Table, allocate
from kdrender.optics.bsdfs import interface as bsdfs
from kdrender.optics.bsdfs import pbr
from kdrender.optics.camera import Camera
from kdrender.optics.lens import camera_data
from kdrender.optics.lights import distant, environment_map, point, uniform_environment
from kdrender.options import RenderOptions
from kdrender.scene.device import geometry_of
from kdrender.session.configure import config_for
from kdrender.shapes.ray import Hit, Ray

WAVES, BINS, FINE = 24, 16, 24


def fill(queue, value):
    queue.to_numpy().T[:BATCH] = value


def taken(queue):
    return queue.to_numpy().T[:BATCH].astype(float)


@pytest.fixture
def state():
    state = allocate(PathState)
    fill(state.vertex.site.normal, (0, 0, 1))
    return state


def drawn(state, sample, *queues):
    """With a key of its own, each entry is independent of the others."""
    rounds = []
    for k in range(WAVES):
        fill(state.vertex.site.sampler.key, np.random.default_rng(k).integers(0, 2**31, BATCH))
        sample()
        rounds.append([taken(queue) for queue in queues])
    return [np.concatenate(column) for column in zip(*rounds, strict=True)]


def assert_fits(counts, expected):
    counts, expected = np.ravel(counts), np.ravel(expected)
    rare = expected < 8
    counts, expected = (np.append(x[~rare], x[rare].sum() + 8) for x in (counts, expected))
    score, freedom = ((counts - expected) ** 2 / expected).sum(), len(counts) - 1
    assert freedom > 1
    assert ((score / freedom) ** (1 / 3) - 1 + 2 / (9 * freedom)) / math.sqrt(
        2 / (9 * freedom)
    ) < 4  # Wilson and Hilferty


def assert_directions_fit(directions, pdf, total=WAVES * BATCH):
    height, turn = (np.mgrid[: BINS * FINE, : BINS * FINE].reshape(2, -1) + 0.5) / (BINS * FINE) * 2 - 1
    grid = np.stack(
        [np.sqrt(1 - height**2) * np.cos(turn * np.pi), np.sqrt(1 - height**2) * np.sin(turn * np.pi), height], 1
    )
    densities = np.concatenate([pdf(part) for part in grid.reshape(-1, BATCH, 3)])
    expected = densities.reshape(BINS, FINE, BINS, FINE).mean((1, 3)) * 4 * np.pi / BINS**2 * total
    x, y, z = directions.T
    np.testing.assert_allclose(np.linalg.norm(directions, axis=1), 1, atol=1e-4)
    assert_fits(np.histogram2d(z.clip(-1, 1), np.arctan2(y, x) / np.pi, BINS, [(-1, 1)] * 2)[0], expected)


def set_surface(state, kind, cosine, roughness=0.5, metallic=0, eta=1.5):
    values = {
        "kind": kind,
        "normal": (0, 0, 1),
        "outgoing": (math.sqrt(1 - cosine**2), 0, cosine),
        "color": (0.9, 0.5, 0.2),
    }
    for name, value in (values | {"roughness": roughness, "metallic": metallic, "eta": eta}).items():
        fill(getattr(state.vertex.surface, name), value)
    bsdf.prepare_pbr(state, BATCH, pbr.albedo_table())


@pytest.mark.parametrize("cosine", [0.95, 0.3])
@pytest.mark.parametrize(
    ("kind", "details"),
    [
        (bsdfs.DIFFUSE, {}),
        (bsdfs.PBR, {}),
        (bsdfs.PBR, {"metallic": 1, "roughness": 0.8}),
        (bsdfs.PBR, {"metallic": 0.5, "roughness": 0.4}),
        (bsdfs.ROUGH_GLASS, {"roughness": 0.7}),
        (bsdfs.ROUGH_GLASS, {"roughness": 0.7, "eta": 1 / 1.5}),
        (bsdfs.THIN_GLASS, {}),
    ],
)
def test_a_bsdf_samples_the_density_that_it_evaluates(state, kind, details, cosine):
    set_surface(state, kind, cosine, **details)
    sample, evaluate = bsdf.BSDFS[kind]
    directions, weights, pdfs = drawn(
        state, lambda: sample(state, BATCH, 8), state.scatter.direction, state.scatter.weight, state.scatter.pdf
    )

    def pdf(towards):
        fill(state.incident.direction, towards)
        evaluate(state, BATCH)
        return taken(state.response.pdf)

    assert_directions_fit(directions[pdfs > 0], pdf)
    kept = pdfs[:BATCH] > 0
    np.testing.assert_allclose(pdf(directions[:BATCH])[kept], pdfs[:BATCH][kept], rtol=1e-2)
    np.testing.assert_allclose(
        (taken(state.response.value).T[:, kept] / pdfs[:BATCH][kept]).T, weights[:BATCH][kept], rtol=1e-2, atol=1e-4
    )


@pytest.mark.parametrize(
    ("cosine", "reflected"), [(1, 0.04), (math.cos(math.atan(1.5)), (1.25 / 3.25) ** 2 / 2)], ids=["normal", "Brewster"]
)
def test_smooth_glass_follows_fresnel_and_snell(state, cosine, reflected):
    set_surface(state, bsdfs.GLASS, cosine)
    (directions,) = drawn(state, lambda: bsdf.sample_glass(state, BATCH, 8), state.scatter.direction)
    up = directions[:, 2] > 0
    assert_fits([up.sum(), (~up).sum()], np.array([reflected, 1 - reflected]) * len(up))
    np.testing.assert_allclose(directions[:, 0], -math.sqrt(1 - cosine**2) / np.where(up, 1, 1.5), atol=1e-6)


def patchy_sky():
    return (np.random.default_rng(0).random((9, 16, 1)) ** 6 * np.ones(3) + 0.01).astype(np.float32)


@pytest.mark.parametrize(
    ("sample", "escape", "make"),
    [
        (
            lights.sample_suns,
            lights.escape_to_suns,
            lambda: distant.table([(0, 0, 1), (0, 0, -1)], [(1, 1, 1), (3, 3, 3)], [120, 151.045]),
        ),
        (
            lights.sample_hdri,
            lights.escape_to_hdri,
            lambda: environment_map.prepare(patchy_sky(), upright_axes("+Z"), 45, 1),
        ),
    ],
    ids=["suns", "hdri"],
)
def test_a_distant_light_samples_the_density_that_rays_find(state, sample, escape, make):
    data, queues = make(), RayQueues(allocate(Queue[Ray]), allocate(Queue[Hit]))
    (directions,) = drawn(state, lambda: sample(state, state.vertex.site, BATCH, 4, data), state.incident.direction)
    for queue, value in (
        (queues.hits.face, -1),
        (state.path.sample, np.arange(BATCH)),
        (state.path.throughput, 1),
    ):
        fill(queue, value)

    def found(towards, rival):
        for queue, value in ((queues.rays.direction, towards), (state.path.pdf, rival), (state.sample.light, 0)):
            fill(queue, value)
        escape(state, queues, BATCH, state.sample.light, data)
        return taken(state.sample.light)[:, 0] + 1e-30

    # The power heuristic gives the light's own density away.
    assert_directions_fit(
        directions, lambda towards: 0.01 * np.sqrt(np.maximum(found(towards, np.inf) / found(towards, 0.01) - 1, 0))
    )


def test_the_sky_is_sampled_by_the_cosine(state):
    skies = Table.of(uniform_environment.UniformEnvironment, [{"radiance": (1, 1, 1)}])
    (directions,) = drawn(
        state, lambda: lights.sample_sky(state, state.vertex.site, BATCH, 4, skies), state.incident.direction
    )
    assert_directions_fit(directions, lambda towards: np.maximum(towards[:, 2], 0) / np.pi)


def test_a_lamp_is_chosen_by_how_brightly_it_shines_here(state):
    rows = [
        {"position": axis * far, "intensity": (2, 2, 2), "axis": axis} | point.cone(180, 180)
        for axis, far in zip(np.eye(3), (1, 2, 4), strict=True)
    ]
    lamps = Table.of(point.PointLight, rows)
    directions, weights = drawn(
        state,
        lambda: lights.sample_lamps(state, state.vertex.site, BATCH, 4, lamps),
        state.incident.direction,
        state.incident.weight,
    )
    assert_fits(directions.sum(0), np.array([16, 4, 1]) / 21 * len(directions))
    np.testing.assert_allclose(weights, 2 * 21 / 16, rtol=1e-5)


def test_emitters_are_chosen_by_power_and_sampled_evenly(state):
    parts = [
        {"corners": square(half=0.25) + np.array([x, 0, 0.25]), "material": {"emission": [power] * 3}}
        for x, power in ((-0.25, 1), (0.25, 3))
    ]
    mapped = kdrender.build(scene(*parts))._mapped
    setting = config_for(mapped, RenderOptions())
    data = tables.lightings_of(mapped, setting, geometry_of(mapped), tables.emission_table(mapped, setting))[-1].data
    fill(state.vertex.site.origin, mapped.to_local((0, 0, 1)))
    directions, distances = drawn(
        state,
        lambda: emitters.sample_emitters(state, state.vertex.site, BATCH, 4, data),
        state.incident.direction,
        state.incident.distance,
    )
    x, y, _ = (directions * distances[:, None] / mapped.scale).T
    assert_fits(np.histogram2d(x, y, 8, [(-0.5, 0.5), (-0.25, 0.25)])[0], np.repeat([1, 3], 32) / 128 * len(x))


@pytest.mark.parametrize("part", ["box", "gaussian", "aperture"])
def test_the_camera_samples_its_filter_and_its_aperture(state, part):
    camera = Camera([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]], np.eye(4), 1, "orthographic")
    lens, queues = (
        camera_data(camera, np.zeros(3), 1, aperture=part == "aperture"),
        RayQueues(allocate(Queue[Ray]), allocate(Queue[Hit])),
    )
    camera.generate(
        state,
        queues,
        BATCH,
        camera.SampleBatch(0, 0, 1, 0, 1, 0, BATCH),
        lens,
        0,
        ["aperture", "box", "gaussian"].index(part),
        False,
    )
    x, y, _ = taken(queues.rays.origin).T
    evened = {"box": x + 0.5, "aperture": x * x + y * y, "gaussian": 1 - np.exp(-(x * x + y * y) / (2 * 0.4**2))}[part]
    other = y + 0.5 if part == "box" else np.arctan2(y, x) / math.tau + 0.5
    assert_fits(np.histogram2d(evened, other, 8, [(0, 1)] * 2)[0], np.full(64, BATCH / 64))


def test_a_light_sample_is_stratified_with_the_direction_that_led_to_it(state):
    set_surface(state, bsdfs.DIFFUSE, 1)
    fill(
        state.vertex.site.sampler.reversed_index,
        np.array([int(f"{k:032b}"[::-1], 2) for k in range(BATCH)], np.uint32).view(np.int32),
    )
    bsdf.sample_diffuse(state, BATCH, 8)
    lights.sample_sky(
        state, state.vertex.site, BATCH, 12, Table.of(uniform_environment.UniformEnvironment, [{"radiance": (1, 1, 1)}])
    )
    signs = np.hstack([taken(state.scatter.direction)[:256, :2], taken(state.incident.direction)[:256, :2]]) > 0
    assert (np.bincount(signs @ (1, 2, 4, 8)) == 16).all()
