"""A made-up shop's database, with a planted reason for customers to leave and two columns that know the future."""

from pathlib import Path

import numpy as np
import polars as pl

from setwise._files import atomic_output, check_output
from setwise.errors import OutputError

QUESTION = ["--entity", "customers", "--outcome", "SELECT count(*) = 0 FROM orders", "--horizon", "90 days"]
_FIRST_DAY, _DAYS = np.datetime64("2022-01-01", "us"), 1096
_CATEGORIES = ("books", "games", "garden", "kitchen", "shoes", "tools")
_FAULTY = "shoes"
_TABLES = """
CREATE TABLE customers (
    customer_id BIGINT PRIMARY KEY, signed_up TIMESTAMP, region TEXT, last_seen TIMESTAMP, total_orders BIGINT);
CREATE TABLE products (product_id BIGINT PRIMARY KEY, category TEXT, price DOUBLE);
CREATE TABLE orders (
    order_id BIGINT PRIMARY KEY, customer_id BIGINT REFERENCES customers (customer_id), ordered_at TIMESTAMP,
    channel TEXT);
CREATE TABLE items (
    item_id BIGINT PRIMARY KEY, order_id BIGINT REFERENCES orders (order_id),
    product_id BIGINT REFERENCES products (product_id), quantity BIGINT)
"""


def shop(n_customers: int = 2000, seed: int = 0) -> dict[str, pl.DataFrame]:
    """Return three years of customers, their orders, the orders' items, and the products.

    Each customer orders at a steady rate, and leaves after an order with a chance of 3%, or of 50% if it held shoes.
    That reason lies three links from the customer. ``last_seen`` and ``total_orders`` are as of the last day.
    """
    random = np.random.default_rng(seed)
    category = np.resize(_CATEGORIES, 60)
    products = {"product_id": np.arange(60), "category": category, "price": random.lognormal(3, 0.6, 60).round(2)}
    signed_up, rates = np.sort(random.uniform(0, _DAYS, n_customers)), random.gamma(6, 1 / 180, n_customers)
    orders: list[pl.DataFrame] = []
    items: list[pl.DataFrame] = []
    active, day = np.arange(n_customers), signed_up + random.uniform(0, 1, n_customers)
    while len(active := active[day[active] < _DAYS]):
        numbers = sum(len(each) for each in orders) + np.arange(len(active))
        orders.append(pl.DataFrame({"number": numbers, "customer_id": active, "day": day[active]}))
        owner = np.repeat(np.arange(len(active)), random.integers(1, 3, len(active)))
        product = random.choice(60, len(owner), p=_popularity(category))
        items.append(pl.DataFrame({"number": numbers[owner], "product_id": product}))
        is_faulty = np.bincount(owner, category[product] == _FAULTY, len(active)) > 0
        active = active[random.random(len(active)) > np.where(is_faulty, 0.5, 0.03)]
        day[active] += random.exponential(1 / rates[active])
    placed = pl.concat(orders).sort("day").with_row_index("order_id").cast({"order_id": pl.Int64})
    bought = pl.concat(items).join(placed, on="number", maintain_order="left").sort("order_id", maintain_order=True)
    last_seen = signed_up.copy()
    np.maximum.at(last_seen, placed["customer_id"].to_numpy(), placed["day"].to_numpy())
    customers = {
        "customer_id": np.arange(n_customers),
        "signed_up": _moments(signed_up),
        "region": random.choice(["east", "north", "south", "west"], n_customers),
        "last_seen": _moments(last_seen),
        "total_orders": np.bincount(placed["customer_id"], minlength=n_customers),
    }
    return {
        "customers": pl.DataFrame(customers),
        "products": pl.DataFrame(products),
        "orders": placed.select("order_id", "customer_id").with_columns(
            ordered_at=_moments(placed["day"].to_numpy()), channel=random.choice(["app", "store", "web"], len(placed))
        ),
        "items": bought.select(pl.int_range(pl.len()).alias("item_id"), "order_id", "product_id").with_columns(
            quantity=random.integers(1, 4, len(bought))
        ),
    }


def write_shop(path: Path, n_customers: int | None, seed: int) -> dict[str, pl.DataFrame]:
    """Write the shop as a DuckDB file that declares its keys and links."""
    import duckdb

    if path.suffix.lower() not in (".duckdb", ".db", ".ddb"):
        raise OutputError(f"The shop is a DuckDB database. Name it shop.duckdb, not '{path}'.")
    check_output(path)
    tables = shop(n_customers or 2000, seed)
    with atomic_output(path) as scratch:
        Path(scratch).unlink(missing_ok=True)  # DuckDB takes an empty file for a damaged one.
        with duckdb.connect(scratch) as connection:
            connection.execute(_TABLES).fetchall()
            for name, frame in tables.items():
                connection.from_arrow(frame.to_arrow()).insert_into(name)
    return tables


def _popularity(category: np.ndarray) -> np.ndarray:
    weights = np.where(category == _FAULTY, 0.4, 1.0)
    return weights / weights.sum()


def _moments(days: np.ndarray) -> np.ndarray:
    return _FIRST_DAY + np.floor(days * 86_400).astype("timedelta64[s]")
