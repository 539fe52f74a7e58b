"""The links of a database's `Schema` as a graph."""

from collections.abc import Iterator

from setwise._schema.columns import Column
from setwise._schema.nesting import DOWN, UP, Step
from setwise._schema.schema import Link, Schema


def place(table: str, *columns: str) -> str:
    """Return ``TABLE.COL``, as flags and messages write it."""
    return f"{table}.{','.join(columns)}"


def link_of(schema: Schema, step: Step) -> Link:
    return next(link for link in schema.tables[step.table].links if link.columns == step.columns)


def steps_up(schema: Schema, table: str) -> Iterator[Step]:
    for link in schema.tables[table].links:
        yield Step(UP, table, link.columns, link.parent)


def steps_down(schema: Schema, parent: str) -> Iterator[Step]:
    for name, table in schema.tables.items():
        for link in table.links:
            if link.parent == parent:
                yield Step(DOWN, name, link.columns, parent)


def is_usable(schema: Schema, step: Step) -> bool:
    """Whether features may follow this link. A question may follow any."""
    return not any(place(step.table, column) in schema.left_out for column in step.columns)


def has_time(schema: Schema, table: str) -> bool:
    about = schema.tables[table]
    return about.roles.time is not None or about.dated_by is not None


def clock_of(schema: Schema, table: str) -> str | None:
    """Return the table whose time column dates this one's rows."""
    while owner := schema.tables[table].dated_by:
        table = owner.parent
    return table if schema.tables[table].roles.time else None


def features(schema: Schema, table: str) -> list[Column]:
    """Return the columns that summaries may be made of."""
    about = schema.tables[table]
    spoken_for = {*identifiers(schema, table), about.roles.time}
    columns = [column for column in about.columns if column.name not in spoken_for]
    return [column for column in columns if place(table, column.name) not in schema.left_out]


def connected(schema: Schema, table: str) -> list[str]:
    """Return the tables that links join to this one, in either direction, and itself."""
    found = [table]
    for name in found:
        for step in (*steps_up(schema, name), *steps_down(schema, name)):
            if step.end not in found:
                found.append(step.end)
    return found


def identifiers(schema: Schema, table: str) -> list[str]:
    """Return the columns of a table that hold its key or a link, or to which a link refers."""
    about = schema.tables[table]
    names = [*about.key, *(column for link in about.links for column in link.columns)]
    names += [column for step in steps_down(schema, table) for column in link_of(schema, step).refers]
    return list(dict.fromkeys(names))
