import re
from pathlib import Path

import logs
import numpy as np
import polars as pl
import pytest
from weekly.shops import SHOP

import setwise
from setwise.errors import InputError

REASON = r"(?P<name>.+): (?P<value>\S+) \(usually (?P<usual>\S+)\), (?P<effect>[+-]\S+)"


def parts(reasons):
    return reasons.str.extract_groups(REASON).struct.unnest().cast({"effect": float})


def test_the_first_reason_names_the_planted_cause_where_it_acts(churn):
    found = setwise.load(churn).predict_frame(SHOP, reasons=3)
    shoes = SHOP["items"].join(SHOP["products"], on="product_id").filter(category="shoes")
    last = SHOP["orders"].sort("ordered_at").group_by("customer_id").last().join(shoes, on="order_id", how="semi")
    lately = last.filter(pl.col("ordered_at") > pl.col("ordered_at").max() - pl.duration(days=90))
    first = parts(found.join(lately, on="customer_id")["reason_1"])
    assert len(first) > 40 and (first["name"].str.contains("shoes") & (first["effect"] > 0)).mean() >= 0.9
    for reasons in found.select("^reason_.*$").rows():
        assert sum("shoes" in reason for reason in reasons if reason) <= 1


def test_values_and_effects_are_those_of_a_known_function(baskets):
    table = pl.read_csv(baskets / "new.csv")
    found = setwise.load(baskets / "model").predict_frame(table, reasons=2)
    sets = table.group_by("set_id", maintain_order=True).agg(pl.len(), pl.col("region").first())
    both = pl.concat([parts(found[name]).hstack(sets) for name in ("reason_1", "reason_2")])
    regions, counts = both.filter(name="region"), both.filter(name="count of rows")
    assert len(regions) == (sets["region"] == "south").sum()
    assert regions.select("value", "usual").unique().rows() == [("south", "north")]
    np.testing.assert_allclose(regions["effect"], 5, atol=0.3)
    assert len(counts) > 300 and (counts["value"].cast(int) == counts["len"]).all()
    np.testing.assert_allclose(counts["effect"], counts["value"].cast(int) - counts["usual"].cast(int), atol=0.3)


def test_reasons_depend_neither_on_the_order_of_rows_nor_on_other_sets(baskets):
    model, table = setwise.load(baskets / "model"), pl.read_csv(baskets / "new.csv")
    some = table.filter(pl.col("set_id") < 1030).sample(fraction=1, shuffle=True, seed=0)
    alone, among = (model.predict_frame(each, reasons=2).drop("prediction").sort("set_id") for each in (some, table))
    assert alone.equals(among.head(30))


def test_recency_is_a_reason_and_an_importance(recency):
    log, _, estimator, report = recency
    first = parts(estimator.predict_frame(log, reasons=1, cutoff=logs.at(480))["reason_1"]).drop_nulls()
    assert (first["name"] == "days since the last of rows").mean() > 0.8
    names = re.findall(r'<td class="left">(.*?)</td>\s*<td class="bar"', report.read_text())
    assert "recency" in names[:2]


def test_a_databases_importances_are_by_table_column_and_window(churn):
    page = churn.with_suffix(".html").read_text()
    names = re.findall(r'<td class="left">(.*?)</td>\s*<td class="bar"', page)
    assert {"orders", "products: category", "at any time"} <= set(names)
    assert any(name.endswith(": recency") for name in names) and "orders: number of rows" in page


def test_an_old_model_and_a_bad_count_get_one_error(cli, baskets, tmp_path):
    stored = Path(__file__).parents[1] / "model/stored"
    old = cli(
        "predict", stored / "version1-blend.setwise", stored / "sets.csv", "--reasons", 1, "-o", tmp_path / "a.csv"
    )
    assert old.status == 2 and "Fit it anew" in old.err
    with pytest.raises(InputError, match="whole number from 0 to 20"):
        setwise.load(baskets / "model").predict_table(baskets / "new.csv", reasons=-1)
