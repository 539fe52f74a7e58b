"""Cutoffs, against a plain filter of the rows."""

import dataclasses
import datetime as dt
import pickle
import tracemalloc

import numpy as np
import polars as pl
import pytest

from setwise._build.align import align_columns
from setwise._build.identity import frame_like, identity_columns
from setwise._build.write import write_predictions
from setwise._reading.read import read_sets
from setwise._sets import Column, Sets
from setwise.errors import InputError, SetwiseWarning

ROLES = {"time": "day,seen", "cutoff": "at", "weight": "w", "target": "y"}


def days(numbers):
    return pl.Series(numbers).cast(pl.Date)


def shop(seed):
    rng = np.random.default_rng(seed)
    log = {"set_id": rng.integers(12, size=150), "day": days(rng.integers(20, size=150)), "x": rng.normal(size=150)}
    visits = {"set_id": rng.integers(3, 14, size=60), "seen": days(rng.integers(20, size=60)), "z": rng.normal(size=60)}
    targets = pl.DataFrame({"set_id": rng.integers(1, 13, size=40), "at": days(rng.integers(22, size=40))})
    targets = targets.unique(maintain_order=True)
    people = pl.DataFrame({"set_id": rng.permutation(15), "age": rng.normal(size=15)})
    tables = {"visits": pl.DataFrame(visits), "people": people}
    return pl.DataFrame(log | {"w": rng.random(150)}), tables, targets.with_columns(y=rng.normal(size=len(targets)))


@pytest.fixture
def sets():
    log, tables, targets = shop(0)
    return read_sets(log, tables=tables, targets=targets, **ROLES)


@pytest.mark.parametrize("seed", range(4))
def test_a_set_has_exactly_the_rows_before_its_cutoff(seed, tmp_path, stream, assert_same):
    log, tables, targets = shop(seed)
    sets = read_sets(log, tables=tables, targets=targets, **ROLES)
    assert sets.target.tolist() == targets["y"].to_list()
    for index, (name, at, _) in enumerate(targets.rows()):
        assert (sets.ids[index], sets.cutoffs[index]) == (str(name), (at - dt.date(1970, 1, 1)).days * 86400)
        for found, frame, time, column in (
            (sets[[index]], log, "day", "x"),
            (sets[[index]].tables["visits"], tables["visits"], "seen", "z"),
        ):
            own = frame.with_row_index().filter(pl.col(time) < at, set_id=name).sort(time, "index")
            assert (found.values[:, 1].tolist(), found.row_numbers.tolist()) == (list(own[column]), list(own["index"]))
        assert sets.tables["people"][index].tolist() == [[tables["people"].filter(set_id=name)["age"].item()]]
    np.testing.assert_array_equal(sets.weights, log["w"].to_numpy()[sets.row_numbers])
    for name, frame in {"log": log, "targets": targets, **tables}.items():
        frame.write_parquet(tmp_path / name)
    paths = [tmp_path / name for name in tables]
    assert_same(stream(tmp_path / "log", tables=paths, targets=tmp_path / "targets", **ROLES), sets)


def test_shared_rows_behave_as_plain_sets(sets, assert_same):
    plain = dataclasses.replace(sets)
    assert type(plain) is Sets
    for key in (slice(None), [3, 3, 0], sets.sizes > 5, []):
        assert_same(sets[key], plain[key])
        assert_same(pickle.loads(pickle.dumps(sets[key])), plain[key])
        swapped = (Column("x"), Column("day", "date"))
        assert_same(align_columns(sets[key], swapped), align_columns(plain[key], swapped))
    assert_same(sets._with(values=plain.values * 2), plain._with(values=plain.values * 2))
    with pytest.raises(InputError, match="one entry for each"):
        sets._with(target=[1])


def test_memory_does_not_multiply_by_the_cutoffs():
    log = pl.DataFrame({"set_id": 0, "t": np.arange(50_000.0), "x": 1.5})
    targets = pl.DataFrame({"set_id": 0, "at": np.arange(49_000, 50_000), "y": np.arange(1000) % 2})
    tracemalloc.start()
    sets = read_sets(log, targets=targets, time="t", cutoff="at")
    sets = pickle.loads(pickle.dumps(align_columns(sets[::-1]._with(target=None), sets.columns[::-1])))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sets.sizes.tolist() == list(range(49_999, 48_999, -1))
    assert peak < 16 * sets.offsets[-1] / 5


def test_a_model_with_cutoffs_needs_one(sets, tmp_path):
    log, tables, targets = shop(0)
    with pytest.raises(InputError, match="fitted with cutoffs.*--cutoff.*'at'"):
        read_sets(log, tables=tables, like=sets)
    for moment in ("1970-01-11", "11 Jan 1970", dt.date(1970, 1, 11), np.datetime64("1970-01-11")):
        now = read_sets(log, tables=tables, like=sets, cutoff=moment)
        assert (len(now), len(now.values), now.roles.cutoff) == (15, (log["day"].dt.day() < 11).sum(), "at")
    write_predictions(tmp_path / "out.csv", identity_columns(now))
    assert (tmp_path / "out.csv").read_text().startswith(f"set_id,at\n{log['set_id'][0]},1970-01-11\n")
    again = read_sets(log, tables=tables, like=sets, targets=targets.drop("y"))
    assert (again.target, again.sizes.tolist()) == (None, sets.sizes.tolist())


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.DataFrame.to_pandas])
def test_predictions_merge_back(sets, convert):
    log, _, targets = shop(0)
    log, targets = convert(log), convert(targets)
    frame = frame_like(log, sets, {"prediction": sets.target}, targets=targets)
    assert type(frame) is type(log)
    merged = (targets.merge if hasattr(frame, "iloc") else targets.join)(frame, on=["set_id", "at"])
    assert list(merged["prediction"]) == list(merged["y"]) == sets.target.tolist()


def test_the_targets_as_a_table_give_each_cutoff_its_own_row():
    log = pl.DataFrame({"set_id": "a", "t": [1, 2, 3]})
    targets = pl.DataFrame({"set_id": "a", "at": [3, 2], "balance": [30.5, 20.5], "y": [0, 1]})
    options = {"targets": targets, "time": "t", "cutoff": "at", "target": "y"}
    with pytest.warns(SetwiseWarning, match="Not used.*'balance'.*--table"):
        read_sets(log, **options)
    sets = read_sets(log, tables={"state": targets}, **options)
    for each in (sets, read_sets(log, tables={"state": targets}, targets=targets, like=sets)):
        assert [rows.tolist() for rows in each.tables["state"]] == [[[30.5]], [[20.5]]]


def test_what_a_cutoff_cannot_cover_is_said():
    log = pl.DataFrame({"set_id": "a", "day": days([1, None]), "t": [1, 2]})
    with pytest.warns(SetwiseWarning, match="1 rows .* have no 'day'"):
        assert read_sets(log, time="day", cutoff="2024-01-01").sizes.tolist() == [1]
    for options, message in (
        ({"cutoff": 2}, "--time"),
        ({"cutoff": "soon", "time": "day"}, "neither a column of --targets nor a date"),
        ({"cutoff": "2024-01-01", "time": "t"}, "nor a number"),
        ({"cutoff": "01/02/2024", "time": "day"}, "--date-format"),
        ({"time": "day,t"}, "takes one column"),
    ):
        with pytest.raises(InputError, match=message):
            read_sets(log, **options)


def test_a_main_table_of_snapshots_hides_the_other_cutoffs():
    state = pl.DataFrame({"set_id": ["a", "a", "b"], "at": [3, 2, 2], "balance": [30.5, 20.5, 7.5]})
    targets, tables = (
        state.select("set_id", "at", y=pl.Series([0, 1, 0])),
        {"log": pl.DataFrame({"set_id": "a", "t": 1})},
    )
    sets = read_sets(state, targets=targets, tables=tables, time="t", cutoff="at")
    for each in (sets, read_sets(state, targets=targets, tables=tables, like=sets)):
        assert [rows.tolist() for rows in each] == [[[30.5]], [[20.5]], [[7.5]]]
    assert read_sets(state, tables=tables, like=sets, cutoff=2).values.tolist() == [[20.5], [7.5]]
    with pytest.raises(InputError, match="No cutoff sees any row.*'at' must be equal to"):
        read_sets(state, tables=tables, like=sets, cutoff=9)


def test_a_log_that_is_repeated_for_each_cutoff():
    log = pl.DataFrame({"set_id": "a", "at": [2, 3, 3], "t": [1, 1, 2]})
    options = {"targets": pl.DataFrame({"set_id": "a", "at": [2, 3], "y": [0, 1]}), "time": "t", "cutoff": "at"}
    with pytest.warns(SetwiseWarning, match="'at'.*add it to --set"):
        read_sets(log, **options)
    sets = read_sets(log, set="set_id,at", **options)
    assert sets.sizes.tolist() == [1, 2]
    with pytest.raises(InputError, match="one moment cannot apply"):
        read_sets(log, like=sets, cutoff=5)


def test_a_row_at_the_cutoff_is_absent_in_single_precision():
    times = np.arange(1, 50) / 10
    log = pl.DataFrame({"set_id": "a", "t": times.astype(np.float32)})
    sets = read_sets(
        log, targets=pl.DataFrame({"set_id": "a", "at": times, "y": np.arange(49) % 2}), time="t", cutoff="at"
    )
    assert sets.sizes.tolist() == list(range(49))


@pytest.mark.parametrize("typed", [False, True])
def test_a_zone_on_one_side_of_a_cutoff_is_said(typed):
    moments = pl.Series(["2024-01-31T23:00:00+09:00", "2024-02-01T05:00:00+09:00"])
    log = pl.DataFrame({"set_id": "a", "t": moments.str.to_datetime(time_zone="Asia/Tokyo") if typed else moments})
    assert read_sets(log, time="t", cutoff="2024-02-01 00:00 JST").sizes.tolist() == [1]
    with pytest.warns(SetwiseWarning, match="only one has a zone"):
        assert read_sets(log, time="t", cutoff="2024-02-01").sizes.tolist() == [1]
    with pytest.warns(SetwiseWarning, match="only one has a zone"):
        read_sets(log.with_columns(t=days([1, 2])), time="t", cutoff="2024-02-01 00:00 JST")


def test_a_future_that_may_be_seen_is_said():
    log = pl.DataFrame({"set_id": "a", "t": [1, 2], "amount": [5, 6]})
    targets = pl.DataFrame({"set_id": "a", "t": 2, "amount": 9})
    with pytest.raises(InputError, match="Pass --cutoff 't'"):
        read_sets(log, time="t", targets=targets, target="amount")
    with pytest.warns(SetwiseWarning, match="'amount' of Table 'more' .* no feature"):
        read_sets(log, time="t", targets=targets, target="amount", cutoff="t", tables={"more": log})
    with pytest.raises(InputError, match="No cutoff sees any row"):
        read_sets(log, time="t", cutoff=1)


def test_another_date_past_the_cutoff_gets_a_warning():
    log = pl.DataFrame({"set_id": [1, 1], "day": days([1, 5]), "joined": days([0, 0]), "refunded": days([4, 6])})
    with pytest.warns(SetwiseWarning, match="--keep 'refunded'") as heard:
        read_sets(log, time="day", cutoff="1970-01-04")
    assert len(heard) == 1
