"""A new kind of column, a new learner and a new task each take one file and one line in a registry."""

import numpy as np
import pytest
import torch
from contract.toy_kind import Angle
from contract.toy_learner import LineLearner
from contract.toy_task import Grades, GradesLoss

from setwise import SetRegressor, Sets, load
from setwise._columns import features
from setwise._columns.registry import KINDS
from setwise._learners.registry import LEARNERS
from setwise._sets import Column
from setwise._tasks import losses
from setwise._tasks.registry import TASKS
from setwise.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")


@pytest.mark.parametrize(("model", "least"), [("line", 0.999), ("deepsets", 0.9)])
def test_a_toy_kind_and_a_toy_learner_fit_store_and_export(model, least, tmp_path, monkeypatch):
    degrees = np.random.default_rng(0).uniform(0, 360, (200, 4, 1))
    sets, y = (
        Sets.from_list(degrees, columns=(Column("wind", meaning="angle"),)),
        np.cos(np.radians(degrees)).mean((1, 2)),
    )
    estimator = SetRegressor(model, members=1, epochs=3 if model == "deepsets" else None, threads=1, verbose=False)
    with pytest.raises(InputError, match="must be one of|unknown kind 'angle'"):
        estimator.fit(sets, y)
    monkeypatch.setattr(features, "KINDS", [*KINDS, Angle])
    monkeypatch.setitem(LEARNERS, "line", LineLearner())
    assert estimator.fit(sets, y).score(sets, y) > least
    estimator.save(tmp_path / "model")
    turned = Sets.from_list(degrees + 720, columns=sets.columns)
    np.testing.assert_allclose(load(tmp_path / "model").predict(turned, force=True), estimator.predict(sets), atol=1e-5)
    assert load(tmp_path / "model").export(tmp_path / "model.onnx").largest_difference < 1e-4


@pytest.mark.parametrize("model", ["linear", "trees", "forest", "kernel", "tokens", "deepsets", "integer"])
def test_every_learner_takes_a_toy_task(model, cli, tmp_path, monkeypatch):
    monkeypatch.setitem(TASKS, "grades", Grades)
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    grades = random.integers(4, size=120).repeat(3)
    rows = np.column_stack([np.arange(120).repeat(3), grades + random.normal(0, 0.2, 360), grades])
    np.savetxt("data.csv", rows, "%g", ",", header="id,x,grade", comments="")
    flags = ["--integer"] if model == "integer" else ["--model", model]
    flags += ["--epochs", 30] if model == "deepsets" else []
    flags += ["--report", "fit.html"] if model == "trees" else []
    flags += ["--set", "id", "--target", "grade", "--task", "grades", "--members", 1, "--threads", 1]
    scores = cli("fit", "data.csv", "-o", "model", *flags, "--json").json["scores"]
    assert scores["model"]["grades_off"]["value"] < scores["constant"]["grades_off"]["value"] / 2
    fitted = load("model")
    assert np.abs(fitted.predict("data.csv") - grades[::3]).mean() < 0.5
    assert np.corrcoef(fitted.explain("data.csv")["effect"], grades > 0)[0, 1] > 0.8
    fitted.export("model.onnx")
    np.testing.assert_allclose(load("model.onnx").predict("data.csv"), fitted.predict("data.csv"), atol=1e-3)
    if model == "trees":
        assert "The highest grade is 3." in (tmp_path / "fit.html").read_text()


@pytest.mark.parametrize(
    ("loss", "shape"),
    [
        (losses.Softmax(), (20,)),
        (GradesLoss(), (20,)),
        (losses.Logistic(), (20, 3)),
        (losses.Squared(), (20, 3)),
        (losses.Absolute(), (20, 3)),
        (losses.Deviance(1), (20, 3)),
        (losses.Deviance(1.5), (20, 3)),
    ],
)
def test_the_slopes_of_a_loss_are_its_gradient(loss, shape):
    random = np.random.default_rng(0)
    fitted, y = torch.tensor(random.normal(size=(20, 3)), requires_grad=True), random.integers(2, size=shape)
    loss.on_tensors(fitted, torch.tensor(y)).sum().backward()
    np.testing.assert_allclose(loss.slopes(fitted.detach().numpy(), y), fitted.grad, atol=1e-12)
