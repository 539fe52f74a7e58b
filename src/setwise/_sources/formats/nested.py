"""Sources with one entry a set, turned into one row per element."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from setwise._schema.quoting import shown
from setwise._sets import Roles
from setwise._sources.names import USUAL_SETS, Finder, clean_names
from setwise._sources.table import DEFAULT_SET, PRESENT, ROW, Table
from setwise.errors import InputError


def spread(
    per_set: Sequence[pl.Series], per_element: Sequence[pl.Series], sizes: np.ndarray, first_row: int = 0
) -> pl.DataFrame:
    """Repeat each set's cells beside its elements. An empty set keeps one row, in which `PRESENT` is false."""
    owner = np.repeat(np.arange(len(sizes)), np.maximum(sizes, 1))
    columns = [*per_element]
    if len(owner) > sizes.sum():
        present = pl.Series(PRESENT, sizes[owner] > 0)
        source = (present.cum_sum().cast(pl.Int64) - 1).set(~present, None)
        columns = [*(column.gather(source) for column in per_element), present]
    return pl.DataFrame([*(column.gather(owner) for column in per_set), *columns, pl.Series(ROW, owner + first_row)])


def common_sizes(lengths: Mapping[str, np.ndarray], place: Callable[[int], str]) -> np.ndarray:
    """The lengths of the lists in each row, on which all list columns must agree."""
    (first, sizes), *others = lengths.items()
    for name, other in others:
        if len(rows := np.flatnonzero(other != sizes)):
            row = int(rows[0])
            raise InputError(
                f"At {place(row)}, {shown(first)} lists {sizes[row]} values and {shown(name)} lists {other[row]}. "
                "Each list needs one value an element: correct them, or pick some with --features or --ignore."
            )
    return sizes.astype(np.int64)


def uneven_vectors(name: str) -> InputError:
    return InputError(
        f"The elements in column {shown(name)} are lists of different lengths. Give every element the same features."
    )


def numbering(count: int, first: int = 0) -> pl.Series:
    """The ids of sets that have none."""
    return pl.Series(DEFAULT_SET, np.arange(first, first + count))


def with_set_column(table: Table) -> Table:
    """Mark a table as nested. If no column looks like ids, add `DEFAULT_SET`, which its ``load`` must supply."""
    finder = Finder(table.names, table.source)
    if found := next(filter(None, map(finder.get, (*USUAL_SETS, "id", "ids"))), None):
        return replace(table, nested=True, defaults=replace(table.defaults, set=(found,)))
    defaults: Roles = replace(table.defaults, set=(DEFAULT_SET,))
    names, optional = [DEFAULT_SET, *table.names], (DEFAULT_SET, *table.optional)
    return replace(table, nested=True, numbered=True, names=names, optional=optional, defaults=defaults)


def nested_table(
    per_set: Sequence[pl.Series], per_element: Sequence[pl.Series], sizes: np.ndarray, source: str, **fields: object
) -> Table:
    """A table of columns that are already in memory, with clean and distinct names."""
    columns = [*per_set, *per_element]
    names = clean_names([column.name for column in columns], source)
    renamed = [column.alias(name) for column, name in zip(columns, names, strict=True)]
    outer, inner = renamed[: len(per_set)], renamed[len(per_set) :]
    if DEFAULT_SET not in names:
        outer.append(numbering(len(sizes)))

    def load(wanted: Sequence[str], text: object) -> list[pl.DataFrame]:
        chosen = set(wanted)
        return [spread([c for c in outer if c.name in chosen], [c for c in inner if c.name in chosen], sizes)]

    table = Table(source, names, load, **fields)  # type: ignore[arg-type]
    return replace(table, nested=True) if table.defaults.set else with_set_column(table)
