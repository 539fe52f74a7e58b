"""Targets, weights and ids that come as pandas objects reach the sets that they name."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import r2_score

from setwise import SetClassifier, SetRegressor
from setwise._cli import main
from setwise.errors import InputError, SetwiseWarning

pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")
QUICK = {"model": "linear", "members": 1, "threads": 1, "verbose": False, "set": "id"}


def shuffled_log(n_sets=60):
    random = np.random.default_rng(0)
    owner = np.repeat(np.arange(n_sets), random.integers(1, 8, n_sets))
    log = pd.DataFrame({"id": owner, "x": random.normal(size=len(owner))})
    log["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 300, len(log)), "D")
    totals = log.groupby("id")["x"].sum() + random.normal(0, 0.3, n_sets)
    return log.sample(frac=1, random_state=0), totals.rename("total")


LOG, TOTALS = shuffled_log()


@pytest.fixture(scope="module")
def fitted():
    return SetRegressor(**QUICK).fit(LOG, TOTALS)


def r2_of(frame):
    return r2_score(TOTALS[frame["id"]], frame["prediction"])


@pytest.mark.parametrize("name", [None, "receipt"])
def test_a_column_of_the_table_is_not_looked_up_by_its_row_labels(fitted, name):
    column = LOG["id"].map(TOTALS).rename_axis(name)
    for call in (
        lambda: SetRegressor(**QUICK).fit(LOG, column),
        lambda: SetRegressor(**QUICK).fit(LOG, TOTALS, column.abs()),
        lambda: SetRegressor(**QUICK).fit(LOG, TOTALS, groups=column > 0),
        lambda: SetRegressor(**QUICK, time="day", cutoff="2024-09-01").fit(LOG, column),
        lambda: fitted.score(LOG, column),
    ):
        with pytest.raises(InputError, match=r"each of the 60 sets.*groupby"):
            call()


@pytest.mark.parametrize("y", [TOTALS.reset_index(), pl.DataFrame({"id": range(60), "total": TOTALS.to_numpy()})])
def test_a_column_of_ids_is_not_a_target(y):
    with pytest.raises(InputError, match=r"column of ids 'id'.*targets="):
        SetRegressor(**QUICK).fit(LOG, y)


def test_one_table_of_customers_serves_for_training_validation_and_test():
    tables = {"customers": pd.DataFrame({"id": range(70), "age": np.arange(70) % 7})}
    train, test = ((LOG[LOG["id"].isin(ids)], TOTALS[ids]) for ids in (range(40), range(40, 60)))
    model = SetRegressor(**QUICK, tables=tables).fit(*train, validation=test)
    expected = r2_of(model.predict_frame(test[0]).query("40 <= id < 60"))
    assert model.score(*test) == pytest.approx(expected) and expected > 0.5
    assert model.model_.evaluate(*test, tables=tables).n_sets == model.summary_.n_sets == 20
    with pytest.raises(InputError, match="lacks the id"):
        model.score(test[0], test[1].iloc[1:])


def test_score_reads_targets_and_cutoffs_as_fit_does():
    targets = TOTALS.reset_index().assign(when=pd.Timestamp("2024-12-01"))
    model = SetRegressor(**QUICK, time="day", targets=targets, target="total", cutoff="when").fit(LOG)
    assert model.score(LOG) == pytest.approx(r2_of(model.predict_frame(LOG, targets=targets)))
    earlier = targets.assign(when=pd.Timestamp("2024-06-01"))
    expected = r2_of(model.predict_frame(LOG, targets=earlier))
    assert model.score(LOG, targets=earlier) == pytest.approx(expected) != model.score(LOG)
    assert model.score(LOG, TOTALS, cutoff="2024-06-01") == pytest.approx(expected)


def test_skip_unlabelled_holds_for_validation_and_score():
    table = LOG.assign(total=LOG["id"].map(TOTALS[TOTALS.index % 5 > 0]))
    train, test = table[table["id"] < 40], table[table["id"] >= 40]
    model = SetRegressor(**QUICK, target="total", skip_unlabelled=True).fit(train, validation=test)
    assert model.summary_.n_sets == 16
    assert model.score(test) == pytest.approx(r2_of(model.predict_frame(test.dropna())))


@pytest.mark.parametrize("dtype", ["boolean", "string"])
def test_pandas_na_is_a_missing_target(dtype):
    model = SetClassifier(**QUICK, target="up", per_element=True).fit(LOG.assign(up=LOG["x"] > 0))
    known, truth = LOG["id"] % 3 > 0, LOG["x"] > 0.5
    expected = (model.predict(LOG) == truth)[known].mean()
    assert model.score(LOG, truth.astype(dtype).where(known)) == pytest.approx(expected)
    with pytest.raises(InputError):
        SetClassifier(**QUICK).fit(LOG, (TOTALS > 0).astype(dtype).where(TOTALS.index > 0))


def test_vectors_in_another_order_than_y_get_a_warning():
    with pytest.warns(SetwiseWarning, match="order of the sets"):
        SetRegressor(**QUICK).fit_transform(LOG, TOTALS)


def test_leading_columns_come_in_the_order_of_the_ids_asked_for(fitted):
    ids = LOG["id"].unique()[[7, 0, 3]]
    alone = [fitted.leading_columns(LOG[LOG["id"] == each])[0]["x"] for each in ids]
    assert [each["x"] for each in fitted.leading_columns(LOG, only=ids)] == pytest.approx(alone)


def test_only_takes_ids_as_the_frame_holds_them(fitted):
    rows, first = np.flatnonzero(LOG["id"] == 4).tolist(), pd.Timestamp("2020-01-01")
    dated = LOG.assign(id=first + pd.to_timedelta(LOG["id"], "D"))
    for table, only in [(LOG.astype({"id": float}), 4.0), (dated, first + pd.Timedelta("4D")), (dated, "2020-01-05")]:
        assert fitted.explain(table, only=only)["row"].tolist() == rows


def test_a_time_column_of_noise_does_not_lead():
    log, totals = shuffled_log(400)
    model = SetClassifier(**QUICK, time="day").fit(log, totals > 0)
    effects = pd.DataFrame(model.leading_columns(log)).fillna(0).abs().mean()
    assert effects["day"] < effects["x"] / 3


def test_score_checks_its_targets_as_fit_does(fitted):
    up = TOTALS > 0
    model = SetClassifier(**QUICK).fit(LOG, up)
    for estimator, y, message in [
        (model, up.astype(float).where(up.index > 0), "label is missing"),
        (model, pd.DataFrame({"a": up, "b": up}), "takes one target"),
        (fitted, TOTALS.where(up), "NaN"),
        (fitted, pd.DataFrame({"a": TOTALS, "b": TOTALS}), "predicts 1 targets"),
    ]:
        for method in (estimator.score, estimator.model_.evaluate):
            with pytest.raises(InputError, match=message):
                method(LOG, y)
    assert model.score(LOG, ["unseen"] * 60) == 0


def test_a_regressor_scores_the_boolean_column_that_it_was_fitted_on():
    table = LOG.assign(up=LOG["id"].map(TOTALS > 0))
    model = SetRegressor(**QUICK, target="up").fit(table[table["id"] < 40], validation=table[table["id"] >= 40])
    assert model.score(table) == pytest.approx(r2_score((TOTALS > 0)[LOG["id"].unique()], model.predict(LOG)))


def test_durations_say_their_unit_and_a_column_name_is_no_weight():
    with pytest.warns(SetwiseWarning, match="numbers of ms"):
        SetRegressor(**QUICK).fit(LOG, pd.to_timedelta(TOTALS, "D").dt.as_unit("ms"))
    with pytest.raises(InputError, match="name it on the estimator"):
        SetRegressor(**QUICK).fit(LOG, TOTALS, "x")


def test_validation_without_its_targets_names_the_flag(tmp_path, capsys):
    LOG.to_csv(log := tmp_path / "log.csv", index=False)
    TOTALS.to_csv(totals := tmp_path / "totals.csv")
    with pytest.raises(SystemExit):
        main([*map(str, ["fit", log, "--set", "id", "--targets", totals, "--validation", log, "-o", tmp_path / "m"])])
    assert "--validation-targets" in capsys.readouterr().err


@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_columns_of_a_shuffled_table_of_cutoffs_reach_their_sets(zone):
    moments = pd.to_datetime(["2024-06-01", "2024-09-01"]).tz_localize(zone)
    targets = TOTALS.reset_index().merge(pd.DataFrame({"when": moments}), "cross").sample(frac=1, random_state=0)
    weights = pd.Series(np.random.default_rng(0).exponential(size=len(targets)), targets.index)
    model = SetRegressor(**QUICK, time="day", targets=targets, target="total", cutoff="when").fit(LOG)
    expected = r2_score(targets["total"], model.predict(LOG, targets=targets), sample_weight=weights)
    by_id = targets.set_index(["when", "id"])["total"].sort_index()
    for y in (targets["total"], by_id):
        assert model.score(LOG, y, weights, targets=targets) == pytest.approx(expected)
