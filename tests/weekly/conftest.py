"""The example shop, with a model that has seen it up to the spring of its last year, and a model of a plain log."""

import warnings

import logs
import numpy as np
import polars as pl
import pytest
from databases.made_up import CHURN
from weekly.shops import SHOP, TRAINED_UNTIL, until

from setwise import SetClassifier, SetRegressor
from setwise.errors import SetwiseWarning


@pytest.fixture(scope="session")
def churn(tmp_path_factory):
    """The model's file. Its report lies beside it."""
    path = tmp_path_factory.mktemp("weekly") / "churn.setwise"
    estimator = SetClassifier("trees", budget=3, members=1, verbose=False, **CHURN)
    with warnings.catch_warnings(action="ignore", category=SetwiseWarning):
        estimator.fit(until(SHOP, TRAINED_UNTIL), report=path.with_suffix(".html")).save(path)
    return path


@pytest.fixture(scope="session")
def baskets(tmp_path_factory):
    """A folder with a table and its model. The target is the number of rows, plus 5 in the south."""
    folder, random = tmp_path_factory.mktemp("baskets"), np.random.default_rng(0)
    for name, first in (("old", 0), ("new", 1000)):
        sizes, south = random.integers(1, 12, 400), random.random(400) < 0.3
        owner = np.repeat(np.arange(400), sizes)
        table = {
            "set_id": owner + first,
            "amount": random.lognormal(3, 0.5, len(owner)).round(2),
            "kind": random.choice(["food", "toys", "tools"], len(owner)),
            "region": np.where(south, "south", "north")[owner],
            "target": (sizes + 5 * south + random.normal(0, 0.1, 400))[owner],
        }
        pl.DataFrame(table).write_csv(folder / f"{name}.csv")
    estimator = SetRegressor("linear", verbose=False, set="set_id", target="target")
    estimator.fit(folder / "old.csv").save(folder / "model")
    return folder


@pytest.fixture(scope="session")
def recency(tmp_path_factory):
    """A log, its flags, and a fit of the days since each customer's last purchase, with its report."""
    log, report = logs.purchases(customers=150)[0], tmp_path_factory.mktemp("recency") / "report.html"
    last = log.filter(pl.col("day") < logs.at(480)).group_by("id", maintain_order=True).agg(pl.col("day").max())
    waited = (pl.lit(logs.at(480)) - pl.col("day")).dt.total_seconds() / 86_400
    flags = logs.flags(log, targets=last.select("id", cutoff=logs.at(480), target=waited))
    with warnings.catch_warnings(action="ignore", category=SetwiseWarning):
        return log, flags, SetRegressor("trees", members=3, verbose=False, **flags).fit(log, report=report), report
