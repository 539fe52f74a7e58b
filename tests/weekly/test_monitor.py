from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from databases.made_up import read, small_shop
from weekly.shops import SHOP, TRAINED_UNTIL, as_duckdb, doubled, until, with_column

import setwise
from setwise._audit.changes import expected_rows
from setwise._reading.database import read_watched
from setwise._reports.monitoring import monitor
from setwise._schema.findings import Observations
from setwise._schema.flags import DataFlags
from setwise._schema.profile import Pace
from setwise.errors import InputError

STOPPED = until(SHOP, datetime(2024, 11, 1))
LATE_ORDER = pl.col("order_id") > len(SHOP["orders"]) * 0.95
FAULTS = {
    "table_has_stopped": STOPPED | {"customers": SHOP["customers"]},
    "other_unit": with_column(SHOP, "products", price=pl.col("price") * 100),
    "category_renamed": with_column(SHOP, "products", category=pl.col("category").replace("shoes", "footwear")),
    "rows_doubled": doubled(SHOP, "items", "item_id"),
    "join_broken": with_column(SHOP, "items", product_id=pl.col("product_id") + 1000 * LATE_ORDER),
}


@pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")
@pytest.mark.parametrize("code", FAULTS)
def test_a_fault_matters_and_predict_refuses_it(churn, code):
    model = setwise.load(churn)
    found = monitor(model, FAULTS[code], {})
    assert found.matters and code in [change.finding.code for change in found.changes if change.matters]
    with pytest.raises(InputError, match="--force"):
        model.predict(FAULTS[code])
    assert len(model.predict(FAULTS[code], force=True)) == len(SHOP["customers"])


@pytest.mark.parametrize("days", [7, 120, 300])
def test_an_ordinary_later_period_passes_and_is_scored_once_a_window_has_closed(churn, days):
    found = monitor(setwise.load(churn), until(SHOP, TRAINED_UNTIL + timedelta(days)), {})
    assert not found.changes and len(found.periods) == days // 90


def test_changes_are_ranked_by_their_effect_and_the_command_exits_with_1(cli, churn, tmp_path):
    both = FAULTS["category_renamed"] | {"items": SHOP["items"].with_columns(pl.col("quantity") * 100)}
    result = cli("monitor", churn, as_duckdb(both, tmp_path / "db"), "--json", "--report", tmp_path / "page.html")
    first, second = result.json["changes"]
    assert result.status == 1 and (first["column"], second["column"]) == ("category", "quantity")
    model = setwise.load(churn)
    moved = model.predict_proba(FAULTS["category_renamed"], force=True) - model.predict_proba(SHOP)
    assert 0.5 < first["effect"] / moved[:, 1].mean() < 2  # It is a rough estimate.
    assert "footwear" in (tmp_path / "page.html").read_text()


def test_rows_that_were_loaded_twice_with_their_keys_matter(churn):
    found = monitor(setwise.load(churn), SHOP | {"orders": pl.concat([SHOP["orders"]] * 2)}, {})
    assert found.matters and found.changes[-1].finding.code == "repeated_key"


def test_cents_in_the_last_days_alone_are_found():
    tables = small_shop(n=60, n_orders=3000)
    question = {"entity": "customers", "outcome": "SELECT sum(amount) FROM orders", "horizon": "90 days"}
    schema = read(tables, **question, cutoffs="2021-01-01").schema
    is_late = pl.col("date") > pl.col("date").max() - pl.duration(days=8)
    findings = Observations()
    cents = with_column(tables, "orders", amount=pl.col("amount") * pl.when(is_late).then(100).otherwise(1))
    read_watched(cents, DataFlags(), schema, findings)
    assert ("other_unit", "amount") in [(each.code, each.place) for each in findings]


def test_the_expected_rows_follow_growth_and_seasons():
    months = np.arange(48)
    counts = 1000 * 1.03**months * (1 + 0.5 * np.sin(months * np.pi / 6))
    pace = Pace(tuple(counts[:24][::-1].astype(int)), 24, 0, 0)
    ranges = np.array([expected_rows(pace, month + 1, 1, 12) for month in months[24:]])
    assert ((ranges[:, 0] < counts[24:]) & (counts[24:] < ranges[:, 1])).all()
    assert (ranges[:, 1] < 8 * counts[24:]).all() and ranges.min() > 400


@pytest.mark.parametrize(
    ("code", "matters", "change"),
    [
        (None, False, lambda table: table),
        ("other_unit", True, lambda table: table.with_columns(pl.col("amount") * 100)),
        ("rows_doubled", True, lambda table: pl.concat([table, table])),
        ("category_renamed", True, lambda table: table.with_columns(pl.col("kind").replace("toys", "games"))),
        ("values_shifted", False, lambda table: table.with_columns(pl.col("amount") + 15)),
        ("rows_per_set", True, lambda table: table.unique("set_id", keep="first", maintain_order=True)),
        ("score_fell", True, lambda table: table.with_columns(target=15 - pl.col("target"))),
    ],
)
def test_plain_tables(baskets, code, matters, change):
    found = monitor(setwise.load(baskets / "model"), change(pl.read_csv(baskets / "new.csv")), {})
    codes = [each.finding.code for each in found.changes]
    assert found.matters == matters and (code in codes if code else not codes)


def test_a_batch_without_sets_matters(churn):
    found = monitor(setwise.load(churn), SHOP, {"cutoff": "2020-01-01"})
    assert found.matters and found.n_sets == 0


def test_a_profile_holds_no_text_of_a_category(churn):
    described = repr(setwise.load(churn).schema.profiles)
    assert "'category'" in described and "shoes" not in described


@pytest.mark.parametrize("command", [["monitor"], ["refit", "-o", "new"]])
@pytest.mark.parametrize("name", ["version1-blend.setwise", "format2-learners.setwise", "version1-weights.onnx"])
def test_an_old_model_or_a_graph_gets_one_error(cli, name, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stored = Path(__file__).parents[1] / "model/stored"
    result = cli(*command, stored / name, stored / "sets.csv")
    assert result.status == 2 and ("exported graph" if name.endswith("onnx") else "Fit it anew") in result.err
