"""A transaction that writes to a DuckDB file."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from setwise._sources.databases.duck import identifier
from setwise._sources.table import quoted
from setwise.errors import OutputError


class DuckWriter:
    def __init__(self, path: Path, stack: ExitStack) -> None:
        def finish(kind: Any, error: BaseException | None, traceback: Any) -> None:
            if isinstance(error, duckdb.Error):
                cause = str(error).splitlines()[0]
                raise OutputError(f"Cannot write to {quoted(path)}, which is unchanged: {cause}") from None

        stack.push(finish)
        self.connection = stack.enter_context(duckdb.connect(path))  # Closing rolls back what is not committed.
        self.connection.begin()
        stack.push(self._commit)

    def _commit(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if error is None:
            self.connection.commit()

    def defaults(self, table: str) -> dict[str, Any] | None:
        query = (
            "SELECT column_name, column_default FROM duckdb_columns() WHERE database_name = current_database() "
            "AND schema_name = current_schema() AND lower(table_name) = lower(?) ORDER BY column_index"
        )
        return dict(self.connection.execute(query, [table]).fetchall()) or None

    def quote(self, name: str) -> str:
        return identifier(name)

    def type_of(self, column: pl.Series) -> str:
        return str(self.connection.from_arrow(column.to_frame().to_arrow()).types[0])

    def run(self, statement: str) -> None:
        self.connection.execute(statement)

    def delete(self, table: str, cutoffs: pl.Series | None) -> None:
        if cutoffs is None:
            self.run(f"DELETE FROM {identifier(table)}")
        else:
            chosen = f"{identifier(cutoffs.name)} IN (SELECT unnest(?))"
            self.connection.execute(f"DELETE FROM {identifier(table)} WHERE {chosen}", [cutoffs.to_list()])

    def insert(self, table: str, rows: pl.DataFrame) -> None:
        source = f"{table} to insert"
        self.connection.register(source, rows.to_arrow())
        self.run(f"INSERT INTO {identifier(table)} BY NAME SELECT * FROM {identifier(source)}")
