"""A chi-square test for every sampling routine, run through the stages that renders use."""

import math

import numpy as np
import pytest
from support.surfaces import LAYERED, fill, set_surface, taken

from kdrender.description.light import Environment, Light
from kdrender.description.material import Bitmap
from kdrender.integrator.stages import bsdfs, camera, lights
from kdrender.integrator.state import PathState, RayQueues
from kdrender.lanes import BATCH, Queue, allocate
from kdrender.optics.bsdfs import BSDFS, diffuse, glass, layered
from kdrender.optics.camera import Camera
from kdrender.optics.lens import CENTRE, FILTERS, camera_data
from kdrender.optics.lights import LIGHTS, softbox, uniform_environment
from kdrender.optics.lights.interface import Lighting
from kdrender.shapes.ray import Hit, Ray
from kdrender.studio.lights import studio_lights

WAVES, BINS, FINE = 24, 16, 24


@pytest.fixture
def state():
    state = allocate(PathState)
    fill(state.interaction.receiver.context.normal, (0, 0, 1))
    return state


def drawn(state, sample, *queues):
    """With a key of its own, each entry is independent of the others."""
    rounds = []
    for k in range(WAVES):
        fill(state.interaction.receiver.sampler.key, np.random.default_rng(k).integers(0, 2**31, BATCH))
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


def variants(bsdf):
    yield {}
    if "metallic" in bsdf.parameters:
        yield from ({"metallic": 1, "roughness": 0.8}, {"metallic": 0.5, "roughness": 0.4})
    if bsdf.transmits:
        yield {"eta": 1 / 1.5}
    if bsdf is layered.BSDF:
        yield from LAYERED.values()


@pytest.mark.parametrize("cosine", [0.95, 0.3])
@pytest.mark.parametrize(
    ("bsdf", "parameters"),
    [(bsdf, parameters) for bsdf in BSDFS if bsdf.evaluate for parameters in variants(bsdf)],
    ids=lambda value: getattr(value, "name", str(value)),
)
def test_a_bsdf_samples_the_density_that_it_evaluates(state, bsdf, parameters, cosine):
    lobes = set_surface(state, bsdf, cosine, **parameters)
    directions, weights, pdfs = drawn(
        state,
        lambda: bsdfs.sample_bsdf(BATCH, state, bsdf, 0, lobes, 8),
        state.bsdf_sample.direction,
        state.bsdf_sample.weight,
        state.bsdf_sample.pdf,
    )

    def pdf(towards):
        fill(state.light_sample.direction, towards)
        bsdfs.evaluate_bsdf(BATCH, state, bsdf, 0, lobes)
        return taken(state.bsdf_eval.pdf)

    assert_directions_fit(directions[pdfs > 0], pdf)
    kept = pdfs[:BATCH] > 0
    np.testing.assert_allclose(pdf(directions[:BATCH])[kept], pdfs[:BATCH][kept], rtol=1e-2)
    np.testing.assert_allclose(
        (taken(state.bsdf_eval.value).T[:, kept] / pdfs[:BATCH][kept]).T, weights[:BATCH][kept], rtol=1e-2, atol=1e-4
    )


@pytest.mark.parametrize(
    ("cosine", "reflected"), [(1, 0.04), (math.cos(math.atan(1.5)), (1.25 / 3.25) ** 2 / 2)], ids=["normal", "Brewster"]
)
def test_smooth_glass_follows_fresnel_and_snell(state, cosine, reflected):
    lobes = set_surface(state, glass.BSDF, cosine)
    (directions,) = drawn(
        state, lambda: bsdfs.sample_bsdf(BATCH, state, glass.BSDF, 0, lobes, 8), state.bsdf_sample.direction
    )
    up = directions[:, 2] > 0
    assert_fits([up.sum(), (~up).sum()], np.array([reflected, 1 - reflected]) * len(up))
    np.testing.assert_allclose(directions[:, 0], -math.sqrt(1 - cosine**2) / np.where(up, 1, 1.5), atol=1e-6)


def lighting(*lights, **environment):
    return Lighting(lights, Environment(**environment), "+Z", np.zeros(3), 1.0)


def sampler_of(state, kind, lighting, dimension=4):
    data = kind.prepare(lighting).data
    return lambda: lights.sample_lights(BATCH, state, state.interaction.receiver, dimension, kind, data)


PATCHY_SKY = (np.random.default_rng(0).random((9, 16, 1)) ** 6 * np.ones(3) + 0.01).astype(np.float32)
EVERY_LIGHT = lighting(
    Light("sun", (1, 1, 1), (0, 0, -1), angle=120),
    Light("sun", (3, 3, 3), (0, 0, 1), angle=151.045),
    hdri=Bitmap.of(PATCHY_SKY),
    rotation=45,
)


@pytest.mark.parametrize(
    "kind",
    [kind for kind in LIGHTS if kind.evaluate and not (kind.left_to_bsdfs or kind.studio_only)],
    ids=lambda kind: kind.name,
)
def test_a_light_samples_the_density_that_rays_find(state, kind):
    prepared, queues = kind.prepare(EVERY_LIGHT), RayQueues(allocate(Queue[Ray]), allocate(Queue[Hit]))
    (directions,) = drawn(state, sampler_of(state, kind, EVERY_LIGHT), state.light_sample.direction)
    for queue, value in (
        (queues.hits.face, -1),
        (state.path.sample, np.arange(BATCH)),
        (state.path.throughput, 1),
    ):
        fill(queue, value)

    def found(towards, rival):
        for queue, value in ((queues.rays.direction, towards), (state.path.pdf, rival), (state.channels.radiance, 0)):
            fill(queue, value)
        lights.add_escaped(BATCH, state, queues, state.channels.radiance, kind, *prepared)
        return taken(state.channels.radiance)[:, 0] + 1e-30

    # The power heuristic gives the light's own density away.
    assert_directions_fit(
        directions, lambda towards: 0.01 * np.sqrt(np.maximum(found(towards, np.inf) / found(towards, 0.01) - 1, 0))
    )


def test_softboxes_are_sampled_as_rays_find_them(state):
    """Each is chosen by how it faces the receiver, so the samples must fit once that is weighed in."""
    studio, queues = lighting(*studio_lights("+Z")), RayQueues(allocate(Queue[Ray]), allocate(Queue[Hit]))
    sample = sampler_of(state, softbox.LIGHT, studio)
    directions, weights = drawn(state, sample, state.light_sample.direction, state.light_sample.weight)
    for queue, value in ((queues.hits.face, -1), (state.path.sample, np.arange(BATCH)), (state.path.throughput, 1)):
        fill(queue, value)

    def radiance(towards):
        for queue, value in ((queues.rays.direction, towards), (state.path.pdf, np.inf), (state.channels.radiance, 0)):
            fill(queue, value)
        lights.add_escaped(BATCH, state, queues, state.channels.radiance, softbox.LIGHT, *softbox.prepare(studio))
        return taken(state.channels.radiance)[:, 0]

    kept = np.random.default_rng(0).random(len(weights)) < weights[:, 0] / weights[:, 0].max()
    assert_directions_fit(directions[kept], lambda towards: radiance(towards) / weights[:, 0].max())


def test_a_uniform_environment_is_sampled_by_the_cosine(state):
    sample = sampler_of(state, uniform_environment.LIGHT, lighting(color=(1, 1, 1)))
    (directions,) = drawn(state, sample, state.light_sample.direction)
    assert_directions_fit(directions, lambda towards: np.maximum(towards[:, 2], 0) / np.pi)


@pytest.mark.parametrize("part", ["box", "gaussian", "aperture"])
def test_the_camera_samples_its_filter_and_its_aperture(state, part):
    one_pixel = Camera([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]], np.eye(4), 1, "orthographic")
    cameras = camera_data(one_pixel, np.zeros(3), 1, aperture=part == "aperture")
    queues, batch = RayQueues(allocate(Queue[Ray]), allocate(Queue[Hit])), camera.SampleBatch(0, 0, 1, 0, 1, 0, BATCH)
    pixel_filter = CENTRE if part == "aperture" else FILTERS.index(part)
    camera.generate_rays(BATCH, state, queues, batch, cameras, camera.Sampling(0, pixel_filter, pinhole=False))
    x, y, _ = taken(queues.rays.origin).T
    evened = {"box": x + 0.5, "aperture": x * x + y * y, "gaussian": 1 - np.exp(-(x * x + y * y) / (2 * 0.4**2))}[part]
    other = y + 0.5 if part == "box" else np.arctan2(y, x) / math.tau + 0.5
    assert_fits(np.histogram2d(evened, other, 8, [(0, 1)] * 2)[0], np.full(64, BATCH / 64))


def test_a_light_sample_is_stratified_with_the_direction_that_led_to_it(state):
    lobes = set_surface(state, diffuse.BSDF, 1)
    fill(
        state.interaction.receiver.sampler.reversed_index,
        np.array([int(f"{k:032b}"[::-1], 2) for k in range(BATCH)], np.uint32).view(np.int32),
    )
    bsdfs.sample_bsdf(BATCH, state, diffuse.BSDF, 0, lobes, 8)
    sampler_of(state, uniform_environment.LIGHT, lighting(color=(1, 1, 1)), dimension=12)()
    signs = np.hstack([taken(state.bsdf_sample.direction)[:256, :2], taken(state.light_sample.direction)[:256, :2]]) > 0
    assert (np.bincount(signs @ (1, 2, 4, 8)) == 16).all()
