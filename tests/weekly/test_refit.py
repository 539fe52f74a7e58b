"""`refit`, the backtest, and what the report and intervals say of later periods."""

import re
from datetime import datetime, timedelta

import logs
import numpy as np
import polars as pl
import pytest
from sklearn.metrics import accuracy_score
from weekly.shops import SHOP, TRAINED_UNTIL, as_duckdb, until, with_column

import setwise
from setwise._estimators.refit import refit
from setwise._learners.trees import TreesLearner
from setwise._model.backtest import last_cutoff
from setwise._reports.decisions import Question, _top_row
from setwise._tasks.intervals import Spread
from setwise.errors import InputError


def test_refit_keeps_the_blend_and_compares_on_a_period_that_neither_learnt_from(cli, churn, tmp_path, monkeypatch):
    latest, fit = [], TreesLearner.fit

    def spying(self, settings, split, run):
        latest.append(split.problem.training.source.sets.cutoffs[split.train].max())
        return fit(self, settings, split, run)

    monkeypatch.setattr(TreesLearner, "fit", spying)
    shop, before = as_duckdb(SHOP, tmp_path / "shop.duckdb"), churn.read_bytes()
    assert cli("refit", churn, shop, "-o", churn).status == 2
    result = cli("refit", churn, shop, "-o", tmp_path / "new", "--json", "--threads", 1).json
    old, new, comparison = setwise.load(churn), setwise.load(tmp_path / "new"), result["comparison"]
    assert churn.read_bytes() == before and new.summary.blend == old.summary.blend
    assert [each.name for each in new.columns] == [each.name for each in old.columns]
    since, window = np.datetime64(comparison["since"], "s").astype(float), 90 * 86_400
    assert comparison["fair"] and last_cutoff(old) + window <= since <= last_cutoff(new)
    assert sorted(latest) == [since - window, last_cutoff(new)]
    periods = cli("evaluate", churn, shop, "--json").json["cutoffs"]
    periods = [each for each in periods if each["cutoff"] >= comparison["since"]]
    expected = np.average([each["value"] for each in periods], weights=[each["sets"] for each in periods])
    scores = {name: row["accuracy"]["value"] for name, row in comparison["scores"].items()}
    assert scores["old"] == pytest.approx(expected) and scores["model"] > scores["constant"] + 0.1
    assert cli("monitor", tmp_path / "new", shop).status == 0


def test_refit_says_when_the_old_score_is_optimistic_and_refuses_broken_data(churn):
    old = setwise.load(churn)
    found = refit(old, until(SHOP, TRAINED_UNTIL + timedelta(7)), {}, verbose=False)
    assert not found.is_fair and "optimistic" in found.method
    with pytest.raises(InputError, match="100 times"):
        refit(old, with_column(SHOP, "products", price=pl.col("price") * 100), {}, verbose=False)


def test_refit_learns_what_changed_in_a_plain_table(baskets):
    table = pl.read_csv(baskets / "new.csv").with_columns(pl.col("target") * 2)
    found = refit(setwise.load(baskets / "model"), table, {}, verbose=False)
    scores = found.comparison.main_scores
    assert scores["model"].value < 0.5 and scores["old"].value > 5 and not found.is_fair
    assert found.model.predict_frame(table, interval=0.5, reasons=1)["upper"].mean() > 14


def test_refit_takes_a_log_with_later_targets(recency):
    log, _, estimator, _ = recency
    targets = logs.visits(log, cutoffs=(360, 420, 480, 540))
    found = refit(estimator.model_, log, {"targets": targets}, verbose=False)
    assert (found.since, found.is_fair, found.comparison.n_sets) == (str(logs.at(540).date()), True, 150)


def test_the_backtest_has_baselines_and_says_what_was_in_training(cli, churn, tmp_path):
    shop = as_duckdb(SHOP, tmp_path / "shop.duckdb")
    assert [each["in_training"] for each in cli("evaluate", churn, shop, "--json").json["cutoffs"]] == [False] * 3
    asked = ["evaluate", churn, shop, "--cutoffs", "2024-02-01,2024-06-01"]
    assert "optimistic" in cli(*asked).out
    overlapping, later = cli(*asked, "--json").json["cutoffs"]
    assert overlapping["in_training"] and not later["in_training"]
    cutoff, window = datetime(2024, 6, 1), timedelta(90)
    customers = SHOP["customers"].filter(pl.col("signed_up") < cutoff)["customer_id"]

    def is_silent(start):
        orders = SHOP["orders"].filter(pl.col("ordered_at").is_between(start, start + window, "left"))
        return ~customers.is_in(orders["customer_id"].implode())

    expected = accuracy_score(is_silent(cutoff), is_silent(cutoff - window))
    assert later["baselines"]["last time"]["value"] == pytest.approx(expected)


def test_the_report_scores_periods_and_sizes_and_lists_the_findings(churn):
    page = churn.with_suffix(".html").read_text()
    assert {"Errors by size", "The database", "What else was noticed"} <= set(re.findall("<h2>(.*)</h2>", page))
    sizes = re.search(r"(?s)Errors by size.*?</table>", page)[0]
    counts = [int(count.replace(",", "")) for count in re.findall(r"</td>\s*<td>([\d,]+)</td>", sizes)]
    assert "count of orders" in sizes and sum(counts) == setwise.load(churn).summary.n_sets
    assert "top of the list for outcome = True" in page and "SELECT count(*) = 0 FROM orders" in page


def test_the_top_of_the_list_is_counted_as_by_hand():
    has = np.arange(200) % 4 == 0
    assert _top_row(Question("", has, -np.arange(200.0), np.ones(200)), 0.05) == ["5%", "30.0%", "6.0%", "1.20"]


def test_each_tenth_of_the_predictions_is_covered_where_the_largest_have_heavier_tails():
    random = np.random.default_rng(0)
    predicted = random.random(15_000)
    y = predicted + np.where(predicted > 0.9, random.choice([0.05, 4], 15_000, p=[0.8, 0.2]), 1) * random.normal(
        size=15_000
    )
    spread = Spread.fit(np.empty((5000, 0)), predicted[:5000], y[:5000], np.arange(5000))[0]
    covered = np.abs(y - predicted)[5000:] <= spread.half_width(np.empty((10_000, 0)), predicted[5000:], 0.9)
    assert min(covered[each].mean() for each in np.array_split(np.argsort(predicted[5000:]), 10)) > 0.87
