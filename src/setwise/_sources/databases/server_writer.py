"""A transaction that writes to SQLite, PostgreSQL or whatever else SQLAlchemy reaches."""

from contextlib import ExitStack
from typing import Any

import polars as pl
import sqlalchemy as sa

from setwise._sources.databases import servers
from setwise._sources.databases.catalogue import BATCH_ROWS
from setwise._sources.databases.opening import is_url


class ServerWriter:
    def __init__(self, database: str, stack: ExitStack) -> None:
        url = servers.url_of(database) if is_url(database) else sa.URL.create("sqlite", database=database)
        stack.enter_context(servers.without_secrets(url, servers.name_of(url), "write to"))
        self.connection = stack.enter_context(servers.engine_for(url).begin())
        if url.get_backend_name() == "sqlite":  # Its driver would begin only after the table was made.
            self.connection.exec_driver_sql("BEGIN IMMEDIATE")

    def defaults(self, table: str) -> dict[str, Any] | None:
        inspector = sa.inspect(self.connection)
        if not inspector.has_table(table):
            return None
        return {column["name"]: column["default"] for column in inspector.get_columns(table)}

    def quote(self, name: str) -> str:
        return self.connection.dialect.identifier_preparer.quote_identifier(name)

    def type_of(self, column: pl.Series) -> str:
        return self._type(column).compile(self.connection.dialect)

    def run(self, statement: str) -> None:
        self.connection.exec_driver_sql(statement)

    def delete(self, table: str, cutoffs: pl.Series | None) -> None:
        if cutoffs is None:
            self.connection.execute(self._table(table, []).delete())
            return
        described = self._table(table, [cutoffs])
        for part in cutoffs.to_frame().iter_slices(500):
            self.connection.execute(described.delete().where(described.c[0].in_(part.to_series().to_list())))

    def insert(self, table: str, rows: pl.DataFrame) -> None:
        described = self._table(table, rows.get_columns())
        for part in rows.iter_slices(BATCH_ROWS):
            cells = [{f"c{k}": cell for k, cell in enumerate(row)} for row in part.iter_rows()]
            self.connection.execute(described.insert(), cells)

    def _table(self, table: str, columns: list[pl.Series]) -> Any:
        """Values are bound under the keys c0, c1, ..., since a user's names may hold anything."""
        described = [sa.Column(each.name, self._type(each), key=f"c{k}", quote=True) for k, each in enumerate(columns)]
        return sa.Table(table, sa.MetaData(), *described, quote=True)

    def _type(self, column: pl.Series) -> Any:
        if column.dtype.is_integer():
            return sa.BigInteger()
        if column.dtype.is_float():
            return sa.Double()
        kinds = {pl.Boolean: sa.Boolean, pl.Datetime: sa.DateTime}
        return kinds.get(column.dtype.base_type(), sa.Text)()
