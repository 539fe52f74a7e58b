"""The direct loop of `pair_relu_sum` as a Triton kernel, for float32 sets on an NVIDIA GPU.

Sorting on a GPU takes dozens of launches and passes over memory; up to a few thousand elements, one launch that visits
every pair is quicker. Import this module only where Triton is installed.
"""

from typing import Any

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from setwise._pooling import relu_portable
from setwise._pooling.dispatch import is_eager, reference_gradients

_ROWS = 16
_CHANNELS = 64


@triton.jit
def _sweep(a, b, w, grad, blocks, out, channels, MODE: tl.constexpr, ROWS: tl.constexpr, CHANNELS: tl.constexpr):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
    """Sum over j for a block of rows i. MODE 0 gives the result, 1 the gradient of u, and 2, with b = u, that of v."""
    block = blocks + 3 * tl.program_id(0)
    first, start, stop = tl.load(block), tl.load(block + 1), tl.load(block + 2)
    rows = first + tl.arange(0, ROWS)
    lanes = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)
    places = rows[:, None] * channels + lanes[None, :]
    inside = (rows[:, None] < stop) & (lanes[None, :] < channels)
    own = tl.load(a + places, inside, 0.0)
    total = tl.zeros((ROWS, CHANNELS), tl.float32)
    for j in range(start, stop):
        pair = own + tl.load(b + j * channels + lanes, lanes < channels, 0.0)[None, :]
        if MODE == 0:
            total += tl.load(w + j) * tl.where(pair < 0, 0.0, pair)
        elif MODE == 1:
            total += tl.where(pair > 0, tl.load(w + j), 0.0)
        else:
            total += tl.where(pair > 0, tl.load(grad + j * channels + lanes, lanes < channels, 0.0)[None, :], 0.0)
    if MODE == 1:
        total *= tl.load(grad + places, inside, 0.0)
    if MODE == 2:
        total *= tl.load(w + rows, rows < stop, 0.0)[:, None]
    tl.store(out + places, total, inside)


def _launch(mode: int, a: Tensor, b: Tensor, w: Tensor, grad: Tensor, blocks: Tensor) -> Tensor:
    out = a.new_empty(a.shape)
    with torch.cuda.device(a.device):
        grid = len(blocks), triton.cdiv(a.shape[1], _CHANNELS)
        _sweep[grid](*(t.contiguous() for t in (a, b, w, grad)), blocks, out, a.shape[1], mode, _ROWS, _CHANNELS)
    return out


class PairRelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, u: Tensor, v: Tensor, weights: Tensor | None, offsets: np.ndarray) -> Any:
        counts = -(-np.diff(offsets) // _ROWS)
        starts, stops = np.repeat(offsets[:-1], counts), np.repeat(offsets[1:], counts)
        firsts = starts + _ROWS * (np.arange(len(starts)) - np.repeat(np.cumsum(counts) - counts, counts))
        ctx.blocks = torch.as_tensor(np.stack([firsts, starts, stops], 1), device=u.device)
        ctx.offsets, ctx.w = offsets, u.new_ones(len(u)) if weights is None else weights.detach()
        ctx.save_for_backward(u, v, weights)
        return _launch(0, u, v, ctx.w, u, ctx.blocks)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        u, v, _ = inputs = ctx.saved_tensors
        if torch.is_grad_enabled() or ctx.needs_input_grad[2] or not is_eager(gradient):
            found = reference_gradients(
                lambda u, v, weights: relu_portable.pair_relu_sum(u, v, ctx.offsets, weights),
                inputs,
                ctx.needs_input_grad[:3],
                gradient,
            )
            return *found, None
        shared = ctx.w, gradient.contiguous(), ctx.blocks
        return _launch(1, u, v, *shared), _launch(2, v, u, *shared), None, None
