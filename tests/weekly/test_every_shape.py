"""Reasons, `monitor` and `refit` on models of each shape, which have been saved and loaded."""

import numpy as np
import polars as pl
import pytest

import setwise
from setwise import SetClassifier, SetRegressor, SetSurvival
from setwise._estimators.refit import refit
from setwise._reports.monitoring import monitor
from setwise.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")
BRIEF = {"members": 1, "verbose": False, "set": "set_id"}


def table(seed):
    """Every target follows a set's ``level``, which its rows' ``x``, ``note`` and spread in space each show."""
    random = np.random.default_rng(seed)
    level = random.integers(3, size=150)
    owner = np.repeat(np.arange(150), random.integers(3, 7, 150))
    own, noise = level[owner], random.normal(size=(4, len(owner)))
    notes = np.array(["the parcel came in good time", "the parcel came a bit late", "the parcel was lost again"])[own]
    cells = {"set_id": owner, "x": own + 0.2 * noise[0], "junk": noise[1], "note": notes}
    cells |= {"u": noise[2] * 4.0**own, "v": noise[3] * 4.0**own, "class": np.array(["a", "b", "c"])[own]}
    cells |= {"high": own == 2, "low": own == 0, "amount": (level + random.normal(0, 0.2, 150))[owner]}
    cells |= {"days": random.exponential(10.0**-level)[owner], "ended": (random.random(150) < 0.8)[owner] * 1}
    return pl.DataFrame(cells)


NUMBERS = {"features": "x,junk"}
SHAPES = {
    "classes": (SetClassifier("linear", target="class", class_weight={"a": 2}, **NUMBERS, **BRIEF), "of x"),
    "labels": (SetClassifier("linear", target="high,low", **NUMBERS, **BRIEF), "of x"),
    "network": (SetRegressor("deepsets", epochs=30, target="amount", **NUMBERS, **BRIEF), "of x"),
    "text": (SetRegressor("tokens", target="amount", features="note,junk", text="note", **BRIEF), "note"),
    "positions": (SetRegressor("trees", target="amount", features="u,v,junk", positions="u,v", **BRIEF), "u, v"),
    "survival": (SetSurvival("trees", target="days", event="ended", **NUMBERS, **BRIEF), "of x"),
    "rows": (SetRegressor("linear", target="x", features="class,junk", per_element=True, **BRIEF), None),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape(shape, tmp_path):
    estimator, cause = SHAPES[shape]
    estimator.fit(table(0)).save(tmp_path / "model")
    model, later = setwise.load(tmp_path / "model"), table(1)
    if cause is None:
        with pytest.raises(InputError, match="Use explain"):
            model.predict_frame(later, reasons=1)
    else:
        unusual = later.filter(pl.col("class") != "b")
        assert model.predict_frame(unusual, reasons=2)["reason_1"].str.contains(cause).mean() > 0.8
    assert not monitor(model, later, {}).matters
    found = refit(model, later, {}, verbose=False)
    assert found.model.summary.blend == model.summary.blend
    old, new = (each.evaluate(table(2)).main_scores for each in (model, found.model))
    assert abs(new["model"].value - old["model"].value) < abs(old["constant"].value - old["model"].value) / 3
