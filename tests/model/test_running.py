"""Running statistics against their definition, which gathers each set's rows."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from logs import at, flags, purchases

from setwise import SetRegressor, load, read_sets
from setwise._columns import histories, running
from setwise._columns.kind import Cells
from setwise._columns.preprocessing import Preprocessing
from setwise._search.ledger import Checkpoint, fingerprint
from setwise._training import samples
from setwise._training.setup import make_problem
from setwise._training.source import Source

CUTOFFS = (-5, 20, 21, 150, 300, 301, 450, 700)


def awkward_sets(seed, weighted):
    """Ties in time, missing cells, heavy tails, many categories, text, further tables, and ids without rows."""
    random = np.random.default_rng(seed)

    def with_gaps(cells):
        return pl.Series(cells).scatter(np.flatnonzero(random.random(len(cells)) < 0.2), None)

    def events(count):
        days = random.integers(300, size=count) ** 2 // 150
        return {"id": random.integers(25, size=count) ** 2 // 20, "day": [at(int(day)) for day in days]}

    log = pl.DataFrame(events(500)).with_columns(
        amount=with_gaps(random.lognormal(0, 2, 500)),
        items=random.integers(3, size=500) * 1.0,
        shop=with_gaps(random.integers(40, size=500).astype(str)),
        ordered=with_gaps([at(-int(day)) for day in random.lognormal(2, 1.5, 500)]),
        note=pl.Series([" ".join(random.choice(["late", "fine", "broken", "cheap"], 3)) for _ in range(500)]),
    )
    calls = pl.DataFrame(events(60) | {"minutes": random.random(60)})
    people = pl.DataFrame({"id": range(32), "age": random.random(32), "plan": random.choice(["a", "b"], 32)})
    asked = people.select("id").join(pl.DataFrame({"cutoff": list(map(at, CUTOFFS))}), how="cross")
    asked = asked.with_columns(target=random.random(len(asked))).sample(fraction=0.9, shuffle=True, seed=seed)
    more = {"categorical": "shop", "text": "note", "tables": {"calls": calls, "people": people}}
    if weighted:
        log, more = log.with_columns(w=random.choice([0, 0.3, 1, 7], 500)), more | {"weight": "w"}
    return read_sets(log, set="id", time="day", targets=asked, cutoff="cutoff", **more)


@pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")
@pytest.mark.parametrize("weighted", [False, True])
def test_running_statistics_are_those_of_the_view(weighted, monkeypatch):
    sets = awkward_sets(int(weighted), weighted)
    fitted = Preprocessing.fit(sets, running=True)
    assert fitted.main.running
    monkeypatch.setattr(histories, "_CHUNK_ROWS", 400)
    source = Source(sets, fitted)
    source.threads = 2
    for chosen in (np.arange(len(sets)), np.arange(len(sets))[::-7], np.flatnonzero(sets.sizes == 0)[:2]):
        expected = fitted.view(sets[chosen]).statistics
        np.testing.assert_allclose(source.statistics(chosen), expected, rtol=1e-6, atol=1e-8)

    cells = Cells.of(sets)
    np.testing.assert_array_equal(source.sizes, np.bincount(cells.sets.index, minlength=len(sets)))
    np.testing.assert_allclose(source.masses, cells.sets.size[:, 0])
    np.testing.assert_array_equal(samples.last_times(sets)[:, :1], cells.sets.extreme(cells.time, "max"))


def test_sets_made_by_hand_need_not_be_in_order_of_time():
    log = purchases(customers=20)[0]
    sets = read_sets(log, **flags(log))
    backwards = replace(sets, values=sets.values[np.lexsort((-np.arange(sets.offsets[-1]), sets.set_index))])
    fitted, everything = Preprocessing.fit(sets, running=True), np.arange(len(sets))
    np.testing.assert_allclose(Source(backwards, fitted).statistics(everything), fitted.view(sets).statistics, 1e-6)


def test_a_pass_visits_each_stored_row_once_however_long_the_histories(monkeypatch):
    log = purchases(customers=3, mean=400)[0]
    asked = log.select("id").unique().join(pl.DataFrame({"cutoff": list(map(at, range(1, 600, 5)))}), how="cross")
    sets = read_sets(log, **flags(log, targets=asked.with_columns(target=pl.int_range(pl.len()) % 7)))
    monkeypatch.setattr(histories, "_CHUNK_ROWS", 100)
    parts = list(histories.history_chunks([sets], np.arange(len(sets))))
    assert sorted(np.concatenate(parts)) == list(range(len(sets))) and len(parts) >= 3
    seen = log.filter(pl.col("day") < at(596))
    assert sum(histories.Histories(sets[part]).whole.offsets[-1] for part in parts) == len(seen)


def test_a_model_of_a_large_log_is_stored_and_exported_with_its_fewer_statistics(monkeypatch, tmp_path):
    log = purchases(customers=60, spread=1)[0]
    monkeypatch.setattr(running, "LEAST_ROWS", 0)
    model = SetRegressor("trees", members=1, verbose=False, horizon="60 days", **flags(log)).fit(log).model_
    model.save(tmp_path / "model")
    stored, sets = load(tmp_path / "model"), read_sets(log, **flags(log))
    assert not any("percentile" in name.text for name in stored._preprocessing.view(sets[:0]).names)
    np.testing.assert_array_equal(stored.predict(sets), model.predict(sets))
    stored.export(tmp_path / "model.onnx", precision="double")
    np.testing.assert_allclose(load(tmp_path / "model.onnx").predict(sets), model.predict(sets), 1e-4)


def test_a_checkpoint_knows_its_log_with_running_statistics_or_without(monkeypatch):
    log = purchases(customers=40)[0]

    def problem_of(log):
        return make_problem(read_sets(log, **flags(log)), None, "regression", 0)

    plain = problem_of(log)
    monkeypatch.setattr(running, "LEAST_ROWS", 0)
    same, other = problem_of(log), problem_of(log.with_columns(amount=pl.col("amount").reverse()))
    assert same.preprocessing.main.running and not plain.preprocessing.main.running
    for fitted in (plain.preprocessing, same.preprocessing):
        checkpoint = Checkpoint(fingerprint(plain, preprocessing=fitted), None, None, fitted)
        assert checkpoint.matched(same) and not checkpoint.matched(other)
