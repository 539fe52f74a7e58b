from datetime import datetime

import duckdb
import polars as pl

from setwise.datasets._shop import shop

SHOP = shop(900)
SHOP["customers"] = SHOP["customers"].drop("last_seen", "total_orders")
TRAINED_UNTIL = datetime(2024, 3, 1)


def until(tables, moment):
    orders = tables["orders"].filter(pl.col("ordered_at") < moment)
    return tables | {
        "customers": tables["customers"].filter(pl.col("signed_up") < moment),
        "orders": orders,
        "items": tables["items"].join(orders, on="order_id", how="semi"),
    }


def as_duckdb(tables, path):
    with duckdb.connect(path) as connection:
        for name, frame in tables.items():
            connection.from_arrow(frame.to_arrow()).create(name)
    return str(path)


def with_column(tables, table, **columns):
    return tables | {table: tables[table].with_columns(**columns)}


def doubled(tables, table, key):
    rows = tables[table]
    return tables | {table: pl.concat([rows, rows.with_columns(pl.col(key) + 10**6)])}
