"""SQLite, PostgreSQL and whatever else SQLAlchemy reaches: read in one read-only transaction, in batches."""

import sqlite3
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import polars as pl
import sqlalchemy as sa

from setwise._render.terminal import progress_bar
from setwise._schema.schema import Link
from setwise._sources.databases.catalogue import BATCH_ROWS, Catalogue, Listed, check_tables
from setwise._sources.formats.frames import frame_table
from setwise._sources.table import Reading, Table, quoted
from setwise.errors import InputError, MissingExtraError, SetwiseError

_PATIENCE = 2.0  # Seconds before a read shows its progress.
# What starts a transaction that sees one moment of the database, and cannot write where the database can promise it.
_BEGIN = {
    "postgresql": "SET TRANSACTION READ ONLY",
    "mysql": "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
    "mariadb": "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
}
_TYPES: dict[type, Any] = {bool: pl.Boolean, int: pl.Int64, float: pl.Float64, str: pl.String, date: pl.Date}


def open_sqlite(path: Path, reading: Reading) -> Catalogue:
    def connect() -> sqlite3.Connection:
        return sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)

    engine = sa.create_engine("sqlite://", creator=connect, poolclass=sa.NullPool)
    return _Server(engine, quoted(path), reading).catalogue()


def open_server(source: Any, reading: Reading) -> Catalogue:
    if isinstance(source, sa.Engine | sa.Connection):
        return _Server(source.engine, name_of(source.engine.url), reading).catalogue()
    url = url_of(source)
    if url.get_backend_name() == "sqlite" and url.database:
        return open_sqlite(Path(url.database), reading)
    return _Server(engine_for(url), name_of(url), reading).catalogue()


def url_of(source: Any) -> sa.URL:
    try:
        url = sa.make_url(source)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError("Cannot make out the URL. Write it as postgresql://user:password@host:5432/name.") from None
    if "@" in f"{url.host}{url.database}" and url.password:
        raise InputError("The URL has a second @. In a password, write it as %40.")
    return url.set(drivername="postgresql+psycopg") if url.drivername in ("postgres", "postgresql") else url


def engine_for(url: sa.URL) -> sa.Engine:
    try:
        return sa.create_engine(url, poolclass=sa.NullPool)
    except (ImportError, sa.exc.NoSuchModuleError) as error:
        if url.drivername == "postgresql+psycopg":
            raise MissingExtraError("Reading PostgreSQL", "postgres") from None
        raise InputError(f"Cannot open {name_of(url)}: {error}. Install that database's driver.") from None


def name_of(url: sa.URL) -> str:
    """A URL without its user, password and options, any of which may be secret."""
    return f"'{url.get_backend_name()}://{url.host or ''}/{url.database or ''}'"


class _Server:
    def __init__(self, engine: sa.Engine, source: str, reading: Reading) -> None:
        self.source, self.url = source, engine.url
        with self._errors():
            self.connection = engine.connect()
            reading.cleanup.callback(self._close)
            if engine.dialect.name in _BEGIN:
                # This overrules an engine's autocommit, under which each query would see another moment.
                self.connection.execution_options(isolation_level="REPEATABLE READ")
                self.connection.exec_driver_sql(_BEGIN[engine.dialect.name])
            elif engine.dialect.name == "sqlite" and not self.connection.connection.in_transaction:
                self.connection.exec_driver_sql("BEGIN")

    def catalogue(self) -> Catalogue:
        # A column type that SQLAlchemy does not know is no matter, since cells are typed by their values.
        with self._errors(), warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):
            inspector = sa.inspect(self.connection)
            views = inspector.get_view_names()
            check_tables([*inspector.get_table_names(), *views], self.source)
            columns = inspector.get_multi_columns(kind=sa.engine.ObjectKind.ANY)
            keys = inspector.get_multi_pk_constraint()
            foreign = inspector.get_multi_foreign_keys()
        tables = {}
        for place, described in columns.items():
            name = place[1]
            key = tuple(keys[place]["constrained_columns"]) if place in keys else ()
            links = tuple(
                Link(tuple(each["constrained_columns"]), each["referred_table"], tuple(each["referred_columns"]))
                for each in foreign.get(place, ())
                if each["referred_schema"] is None
            )
            names = [column["name"] for column in described]
            truths = {column["name"] for column in described if isinstance(column["type"], sa.Boolean)}
            tables[name] = Listed(names, partial(self._read, name, truths), key, links, name in views)
        return Catalogue(self.source, tables)

    def _read(self, table: str, truths: set[str], names: Sequence[str]) -> Table:
        rows = sa.table(sa.quoted_name(table, True), *(sa.column(sa.quoted_name(name, True)) for name in names))
        parts: list[list[pl.Series]] = [[] for _ in names]
        began, n_read, total = time.monotonic(), 0, 0
        with self._errors(), ExitStack() as stack:
            result = self.connection.execute(sa.select(rows).execution_options(yield_per=BATCH_ROWS))
            for batch in result.partitions():
                for part, cells in zip(parts, zip(*batch, strict=True), strict=True):
                    part.append(_series(cells))
                n_read += len(batch)
                if not total and time.monotonic() - began > _PATIENCE:
                    total = self._count(rows)
                    update = stack.enter_context(progress_bar(f"Reading {table}"))
                if total:
                    update(n_read / max(total, n_read), f"{n_read:,} rows")
        frame = pl.DataFrame([_joined(part).alias(name) for name, part in zip(names, parts, strict=True)])
        # SQLite and MySQL keep truth values as 0 and 1.
        numbered = [name for name in names if name in truths and frame[name].dtype.is_integer()]
        frame = frame.with_columns(frame[name].cast(pl.Boolean) for name in numbered)
        return frame_table(frame, f"Table '{table}' of {self.source}")

    def _count(self, rows: sa.TableClause) -> int:
        """Count a table's rows, where the database can answer a second query in the middle of a first."""
        if self.connection.dialect.name not in ("postgresql", "sqlite"):
            return 1
        return self.connection.execute(sa.select(sa.func.count()).select_from(rows)).scalar_one()

    def _close(self) -> None:
        with suppress(sa.exc.SQLAlchemyError):  # The connection may have been lost.
            self.connection.close()

    def _errors(self) -> AbstractContextManager[None]:
        return without_secrets(self.url, self.source)


@contextmanager
def without_secrets(url: sa.URL, source: str, doing: str = "read") -> Iterator[None]:
    """Turn a driver's error into one that holds no password, not even in its traceback."""
    try:
        yield
    except (SetwiseError, MemoryError):
        raise
    except Exception as error:
        cause = str(getattr(error, "orig", None) or error)
        options = [each for name, values in url.normalized_query.items() if _is_secret(name) for each in values]
        for secret in filter(None, (url.password, *options)):
            cause = cause.replace(secret, "***").replace(quote(secret, safe=""), "***")
        cause = (cause.strip().splitlines() or [type(error).__name__])[0][:300]
        if getattr(error, "connection_invalidated", False):
            raise InputError(f"The connection to {source} was lost: {cause}. Run the command again.") from None
        raise InputError(f"Cannot {doing} {source}: {cause}. Check its address, and your rights to it.") from None


def _is_secret(option: str) -> bool:
    return any(word in option.lower() for word in ("pass", "pwd", "token", "secret", "key", "connect"))


def _series(cells: Sequence[Any]) -> pl.Series:
    """Type a batch of one column by its cells. SQLite lets them differ, and then they become text."""
    kinds = set(map(type, cells)) - {type(None)}
    if not kinds:
        return pl.Series(cells, dtype=pl.Null)
    if len(kinds) == 1 and (kind := next(iter(kinds))) in _TYPES:
        with suppress(OverflowError, TypeError):  # An unsigned id may be too large.
            return pl.Series(cells, dtype=_TYPES[kind])
    if kinds == {datetime}:
        utc = [cell.astimezone(UTC).replace(tzinfo=None) if cell and cell.tzinfo else cell for cell in cells]
        return pl.Series(utc, dtype=pl.Datetime("us"))
    if kinds == {timedelta}:
        return pl.Series(cells, dtype=pl.Duration("us"))
    if kinds <= {int, float, Decimal} and all(cell is None or not abs(float(cell)) >= 2**53 for cell in cells):
        return pl.Series([None if cell is None else float(cell) for cell in cells], dtype=pl.Float64)
    return pl.Series([_text(cell) for cell in cells], dtype=pl.String)


def _text(cell: Any) -> str | None:
    if cell is None:
        return None
    return cell.hex() if isinstance(cell, bytes | memoryview) else str(cell)


def _joined(parts: list[pl.Series]) -> pl.Series:
    if not parts:
        return pl.Series(dtype=pl.Null)
    return pl.concat([part.to_frame() for part in parts], how="vertical_relaxed").to_series()
