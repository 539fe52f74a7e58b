"""Each statistic is what its name says. The twin here knows nothing of their order: it reads the name."""

import gc
import re
import weakref
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from contract.toy_kind import Angle

from setwise import Sets, read_sets
from setwise._columns import features
from setwise._columns.kinds.crystal import Crystal
from setwise._columns.names import Name, labels, named
from setwise._columns.preprocessing import Preprocessing
from setwise._columns.registry import KINDS
from setwise._sets import Column

pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")

CUTOFF = datetime(2024, 7, 1)


def log(seed, n_rows=900):
    random = np.random.default_rng(seed)
    moments = [CUTOFF - timedelta(hours=int(hours)) for hours in random.permutation(4000)[:n_rows] + 1]
    momenta = random.normal(size=(3, n_rows))
    return pl.DataFrame(
        {
            "set_id": np.arange(n_rows) % 30,
            "day": moments,
            "due": [moment + timedelta(days=int(random.integers(9))) for moment in moments],
            "amount": random.normal(size=n_rows),
            "age": np.where(random.random(n_rows) < 0.1, np.nan, random.normal(size=n_rows)),
            "product": random.choice(["tea", "{0} cake", "jam"], n_rows),
            "shop": random.choice([f"s{k}" for k in range(36)], n_rows),
            "note": [" ".join(random.choice(["good", "bad", "late", "box"], 3)) for _ in range(n_rows)],
            **dict(zip("xy", random.normal(size=(2, n_rows)), strict=True)),
            **dict(zip(["px", "py", "pz"], momenta, strict=True)),
            "E": np.linalg.norm(momenta, axis=0) + 1,
            "element": random.choice(["Fe", "O", "Ti"], n_rows),
        }
    ).fill_nan(None)


ROLES = {"time": "day", "text": "note", "positions": "x,y", "momentum": "E,px,py,pz"}
TABLES = {"": log(0), "orders": log(1).select("set_id", "day", "amount", "product")}


@pytest.fixture(scope="module")
def view():
    sets = read_sets(TABLES[""], tables={"orders": TABLES["orders"]}, cutoff="2024-07-01", **ROLES)
    return Preprocessing.fit(sets).view(sets)


def measure(text):
    """Return what a row's measure of this name is, up to its scale."""
    if found := re.fullmatch(r"(\w+) = (.+)", text):
        return pl.col(found[1]) == found[2]
    if found := re.fullmatch(r"(weekday|hour|month) of (day|due)", text):
        return getattr(pl.col(found[2]).dt, found[1])()
    pt = (pl.col("px") ** 2 + pl.col("py") ** 2).sqrt()
    return {
        "amount": pl.col("amount"),
        "age": pl.col("age"),
        "age missing": pl.col("age").is_null(),
        "age of day": (CUTOFF - pl.col("day")).dt.total_hours(),
        "days from day to due": (pl.col("due") - pl.col("day")).dt.total_days(),
        "distance from the centroid of x, y": sum((pl.col(k) - pl.col(k).mean()) ** 2 for k in "xy").sqrt(),
        "pT fraction": pt / pt.sum(),
        "rows": pl.col("set_id") >= 0,
        "orders": pl.col("set_id") >= 0,
    }.get(text)


AGGREGATES = {
    "mean of ": lambda x, day: x.mean(),
    "share of ": lambda x, day: x.mean(),
    "count of ": lambda x, day: x.sum(),
    "minimum of ": lambda x, day: x.min(),
    "maximum of ": lambda x, day: x.max(),
    "deviation of ": lambda x, day: x.std(ddof=0),
    "range of ": lambda x, day: x.max() - x.min(),
    "skew of ": lambda x, day: x.skew(),
    "first ": lambda x, day: x.sort_by(day).drop_nulls().first(),
    "last ": lambda x, day: x.sort_by(day).drop_nulls().last(),
    "number of distinct ": lambda x, day: x.drop_nulls().n_unique(),
}


def twin(name):
    """Return an expression for the statistic of this name, or None for one that this twin does not know."""
    text, kept = name.text.replace("orders.", ""), pl.col("set_id") >= 0
    if found := re.fullmatch(r"rate of '(\w+)' in note", text):
        return pl.col("note").str.count_matches(found[1]).mean()
    if found := re.fullmatch(r"correlation of (amount) and (age of day)", text):
        return pl.corr(measure(found[1]), measure(found[2]))
    if name.window:
        text, days = re.fullmatch(r"(.+) in the last ([\d.]+) days", text).groups()
        assert float(days) == pytest.approx(name.window / 86_400, abs=0.5)
        kept = (CUTOFF - pl.col("day")).dt.total_seconds() < name.window
    if " where " in text:
        text, condition = text.split(" where ")
        kept = measure(condition)
    for start, aggregate in AGGREGATES.items():
        if text.startswith(start) and (values := measure(text.removeprefix(start))) is not None:
            return aggregate(values.cast(pl.Float64).filter(kept), pl.col("day").filter(kept))
    return None


def test_statistics_are_what_their_names_say(view):
    kinds = {type(kind) for kind in view.main.features.kinds} | {Crystal}  # That one excludes plain positions.
    assert kinds == set(KINDS), "Give the table a column of each kind."
    assert len(set(view.names)) == len({name.text for name in view.names}) == view.statistics.shape[1]
    checked = set()
    for name, got in zip(view.names, view.statistics.T, strict=True):
        if (expression := twin(name)) is None:
            continue
        rows = TABLES[name.table].group_by("set_id", maintain_order=True)
        expected = rows.agg(found=expression)["found"].cast(pl.Float64).to_numpy()
        known = ~np.isnan(expected)
        assert np.array_equal(known, ~np.isnan(got)), name
        assert set(name.columns) <= set(expression.meta.root_names()) | set(ROLES["momentum"].split(",")), name
        if np.ptp(expected[known]) > 1e-9:
            assert np.corrcoef(got[known], expected[known])[0, 1] > 1 - 1e-6, name
            checked.update(name.columns)
    assert checked == set(TABLES[""].columns) - {"set_id"}


def test_names_carry_their_table_columns_and_window(view):
    assert Name("mean of amount", ("amount",)) in view.names
    assert Name("share of orders.product = {0} cake", ("product",), "orders") in view.names
    assert Name("count of orders", (), "orders") in view.names
    recent = [name for name in view.names if re.fullmatch(r"count of orders in the last [\d.]+ days", name.text)]
    assert [(name.table, name.columns, name.window) for name in recent] == [
        ("orders", ("day",), window) for window in view.tables[1].features.kinds[-1].windows
    ]


def test_statistics_of_rows_have_names_that_need_no_sets():
    sets = read_sets(TABLES[""], **ROLES)
    sets = replace(sets, roles=replace(sets.roles, per_element=True))
    fitted = Preprocessing.fit(sets)
    names, statistics = [name.text for name in fitted.view(sets[:0]).names], fitted.view(sets).statistics
    assert len(names) == statistics.shape[1]
    gaps = TABLES[""].sort("set_id", maintain_order=True).select(pl.col("amount") - pl.mean("amount").over("set_id"))
    assert np.corrcoef(statistics[:, names.index("amount less its set's mean")], gaps["amount"])[0, 1] > 1 - 1e-6


def test_a_kind_that_only_gives_measures_gets_names(monkeypatch):
    monkeypatch.setattr(features, "KINDS", [*KINDS, Angle])
    degrees = np.random.default_rng(0).uniform(0, 360, (20, 4, 1))
    sets = Sets.from_list(degrees, columns=(Column("wind", meaning="angle"),))
    view = Preprocessing.fit(sets).view(sets)
    found = view.statistics[:, view.names.index(Name("mean of angle 2 of wind", ("wind",)))]
    assert np.corrcoef(found, np.cos(np.radians(degrees)).mean((1, 2)))[0, 1] > 1 - 1e-6


def test_too_few_names_are_an_error():
    with pytest.raises(AssertionError, match="2 names for 3 columns"):
        list(named(np.zeros((1, 3)), "{}", labels("ab")).names)


def test_names_keep_no_view_alive():
    sets = read_sets(TABLES[""], **ROLES)
    gc.disable()
    try:
        view = Preprocessing.fit(sets).view(sets)
        assert view.statistics.size
        table = weakref.ref(view.main)
        del view
        assert table() is None
    finally:
        gc.enable()
