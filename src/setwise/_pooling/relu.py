"""`pair_relu_sum`: checks, the choice of kernel, and its place in autograd."""

import functools
import os
import shutil
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor

from setwise._pooling import relu_direct, relu_portable, relu_sorted
from setwise._pooling.dispatch import (
    as_array,
    is_eager,
    reference_gradients,
    run_ranges,
    split_by_cost,
    suits_kernels,
    weight_array,
)
from setwise._pooling.layout import checked_offsets, checked_weights
from setwise._pooling.pair_terms import SORTED_FROM
from setwise._pooling.simd import VECTOR_BYTES
from setwise.errors import InputError

# The set sizes up to which the direct loop beats sorting: by the kernel in float32, and by torch in float64.
LARGEST_DIRECT = {torch.float32: SORTED_FROM, torch.float64: 2048}
LARGEST_TRITON = 4096


def pair_relu_sum(u: Tensor, v: Tensor, offsets: Any, weights: Tensor | None = None) -> Tensor:
    """Sum a one-layer ReLU pair function over each element's set, exactly, without storing the pairs.

        out[i] = sum over j in i's set of w[j] * relu(u[i] + v[j])

    The sum includes j = i. Memory is linear in the rows, forward and backward. Small sets take a direct loop; large
    ones are sorted and swept with running sums in float64, in nearly linear time. Derivatives of any order, forward
    mode and `torch.func` transforms work. A value that is not finite spoils its own set's channel and no other.

    Args:
        u, v: Real tensors of shape (rows, channels). Rows of a set are adjacent.
        offsets: Integers of shape (n_sets + 1,); set k is rows ``offsets[k]`` to ``offsets[k + 1]``.
        weights: Multiplicities of shape (rows,), or None for ones.

    Returns:
        A tensor shaped like ``u``.

    Examples:
        >>> x = torch.tensor([[0.0], [1.0], [3.0]])
        >>> pair_relu_sum(x, -x, [0, 3]).flatten().tolist()
        [0.0, 1.0, 5.0]
    """
    if u.ndim != 2 or u.shape != v.shape:
        raise InputError(f"u and v must share one shape (rows, channels), got {tuple(u.shape)} and {tuple(v.shape)}.")
    if not u.is_floating_point() or (u.dtype, u.device) != (v.dtype, v.device):
        raise InputError(
            "u and v must be real floating-point tensors of one type on one device, "
            f"got {u.dtype} on {u.device} and {v.dtype} on {v.device}."
        )
    offsets, weights = checked_offsets(offsets, u.shape[0]), checked_weights(weights, u)
    sizes = np.diff(offsets)
    if u.is_cuda and _suits_triton(u, v, weights, sizes):
        from setwise._pooling import relu_triton

        return relu_triton.PairRelu.apply(u, v, weights, offsets)
    if not suits_kernels(u, v, weights, dtypes=tuple(LARGEST_DIRECT)) or (
        u.dtype == torch.float64 and sizes.max(initial=0) > LARGEST_DIRECT[u.dtype]
    ):
        return relu_portable.pair_relu_sum(u, v, offsets, weights)
    spare = -u.shape[1] % (VECTOR_BYTES // u.element_size())
    if spare == 0:
        return _PairRelu.apply(u, v, weights, offsets, sizes)
    u, v = (torch.nn.functional.pad(side, (0, spare)) for side in (u, v))
    return _PairRelu.apply(u, v, weights, offsets, sizes)[:, :-spare]


def _suits_triton(u: Tensor, v: Tensor, weights: Tensor | None, sizes: np.ndarray) -> bool:
    fits = u.dtype == torch.float32 and u.numel() > 0 and sizes.max() <= LARGEST_TRITON
    return bool(fits) and is_eager(u, v, weights) and _triton_runs(u.device)


@functools.cache
def _triton_runs(device: torch.device) -> bool:
    """Triton builds its launchers with a C compiler, and supports NVIDIA GPUs from Ampere on."""
    compiler = os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")
    recent = torch.version.cuda is not None and torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(compiler) and recent and find_spec("triton") is not None


class _PairRelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, u: Tensor, v: Tensor, weights: Tensor | None, offsets: np.ndarray, sizes: np.ndarray) -> Any:
        result = u.new_empty(u.shape)
        a, b, w, out = as_array(u), as_array(v), weight_array(weights, u), result.numpy()
        largest, channels = LARGEST_DIRECT[u.dtype], u.shape[1]
        ctx.ranges = split_by_cost(np.where(sizes > largest, 0, sizes * (sizes + 8) * channels), per_thread=4)
        run_ranges(
            lambda first, last: relu_direct.forward(a, b, w, offsets[first : last + 1], largest, out), ctx.ranges
        )
        # Large sets are shared out by channel, so that even a single one uses every thread.
        large = [slice(offsets[s], offsets[s + 1]) for s in np.flatnonzero(sizes > largest)]
        ctx.orders = [(rows, np.empty((channels, 2 * (rows.stop - rows.start)), np.uint32)) for rows in large]
        if large:
            block_cost = int(sizes[sizes > largest].sum()) * largest * relu_sorted.LANES
            ctx.blocks = split_by_cost(np.full(channels // relu_sorted.LANES, block_cost))

            def sort(first: int, last: int) -> None:
                for rows, order in ctx.orders:
                    relu_sorted.forward(a[rows], b[rows], w[rows], first, last, out[rows], order)

            run_ranges(sort, ctx.blocks)
        ctx.save_for_backward(u, v, weights)
        ctx.offsets = offsets
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        u, v, weights = ctx.saved_tensors
        offsets = ctx.offsets
        if torch.is_grad_enabled() or ctx.needs_input_grad[2] or not suits_kernels(gradient, dtypes=(u.dtype,)):
            found = reference_gradients(
                lambda u, v, weights: relu_portable.pair_relu_sum(u, v, offsets, weights),
                (u, v, weights),
                ctx.needs_input_grad[:3],
                gradient,
            )
            return *found, None, None
        grad_u, grad_v = u.new_empty(u.shape), u.new_empty(u.shape)
        a, b, w, g = as_array(u), as_array(v), weight_array(weights, u), as_array(gradient)
        ga, gb, largest = grad_u.numpy(), grad_v.numpy(), LARGEST_DIRECT[u.dtype]
        run_ranges(
            lambda first, last: relu_direct.backward(a, b, w, g, offsets[first : last + 1], largest, ga, gb), ctx.ranges
        )
        if ctx.orders:

            def sweep(first: int, last: int) -> None:
                for rows, order in ctx.orders:
                    relu_sorted.backward(order, w[rows], g[rows], first, last, ga[rows], gb[rows])

            run_ranges(sweep, ctx.blocks)
        return grad_u, grad_v, None, None, None
