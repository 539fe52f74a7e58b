import numpy as np
import polars as pl
import pytest
from databases.made_up import CHURN, days, read

from setwise._reading.database_summary import summarise_database

END = 900


def planted(seed, n=1500):
    """Return a shop whose customers order at a rate of their own, with honest columns and, apart, snapshots."""
    random = np.random.default_rng(seed)
    born, rate = random.uniform(0, END - 30, n), random.gamma(2, 1 / 120, n)
    left = np.minimum(born + random.exponential(700, n), END)
    owner = np.repeat(np.arange(n), random.poisson(rate * (left - born)))
    when, amount = random.uniform(born[owner], left[owner]), random.lognormal(3, 1, len(owner)).round(2)
    count, last = np.bincount(owner, minlength=n), born.copy()
    np.maximum.at(last, owner, when)
    honest = {
        "customer_id": np.arange(n),
        "created": days(born),
        "rate": rate,
        "seats": np.round(rate * 300).astype(int),
        "income": np.round(rate * random.lognormal(14, 0.3, n)),
        "plan": np.where(rate > 0.02, "gold", "basic"),
        "cohort": (born // 100).astype(int),
        "passport_issued": days(born - random.uniform(0, 999, n)),
    }
    snapshots = {
        "n_orders": count,
        "spent": np.bincount(owner, amount, n),
        "average": np.bincount(owner, amount, n) / np.where(count, count, np.nan),
        "points": random.poisson(3 * count),
        "views": np.round(count * random.lognormal(2, 0.7, n)),
        "last_login": days(last),
        "idle_days": np.round(END - last),
        "segment": np.where(last > END - 90, "active", "lapsed"),
        "closed": days(left).scatter(np.flatnonzero(left == END), None),
        "status": np.where(left == END, "open", "shut"),
    }
    orders = pl.DataFrame(
        {"order_id": np.arange(len(owner)), "customer_id": owner, "date": days(when), "amount": amount}
    )
    return {"customers": pl.DataFrame(honest | snapshots), "orders": orders}, {
        f"customers.{name}" for name in snapshots
    }


def left_out(tables, **flags):
    return summarise_database(tables, **CHURN | flags).schema.left_out.keys()


@pytest.mark.parametrize("seed", range(3))
def test_snapshots_are_left_out_and_strong_honest_columns_stay(seed):
    tables, snapshots = planted(seed)
    assert left_out(tables) == snapshots


def test_totals_are_found_where_customers_have_no_date_or_the_rows_end_before_the_dump():
    tables, _ = planted(3)
    undated = tables | {"customers": tables["customers"].select("customer_id", "rate", "seats", "n_orders", "spent")}
    assert left_out(undated) == {"customers.n_orders", "customers.spent"}
    cut = tables | {"orders": tables["orders"].filter(pl.col("date") < days([700])[0])}
    found = left_out(cut)
    assert {"customers.n_orders", "customers.spent"} <= found and "customers.seats" not in found


def test_a_link_that_was_filled_in_later_is_left_out_unless_kept():
    tables, _ = planted(4, 300)
    following = pl.col("order_id").shift(-1).over("customer_id", order_by="date")
    previous = pl.col("order_id").shift(1).over("customer_id", order_by="date")
    orders = tables["orders"].with_columns(next_order_id=following, previous_order_id=previous)
    tables = {"customers": tables["customers"].select("customer_id", "created"), "orders": orders}
    assert left_out(tables) == {"orders.next_order_id"}
    assert not left_out(tables, keep="orders.next_order_id")


def test_an_orders_total_of_its_own_items_stays():
    tables, _ = planted(5, 300)
    items = tables["orders"].select("order_id", price=pl.col("amount") / 2)
    tables = {"customers": tables["customers"][:, :2], "orders": tables["orders"], "items": pl.concat([items, items])}
    assert not left_out(tables)


def test_an_outcome_that_reads_a_snapshot_has_no_past():
    tables, _ = planted(6, 40)
    outcome = "SELECT coalesce(closed < cutoff + INTERVAL 90 DAY, false) FROM customers"
    assert not read(tables, **CHURN | {"outcome": outcome}).schema.nesting.past
    assert read(tables, **CHURN).schema.nesting.past
