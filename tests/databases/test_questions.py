import duckdb
import numpy as np
import polars as pl
import pytest
from databases.made_up import CHURN, column, day, days, read, small_shop

from setwise._questions.asking import _over_windows
from setwise._reading.database import read_labels
from setwise._schema.nesting import Past
from setwise._sources.databases.duck import connect
from setwise.errors import InputError, SetwiseWarning

SHOP = small_shop()


def one_query_each(query, customer, start, stop, cutoff):
    """The plain twin: cut the tables, and run the query as it stands."""
    orders = SHOP["orders"].filter(pl.col("customer_id") == customer, pl.col("date") >= start, pl.col("date") < stop)
    cut = {"orders": orders, "items": SHOP["items"].filter(pl.col("order_id").is_in(orders["order_id"].implode()))}
    cut["customers"] = SHOP["customers"].filter(pl.col("customer_id") == customer)
    for name, table in (SHOP | cut).items():
        TWIN.register(name, table)
    return TWIN.sql(query.replace("cutoff", f"TIMESTAMP '{cutoff}'")).fetchall()[0][0]


TWIN = duckdb.connect(config={"threads": 1})


@pytest.mark.parametrize(
    "outcome",
    [
        "select count(*) = 0 from ORDERS; -- nobody",
        "SELECT sum(quantity * price) FROM items JOIN products USING (product_id)",
        "SELECT first(channel ORDER BY date, order_id) FROM orders",
        "WITH early AS (FROM orders WHERE date < cutoff + INTERVAL 9 DAY) SELECT count(*) FROM early",
        "SELECT count(*) FROM orders JOIN customers USING (customer_id) WHERE region = 'n'",
    ],
)
def test_labels_equal_one_query_for_each_set(outcome):
    eligible = "SELECT count(*) > 0 AND min(customer_id) < 9 FROM orders WHERE date >= cutoff - INTERVAL 100 DAY"
    cutoff = SHOP["orders"].filter(pl.col("customer_id") < 9, pl.col("date") > day(250))["date"].min()
    found = read_labels(SHOP, **CHURN | {"outcome": outcome}, eligible=eligible, cutoffs=[cutoff])
    asked = [each for each in range(9) if one_query_each(eligible, each, day(0), cutoff, cutoff)]
    expected = {each: one_query_each(outcome, each, cutoff, cutoff + (day(90) - day(0)), cutoff) for each in asked}
    expected = {key: value for key, value in expected.items() if value is not None}
    assert expected and dict(zip(found["customer_id"], found["target"], strict=True)) == expected


def test_default_cutoffs_count_back_from_the_last_complete_window_despite_a_stray_date():
    stray = SHOP["orders"].head(1).with_columns(order_id=pl.lit(999, pl.Int64), date=days([30_000]))
    last = SHOP["orders"]["date"].max()
    for orders in (SHOP["orders"], pl.concat([SHOP["orders"], stray])):
        found = pl.DataFrame(read_labels(SHOP | {"orders": orders}, **CHURN))
        assert [(last - each).days for each in found["cutoff"].unique().sort()] == [450, 360, 270, 180, 90]
    first = SHOP["orders"].group_by("customer_id").agg(pl.col("date").min())
    assert found.join(first, on="customer_id").select(pl.col("date") < pl.col("cutoff")).to_series().all()


def test_an_unfinished_window_is_left_out():
    with pytest.warns(SetwiseWarning, match="run past the last row"):
        found = read_labels(SHOP, **CHURN, cutoffs=[day(300), day(450)])
    assert set(found["cutoff"].tolist()) == {day(300)}
    with pytest.raises(InputError, match="No cutoff has a complete window"):
        read_labels(SHOP, **CHURN | {"horizon": "2 years"})


def test_past_outcomes_are_the_labels_of_earlier_cutoffs():
    sets = read(SHOP, **CHURN | {"outcome": "SELECT count(*) FROM orders", "horizon": "2 months"}, cutoffs="2020-11-01")
    counts = []
    for start, stop in (("09", "11"), ("07", "09")):
        inside = SHOP["orders"].filter(
            pl.col("date").dt.to_string("%Y%m").is_between(pl.lit(f"2020{start}"), pl.lit(f"2020{stop}"), "left")
        )
        counts.append(np.bincount(inside["customer_id"], minlength=30)[sets.ids.astype(int)])
    names = list(sets.schema.nesting.past)
    np.testing.assert_array_equal(column(sets, names[0]), counts[0])
    is_old = column(sets, "days since the first of orders") > 61
    np.testing.assert_array_equal(column(sets, names[1]), np.where(is_old, np.mean(counts, axis=0), counts[0]))


def test_a_fading_past_skips_the_windows_without_an_outcome():
    windows = np.array([[np.nan, 8, np.nan, 2], [np.nan] * 4]).T
    found = [_over_windows(windows, past) for past in (Past(1, fading=True), Past(0), Past(1), Past(4))]
    np.testing.assert_allclose(found, [[(8 + 2 / 2) / 1.5, np.nan], [8, np.nan], [np.nan] * 2, [5, np.nan]])


def test_a_tie_between_links_is_refused_and_via_settles_it():
    gifts = SHOP["orders"].select("date", from_customer_id="customer_id", to_customer_id=pl.col("customer_id") % 2)
    question = CHURN | {"outcome": "SELECT count(*) FROM gifts", "cutoffs": [day(300)]}
    with pytest.raises(InputError, match="--via gifts.from_customer_id or --via gifts.to_customer_id"):
        read_labels(SHOP | {"gifts": gifts}, **question)
    found = read_labels(SHOP | {"gifts": gifts}, **question, via="gifts.to_customer_id")
    assert found["target"][:2].sum() == gifts["date"].is_between(day(300), day(390), "left").sum()


def test_times_may_be_plain_numbers():
    orders = SHOP["orders"].with_columns((pl.col("date") - day(0)).dt.total_days())
    numbered = read_labels(SHOP | {"orders": orders}, **CHURN | {"horizon": 90}, time="orders.date")
    np.testing.assert_array_equal(numbered["target"], read_labels(SHOP, **CHURN)["target"])


@pytest.mark.parametrize(
    ("outcome", "message"),
    [
        ("SELECT sum(amont) FROM orders", "(?s)amont.*orders: 'order_id', 'customer_id', 'date', 'amount'"),
        ("SELECT count(*) FROM order_s", "(?s)no table 'order_s'.*products: 'product_id', 'price'"),
        ("SELEKT 1", "syntax error"),
        ("SELECT amount FROM orders", "must give one"),
        ("SELECT count(*), 1 FROM orders", "must give one"),
        ("SELECT min(date::TIMESTAMP)::TIME FROM orders", "time of day"),
        ("SELECT region FROM customers", "the same at every cutoff"),
        ("SELECT max(amount) FROM orders WHERE false", "other than NULL"),
        ("SELECT 1; SELECT 2", "one SELECT"),
        ("COPY orders TO 'out.csv'", "one SELECT"),
        ("SET enable_external_access = true", "one SELECT"),
        ("SELECT count(*) FROM read_csv('own.csv')", "may not call 'read_csv'"),
        ("SELECT count(*) FROM 'own.csv'", "no table 'own.csv'"),
        ('SELECT count(*) FROM orders, " table 0"', "no table"),
    ],
)
def test_mistakes_and_anything_but_a_select_are_refused(outcome, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.csv").write_text("a\n1\n")
    with pytest.raises(InputError, match=message):
        read_labels(SHOP, **CHURN | {"outcome": outcome})
    assert [path.name for path in tmp_path.iterdir()] == ["own.csv"]


def test_the_connection_itself_reaches_no_file_and_cannot_be_unlocked(tmp_path):
    (tmp_path / "own.csv").write_text("a\n1\n")
    for statement in (
        f"FROM read_csv('{tmp_path}/own.csv')",
        f"COPY (SELECT 1) TO '{tmp_path}/out.csv'",
        "SET threads=3",
    ):
        with connect() as connection, pytest.raises(duckdb.Error, match="disabled|locked"):
            connection.execute(statement).fetchall()
