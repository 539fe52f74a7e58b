"""`pair_relu_sum` by torch's own sort, cumulative sum and search: linear memory on any device, any derivative."""

import numpy as np
import torch
from torch import Tensor

from setwise._pooling.layout import size_buckets


def pair_relu_sum(u: Tensor, v: Tensor, offsets: np.ndarray, weights: Tensor | None = None) -> Tensor:
    """Return the sum over j in i's set of ``w[j] * relu(u[i] + v[j])``."""
    wide = torch.float32 if u.device.type == "mps" else torch.float64
    out = (u + v) * 0
    for rows, real in size_buckets(offsets, u.device):
        # Shapes are (sets, channels, size). Padding repeats a row with weight zero.
        queries, keys = (side[rows].transpose(1, 2).to(wide).contiguous() for side in (u, -v))
        mass = real.to(wide) if weights is None else weights[rows].to(wide) * real
        keys, order = keys.sort(dim=2)
        mass = mass[:, None, :].expand_as(keys).gather(2, order)
        n_active = torch.searchsorted(keys.detach(), queries.detach())
        weight, total = (torch.nn.functional.pad(terms.cumsum(2), (1, 0)) for terms in (mass, mass * keys))
        poison = total[:, :, -1:].detach() * 0  # A NaN sorts last, and must still reach every row.
        sums = queries * weight.gather(2, n_active) - total.gather(2, n_active) + poison
        out = out.index_put((rows[real],), sums.transpose(1, 2)[real].to(u.dtype))
    return out
