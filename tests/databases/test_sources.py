import os
import signal
import threading

import deltalake
import polars as pl
import pytest
import sqlalchemy as sa
import xlsxwriter
from databases.made_up import CHURN, as_duckdb, as_folder, as_sql, assert_same_sets, read, small_shop, sqlite_file

from setwise import SetClassifier
from setwise._reading.database_summary import summarise_database
from setwise._reading.read import read_within
from setwise._sources.databases import catalogue, duck, servers
from setwise._sources.table import Reading
from setwise.errors import InputError, LimitError

SHOP = small_shop()
SHUFFLED = {name: table.sample(fraction=1.0, shuffle=True, seed=1) for name, table in reversed(SHOP.items())}


def as_workbook(tables, path):
    with xlsxwriter.Workbook(path) as book:
        for name, table in tables.items():
            table.write_excel(book, name)
        book.add_worksheet("empty")
    return path


def as_delta(tables, path):
    for name, table in tables.items():
        deltalake.write_deltalake(path / name, table.head(5))
        deltalake.write_deltalake(path / name, table, mode="overwrite")
    return path


STORES = {
    "csv": lambda path: as_folder(SHUFFLED, path / "shop", "csv"),
    "pandas": lambda path: {name: table.to_pandas() for name, table in SHUFFLED.items()},
    "workbook": lambda path: as_workbook(SHUFFLED, path / "shop.xlsx"),
    "delta": lambda path: as_delta(SHUFFLED, path),
    "url": lambda path: as_sql(SHUFFLED, f"sqlite:///{path}/shop.db"),
    "engine": lambda path: sa.create_engine(as_sql(SHUFFLED, f"sqlite:///{path}/shop.db")),
}


@pytest.mark.parametrize("store", STORES)
def test_every_kind_of_source_gives_the_same_sets(store, tmp_path):
    question = CHURN | {"outcome": "SELECT bool_or(gift AND amount > 9) FROM orders"}
    assert_same_sets(read(STORES[store](tmp_path), **question), read(SHOP, **question))


WITH_A_NEW_TABLE = {
    "parquet": lambda tables, path: as_folder(tables, path / "shop"),
    "csv": lambda tables, path: as_folder(tables, path / "shop", "csv"),
    "polars": lambda tables, path: tables,
    "pandas": lambda tables, path: {name: table.to_pandas() for name, table in tables.items()},
    "workbook": lambda tables, path: as_workbook(tables, path / "shop.xlsx"),
    "delta": as_delta,
    "duckdb": lambda tables, path: as_duckdb(tables, path / "shop.duckdb"),
    "url": lambda tables, path: as_sql(tables, f"sqlite:///{path}/shop.db"),
}


@pytest.mark.parametrize("store", WITH_A_NEW_TABLE)
def test_a_table_without_rows_changes_nothing(store, tmp_path):
    returns = SHOP["orders"].select("order_id", "date", refund="amount").with_row_index("return_id").clear()
    returns = returns.cast({"return_id": pl.Int64})
    sets, expected = read(WITH_A_NEW_TABLE[store](SHOP | {"returns": returns}, tmp_path), **CHURN), read(SHOP, **CHURN)
    assert sets.ids.tolist() == expected.ids.tolist() and sets.target.tolist() == expected.target.tolist()
    assert sets.columns == expected.columns


def test_a_folder_sqlite_duckdb_and_postgresql_give_one_model_which_holds_no_password(tmp_path, postgres, cli):
    as_sql(SHUFFLED, f"sqlite:///{tmp_path}/shop.db")
    sources = [as_folder(SHOP, tmp_path / "shop"), tmp_path / "shop.db", as_duckdb(SHUFFLED, tmp_path / "shop.duckdb")]
    question = [word for name, value in CHURN.items() for word in (f"--{name}", value)]
    predictions, said = set(), ""
    for source in [*sources, as_sql(SHUFFLED, postgres).replace("+psycopg", "")]:
        fitted = cli("fit", source, *question, "--model", "linear", "--budget", 2, "-o", tmp_path / "model")
        predicted = cli("predict", tmp_path / "model", source, "-o", tmp_path / "out.csv")
        assert (fitted.status, predicted.status) == (0, 0), fitted.err + predicted.err
        predictions.add((tmp_path / "out.csv").read_text())
        said = fitted.out + fitted.err + predicted.out + predicted.err
    assert len(predictions) == 1
    password = sa.make_url(postgres).password
    assert password not in said and password.encode() not in (tmp_path / "model").read_bytes()


def test_no_message_holds_a_password(postgres, cli):
    right = sa.make_url(postgres).password
    wrong = [
        postgres.replace(right, "hunter2"),
        postgres.replace(f":{right}", "") + "&password=hunter2",
        postgres.replace(right, "hunter2").replace("postgresql+psycopg", "nosuchkind"),
        postgres.replace(right, "hunter2").replace("://", ":/"),
    ]
    for url in wrong:
        outcome = cli("inspect", url, "--entity", "customers")
        assert outcome.status == 2 and "hunter2" not in outcome.err, outcome.err


def test_a_server_is_read_at_one_moment_and_a_lost_connection_is_one_error(postgres):
    as_sql(SHOP, postgres)
    other = sa.create_engine(postgres, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    reading = Reading()
    with reading.cleanup, other.connect() as writer:
        opened = servers.open_server(other, reading)
        writer.exec_driver_sql("DELETE FROM orders")
        (frame,) = opened.tables["orders"].open(["order_id"]).load(["order_id"], ())
        assert frame.height == SHOP["orders"].height
        writer.exec_driver_sql(
            "SELECT pg_terminate_backend(pid, 2000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        with pytest.raises(InputError, match="The connection to .* was lost"):
            opened.tables["items"].open(["quantity"])


def test_postgresql_declares_its_schema_and_has_types_of_its_own(postgres):
    with sa.create_engine(postgres, poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql(
            """CREATE TABLE "Who" (u uuid PRIMARY KEY, tags text[], about jsonb);
            CREATE TABLE paid (payer uuid REFERENCES "Who", at timestamptz, sum numeric(8, 2), wait interval);
            INSERT INTO "Who" SELECT md5(n::text)::uuid, '{a,b}', '{"k": 1}' FROM generate_series(1, 3) n;
            INSERT INTO paid SELECT md5('1')::uuid, '2020-01-01 01:00+02'::timestamptz + n * interval '24 hours', 1.25,
                '1 hour' FROM generate_series(0, 9) n"""
        )
    sets = read(postgres, entity="who", outcome="SELECT sum(sum) FROM paid", horizon="2 days", cutoffs="2020-01-08")
    assert sets.target.tolist() == [2.5] and sets.ids.tolist() == ["c4ca4238-a0b9-2382-0dcc-509a6f75849b"]
    assert not [finding for finding in sets.findings if finding.code.startswith(("link", "key"))]


def test_sqlite_has_dates_as_text_mixed_types_and_ids_past_floats(tmp_path):
    big = 2**53
    path = sqlite_file(
        tmp_path / "a b?.db",
        f"""CREATE TABLE people (n INTEGER PRIMARY KEY); CREATE TABLE log (who REFERENCES people, at, amount);
        INSERT INTO people VALUES ({big}), ({big + 1});
        INSERT INTO log VALUES ({big}, '2020-01-01', 1), ('{big + 1}', '2020-01-02 10:00:00', '2.5'),
            ({big + 1}, '2020-01-02T11:00', 4.0), ({big}, '2020-01-02', ''), ({big}, '2020-01-09', NULL);""".replace(
            "?", ""
        ),
    )
    before = path.read_bytes()
    question = {"outcome": "SELECT coalesce(sum(amount), 0) FROM log", "eligible": "SELECT true", "horizon": "1 day"}
    sets = read(path, entity="people", cutoffs="2020-01-02", **question)
    assert dict(zip(sets.ids, sets.target, strict=True)) == {str(big): 0, str(big + 1): 6.5}
    assert path.read_bytes() == before


def test_a_model_fetches_only_the_columns_that_it_uses(tmp_path):
    engine = sa.create_engine(as_sql(SHOP, f"sqlite:///{tmp_path}/shop.db"))
    statements = []
    sa.event.listen(engine, "before_cursor_execute", lambda *arguments: statements.append(arguments[2]))
    model = SetClassifier("linear", **CHURN, ignore="orders.channel", verbose=False, budget=2).fit(engine)
    assert model.predict(engine).dtype == bool
    assert any("amount" in each for each in statements) and not any("channel" in each for each in statements)


def test_ctrl_c_stops_a_long_query():
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with duck.connect() as connection, pytest.raises(KeyboardInterrupt):
            timer.start()
            duck.fetch(connection, "SELECT sum(hash(range)) FROM range(1_000_000_000_000)", "Running")
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)


def test_long_reads_show_progress(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(servers, "_PATIENCE", 0)
    monkeypatch.setattr(servers, "BATCH_ROWS", 100)
    url = as_sql(SHOP, f"sqlite:///{tmp_path}/shop.db")
    assert summarise_database(url).tables["items"]["rows"] == 400
    assert "Reading items: 25% 100 rows" in capsys.readouterr().err


def test_limits_are_refused_before_any_table_is_read():
    with pytest.raises(LimitError, match="5,001 tables"):
        read({f"t{index}": "no such file" for index in range(catalogue.MAX_TABLES + 1)}, entity="t0")
    with pytest.raises(LimitError, match="20,001 cutoffs"):
        read(SHOP, **CHURN, cutoffs=["2020-06-01"] * (catalogue.MAX_CUTOFFS + 1))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda path: path / "absent.db", "There is nothing at"),
        (lambda path: path, "holds no tables"),
        (lambda path: as_folder(SHOP, path / "shop", "csv") / "orders.csv", "is no database"),
        (lambda path: pl.DataFrame({"a": [1]}), "Got a DataFrame"),
        (lambda path: {"customers": 3}, "is no table"),
    ],
)
def test_what_is_no_database_is_refused(make, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(make(tmp_path), **CHURN)


def test_a_database_gives_the_same_sets_on_any_number_of_threads():
    shop = small_shop(n=150, n_orders=2500)
    one, three = (read_within(None, threads, shop, **CHURN) for threads in (1, 3))
    assert len(one) > 300, "The screen of summaries must run."
    assert_same_sets(one, three)
    assert one.schema.left_out == three.schema.left_out
