"""Choosing a database's reader."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from setwise._sources.databases import files
from setwise._sources.databases.catalogue import WRITTEN_BY, Catalogue
from setwise._sources.table import Reading, quoted
from setwise.errors import InputError

_KINDS = "a folder with a file for each table, a workbook, a SQLite or DuckDB file, or a SQLAlchemy URL"


def is_url(source: Any) -> bool:
    return isinstance(source, str) and re.match(r"[A-Za-z][\w+]+://", source) is not None


def is_server(source: Any) -> bool:
    """Whether this is a URL, or SQLAlchemy's form of one, or an engine."""
    return is_url(source) or type(source).__module__.startswith("sqlalchemy.engine")


def is_database(source: Any) -> bool:
    """Whether this can only be a database. A folder, a workbook or a dictionary may also be one table."""
    if is_server(source):
        return True
    return isinstance(source, str | os.PathLike) and engine_of(Path(source)) is not None


def open_database(source: Any, reading: Reading) -> Catalogue:
    """Open a database for reading. It stays open, in one transaction, until ``reading.cleanup`` is closed.

    A table of setwise's own predictions counts as a view, so that no later fit learns from it unasked.
    """
    catalogue = _opened(source, reading)
    ours = {name: replace(table, is_view=True) for name, table in catalogue.tables.items() if WRITTEN_BY in table.names}
    return replace(catalogue, tables=catalogue.tables | ours)


def _opened(source: Any, reading: Reading) -> Catalogue:
    if isinstance(source, Mapping):
        return files.open_named(source, reading)
    if is_server(source):
        from setwise._sources.databases.servers import open_server

        return open_server(source, reading)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A database is a dict of frames, an engine, {_KINDS}. Got a {type(source).__name__}.")
    path = Path(source)
    if path.is_dir():
        return files.open_folder(path, reading)
    if not path.exists():
        # A mistyped URL may hold a password.
        shown = quoted(Path(re.sub(r"^.*@|password\s*=.*", "...", str(path), flags=re.IGNORECASE)))
        raise InputError(f"There is nothing at {shown}. A database is {_KINDS}.")
    engine = engine_of(path)
    if engine == "sqlite":
        from setwise._sources.databases.servers import open_sqlite

        return open_sqlite(path, reading)
    if engine == "duckdb":
        from setwise._sources.databases.duck import open_duckdb

        return open_duckdb(path, reading)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return files.open_sheets(path, reading)
    raise InputError(f"{quoted(path)} is no database, which is {_KINDS}. For one table, fit without --entity.")


def engine_of(path: Path) -> str | None:
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            start = file.read(16)
    except OSError:
        return None
    if start == b"SQLite format 3\0":
        return "sqlite"
    return "duckdb" if start[8:12] == b"DUCK" else None
