"""Where each column of a model's sets comes from: the user's table, column and window of time."""

from dataclasses import dataclass

from setwise._build.nested.names import Namer
from setwise._columns.preprocessing import Preprocessing
from setwise._schema.nesting import Block, Summary
from setwise._schema.schema import MAIN, Schema

# What stands for the column where a number is about a table's rows as such.
COUNT, RECENCY = "number of rows", "recency"
ALL_TIME, _AMONG_RECENT = "at any time", "each of the latest rows"


@dataclass(frozen=True)
class Source:
    """``through`` names the tables whose links lead to ``table``. ``window`` is "" for what has no time."""

    table: str
    column: str
    window: str = ""
    through: tuple[str, ...] = ()


def sources_of(preprocessing: Preprocessing, schema: Schema) -> list[list[Source]]:
    """Return the source of each column, table by table."""
    found = []
    for name, features in preprocessing.tables.items():
        if schema.nesting is None:
            found.append([Source(name, column.name) for column in features.columns])
            continue
        known = _nested_sources(schema, name)
        names = [column.name for column in features.columns]
        found.append([known.get(each, Source("the calendar", each)) for each in names])
    return found


def rows_source(schema: Schema, name: str, column: str) -> Source:
    """Return the source of the `COUNT` or the `RECENCY` of one of the sets' tables."""
    if schema.nesting is None or name == MAIN:
        return Source(name, column)
    return Source(schema.nesting.recent[name].step.table, column, _AMONG_RECENT)


def _nested_sources(schema: Schema, name: str) -> dict[str, Source]:
    nesting = schema.nesting
    assert nesting is not None
    namer = Namer(schema, nesting.unit, nesting.dated)
    start = schema.entity if name == MAIN else nesting.recent[name].step.table
    blocks = nesting.blocks if name == MAIN else nesting.recent[name].blocks
    found = {each: Source("earlier outcomes", "outcome") for each in nesting.past}
    for block in blocks:
        through = tuple(step.end for step in block.path)
        for summary in block.summaries:
            table, column = _read_by(block, summary, start)
            window = (namer._window(summary.window).strip() or ALL_TIME) if block.chain else ""
            source = Source(table, column, window if name == MAIN else _AMONG_RECENT, through)
            found[namer.summary(block, summary)] = source
    return found


def _read_by(block: Block, summary: Summary, start: str) -> tuple[str, str]:
    table = block.path[-1].end if block.path else start
    if summary.measure is None:
        return table, RECENCY if summary.statistic in ("since first", "since last", "span", "age") else COUNT
    lookup = summary.measure.lookup
    return lookup.parent if lookup else table, summary.measure.column
