"""Whole models on dated logs, several tables, and targets for rows or of several labels."""

import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from setwise import SetClassifier, SetRegressor, load, read_sets
from setwise.datasets._purchases import purchases
from setwise.errors import InputError, SetwiseWarning

pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")
QUICK = {"model": "linear", "members": 1, "threads": 1, "verbose": False}
FLAGS = "--model linear --members 1 --threads 1 -o model"
LOG, CUSTOMERS, TARGETS = (
    pl.from_dict({k: v.tolist() for k, v in table.items()}, strict=False) for table in purchases(70, 0)
)
SHOP = {"set": "customer", "time": "date", "tables": {"customers": CUSTOMERS}, "target": "spend", "text": "review"}
MOMENT = TARGETS["cutoff"].max()


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fit_shop(log=LOG, **options):
    return SetRegressor(**QUICK | SHOP | {"targets": TARGETS, "cutoff": "cutoff"} | options).fit(log)


@pytest.fixture(scope="module")
def shop():
    return fit_shop()


def test_rows_from_the_cutoff_on_change_neither_the_fit_nor_a_prediction(shop):
    late, expected = pl.col("date") >= MOMENT, shop.predict(LOG, targets=TARGETS)
    changes = {"amount": 1e6, "product": pl.lit("new"), "review": pl.lit("never seen before"), "date": MOMENT}
    changed = LOG.with_columns(**{name: pl.when(late).then(new).otherwise(name) for name, new in changes.items()})
    for log in (LOG.filter(~late), changed.sort(late, descending=True, maintain_order=True)):
        assert np.array_equal(shop.predict(log, targets=TARGETS), expected)
        np.testing.assert_allclose(fit_shop(log).predict(LOG, targets=TARGETS), expected, rtol=1e-6)
    assert expected.min() >= 0 and np.ptp(expected) > 0


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%Y-%m-%dT02:00:00+02:00"])
def test_dates_spelt_another_way_predict_the_same(shop, spelling):
    LOG.with_columns(pl.col("date").dt.strftime(spelling)).write_csv("log.csv")
    assert np.array_equal(shop.predict("log.csv", cutoff=MOMENT), shop.predict(LOG, cutoff=MOMENT))


def test_validation_runs_forward_and_the_model_learns_from_the_latest_period(shop):
    summary, latest = shop.summary_, pl.col("cutoff") == MOMENT
    assert "forward in time" in summary.method and not summary.optimistic
    assert summary.n_sets == len(TARGETS.filter(latest))
    richer = fit_shop(targets=TARGETS.with_columns(spend=pl.col("spend") + 1000 * latest))
    assert richer.predict(LOG, cutoff=MOMENT).mean() > shop.predict(LOG, cutoff=MOMENT).mean() + 200


def test_without_a_cutoff_ages_count_from_the_stored_latest_time():
    early, targets = LOG.filter(pl.col("date") < MOMENT), TARGETS.filter(cutoff=MOMENT).drop("cutoff")
    fit_shop(early, targets=targets, cutoff=None, tables=None).save("model")
    model, first = load("model"), early["customer"][0]
    assert model.predict(early.filter(customer=first))[0] == pytest.approx(model.predict(early)[0])
    with pytest.warns(SetwiseWarning, match="later than any row in training.*--cutoff"):
        model.predict(LOG)


def test_pandas_habits():
    random, owner = np.random.default_rng(0), np.repeat(np.arange(60), 3)
    frame = pd.DataFrame({"customer": owner * 7 + 3, "paid": random.normal(owner % 2 * 4), "churn": owner % 2 == 1})
    fitted = SetClassifier(**QUICK, set="customer", target="churn").fit(frame)
    merged = frame.merge(fitted.predict_frame(frame.sample(frac=1, random_state=0)), on="customer", validate="m:1")
    assert len(merged) == len(frame) and (merged["prediction"] == merged["churn"]).all() and fitted.score(frame) == 1
    assert np.array_equal(fitted.predict_proba(frame.to_dict("records")), fitted.predict_proba(frame))
    for nothing in (frame[:0], []):
        new = fitted.predict_frame(nothing, targets=pd.DataFrame({"customer": [999]}))
        assert list(new["customer"]) == [999] and 0 <= new["probability_True"][0] <= 1
    assert "<table>" in fitted.summary_._repr_html_() and "<table>" in fitted.model_.evaluate(frame)._repr_html_()
    pieces = [rows[["paid"]].assign(other=0.5 * np.arange(3)) for _, rows in frame.groupby("customer")]
    fitted = SetClassifier(**QUICK).fit(pieces, np.arange(60) % 2)
    assert np.array_equal(
        fitted.predict_proba([rows[["other", "paid"]] for rows in pieces]), fitted.predict_proba(pieces)
    )


def races(seed=0):
    random, owner = np.random.default_rng(seed), np.repeat(np.arange(60), 4)
    frame = pl.DataFrame({"set_id": owner, "pace": random.normal(size=240), "luck": random.normal(size=240)})
    best = pl.col("pace") + pl.col("luck") / 2
    return frame.with_columns(target=(best == best.max().over("set_id")).cast(int)).drop("luck")


@pytest.mark.parametrize("model", ["linear", "trees"])
def test_a_choice_sums_to_one_and_shuffling_rows_permutes_it(model):
    frame, order = races(), np.random.default_rng(0).permutation(240)
    fitted = SetClassifier(**QUICK | {"model": model}, per_element=True).fit(frame, validation=races(1))
    chances = fitted.predict_proba(frame)[:, 1]
    np.testing.assert_allclose(chances.reshape(-1, 4).sum(1), 1)
    np.testing.assert_allclose(fitted.predict_proba(frame[order])[:, 1], chances[order], atol=1e-9)
    table = fitted.predict_frame(frame[order])
    assert table["row"].to_list() == list(range(240)) and table["set_id"].equals(frame["set_id"][order])
    held_out = fitted.summary_.scores["model"]["accuracy"].value
    assert fitted.score(races(1)) == pytest.approx(held_out, abs=0.02) and held_out > 0.8


def test_rows_without_a_target_are_context(cli):
    hidden = pl.when(pl.int_range(240) % 3 > 0).then(pl.col("pace") - pl.col("pace").mean().over("set_id"))
    races().with_columns(target=hidden).write_csv("a.csv"), races(1).with_columns(target=hidden).write_csv("b.csv")
    fitted = cli(*f"fit a.csv --per-element --validation b.csv {FLAGS} --json".split()).json
    assert "160 rows of 60 validation sets" in fitted["method"]
    assert cli("evaluate", "model", "b.csv", "--json").json["scores"]["model"]["r2"]["value"] > 0.99
    assert "a target for each row" in cli("diagnose", "a.csv", "--per-element").err


def test_several_labels_and_one_hot_columns(cli):
    level = pl.col("set_id") % 3
    frame = races().select(
        "set_id", x=pl.col("pace") + 9 * level, **{f"target_{k}": (level == k).cast(int) for k in range(3)}
    )
    frame.write_csv("a.csv")
    assert cli(*f"fit a.csv --task multilabel {FLAGS} --model trees".split()).status == 0
    assert [column.name for column in load("model").columns] == ["x"]
    names = [f"{kind}_target_{k}" for kind in ("probability", "prediction") for k in range(3)]
    assert cli("predict", "model", "a.csv", "-o", "out.csv", "--json").json["columns"] == ["set_id", *names]
    assert cli("evaluate", "model", "a.csv", "--json").json["scores"]["model"]["auc"]["value"] > 0.9
    assert "several labels" in cli("diagnose", "a.csv", "--task", "multilabel").err
    assert SetClassifier(**QUICK, task="multilabel").fit(frame).predict(frame).shape == (60, 3)
    one_hot = SetClassifier(**QUICK | {"model": "trees"}, task="classification", target="target_*").fit(frame)
    assert one_hot.predict(frame)[:3].tolist() == ["target_0", "target_1", "target_2"] and one_hot.score(frame) > 0.9
    assert cli(*f"fit a.csv --target target_* {FLAGS} --json".split()).json["task"] == "regression"
    frame.select("set_id", "x", target="target_0").write_csv("b.csv")
    assert cli(*f"fit b.csv --task multilabel {FLAGS}".split()).status == 0


def test_commands_take_tables_and_cutoffs(cli):
    latest = pl.col("cutoff") == MOMENT
    for name, frame in {
        "log": LOG,
        "people": CUSTOMERS,
        "old": TARGETS.filter(~latest),
        "new": TARGETS.filter(latest),
    }.items():
        frame.write_csv(f"{name}.csv")
    data = "log.csv --set customer --time date --table people.csv --targets old.csv --cutoff cutoff --target spend"
    fit = f"fit {data} {FLAGS} --validation log.csv --json --validation-targets".split()
    assert "too good" in " ".join(cli(*fit, "old.csv").err.split())
    stopped, fitted = cli(*fit, "new.csv", "--time-limit", 0).json, cli(*fit, "new.csv", "--resume").json
    assert fitted["complete"] and not fitted["optimistic"] and not stopped["complete"]
    scored = cli(*shlex.split("evaluate model log.csv --table people.csv --targets new.csv --json")).json
    assert scored["scores"]["model"]["rmse"]["value"] == pytest.approx(fitted["scores"]["model"]["rmse"]["value"])
    advice = cli(*f"diagnose {data} --time-limit 0 --threads 1 --json".split()).json["command"]
    assert "people=people.csv" in shlex.split(advice)


def test_a_checkpoint_of_format_1_says_how_to_read_its_data():
    stored = Path(__file__).parents[1] / "model" / "stored"
    Path("checkpoint").write_bytes((stored / "version1-shop.checkpoint").read_bytes())
    sets = read_sets(stored / "shop.csv", target="label", ignore="spend,visits,item")
    with pytest.raises(InputError, match="give fit the path or the frame itself"):
        SetClassifier("deepsets", width=4, members=2, epochs=3).fit(replace(sets), checkpoint="checkpoint")
