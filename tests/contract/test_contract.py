"""What every registered learner must keep, on every kind of column and every task."""

from dataclasses import replace

import numpy as np
import onnxruntime
import polars as pl
import pytest

from setwise import SetClassifier, SetRegressor, SetSurvival, load, read_sets
from setwise._columns.kinds.crystal import Crystal
from setwise._columns.kinds.position import Position
from setwise._columns.registry import KINDS
from setwise._learners.registry import LEARNERS
from setwise._model.export.inputs import feeds
from setwise._search.portfolio import FIXED
from setwise._sets import offsets_from_sizes
from setwise._tasks.registry import TASKS
from setwise.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")

N_SETS = 80
# The estimator, its options, the target's columns, and whether they belong to rows.
POSED = {
    "classification": (SetClassifier, {}, "label", False),
    "regression": (SetRegressor, {}, "amount,other", False),
    "multilabel": (SetClassifier, {"task": "multilabel"}, "first,second", False),
    "survival": (SetSurvival, {}, "days,ended", False),
    "deviance": (SetRegressor, {"metric": "tweedie"}, "amount", False),
    "rows": (SetRegressor, {}, "own", True),
    "crystals": (SetClassifier, {}, "label", False),
    "choice": (SetClassifier, {}, "top", True),
}
NAMES = [name for name in LEARNERS if name not in ("constant", "repeat")]


def tables(target, per_element, every_kind, periodic=False):
    random = np.random.default_rng(0)
    owner, level = np.repeat(np.arange(N_SETS), random.integers(2, 7, N_SETS)), np.arange(N_SETS) % 3
    rows, value = len(owner), np.round(random.normal(2 * level[owner], 1), 2)
    answers = {
        "label": level,
        "amount": level**2 + 0.5,
        "other": -1.5 * level,
        "first": level == 0,
        "second": level > 1,
        "days": 50 - 9 * level - 4 * np.bincount(owner),
        "ended": np.arange(N_SETS) % 4 > 0,
    }
    answers = {name: column[owner] * 1 for name, column in answers.items()}
    answers |= {"own": value + level[owner], "top": pl.col("value").rank("ordinal").over("set_id").eq(1).cast(int)}
    frame = pl.DataFrame({"set_id": owner, "value": value, "count": random.integers(1, 4, rows)})
    frame = frame.with_columns(**{name: answers[name] for name in target.split(",")})
    frame = frame.with_columns(count=pl.when(top=1).then(1).otherwise("count")) if target == "top" else frame
    flags = {"target": target, "weight": "count", "per_element": per_element}
    if not every_kind:
        return read_sets(frame, **flags)
    days = np.datetime64("2023-12-20") + random.integers(0, 80, (2, rows))
    words = np.array(["red apple", "green pear", "赤いりんご", "ripe plum", "old fig"])
    frame = frame.with_columns(
        gap=np.where(random.random(rows) < 0.2, np.nan, random.lognormal(0, 2, rows)),
        **{axis: random.normal(size=rows) for axis in "xyz"},
        **dict(zip(("px", "py", "pz"), random.normal(3, 1, (3, rows)), strict=True)),
        kind=np.array(list("abcd"))[level[owner] + random.integers(2, size=rows)],
        item=random.integers(45, size=rows).astype(str),
        day=days[0],
        due=days[1],
        note=np.char.add(words[level[owner]], np.char.add(" and ", random.choice(words, rows))),
    )
    frame = frame.with_columns(e=(pl.col("px") ** 2 + pl.col("py") ** 2 + pl.col("pz") ** 2 + 1).sqrt())
    flags["momentum"] = "e,px,py,pz"
    frame = frame.with_columns(element=np.array(["Li", "O", "Fe", "Au"])[level[owner] + random.integers(2, size=rows)])
    if periodic:
        cell = {f"cell_{k}": 4.0 * (k % 4 == 0) for k in range(9)}
        frame, flags["cell"] = frame.with_columns(**cell), list(cell)
    visits = pl.DataFrame(
        {"set_id": random.integers(N_SETS, size=150), "day": days[0, :150], "stay": random.random(150)}
    )
    people = pl.DataFrame({"set_id": np.arange(5, N_SETS), "age": random.integers(20, 70, N_SETS - 5)})
    flags |= {"positions": "x,y,z", "categorical": "item", "text": "note", "time": "day"}
    return read_sets(
        frame, **flags, cutoff=None if per_element else "2024-03-05", tables={"visits": visits, "people": people}
    )


def with_rows(sets, rows, weights):
    offsets = offsets_from_sizes(np.bincount(sets.set_index[rows], minlength=len(sets)))
    return replace(sets, values=sets.values[rows], offsets=offsets, weights=weights, row_target=None, row_numbers=None)


def same(got, expected):
    np.testing.assert_allclose(got.reshape(expected.shape), expected, rtol=2e-4, atol=2e-4)


def test_the_cases_cover_every_task():
    assert set(TASKS) <= set(POSED)


# Each learner meets every kind of column with a target for sets and one for rows, and the other tasks on plain numbers.
@pytest.mark.parametrize("task", POSED)
@pytest.mark.parametrize("name", NAMES)
def test_contract(name, task, tmp_path, monkeypatch):
    estimator, options, target, per_element = POSED[task]
    every_kind = task in ("classification", "rows", "crystals") and name != "cuts"  # Its members are those of trees.
    every_kind &= task != "crystals" or name not in ("periodic", "nearest")  # They see what trees and kernel do.
    sets = tables(target, per_element, every_kind, periodic=task == "crystals")
    for baseline in {"linear", "trees"} - {name}:
        monkeypatch.setitem(LEARNERS, baseline, LEARNERS["constant"])
    chosen = {"integer": True} if name == "integer" else {"model": name}
    estimator = estimator(
        members=1, epochs=None if name in (*FIXED, "constant") else 8, threads=1, verbose=False, **chosen, **options
    )
    if name in ("measure", "integer") and per_element:
        with pytest.raises(InputError, match="not for each row"):
            estimator.fit(sets)
        return
    if name == "integer" and every_kind:  # It reads only the numbers and categories of one table.
        with pytest.raises(InputError, match="numbers and categories of one table"):
            estimator.fit(sets)
        sets, every_kind = tables(target, per_element, False), False
    model = estimator.fit(sets).model_
    absent = Position if task == "crystals" else Crystal  # Coordinates are of one of these two kinds.
    assert not every_kind or {type(kind) for kind in model._preprocessing.main.kinds} == set(KINDS) - {absent}

    def output(sets, model=model):
        return model._expected(sets, "cpu")

    base, owner, random = output(sets), sets.set_index, np.random.default_rng(1)
    scores, loss = model.evaluate(sets).scores, model._task.lower_is_better[0]
    assert scores["model"][loss].value < scores["constant"][loss].value

    shuffled = np.lexsort((random.random(len(owner)), owner))
    same(output(with_rows(sets, shuffled, sets.weights[shuffled])), base[shuffled] if per_element else base)
    alone = np.concatenate([output(sets[[index]]) for index in range(4)])
    same(alone, base[: len(alone)])
    copies = np.where(owner < 3, 0, random.integers(0, 3, len(owner)))  # The first sets become empty.
    rows = np.repeat(np.arange(len(owner)), copies)
    weighted = output(with_rows(sets, np.arange(len(owner)), copies))
    same(output(with_rows(sets, rows, None)), weighted[rows] if per_element else weighted)
    assert np.isfinite(weighted).all() and len(output(sets[:0])) == 0

    model.save(tmp_path / "model")
    assert np.array_equal(output(sets, load(tmp_path / "model")), base)
    model.export(tmp_path / "model.onnx", precision="double")
    plain = onnxruntime.SessionOptions()  # Optimising takes seconds, and export has checked the optimised graph.
    plain.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx", plain)
    same(session.run(None, feeds(sets, model._preprocessing, np.float64))[0], base)
