"""Pairwise networks: pool a function of every ordered pair, then apply a network to the pool."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from setwise._pooling.reference import divide_or_zero
from setwise.errors import InputError, check_word
from setwise.nn._batch import SetBatch, checked_values
from setwise.nn._mlp import MLP, Activation
from setwise.nn._tuples import check_module, row_sums, start_as_differences


class PairwiseNetwork(nn.Module):
    """f(X) = rho(pool over n, m of psi(x_n, x_m)): Definition 4.2 in Zweig's thesis.

    No pair tensor is stored. With one hidden ReLU layer the time is nearly linear in a set's size; otherwise the pairs
    run in tiles, which the backward pass recomputes.

    Args:
        in_features, out_features: Widths of an element and of the result.
        width: The symmetric width: the number of outputs of psi.
        hidden: Hidden widths of psi. Half of its first layer starts as functions of x_n - x_m.
        head: Hidden widths of rho.
        pooling: ``sum``, ``mean`` or ``product``. An empty product is one; products refuse weights.
        include_self: Whether the pairs n = m count. A Jastrow factor leaves them out.
        activation: As for `MLP`.
        psi: Your own module, called as ``psi(x_n, x_m)`` on two tensors of shape (pairs, in_features) and returning
            (pairs, width). It must treat each pair on its own.
        rho: Your own module for the pooled features.
        dtype: Real or complex.

    Examples:
        >>> PairwiseNetwork(3, 1)(SetBatch(torch.randn(7, 3), [0, 2, 7])).shape
        torch.Size([2, 1])
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        width: int = 64,
        hidden: Sequence[int] = (64,),
        head: Sequence[int] = (64,),
        pooling: str = "sum",
        include_self: bool = True,
        activation: Activation = "relu",
        psi: nn.Module | None = None,
        rho: nn.Module | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        check_word("pooling", pooling, ("sum", "mean", "product"))
        self.in_features, self.pooling, self.include_self = in_features, pooling, include_self
        if psi is None:
            psi = MLP(2 * in_features, width, hidden=hidden, activation=activation, dtype=dtype)
            start_as_differences(psi)
            if pooling == "product":
                _start_near_one(psi)
        check_module("psi", psi)
        if rho is None:
            rho = MLP(width, out_features, hidden=head, activation=activation, dtype=dtype)
        self.psi, self.rho = psi, rho

    def features(self, batch: SetBatch) -> Tensor:
        """Return the pooled features, of shape (n_sets, width)."""
        checked_values(batch, self.in_features)
        if self.pooling == "product":
            return self._product(batch)
        totals = batch.sum(row_sums(self.psi, batch, include_self=self.include_self))
        if self.pooling == "sum":
            return totals
        counts = batch.counts
        return divide_or_zero(totals, counts * (counts if self.include_self else counts - 1))

    def forward(self, batch: SetBatch) -> Tensor:
        """Return shape (n_sets, out_features)."""
        return self.rho(self.features(batch))

    def _product(self, batch: SetBatch) -> Tensor:
        if batch.weights is not None:
            raise InputError("Product pooling takes no weights. Repeat the rows instead, or pool by 'sum'.")
        parts = batch.sum(row_sums(self.psi, batch, include_self=self.include_self, transform=_as_summands))
        logarithm, negatives, zeros, at_zeros = parts.chunk(4, dim=1)
        product = logarithm.exp() * (1 - 2 * (negatives.real.detach() % 2))
        return product * torch.where(zeros.real == 0, 1, at_zeros * (zeros.real == 1))


def _as_summands(factors: Tensor) -> Tensor:
    """Turn factors into terms that add: logarithms, signs, zeros, and the zero factors, which keep their gradient."""
    zero = factors == 0
    negative = factors.real < 0
    logarithm = torch.where(zero, 1, torch.where(negative, -factors, factors)).log()
    return torch.cat([logarithm, negative.to(factors.dtype), zero.to(factors.dtype), factors * zero], 1)


@torch.no_grad()
def _start_near_one(psi: MLP) -> None:
    """Hundreds of random factors would underflow, and leave no gradient."""
    weight, bias = psi.layers[-1].parameters()
    weight.mul_(0.01)
    bias.fill_(1)
