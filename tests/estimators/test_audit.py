"""Whatever would let a held-out score beat fresh data is found, told once, and kept in the summary."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

from setwise import SetClassifier, SetRegressor, Sets, read_sets
from setwise._audit.copies import Signatures, with_copies_together
from setwise._reports.verdict import _verdict
from setwise._tasks.metrics import Score
from setwise._tasks.targets import by_id
from setwise._training.folds import assign_folds
from setwise._training.setup import make_problem
from setwise.errors import InputError, SetwiseWarning

pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")
QUICK = {"model": "linear", "members": 1, "threads": 1, "verbose": False}
FLAGS = ("--model", "linear", "--members", 1, "--threads", 1, "-o", "model")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def noise(n_sets=60, size=4, seed=0):
    random, owner = np.random.default_rng(seed), np.repeat(np.arange(n_sets), size)
    return pl.DataFrame({"set_id": owner, "x": random.normal(size=len(owner)), "target": owner % 2})


def copied(frame, times=3):
    parts = (frame.with_columns(pl.col("set_id") + 1000 * k) for k in range(times))
    return pl.concat(parts).sample(fraction=1, shuffle=True, seed=0)


def told(call):
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always", SetwiseWarning)
        return call(), [str(each.message) for each in heard]


@pytest.mark.parametrize(
    ("original", "times", "extra"),
    [
        (noise(), 3, {}),
        (noise(), 3, {"row": pl.int_range(pl.len())}),
        (noise(), 3, {"number": pl.col("set_id").rank("dense")}),
        (noise(), 3, {"name": "n" + pl.col("set_id").cast(str)}),
        (noise(), 3, {"target": pl.col("set_id") // 1000 % 2}),
        (noise(20, 2), 10, {}),
        (noise(6), 20, {}),
    ],
)
def test_copies_share_a_fold_whatever_their_order_names_and_numbers(original, times, extra):
    sets = read_sets(copied(original, times).with_columns(**extra))
    problem = make_problem(sets, None, "classification", 0)
    folds, family = assign_folds(problem.by_set, 5, 0), sets.ids.astype(int) % 1000
    assert all(len(set(folds[family == k])) == 1 for k in set(family))
    words = "of the 180 repeat another" if "target" in extra else "of the sets are copies"
    assert any(f"{len(sets) - len(set(family))} {words}" in str(each) for each in problem.findings)


@pytest.mark.parametrize(("size", "values"), [(1, 3), (3, 2), (60, 2), (2, 40)])
def test_sets_that_are_equal_by_nature_raise_no_warning_and_leave_the_folds_even(size, values):
    cells = np.random.default_rng(0).integers(values, size=(600, size, 1)) * 1.0
    sets = Sets.from_list(cells, target=(cells.sum((1, 2)) % 2).astype(int))
    groups, findings = with_copies_together(Signatures(sets), np.arange(600), sets.target)
    assert all(each.code == "equal_sets" for each in findings) and np.bincount(groups).max() <= 12


def test_a_finding_is_told_once_on_every_path(cli):
    frame = copied(noise()).sort("target").with_row_index("row")
    frame.write_csv("data.csv")
    result = told(lambda: cli("fit", "data.csv", *FLAGS))[0]
    stored = cli("fit", "data.csv", *FLAGS, "--json").json["warnings"]
    sets = read_sets(frame)
    heard = [
        told(lambda X=X, v=v: SetClassifier(**QUICK | {"verbose": v}).fit(X))[1]
        for X, v in ((frame, False), (sets, True))
    ]
    for words in ("only numbers the rows", "copies of others"):
        assert " ".join((result.out + result.err).split()).count(words) == 1
        assert [sum(words in each for each in texts) for texts in (stored, *heard)] == [1, 1, 1]


def test_validation_sets_that_share_groups_copies_or_ids_are_left_out_or_refused(cli):
    first, second = (noise(seed=seed).with_columns(site=pl.col("set_id") % 10) for seed in (0, 1))
    first.write_csv("a.csv"), second.write_csv("b.csv")
    assert cli("fit", "a.csv", "--validation", "b.csv", *FLAGS, "--json").json["sets"] == 60
    refused = cli("fit", "a.csv", "--validation", "b.csv", "--group", "site", *FLAGS)
    assert refused.status == 2 and "belong to groups" in " ".join(refused.err.split())

    def n_scored(training, validation, **options):
        return SetClassifier(**QUICK, **options).fit(training, validation=validation).summary_.n_sets

    assert n_scored(first, second.with_columns(pl.col("site") + 5), group="site") == 30
    words = {"note": pl.col("x").cast(str) + " is what the dial showed today"}
    some = pl.concat([first[:40], second[40:]]).with_columns(**words).reverse().with_row_index("row", 240)
    assert n_scored(first.with_columns(**words).with_row_index("row"), some) == 50
    people = {"people": pl.DataFrame({"set_id": range(120), "age": np.sin(np.arange(120))})}
    assert n_scored(first, second.with_columns(pl.col("set_id") + 40), tables=people) == 40
    assert n_scored(first, second.with_columns(pl.col("set_id") + 60), tables=people) == 60


def test_evaluate_draws_whole_groups(cli):
    site = pl.col("set_id") // 20
    frame = noise(200).with_columns(site=site, target=site.sin() * 5 + pl.col("set_id").cos() / 10)
    frame.write_csv("all.csv"), frame.drop("site").write_csv("bare.csv")
    cli("fit", "all.csv", "--group", "site", *FLAGS)
    grouped, bare = (cli("evaluate", "model", name, "--json").json for name in ("all.csv", "bare.csv"))
    assert grouped["scores"]["model"]["rmse"]["standard_error"] > 3 * bare["scores"]["model"]["rmse"]["standard_error"]


def test_thin_evidence_and_heavy_tails():
    random = np.random.default_rng(0)
    X = list(random.normal(size=(400, 3, 1)))

    def doubts(estimator, y, seed=0):
        return " ".join(estimator(**QUICK, random_state=seed).fit(X, y).summary_.warnings)

    assert "too few sets" in doubts(SetClassifier, np.arange(400) < 4)
    assert "too few sets" in doubts(SetClassifier, np.column_stack([np.arange(400) < 9, np.arange(400) > 390]) * 1)
    tail = np.where(np.arange(400) == 7, 1000, random.normal(size=400))
    assert all("heavy a tail" in doubts(SetRegressor, tail, seed) for seed in range(3))
    assert not doubts(SetRegressor, random.normal(size=400)) + doubts(SetClassifier, np.arange(400) % 2)
    with pytest.raises(InputError, match="larger unit"):
        doubts(SetRegressor, random.normal(size=400) * 1e200)


def test_a_lead_within_noise_is_a_tie():
    assert "ties" in _verdict(Score(0.0013, 0.004), "trees", "auc", 1.96)
    assert "model wins" in _verdict(Score(0.013, 0.004), "trees", "auc", 1.96)


@pytest.mark.parametrize(
    ("ids", "index"),
    [
        (["b", "c", "a"], ["a", "b", "c"]),
        ([20, 30, 10], [10.0, 20.0, 30.0]),
        (["020", "030", "010"], [10, 20, 30]),
        (pd.to_datetime(["2024-01-02", "2024-01-03", "2024-01-01"]), pd.date_range("2024-01-01", periods=3)),
        (["2024-01-02", "2024-01-03", "2024-01-01"], pd.date_range("2024-01-01", periods=3)),
        ([1, 2, 0], pd.RangeIndex(3, name="id")),
    ],
)
def test_a_series_is_matched_by_its_index(ids, index):
    sets = read_sets(pd.DataFrame({"id": ids, "x": 1.0}), set="id")
    assert by_id(pd.Series([0, 1, 2], index), sets, "y").tolist() == [1, 2, 0]


def test_indexes_of_several_levels_of_positions_and_of_other_ids():
    sets = read_sets(pd.DataFrame({"a": [1, 2], "b": [2, 1], "x": 1.0}), set="a,b")
    assert by_id(
        pd.Series([5, 6], pd.MultiIndex.from_tuples([(1, 2), (2, 1)], names=["b", "a"])), sets, "y"
    ).tolist() == [6, 5]
    cutoffs = pd.DataFrame({"id": 7, "when": pd.to_datetime(["2024-02-01", "2024-03-01"]), "target": [0, 1]})
    log = pd.DataFrame({"id": [7], "day": pd.to_datetime(["2024-01-01"])})
    timed = read_sets(log, set="id", time="day", targets=cutoffs, cutoff="when")
    assert by_id(cutoffs[::-1].set_index(["id", "when"])["target"], timed, "y").tolist() == [0, 1]
    sets = read_sets(pd.DataFrame({"id": [1, 2, 0], "x": 1.0}), set="id")
    with pytest.raises(InputError, match="by position"):
        by_id(pd.Series([5, 6, 7]), sets, "y")
    with pytest.raises(InputError, match="lacks the id '0'"):
        by_id(pd.Series([5, 6, 7], pd.Index([1, 2, 3], name="id")), sets, "y")


def test_targets_weights_and_groups_in_any_order_give_one_model():
    sets, random = read_sets(noise().with_columns(set_id="s" + pl.col("set_id").cast(str))), np.random.default_rng(0)
    given = pd.DataFrame({"y": sets.target, "w": random.random(60), "g": np.arange(60) // 3}, sets.ids)
    first, second = (
        SetClassifier(**QUICK).fit(sets, f.y, f.w, groups=f.g) for f in (given, given.sample(frac=1, random_state=0))
    )
    assert repr(first.summary_) == repr(second.summary_) and np.array_equal(
        first.predict_proba(sets), second.predict_proba(sets)
    )
    assert first.score(sets) == first.score(sets, given.y[::-1]) == np.mean(first.predict(sets) == sets.target)


@pytest.mark.parametrize(("members", "variance"), [(1, 1), (None, 2)])
def test_on_noise_folds_that_train_on_each_other_double_the_binomial_variance(members, variance):
    options = QUICK | {"model": "forest", "members": members}
    summary = SetClassifier(**options).fit(read_sets(noise(400))).summary_
    binomial = (0.25 / summary.n_sets) ** 0.5
    assert summary.scores["model"]["accuracy"].standard_error == pytest.approx(variance**0.5 * binomial, rel=0.15)


def test_a_nearly_certain_model_keeps_the_binomial_standard_error():
    frame = noise(1000).with_columns(pl.col("x") + 2 * pl.col("target"))
    score = SetClassifier(**QUICK | {"members": None}).fit(read_sets(frame)).summary_.scores["model"]["accuracy"]
    assert score.standard_error == pytest.approx((score.value * (1 - score.value) / 1000) ** 0.5, rel=0.15)
