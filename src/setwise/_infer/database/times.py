"""Each table's time: when its rows came to be."""

from dataclasses import replace

import numpy as np

from setwise._build.nested.database import DAY, NEVER, Database, at, numbers
from setwise._infer.database.stated import Stated
from setwise._infer.database.words import words_of
from setwise._schema.columns import Roles
from setwise._schema.findings import Findings
from setwise._schema.paths import has_time, link_of, place, steps_up
from setwise._schema.schema import Schema

_PLAIN = {"date", "time", "timestamp", "datetime", "ts", "dt", "at", "on", "day", "when", "utc", "event"}
_CREATION = {"created", "creation", "create", "inserted", "placed", "occurred", "posted"}
_BIRTH = {"dob", "birth", "birthday", "birthdate", "born"}
# Words for a date that is written or changed after its row, or that the row only looks forward to.
_LATER = {"last", "latest", "updated", "update", "modified", "edited", "deleted", "closed", "cancelled", "canceled"}
_LATER |= {"churned", "end", "ended", "until", "due", "expiry", "expire", "expiration", "next"}
_FILLED = 0.9  # A table's time is given in at least this share of its rows.


def with_times(database: Database, stated: Stated, findings: Findings) -> Schema:
    """Return the schema with each table's own time, or else the link by which its rows are dated."""
    schema = database.schema
    tables = {
        name: replace(table, roles=Roles(time=_own_time(database, name, stated, findings)))
        for name, table in schema.tables.items()
    }
    tables = {name: replace(table, by_day=_is_by_day(database, name, table.roles)) for name, table in tables.items()}
    schema = replace(schema, tables=tables)
    waiting = [name for name in tables if not has_time(schema, name)]
    while waiting:
        # Parents go first, where links allow it, since they may be about to get a time themselves.
        ready = [name for name in waiting if not {link.parent for link in tables[name].links} & ({*waiting} - {name})]
        for name in ready or waiting[:1]:
            waiting.remove(name)
            schema = _dated_by_owner(database.under(schema), name, findings)
    return schema


def _own_time(database: Database, table: str, stated: Stated, findings: Findings) -> str | None:
    if table in stated.times:
        return stated.times[table]
    frame = database.frames[table]
    every = [column.name for column in database.schema.tables[table].columns if column.kind == "date"]
    every = [name for name in every if place(table, name) not in stated.lists["ignore"] and frame[name].count()]
    dates = [name for name in every if not _BIRTH & set(words_of(name))]
    early = [name for name in dates if not _LATER & set(words_of(name))]
    is_parent = any(link.parent == table for other in database.schema.tables.values() for link in other.links)
    filled = [name for name in early if frame[name].count() >= _FILLED * frame.height]
    if not dates or ((is_parent or table == database.schema.entity) and not filled):
        return None
    named = [name for name in filled if _is_plain(name, table)]
    chosen = filled if len(filled) == 1 else named
    if len(chosen) > 1 and (first := _earliest(database, table, chosen)):
        # Of date and created_at, say, a row is known from the later.
        chosen = [name for name in chosen if _CREATION & set(words_of(name)) and name != first] or chosen
    if len(chosen) != 1:
        findings.add("time_unclear", table, dates=dates)
    findings.add("time_guessed", place(table, chosen[0]))
    return chosen[0]


def _is_by_day(database: Database, table: str, roles: Roles) -> bool:
    if roles.time is None or not database.frames[table][roles.time].dtype.is_temporal():
        return False
    return not np.nan_to_num(numbers(database.frames[table][roles.time]) % DAY).any()


def _is_plain(column: str, table: str) -> bool:
    """Whether a name says only that this is the row's date, as ``order_date`` and ``ordered_at`` do in ``orders``."""
    subject = words_of(table)
    rest = [word for word in words_of(column) if word not in _PLAIN | _CREATION]
    return all(any(word.startswith(own.removesuffix("e")) for own in subject) for word in rest)


def _earliest(database: Database, table: str, columns: list[str]) -> str | None:
    cells = np.stack([numbers(database.frames[table][name]) for name in columns])
    least = np.fmin.reduce(cells)
    return next((name for name, own in zip(columns, cells, strict=True) if not (own > least).any()), None)


def _dated_by_owner(database: Database, table: str, findings: Findings) -> Schema:
    """A row cannot be older than those that it links to, so its owner is the parent that is most often the latest."""
    schema = database.schema
    steps = [step for step in steps_up(schema, table) if has_time(schema, step.parent)]
    steps = [step for step in steps if not _leads_to(schema, step.parent, table)]
    if not steps or not database.frames[table].height:
        return schema
    times = np.stack([at(database.times(step.parent), database.parents(step), -NEVER) for step in steps])
    is_latest = (times == times.max(0)) & np.isfinite(times)
    owner = steps[int(is_latest.sum(1).argmax())]
    findings.add("time_inherited", table, link=place(table, *owner.columns), parent=owner.parent)
    dated = replace(schema.tables[table], dated_by=link_of(schema, owner), by_day=schema.tables[owner.parent].by_day)
    return replace(schema, tables=schema.tables | {table: dated})


def _leads_to(schema: Schema, start: str, goal: str) -> bool:
    """Whether links lead from one table to the other. A link back, such as a customer's last order, dates nothing."""
    found = [start]
    for name in found:
        found += {link.parent for link in schema.tables[name].links} - set(found)
    return goal in found
