"""DuckDB: connections that reach nothing else, queries that can be stopped, and its files."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import duckdb
import polars as pl

from setwise._render.terminal import progress_bar
from setwise._schema.schema import Link
from setwise._sources.databases.catalogue import Catalogue, Listed, check_tables
from setwise._sources.formats.frames import frame_table
from setwise._sources.table import Reading, Table, library_errors, quoted

_PATIENCE = 2.0  # Seconds before a query shows its progress.
_KEPT = threading.local()
_HERE = "database_name = current_database() AND NOT internal"


def connect(path: Path | None = None, *, threads: int | None = None) -> duckdb.DuckDBPyConnection:
    """Open a file read-only, or an empty database. No query can reach files, extensions or Python's variables."""
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": "",
            "threads": threads or pl.thread_pool_size(),
        }
    )
    if path is not None:
        # Attached, and not opened, so that the caller may have the file open under other settings.
        literal = str(path.resolve()).replace("'", "''")
        connection.execute(f"ATTACH '{literal}' AS source (READ_ONLY, TYPE duckdb); USE source")
    connection.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false; SET TimeZone = 'UTC'")
    connection.execute("SET enable_external_access = false; SET lock_configuration = true")
    return connection


@contextmanager
def workspace(frames: Mapping[str, pl.DataFrame]) -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield this thread's own empty database, with these frames as its tables. To make one takes 10 ms, so it is kept.

    It computes on one thread, where sums come out the same to the last bit.
    """
    connection = vars(_KEPT).pop("connection", None) or connect(threads=1)
    for name, frame in frames.items():
        connection.register(name, frame)
    yield connection
    for name in frames:
        connection.unregister(name)
    _KEPT.connection = connection  # After an error it is dropped instead.


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def fetch(connection: duckdb.DuckDBPyConnection, query: str, description: str) -> pl.DataFrame:
    """Run a query on another thread, so that this one can show its progress and stop it at Ctrl-C."""
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(lambda: pl.DataFrame(connection.sql(query).to_arrow_table()))
        try:
            if not wait([running], _PATIENCE).done:
                with progress_bar(description) as update:
                    while not wait([running], 0.2).done:
                        update(max(connection.query_progress(), 0) / 100)
        finally:
            while not running.done():
                connection.interrupt()
                wait([running], 0.1)
        return running.result()


def open_duckdb(path: Path, reading: Reading) -> Catalogue:
    source = quoted(path)
    with library_errors(source, "a DuckDB file"):
        connection = reading.cleanup.enter_context(connect(path))
        connection.begin()
        listing = connection.execute(
            f"SELECT schema_name, table_name, list(column_name ORDER BY column_index) FROM duckdb_columns() "
            f"WHERE {_HERE} GROUP BY ALL ORDER BY ALL"
        ).fetchall()
        views = connection.execute(f"SELECT schema_name, view_name FROM duckdb_views() WHERE {_HERE}").fetchall()
        constraints = connection.execute(
            "SELECT schema_name, table_name, constraint_type, constraint_column_names, referenced_table, "
            "referenced_column_names FROM duckdb_constraints() WHERE database_name = current_database()"
        ).fetchall()
    check_tables(listing, source)
    name_of = _namer([table for _, table, _ in listing])
    keys, links = {}, dict[str, list[Link]]()
    for schema, table, kind, columns, parent, refers in constraints:
        if kind == "PRIMARY KEY":
            keys[name_of(schema, table)] = tuple(columns)
        elif kind == "FOREIGN KEY":
            link = Link(tuple(columns), name_of(schema, parent), tuple(refers))
            links.setdefault(name_of(schema, table), []).append(link)

    def read(schema: str, table: str, names: Sequence[str]) -> Table:
        rows = f"SELECT {', '.join(map(identifier, names))} FROM {identifier(schema)}.{identifier(table)}"
        with library_errors(source, "a DuckDB file"):
            described = connection.execute(f"DESCRIBE {rows}").fetchall()
            cells = ", ".join(_readable(name, kind) for name, kind, *_ in described)
            frame = fetch(connection, f"SELECT {cells} FROM ({rows})", f"Reading {table}")
        return frame_table(frame, f"Table '{table}' of {source}")

    tables = {}
    for schema, table, names in listing:
        name = name_of(schema, table)
        declared = tuple(links.get(name, ()))
        tables[name] = Listed(
            names, partial(read, schema, table), keys.get(name, ()), declared, (schema, table) in views
        )
    return Catalogue(source, tables)


def _namer(names: list[str]) -> Callable[[str, str], str]:
    """A table is called ``SCHEMA_TABLE`` only if another schema has one of its name."""
    counts = Counter(names)
    return lambda schema, table: f"{schema}_{table}" if counts[table] > 1 and schema != "main" else table


def _readable(name: str, kind: str) -> str:
    """Select a column in a type that the reader knows. Lists and records become text."""
    column = identifier(name)
    if kind == "INTERVAL":
        return f"epoch({column}) AS {column}"
    if kind.endswith("]") or kind.startswith(("STRUCT", "MAP", "UNION", "UUID", "HUGEINT", "UHUGEINT", "VARIANT")):
        return f"{column}::VARCHAR AS {column}"
    return column
