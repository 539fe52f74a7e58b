"""Building the `Sets` that a `Nesting` describes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from setwise._build.nested.database import DAY, NEVER, Database, at
from setwise._build.nested.names import Namer
from setwise._build.nested.ranges import Ranges
from setwise._build.nested.summaries import Subjects, is_seen, summarise
from setwise._jit import map_threads
from setwise._schema.columns import Column, Roles
from setwise._schema.nesting import Block, Nesting, Recent, Window
from setwise._sets import Rows, Sets, offsets_from_sizes
from setwise._sources.table import ROW

RECENT_ROWS = 12  # A further table holds this many of a set's rows, and those of the same time as the oldest.
MOST_RECENT_ROWS = 48  # Where those ties would bring it past this, they are all left out.

Made = tuple[np.ndarray, Column]


def subjects_of(database: Database, nesting: Nesting, rows: np.ndarray, cutoffs: np.ndarray | None) -> Subjects:
    """Return the entity's rows as their cutoffs show them. One that does not exist yet is no row."""
    entity = database.schema.entity
    cutoffs = np.full(len(rows), NEVER) if cutoffs is None else cutoffs
    if nesting.origin is None:  # A row that gives its own cutoff is known at that moment.
        rows = np.where(is_seen(at(database.times(entity), rows, NEVER), cutoffs), rows, -1)
    return Subjects(entity, rows, cutoffs, nesting.unit, DAY if nesting.dated else 1.0)


def nested_sets(
    database: Database, subjects: Subjects, past: np.ndarray, roles: Roles, threads: int = 1, **fields: Any
) -> Sets:
    """Return the sets of the schema's nesting. ``past`` has its columns of earlier outcomes.

    ``fields`` are the attributes of `Sets` with an entry a set.
    """
    nesting = database.nesting
    namer = Namer(database.schema, nesting.unit, nesting.dated)
    leading = [(cells, Column(name)) for name, cells in zip(nesting.past, past.T, strict=True)]
    leading += calendar(subjects, nesting)
    values, columns = _stacked(database, subjects, nesting.blocks, namer, threads, leading)
    tables = {
        name: _recent(database, subjects, recent, namer, Roles(set=roles.set), fields["ids"], threads)
        for name, recent in nesting.recent.items()
    }
    stored = Rows(values, row_numbers=at(database.frames[subjects.table][ROW].to_numpy(), subjects.rows, -1))
    n_sets = len(values)
    fields["schema"] = database.schema
    return Sets._over(
        stored, np.arange(n_sets), np.ones(n_sets, np.int64), columns=columns, roles=roles, tables=tables, **fields
    )


def calendar(subjects: Subjects, nesting: Nesting) -> list[Made]:
    """Return where each cutoff lies in the cycles that are longer than the horizon."""
    if not (nesting.timed and nesting.dated):
        return []
    days = subjects.cutoffs / DAY
    moments = np.floor(days).astype("datetime64[D]")
    cycles = {
        "day of the year of the cutoff": (365, (moments - moments.astype("datetime64[Y]")).astype(np.float64) + 1),
        "weekday of the cutoff": (7, (np.floor(days) + 3) % 7),
        "hour of the cutoff": (1, days % 1 * 24),
    }
    return [(cells, Column(name)) for name, (length, cells) in cycles.items() if nesting.unit < length * DAY]


def _stacked(
    database: Database,
    subjects: Subjects,
    blocks: Sequence[Block],
    namer: Namer,
    threads: int,
    leading: Sequence[Made] = (),
) -> tuple[np.ndarray, tuple[Column, ...]]:
    firsts = np.cumsum([len(leading), *(len(block.summaries) for block in blocks)])
    by_column = np.empty((firsts[-1], len(subjects.rows)), np.float64 if database.nesting.is_wide else np.float32)
    for index, (cells, _) in enumerate(leading):
        by_column[index] = cells

    def fill(place: int) -> list[Column]:
        block, columns = blocks[place], []
        for index, (cells, column) in enumerate(summarise(database, subjects, block)):
            by_column[firsts[place] + index] = cells
            columns.append(replace(column, name=namer.summary(block, block.summaries[index])))
        return columns

    of_blocks = map_threads(fill, range(len(blocks)), threads)
    return np.ascontiguousarray(by_column.T), _distinct(chain((column for _, column in leading), *of_blocks))


def _distinct(columns: Iterable[Column]) -> tuple[Column, ...]:
    """A column of the user's may have the name of a summary."""
    named: dict[str, Column] = {}
    for column in columns:
        name = column.name
        while name in named:
            name += "'"
        named[name] = replace(column, name=name)
    return tuple(named.values())


def _recent(
    database: Database, subjects: Subjects, recent: Recent, namer: Namer, roles: Roles, ids: np.ndarray, threads: int
) -> Sets:
    ranges = Ranges(database.reach([recent.step]), subjects.rows, subjects.cutoffs, subjects.unit)
    firsts = ranges.firsts(Window("rows", RECENT_ROWS))
    after_ties = ranges.after(firsts)
    firsts = np.where(ranges.stops - firsts > MOST_RECENT_ROWS, after_ties, firsts)
    sizes = ranges.stops - firsts
    starts = offsets_from_sizes(sizes)[:-1]
    rows = ranges.rows[np.repeat(firsts - starts, sizes) + np.arange(sizes.sum())]
    each = replace(subjects, table=recent.step.table, rows=rows, cutoffs=np.repeat(subjects.cutoffs, sizes))
    values, columns = _stacked(database, each, recent.blocks, namer, threads)
    stored = Rows(values, row_numbers=database.frames[each.table][ROW].to_numpy()[rows])
    return Sets._over(stored, starts, sizes, columns=columns, roles=roles, ids=ids)
