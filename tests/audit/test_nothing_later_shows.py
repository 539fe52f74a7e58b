"""Rows from the cutoff on change nothing, in any table, whether or not a flag names its time."""

import datetime

import logs
import numpy as np
import polars as pl
import pytest

from setwise import read_sets
from setwise.errors import InputError

LOG = logs.purchases(mean=3)[0]
PEOPLE = LOG.group_by("id", maintain_order=True).agg(joined=pl.min("day"), size=pl.first("amount").floor() % 5)
CALLS = logs.purchases(1)[0].rename({"day": "called"})


def test_later_rows_and_later_ids_change_no_forecast(fit):
    model, cutoff = fit(LOG, **logs.flags(LOG, tables={"people": PEOPLE, "calls": CALLS})).model_, logs.at(200)
    assert {name: table.roles.time for name, table in model.tables.items()} == {"people": "joined", "calls": "called"}
    whole = model.predict_frame(LOG, tables={"people": PEOPLE, "calls": CALLS}, cutoff=cutoff)
    tables = {"people": PEOPLE.filter(pl.col("joined") < cutoff), "calls": CALLS.filter(pl.col("called") < cutoff)}
    known = model.predict_frame(LOG.filter(pl.col("day") < cutoff), tables=tables, cutoff=cutoff)
    known, whole = known.sort("id"), whole.sort("id")
    assert known["id"].to_list() == whole["id"].to_list()
    assert len(known) < len(PEOPLE)
    np.testing.assert_allclose(known["prediction"], whole["prediction"])


def test_a_last_visit_does_not_cut_its_table():
    people = LOG.group_by("id").agg(seen=pl.max("day"))
    assert read_sets(LOG, **logs.flags(LOG, tables={"people": people})).tables["people"].sizes.min() == 1


def test_several_dates_need_the_flag():
    calls = CALLS.with_columns(born=pl.col("called") - pl.duration(days=9000))
    with pytest.raises(InputError, match="'called', 'born'.*--time"):
        read_sets(LOG, **logs.flags(LOG, tables={"calls": calls}))


@pytest.mark.parametrize(("hour", "seen"), [(0, 1), (9, 2)])
def test_a_day_counts_once_it_is_over(hour, seen):
    days = [datetime.datetime(2024, 5, day, hour) for day in (1, 2)]
    log = pl.DataFrame({"set_id": 1, "day": days})
    assert read_sets(log, time="day", cutoff="2024-05-02 18:00").sizes.tolist() == [seen]
    assert read_sets(log, time="day", cutoff="2024-05-03").sizes.tolist() == [2]


@pytest.mark.parametrize(("factor", "words"), [(24, "one unit"), (1000, "one unit"), (0.001, "No cutoff sees")])
def test_cutoffs_in_another_unit(factor, words):
    log = LOG.with_columns(pl.col("day").dt.epoch("d"))
    targets = logs.visits(LOG).with_columns(pl.col("cutoff").dt.epoch("d") * factor)
    with pytest.raises(InputError, match=words):
        read_sets(log, **logs.flags(LOG, targets=targets))
