"""Writing predictions into a table of a database, in one transaction."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import polars as pl

from setwise._build.write import output_series
from setwise._schema.quoting import listed, shown
from setwise._sources.databases.catalogue import WRITTEN_BY
from setwise._sources.databases.duck_writer import DuckWriter
from setwise._sources.databases.opening import engine_of, is_url
from setwise.errors import OutputError

# The default of the column `WRITTEN_BY`, which a copy of the table does not inherit. It marks the table as ours.
_MARK = "written by setwise"


class _Transaction(Protocol):
    """An open transaction, which is committed if its `ExitStack` is left without an error."""

    def defaults(self, table: str) -> dict[str, Any] | None:
        """Return the default of each of the table's columns, or None if there is no such table."""

    def quote(self, name: str) -> str: ...

    def type_of(self, column: pl.Series) -> str: ...

    def run(self, statement: str) -> None: ...

    def delete(self, table: str, cutoffs: pl.Series | None) -> None:
        """Delete the rows that have one of these cutoffs, or all."""

    def insert(self, table: str, rows: pl.DataFrame) -> None: ...


def check_destination(database: str, table: str) -> None:
    """Refuse, before any work is done, what is no database or no name."""
    if not table.strip() or "\0" in table or len(table.encode()) > 63:
        raise OutputError(f"--into takes a table's name of 1 to 63 bytes, got {shown(table)}.")
    if not is_url(database) and engine_of(Path(database)) is None:
        raise OutputError("With --into, -o is a SQLite or DuckDB file that exists, or a SQLAlchemy URL. Check it.")


def write_back(database: str, table: str, columns: Mapping[str, np.ndarray], cutoff: str | None, checksum: str) -> None:
    """Put the rows in place of those with the same values of the column ``cutoff``, or else of all rows.

    The table is made if need be, and gains any columns that it lacks. One that setwise did not make is refused.
    """
    check_destination(database, table)
    rows = pl.DataFrame([output_series(name, np.asarray(column)) for name, column in columns.items()])
    rows = rows.with_columns(pl.col(pl.Date, pl.Datetime).cast(pl.Datetime("us")), pl.lit(checksum).alias(WRITTEN_BY))
    if len({name.lower() for name in rows.columns}) < rows.width:
        raise OutputError(f"Some of the columns {listed(rows.columns)} differ only in case. Write a file instead.")
    with ExitStack() as stack:
        transaction = _begin(database, stack)
        name, known = transaction.quote(table), transaction.defaults(table)
        if known is None:
            declared = [f"{transaction.quote(column.name)} {transaction.type_of(column)}" for column in rows]
            transaction.run(f"CREATE TABLE {name} ({', '.join(declared)} DEFAULT '{_MARK}')")
            known = dict.fromkeys(rows.columns)
        elif _MARK not in str(known.get(WRITTEN_BY)):
            raise OutputError(f"setwise did not make the table {shown(table)}, and leaves it alone. Name another.")
        elif next(iter(known)) != rows.columns[0] or (cutoff is not None and cutoff not in known):
            raise OutputError(f"The table {shown(table)} holds predictions for other sets. Name another in --into.")
        for column in rows.drop(known, strict=False):
            transaction.run(f"ALTER TABLE {name} ADD {transaction.quote(column.name)} {transaction.type_of(column)}")
        transaction.delete(table, None if cutoff is None else rows[cutoff].unique())
        transaction.insert(table, rows)


def _begin(database: str, stack: ExitStack) -> _Transaction:
    if not is_url(database) and engine_of(Path(database)) == "duckdb":
        return DuckWriter(Path(database), stack)
    from setwise._sources.databases.server_writer import ServerWriter

    return ServerWriter(database, stack)
