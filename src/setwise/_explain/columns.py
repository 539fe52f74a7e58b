"""The columns that lead each set's prediction: how far it moves when one is made typical in all the set's rows."""

from dataclasses import replace

import numpy as np

from setwise._arrays import scatter
from setwise._arrays.hashes import mixed
from setwise._columns.features import Features
from setwise._columns.preprocessing import chunks
from setwise._explain.effects import ExplainedModel
from setwise._explain.removals import MOST_ROWS
from setwise._explain.tables import (
    block_name,
    blocks_of,
    column_names,
    only_rows,
    put_together,
    taken_apart,
    weights_of,
)
from setwise._sets import Sets

_MOST_TRIED = 10
_MOST_LEADING = 5
# A column is not listed if its effect is at most this part of the first one's.
_NEGLIGIBLE = 0.01


def leading_columns(
    subject: ExplainedModel, sets: Sets, effects: list[np.ndarray], asked: np.ndarray
) -> list[dict[str, float]]:
    """Return, for each of a bounded chunk of sets, its leading columns and their effects on output ``asked``.

    Of many columns, only those are tried that are least typical in the rows with the largest ``effects``.
    """
    preprocessing, names = subject.preprocessing, column_names(subject.preprocessing)
    features, blocks = list(preprocessing.tables.values()), blocks_of(preprocessing)
    if not blocks:
        return [{} for _ in range(len(sets))]
    tables, effects = map(list, zip(*map(_thinned, taken_apart(preprocessing, sets), effects), strict=True))
    plain = [typical_cells(table, own) for table, own in zip(tables, features, strict=True)]
    oddness = [_oddness(*each) for each in zip(tables, plain, effects, features, strict=True)]
    scores = np.column_stack([oddness[block.table][:, block.places].max(1) for block in blocks])
    tried = np.argsort(-scores, 1, kind="stable")[:, :_MOST_TRIED]
    homes = [np.zeros(len(table.columns), np.int64) for table in tables]
    for number, block in enumerate(blocks):
        homes[block.table][list(block.places)] = number

    def predicted(changed: np.ndarray) -> np.ndarray:
        each = [
            replace(table, values=np.where(home == changed[table.set_index, None], usual, table.values))
            for table, home, usual in zip(tables, homes, plain, strict=True)
        ]
        whole, found = put_together(preprocessing, each, sets.cutoffs), []
        for view in (preprocessing.view(whole[chunk]) for chunk in chunks(whole)):
            found.append(view.main.sets.mean(subject.predict(view)) if view.per_element else subject.predict(view))
        return np.concatenate(found)[np.arange(len(sets)), asked]

    moves = predicted(np.full(len(sets), -1))[:, None] - np.column_stack([predicted(each) for each in tried.T])
    order, labels = np.argsort(-np.abs(moves), 1, kind="stable"), [block_name(names, block) for block in blocks]
    return [
        {
            labels[tried[i, k]]: float(moves[i, k])
            for k in own[:_MOST_LEADING]
            if abs(moves[i, k]) > _NEGLIGIBLE * abs(moves[i, own[0]])
        }
        for i, own in enumerate(order)
    ]


def _thinned(table: Sets, effects: np.ndarray) -> tuple[Sets, np.ndarray]:
    """Of a large set, keep the rows of the largest effects, and an even sample of the others that stands for them."""
    if table.sizes.max(initial=0) <= MOST_ROWS:
        return table, effects
    index, half, rank = table.set_index, MOST_ROWS // 2, np.empty(len(effects), np.int64)
    rank[np.lexsort((row_draws(table), -np.abs(effects), index))] = np.arange(len(index)) - table.offsets[index]
    step = np.where(rank < half, 1, np.maximum(table.sizes - half, half)[index] // half)
    kept = np.flatnonzero(rank % step == 0)
    return only_rows(table, kept, (weights_of(table) * step)[kept]), effects[kept] * step[kept]


def typical_cells(table: Sets, features: Features) -> np.ndarray:
    """Return each cell as it typically was in training: the median, or no text.

    Positions and times are scattered instead, since rows that coincide would be anything but typical.
    """
    seen = features.seen
    usual = seen.typical[len(seen.typical) // 2]
    cells, draws = np.tile(usual, (len(table.values), 1)), row_draws(table)
    for k, column in enumerate(table.columns):
        if column.kind == "text":
            cells[:, k] = np.nan
        elif column.name in table.roles.positions:
            cells[:, k] = seen.low[k] + (seen.high[k] - seen.low[k]) * (0.25 + (draws * 37 * (k + 1) ** 2) % 1 / 2)
        elif column.name == table.roles.time and table.cutoffs is not None:
            cutoffs = table.cutoffs[table.set_index]
            cells[:, k] = cutoffs - np.clip(cutoffs - seen.low[k], 1e-6, seen.high[k] - seen.low[k]) * (1 - draws)
        elif column.name == table.roles.time:
            cells[:, k] = seen.typical[(draws * len(seen.typical)).astype(np.int64), k]
    return cells


def row_draws(table: Sets) -> np.ndarray:
    """Return a number from 0 to 1 for each row, which looks random and depends on its cells alone."""
    keys = np.zeros(len(table.values), np.uint64)
    for k in [k for k, column in enumerate(table.columns) if column.kind != "text"][:8]:
        keys = mixed(keys + np.nan_to_num(table.values[:, k]).view(np.uint64))
    return (keys >> np.uint64(11)) * 2.0**-53


def _oddness(table: Sets, usual: np.ndarray, effects: np.ndarray, features: Features) -> np.ndarray:
    """Return, for each set and column, how far the cells lie to one side of the typical, weighted by the effects."""
    span, numeric = features.seen.high - features.seen.low, [each.kind in ("numeric", "date") for each in table.columns]
    gaps = np.where(numeric, 6 * (table.values - usual) / np.where(span > 0, span, np.inf), table.values != usual)
    return np.abs(scatter(np.nan_to_num(gaps) * effects[:, None], table.set_index, len(table)))
