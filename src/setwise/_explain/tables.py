"""The tables of some sets as a list, in a model's columns, so that their rows and cells can be changed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from setwise._columns.preprocessing import MAIN, Preprocessing, tables_of
from setwise._sets import Sets, offsets_from_sizes


@dataclass(frozen=True)
class Block:
    """Columns that change together, by their ``places`` in table number ``table``. Positions are one block."""

    table: int
    places: tuple[int, ...]


def taken_apart(preprocessing: Preprocessing, sets: Sets) -> list[Sets]:
    """Return the model's tables, the main one first, each with its rows in memory and with no tables of its own."""
    given = tables_of(sets)
    return [replace(table.align(given[name]), tables={}) for name, table in preprocessing.tables.items()]


def put_together(preprocessing: Preprocessing, tables: Sequence[Sets], cutoffs: np.ndarray | None) -> Sets:
    main, *further = tables
    return replace(main, tables=dict(zip(list(preprocessing.tables)[1:], further, strict=True)), cutoffs=cutoffs)


def only_rows(table: Sets, kept: np.ndarray, weights: np.ndarray) -> Sets:
    """Return the same sets with only the rows at the places ``kept``, under new ``weights``."""
    offsets = offsets_from_sizes(np.bincount(table.set_index[kept], minlength=len(table)))
    return replace(
        table, values=table.values[kept], offsets=offsets, weights=weights, row_target=None, row_numbers=None
    )


def blocks_of(preprocessing: Preprocessing) -> list[Block]:
    found = []
    for number, table in enumerate(preprocessing.tables.values()):
        positions = tuple(k for k, column in enumerate(table.columns) if column.name in table.roles.positions)
        cell = [k for k, column in enumerate(table.columns) if column.name in table.roles.cell]
        found += [Block(number, (k,)) for k in range(len(table.columns)) if k not in (*positions, *cell)]
        found += [Block(number, positions)] if positions else []
    return found


def column_names(preprocessing: Preprocessing) -> list[list[str]]:
    """Return each table's columns. Those of a further table have its name and a dot in front."""
    return [
        [column.name if name == MAIN else f"{name}.{column.name}" for column in table.columns]
        for name, table in preprocessing.tables.items()
    ]


def block_name(names: list[list[str]], block: Block) -> str:
    own = [names[block.table][k] for k in block.places]
    return ", ".join(own) if len(own) <= 3 else f"{own[0]} to {own[-1]}"


def weights_of(table: Sets) -> np.ndarray:
    return np.ones(len(table.values)) if table.weights is None else np.asarray(table.weights)
