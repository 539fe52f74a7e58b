"""Sets of other sizes, the largest accounts, counts, options that do not apply, and what a kernel machine stores."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from logs import flags, purchases, visits
from sklearn.metrics import r2_score

from setwise import SetClassifier, Sets, load
from setwise._columns.features import Resizing
from setwise._search.resizing import under
from setwise._tasks.registry import guess_task
from setwise.errors import InputError

TARGETS = {"mean": lambda x: np.sin(x).mean(), "total": lambda x: np.abs(np.sin(x)).sum()}


def drawn(count, sizes, target, seed=0):
    random = np.random.default_rng(seed)
    rows = [random.normal(random.normal(), 1, (size, 1)) for size in random.integers(*sizes, count)]
    return Sets.from_list(rows), np.array([TARGETS[target](x) for x in rows])


@pytest.mark.parametrize(
    ("model", "target", "before", "after"),
    [
        ("linear", "mean", (4, 16), (150, 250)),
        ("kernel", "mean", (4, 16), (150, 250)),
        ("linear", "mean", (10, 11), (150, 250)),
        ("trees", "mean", (60, 100), (8, 16)),
        ("trees", "total", (4, 16), (50, 400)),
        ("forest", "total", (4, 16), (50, 400)),
    ],
)
def test_sets_of_other_sizes(model, target, before, after, fit):
    new, truth = drawn(60, after, target, 1)
    assert r2_score(truth, fit(*drawn(400, before, target), model=model).predict(new)) > 0.85


@pytest.mark.parametrize("target", TARGETS)
def test_an_export_resizes_too(target, fit, tmp_path):
    model = fit(*drawn(300, (4, 16), target), model="trees").model_
    model = replace(model, _preprocessing=under(model._preprocessing, Resizing(4, 15, target == "total")))
    model.export(tmp_path / "m.onnx", precision="double")
    new = drawn(20, (0, 200), "total", 1)[0]
    np.testing.assert_allclose(load(tmp_path / "m.onnx").predict(new), model.predict(new), rtol=1e-5, atol=1e-6)


def test_an_exact_sum_with_a_constant_still_extrapolates(fit):
    sets, new = drawn(200, (4, 16), "mean")[0], drawn(20, (150, 250), "mean", 1)[0]
    model = fit(sets, [x.sum() + 5 for x in sets])
    assert model.model_._preprocessing.main.resizing is None
    assert r2_score([x.sum() + 5 for x in new], model.predict(new)) > 0.99


@pytest.mark.parametrize(("model", "metric"), [("trees", "rmse"), ("trees", "tweedie"), ("forest", "poisson")])
def test_trees_do_not_cap_the_largest_accounts(model, metric, fit):
    log, rates = purchases(customers=500, mean=15, spread=1.7)
    fitted = fit(log, model=model, metric=metric, **flags(log, horizon="60 days"))
    largest = visits(log, [540]).filter(pl.col("id").is_in(np.argsort(rates)[-4:].tolist()))
    predicted = fitted.predict(log, targets=largest.drop("target"), cutoff="cutoff")
    assert predicted.sum() == pytest.approx(np.sort(rates)[-4:].sum() / 10, rel=0.12)


@pytest.mark.parametrize("rate", [0.1, 0.4, 2, 7])
def test_counts_are_not_taken_for_classes(rate):
    counts = np.random.default_rng(0).poisson(rate, 1000)
    with pytest.raises(InputError, match="--task"):
        guess_task(counts, None, None)
    assert guess_task(counts, None, "poisson") == "regression"
    assert guess_task(np.random.default_rng(0).integers(10, size=1000), None, None) == "classification"


@pytest.mark.parametrize(
    "option", [{"width": 8}, {"epochs": 3}, {"batch_size": 8}, {"pooling": "sum"}, {"horizon": "3 days"}]
)
def test_an_option_that_does_not_apply_is_refused(option, fit):
    with pytest.raises(InputError, match=next(iter(option)).replace("_", "-")):
        fit(*drawn(30, (2, 5), "mean"), model="trees", **option)


def test_class_weights_need_classes_and_a_split_needs_no_validation(fit, cli, tmp_path):
    pl.DataFrame({"set_id": range(30), "x": np.sin(range(30)), "target": np.cos(range(30))}).write_csv(
        tmp_path / "t.csv"
    )
    assert "--class-weight" in cli("fit", tmp_path / "t.csv", "--class-weight", "balanced", "-o", tmp_path / "m").err
    (sets, y), (others, more) = (drawn(30, (2, 5), "mean", seed) for seed in (0, 1))
    with pytest.raises(InputError, match="--split"):
        SetClassifier("linear", split="random", verbose=False).fit(sets, y > 0, validation=(others, more > 0))


def test_a_kernel_machine_holds_no_training_row(fit):
    sets = Sets.from_list(np.random.default_rng(0).normal(size=(60, 4, 5)))
    model = fit(sets, np.arange(60) % 2, SetClassifier, "kernel").model_
    rows, landmarks = model._preprocessing.view(sets).main.rows, model._parts[0].members[0].embedding.landmarks
    assert len(landmarks) > 100 and np.abs(rows[:, None] - landmarks).max(2).min() > 0.02
