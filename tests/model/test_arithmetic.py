"""Calendars, segments, neighbours, four-vectors and metrics against plain twins."""

import datetime

import numpy as np
import onnxruntime
import polars as pl
import pytest
from sklearn import metrics

from setwise import SetClassifier, load, read_sets
from setwise._arrays import Segments
from setwise._arrays.neighbours import neighbour_sums, plain_neighbour_sums
from setwise._columns.kind import Cells
from setwise._columns.kinds.date import calendar
from setwise._columns.kinds.momentum import Momentum
from setwise._model.export.inputs import feeds
from setwise._tasks.metrics import METRICS


def test_calendar():
    seconds = np.append(np.random.default_rng(0).integers(-(10**10), 10**10, 2000), [0, -1, 951782400, 4107542400])
    moments = [datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=each) for each in seconds.tolist()]
    expected = [(m.weekday(), m.hour + m.minute / 60 + m.second / 3600, m.day, m.month) for m in moments]
    np.testing.assert_allclose(np.hstack(calendar(seconds[:, None] * 1.0)), expected, atol=1e-9)


def ragged(seed):
    """Sets with ties, missing values, zero weights and no rows."""
    random = np.random.default_rng(seed)
    index, cells = np.sort(random.choice([0, 1, 3, 4, 6], 40)), random.integers(5, size=(2, 40, 1)) * 1.0
    cells[random.random(cells.shape) < 0.15] = np.nan
    return Segments(index, 8, random.integers(0, 4, (40, 1)) / 2), *cells


@pytest.mark.parametrize("seed", range(5))
def test_order_within_and_at_extreme(seed):
    sets, values, by = ragged(seed)
    order, last, split = sets.order(values), sets.at_extreme(values, by, "max"), sets.within(by, 3).total(values)
    x, t, w = values[:, 0], by[:, 0], sets.weights[:, 0]
    for row in range(len(x)):
        mates, expected = (sets.index == sets.index[row]) & ~np.isnan(x) & (w > 0), [np.nan] * 3
        if mates[row]:
            lower, equal = mates & (x < x[row]), mates & (x == x[row])
            expected = [w[lower].sum() / w[mates].sum(), w[equal].sum() / w[mates].sum(), max(x[lower], default=np.nan)]
        np.testing.assert_allclose(
            [order.below[row, 0], order.equal[row, 0], order.previous[row, 0]], expected, atol=1e-12
        )
    for k in range(sets.count):
        rows = (sets.index == k) & ~np.isnan(x + t) & (w > 0)
        latest = rows & (t == t[rows].max(initial=0))
        np.testing.assert_allclose(last[k, 0], np.average(x[latest], weights=w[latest]) if rows.any() else np.nan)
        np.testing.assert_allclose(
            split[3 * k : 3 * k + 3, 0], [(x * w)[rows & (t == code)].sum() for code in range(3)]
        )


def test_neighbour_sums():
    sets, random = ragged(0)[0], np.random.default_rng(0)
    positions, kinds = random.normal(size=(40, 3)), random.integers(2, size=40)
    positions[1] = positions[0]
    shells, powers, expected = (
        np.array([2.0, 0.5, 3, 1.5, 2]),
        np.array([[-1, -1], [0, -1], [1, 2]]),
        np.zeros((40, 2, 2, 3)),
    )
    for i, j in np.argwhere(sets.index[:, None] == sets.index):
        if 0 < (r := np.linalg.norm(gap := positions[j] - positions[i])) < 2:
            bumps = (
                np.maximum(1 - ((r - shells[1::2]) * shells[2::2]) ** 2 / 8, 0) ** 4 * (1 - r * r / 4) ** 2 / (r + 0.5)
            )
            expected[i, kinds[j]] += sets.weights[j] * np.outer(bumps, [1, gap[0] / r, gap[1] * gap[2] / r**2])
    for function in (neighbour_sums, plain_neighbour_sums):
        np.testing.assert_allclose(
            function(sets, positions, kinds, 2, shells, powers), expected.reshape(40, 4, 3), atol=1e-12
        )


def test_deviances_and_average_precision_are_scikit_learns():
    random = np.random.default_rng(0)
    y, mean, w = random.poisson(1, (200, 1)) * 1.0, random.gamma(4, 0.3, (200, 1)), random.dirichlet(np.ones(200), 1)
    for name, power in (("poisson", 1), ("tweedie", 1.5)):
        expected = metrics.mean_tweedie_deviance(y, mean, sample_weight=w[0], power=power)
        assert METRICS[name](y, mean, mean, w)[0] == pytest.approx(expected)
    for count in (2, 3):
        labels, chances = random.integers(count, size=200), random.dirichlet(np.ones(count), 200).round(1)
        each = [metrics.average_precision_score(labels == k, chances[:, k], sample_weight=w[0]) for k in range(count)]
        assert METRICS["average_precision"](labels, chances, labels, w)[0] == pytest.approx(np.mean(each[count == 2 :]))


def jets(turn=0.0):
    """Massless particles about random axes, in narrow and wide jets. Also returns pt, rapidity and azimuth."""
    random, owner = np.random.default_rng(0), np.repeat(np.arange(80), 6)
    pt, (y, phi) = random.exponential(20, 480), random.normal(0, 0.05 + 0.3 * (owner % 2), (2, 480))
    y, phi = y + random.normal(size=80)[owner], phi + (random.uniform(-np.pi, np.pi, 80) + turn)[owner]
    columns = {"pz": pt * np.sinh(y), "px": pt * np.cos(phi), "py": pt * np.sin(phi), "E": pt * np.cosh(y)}
    return pl.DataFrame({"set_id": owner, "target": owner % 2} | columns), pt, y, phi


def measured(frame):
    cells = Cells.of(read_sets(frame, momentum="E,px,py,pz"))
    return Momentum(np.arange(4)).measures(cells).values, Momentum(np.arange(4)).positions(cells)


def test_four_vectors_give_shares_places_and_the_mass():
    frame, pt, y, phi = jets()
    e, px, py, pz = (np.repeat(frame[name].to_numpy().reshape(-1, 6).sum(1), 6) for name in ("E", "px", "py", "pz"))
    measures, positions = measured(frame)
    np.testing.assert_allclose(measures[:, 0], pt / np.repeat(pt.reshape(-1, 6).sum(1), 6))
    np.testing.assert_allclose(positions[:, 0], y - np.arctanh(pz / e), atol=1e-4)
    np.testing.assert_allclose(positions[:, 1], np.angle(np.exp(1j * phi) / (px + 1j * py)), atol=1e-8)
    np.testing.assert_allclose(measures[:, -1] / e, np.sqrt(e**2 - px**2 - py**2 - pz**2) / e, atol=1e-4)


@pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")
@pytest.mark.parametrize("name", ["linear", "deepsets", "pairwise"])
def test_a_turn_about_the_beam_changes_nothing_and_odd_particles_give_no_nan(name, tmp_path):
    # Padding, two collinear particles, one alone, one along the beam, and two back to back.
    odd = [(0, 0, 0, 0, 0), (1, 5, 3, 4, 0), (1, 10, 6, 8, 0), (1, 0, 0, 0, 0), (2, 5, 0, 4, 3), (3, 7, 0, 0, 7)]
    odd = pl.DataFrame([*odd, (4, 5, 3, 4, 0), (4, 5, -3, -4, 0)], ["set_id", "E", "px", "py", "pz"], orient="row")
    frame, turns = jets()[0], np.random.default_rng(1).uniform(0, 7, 80)
    SetClassifier(
        name, members=1, epochs=None if name == "linear" else 3, threads=1, verbose=False, momentum="E,px,py,pz"
    ).fit(frame).save(tmp_path / "m")
    model = load(tmp_path / "m")
    np.testing.assert_allclose(model.predict_proba(jets(turns)[0]), model.predict_proba(frame), atol=1e-4)
    turned = odd.with_columns(
        px=0.28 * pl.col("px") - 0.96 * pl.col("py"), py=0.96 * pl.col("px") + 0.28 * pl.col("py")
    )
    np.testing.assert_allclose(model.predict_proba(turned), model.predict_proba(odd), atol=1e-4, equal_nan=False)
    assert np.isfinite(measured(odd)[1]).all() and model.evaluate(frame).scores["model"]["auc"].value > 0.95
    model.export(tmp_path / "m.onnx")
    for each in (frame, odd):
        given = feeds(read_sets(each, like=model), model._preprocessing)
        (got,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, given)
        np.testing.assert_allclose(got, model.predict_proba(each), atol=2e-3)
