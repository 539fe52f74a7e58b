"""An MLflow model answers as `predict` does, in this process and from MLflow's own server."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import logs
import numpy as np
import pandas as pd
import polars as pl
import pytest

from setwise import SetClassifier, SetRegressor
from setwise._serving.write import write_mlflow
from setwise.errors import OutputError

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
pytestmark = pytest.mark.filterwarnings("ignore")
LOG = logs.purchases(customers=60, spread=0.7)[0]
PEOPLE = pl.DataFrame({"id": range(60), "region": ["north", "south", "east"] * 20})
QUICK = {"model": "linear", "members": 1, "verbose": False}


def records(frame):
    return json.loads(frame.write_json())


def loaded(model, folder):
    from mlflow import pyfunc

    write_mlflow(model, folder)
    path = list(sys.path)
    try:
        return pyfunc.load_model(str(folder))
    finally:
        sys.path[:] = path


def test_a_model_of_one_table_takes_its_rows(tmp_path):
    rows = LOG.drop("day").with_columns(target=pl.max("amount").over("id") > 40)
    model = SetClassifier(**QUICK, set="id").fit(rows).model_
    served, request = loaded(model, tmp_path / "m"), pd.DataFrame(records(rows))
    pd.testing.assert_frame_equal(served.predict(request), model.predict_frame(request))
    assert served.metadata.get_input_schema().input_names() == ["id", "amount"]
    needed = (tmp_path / "m" / "requirements.txt").read_text()
    assert f"polars=={pl.__version__}" in needed and "torch" not in needed and "setwise" not in needed
    with pytest.raises(OutputError, match="exists already"):
        write_mlflow(model, tmp_path / "m")


def test_a_model_of_a_database_takes_a_record_of_tables(tmp_path):
    tables = {"people": PEOPLE, "orders": LOG.rename({"id": "person"})}
    question = {"entity": "people", "outcome": "SELECT count(*) FROM orders", "horizon": "90 days"}
    model = SetRegressor(**QUICK, **question, link="orders.person=people").fit(tables).model_
    request = pd.DataFrame([{name: records(table) for name, table in tables.items()}])
    answer = loaded(model, tmp_path / "m").predict(request, params={"cutoff": "2023-06-01"})
    np.testing.assert_allclose(answer["prediction"], model.predict(tables, cutoff="2023-06-01"), rtol=1e-6)


def post(port, body):
    request = urllib.request.Request(f"http://127.0.0.1:{port}/invocations", body, {"Content-Type": "application/json"})
    return json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60))


def test_the_server_gives_the_predictions_of_predict(cli, tmp_path):
    estimator = SetRegressor(**QUICK, **logs.flags(LOG, tables={"people": PEOPLE})).fit(LOG)
    estimator.save(tmp_path / "model")
    folder = tmp_path / "served"
    assert cli("export", tmp_path / "model", "-o", folder, "--mlflow").status == 0
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "models",
        "serve",
        "-m",
        folder,
        "-p",
        str(port),
        "--env-manager",
        "local",
    ]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    server = subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"PATH": path}, start_new_session=True)
    try:
        example, deadline = None, time.monotonic() + 120
        while example is None and server.poll() is None and time.monotonic() < deadline:
            try:
                example = post(port, (folder / "serving_input_example.json").read_bytes())
            except urllib.error.HTTPError:
                raise
            except OSError:
                time.sleep(0.2)
        assert len(example["predictions"]) == 1
        body = {"dataframe_records": [{"rows": records(LOG), "people": records(PEOPLE)}]}
        answer = post(port, json.dumps(body | {"params": {"cutoff": "2023-08-01", "interval": 0.8}}).encode())
        expected = estimator.predict_frame(LOG, cutoff="2023-08-01", interval=0.8)
        for name in ("id", "prediction", "upper"):
            np.testing.assert_allclose([row[name] for row in answer["predictions"]], expected[name])
        with pytest.raises(urllib.error.HTTPError) as refusal:
            post(port, json.dumps(body | {"params": {"cutoff": "2024-06-01"}}).encode())
        assert refusal.value.code == 400 and b"no row in the last" in refusal.value.read()
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
