"""Small databases for the tests, and the ways to store them."""

import sqlite3
import warnings
from datetime import datetime, timedelta

import duckdb
import numpy as np
import polars as pl
import sqlalchemy as sa

import setwise

START = datetime(2020, 1, 1)
CHURN = {"entity": "customers", "outcome": "SELECT count(*) = 0 FROM orders", "horizon": "90 days"}


def day(number):
    return START + timedelta(days=float(number))


def days(numbers):
    return pl.Series(np.datetime64(START, "us") + np.round(np.asarray(numbers) * 86_400).astype("timedelta64[s]"))


def read(source, **flags):
    with warnings.catch_warnings(action="ignore", category=setwise.errors.SetwiseWarning):
        return setwise.read_sets(source, **flags)


def column(sets, name):
    return sets.values[:, [each.name for each in sets.columns].index(name)]


def assert_same_sets(one, other):
    assert one.columns == other.columns and one.tables.keys() == other.tables.keys()
    for name in ("ids", "offsets", "values", "cutoffs", "target"):
        np.testing.assert_array_equal(getattr(one, name), getattr(other, name), err_msg=name)
    for name in one.tables:
        assert_same_sets(one.tables[name], other.tables[name])


def small_shop(seed=0, n=30, n_orders=240):
    """Too few sets for the screen, so that every summary is kept."""
    random = np.random.default_rng(seed)
    return {
        "customers": pl.DataFrame({"customer_id": np.arange(n), "region": random.choice(["n", "s"], n)}),
        "products": pl.DataFrame({"product_id": np.arange(8), "price": random.integers(1, 99, 8) / 4}),
        "orders": pl.DataFrame(
            {
                "order_id": np.arange(n_orders),
                "customer_id": random.integers(n, size=n_orders),
                "date": days(random.integers(500, size=n_orders)),
                "amount": np.where(random.random(n_orders) < 0.1, np.nan, random.integers(999, size=n_orders) / 8),
                "channel": random.choice(["app", "web"], n_orders),
                "gift": random.random(n_orders) < 0.3,
            },
            nan_to_null=True,
        ),
        "items": pl.DataFrame(
            {
                "order_id": random.integers(n_orders, size=400),
                "product_id": random.integers(8, size=400),
                "quantity": random.integers(1, 5, 400),
            }
        ),
    }


def random_database(seed):
    """Return tables t0 (the entity), t1, ... with random links, and the flags that state them."""
    random = np.random.default_rng(seed)
    tables, flags = {}, {"entity": "t0", "key": [], "link": [], "time": []}
    n_tables = random.integers(3, 7)
    sizes = [25, *random.integers(20, 150, n_tables - 1)]
    for index, size in enumerate(sizes):
        name = f"t{index}"
        columns = {"pk": np.arange(size), "x": random.lognormal(0, 3, size), "c": random.choice(list("abc"), size)}
        if index == 1 or random.random() < 0.65:
            moments = random.integers(0, 400 if index else 200, size) + random.choice([0, 0.5], size) * (seed % 2)
            columns["at"] = days(moments).scatter(np.flatnonzero(random.random(size) < 0.03), None)
            flags["time"].append(f"{name}.at")
        parents = [random.integers(index)] if index else []
        parents += list(random.integers(n_tables, size=random.integers(3)))
        for number, parent in enumerate(parents):
            ids = pl.Series(random.integers(sizes[parent] + 2, size=size))
            columns[f"to{number}"] = ids.scatter(np.flatnonzero(random.random(size) < 0.05), None)
            flags["link"].append(f"{name}.to{number}=t{parent}")
        flags["key"].append(f"{name}.pk")
        tables[name] = pl.DataFrame(columns)
    question = {"outcome": "SELECT count(*) + coalesce(sum(x), 0) FROM t1", "via": "t1.to0", "horizon": "50 days"}
    return tables, flags | question | {"keep": "*"}


def as_folder(tables, path, ending="parquet"):
    path.mkdir()
    for name, table in tables.items():
        getattr(table, f"write_{ending}")(path / f"{name}.{ending}")
    return path


def as_duckdb(tables, path):
    with duckdb.connect(path) as connection:
        for name, table in tables.items():
            connection.from_arrow(table.to_arrow()).create(name)
    return path


def as_sql(tables, url):
    kinds = {pl.Int64: sa.BigInteger, pl.Float64: sa.Double, pl.String: sa.Text, pl.Boolean: sa.Boolean}
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    with engine.begin() as connection:
        for name, table in tables.items():
            columns = [
                sa.Column(each, kinds.get(dtype.base_type(), sa.DateTime)) for each, dtype in table.schema.items()
            ]
            made = sa.Table(name, sa.MetaData(), *columns)
            made.create(connection)
            if table.height:
                connection.execute(made.insert(), table.to_dicts())
    return url


def sqlite_file(path, script):
    connection = sqlite3.connect(path)
    connection.executescript(script)
    connection.close()
    return path
