"""Each learner finds the kind of signal that it is there for, and its solver agrees with a plain one."""

import subprocess
import sys
from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl
import pytest
from problems import mixed_frame, quick
from scipy.sparse import csr_array, random_array
from sklearn.linear_model import Ridge

from setwise import SetClassifier, SetRegressor, Sets, read_sets
from setwise._columns.kind import Cells
from setwise._columns.surroundings import Surroundings
from setwise._learners import kernel, ridge, sparse_ridge
from setwise._learners.learner import Run
from setwise._learners.registry import LEARNERS
from setwise._sets import Roles
from setwise._training.options import Options
from setwise._training.setup import make_problem

pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")


def fresh_score(name, sets, train, **options):
    kind = SetRegressor if sets.target.dtype.kind == "f" else SetClassifier
    return kind(**quick(name, **options)).fit(sets[:train]).score(sets[train:])


def first_fold(name, problem):
    split, learner = next(problem.splits(4)), LEARNERS[name]
    return split, learner.fit(learner.settings(problem, Options(), len(split.train)), split, Run())


def test_tokens_find_a_word_among_many():
    random, owner = np.random.default_rng(0), np.repeat(np.arange(300), 3)
    words = random.choice([f"w{k}x" for k in range(400)], (900, 6)).astype(object)
    words[::3, 0] = np.where(np.arange(300) % 2, "broken", "w1x")
    frame = pl.DataFrame({"set_id": owner, "note": [" ".join(row) for row in words], "target": owner % 2})
    assert fresh_score("tokens", read_sets(frame, text="note"), 200) > 0.95


def test_tokens_find_values_that_only_their_last_digits_tell_apart():
    random, y = np.random.default_rng(0), np.arange(500) % 2
    values = random.uniform(0, 500, (500, 12, 1))
    values[:, 0, 0] = random.choice([101.0, 233.0, 347.0], 500) + 0.1 * y
    sets = Sets.from_list(values, target=y)
    assert fresh_score("tokens", sets, 300) > 0.95 and fresh_score("trees", sets, 300) < 0.8


@pytest.mark.parametrize("n_sampled", [160, 120])
def test_later_stages_of_tokens_ignore_irrelevant_words_and_report_their_own_outputs(n_sampled):
    random, y = np.random.default_rng(0), np.arange(160) % 2
    words = random.choice([f"w{k}x" for k in range(300)], (160, 40)).astype(object)
    words[y == 1, 0] = "w1x"
    frame = pl.DataFrame({"set_id": np.arange(160), "note": [" ".join(row) for row in words], "target": y})
    problem = make_problem(read_sets(frame, text="note"), None, "regression", 0)
    split, trained = first_fold("tokens", replace(problem, sample=np.arange(n_sampled)))
    for member, outputs in zip(trained.stages, trained.outputs, strict=True):
        np.testing.assert_allclose(split.scored.rows(member.outputs, split.held_out), outputs, atol=1e-4)
    errors = ((trained.outputs[:, :, 0] - y[split.held_out]) ** 2).mean(1)
    assert errors[-1] < errors[0]


def test_nearest_gives_each_landmarks_greatest_similarity_to_a_row():
    random = np.random.default_rng(0)
    sets = Sets.from_list(random.normal(size=(24, 5, 3)), target=np.arange(24) % 2)
    problem = make_problem(sets, None, "classification", 0)
    embedding = replace(first_fold("nearest", problem)[1].stages[0].embedding, projection=None)
    view = problem.preprocessing.view(sets)
    squares = ((view.main.rows[:, None] - embedding.landmarks) ** 2).sum(2).reshape(24, 5, -1)
    expected = np.exp(-embedding.sharpness * squares.min(1))
    np.testing.assert_allclose(embedding(view)[:, : len(embedding.landmarks)], expected, atol=1e-5)


def test_cuts_split_at_random_places_and_trees_at_the_best():
    values = np.random.default_rng(0).uniform(size=(80, 1, 1))
    problem = make_problem(Sets.from_list(values, target=abs(values.ravel() - 0.5) > 0.25), None, "classification", 0)
    levels = {name: len(np.unique(first_fold(name, problem)[1].outputs[0].round(2))) for name in ("trees", "cuts")}
    assert levels["cuts"] > levels["trees"]


def test_the_kernel_tells_distributions_with_equal_moments_apart():
    """Points on the two diagonals, against points on the two axes of the same extent."""
    random, y = np.random.default_rng(0), np.arange(200) % 2
    points = random.choice([-1.0, 1.0], (200, 20, 2)) * (random.random((200, 20, 2)) < 0.5)
    points[y == 1, :, 1] = np.abs(points[y == 1, :, 0]) * random.choice([-1.0, 1.0], (100, 20))
    sets = Sets.from_list(points + 0.1 * random.normal(size=points.shape), target=y)
    assert fresh_score("kernel", sets, 120) > 0.95 and fresh_score("linear", sets, 120) < 0.9


def test_with_every_row_a_landmark_the_features_give_the_exact_kernel(monkeypatch):
    monkeypatch.setattr(kernel, "_SEVERAL", 1)
    random = np.random.default_rng(0)
    sets = Sets.from_list(random.normal(size=(12, 3, 4)), target=random.normal(size=12))
    problem = make_problem(sets, None, "regression", 0)
    embedding, _, features = kernel._features(problem, {"variants": ((1.0, False, 36),), "centres": 0})[1.0, False, 36]
    rows = problem.preprocessing.view(sets).main.rows
    exact = np.exp(-embedding.sharpness * ((rows[:, None] - rows) ** 2).sum(2)).reshape(12, 3, 12, 3).mean((1, 3))
    found = features[:, :36] @ features[:, :36].T
    np.testing.assert_allclose(found / found.sum(), exact / exact.sum(), rtol=1e-3)


def test_the_dual_and_the_iterative_solvers_equal_scikit_learns():
    random = np.random.default_rng(0)
    x = random_array((60, 90), density=0.1, rng=random, dtype=np.float32).tocsr()
    y, weights, dense = random.normal(size=(60, 1)) + x[:, :9].sum(1)[:, None], random.uniform(0.5, 2, 60), x.toarray()
    dual = ridge.fit_dual(dense.astype(float) @ dense.T, y, weights)
    expected = Ridge(dual.penalties[0]).fit(dense, y, weights).predict(dense).ravel()
    np.testing.assert_allclose((dense @ dense.T @ dual.weight + dual.bias).ravel(), expected, atol=1e-4)
    weight, bias = sparse_ridge.fit_sparse(x, y, weights, dual.penalties)
    np.testing.assert_allclose((dense @ weight + bias).ravel(), expected, atol=0.02)


def test_scaled_columns_give_each_output_the_ridge_fit_of_its_own_scaled_matrix():
    random = np.random.default_rng(0)
    x = random_array((60, 20), density=0.3, rng=random, dtype=np.float32).tocsr()
    dense, weights = x.toarray(), random.uniform(0.5, 2, 60)
    y = 5 * dense[:, :2] + random.normal(size=(60, 2))
    scales = sparse_ridge.relevance_scales(x, y, weights, 0.5)
    assert scales.argmax(0).tolist() == [0, 1]
    weight, bias = sparse_ridge.fit_sparse(x, y, weights, np.array([2.0, 2.0]), scales)
    for k in range(2):
        expected = Ridge(2.0).fit(dense * scales[:, k], y[:, k], weights).predict(dense * scales[:, k])
        np.testing.assert_allclose(dense @ weight[:, k] + bias[k], expected, atol=0.01)


def test_the_iterative_solver_holds_with_few_tokens_many_rows_and_hardly_a_penalty():
    random = np.random.default_rng(0)
    dense = (random.random((2000, 80)) < np.geomspace(0.9, 0.01, 80)) * np.geomspace(0.3, 0.01, 80)
    y, weights = (dense @ random.normal(size=80) + 0.3 * random.normal(size=2000))[:, None], np.ones(2000)
    weight, bias = sparse_ridge.fit_sparse(csr_array(dense.astype(np.float32)), y, weights, np.array([1e-4]))
    least = ((Ridge(1e-4).fit(dense, y).predict(dense).ravel() - y.ravel()) ** 2).mean()
    assert ((dense @ weight + bias - y) ** 2).mean() == pytest.approx(least, rel=0.03)


def test_the_angular_features_are_a_sum_over_triples():
    points = np.random.default_rng(0).normal(size=(6, 3))
    around = Surroundings(None, 1, np.array([9.0, 1.0, 0.5]), np.array([9.0, 1.0, 0.5]))
    found = around._parts(points, Cells.of(Sets.from_list([points])))[1]
    expected = np.zeros((6, 3))
    for i, j, k in product(range(6), repeat=3):
        if i not in (j, k):
            arms = points[[j, k]] - points[i]
            r = np.linalg.norm(arms, axis=1)
            heights = (1 - r**2 / 81) ** 2 / (0.5 + r) * (1 - ((r - 1) / 2) ** 2 / 8) ** 4
            expected[i] += heights.prod() * (arms[0] @ arms[1] / r.prod()) ** np.arange(1, 4)
    np.testing.assert_allclose(found, expected, rtol=1e-8)


def test_positions_give_angles():
    """Three rows, whose two arms have random lengths: the angle is no function of any one distance."""
    random = np.random.default_rng(0)
    angle, arms = random.uniform(1.2, np.pi, 400), random.uniform(0.9, 1.3, (2, 400))
    ends = arms[0] + 0j, arms[1] * np.exp(1j * angle)
    points = np.stack([0 * ends[0], *ends], 1) * np.exp(2j * np.pi * random.random((400, 1)))
    sets = Sets.from_list(np.stack([points.real, points.imag], 2), target=np.cos(angle))
    assert fresh_score("linear", replace(sets, roles=Roles(positions=("0", "1"))), 300) > 0.99


def test_peaks_find_a_label_that_hangs_on_one_row_in_sixty():
    random, y = np.random.default_rng(0), np.arange(400) % 2
    rows = random.normal(size=(400, 60, 6)) + 0.5 * random.normal(size=(400, 1, 6))
    rows[y == 1, 0] += 2.5
    assert fresh_score("peaks", Sets.from_list(rows, target=y), 250, epochs=25) > 0.85


def test_trees_see_the_last_value_within_a_category():
    random, owner = np.random.default_rng(0), np.repeat(np.arange(400), 12)
    frame = pl.DataFrame({"set_id": owner, "hour": random.random(4800), "channel": list("abc") * 1600})
    last = pl.col("value").filter(channel="b").sort_by(pl.col("hour").filter(channel="b")).last().over("set_id")
    frame = frame.with_columns(value=random.normal(size=4800)).with_columns(target=last)
    assert fresh_score("trees", read_sets(frame, time="hour"), 300) > 0.85


def test_learners_without_a_network_import_no_torch(tmp_path):
    mixed_frame().drop("total", "third").write_csv(tmp_path / "data.csv")
    script = (
        "import sys; from setwise._cli import build_app\n"
        "for line in ('fit data.csv -o model --model kernel --members 1', 'predict model data.csv -o out.csv'):\n"
        "    build_app()(args=line.split(), standalone_mode=False)\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert len(pl.read_csv(tmp_path / "out.csv")) == 60
