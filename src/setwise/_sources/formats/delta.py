"""Delta tables. Their folders also hold the files of earlier versions, so only the log says which rows there are."""

from pathlib import Path

import polars as pl

from setwise._sources.formats.frames import frame_table
from setwise._sources.table import Reading, Table, library_errors, quoted
from setwise.errors import MissingExtraError


def is_delta(path: Path) -> bool:
    return (path / "_delta_log").is_dir()


def open_delta(path: Path) -> Table:
    """Read a Delta table's current version."""
    try:
        from deltalake import DeltaTable, QueryBuilder
    except ImportError as error:
        raise MissingExtraError("Reading a Delta table", "delta") from error
    with library_errors(quoted(path), "a Delta table"):
        rows = QueryBuilder().register("current", DeltaTable(path)).execute("SELECT * FROM current").read_all()
        return frame_table(pl.DataFrame(rows), quoted(path))


def check_unversioned(folder: Path, reading: Reading) -> None:
    """Refuse to take every file of a folder for rows if some log says otherwise."""
    around = [*folder.resolve().parents, *(log.parent for log in folder.rglob("_delta_log"))]
    for table in filter(is_delta, around):
        reading.findings.add("versioned_folder", quoted(folder), what="a Delta table", cure=f"Give {quoted(table)}.")
    if (folder / ".hoodie").is_dir() or any(folder.glob("metadata/*.metadata.json")):
        what = "an Iceberg or Hudi table"
        reading.findings.add("versioned_folder", quoted(folder), what=what, cure="Save its current rows as Parquet.")
