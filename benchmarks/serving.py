"""The warm latency of one entity, and the cost of reasons, on the example shop.

    python benchmarks/serving.py [--model FILE]

Without --model, a default blend is fitted first. The peer is what an analyst would deploy: one DuckDB query of windowed
aggregates over the same frames, and a bare LightGBM on its result. Times are medians, in processor and clock seconds.
"""

import argparse
import time
import warnings
from datetime import datetime

import duckdb
import lightgbm
import numpy as np
import polars as pl

import setwise
from setwise.datasets._shop import shop

QUESTION = {"entity": "customers", "outcome": "SELECT count(*) = 0 FROM orders", "horizon": "90 days"}
AGGREGATES = ("count(DISTINCT order_id)", "sum(quantity * price)", "avg(price)", "avg((category = 'shoes')::INT)")
WINDOWED = [
    f"{each} FILTER (ordered_at >= $cutoff - INTERVAL {days} DAY)"
    for each in AGGREGATES
    for days in (30, 90, 360, 9999)
]
FEATURES = f"""SELECT epoch($cutoff - max(ordered_at)), {", ".join(WINDOWED)}
FROM orders JOIN items USING (order_id) JOIN products USING (product_id)
WHERE ordered_at < $cutoff GROUP BY customer_id ORDER BY customer_id"""


def timed(name, work, repeats):
    work()
    times = []
    for _ in range(repeats):
        began = time.process_time(), time.perf_counter()
        work()
        times.append((time.process_time() - began[0], time.perf_counter() - began[1]))
    processor, clock = np.median(times, 0)
    print(f"{name:45} {1000 * processor:8.1f} ms of processor {1000 * clock:8.1f} ms", flush=True)
    return processor


def one_customer(tables):
    """Return a database of one customer, whose orders and items are 100 rows together."""
    orders = tables["orders"].tail(40).with_columns(customer_id=pl.lit(0, pl.Int64))
    items = tables["items"].join(orders, on="order_id", how="semi").head(60)
    return tables | {"customers": tables["customers"].head(1), "orders": orders, "items": items}


def features(connection, tables, cutoff):
    for name, frame in tables.items():
        connection.register(name, frame)
    return np.array(connection.execute(FEATURES, {"cutoff": cutoff}).fetchall(), np.float64)


def peer(tables):
    connection, cutoff = duckdb.connect(config={"threads": 1}), datetime(2024, 10, 1)
    by_customer = tables["orders"].group_by("customer_id").agg(first=pl.min("ordered_at"), last=pl.max("ordered_at"))
    has_left = by_customer.filter(pl.col("first") < cutoff).sort("customer_id")["last"] < cutoff
    data = lightgbm.Dataset(features(connection, tables, cutoff), has_left.to_numpy())
    booster = lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, data, 200)
    return lambda given: booster.predict(features(connection, given, datetime(2025, 1, 1)), num_threads=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="A model of the shop's question, in place of a new fit.")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    tables = shop(1500)
    model = setwise.load(given.model) if given.model else setwise.SetClassifier(**QUESTION).fit(tables).model_
    print(model.summary.choice)

    one, rival = one_customer(tables), peer(tables)
    ready = setwise.read_sets(one, like=model)
    ours = timed("One customer, from frames", lambda: model.predict(one), 20)
    timed("One customer, from built sets", lambda: model.predict(ready), 20)
    theirs = timed("One customer, DuckDB and LightGBM", lambda: rival(one), 20)
    print(f"setwise over the peer: {ours / theirs:.1f}")

    many = shop(10_000, seed=1)
    for name, data in (("frames", many), ("built sets", setwise.read_sets(many, like=model))):
        plain = timed(f"10,000 customers, from {name}", lambda data=data: model.predict_table(data), 2)
        reasoned = timed("The same with three reasons", lambda data=data: model.predict_table(data, reasons=3), 2)
        print(f"Reasons over the prediction: {reasoned / plain:.1f}")


if __name__ == "__main__":
    main()
