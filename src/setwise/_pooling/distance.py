"""Messages between elements, filtered channel by channel by a function of their distance."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from setwise._pooling import distance_kernels, reference, tiles
from setwise._pooling.dense_stack import pad_to_lanes
from setwise._pooling.dispatch import as_array, reference_gradients, run_ranges, split_by_cost, suits_kernels
from setwise._pooling.layout import check_tuple_count


def distance_sum(positions: Tensor, messages: Tensor, table: Tensor, offsets: np.ndarray) -> Tensor:
    """Return the sum over j in i's set of ``messages[j] * F(|positions[i] - positions[j]|)``.

    F is the cubic B-spline whose coefficient k, a row of ``table``, sits at distance k - 1. It is constant from
    distance ``len(table) - 4`` on.
    """
    if not suits_kernels(positions, messages, table) or positions.requires_grad:
        return tiles.tuple_sum(_message, [table], torch.cat([messages, positions], 1), offsets)
    check_tuple_count(offsets, 2)
    return _Filtered.apply(offsets, positions, pad_to_lanes(messages), pad_to_lanes(table))[:, : table.shape[1]]


def plain(offsets: np.ndarray, positions: Tensor, messages: Tensor, table: Tensor) -> Tensor:
    """The same in plain torch, storing the pairs."""
    return reference.tuple_sum(lambda a, b: _message([table], a, b), torch.cat([messages, positions], 1), offsets)


def _message(parameters: Sequence[Tensor], first: Tensor, second: Tensor) -> Tensor:
    (table,) = parameters
    width = table.shape[1]
    squared = (first[:, width:] - second[:, width:]).square().sum(1, keepdim=True)
    # The root has no derivative at zero, where an element meets itself or its copy.
    distance = (torch.where(squared == 0, 1, squared).sqrt() * (squared != 0)).clamp(max=len(table) - 4)
    knot = distance.detach().nan_to_num().floor()
    t = distance - knot
    basis = torch.cat([(1 - t) ** 3, (3 * t - 6) * t * t + 4, ((3 - 3 * t) * t + 3) * t + 1, t**3], 1) / 6
    # A dense product is far quicker to differentiate than four gathers from a table that every pair shares.
    columns = knot.long() + torch.arange(4, device=knot.device)
    return second[:, :width] * (basis.new_zeros((basis.shape[0], len(table))).scatter(1, columns, basis) @ table)


class _Filtered(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, offsets: np.ndarray, positions: Tensor, messages: Tensor, table: Tensor) -> Any:
        ctx.offsets, ctx.ranges = offsets, split_by_cost(np.diff(offsets) ** 2 * table.shape[1] * 2)
        ctx.save_for_backward(positions, messages, table)
        arrays, out = (as_array(positions.T), as_array(messages), as_array(table)), messages.new_zeros(messages.shape)
        totals = out.numpy()
        run_ranges(lambda first, last: distance_kernels.forward(*arrays, offsets[first : last + 1], totals), ctx.ranges)
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        positions, messages, table = inputs = ctx.saved_tensors
        if torch.is_grad_enabled() or not suits_kernels(gradient):
            needed = ctx.needs_input_grad[1:]
            return None, *reference_gradients(lambda *given: plain(ctx.offsets, *given), inputs, needed, gradient)
        arrays, g = (as_array(positions.T), as_array(messages), as_array(table)), as_array(gradient)
        grad_messages = messages.new_zeros(messages.shape)
        totals = grad_messages.numpy()

        def run(first: int, last: int) -> Tensor:
            grad_table = table.new_zeros(table.shape)
            distance_kernels.backward(*arrays, ctx.offsets[first : last + 1], g, totals, grad_table.numpy())
            return grad_table

        first, *others = run_ranges(run, ctx.ranges)
        return None, None, grad_messages, sum(others, first)
