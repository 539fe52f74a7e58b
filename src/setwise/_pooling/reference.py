"""Plain torch forms of every operation: differentiable to any order, on any device and type.

The fast paths are tested against these. The pair sums here store every pair.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from setwise._pooling.layout import MOST_TUPLES, tuple_tiles


def weighted(values: Tensor, weights: Tensor | None) -> Tensor:
    """Multiply each row by its weight."""
    return values if weights is None else values * weights[:, None]


def segment_sum(values: Tensor, index: Tensor, n_sets: int, weights: Tensor | None = None) -> Tensor:
    """Return the weighted sum of each set's rows."""
    values = weighted(values, weights)
    # Half precision stops counting at 256 or 2,048, so it is summed in single precision.
    wide = values.to(torch.promote_types(values.dtype, torch.float32))
    return wide.new_zeros((n_sets, values.shape[1])).index_add(0, index, wide).to(values.dtype)


def divide_or_zero(totals: Tensor, counts: Tensor) -> Tensor:
    """Divide, giving zero where the count is not positive."""
    present = counts > 0
    return totals * (present / torch.where(present, counts, 1))


def segment_peak(values: Tensor, index: Tensor, n_sets: int, weights: Tensor | None = None) -> Tensor:
    """Return each set's maximum over rows of positive weight, minus infinity if there is none. It has no gradient."""
    values = values.detach()
    if weights is not None:
        values = values.masked_fill(weights[:, None] <= 0, -torch.inf)
    lowest = values.new_full((n_sets, values.shape[1]), -torch.inf)
    return lowest.scatter_reduce(0, index[:, None].expand_as(values), values, "amax")


def segment_max(values: Tensor, index: Tensor, n_sets: int, weights: Tensor | None = None) -> Tensor:
    """Return each set's maximum, or zero for an empty set. Tied rows share the gradient by weight."""
    peak = segment_peak(values, index, n_sets, weights)
    shares = weighted((values == peak[index]).to(values.dtype), None if weights is None else weights.detach())
    carriers = torch.where(values.isfinite(), values - values.detach(), 0) * shares
    ties = segment_sum(shares, index, n_sets)
    return torch.where((ties > 0) | peak.isnan(), peak, 0) + divide_or_zero(segment_sum(carriers, index, n_sets), ties)


def shifted_exp(values: Tensor, index: Tensor, n_sets: int, weights: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return ``weights * exp(values - peak)`` for each row, and each set's peak (zero for an empty set)."""
    peak = segment_peak(values, index, n_sets, weights).nan_to_num(nan=torch.nan, posinf=0, neginf=0)
    shifted = values - peak[index]
    if weights is not None:  # A row of weight zero may lie far above the peak.
        shifted = shifted.masked_fill((weights[:, None] <= 0) & (shifted > 0), 0)
    return weighted(shifted.exp(), weights), peak


def tuple_terms(function: Callable[..., Tensor], members: Sequence[Tensor], weights: Sequence[Tensor] | None) -> Tensor:
    """Return ``function(*members)`` times the given weights, one row a tuple."""
    terms = function(*members)
    for weight in weights or ():
        terms = weighted(terms, weight)
    return terms


def without_self(rows: list[Tensor], include_self: bool) -> list[Tensor]:
    """Drop the pairs of a row with itself, unless they are wanted."""
    if include_self:
        return rows
    apart = rows[0] != rows[1]
    return [row[apart] for row in rows]


def tuple_sum(
    function: Callable[..., Tensor],
    values: Tensor,
    offsets: np.ndarray,
    weights: Tensor | None = None,
    *,
    order: int = 2,
    include_self: bool = True,
) -> Tensor:
    """Return for each row i the sum of ``w[j] w[k] ... function(x[i], x[j], x[k], ...)`` over j, k, ... in its set."""
    rows = without_self(next(tuple_tiles(offsets, order, MOST_TUPLES, values.device)), include_self)
    others = None if weights is None else [weights[row] for row in rows[1:]]
    return segment_sum(tuple_terms(function, [values[row] for row in rows], others), rows[0], values.shape[0])


def pair_relu_sum(u: Tensor, v: Tensor, offsets: np.ndarray, weights: Tensor | None = None) -> Tensor:
    """Return the sum over j in i's set of ``w[j] * relu(u[i] + v[j])``."""
    i, j = next(tuple_tiles(offsets, 2, MOST_TUPLES, u.device))
    return segment_sum(torch.relu(u[i] + v[j]), i, u.shape[0], None if weights is None else weights[j])
