import hashlib
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import duckdb
import numpy as np
import polars as pl
import pytest
import sqlalchemy as sa
from databases.conftest import PASSWORD, postgres, postgres_server  # noqa: F401
from weekly.shops import SHOP, as_duckdb

from setwise._build.write_back import write_back
from setwise.errors import OutputError

ODD = 'at "risk"; DROP TABLE x; 100% :a ?'
QUOTED = '"' + ODD.replace('"', '""') + '"'


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("postgres")
    path = str(tmp_path / "out.db")
    with closing({"duckdb": duckdb, "sqlite": sqlite3}[request.param].connect(path)) as connection:
        connection.execute("CREATE TABLE other (a INTEGER)")
    return path


def ask(database, query):
    if "://" in database:
        with sa.create_engine(database, poolclass=sa.NullPool).begin() as connection:
            result = connection.exec_driver_sql(query.replace("%", "%%"))
            return [tuple(row) for row in result] if result.returns_rows else []
    with open(database, "rb") as file:
        library = sqlite3 if file.read(6) == b"SQLite" else duckdb
    with closing(library.connect(database)) as connection:
        return connection.execute(query).fetchall()


def batch(day, ids, **more):
    cutoffs = np.full(len(ids), np.datetime64(day))
    return {"id": np.array(ids), "cutoff": cutoffs, "prediction": np.array(ids) / 2} | more


def test_a_rerun_replaces_its_cutoff_and_names_and_values_stay_text(database):
    write_back(database, ODD, batch("2024-01-01", [1, 2]), "cutoff", "one")
    write_back(database, ODD, batch("2024-01-08", [1, 2, 3]), "cutoff", "one")
    write_back(database, ODD, batch("2024-01-08T00:00:00", [4], **{ODD: np.array(["'); --"])}), "cutoff", "two")
    found = ask(database, f"SELECT id, prediction, setwise_model, {QUOTED} FROM {QUOTED} ORDER BY cutoff, id")
    assert found == [(1, 0.5, "one", None), (2, 1.0, "one", None), (4, 2.0, "two", "'); --")]


def test_a_table_that_setwise_did_not_make_is_left_alone(database):
    write_back(database, "ours", batch("2024-01-01", [1]), "cutoff", "one")
    ask(database, "CREATE TABLE copied AS SELECT * FROM ours")
    with pytest.raises(OutputError, match="did not make the table 'copied'"):
        write_back(database, "copied", batch("2024-01-01", [2]), "cutoff", "two")
    with pytest.raises(OutputError, match="predictions for other sets"):
        write_back(database, "ours", {"shop": np.array([1])}, None, "two")
    assert ask(database, "SELECT id FROM copied") == ask(database, "SELECT id FROM ours") == [(1,)]


KILLED = """
import os, signal, sys, numpy as np
from setwise._build import write_back as module
begin = module._begin
def begin_and_die(database, stack):
    transaction = begin(database, stack)
    insert = transaction.insert
    transaction.insert = lambda *given: (insert(*given), os.kill(os.getpid(), signal.SIGKILL))
    return transaction
module._begin = begin_and_die
module.write_back(sys.argv[1], "ours", {"id": np.arange(5), "more": np.arange(5)}, None, "two")
"""


@pytest.mark.skipif(os.name == "nt", reason="It needs SIGKILL.")
def test_a_kill_leaves_the_table_as_it_was(database):
    write_back(database, "ours", {"id": np.array([7])}, None, "one")
    assert subprocess.run([sys.executable, "-c", KILLED, database], timeout=60).returncode == -signal.SIGKILL
    assert ask(database, "SELECT * FROM ours") == [(7, "one")]


def test_predict_writes_into_the_database_that_it_read_and_no_fit_learns_from_that(cli, churn, tmp_path):
    shop = as_duckdb(SHOP, tmp_path / "shop.duckdb")
    assert "--into" in cli("predict", churn, shop, "-o", shop).err
    assert cli("predict", churn, shop, "-o", tmp_path / "none.db", "--into", "risk").status == 2
    cli("predict", churn, shop, "-o", tmp_path / "risk.csv")
    for _ in range(2):
        assert cli("predict", churn, shop, "-o", shop, "--into", "risk", "--reasons", 1).status == 0
    expected, checksum = pl.read_csv(tmp_path / "risk.csv"), hashlib.sha256(churn.read_bytes()).hexdigest()
    found = ask(shop, "SELECT customer_id, probability_True, setwise_model FROM risk ORDER BY 1")
    assert found == [(*row, checksum) for row in expected.select("customer_id", "probability_True").rows()]
    assert cli("inspect", shop, "--json").json["tables"].keys() == SHOP.keys()


def test_a_refused_password_is_not_shown(cli, baskets, postgres):  # noqa: F811
    wrong = postgres.replace(PASSWORD, "wr0ng-w0rd")
    result = cli("predict", baskets / "model", baskets / "new.csv", "-o", wrong, "--into", "risk")
    assert result.status == 2 and "Cannot write to" in result.err and "wr0ng" not in result.err + result.out
