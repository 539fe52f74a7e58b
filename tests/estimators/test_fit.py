from dataclasses import replace

import lightgbm
import numpy as np
import polars as pl
import pytest
import torch
from problems import QUICK, mixed_sets, quick, quick_fit, truth_of
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge

from setwise import SetClassifier, SetRegressor, Sets, read_sets
from setwise._learners import boosting, extra_trees, ridge
from setwise._learners.forests import Cuts, Forest, Trees
from setwise._learners.networks import optimizer
from setwise._learners.networks.architecture import Architecture
from setwise._search.blend import Chooser
from setwise._tasks.registry import guess_task
from setwise._training import samples, source
from setwise._training.folds import assign_folds
from setwise._training.setup import make_problem
from setwise.datasets import planted
from setwise.errors import FitError, InputError

pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")


def r2(name, model, train=600, **options):
    sets = planted(name, train + 300, sizes=(4, 10), noise=0)
    test = sets[train:]
    return SetRegressor(**quick(model, **options)).fit(sets[:train]).score(test, test.target)


@pytest.mark.parametrize("model", ["deepsets", "pairwise", "attention", "measure", "linear", "trees"])
def test_every_model_learns_a_soft_maximum(model):
    assert r2("soft_max", model, epochs=6) > 0.9


def test_pairs_learn_what_summaries_and_single_elements_cannot():
    pairs = r2("pair_potential", "pairwise", epochs=12)
    assert pairs > max(r2("pair_potential", "trees"), r2("pair_potential", "deepsets", epochs=12)) + 0.1


def test_positions_give_distances():
    sets = planted("closest_pair", 900, sizes=(4, 10), noise=0)
    sets = replace(sets, roles=replace(sets.roles, positions=("x1", "x2")))
    assert quick_fit(sets[:700], epochs=18).score(sets[700:], sets.target[700:]) > 0.9


def test_several_targets_on_different_scales():
    sets = planted("mean", 300, noise=0)
    y = np.column_stack([1e-6 * sets.target, 1e9 + 1e3 * np.array([rows[:, 1].max() for rows in sets])])
    model = SetRegressor(**QUICK).fit(sets[:200], y[:200])
    assert model.predict(sets).shape == (300, 2)
    assert model.score(sets[200:], y[200:]) > 0.95


def test_set_level_columns_go_to_the_head_and_rare_categories_are_embedded():
    random = np.random.default_rng(0)
    owner, word = np.repeat(np.arange(600), 3), random.integers(80, size=1800)
    temperature, effect = random.normal(size=600), random.normal(size=80)
    target = temperature + np.bincount(owner, effect[word])
    frame = pl.DataFrame({"set_id": owner, "word": word, "t": temperature[owner], "target": target[owner]})
    sets = read_sets(frame, categorical="word")
    model = quick_fit(sets[:500], "deepsets", epochs=20)
    features = model.model_._preprocessing.main
    assert (features.fixed.tolist(), features.absolute.tolist(), list(features.n_codes)) == ([0], [], [80])
    assert model.score(sets[500:], sets.target[500:]) > 0.9


def test_auto_is_no_worse_than_a_baseline_that_is_exactly_right():
    model = quick_fit(planted("mean", 200, noise=0))
    assert model.summary_.blend == {"linear": 1}
    assert model.summary_.scores["model"]["rmse"].value < 1e-3


def test_a_loss_to_a_baseline_is_said_plainly():
    summary = quick_fit(planted("max", 600, noise=0), "deepsets", epochs=0.1).summary_
    assert (summary.model, summary.winner) == ("deepsets", "linear")
    assert summary.verdict.startswith("The baseline linear wins") and "--model linear" in summary.verdict


def test_the_score_of_a_choice_among_noise_is_not_optimistic():
    gains = []
    for seed in range(12):
        random = np.random.default_rng(seed)
        truth = truth_of(np.arange(60) % 2)
        outputs = {"constant": np.zeros((1, 60, 2)), "lucky": random.normal(size=(200, 60, 2))}
        chooser = Chooser(outputs, ["lucky"], truth, np.ones(60))
        chosen = outputs["lucky"][chooser.choose(np.arange(60)).stage["lucky"]].argmax(1)
        gains.append([np.mean(decided == truth.y) for decided in (chosen, chooser.cross_fitted(0)[0]["model"][1])])
    naive, honest = np.mean(gains, 0)
    assert naive > 0.6
    assert abs(honest - 0.5) < 0.06


def test_groups_stay_together_so_memorising_them_earns_nothing():
    random = np.random.default_rng(0)
    group = np.repeat(np.arange(40), 5)
    centres, labels = random.normal(size=(40, 8)), np.arange(40) % 2
    sets = Sets.from_list([centres[g] + 0.01 * random.normal(size=(3, 8)) for g in group], target=labels[group])
    accuracy = [
        SetClassifier("trees", verbose=False).fit(sets, groups=groups).summary_.scores["model"]["accuracy"].value
        for groups in (None, group)
    ]
    assert accuracy[0] > 0.95 and accuracy[1] < 0.75
    folds = assign_folds(truth_of(labels[group], groups=group), 5, 0)
    assert all(np.ptp(folds[group == g]) == 0 for g in range(40))
    assert np.bincount(folds, labels[group]).tolist() == [20] * 5


def test_validation_sets_are_scored_and_never_trained_on():
    sets = mixed_sets()
    flipped = np.where(sets.target[40:] == "low", "high", "low")
    model = SetClassifier(**quick("linear")).fit(sets[:40], validation=(sets[40:], flipped))
    assert (model.summary_.n_sets, model.summary_.optimistic) == (20, False)
    assert model.summary_.scores["model"]["accuracy"].value < 0.2 < 0.8 < model.score(sets[40:], sets.target[40:])
    one_group = replace(sets[40:], groups=np.zeros(20))
    assert "optimistic" in SetClassifier(**quick("linear")).fit(sets[:40], validation=one_group).summary_.method


@pytest.mark.parametrize("model", ["deepsets", "linear", "trees"])
def test_sample_and_class_weights_move_the_probabilities(model):
    sets, y = Sets.from_list([[[1.0]]] * 200), np.arange(200) % 2
    options = quick(model, epochs=20)
    by_class = SetClassifier(class_weight={1: 4}, **options).fit(sets, y)
    by_sample = SetClassifier(**options).fit(sets, y, sample_weight=1 + 3 * y)
    for fitted in (by_class, by_sample):
        assert fitted.predict_proba(sets[:1])[0, 1] == pytest.approx(0.8, abs=0.04)


def test_the_metric_is_what_is_optimised():
    random = np.random.default_rng(0)
    y = (random.random(9000) < 0.08).astype(int)
    sets = Sets.from_list([random.normal(0.6 * label, 1, (3, 1)) for label in y], target=y)
    scores = {
        metric: quick_fit(sets[:900], "linear", metric=metric, members=5).model_.evaluate(sets[900:]).scores["model"]
        for metric in ("accuracy", "balanced_accuracy", "f1")
    }
    for metric in scores:
        assert scores[metric][metric].value == max(each[metric].value for each in scores.values())
    skewed = replace(sets[:1500], target=random.exponential(size=1500))
    for metric, centre in (("mae", np.log(2)), ("rmse", 1)):
        predicted = quick_fit(skewed, "deepsets", metric=metric, members=5).predict(skewed)
        assert predicted.mean() == pytest.approx(centre, abs=0.1)


def test_trees_as_arrays_equal_their_libraries_and_no_threshold_lies_on_a_price():
    random = np.random.default_rng(0)
    x = random.integers(-60, 60, size=(300, 4)).astype(np.float32) / 50
    y = (x[:, 0] > 0).astype(int) + (x[:, 1] > 0)
    x[:, :3][random.random((300, 3)) < 0.1] = np.nan
    extra = ExtraTreesRegressor(5, random_state=0).fit(x, np.eye(3)[y])
    boosted = lightgbm.train({"objective": "multiclass", "num_class": 3, "verbose": -1}, lightgbm.Dataset(x, y), 8)
    five = Forest.joined([extra_trees.read_tree(tree.tree_) for tree in extra])
    for forest, expected, tolerance in (
        (replace(five, leaves=five.leaves / 5), extra.predict(x), 1e-6),
        (
            boosting.read_trees(boosted.model_to_string(), range(3), np.ones(3)),
            boosted.predict(x, raw_score=True),
            1e-5,
        ),
    ):
        placed = Cuts(x).apply(forest)
        np.testing.assert_allclose(Trees((placed,), np.zeros(3)).apply(x), expected, atol=tolerance)
        cents = 100 * placed.threshold[np.isfinite(placed.threshold)]
        assert np.abs(cents - np.round(cents)).min() > 0.01


@pytest.mark.parametrize("width", [3, 40])
def test_ridge_is_the_one_with_the_least_error_when_refitted_without_each_row(width, monkeypatch):
    monkeypatch.setattr(ridge, "_PENALTIES", penalties := np.array([0.1, 3.0, 100.0]))
    random = np.random.default_rng(0)
    x, w = random.normal(size=(20, width)), random.uniform(0.5, 2, 20)
    y = x[:, :1] + random.normal(size=(20, 1))

    def error(penalty):
        fits = (Ridge(penalty).fit(*(np.delete(part, k, 0) for part in (x, y, w))) for k in range(20))
        return np.average([(fit.predict(x[[k]]) - y[k]).item() ** 2 for k, fit in enumerate(fits)], weights=w)

    found, best = ridge.fit_ridge(x, y, w), min(penalties, key=error)
    assert found.errors == pytest.approx([error(best)])
    np.testing.assert_allclose((x @ found.weight + found.bias).ravel(), Ridge(best).fit(x, y, w).predict(x).ravel())


def test_the_blend_takes_any_number_of_similar_candidates():
    random = np.random.default_rng(0)
    y = random.normal(size=(100, 1))
    outputs = {str(k): (y + random.normal(size=y.shape))[None] for k in range(60)}
    shares = Chooser(outputs, list(outputs), truth_of(y), np.ones(100)).choose().shares
    assert len(shares) > 30 and sum(shares.values()) == pytest.approx(1)


def test_an_unknown_encoder_is_an_error():
    with pytest.raises(InputError, match="Did you mean 'pairs'"):
        Architecture("pair", 1, (), 0, 1, 4, 1, (4,), (4,), 1.0, 1.0)


def test_streaming_gives_the_model_of_the_cache_and_samples_are_bounded(monkeypatch):
    sets = mixed_sets("total")
    monkeypatch.setattr(samples, "MOST_SETS", 30)
    assert len(samples.sample_of(sets, np.random.default_rng(0))) == 30
    cached = quick_fit(sets, "pairwise").predict(sets)
    monkeypatch.setattr(source, "MOST_CACHED_CELLS", 0)
    assert np.array_equal(quick_fit(sets, "pairwise").predict(sets), cached)


def test_the_optimiser_is_adamw_on_vectors_and_orthogonal_on_matrices():
    torch.manual_seed(0)
    ours, theirs = torch.nn.Linear(20, 16), torch.nn.Linear(20, 16)
    theirs.load_state_dict(ours.state_dict())
    flat, x = optimizer.Optimizer(ours, decay=0.1, memory=4, orthogonal=False), torch.randn(9, 20)
    reference = torch.optim.AdamW(theirs.parameters(), 0.01, betas=(0.9, 0.99), weight_decay=0.1)
    for step in range(1, 6):
        flat.step(flat.gradient(ours(x).square().mean(), torch.empty(0)), 0.01, step)
        reference.zero_grad()
        theirs(x).square().mean().backward()
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    singular = torch.linalg.svdvals(optimizer._orthogonalised(torch.randn(2, 40, 16)))
    assert 0.6 < singular.min() < singular.max() < 1.25


@pytest.mark.parametrize("bad_steps", [2, 10**6])
def test_divergence_is_survived_or_named(bad_steps, monkeypatch):
    real, calls = optimizer.Optimizer.gradient, iter(range(10**6))
    monkeypatch.setattr(
        optimizer.Optimizer, "gradient", lambda *a: real(*a) * (np.nan if 0 <= next(calls) - 3 < bad_steps else 1)
    )
    sets = mixed_sets()
    if bad_steps == 2:
        assert quick_fit(sets, "deepsets", epochs=30).score(sets, sets.target) > 0.9
    else:
        with pytest.raises(FitError, match="diverged"):
            quick_fit(sets, "deepsets", epochs=30)


def test_a_fit_leaves_global_state_alone():
    torch.manual_seed(5)
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    with torch.no_grad():
        quick_fit(mixed_sets(), threads=threads + 1).predict(mixed_sets())
    assert torch.equal(torch.get_rng_state(), state) and torch.get_num_threads() == threads


@pytest.mark.parametrize("task", [SetClassifier, SetRegressor])
@pytest.mark.parametrize(
    "sets",
    [
        [[[1.0]], [[2.0]]],
        [[], [[1.0]], [], [[1.0], [1.0]]],
        [np.empty((size, 0)) for size in (1, 5, 2, 6)],
        [[[np.nan, 1]], [[np.nan, 1]], [[np.nan, 1]], [[np.nan, 1], [np.nan, 1]]],
    ],
)
def test_degenerate_tables_still_give_finite_models(sets, task):
    model = task(verbose=False, epochs=2, members=2).fit(sets, np.arange(len(sets)) % 2)
    assert np.isfinite(model.predict_proba(sets) if task is SetClassifier else model.predict(sets)).all()


@pytest.mark.parametrize(
    ("options", "y", "words"),
    [
        ({}, ["a"] * 4, "one class"),
        ({}, ["a", "b"], "each of the 4 sets"),
        ({}, ["a", None, "b", "a"], "label is missing"),
        ({}, [0.5, 1.5, 2.25, 3], "continuous"),
        ({"model": "deepset"}, [0, 1, 0, 1], "Did you mean 'deepsets'"),
        ({"metric": "mae"}, [0, 1, 0, 1], "does not apply"),
        ({"members": 0}, [0, 1, 0, 1], "1 or more"),
        ({"class_weight": {7: 2}}, [0, 1, 0, 1], "class_weight"),
        ({"device": "abacus"}, [0, 1, 0, 1], "not available"),
    ],
)
def test_bad_requests_are_named(options, y, words):
    with pytest.raises(InputError, match=words):
        SetClassifier(verbose=False, **options).fit([[[1.0]], [[2.0]], [[3.0]], [[4.0]]], y)


@pytest.mark.parametrize(
    ("target", "metric", "task"),
    [
        (["a", "b", "c"], None, "classification"),
        (np.arange(100) % 10, None, "classification"),
        (np.arange(100) % 10, "mae", "regression"),
        (np.arange(100) % 40, None, "regression"),
        (np.arange(100) % 3 / 2, None, "regression"),
        (np.zeros((9, 2), int), None, "regression"),
    ],
)
def test_the_task_follows_from_the_target(target, metric, task):
    assert guess_task(np.asarray(target), None, metric) == task


def test_there_are_no_more_splits_than_periods():
    sets = Sets.from_list(np.cos(np.arange(30.0)).reshape(30, 1, 1), cutoffs=np.repeat([1.0, 2.0, 3.0], 10))
    splits = make_problem(sets, np.sin(np.arange(30.0)), "regression", 0).splits(5)
    assert [(each.train.tolist(), each.held_out.tolist()) for each in splits] == [([*range(20)], [*range(20, 30)])]
