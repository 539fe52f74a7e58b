"""Survival times from a database."""

import numpy as np
import polars as pl
import pytest
from databases.made_up import CHURN, column, day, read, small_shop

from setwise import load
from setwise._reading.database import read_labels

pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")

SHOP = small_shop()
NEXT_ORDER = CHURN | {"outcome": "SELECT min(date) FROM orders"}


@pytest.mark.parametrize("value", ["min(date)", "min(date)::DATE", "min(date) - cutoff", "min(date)::TIMESTAMPTZ"])
def test_a_moment_is_censored_at_the_end_of_the_window(value):
    found = read_labels(SHOP, **CHURN | {"outcome": f"SELECT {value} FROM orders"}, cutoffs=[day(200), day(300)])
    assert set(found["event"]) == {0, 1}
    for customer, cutoff, days, event in zip(*found.values(), strict=True):
        dates = SHOP["orders"].filter(customer_id=int(customer))["date"].to_numpy()
        wait = ((dates[dates >= cutoff] - cutoff) / np.timedelta64(1, "D")).min(initial=np.inf)
        assert (days, event) == (min(wait, 90), wait < 90)


def test_no_later_row_reaches_the_features():
    before = SHOP | {"orders": SHOP["orders"].filter(pl.col("date") < day(300))}
    sets = read(SHOP, **NEXT_ORDER)
    whole, cut = (read(each, like=sets, cutoff=day(300), force=True) for each in (SHOP, before))
    np.testing.assert_array_equal(whole.values, cut.values)
    past = column(sets, next(iter(sets.schema.nesting.past)))
    assert np.nanmin(past) >= 0 and np.nanmax(past) == 90


def test_fit_predict_and_evaluate(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop").mkdir()
    for name, table in SHOP.items():
        table.write_parquet(f"shop/{name}.parquet")
    question = [word for flag, value in NEXT_ORDER.items() for word in (f"--{flag}", value)]
    quick = ["--model", "linear", "--threads", 1, "--members", 1, "--json"]
    assert cli("fit", "shop", *question, *quick, "-o", "model").json["metric"] == "concordance"
    written = cli("predict", "model", "shop", "--at", "30,90", "-o", "next.csv", "--json").json
    assert written["columns"][-4:] == ["risk", "median", "survival_30", "survival_90"]
    assert cli("refit", "model", "shop", "-o", "newer", "--threads", 1).status == 0
    assert cli("evaluate", "model", "shop", "--cutoffs", f"{day(200)},{day(300)}").status == 0
    assert load("model").evaluate("shop", cutoff=day(300)).scores["model"]["concordance"].value > 0.5


def test_durations_in_the_table_of_the_entity():
    ids = pl.col("customer_id")
    shop = SHOP | {"customers": SHOP["customers"].with_columns(days=ids * 7 % 31, status=1 + ids % 2)}
    sets = read(shop, entity="customers", target="days", event="status=2")
    np.testing.assert_array_equal(sets.target, np.column_stack([np.arange(30) * 7 % 31, np.arange(30) % 2]))
    assert not any("status" in each.name for each in sets.columns)
    np.testing.assert_array_equal(read(shop, like=sets, target=sets.roles.target).target, sets.target)
