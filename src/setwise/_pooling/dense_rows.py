"""A ReLU network on each element, fused with sum and max pooling: the body of DeepSets, in tiles of rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from setwise._pooling import dense_kernels, reference
from setwise._pooling.dense_stack import Layer, Stack, padded_parameters, relu_stack, summed_gradients
from setwise._pooling.dispatch import (
    as_array,
    reference_gradients,
    run_ranges,
    split_by_cost,
    suits_kernels,
    weight_array,
)
from setwise._pooling.layout import set_index

TILE_ROWS = 512


def relu_network_pool(
    values: Tensor, layers: Sequence[Layer], offsets: np.ndarray, weights: Tensor | None, *, with_max: bool
) -> Tensor:
    """Return each set's weighted sum of the last ReLU layer, followed, ``with_max``, by its maximum."""
    flat = [tensor for layer in layers for tensor in layer]
    if not suits_kernels(values, weights, *flat) or (weights is not None and weights.requires_grad):
        return plain(offsets, with_max, values, weights, *flat)
    parameters = padded_parameters(layers, values.shape[1])
    pooled = _Pooled.apply(offsets, with_max, torch.is_grad_enabled(), values, weights, *parameters)
    width, padded = len(flat[-1]), len(parameters[-1])
    return pooled if width == padded else pooled.unflatten(1, (-1, padded))[:, :, :width].flatten(1)


def plain(offsets: np.ndarray, with_max: bool, values: Tensor, weights: Tensor | None, *parameters: Tensor) -> Tensor:
    """The same in plain torch."""
    arguments = relu_stack(values, parameters), set_index(offsets, values.device), len(offsets) - 1, weights
    total = reference.segment_sum(*arguments)
    return torch.cat([total, reference.segment_max(*arguments)], 1) if with_max else total


class _Pooled(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        offsets: np.ndarray,
        with_max: bool,
        keep: bool,
        values: Tensor,
        weights: Tensor | None,
        *parameters: Tensor,
    ) -> Any:
        sizes, width = np.diff(offsets), len(parameters[-1])
        rows, w, index = values.detach(), weight_array(weights, values), np.repeat(np.arange(len(sizes)), sizes)
        total = np.zeros((len(sizes), width), np.float32)
        peak, ties = np.zeros((2, len(sizes) if with_max else 0, width), np.float32)
        stack = Stack(parameters)
        tiles: dict[int, list[tuple[slice, list[Tensor]]]] = {}

        def run(first: int, last: int) -> None:
            tiles[first] = []
            for start in range(offsets[first], offsets[last], TILE_ROWS):
                tile = slice(start, min(start + TILE_ROWS, offsets[last]))
                outputs = stack.forward(rows[tile])
                dense_kernels.pool_rows(outputs[-1].numpy(), stack.biases[-1], w[tile], index[tile], total, peak, ties)
                if keep:
                    tiles[first].append((tile, outputs))

        ranges = split_by_cost(sizes * sum(weight.numel() for weight in parameters[::2]) // 8)
        run_ranges(run, ranges)
        ctx.save_for_backward(values, weights, *parameters)
        ctx.state = offsets, with_max, ranges, tiles, w, index, peak, ties
        # Adding zero times the sum lets a NaN show in the maximum too.
        return torch.from_numpy(np.concatenate([total, peak + 0 * total], 1) if with_max else total)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        values, _, *parameters = inputs = ctx.saved_tensors
        offsets, with_max, ranges, tiles, w, index, peak, ties = ctx.state
        needed = ctx.needs_input_grad[3:]
        if torch.is_grad_enabled() or not suits_kernels(gradient):
            found = reference_gradients(lambda *given: plain(offsets, with_max, *given), inputs, needed, gradient)
            return None, None, None, *found
        width = len(parameters[-1])
        grad_total = as_array(gradient[:, :width])
        grad_per_tie = as_array(gradient[:, width:]) / np.where(ties > 0, ties, np.float32(1)) if with_max else ties
        grad_values = values.new_empty(values.shape) if needed[0] else None

        def run(first: int, _: int) -> Stack:
            stack = Stack(parameters, gradients=True)
            for tile, outputs in reversed(tiles[first]):  # The last tiles are the ones still in cache.
                grad = torch.empty_like(outputs[-1])
                dense_kernels.unpool_rows(
                    outputs[-1].numpy(),
                    w[tile],
                    index[tile],
                    grad_total,
                    peak,
                    grad_per_tie,
                    grad.numpy(),
                    stack.bias_gradients[-1],
                )
                grad = stack.backward(outputs, grad)
                if grad_values is not None:
                    torch.mm(grad, stack.weights[0], out=grad_values[tile])
            return stack

        return None, None, None, grad_values, None, *summed_gradients(run_ranges(run, ranges))
