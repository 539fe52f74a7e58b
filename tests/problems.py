"""Small problems and quick fits that many tests share."""

import numpy as np
import polars as pl

from setwise import SetClassifier, SetRegressor, read_sets
from setwise._search.portfolio import FIXED
from setwise._tasks.classification import Classification
from setwise._tasks.regression import Regression
from setwise._tasks.task import WeightedTargets


def truth_of(y, weights=None, groups=None):
    """Integers are classes, and anything else is a quantity."""
    task = (Classification if y.dtype.kind == "i" else Regression).of(y, None)
    weights, groups = np.ones(len(y)) if weights is None else weights, np.arange(len(y)) if groups is None else groups
    return WeightedTargets(task, task.encode(y), weights, groups)


QUICK = {"members": 1, "epochs": 3, "verbose": False}


def quick(model, **options):
    """The options of a quick fit. Only networks have epochs."""
    options = QUICK | options | {"model": model}
    return options | {"epochs": None} if model in FIXED else options


def mixed_frame(n_sets=60, seed=0):
    """A table with every kind of column, and a label, a quantity and three classes that follow from it."""
    random = np.random.default_rng(seed)
    owner = np.repeat(np.arange(n_sets), random.integers(1, 9, n_sets))
    label, rows = np.arange(n_sets) % 2, len(owner)
    mass = random.normal(3 * label[owner], 1)
    return pl.DataFrame(
        {
            "set_id": owner + 1_000_001,
            "mass": mass,
            "energy": np.where(random.random(rows) < 0.1, np.nan, random.lognormal(0, 2, rows)),
            "x": random.normal(50 * owner, 1),
            "y": random.normal(size=rows),
            "kind": random.choice(["a", "b", "c"], rows),
            "temperature": random.normal(size=n_sets)[owner],
            "count": random.integers(1, 4, rows),
            "label": np.array(["low", "high"])[label][owner],
            "total": np.bincount(owner, mass)[owner],
            "third": (np.arange(n_sets) % 3)[owner],
        }
    )


def mixed_sets(target="label", frame=None, **roles):
    frame = mixed_frame() if frame is None else frame
    others = [name for name in ("label", "total", "third") if name not in target.split(",")]
    return read_sets(frame, set="set_id", target=target, weight="count", ignore=others, **roles)


def quick_fit(sets, model="auto", **options):
    kind = SetClassifier if sets.target.dtype.kind != "f" else SetRegressor
    return kind(**quick(model, **options)).fit(sets)
