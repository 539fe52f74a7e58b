"""A list holds a set's elements or one element's vector. This decides which."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import polars as pl

from setwise._schema.quoting import shown
from setwise._sources.names import Finder
from setwise._sources.table import PRESENT, ROW, Reading, Table, select


def vector_of(name: str) -> str:
    """The vector that a column such as v_3 would be part of, or ""."""
    base, _, index = name.rpartition("_")
    return base if index.isdecimal() else ""


def with_vectors(table: Table, reading: Reading) -> Table:
    if table.as_vectors is None:
        return table
    reading.guess(f"Each row of {table.source} is one element, and each list in it is a vector of features.")
    return replace(table.as_vectors(), source=table.source, streamed=table.streamed)


def guess_vectors(table: Table, reading: Reading, *, further: bool = False) -> Table:
    """Equally long lists are vectors in rows that share an id; in a ``further`` table, also if they hold several."""
    if table.as_vectors is None or (table.numbered and not reading.expected):
        return table
    if further and all(_has_one_width(table, name) for name in table.collections):
        return with_vectors(table, reading)
    finder = Finder(table.names, table.source)
    ids = [found for name in reading.expected or table.defaults.set if (found := finder.get(name))]
    if len(ids) < max(len(reading.expected), 1) or any(name in table.collections for name in ids):
        return table
    frame = next(iter(table.load(ids, ids)), None)
    return table if frame is None or frame.n_unique() == len(frame) else with_vectors(table, reading)


def _has_one_width(table: Table, name: str) -> bool:
    """Whether all the lists that a column has are of one length, above 1. A format judges only by its first rows."""
    given = (frame.filter(frame[PRESENT]) if PRESENT in frame else frame for frame in table.load([name], ()))
    widths = {width for frame in given for width in frame[ROW].unique_counts().unique()}
    return len(widths) == 1 and widths != {1}


def vectors_like(table: Table, wanted: Sequence[str], reading: Reading) -> Table:
    """The table with the vectors among a model's ``wanted`` columns, also one that no row gives."""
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
            reading.doubt(
                f"The vectors {shown(found)} of {table.source} have {given[found]:,} values, and the model takes "
                f"{taken[base]:,}. Check that they were made as in training."
            )

    def load(names: Sequence[str], text: Collection[str]) -> Iterator[pl.DataFrame]:
        for frame in vectors.load([name for name in names if name not in absent], text):
            nulls = (pl.repeat(None, len(frame), dtype=pl.Float64, eager=True).alias(name) for name in absent)
            yield select(frame.with_columns(nulls), names)

    return replace(vectors, names=[*vectors.names, *absent], load=load) if absent else vectors
