"""Self-attention within each set."""

import torch
from torch import Tensor, nn

from setwise._pooling.layout import size_buckets
from setwise.errors import InputError
from setwise.nn._batch import SetBatch, checked_values
from setwise.nn._mlp import MLP, Activation


class SelfAttention(nn.Module):
    """A pre-norm transformer block in which each element attends to its own set.

    A weight multiplies the attention that its row receives, exactly as copies of the row would. Sets of similar size
    go together through torch's fused attention, so time is quadratic in a set's size and memory linear. For second
    derivatives, run it under ``torch.nn.attention.sdpa_kernel(SDPBackend.MATH)``.

    Args:
        features: The width of an element, before and after; a multiple of ``heads``.
        heads: The number of attention heads.
        activation: As for `MLP`, in the feed-forward part.

    Examples:
        >>> SelfAttention(16)(SetBatch(torch.randn(7, 16), [0, 2, 7])).values.shape
        torch.Size([7, 16])
    """

    def __init__(
        self, features: int, *, heads: int = 4, activation: Activation = "relu", dtype: torch.dtype | None = None
    ) -> None:
        super().__init__()
        if heads < 1 or features % heads:
            raise InputError(f"features must be a multiple of heads, got {features} and {heads}.")
        self.features, self.heads = features, heads
        self.before_attention = nn.LayerNorm(features, dtype=dtype)
        self.project = nn.Linear(features, 3 * features, dtype=dtype)
        self.merge = nn.Linear(features, features, dtype=dtype)
        self.before_update = nn.LayerNorm(features, dtype=dtype)
        self.update = MLP(features, features, hidden=(2 * features,), activation=activation, dtype=dtype)

    def forward(self, batch: SetBatch) -> SetBatch:
        values = checked_values(batch, self.features)
        values = values + self.merge(self._attend(self.project(self.before_attention(values)), batch))
        return batch.with_values(values + self.update(self.before_update(values)))

    def _attend(self, projected: Tensor, batch: SetBatch) -> Tensor:
        places, results = [batch.index[:0]], [projected[:0, : self.features]]
        for rows, real in size_buckets(batch.offsets, projected.device):
            padded = projected.index_select(0, rows.flatten()).view(*rows.shape, 3, self.heads, -1)
            queries, keys, values = padded.permute(2, 0, 3, 1, 4)
            mass = real.to(projected.dtype) if batch.weights is None else batch.weights[rows] * real
            # A finite floor keeps a set of weight zero from turning into NaN.
            bias = torch.where(mass > 0, mass, 1).log().masked_fill(mass <= 0, torch.finfo(projected.dtype).min / 4)
            mask = bias[:, None, None, :].to(projected.dtype)
            attended = nn.functional.scaled_dot_product_attention(queries, keys, values, attn_mask=mask)
            attended = attended * (mass.sum(1) > 0)[:, None, None, None]  # Such a set has nothing to attend to.
            places.append(rows[real])
            results.append(attended.transpose(1, 2).flatten(2)[real])
        return torch.cat(results).index_select(0, torch.cat(places).argsort())
