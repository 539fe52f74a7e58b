"""Databases that declare nothing: a folder, a workbook, and a dictionary of frames."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from setwise._schema.quoting import shown
from setwise._sources.databases.catalogue import Catalogue, Listed, check_tables
from setwise._sources.formats.delta import is_delta
from setwise._sources.formats.frames import is_frame
from setwise._sources.opening import open_table
from setwise._sources.table import Reading, Table, library_errors, quoted
from setwise.errors import InputError

_ENDINGS = (".csv", ".tsv", ".parquet", ".pq", ".jsonl", ".ndjson", ".xlsx")


def open_named(sources: Mapping[Any, Any], reading: Reading) -> Catalogue:
    source = "The dictionary of tables"
    check_tables(sources, source)
    tables = {}
    for name, each in sources.items():
        if not (isinstance(name, str) and name and (is_frame(each) or isinstance(each, str | Path | list))):
            raise InputError(f'{shown(name)} is no table. Give names and frames, as in {{"orders": frame}}.')
        tables[name] = _listed(open_table(each, reading))
    return Catalogue(source, tables)


def open_folder(path: Path, reading: Reading) -> Catalogue:
    """Each file is a table, named by its stem, and so is each folder of numbered parts or Delta table."""
    found: dict[str, Path] = {}
    for entry in sorted(path.iterdir()):
        if entry.name.startswith((".", "_", "~$")) or not _is_table(entry):
            continue
        name = entry.name if entry.is_dir() else Path(entry.name.removesuffix(".gz")).stem
        if name in found:
            raise InputError(f"{quoted(found[name])} and {quoted(entry)} are both the table {shown(name)}. Move one.")
        found[name] = entry
    if not found:
        raise InputError(f"{quoted(path)} holds no tables. Give a folder with a CSV or Parquet file for each.")
    check_tables(found, quoted(path))
    return Catalogue(quoted(path), {name: _listed(open_table(entry, reading)) for name, entry in found.items()})


def holds_several_tables(path: Path, flags: Mapping[str, Any]) -> bool:
    """Whether a folder's first files mostly have columns of their own, and no flag says that they are one table."""
    if flags.keys() & {"set", "target", "targets"} or not path.is_dir() or is_delta(path):
        return False
    entries = [entry for entry in sorted(path.iterdir()) if _is_table(entry)][:8]
    reading = Reading()
    with reading.cleanup, suppress(InputError):
        return len({frozenset(open_table(entry, reading).names) for entry in entries}) > max(len(entries) / 2, 1)
    return False


def open_sheets(path: Path, reading: Reading) -> Catalogue:
    import fastexcel

    with library_errors(quoted(path), "an xlsx workbook"):
        book = fastexcel.read_excel(path.read_bytes())
        check_tables(book.sheet_names, quoted(path))
        filled = [name for name in book.sheet_names if book.load_sheet(name, header_row=None, n_rows=1).total_height]
    return Catalogue(quoted(path), {name: _listed(open_table(path, replace(reading, sheet=name))) for name in filled})


def _is_table(entry: Path) -> bool:
    if entry.is_dir():
        # A table's parts are numbered, or lie in folders such as country=DE.
        parts = [str(part.relative_to(entry)) for part in entry.rglob("*") if part.is_file() and _is_table(part)]
        return is_delta(entry) or (bool(parts) and all(re.search("[0-9=]", part) for part in parts))
    return entry.name.lower().removesuffix(".gz").endswith(_ENDINGS)


def _listed(table: Table) -> Listed:
    """Lists in cells are passed over: in a database, an entity's elements are another table."""
    made_up = table.names[:1] if table.numbered else []
    names = [name for name in table.names if name not in table.collections and name not in made_up]
    return Listed(names, lambda _: table)
