"""Leaks are left out with a reason, honest columns stay, and --keep overrules."""

import logs
import numpy as np
import polars as pl
import pytest

from setwise import SetClassifier, load, read_sets
from setwise.errors import InputError

RANDOM = np.random.default_rng(0)
OWNER = np.repeat(np.arange(80), 3)
Y = RANDOM.lognormal(size=80)[OWNER]
BASE = pl.DataFrame({"set_id": OWNER, "x": RANDOM.normal(size=240), "target": Y})
GAPS = np.where(OWNER % 7 == 0, np.nan, 1)


@pytest.mark.parametrize(
    "cells",
    [np.arange(240), OWNER + 1000, 2.54 * Y, np.log(Y).round(2), -1 / Y, Y * GAPS, [f"p{k}@x.org" for k in OWNER]],
)
def test_counters_restatements_and_names(cells, fit):
    frame = BASE.with_columns(odd=pl.Series(cells))
    estimator = fit(frame)
    assert list(estimator.summary_.left_out) == ["odd"]
    np.testing.assert_array_equal(estimator.predict(BASE), fit(BASE).predict(BASE))
    assert [column.name for column in fit(frame, keep="odd").model_.columns] == ["x", "odd"]


@pytest.mark.parametrize(
    ("cells", "stays"),
    [(Y, False), (np.where(Y > 1, Y, 0), False), (np.where(Y > 1, OWNER % 3, np.nan), False), (Y + 50 * (Y > 1), True)],
)
def test_a_column_that_parts_two_classes_stays_only_with_a_margin(cells, stays, fit):
    summary = fit(BASE.with_columns(target=Y > 1, odd=cells), kind=SetClassifier).summary_
    assert ("odd" not in summary.left_out) == stays and "'odd'" in summary.warnings[0]


def test_strong_and_pooled_columns_stay(fit):
    assert not fit(BASE.with_columns(near=Y + 0.05 * RANDOM.normal(size=80)[OWNER])).summary_.left_out
    summary = fit(BASE.with_columns(target=pl.col("x").sum().over("set_id"))).summary_
    assert not summary.left_out and summary.findings[0]["code"] == "pools_to_target"


def test_bare_arrays_keep_their_width(fit):
    arrays = list(np.column_stack([Y, BASE["x"], np.sin(OWNER)]).reshape(80, 3, 3))
    estimator = fit(arrays, Y[::3])
    assert (list(estimator.summary_.left_out), estimator.n_features_in_) == (["0"], 3)
    np.testing.assert_array_equal(estimator.predict(arrays), estimator.predict([rows * [0, 1, 1] for rows in arrays]))


def test_nothing_but_leaks_is_refused(fit):
    with pytest.raises(InputError, match="No column is left.*--keep"):
        fit(BASE.with_columns(x=Y))


def test_the_command_line_and_the_model_give_the_reasons(cli, tmp_path):
    BASE.with_row_index("line").with_columns(note=1).write_csv(data := tmp_path / "data.csv")
    found = cli(
        "fit", data, "--ignore", "note", "--model", "linear", "--members", 1, "-o", tmp_path / "m", "--json"
    ).json
    assert found["left_out"] == load(tmp_path / "m").schema.left_out
    assert found["left_out"] == {"note": "is named by --ignore", "line": "only numbers the rows or the sets"}


def test_atoms_lose_their_forces_and_keep_what_their_element_decides(fit, tmp_path):
    lines = []
    for atoms in RANDOM.normal(size=(30, 2, 4)):
        lines += ["2", f"Properties=species:S:1:pos:R:3:dft_force:R:1:ion_energy:R:1 energy={atoms.sum()}"]
        lines += [
            f"{name} {' '.join(map(str, row))} {k}" for k, (name, row) in enumerate(zip("HO", atoms, strict=True))
        ]
    (tmp_path / "a.xyz").write_text("\n".join(lines))
    assert list(fit(tmp_path / "a.xyz").summary_.left_out) == ["dft_force"]


def left_out(log, **more):
    findings = read_sets(log, **logs.flags(log, **more)).findings
    return {finding.place for finding in findings if finding.rule.leaves_out}


@pytest.mark.parametrize("seed", range(3))
def test_totals_of_the_day_of_the_dump_go_and_true_rates_stay(seed):
    log, rates = logs.purchases(seed, 500, spread=0.6)
    people = log.group_by("id", maintain_order=True).agg(
        orders=pl.len(),
        spent=pl.sum("amount"),
        average=pl.mean("amount").round(2),
        points=(pl.len() * 10 + 5),
        last_seen=pl.max("day"),
        status=pl.when(pl.max("day") > logs.at(540)).then(pl.lit("active")).otherwise(pl.lit("lapsed")),
    )
    people = people.with_columns(rate=rates, age=np.random.default_rng(seed).integers(18, 80, 500))
    leaks = {"orders", "spent", "average", "points", "last_seen", "status"}
    assert left_out(log, tables={"people": people}) == leaks
    assert left_out(log.join(people, on="id")) == leaks
    assert left_out(log, tables={"people": people}, keep="people.spent") == leaks - {"spent"}


def test_only_dates_that_lie_past_a_cutoff_go():
    log = logs.purchases()[0].with_columns(before=pl.col("day") - pl.duration(days=3))
    assert left_out(log.with_columns(refunded=pl.col("day") + pl.duration(days=pl.col("id") % 30))) == {"refunded"}


def test_a_table_without_a_time_may_not_count_the_future():
    log = logs.purchases(customers=500)[0]
    with pytest.raises(InputError, match="'items' has no time.*--time"):
        left_out(log, tables={"items": log.drop("day")})
    assert not left_out(log, tables={"tags": pl.DataFrame({"id": RANDOM.integers(500, size=900), "tag": "a"})})
