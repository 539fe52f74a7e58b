"""A table's streams of tokens: those of its kinds, its numbers binned at several widths, and pairs within a row."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import combinations

import numpy as np

from setwise._arrays import Array
from setwise._columns.kind import Tokens
from setwise._columns.view import TableView

# Bins for each deviation of a measure: every power of 4 until a bin holds only 2^10 of single precision's 2^24 steps,
# past which rounding would move a thousandth of the values. Each fine width is a family of its own, which is used only
# where it lowers the left-out error.
_LADDER = [2**bits for bits in range(0, 24 - 10 + 1, 2)]
_COARSE, _FINE = _LADDER[:3], _LADDER[3:]
_MOST_BINNED, _MOST_FINE, _MOST_PAIRS = 24, 3, 8
# Keeps the edges of bins off round numbers.
_OFFSET = 0.3819660112501051
# Larger than any key, so that two keys make one.
_SPAN = 2**31


def streams_of(table: TableView) -> dict[str, Callable[[], Tokens]]:
    """Return, by name, a function that gives each stream."""
    features = table.features
    streams = {name: stream for kind in features.kinds for name, stream in kind.tokens(table.cells).items()}
    categories = [name for name in streams if name.startswith("category")]
    measures = np.concatenate([features.varying, features.fixed]).tolist()
    for k in measures if len(measures) <= _MOST_BINNED else features.numbers.tolist():
        for count in _COARSE[: None if k < features.n_unlogged else 2]:
            streams[f"bins {k} {count}"] = partial(_binned, "bins", table, k, count)
    # A fine bin is exact only where a graph's inputs are: in a column that is rounded to single precision anyway.
    # Of a number that describes a whole set, it would be little more than a name for that set.
    for k in features.rounded[:_MOST_FINE] if len(features.rounded) <= _MOST_FINE else ():
        for count in _FINE:
            streams[f"fine bins {k} {count}"] = partial(_binned, f"fine bins {count}", table, k, count)
            streams[f"fine gaps {k} {count}"] = partial(_below_greatest, table, k, count)
    numbers = [partial(_binned, "", table, k, 3) for k in features.numbers.tolist()]
    singles = [streams[name] for name in categories]
    sizes = [partial(_magnitude, table, k) for k in features.numbers.tolist()]
    groups: list[Iterable[tuple[Callable[[], Tokens], Callable[[], Tokens]]]] = [
        [(a, b) for b in sizes for a in singles],
        combinations(singles, 2),
        combinations(numbers, 2),
    ]
    for number, group in enumerate(groups):
        for place, pair in enumerate(list(group)[:_MOST_PAIRS]):
            streams[f"pairs {number} {place}"] = partial(_paired, *pair)
    return streams


def _keys(values: Array) -> Array:
    return np.where(np.isnan(values), -(2.0**29), np.floor(np.clip(values + _OFFSET, -(2.0**28), 2.0**28))).astype(
        np.int64
    )


def _binned(family: str, table: TableView, k: int, count: int) -> Tokens:
    return Tokens(family, _keys(table.z[:, k] * count))


def _below_greatest(table: TableView, k: int, count: int) -> Tokens:
    """Bin how far each value lies below its set's greatest, which no shift of the whole set changes."""
    return Tokens(f"fine bins {count}", _keys((table.sets.spread(table.moments.high[:, k]) - table.z[:, k]) * count))


def _magnitude(table: TableView, k: int) -> Tokens:
    """Bin a number in steps of a tenth of its own size, since its scale may differ from one category to the next."""
    scales = table.features.scales
    return Tokens("", _keys(np.arcsinh((table.z[:, k] + scales.centre[k] / scales.scale[k]) * 1000) * 10))


def _paired(first: Callable[[], Tokens], second: Callable[[], Tokens]) -> Tokens:
    return Tokens("pairs", first().keys * _SPAN + second().keys)
