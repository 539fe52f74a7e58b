"""Honest data that is hard to fit or to score fairly."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from problems import QUICK, mixed_frame, mixed_sets, quick, quick_fit, truth_of
from sklearn.metrics import f1_score

from setwise import SetClassifier, SetRegressor, Sets, read_sets
from setwise._build.buckets import veiled
from setwise._learners.networks import batches
from setwise._search.plan import make_plan
from setwise._training import samples
from setwise._training.folds import assign_folds
from setwise._training.options import Options
from setwise._training.setup import make_problem
from setwise.datasets import planted
from setwise.errors import InputError, SetwiseWarning


def shifted(y, shift=1.0, seed=0):
    random = np.random.default_rng(seed)
    return Sets.from_list([random.normal(shift * label, 1, (3, 2)) for label in y])


@pytest.mark.parametrize(
    ("rare", "common", "positive"), [("fraud", "ok", "fraud"), ("z", "a", "z"), (0, 1, 1), ("no", "yes", "yes")]
)
def test_f1_is_about_one_or_yes_and_otherwise_the_rarer_class(rare, common, positive):
    is_rare = np.arange(200) % 8 == 0
    sets, y = shifted(is_rare), np.where(is_rare, rare, common)
    model = SetClassifier(metric="f1", **quick("linear")).fit(sets, y).model_
    result = model.evaluate(sets, y)
    assert result.table()[0][1] == f"f1 of {positive}"
    assert result.scores["model"]["f1"].value == pytest.approx(f1_score(y, model.predict(sets), pos_label=positive))


def test_folds_with_different_class_shares_leave_a_constant_at_one_half():
    group = np.arange(240) % 6
    y = (np.random.default_rng(0).random(240) < (group + 0.5) / 6).astype(int)
    summary = SetClassifier("linear", metric="auc", verbose=False).fit(shifted(y, 0), y, groups=group).summary_
    assert summary.scores["constant"]["auc"].value == 0.5
    assert "within noise" in summary.verdict


def test_validation_sets_that_repeat_training_sets_or_groups_are_refused():
    sets = planted("noise", 120)
    grouped = replace(sets, groups=np.arange(120) % 10)
    for training, validation in ((sets, sets[:40]), (grouped[:80], grouped[80:])):
        with pytest.raises(InputError, match="too good"):
            SetRegressor(**quick("linear")).fit(training, validation=validation)


def test_one_held_out_group_names_no_winner_and_the_largest_is_not_held_out_first():
    groups = np.maximum(np.arange(120), 115)
    summary = SetRegressor(**quick("linear")).fit(planted("mean", 120), groups=groups).summary_
    assert summary.n_sets == 1 and "too few" in summary.verdict
    y = (np.arange(120) == 60).astype(int)
    assert assign_folds(truth_of(y), 5, 0)[60] == 0


@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1), (0, 1e-9)])
@pytest.mark.parametrize("model", ["trees", "linear", "deepsets"])
def test_the_targets_units_do_not_matter(model, offset, scale):
    sets = planted("soft_max", 200)
    plain, moved = (
        SetRegressor(**quick(model)).fit(sets, y).score(sets, y) for y in (sets.target, offset + scale * sets.target)
    )
    assert moved == pytest.approx(plain, abs=0.01)


def test_what_a_sample_would_miss_is_added_to_it(monkeypatch):
    monkeypatch.setattr(samples, "MOST_SETS", 10)
    rows = np.arange(3000)
    columns = {"gap": np.where(rows == 1700, np.nan, np.sin(rows)), "spike": 1.0 * (rows == 2500)}
    frame = pl.DataFrame(
        {"set_id": rows // 2, **columns, "kind": np.where(rows == 900, "rare", "a"), "target": rows // 2 == 7}
    )
    problem = make_problem(read_sets(frame), None, "classification", 0)
    known = problem.preprocessing.main
    assert (known.flagged.tolist(), known.seen.high[1], known.columns[2].categories) == ([0], 1, ("a", veiled("rare")))
    assert 7 in problem.sample and len(problem.sample) == 1 + samples._LEAST_OF_A_CLASS


def test_thinning_follows_the_weights_and_spares_deepsets():
    weights = np.ones(600)
    weights[123] = 10_000
    sets = Sets(np.tile(np.arange(600.0), 4)[:, None], np.arange(5) * 600, weights=np.tile(weights, 4))
    problem = make_problem(sets, [0, 1, 0, 1], "classification", 0)
    recipes = {each.name: each.settings for each in make_plan(problem, Options()).candidates}
    whole = batches.take(problem.training.source, np.arange(4)).tables[0]
    assert recipes["deepsets"].most_rows > 600 > recipes["pairwise"].most_rows
    thin = batches.thinned(whole, np.arange(4), np.arange(4, dtype=np.uint64), recipes["pairwise"].most_rows)
    assert thin.weights.sum() == pytest.approx(whole.weights.sum())
    assert (thin.values[:, 0] == whole.values[123, 0]).mean() == pytest.approx(10_000 / 10_599, abs=0.01)


def test_pairwise_takes_a_set_far_too_large_for_all_its_pairs():
    model = quick_fit(planted("mean", 60), "pairwise")
    with pytest.warns(SetwiseWarning, match="sizes"):
        assert np.isfinite(model.predict([np.random.default_rng(0).normal(size=(100_000, 3))])).all()


def test_targets_are_matched_by_name_and_a_foreign_target_by_none():
    model = quick_fit(mixed_sets("total,third"), "linear").model_
    assert model.summary.metric == "r2"
    assert model.evaluate(mixed_sets("third,total")) == model.evaluate(mixed_frame())
    sets = mixed_sets("total")
    assert SetRegressor(**quick("linear")).fit(sets, -sets.target).model_.roles.target == ()


def test_balanced_classes_are_judged_by_balanced_accuracy():
    assert quick_fit(mixed_sets(), "linear", class_weight="balanced").summary_.metric == "balanced_accuracy"


def test_dropped_weights_and_unknown_labels_are_warned_of():
    sets = mixed_sets()
    model = quick_fit(sets, "linear").model_
    with pytest.warns(SetwiseWarning, match="no weights"):
        model.predict(replace(sets, weights=None))
    labels = model.predict(sets)
    labels[:6] = "new"
    with pytest.warns(SetwiseWarning, match="6 of the labels, such as 'new'"):
        assert model.evaluate(sets, labels).scores["model"]["accuracy"].value == pytest.approx(0.9)
    with pytest.raises(InputError, match="Convert them to text"):
        SetClassifier(**QUICK).fit(sets, sets.target.astype(bytes))
    with pytest.raises(InputError, match="the same number"):
        read_sets(pl.DataFrame({"set_id": [1, 2, 3], "x": [1.0, 2.0, 4.0], "target": ["1.1", "1.10", "2"]}))


def test_a_model_fitted_on_arrays_serves_the_command_line(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sets = planted("mean", 50)
    model = SetRegressor(**quick("linear")).fit(list(sets), sets.target)
    model.save("model")
    cli("example", "mean", "-o", "data.csv", "--sets", 50)
    assert cli("predict", "model", "data.csv", "--ignore", "target", "-o", "out.csv").status == 0
    np.testing.assert_allclose(pl.read_csv("out.csv")["prediction"], model.predict(list(sets)))
    assert cli("evaluate", "model", "data.csv", "--json").json["scores"]["model"]["r2"]["value"] > 0.9
