"""Learning from the sets beyond the sample, budgets, and the variants of trees."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from logs import flags, purchases

from setwise import SetRegressor, Sets, load, read_sets
from setwise._arrays.additive import additive_fit
from setwise._learners import boosting, perceptron, ridge, trees
from setwise._learners.learner import Run
from setwise._learners.registry import LEARNERS
from setwise._search import budget, plan
from setwise._search.blend import Chooser
from setwise._tasks.regression import Regression
from setwise._tasks.task import WeightedTargets
from setwise._training import samples
from setwise._training.control import Control
from setwise._training.options import Options
from setwise._training.setup import make_problem
from setwise._training.source import Source
from setwise.errors import SetwiseWarning

LOG = purchases(spread=1)[0]
QUICK = {"threads": 1, "verbose": False}


def log_problem():
    return make_problem(read_sets(LOG, **flags(LOG, horizon="60 days")), None, "regression", 0)


@pytest.mark.parametrize("model", ["trees", "linear"])
def test_every_set_is_learnt_from_and_summarised_once(model, monkeypatch):
    x = np.random.default_rng(0).normal(size=(3000, 3, 2))
    y = np.tanh(x[:, :, 0]).mean(1) + np.random.default_rng(1).normal(0, 0.3, 3000)
    summarised, statistics = [], Source.statistics
    monkeypatch.setattr(samples, "MOST_SETS", 100)
    monkeypatch.setattr(
        Source, "statistics", lambda self, chosen: summarised.extend(chosen) or statistics(self, chosen)
    )
    fitted = SetRegressor(model, **QUICK).fit(Sets.from_list(x), y)
    assert fitted.summary_.to_dict()["n_trained"] == len(summarised) == 3000
    assert np.sqrt(np.mean((fitted.predict(Sets.from_list(x)) - y) ** 2)) < 0.32


def test_a_ridge_in_blocks_is_the_whole_one(monkeypatch):
    random = np.random.default_rng(0)
    x, y, weights = random.normal(3, 1, (200, 6)), random.normal(size=(200, 2)), random.uniform(0.5, 2, 200)
    monkeypatch.setattr(ridge, "_BLOCK", 64)
    whole = ridge.fit_ridge(x, y + x[:, :2], weights)
    blocks = ridge.fit_in_blocks(x.__getitem__, y + x[:, :2], weights, whole)
    np.testing.assert_allclose(x @ blocks.weight + blocks.bias, x @ whole.weight + whole.bias, atol=1e-8)


def test_a_budget_prefers_recent_sets_and_says_so(monkeypatch):
    monkeypatch.setattr(samples, "MOST_SETS", 100)
    problem = budget.within_budget(log_problem(), Options(budget=0.05))
    assert {each.code for each in problem.findings} == {"budget_too_small", "sampled"}
    times = problem.timeline.times
    assert times[problem.beyond_sample].min() >= np.delete(times, problem.summarised).max()
    assert 0 < budget.search_seconds(problem, Options(budget=15)) < 2 * (15 - 2)
    assert not budget.within_budget(log_problem(), Options(budget=30)).findings


def test_trees_are_the_same_on_any_number_of_threads():
    problem = log_problem()
    trees, split = LEARNERS["trees"], next(problem.splits(1))
    settings = trees.stopped_at(trees.settings(problem, Options(), 600), 1)
    one, two = (trees.fit(settings, split, Run(Control(threads=count))).outputs for count in (1, 2))
    assert np.array_equal(one, two)


@pytest.mark.parametrize("variant", ["recent", "rates", "capped", "hurdle"])
def test_a_variant_learns_is_stored_and_exports(variant, monkeypatch, tmp_path):
    (candidate,) = (each for each in plan.make_plan(log_problem(), Options()).candidates if each.name == variant)
    monkeypatch.setattr(type(LEARNERS["trees"]), "settings", lambda *_: candidate.settings)
    with pytest.warns(SetwiseWarning, match="overrun"):
        model = SetRegressor("trees", members=1, budget=1, **QUICK, **flags(LOG, horizon="60 days")).fit(LOG).model_
    assert model.summary.scores["model"]["r2"].value > 0.3
    model.save(tmp_path / "m")
    assert load(tmp_path / "m").export(tmp_path / "m.onnx", precision="double").largest_difference < 1e-4


def test_workers_get_the_statistics_of_the_sample_and_the_folds_but_not_of_every_set(monkeypatch):
    monkeypatch.setattr(samples, "MOST_SETS", 100)
    problem = budget.within_budget(log_problem(), Options())
    split = next(problem.splits(1))
    expected = split.training_statistics()[0], split.held_out_statistics()
    sent = pickle.loads(pickle.dumps(split))
    assert len(pickle.dumps(sent.problem.training.source.cache)) < problem.statistics(problem.summarised).nbytes * 0.7
    monkeypatch.setattr(Source, "statistics", None)
    np.testing.assert_equal((sent.training_statistics()[0], sent.held_out_statistics()), expected)


def test_folds_and_variants_share_their_bins_and_report_their_members_outputs(monkeypatch):
    binned, bins = [], trees.Bins
    monkeypatch.setattr(trees, "Bins", lambda *arguments: binned.append(1) or bins(*arguments))
    problem, learner = log_problem(), LEARNERS["trees"]
    settings = learner.stopped_at(learner.settings(problem, Options(), 600), 1)
    for split in problem.splits(2):
        for variant in (None, "rates", "hurdle"):
            trained = learner.fit(settings | {"variant": variant}, split, Run())
            for member, outputs in zip(trained.stages, trained.outputs, strict=True):
                np.testing.assert_allclose(split.scored.rows(member.outputs, split.held_out), outputs, rtol=1e-5)
    assert len(binned) == 1


@pytest.mark.parametrize("seed", range(3))
def test_an_additive_fit_finds_the_rates_of_heavy_tailed_counts(seed):
    random = np.random.default_rng(seed)
    x = random.poisson(random.lognormal(0, 1.5, (4000, 1)) * random.gamma(2, 1, (4000, 30))).astype(float)
    x[:, 7], rates = 5, np.zeros(30)
    rates[[2, 11]] = 0.5, 2
    y = random.poisson(x @ rates + 1)[:, None].astype(float)
    x[:, 8] = (y - x @ rates[:, None])[:, 0] == (y - x @ rates[:, None]).max()  # Names the luckiest account.
    chosen, weight, bias = additive_fit(x, y, np.ones(len(y)))
    assert (weight > 0).all() and 7 not in chosen and 8 not in chosen
    np.testing.assert_allclose(np.bincount(chosen, weight[:, 0], 30), rates, atol=0.04)
    np.testing.assert_allclose((x[:, chosen] @ weight + bias).mean(), y.mean(), rtol=0.01)


def test_the_perceptrons_gradient_is_that_of_torch(monkeypatch):
    import torch

    monkeypatch.setattr(perceptron, "_DROPOUT", 0.0)
    random = np.random.default_rng(0)
    network, x = perceptron.Perceptron((5, 7, 4, 2), random), random.normal(size=(9, 5)).astype(np.float32)
    network.layers[-2][:] = random.normal(size=(4, 2))
    layers = [torch.tensor(layer, requires_grad=True) for layer in network.layers]
    hidden = torch.nn.functional.silu(torch.tensor(x) @ layers[0] + layers[1])
    expected = torch.nn.functional.silu(hidden @ layers[2] + layers[3]) @ layers[4] + layers[5]
    expected.square().sum().backward()
    np.testing.assert_allclose(perceptron.forward(network.layers, x), expected.detach(), atol=1e-6)
    network.learn(2 * network.forward(x))
    np.testing.assert_allclose(network.gradient, torch.cat([layer.grad.ravel() for layer in layers]), atol=1e-5)


def test_one_large_account_does_not_decide_a_blend():
    random = np.random.default_rng(0)
    y = random.normal(size=(2000, 1))
    lucky, other = y + random.normal(size=(2, 2000, 1))
    lucky[0], other[0] = y[0] + 300, y[0] + 340
    truth = WeightedTargets(Regression.of(y, "rmse"), y, np.ones(2000), np.arange(2000))
    chooser = Chooser({"lucky": lucky[None], "other": other[None]}, ["lucky", "other"], truth, truth.weights)
    assert 0.4 < chooser.choose().shares["other"] < 0.5


def test_rows_that_are_far_denser_than_the_others_can_be_learnt_from():
    random = np.random.default_rng(0)
    x = np.zeros((15_000, 120), np.float32)
    x[:1500] = random.integers(1, 9, (1500, 120)) * (random.random((1500, 120)) < 0.9)
    y, bins = x[:1500, :3].sum(1, keepdims=True).astype(float), boosting.Bins(x, np.arange(120), 1)
    table = boosting.Table(x[:1500], bins, np.arange(1500), y, np.ones(1500), {"feature_fraction": 0.3}, x[:1500])
    model = boosting.Boosting(Regression.of(y, "rmse"), table)
    for _ in range(100):
        model.step()
    assert (model.stage()[1] - y).std() < 0.3 * y.std()


def test_a_hurdle_under_absolute_error_finds_the_median(monkeypatch, tmp_path):
    monkeypatch.setattr(plan, "PORTFOLIO", ("trees",))
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (1500, 1, 2))
    chance, amount = np.where(x[:, 0, 0] > 0, 0.95, 0.2), 5 + 2 * x[:, 0, 1]
    y, sets = (random.random(1500) < chance) * amount, Sets.from_list(x)
    fitted = SetRegressor(metric="mae", members=1, **QUICK).fit(sets, y)
    hurdle = next(part for part in fitted.model_._parts if part.name == "hurdle")
    alone = replace(fitted.model_, _parts=(replace(hurdle, share=1.0),))
    assert np.abs(alone.predict(sets) - (chance > 0.5) * amount).mean() < 0.1
    alone.export(tmp_path / "graph.onnx")
    np.testing.assert_allclose(load(tmp_path / "graph.onnx").predict(sets), alone.predict(sets), atol=1e-5)
