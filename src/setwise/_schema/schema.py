"""`Schema`: all that `fit` was told or decided about the data, and all that `predict` needs to read more of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from setwise._records import record
from setwise._schema.columns import MISSING_CATEGORIES, Column, Roles
from setwise._schema.nesting import Nesting
from setwise._schema.profile import TableProfile
from setwise._schema.question import Question

# The name of the entity's table where that is DATA itself, and no table of a database.
MAIN = ""


@record("link", "columns parent refers")
@dataclass(frozen=True)
class Link:
    """Columns that hold the key of a row of the table ``parent``, or else its columns ``refers``."""

    columns: tuple[str, ...]
    parent: str
    refers: tuple[str, ...] = ()


@record("table", "columns roles key links dated_by by_day")
@dataclass(frozen=True)
class TableSchema:
    """One table of the source.

    Attributes:
        columns: Its features. Their ``categories`` hold only the words, such as None, that would else mean missing.
        roles: The parts that its columns play. ``roles.time`` places its rows in time.
        key: The columns that links to this table refer to.
        dated_by: For a table with no time of its own, the link to the rows whose times it takes.
        by_day: Whether a database's table is dated by day alone, so that a row is known only when its day is over.
    """

    columns: tuple[Column, ...] = ()
    roles: Roles = field(default_factory=Roles)
    key: tuple[str, ...] = ()
    links: tuple[Link, ...] = ()
    dated_by: Link | None = None
    by_day: bool = False


@record("schema", "tables entity question horizon reading classes label_type keep left_out nesting periodic profiles")
@dataclass(frozen=True)
class Schema:
    """A table of elements is the entity `MAIN`, whose key is its set columns. Each further table has one link, to it.

    Attributes:
        tables: The source's tables by name.
        entity: The table whose key names the sets.
        horizon: How far a target looks ahead from its cutoff, as the user wrote it.
        reading: The flags that the user gave on how cells are spelled, which hold for new data too.
        classes: The labels of a target that holds words. None of them means missing.
        label_type: The NumPy type in which the source had its classes, or "" for text.
        keep: The columns that are used although they look like leaks, each by its `full_name`.
        left_out: The reason for each column that is not used, by its `full_name`.
        nesting: For a database, the columns that are made from it for each set.
        periodic: Whether every structure of training had a cell, or none. None allows both.
        profiles: What each table in use was like in training, to hold new data against.
    """

    tables: dict[str, TableSchema]
    entity: str = MAIN
    question: Question | None = None
    horizon: str | None = None
    reading: dict[str, Any] = field(default_factory=dict)
    classes: tuple[str, ...] = ()
    label_type: str = ""
    keep: tuple[str, ...] = ()
    left_out: dict[str, str] = field(default_factory=dict)
    nesting: Nesting | None = None
    periodic: bool | None = None
    profiles: dict[str, TableProfile] = field(default_factory=dict, compare=False)

    @classmethod
    def of_elements(cls, tables: Mapping[str, tuple[tuple[Column, ...], Roles]], **fields: Any) -> Self:
        """Return the schema of a table of elements and its further tables, given the columns and roles of each."""
        described = {}
        for name, (columns, roles) in tables.items():
            bare = tuple(map(_without_cells, columns))
            if name == MAIN:
                described[name] = TableSchema(bare, roles, key=roles.set)
            else:
                described[name] = TableSchema(bare, roles, links=(Link(roles.set, MAIN),))
        return cls(described, **fields)


def full_name(table: str, column: str) -> str:
    return column if table == MAIN else f"{table}.{column}"


def _without_cells(column: Column) -> Column:
    return replace(column, categories=tuple(word for word in MISSING_CATEGORIES if word in column.categories))
