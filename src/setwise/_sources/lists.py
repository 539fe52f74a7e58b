"""A source with lists, in the shape that a schema expects: each list as one element's vector, or as a collection."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import polars as pl

from setwise._schema.schema import TableSchema
from setwise._sources.formats.frames import frame_table
from setwise._sources.names import Finder
from setwise._sources.table import Reading, Table, select

# The table of the values that an event has once. In the main table, an event without elements would lose them.
SINGLE_VALUES = "events"


def vector_of(name: str) -> str:
    """The vector that a column such as v_3 would be part of, or ""."""
    base, _, index = name.rpartition("_")
    return base if index.isdecimal() else ""


def with_vectors(table: Table, reading: Reading) -> Table:
    if table.as_vectors is None:
        return table
    reading.findings.add("lists_are_vectors", table.source)
    return replace(table.as_vectors(), source=table.source, streamed=table.streamed, reading=table.reading)


def has_collection(table: Table, name: str) -> bool:
    """Whether a schema's further table can be taken from the main source."""
    found = {each or "others" for each in table.collections.values()}
    return name in found or (name == SINGLE_VALUES and bool(found))


def vectors_like(table: Table, known: TableSchema, reading: Reading) -> Table:
    """The table with the schema's vectors, also one that no row gives. An empty source gets the schema's columns."""
    wanted = [column.name for column in known.columns]
    if not table.names:
        names = dict.fromkeys([*reading.expected, *wanted, *filter(None, [known.roles.weight, known.roles.cutoff])])
        return frame_table(pl.DataFrame(schema=list(names)), table.source)
    finder = Finder(table.names, table.source)
    bases = {name: base for name in wanted if (base := vector_of(name)) and not finder.get(name)}
    lists = {base: found for base in dict.fromkeys(bases.values()) if (found := finder.get(base))}
    if not lists:
        return table
    blank = {
        base for base, found in lists.items() if not any(each[found].count() for each in table.load([found], [found]))
    }
    absent, vectors = [name for name, base in bases.items() if base in blank], with_vectors(table, reading)
    taken, given = Counter(bases.values()), Counter(map(vector_of, vectors.names))
    for base, found in lists.items():
        if given[found] > taken[base]:
            reading.findings.add("wider_vector", table.source, name=found, given=given[found], wanted=taken[base])

    def load(names: Sequence[str], text: Collection[str]) -> Iterator[pl.DataFrame]:
        for frame in vectors.load([name for name in names if name not in absent], text):
            nulls = (pl.repeat(None, len(frame), dtype=pl.Float64, eager=True).alias(name) for name in absent)
            yield select(frame.with_columns(nulls), names)

    return replace(vectors, names=[*vectors.names, *absent], load=load) if absent else vectors
