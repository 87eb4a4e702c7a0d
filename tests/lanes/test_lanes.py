"""Each primitive of `lanes/` against NumPy, on each target."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from kdrender import lanes
from kdrender.lanes import Float, Queue, Table, Vec2, allocate
from kdrender.lanes.cuda import scan
from kdrender.lanes.cuda.buffers import Arena
from kdrender.lanes.device import open_device
from kdrender.lanes.rows import Rows
from tests.support import primitives  # by this name the compile cache finds its source

COUNT = 1003


@pytest.fixture
def on(device):
    with (opened := open_device(device)).held():
        yield opened


def queue_of(on, record):
    return on.queue(Queue[record], record.__name__)


def read(array):
    return array.read() if hasattr(array, "read") else array


def filled(on, **columns):
    operands = queue_of(on, primitives.Operands)
    for name, values in columns.items():
        column = getattr(operands, name).as_array()
        if operands.gpu:
            column.write(values)
        else:
            column[0, : len(values)] = values
    return operands


def random_operands(rng):
    a, b, c = rng.normal(0, 3, (3, COUNT)).astype(np.float32)
    a[:6], a[6:9] = (np.nan, np.inf, -np.inf, 0, -0.0, 1e-40), b[6:9]
    i, j = rng.integers(-(2**31), 2**31, (2, COUNT), np.int32)
    return {"a": a, "b": b, "c": c, "i": i, "j": j, "n": rng.integers(-(2**62), 2**62, COUNT)}


def exact_results(a, b, c, i, j, n):
    unsigned, shift = i.view(np.uint32), j & 31
    return {
        "arithmetic": [a + b, a - b, a * b],
        "quotient": a / b,
        "signs": [-a, abs(a)],
        "selected": np.where(a > b, c, 2),
        "extremes": [np.where(a < b, a, b), np.where(a > b, a, b)],
        "root": np.sqrt(abs(a)),
        "floored": np.floor(a),
        "from_integers": [i.astype(np.float32), n.astype(np.float32)],
        "from_bits": (i & 0x3FFFFFFF).view(np.float32),
        "widened": a.astype(float) * b,
        "clamped": np.where(np.isnan(a), -1, a.clip(-1, 2)),
        "cross": np.cross([a, b, c], [c, a, -b], axis=0),
        "components": [np.min([b, c, -c], 0), np.max([b, c, -c], 0)],
        "wrapping": i * j + i + j,
        "bitwise": (i & j) | (i ^ ~j),
        "shifted": (i << shift) ^ (unsigned >> shift.view(np.uint32)).view(np.int32),
        "comparisons": np.array([a < b, a <= b, a == b, (a < b) | (a > b), (i > j) ^ (i >= 0)]).T @ 2 ** np.arange(5),
        "confined": np.minimum(unsigned, 1 << 30),
        "reversed": np.array([int(f"{word:032b}"[::-1], 2) for word in unsigned], np.uint32).view(np.int32),
        "truncated": (c * 100).astype(np.int32),
        "to_bits": c.view(np.int32),
        "low": n.astype(np.int32),
        "high": n >> 32,
        "long": (n.view(np.uint64) >> 3).view(np.int64) + i,
        "number": np.arange(COUNT),
    }


def rounded_results(a, b, c):
    nudged = b * np.float32(1 + 2.0**-20)
    a, b, c = (x.astype(float) for x in (a, b, c))
    return {
        "fused": a * b + c,
        "cancelling": a * b - a * nudged,
        "blended": [c + (b - c) * c, c + (b - c) * c + (c * c - c) * b],
        "dot": a * c + b * a - c * b,
        "unit": np.array([b, c, c]) / np.sqrt(b * b + 2 * c * c) * np.sign(b + 2 * c),
        "circle": [np.cos(c * 2 * np.pi), np.sin(c * 2 * np.pi)],
        "logarithm": np.log(abs(b)),
        "angle": np.arctan2(c, b),
    }


def test_lane_by_lane(on, rng):
    given, results = random_operands(rng), queue_of(on, primitives.Results)
    primitives.lane_by_lane(filled(on, **given), COUNT, results)
    with np.errstate(invalid="ignore"):
        exact, rounded = exact_results(**given), rounded_results(*(given[name] for name in "abc"))
    assert exact.keys() | rounded.keys() == set(primitives.Results._fields)
    for name, expected in exact.items():
        np.testing.assert_array_equal(getattr(results, name).to_numpy(COUNT), expected, name)
    for name, expected in rounded.items():
        found, slack = getattr(results, name).to_numpy(COUNT), {"cancelling": 0, "blended": 1e-4}.get(name, 4e-6)
        np.testing.assert_allclose(found[..., 6:], np.array(expected)[..., 6:], 1e-6, slack, err_msg=name)


def test_across_lanes(on, rng):
    rows, out = rng.normal(size=(COUNT, 8)).astype(np.float32), on.upload(np.zeros((COUNT, 11)))
    primitives.across_lanes(on.upload(rows), COUNT, out)
    mask, k, four = rows > 1, np.arange(COUNT), rows[:, 1:5].T
    expected = [rows.min(1), rows.max(1), (four[0] + four[2]) + (four[1] + four[3])]
    expected += [mask @ 2 ** np.arange(8), mask.any(1), mask.sum(1), mask.argmax(1)]
    expected += [np.where(mask.any(1), mask.argmax(1), 8), k % 8, k % 4, rows[k, k % 8]]
    np.testing.assert_array_equal(read(out).T, expected)


def test_no_look_up_leaves_its_table_or_its_memory(on, rng):
    layout = np.dtype([("weight", "f4"), ("position", "i8"), ("x", "f4"), ("y", "f4")])
    data = rng.normal(size=3 * COUNT).astype(np.float32)
    rows, i, n = data[:50].view(layout), rng.integers(-3, 13, COUNT), 4 * rng.integers(-99, len(data) + 99, COUNT)
    out = queue_of(on, primitives.Looked)
    primitives.look_up(filled(on, i=i, n=n), COUNT, Table(primitives.Row, rows), on.upload(data), out)
    starts = np.where((n < 0) | (n > data.nbytes - 20), len(data) - 5, n // 4)
    fetched = data[starts[:, None] + np.arange(5)].view(layout)[:, 0]
    by_lane = rows[np.where((i < 0) | (i > 9), 9, i)]
    for found, expected in ((out.by_lane, by_lane), (out.by_number, rows[[9] * COUNT]), (out.fetched, fetched)):
        for column, name in zip((found.weight, found.position, found.pair.x, found.pair.y), layout.names, strict=True):
            np.testing.assert_array_equal(column.to_numpy(COUNT), expected[name])
    np.testing.assert_array_equal(out.triple.to_numpy(COUNT).T.ravel(), data)


def test_a_count_that_is_reserved_drives_the_next_entry(on, rng):
    given, totals = random_operands(rng), on.upload(np.zeros(3, np.int64))
    operands, kept, positive = filled(on, **given), on.queue(Queue[primitives.Operands], "kept"), given["c"] > 0
    count = primitives.keep_positive(operands, COUNT, kept)
    primitives.tally(kept, count, totals, operands)
    total = positive.sum()
    assert on.exact(count) == total <= count
    farthest = 0 if operands.gpu else total - 1
    assert read(totals).tolist() == [given["i"][positive].sum(), given["n"][positive].max(), farthest]
    order, wanted = np.argsort(kept.n.to_numpy(total)), np.argsort(given["n"][positive])
    for name, values in given.items():
        np.testing.assert_array_equal(getattr(kept, name).to_numpy(total)[order], values[positive][wanted])
        np.testing.assert_array_equal(
            getattr(operands, name).to_numpy(total)[::-1], getattr(kept, name).to_numpy(total)
        )


def test_a_stage_writes_only_the_lanes_that_it_keeps(on, rng):
    given, out = random_operands(rng), queue_of(on, Vec2)
    primitives.reverse_positive(COUNT - 5, filled(on, **given), COUNT - 1, out)
    kept = (given["c"] > 0) & (np.arange(COUNT) < COUNT - 5)
    expected = np.where(kept, given["b"] + given["c"], 0)[::-1], np.where(kept, given["b"], 0)
    np.testing.assert_array_equal(out.to_numpy(COUNT), expected)


def test_an_entry_refuses_a_queue_a_table_or_an_array_of_something_else(on):
    operands, table = queue_of(on, primitives.Operands), Table(primitives.Row, np.zeros(5, np.float32))
    right = [operands, 1, table, on.upload(np.zeros(9, np.float32)), queue_of(on, primitives.Looked)]
    primitives.look_up(*right)
    wrong = [(4, operands), (4, right[4].by_lane), (2, Table(Float, np.zeros(5, np.float32)))]
    wrong += [(3, on.upload(array)) for array in (np.zeros(9), np.zeros(9, np.int32), np.zeros((3, 3), np.float32))]
    for position, argument in wrong:
        with pytest.raises(TypeError):
            primitives.look_up(*right[:position], argument, *right[position + 1 :])


@pytest.mark.parametrize("count", [0, 1, 127, 128, 16383, 16384, 40_000])
def test_prefix_sums(gpu, count, rng):
    values = rng.integers(0, 2**40, count)
    with gpu.held():
        arena = Arena(gpu, "sums")
        sums, out = arena.carve(partial(scan.sums_for, count)), gpu.zeros((count + 1,), np.int64)
        sums.values.write(values)
        scan.scan(sums, count)
        primitives.read_sums(out, count + 1, sums)
        np.testing.assert_array_equal(out.read(), np.cumsum([0, *values]))


def test_those_of_the_cpus_walks(rng):
    numbers, data, out = allocate(Queue[Float]), rng.normal(size=99).astype(np.float32), np.zeros((7, 16), np.float32)
    numbers.to_numpy(32)[:], places = data[:32], rng.integers(0, 95, 16)
    primitives.for_packets(numbers, data, 4 * places, Rows(Rows[primitives.Quad]), out)
    turned, quads = data[:16].reshape(4, 4)[:, [1, 2, 0, 3]], data[places[:4, None] + np.arange(4)]
    expected = data[:32], turned, quads, data[places[:, None] + np.arange(2)], data[[*range(15, 0, -1), 1]] + 2
    np.testing.assert_array_equal(out.ravel(), np.concatenate(expected, axis=None))


def test_no_primitive_is_left_out():
    sources = "".join(path.read_text() for path in Path(lanes.__file__).parent.glob("*.py"))
    names, used = set(re.findall(r"(?m)^@primitive\ndef (\w+)", sources)), Path(primitives.__file__).read_text()
    inside_others = {"atomic_slot", "lane_of"}  # `reserve` and `scatter`
    assert len(names) > 40 and {name for name in names if f"{name}(" not in used} == inside_others
