"""From an open database and the flags to its `Schema`, with the tables that lead to or from the entity read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import polars as pl

from setwise._build.nested.database import Database
from setwise._build.nested.loading import Cells
from setwise._build.selection import UNDECIDED
from setwise._infer.database.links import find_links
from setwise._infer.database.stated import Stated
from setwise._infer.database.times import with_times
from setwise._infer.database.words import is_id
from setwise._infer.kinds import infer_column
from setwise._schema.columns import Column
from setwise._schema.paths import connected, identifiers, place
from setwise._schema.schema import Schema
from setwise._sources.databases.catalogue import Catalogue, Listed
from setwise._sources.names import is_unnamed
from setwise._sources.table import Reading

IGNORED = "is named by --ignore, or not by --features"
_FLAGGED = {"categorical": "categorical", "numeric": "numeric", "dates": "date", "text": "text"}
_FEW_IDS = 1_000  # Ids that link to nothing are categories if there are no more than this.


def infer_database(
    catalogue: Catalogue, entity: str, stated: Stated, needed: Mapping[str, Collection[str]], reading: Reading
) -> Database:
    """``needed`` holds the columns that a question reads. Without an entity, every table is read."""
    named = {entity, *needed, *stated.tables}
    tables = {
        name: listed
        for name, listed in sorted(catalogue.tables.items())
        if name in named or not (listed.is_view or all(place(name, c) in stated.lists["ignore"] for c in listed.names))
    }

    def read_ids(name: str, columns: Sequence[str]) -> pl.DataFrame:
        cells = Cells.load(name, tables[name], columns, columns, reading)
        return pl.DataFrame([cells.ids(column) for column in columns])

    schema = Schema(find_links(tables, stated, read_ids, reading.findings), entity)
    if entity:
        used = {name for start in (entity, *needed) for name in connected(schema, start)}
        if unlinked := [name for name in tables if name not in used]:
            reading.findings.add("tables_not_linked", entity, tables=unlinked)
        schema = replace(schema, tables={name: table for name, table in schema.tables.items() if name in used})
    frames, described = {}, {}
    left_out: dict[str, str] = {}
    for name, table in schema.tables.items():
        ids = identifiers(schema, name)
        columns, frames[name] = _read(name, tables[name], schema, stated, needed.get(name, ()), reading)
        described[name] = replace(table, columns=columns)
        features = [column for column in columns if column.name not in (*ids, stated.times.get(name))]
        left_out |= {place(name, c.name): why for c in features if (why := _useless(name, c, frames[name], stated))}
        left_out |= {
            place(name, c): IGNORED for c in tables[name].names if c not in ids and _is_ignored(name, c, stated)
        }
    names = {name: listed.names for name, listed in catalogue.tables.items()}
    database = Database(replace(schema, tables=described, left_out=left_out), frames, names)
    schema = with_times(database, stated, reading.findings)
    times = {place(name, table.roles.time or "") for name, table in schema.tables.items()}
    return database.under(replace(schema, left_out={key: why for key, why in left_out.items() if key not in times}))


def _is_ignored(table: str, column: str, stated: Stated) -> bool:
    here, features = place(table, column), stated.lists["features"]
    return here in stated.lists["ignore"] or bool(features and here not in features)


def _read(
    name: str, listed: Listed, schema: Schema, stated: Stated, needed: Collection[str], reading: Reading
) -> tuple[tuple[Column, ...], pl.DataFrame]:
    """Return the kinds of a table's columns, but for its ids, and all its cells."""
    ids, time = identifiers(schema, name), stated.times.get(name)
    wanted = [
        column
        for column in listed.names
        if column in (*ids, *needed, time) or not (place(name, column) in stated.lists["ignore"] or is_unnamed(column))
    ]
    cells = Cells.load(name, listed, wanted, [column for column in ids if column != time], reading)
    declared = [_declared(name, column, cells, stated) for column in wanted]
    # A date in a key of several columns may be the table's time too.
    cells.survey([column for column in declared if column.name not in ids or not is_id(column.name)])
    columns = tuple(
        infer_column(cells.frame[column.name], cells.reader, column, is_time=column.name == time)
        for column in declared
        if column.name not in ids or column.name == time or cells.reader.has_dates(cells.frame[column.name])
    )
    columns = tuple(Column(c.name, c.kind, c.categories, c.date_format, c.day_first) for c in columns)
    return columns, cells.typed(columns, ids, schema.tables[name].key)


def _declared(table: str, column: str, cells: Cells, stated: Stated) -> Column:
    for flag, kind in _FLAGGED.items():
        if place(table, column) in stated.lists[flag]:
            return Column(column, kind)
    is_category = is_id(column) and column != stated.times.get(table) and not cells.frame[column].dtype.is_temporal()
    return Column(column, "categorical" if is_category or column in cells.table.categorical else UNDECIDED)


def _useless(table: str, column: Column, frame: pl.DataFrame, stated: Stated) -> str | None:
    """Return why a column can only name rows, if so."""
    here, cells = place(table, column.name), frame[column.name].drop_nulls()
    if column.kind != "categorical" or here in stated.lists["keep"] or here in stated.lists["categorical"]:
        return None
    distinct = cells.n_unique()
    if is_id(column.name) and distinct > _FEW_IDS:
        return "holds ids that link to no table"
    return "has another value in most rows" if distinct > max(len(cells) / 2, 20) else None
