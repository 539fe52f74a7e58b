"""A deep ReLU pair function summed over each element's set, in cache-sized tiles of pairs with recomputation."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from setwise._pooling import dense_kernels, dense_products, reference, tiles
from setwise._pooling.dense_stack import (
    Gradients,
    Layer,
    Stack,
    pad_to_lanes,
    padded_parameters,
    relu_stack,
    summed_gradients,
)
from setwise._pooling.dispatch import (
    as_array,
    reference_gradients,
    run_ranges,
    split_by_cost,
    suits_kernels,
    weight_array,
)
from setwise._pooling.layout import check_tuple_count

TILE_PAIRS = 3072


def pair_network_sum(
    u: Tensor, v: Tensor, layers: Sequence[Layer], offsets: np.ndarray, weights: Tensor | None
) -> Tensor:
    """Return the sum over j in i's set of ``w[j] * f(relu(u[i] + v[j]))``, f being ``layers``, each with a ReLU."""
    flat = [tensor for layer in layers for tensor in layer]
    if not suits_kernels(u, v, weights, *flat) or (weights is not None and weights.requires_grad):
        return tiles.tuple_sum(_pair, flat, torch.cat([u, v], 1), offsets, weights)
    check_tuple_count(offsets, 2)
    u, v = pad_to_lanes(u), pad_to_lanes(v)
    return _PairNetwork.apply(offsets, u, v, weights, *padded_parameters(layers, u.shape[1]))[:, : len(flat[-1])]


def plain(offsets: np.ndarray, u: Tensor, v: Tensor, weights: Tensor | None, *parameters: Tensor) -> Tensor:
    """The same in plain torch, storing the pairs."""
    return reference.tuple_sum(lambda a, b: _pair(parameters, a, b), torch.cat([u, v], 1), offsets, weights)


def _pair(parameters: Sequence[Tensor], first: Tensor, second: Tensor) -> Tensor:
    width = first.shape[1] // 2
    return relu_stack(torch.relu(first[:, :width] + second[:, width:]), parameters)


class _Tiling:
    """Whole rows of the pair matrix, grouped into tiles, and whole sets, grouped by thread."""

    def __init__(self, offsets: np.ndarray, u: Tensor, v: Tensor) -> None:
        sizes = np.diff(offsets)
        self.offsets, self.u, self.v = offsets, as_array(u), as_array(v)
        self.spans = np.repeat(np.stack([offsets[:-1], offsets[1:]], 1), sizes, axis=0)
        self.pairs_before = np.concatenate([[0], np.cumsum(np.repeat(sizes, sizes))])
        self.ranges = split_by_cost(sizes**2 * u.shape[1] * 8)

    def run(self, stack: Stack, first_set: int, last_set: int) -> Iterator[tuple[int, int, list[np.ndarray]]]:
        """Yield each tile's first and last row, and its layers' outputs."""
        first, end = int(self.offsets[first_set]), int(self.offsets[last_set])
        while first < end:
            fitting = int(self.pairs_before.searchsorted(self.pairs_before[first] + TILE_PAIRS, side="right")) - 1
            last = min(max(fitting, first + 1), end)
            hidden = np.empty((self.pairs_before[last] - self.pairs_before[first], self.u.shape[1]), np.float32)
            dense_kernels.fill_pairs(self.u, self.v, self.spans, first, last, hidden)
            yield first, last, stack.forward(hidden)
            first = last


class _PairNetwork(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, offsets: np.ndarray, u: Tensor, v: Tensor, weights: Tensor | None, *parameters: Tensor
    ) -> Any:
        tiling, stack, w = _Tiling(offsets, u, v), Stack(parameters), weight_array(weights, u)
        out = np.empty((len(u), len(parameters[-1])), np.float32)

        def run(first_set: int, last_set: int) -> None:
            for first, last, outputs in tiling.run(stack, first_set, last_set):
                dense_kernels.pool_pairs(outputs[-1], w, tiling.spans, first, last, out)

        run_ranges(run, tiling.ranges)
        ctx.save_for_backward(u, v, weights, *parameters)
        ctx.offsets = offsets
        return torch.from_numpy(out)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        u, v, weights, *parameters = inputs = ctx.saved_tensors
        if torch.is_grad_enabled() or not suits_kernels(gradient):
            needed = ctx.needs_input_grad[1:]
            return None, *reference_gradients(lambda *given: plain(ctx.offsets, *given), inputs, needed, gradient)
        tiling, w, g = _Tiling(ctx.offsets, u, v), weight_array(weights, u), as_array(gradient)
        grad_u, grad_v = np.empty(u.shape, np.float32), np.zeros(u.shape, np.float32)

        stack = Stack(parameters)

        def run(first_set: int, last_set: int) -> Gradients:
            gradients = Gradients(stack)
            for first, last, outputs in tiling.run(stack, first_set, last_set):
                dense_kernels.unpool_pairs(outputs[-1], w, tiling.spans, first, last, g)
                grad = gradients.backward(outputs, outputs[-1])
                grad = dense_products.input_gradient(grad, stack.weights[0], outputs[0])
                dense_kernels.scatter_pairs(grad, tiling.spans, first, last, grad_u, grad_v)
            return gradients

        found = summed_gradients(run_ranges(run, tiling.ranges))
        return None, torch.from_numpy(grad_u), torch.from_numpy(grad_v), None, *found
