"""Columns that restate the target or count the rows are found in every table, and honest ones are not."""

import warnings

import numpy as np
import polars as pl
import pytest

from setwise._audit.leaks import find_leaks
from setwise._reading.read import read_sets
from setwise._sets import Sets
from setwise.errors import SetwiseWarning

RNG = np.random.default_rng(0)
OWNER = np.sort(np.concatenate([np.arange(60), RNG.integers(60, size=200)]))
X, Y = RNG.normal(size=260), RNG.normal(size=60)
BASE = pl.DataFrame({"set_id": OWNER, "x": X, "target": Y[OWNER]})


def leaks(frame, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SetwiseWarning)
        sets = read_sets(frame, **options)
    return list(map(str, find_leaks(sets, sets.target)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"row": np.arange(260) + 1}, "'row' only numbers the rows"),
        ({"row": RNG.permutation(260)}, "'row' only numbers the rows"),
        ({"row": np.cumsum(RNG.integers(1, 4, 260))}, "'row' only numbers the rows"),
        ({"number": OWNER + 100}, "'number' only numbers the sets"),
        ({"target": 3 * pl.col("x").sum().over("set_id").round(4) + 1}, "'x' gives the target away: its sum"),
        ({"target": pl.col("x").mean().over("set_id")}, "'x' gives the target away: its mean"),
        ({"score": Y[OWNER], "target": Y[OWNER] > 0}, "'score' gives the target away"),
    ],
)
def test_leaks(change, message):
    (found,) = leaks(BASE.with_columns(**change))
    assert message in found


def test_further_tables_row_targets_and_bare_arrays():
    (found,) = leaks(BASE, tables={"people": pl.DataFrame({"set_id": range(60), "copy": -Y})})
    assert "'copy' of the table 'people' gives the target away" in found
    assert "each row's 'target'" in leaks(BASE.with_columns(target=2 * X), per_element=True)[0]
    sets = Sets.from_list([X[index == OWNER] for index in range(60)])
    assert "its sum" in str(find_leaks(sets, np.bincount(OWNER, X))[0])


def test_honest_columns():
    assert not leaks(BASE.with_columns(step=np.arange(260), day=pl.int_range(260).cast(pl.Date)), time="step")
    assert not leaks(BASE.with_columns(rank=pl.int_range(pl.len()).over("set_id")))
    assert not leaks(BASE.with_columns(mass=Y[OWNER // 4], target=OWNER // 4 % 2))
    outlier = np.where(OWNER == 0, 1e9, 0)
    assert not leaks(BASE.with_columns(x=X + outlier, target=Y[OWNER] + outlier))
