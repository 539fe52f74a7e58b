import numpy as np
import polars as pl
import pytest
from databases.made_up import CHURN, as_folder, read, small_shop

import setwise
from setwise.datasets._shop import QUESTION, shop
from setwise.errors import SetwiseWarning

SHOP = small_shop()


def test_the_screen_finds_the_planted_reason_three_links_away_and_drops_a_useless_table():
    tables, random = shop(1500), np.random.default_rng(0)
    noise = tables["orders"].select("ordered_at").with_columns(region_id=random.integers(4, size=len(tables["orders"])))
    customers = tables["customers"].with_columns(region_id=random.integers(4, size=1500))
    more = {"customers": customers, "regions": pl.DataFrame({"region_id": range(4)}), "weather": noise}
    sets = read(tables | more, **CHURN, eligible="SELECT max(ordered_at) > cutoff - INTERVAL 30 DAY FROM orders")
    assert "share of items of orders with product_id.category = shoes among the latest" in [
        c.name for c in sets.columns
    ]
    assert "weather" not in {step.end for block in sets.schema.nesting.blocks for step in block.path}
    assert sets.schema.left_out.keys() == {"customers.last_seen", "customers.total_orders"}


def test_from_the_example_to_labels_intervals_effects_and_an_export(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    assert "--entity customers" in cli("example", "shop", "-o", "shop.duckdb", "--sets", 150).out
    assert "customer_id -> customers" in cli("inspect", "shop.duckdb", "--report", "schema.html").out
    assert "data:image/png" in (tmp_path / "schema.html").read_text()
    question = [word.replace(" = 0", "") for word in QUESTION]
    n_sets = cli("labels", "shop.duckdb", *question, "-o", "labels.csv", "--json").json["sets"]
    fitted = cli("fit", "shop.duckdb", *question, "--model", "linear", "--budget", 3, "-o", "model", "--json")
    assert fitted.json["task"] == "regression" and f"Read {n_sets:,} sets at" in fitted.err
    assert "customers.last_seen" in fitted.json["left_out"]
    cli("predict", "model", "shop.duckdb", "--interval", 0.9, "-o", "now.csv")
    assert pl.read_csv("now.csv").columns == ["customer_id", "cutoff", "prediction", "lower", "upper"]
    scores = cli("evaluate", "model", "shop.duckdb", "--json").json
    assert cli("evaluate", "model", "shop.duckdb", "--targets", "labels.csv", "--json").json == scores
    last = scores["cutoffs"][-1]
    alone = cli("evaluate", "model", "shop.duckdb", "--cutoffs", last["cutoff"], "--json").json
    assert (alone["sets"], alone["scores"]["model"]["rmse"]["value"]) == (last["sets"], last["value"])
    assert cli("explain", "model", "shop.duckdb", "--only", 3, "-o", "why.csv", "--json").json["sets"] == 1
    assert cli("export", "model", "-o", "model.onnx").status == 0
    cli("predict", "model.onnx", "shop.duckdb", "-o", "graph.csv")
    np.testing.assert_allclose(pl.read_csv("graph.csv")["prediction"], pl.read_csv("now.csv")["prediction"], atol=1e-4)


def test_a_folder_of_tables_is_inspected_as_a_database(tmp_path, cli):
    assert cli("inspect", as_folder(SHOP, tmp_path / "shop", "csv"), "--json").json["tables"].keys() == SHOP.keys()


def test_an_estimator_resumes_and_its_predictions_merge_back(tmp_path):
    frames = {name: table.to_pandas() for name, table in SHOP.items()}
    settings = CHURN | {"model": "trees", "budget": 2, "verbose": False}
    with pytest.warns(SetwiseWarning, match="time limit"):
        setwise.SetClassifier(**settings, time_limit=0).fit(frames, checkpoint=tmp_path / "state")
    assert (tmp_path / "state").exists()
    resumed = setwise.SetClassifier(**settings).fit(frames, checkpoint=tmp_path / "state")
    whole = setwise.SetClassifier(**settings).fit(frames)
    np.testing.assert_array_equal(resumed.predict_proba(frames), whole.predict_proba(frames))
    assert len(whole.predict_frame(frames).merge(frames["customers"], on="customer_id")) == 30
    assert 0.5 < whole.score(frames) <= 1
