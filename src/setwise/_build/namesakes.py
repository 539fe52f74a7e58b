"""A column named like another table's label may be that label again, or another quantity: a purchase's amount, say."""

from collections.abc import Sequence

import polars as pl

from setwise._sources.spelling.numbers import MISSING_NUMBERS, as_text, blank_missing
from setwise._sources.table import Reading, Table

# A label has one value a set, but a few sets may spell it in two ways.
_MOST_DISAGREEING = 0.1


def varies_within_sets(table: Table, ids: Sequence[str], name: str, reading: Reading) -> bool:
    """Return whether it does in the table's first batch. Only sets that give the column twice can tell."""
    frame = next(iter(table.load([*ids, name], {*ids, name})), None)
    if frame is None:
        return False
    cells = blank_missing(as_text(frame[name]), reading, MISSING_NUMBERS)
    given = pl.DataFrame({"set": frame[list(ids)].to_struct(), "cell": cells}).drop_nulls("cell")
    sets = given.group_by("set").agg(pl.len(), pl.col("cell").n_unique())
    return int((sets["cell"] > 1).sum()) > _MOST_DISAGREEING * int((sets["len"] > 1).sum())


def same_cells(one: Table, other: Table, name: str) -> bool:
    """Return whether the first batches of two tables agree in a column, row by row."""
    first, second = (next(iter(table.load([name], {name})), None) for table in (one, other))
    return first is not None and second is not None and as_text(first[name]).equals(as_text(second[name]))
