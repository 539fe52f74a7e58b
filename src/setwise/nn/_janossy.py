"""Janossy pooling: the mean of an order-sensitive function over the k-tuples of a set."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from setwise._pooling.layout import size_buckets
from setwise._pooling.reference import divide_or_zero
from setwise.errors import InputError
from setwise.nn._batch import SetBatch, checked_values
from setwise.nn._mlp import MLP, Activation
from setwise.nn._tuples import apply_to_tuples, check_module, row_sums


class JanossyPooling(nn.Module):
    """f(X) = mean over n_1, ..., n_k of psi(x_n1, ..., x_nk), after Murphy et al., Janossy pooling.

    Tuples are ordered and may repeat an element, so that weights act as multiplicities, order 1 is DeepSets' mean, and
    order 2 is a pairwise network's. The exact mean costs N^k a set, in tiles. The sampled one is an unbiased estimate,
    and invariant only in expectation.

    Args:
        in_features, out_features: Widths of an element and of the result.
        order: k.
        samples: Tuples to draw from each set, or None for all of them.
        hidden, activation, dtype: As for `MLP`.
        psi: Your own module, called with k tensors of shape (tuples, in_features).

    Examples:
        >>> JanossyPooling(3, 8, order=3)(SetBatch(torch.randn(7, 3), [0, 2, 7])).shape
        torch.Size([2, 8])
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        order: int = 2,
        samples: int | None = None,
        hidden: Sequence[int] = (64,),
        activation: Activation = "relu",
        psi: nn.Module | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if order < 1 or (samples is not None and samples < 1):
            raise InputError(f"order and samples must be 1 or more, got {order} and {samples}.")
        self.in_features, self.order, self.samples = in_features, order, samples
        if psi is None:
            psi = MLP(order * in_features, out_features, hidden=hidden, activation=activation, dtype=dtype)
        check_module("psi", psi)
        self.psi = psi

    def forward(self, batch: SetBatch, *, generator: torch.Generator | None = None) -> Tensor:
        """Return shape (n_sets, out_features). ``generator``, on the batch's device, seeds the sampled form."""
        values, counts = checked_values(batch, self.in_features), batch.counts
        if self.samples is None:
            return divide_or_zero(batch.sum(row_sums(self.psi, batch, order=self.order)), counts**self.order)
        drawn = [batch.index.new_empty((0, self.samples * self.order))]
        for rows, real in size_buckets(batch.offsets, values.device):
            chances = real.float() if batch.weights is None else batch.weights.detach()[rows] * real
            present = chances.sum(1) > 0
            if present.any():
                choices = torch.multinomial(chances[present], drawn[0].shape[1], replacement=True, generator=generator)
                drawn.append(rows[present].gather(1, choices))
        tuples = torch.cat(drawn).reshape(-1, self.order)
        terms = apply_to_tuples(self.psi, values[tuples].unbind(1)) / self.samples
        return terms.new_zeros((batch.n_sets, terms.shape[1])).index_add(0, batch.index[tuples[:, 0]], terms)
