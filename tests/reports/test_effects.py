import json
import subprocess
import sys
from dataclasses import dataclass, replace
from itertools import combinations
from math import comb
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import setwise
from setwise import SetRegressor, Sets
from setwise._learners.learner import Member
from setwise._model.parts import Part
from setwise._search.resizing import under

pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")
STORED = Path(__file__).parents[1] / "model" / "stored"


@dataclass
class Known(Member):
    """A member that explaining has never heard of: any function of a set's values and weights."""

    function: object
    calls: int = 0

    def outputs(self, view):
        values, index, weights = view.main.cells.values, view.main.sets.index, view.main.sets.weights[:, 0]
        self.calls += len(values)
        return np.array([[self.function(values[index == k], weights[index == k])] for k in range(view.units.count)])


@pytest.fixture(scope="module")
def model_of():
    sets = list(np.random.default_rng(0).normal(size=(30, 5, 2)))
    model = SetRegressor("linear", members=1, verbose=False).fit(sets, [each.sum() for each in sets]).model_
    model = replace(model, _preprocessing=under(model._preprocessing, None))  # The member sees each set as it is.
    return lambda member: replace(model, _parts=(Part("known", 1.0, 1.0, (member,)),))


def effects(model, rows, **fields):
    return model.explain(Sets.from_list([rows], **fields))["effect"].to_numpy()


def shapley(function, rows):
    def value(chosen):
        return function(rows[list(chosen)], np.ones(len(chosen)))

    n = len(rows)
    subsets = [each for size in range(n) for each in combinations(range(n), size)]
    return [
        sum((value((*s, k)) - value(s)) / (n * comb(n - 1, len(s))) for s in subsets if k not in s) for k in range(n)
    ]


@pytest.mark.parametrize(
    "function",
    [
        lambda rows, weights: weights @ np.sin(rows[:, 0]),
        lambda rows, _: float((rows > 4).any()),
        lambda rows, _: float((rows > 4).any(0).all()),
    ],
    ids=["sum", "either row proves it", "both are needed"],
)
def test_effects_are_shapley_values_in_the_plain_cases(model_of, function):
    rows = np.array([[5, 0], [0.3, 0.1], [0, 5], [-1, 0.2], [0.5, -2]])
    assert effects(model_of(Known(function)), rows) == pytest.approx(shapley(function, rows), abs=1e-6)


@pytest.mark.parametrize("size", [300, 50_000])
def test_large_sets_cost_a_few_predictions_and_keep_their_witnesses(model_of, size):
    rows = np.random.default_rng(0).uniform(-1, 1, (size, 2))
    rows[[7, 70, 170]] = [5, 0], [0, 5], [5.01, 0]
    found = effects(model_of(member := Known(lambda rows, _: float((rows > 4).any()))), rows)
    assert found[[7, 70, 170]] == pytest.approx(1 / 3, abs=0.01) and np.abs(found).sum() == pytest.approx(1, abs=0.05)
    assert member.calls <= (13 if size < 1000 else 4) * size
    found = effects(model_of(Known(lambda rows, weights: weights @ rows[:, 1])), rows)
    assert np.corrcoef(found, rows[:, 1])[0, 1] > 0.99 and found.sum() == pytest.approx(rows[:, 1].sum())


def test_a_networks_effects_add_up_to_what_its_own_forward_pass_gives():
    """With sum pooling and a head without hidden units in use, a row's effect is what the set loses without it."""
    sets = list(np.random.default_rng(0).normal(size=(40, 6, 2)))
    fitted = SetRegressor("deepsets", pooling="sum", members=1, epochs=20, verbose=False)
    model = fitted.fit(sets, [(each**2).sum() for each in sets]).model_
    (part,) = model._parts
    state = {k: v * 0 if k.startswith("head") else v for k, v in part.members[0].state.items()}
    model = replace(model, _parts=(replace(part, members=(replace(part.members[0], state=state),)),))
    model = replace(model, _task=replace(model._task, floor=None))
    lost = model.predict(sets[:1]) - model.predict([np.delete(sets[0], k, 0) for k in range(6)])
    assert np.ptp(lost) > 0.1 and effects(model, sets[0]) == pytest.approx(lost, abs=0.05 * np.ptp(lost))


def test_a_blend_finds_the_rows_that_carry_the_label(case):
    blend, fresh = case("blend"), case.points(60, seed=1)
    found = blend.estimator.explain(fresh)
    assert len(blend.model.summary.blend) > 1 and found.columns == ["set_id", "row", "effect"]
    assert found["set_id"].equals(fresh["set_id"]) and found["row"].to_list() == list(range(len(fresh)))
    marked = ((fresh["signal"] > 4) | (fresh["kind"] == "odd")).to_numpy()
    positive, sign = (fresh["label"] == "rare").to_numpy(), 1 if blend.model.summary.positive_class == "rare" else -1
    assert roc_auc_score(marked[positive], sign * found["effect"].to_numpy()[positive]) > 0.95
    only_high = fresh.filter(has_high=1, has_odd=0)
    assert {next(iter(each)) for each in blend.estimator.leading_columns(only_high)} == {"signal"}


def test_effects_keep_the_meanings_of_sets(case):
    model = case("blend").model
    sets = setwise.read_sets(case.points(12, seed=2), like=model)
    sets = replace(sets, row_numbers=None)
    whole, rows, fields = model.explain(sets)["effect"].to_numpy(), sets[3], {"columns": sets.columns}
    own, close = whole[sets.set_index == 3], {"abs": 1e-4 * np.abs(whole).max()}
    assert effects(model, rows, **fields) == pytest.approx(own, **close)
    assert effects(model, rows[::-1], **fields) == pytest.approx(own[::-1], **close)
    weighted = effects(model, rows, weights=[[2, 0, *[1] * (len(rows) - 2)]], **fields)
    twice = effects(model, rows[[0, 0, *range(2, len(rows))]], **fields)
    assert weighted == pytest.approx([2 * twice[0], 0, *twice[2:]], **close)
    assert len(model.explain(sets[:0])) == len(effects(model, rows[:0], **fields)) == 0


def test_each_label_and_each_row_is_explained(case):
    labels, rows = case("labels"), case("rows")
    found = labels.estimator.explain(labels.data)
    assert found.columns[2:] == ["effect", "effect_has_high", "effect_has_odd"]
    assert roc_auc_score(labels.data["kind"] == "odd", found["effect_has_odd"]) > 0.95
    gaps = rows.estimator.predict(rows.data) - rows.estimator.explain(rows.data)["effect"].to_numpy()
    assert gaps == pytest.approx(rows.data["own"].mean(), rel=0.1) and np.ptp(gaps) < 1e-5


def test_importances_name_the_original_columns(case):
    signal, noise, kind = case("blend").estimator.feature_importances_
    assert signal + noise + kind == pytest.approx(1) and min(signal, kind) > 5 * noise >= 0
    assert len(case("shop").estimator.feature_importances_) == 4 + 2
    assert not hasattr(SetRegressor(), "feature_importances_")


def test_the_command_with_tables_cutoffs_dates_and_text(case, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop = case("shop")
    shop.model.save("model")
    shop.data.write_csv("log.csv")
    shop.reading["targets"].write_csv("when.csv")
    shop.reading["tables"]["customers"].write_csv("customers.csv")
    name = shop.reading["targets"]["customer"][0]
    command = ["explain", "model", "log.csv", "--table", "customers.csv", "--targets", "when.csv", "-o", "out.csv"]
    result = cli(*command, "--only", name, "--report", "why.html", "--json").json
    found = pl.read_csv("out.csv", try_parse_dates=True)
    assert found.columns == result["columns"] == ["customer", "cutoff", "table", "row", "effect"]
    assert found["table"].unique(maintain_order=True).to_list() == ["main", "customers"]
    expected = shop.data.with_row_index().join(shop.reading["targets"], on="customer")
    expected = expected.filter(pl.col("date") < pl.col("cutoff"), customer=name).sort("index", "cutoff")
    assert found.filter(table="main").select("row", "cutoff").rows() == expected.select("index", "cutoff").rows()
    assert [each["id"]["cutoff"] for each in result["leading_columns"]][:2] == ["2024-01-01", "2024-04-01"]
    page = Path("why.html").read_text()
    assert "at its time" in page and "<mark" in page and "Table customers" in page
    for more, words in [(["--only", "nobody"], "No set has the id 'nobody'"), (["--report", "log.csv"], "input")]:
        assert words in cli(*command, *more).err


def test_a_map_uses_coordinates_that_the_model_ignores(case, cli, tmp_path, monkeypatch):
    from setwise._reports import rows

    monkeypatch.chdir(tmp_path)
    drawn, draw, data = [], rows._map, case("labels").data
    monkeypatch.setattr(rows, "_map", lambda places, *more: drawn.append(places) or draw(places, *more))
    case("labels").model.save("model")
    data.write_parquet("data.parquet")
    assert cli("explain", "model", "data.parquet", "-o", "out.csv", "--only", "5", "--report", "why.html").status == 0
    assert np.array_equal(drawn[0].values, data.filter(set_id=5).select("x", "y").to_numpy())


@pytest.mark.parametrize("name", sorted(json.loads((STORED / "expected.json").read_text())))
def test_models_of_format_1_explain(name):
    model = setwise.load(STORED / name)
    found = model._explained(setwise.read_sets(STORED / "sets.csv", like=model)[:4], None, "cpu")
    assert np.isfinite(effect := found.table()["effect"]).all() and effect.any() and any(found.leading_columns())
    assert np.isfinite(model.transform(found.sets)).all()
    if model.task == "regression":
        with pytest.raises(setwise.errors.InputError, match="Refit"):
            model.predict_table(found.sets, interval=0.9)


def test_explaining_without_a_network_imports_no_torch_and_no_scikit_learn(case, tmp_path):
    case("labels").model.save(tmp_path / "model")
    case("labels").data.write_parquet(tmp_path / "data.parquet")
    script = (
        "import sys, setwise; model = setwise.load('model'); model.leading_columns('data.parquet')\n"
        "model.predict_table('data.parquet', embeddings=True); print({'torch', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "set()\n"


def test_rows_of_a_further_table_push_the_predictions_for_elements(tmp_path):
    random = np.random.default_rng(0)
    owner, level = np.repeat(np.arange(40), 4), random.normal(size=40)
    rows = pl.DataFrame({"set_id": owner, "a": random.normal(size=160)}).with_columns(target=pl.col("a") + level[owner])
    tables = {"about": pl.DataFrame({"set_id": range(40), "level": level})}
    fitted = SetRegressor("linear", per_element=True, tables=tables, members=1, verbose=False).fit(rows)
    assert np.corrcoef(fitted.explain(rows).filter(table="about")["effect"], level)[0, 1] > 0.8
    assert fitted.feature_importances_.min() > 0.2


def test_rows_of_files_keep_their_order_and_count_from_zero(model_of, tmp_path):
    for name, size in {"a": 3, "b": 2}.items():
        np.save(tmp_path / f"{name}.npy", np.arange(2.0 * size).reshape(size, 2))
    found = model_of(Known(lambda rows, weights: weights @ rows[:, 0])).explain(setwise.read_sets(tmp_path))
    assert found.select("set_id", "row").rows() == [("a", 0), ("a", 1), ("a", 2), ("b", 0), ("b", 1)]
    assert found["effect"].to_numpy() == pytest.approx([0, 2, 4, 0, 2])
