"""The meanings that every fitted model keeps, and the faults that users of other libraries report."""

import functools
import subprocess
import sys
import warnings
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from devices import DEVICES
from problems import mixed_frame, mixed_sets, quick_fit

from setwise import Sets, load, read_sets
from setwise._columns import histories
from setwise._learners.networks import architecture
from setwise._sets import offsets_from_sizes
from setwise.errors import InputError, LimitError, SetwiseWarning

MODELS = ["auto", "deepsets", "pairwise", "distances", "attention", "measure", "linear", "trees"]
pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")


@functools.cache
def fitted(name, target="label"):
    sets = mixed_sets(target, positions="x,y" if name == "distances" else None)
    return quick_fit(sets, "pairwise" if name == "distances" else name).model_, sets


def output(model, sets, **options):
    return model.predict_proba(sets, **options) if len(model.classes_) else model.predict(sets, **options)


def with_rows(sets, rows, owners, weights):
    offsets = offsets_from_sizes(np.bincount(owners, minlength=len(sets)))
    return replace(sets, values=sets.values[rows], offsets=offsets, weights=weights)


def same(a, b):
    np.testing.assert_allclose(a, b, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("target", ["label", "total"])
@pytest.mark.parametrize("name", MODELS)
def test_a_prediction_depends_on_the_multiset_alone(name, target, monkeypatch):
    model, sets = fitted(name, target)
    random, base, owner = np.random.default_rng(0), output(model, sets), sets.set_index
    assert np.ptp(base) > 0.1
    shuffled = np.lexsort((random.random(len(owner)), owner))
    same(output(model, with_rows(sets, shuffled, owner, sets.weights[shuffled])), base)
    same(np.concatenate([output(model, sets[[index]]) for index in range(6)]), base[:6])
    copies = random.integers(0, 3, len(owner))
    rows = np.repeat(np.arange(len(owner)), copies)
    same(output(model, with_rows(sets, rows, owner[rows], None)), output(model, replace(sets, weights=copies)))
    monkeypatch.setattr(histories, "_CHUNK_ROWS", 40)
    same(output(model, sets), base)


@pytest.mark.parametrize("name", MODELS)
def test_empty_sets_and_sizes_2_and_1000_together(name):
    model, sets = fitted(name)
    large = sets.values[np.random.default_rng(0).integers(0, len(sets.values), 1000)]
    parts = [sets.values[:2], [], large, []]
    together = output(model, Sets.from_list(parts, columns=sets.columns))
    assert np.isfinite(together).all()
    same(np.concatenate([output(model, Sets.from_list([part], columns=sets.columns)) for part in parts]), together)
    assert output(model, sets[:0]).shape == (0, 2)


@pytest.mark.parametrize("name", ["auto", "attention", "linear"])
def test_with_positions_no_model_sees_a_rigid_motion(name):
    sets = mixed_sets("total", positions="x,y")
    model, values = quick_fit(sets, name), sets.values.copy()
    values[:, 2:4] = values[:, 2:4] @ np.array([[0.6, -0.8], [0.8, 0.6]]) + [1e6, -3]
    same(model.predict(replace(sets, values=values)), model.predict(sets))


def test_interleaved_rows_close_ids_and_reordered_columns():
    model, sets = fitted("auto")
    frame = mixed_frame().sample(fraction=1, shuffle=True, seed=1)
    table = model.predict_table(read_sets(frame.select(frame.columns[::-1]), like=model))
    assert table["set_id"].tolist() == frame["set_id"].unique(maintain_order=True).to_list()
    assert {1000001, 1000002} <= set(table["set_id"])
    same(table["probability_high"][np.argsort(table["set_id"])], output(model, sets)[:, 0])
    same(output(model, mixed_sets(frame=mixed_frame().select(frame.columns[::-1]))), output(model, sets))


def test_a_missing_column_is_named():
    with pytest.raises(InputError, match="mass"):
        read_sets(mixed_frame().drop("mass"), like=fitted("linear")[0])
    with pytest.raises(InputError, match="mass"):
        fitted("linear")[0].predict(mixed_sets(frame=mixed_frame().drop("mass")))


def test_one_nan_neither_poisons_training_nor_becomes_zero():
    sets = mixed_sets()
    values = sets.values.copy()
    values[5, 0] = np.nan
    model = quick_fit(replace(sets, values=values), "deepsets", epochs=20)
    assert model.score(replace(sets, values=values), sets.target) > 0.9
    results = []
    for value in (np.nan, 0, np.nanmean(values[:, 0])):
        values[5, 0] = value
        results.append(np.log(model.predict_proba(replace(sets, values=values))[sets.set_index[5]]))
    assert min(np.abs(results[0] - other).max() for other in results[1:]) > 1e-4


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"mass": pl.lit(None, pl.Float64)}, "In 'mass', 1 cell is missing"),
        ({"kind": pl.lit("new")}, "In 'kind', 1 cell is of a category that training did not see"),
        ({"mass": pl.lit(1e30)}, "far outside the range"),
        ({"count": pl.lit(500)}, "far outside the sizes"),
    ],
)
def test_what_training_never_saw_is_predicted_with_a_warning(change, words):
    model, sets = fitted("auto")
    row = pl.int_range(pl.len()) == 3
    frame = mixed_frame().with_columns(**{k: pl.when(row).then(v).otherwise(pl.col(k)) for k, v in change.items()})
    with pytest.warns(SetwiseWarning, match=words):
        changed = output(model, read_sets(frame, like=model))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        base = output(model, sets)
    others = np.arange(len(sets)) != sets.set_index[3]
    assert np.isfinite(changed).all()
    same(changed[others], base[others])


def test_infinity_and_too_many_pairs_are_refused(monkeypatch):
    model, sets = fitted("attention")
    values = sets.values.copy()
    values[0, 0] = np.inf
    with pytest.raises(InputError, match="'mass' holds inf in set '1000001'"):
        model.predict(replace(sets, values=values))
    monkeypatch.setattr(architecture, "LARGEST_QUADRATIC", 5)
    for call in (lambda: model.predict(sets), lambda: quick_fit(sets, "attention")):
        with pytest.raises(LimitError, match="every pair"):
            call()


@pytest.mark.parametrize("name", MODELS)
def test_save_and_load_change_nothing(name, tmp_path):
    model, sets = fitted(name)
    model.save(tmp_path / "a")
    again = load(tmp_path / "a")
    again.save(tmp_path / "b")
    assert np.array_equal(output(again, sets), output(model, sets))
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_new_process_predicts_the_same_without_torch_or_numba(tmp_path):
    model, sets = fitted("auto")
    model.save(tmp_path / "model")
    mixed_frame().write_parquet(tmp_path / "data.parquet")
    script = (
        "import sys, numpy, setwise; model = setwise.load('model');"
        "numpy.save('out', model.predict_proba(setwise.read_sets('data.parquet', like=model)));"
        "assert not {'sklearn', 'torch', 'numba', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert np.array_equal(np.load(tmp_path / "out.npy"), output(model, sets))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", MODELS[:-2])
def test_each_device_fits_and_predicts_what_the_cpu_does(name, device):
    reference, sets = fitted(name, "total")
    same(reference.predict(sets, device=device), reference.predict(sets))
    model = quick_fit(sets, "pairwise" if name == "distances" else name, device=device)
    np.testing.assert_allclose(model.predict(sets), reference.predict(sets), atol=0.02 * sets.target.std())
