"""Statistics of numbers that need each set's rows sorted."""

import numpy as np

from setwise._arrays import Array, Segments, scatter
from setwise._arrays.segments import Order
from setwise._columns.names import Named, each_named, joined, labels, named
from setwise._columns.scaling import or_zero

_PERCENTS = (10, 25, 50, 75, 90)
# Each a hair below its round number, so that rounding never decides whether a share has reached it.
_QUANTILES = np.array(_PERCENTS) / 100 - 1e-7


def distinct(sets: Segments, order: Order) -> Array:
    """Return how many different values each set holds, or about how many it would at the size it was scaled to."""
    count = np.rint(scatter(or_zero(order.own / order.equal), sets.index, sets.count))
    if sets.growth is None:
        return count
    scaled = count / sets.growth
    all_differ = scaled > sets.size - 1e-6
    return np.where(
        sets.growth > 1, np.maximum(scaled, np.minimum(count, sets.size)), np.where(all_differ, scaled, count)
    )


def ordered_statistics(sets: Segments, column: Named, order: Order) -> Named:
    """Return one column's quantiles, its number of different values, and the widest gap between two of them."""
    quantiles = sets.quantiles(column.values, order, _QUANTILES)
    others = {
        "number of distinct {}": distinct(sets, order),
        "widest gap in {}": sets.extreme(column.values - order.previous, "max"),
    }
    percentiles = named(quantiles, "{}th percentile of {}", labels(_PERCENTS), column.names)
    return joined([percentiles, each_named(others, column.names)])
