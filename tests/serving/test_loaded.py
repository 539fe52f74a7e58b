"""A loaded model pickles, serves several threads, and needs none of the libraries that only fitting does."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import logs
import numpy as np
import polars as pl
import pytest

from setwise import SetRegressor, load

pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")
LOG = logs.purchases(customers=60, spread=0.7)[0]
TABLES = {"people": pl.DataFrame({"id": range(60)}), "orders": LOG.rename({"id": "person"})}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loaded")
    question = {"entity": "people", "outcome": "SELECT count(*) FROM orders", "horizon": "90 days"}
    estimator = SetRegressor("deepsets", members=1, epochs=2, verbose=False, link="orders.person=people", **question)
    estimator.fit(TABLES).save(folder / "model")
    estimator.model_.export(folder / "model.onnx", precision="double")
    return folder


@pytest.mark.parametrize("name", ["model", "model.onnx"])
def test_threads_and_pickles_agree_with_one_call(name, folder):
    cutoffs = [logs.at(day) for day in range(300, 600, 50)]
    expected = [load(folder / name).predict(TABLES, cutoff=cutoff) for cutoff in cutoffs]
    model = pickle.loads(pickle.dumps(load(folder / name)))
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda cutoff: model.predict(TABLES, cutoff=cutoff), cutoffs))
    np.testing.assert_array_equal(np.concatenate(found), np.concatenate(expected))


def test_predicting_imports_nothing_that_a_served_model_lacks(folder):
    for name, table in TABLES.items():
        table.write_parquet(folder / f"{name}.parquet")
    script = (
        "import sys, setwise, setwise._serving.loader; "
        "setwise.load('model').predict_frame('.', interval=0.5)\n"
        "print({'jinja2', 'lightgbm', 'loky', 'matplotlib', 'mpmath', 'flint', 'sklearn', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True) == "set()\n"
