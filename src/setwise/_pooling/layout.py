"""Index arithmetic on ragged batches. Offsets stay on the CPU, as NumPy arrays, whatever the device."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from setwise.errors import InputError, LimitError

MOST_TUPLES = 2**40


def checked_offsets(offsets: Any, n_rows: int) -> np.ndarray:
    """Return ``offsets`` as an int64 array, having made sure that kernels may trust them."""
    # `tolist` also works on a tensor that a `torch.func` transform has wrapped.
    array = np.asarray(offsets.tolist() if isinstance(offsets, Tensor) else offsets)
    if array.ndim != 1 or array.size == 0 or array.dtype.kind not in "iu":
        raise InputError("offsets must be a list of integers, one more than there are sets.")
    array = np.ascontiguousarray(array, dtype=np.int64)
    if array[0] != 0 or array[-1] != n_rows or (array[1:] < array[:-1]).any():
        raise InputError(
            f"offsets must rise from 0 to the number of rows, {n_rows}, but run from {array[0]} to {array[-1]}. "
            "Use the running sum of the set sizes, starting at 0."
        )
    return array


def checked_weights(weights: Tensor | None, values: Tensor) -> Tensor | None:
    """Return ``weights`` in the real type of ``values``, having checked their shape."""
    if weights is None:
        return None
    if weights.shape != values.shape[:1]:
        raise InputError(f"weights must have shape ({values.shape[0]},), one a row, got {tuple(weights.shape)}.")
    return weights.to(values.device, values.dtype.to_real())


def set_index(offsets: np.ndarray, device: torch.device) -> Tensor:
    """Return, for each row, the position of its set."""
    return torch.as_tensor(np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)), device=device)


def size_buckets(offsets: np.ndarray, device: torch.device, *, ratio: float = 2.0) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the non-empty sets, padded in groups whose sizes differ by less than ``ratio``.

    Each group is ``(rows, real)``, both of shape (sets, longest). Padding repeats a set's own last row, so that not
    even a NaN can pass between sets.
    """
    sizes = np.diff(offsets)
    starts, sizes = offsets[:-1][sizes > 0], sizes[sizes > 0]
    levels = np.floor(np.log(sizes.max(initial=1) / sizes) / np.log(ratio))
    for level in np.unique(levels):
        start, size = (torch.as_tensor(array[levels == level], device=device)[:, None] for array in (starts, sizes))
        places = torch.arange(int(sizes[levels == level].max()), device=device)
        yield start + torch.minimum(places, size - 1), places < size


def check_tuple_count(offsets: np.ndarray, order: int) -> int:
    """Return the number of ordered tuples within sets, refusing more than could ever be visited."""
    total = (np.diff(offsets).astype(np.float64) ** order).sum()
    if total > MOST_TUPLES:
        raise LimitError(
            f"These sets hold {total:.3g} tuples of {order} elements, and the limit is {MOST_TUPLES:.3g}. "
            "Use smaller sets, or sample the tuples."
        )
    return int(total)


def tuple_tiles(offsets: np.ndarray, order: int, tile: int, device: torch.device) -> Iterator[list[Tensor]]:
    """Yield every ordered tuple of rows within a set, repeats included, as ``order`` index tensors of ``tile`` rows."""
    sizes, total = np.diff(offsets), check_tuple_count(offsets, order)
    counts = sizes**order
    ends, counts_, starts, sizes_ = (
        torch.as_tensor(a, device=device) for a in (counts.cumsum(), counts, offsets, sizes)
    )
    for first in range(0, max(total, 1), tile):
        flat = torch.arange(first, min(first + tile, total), device=device)
        owner = torch.searchsorted(ends, flat, right=True)
        rest, size, start = flat - (ends[owner] - counts_[owner]), sizes_[owner], starts[owner]
        members = []
        for _ in range(order - 1):
            members.append(start + rest % size)
            rest = rest // size
        yield [start + rest, *reversed(members)]
