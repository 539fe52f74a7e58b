"""A stackable layer that tells each element about the others in its set."""

from collections.abc import Sequence

import torch
from torch import nn

from setwise._pooling.reference import divide_or_zero
from setwise.errors import check_word
from setwise.nn._batch import SetBatch, checked_values
from setwise.nn._mlp import MLP, Activation
from setwise.nn._tuples import check_module, row_sums, start_as_differences


class PairLayer(nn.Module):
    """y_i = pool over j in i's set of psi(x_i, x_j), with j = i included. Reordering rows reorders the result.

    The cost is that of `PairwiseNetwork`.

    Args:
        in_features, out_features: Widths of an element before and after.
        hidden: Hidden widths of psi.
        pooling: ``mean`` or ``sum``.
        activation: As for `MLP`.
        psi: Your own module, as for `PairwiseNetwork`.
        dtype: Real or complex.

    Examples:
        >>> from setwise.nn import DeepSets
        >>> network = nn.Sequential(PairLayer(3, 16), PairLayer(16, 16), DeepSets(16, 1))
        >>> network(SetBatch(torch.randn(7, 3), [0, 2, 7])).shape
        torch.Size([2, 1])
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        hidden: Sequence[int] = (64,),
        pooling: str = "mean",
        activation: Activation = "relu",
        psi: nn.Module | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        check_word("pooling", pooling, ("mean", "sum"))
        self.in_features, self.pooling = in_features, pooling
        if psi is None:
            psi = MLP(2 * in_features, out_features, hidden=hidden, activation=activation, dtype=dtype)
            start_as_differences(psi)
        check_module("psi", psi)
        self.psi = psi

    def forward(self, batch: SetBatch) -> SetBatch:
        checked_values(batch, self.in_features)
        sums = row_sums(self.psi, batch)
        return batch.with_values(sums if self.pooling == "sum" else divide_or_zero(sums, batch.counts[batch.index]))
