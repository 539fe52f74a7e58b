"""A made-up shop whose customers buy at steady rates, with targets at cutoffs."""

import datetime

import numpy as np
import polars as pl

START = datetime.datetime(2022, 1, 1)


def at(days):
    return START + datetime.timedelta(days=days)


def purchases(seed=0, customers=300, mean=8, spread=0.0):
    """Return 600 days of purchases, and each customer's rate."""
    random = np.random.default_rng(seed)
    rates = mean * random.lognormal(0, spread, customers)
    owners = np.repeat(np.arange(customers), random.poisson(rates) + 1)
    seconds = pl.Series(random.integers(600 * 86_400, size=len(owners)) * 10**6).cast(pl.Duration("us"))
    log = pl.DataFrame({"id": owners, "day": seconds + START, "amount": random.lognormal(3, 0.5, len(owners)).round(2)})
    return log, rates


def visits(log, cutoffs=(360, 420, 480), horizon=60):
    """Return each customer's number of purchases in the days from each cutoff."""
    parts = []
    for cutoff in cutoffs:
        inside = pl.col("day").is_between(at(cutoff), at(cutoff + horizon), "left")
        counts = log.group_by("id", maintain_order=True).agg(target=inside.sum().cast(float))
        parts.append(counts.with_columns(cutoff=at(cutoff)))
    return pl.concat(parts)


def flags(log, **more):
    return {"set": "id", "time": "day", "targets": visits(log), "cutoff": "cutoff"} | more
