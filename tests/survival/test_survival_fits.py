"""Whole fits: from files as people have them, through the command line and the estimator."""

import json

import numpy as np
import onnx
import polars as pl
import pytest

from setwise import SetRegressor, Sets, SetSurvival, diagnose, load, read_sets
from setwise._tasks.survival.hazards import Cohort, step_function
from setwise.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")

QUICK = {"members": 1, "threads": 1, "verbose": False}
FLAGS = {"set": "id", "target": "days", "event": "status"}


def planted(n, seed=0, follow_up=60, grain=1):
    """Return each set's three values, its log risk, and its duration and event. The baseline is ``(t / 100)²``."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(n, 3))
    risk = 2 * values.mean(1)
    ends = np.ceil(100 * np.sqrt(random.exponential(np.exp(-risk))) / grain) * grain
    stops = np.ceil(random.uniform(0, follow_up, n) / grain) * grain
    return values, risk, np.minimum(ends, stops), ends <= stops


def visits(n=150, words=(0, 1), seed=0):
    values, _, time, event = planted(n, seed, follow_up=250)
    status = pl.Series(words).gather(event.repeat(3) * 1)
    return pl.DataFrame({"id": np.arange(n).repeat(3), "x": values.ravel(), "days": time.repeat(3), "status": status})


@pytest.mark.parametrize(("model", "grain"), [("linear", 1), ("linear", 15), ("trees", 1)])
def test_survival_is_calibrated_under_heavy_censoring(model, grain):
    """In each third of predicted risk, against Kaplan-Meier on a fresh sample of the same size."""
    values, _, time, event = planted(4000, grain=grain)
    assert event.mean() < 0.25
    y = np.rec.fromarrays([event, time], names="dead,days")
    fitted = SetSurvival(model, threads=1, verbose=False).fit(values[:, :, None], y)
    values, risk, time, event = planted(4000, 1, grain=grain)
    at = np.array([30.0, 45.0])
    predicted = fitted.predict_survival(values[:, :, None], at)
    for third in np.array_split(np.argsort(predicted[:, 0]), 3):
        cohort = Cohort.of(np.column_stack([time, event])[third], np.ones(len(third)))
        error = step_function(cohort.times, cohort.kaplan_meier()[1], at)
        truth = np.exp(-np.exp(risk[third, None]) * (at / 100) ** 2).mean(0)
        assert (np.abs(predicted[third].mean(0) - truth) < 2 * error).all()


def test_from_a_folder_of_slides_to_a_graph(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values, _, time, event = planted(120, follow_up=120)
    (tmp_path / "slides").mkdir()
    for number, rows in enumerate(values):
        np.save(f"slides/s{number}.npy", rows[:, None])
    status = np.where(event, "1:DECEASED", "0:LIVING")
    ids = [f"s{number}" for number in range(120)]
    pl.DataFrame({"slide": ids, "OS_MONTHS": time, "OS_STATUS": status}).write_csv("clinical.csv")
    flags = ["--set", "slide", "--targets", "clinical.csv", "--target", "OS_MONTHS", "--event", "OS_STATUS"]
    flags += ["--model", "linear", "--threads", 1, "--report", "fit.html", "--json"]
    summary = cli("fit", "slides", "-o", "model", *flags).json
    assert (summary["task"], summary["metric"]) == ("survival", "concordance")
    assert summary["scores"]["constant"]["concordance"]["value"] == 0.5
    assert all(score["standard_error"] > 0 for score in summary["scores"]["model"].values())
    assert all(words in (tmp_path / "fit.html").read_text() for words in ("Kaplan-Meier curves", "Calibration"))

    assert cli("export", "model", "-o", "model.onnx").status == 0
    for name in ("model", "model.onnx"):
        assert cli("predict", name, "slides", "--at", "30,90.5", "-o", f"{name}.csv").status == 0
    table = pl.read_csv("model.csv")
    assert table.columns == ["slide", "risk", "median", "survival_30", "survival_90.5"]
    np.testing.assert_allclose(pl.read_csv("model.onnx.csv")["survival_30"], table["survival_30"], atol=1e-4)
    assert 0 < table["median"].null_count() < 120
    assert ((table["median"] <= 90.5).fill_null(False) == (table["survival_90.5"] <= 0.5)).all()
    notes = {each.key: json.loads(each.value) for each in onnx.load("model.onnx").metadata_props}
    hazard = notes["baseline_hazard"][np.searchsorted(notes["times"], 30, "right") - 1]
    np.testing.assert_allclose(np.exp(-np.exp(notes["slope"] * table["risk"]) * hazard), table["survival_30"])

    scores = cli("evaluate", "model", "slides", "--targets", "clinical.csv", "--json").json["scores"]
    assert scores["model"]["integrated_brier"]["value"] < scores["constant"]["integrated_brier"]["value"]
    assert cli("explain", "model", "slides", "-o", "why.csv", "--report", "why.html").status == 0
    why = pl.read_csv("why.csv")
    own = values[why["slide"].str.slice(1).cast(int), why["row"]]
    assert np.corrcoef(why["effect"], own)[0, 1] > 0.7
    assert "longest duration" in cli("predict", "model", "slides", "--at", "5000", "-o", "late.csv").err
    assert "takes numbers" in cli("predict", "model", "slides", "--at", "soon", "-o", "late.csv").err


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ((False, True), ""),
        ((0.0, 1.0), ""),
        (("No", "YES"), ""),
        (("0:LIVING", "1:DECEASED"), ""),
        (("0:DiseaseFree", "1:Recurred/Progressed"), ""),
        (("Alive", "Dead"), ""),
        ((1, 2), "=2"),
        ((2.0, 1.0), "=1"),
        (("stayed", "left"), "=Left"),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_events_as_people_write_them(words, named, suffix, tmp_path):
    path = tmp_path / f"visits.{suffix}"
    getattr(visits(30, words), f"write_{suffix}")(path)
    sets = read_sets(path, **FLAGS | {"event": f"status{named}"})
    np.testing.assert_array_equal(sets.target, np.column_stack(planted(30, follow_up=250)[2:]))
    assert [column.name for column in sets.columns] == ["x"]
    np.testing.assert_array_equal(read_sets(path, like=sets, target="days").target, sets.target)


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        ({"status": pl.col("status") + 1}, {}, "unclear which is the event.*--event 'status=2' or --event 'status=1'"),
        ({"status": pl.col("status").replace_strict({0: "in", 1: "out"})}, {}, "unclear which is the event"),
        ({"status": pl.col("status").replace_strict({0: "1:LIVING", 1: "0:DEAD"})}, {}, "unclear which is the event"),
        ({"CNSR": 1 - pl.col("status")}, {"event": "CNSR"}, "unclear which is the event"),
        ({"status": pl.col("id") % 3}, {}, "competing events"),
        ({}, {"event": "status=dead"}, "holds only '0', '1'"),
        ({"status": 0}, {}, "All 30 sets are censored"),
        ({"days": pl.col("days") - 40}, {}, "is negative"),
        ({"days": pl.lit("soon")}, {}, "must be a number"),
        ({"status": pl.when(pl.col("id") > 0).then("status")}, {}, "'status' is missing"),
        ({"status": pl.col("x") > 0}, {}, "varies within set"),
        ({}, {"target": "status"}, "needs one column of durations"),
        ({}, {"event": "state"}, "'state'"),
        ({}, {"event": None}, "needs a duration and an event"),
        ({}, {"per_element": True}, "--per-element"),
    ],
)
def test_bad_events_are_refused(change, flags, message):
    with pytest.raises(InputError, match=message):
        SetSurvival("linear", **QUICK, **FLAGS | flags).fit(visits(30).with_columns(**change))


def test_other_jobs_refuse_a_survival_time():
    sets = read_sets(visits(30), **FLAGS)
    with pytest.raises(InputError, match="Use SetSurvival"):
        SetRegressor("linear", **QUICK).fit(sets)
    with pytest.raises(InputError, match="survival times"):
        diagnose(sets)
    with pytest.raises(InputError, match="--at is for survival"):
        SetRegressor("linear", **QUICK).fit(sets, np.arange(30.0)).predict_frame(sets, at=[3])


def test_the_event_is_no_feature_of_a_further_table():
    rows = visits(30)
    people = rows.unique("id", maintain_order=True).rename({"x": "age"})
    sets = read_sets(rows, **FLAGS, tables={"people": people})
    assert [column.name for column in sets.tables["people"].columns] == ["age"]


def test_every_way_to_give_y_fits_one_model(tmp_path):
    table = visits(words=(1, 2))
    values, _, time, event = planted(150, follow_up=250)
    by_name = SetSurvival("linear", **QUICK, **FLAGS | {"event": "status=2"}).fit(table)
    sets = Sets.from_list(values[:, :, None])
    for y in (np.rec.fromarrays([event, time]), np.column_stack([time, event])):
        fitted = SetSurvival("linear", **QUICK).fit(sets, y)
        np.testing.assert_allclose(fitted.predict(sets), by_name.predict(table), atol=1e-4)
        assert fitted.score(sets, y) == pytest.approx(by_name.score(table), abs=1e-3)
    by_name.save(tmp_path / "model")
    assert load(tmp_path / "model").evaluate(table).scores["model"]["concordance"].value == by_name.score(table) > 0.7
    assert by_name.predict_frame(table.select("id", "x"), at=[5]).columns == ["id", "risk", "median", "survival_5"]


def test_one_event_or_one_time_still_gives_a_model():
    values = planted(40)[0][:, :, None]
    for time, event in ((np.arange(40.0), np.arange(40) == 7), (np.full(40, 5.0), np.ones(40))):
        fitted = SetSurvival("linear", threads=1, verbose=False).fit(values, np.column_stack([time, event]))
        assert np.isfinite(fitted.predict_survival(values, [0, 5])).all()


def test_help_names_every_task(cli):
    assert "multilabel, survival" in " ".join(cli("fit", "--help").out.split())
