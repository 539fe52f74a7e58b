"""A pair layer that sees positions only through distances."""

import torch
from torch import Tensor, nn

from setwise._pooling.distance import distance_sum
from setwise._pooling.pair_terms import spline_basis
from setwise._pooling.reference import divide_or_zero, weighted
from setwise.errors import InputError, check_word
from setwise.nn._batch import SetBatch, checked_values
from setwise.nn._mlp import MLP, Activation


class DistanceLayer(nn.Module):
    """x_i + g(pool over j of F(|p_i - p_j|) * (A x_j + a)): unchanged by rotating, reflecting or moving the positions.

    F maps Gaussian bumps of the distance linearly to one gate a channel, and g is a small network. F is evaluated as a
    cubic spline through a table, so a pair costs four multiply-adds a channel however many bumps there are. It is
    twice differentiable below ``reach``, and fades to zero there. Time is quadratic in a set's size, memory linear.
    Positions get gradients too, on a slower path.

    Args:
        features: The width of an element, before and after.
        reach: The distance, in the positions' units, from which pairs no longer interact.
        bumps: The number of Gaussians, evenly spaced up to ``reach``.
        pooling: ``sum`` or ``mean``.
        activation: As for `MLP`.

    Examples:
        >>> batch = SetBatch(torch.randn(7, 16), [0, 2, 7], positions=torch.randn(7, 3))
        >>> DistanceLayer(16, reach=5.0)(batch).values.shape
        torch.Size([7, 16])
    """

    basis: Tensor

    def __init__(
        self,
        features: int,
        *,
        reach: float,
        bumps: int = 32,
        pooling: str = "sum",
        activation: Activation = "silu",
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        check_word("pooling", pooling, ("sum", "mean"))
        if not 0 < reach < float("inf") or bumps < 2:
            raise InputError(f"reach must be positive and finite, and bumps 2 or more; got {reach} and {bumps}.")
        self.features, self.reach, self.pooling = features, reach, pooling
        self.message = nn.Linear(features, features, dtype=dtype)
        self.gate = nn.Linear(bumps, features, bias=False, dtype=dtype)
        self.update = MLP(features, features, hidden=(features,), activation=activation, dtype=dtype)
        self.register_buffer("basis", self.gate.weight.new_tensor(spline_basis(bumps)), persistent=False)

    def forward(self, batch: SetBatch) -> SetBatch:
        values = checked_values(batch, self.features)
        if batch.positions is None:
            raise InputError("DistanceLayer needs coordinates. Build the batch with SetBatch(..., positions=...).")
        positions = batch.positions.to(values.dtype) * ((len(self.basis) - 4) / self.reach)
        messages = weighted(self.message(values), batch.weights)
        received = distance_sum(positions, messages, self.gate(self.basis), batch.offsets)
        if self.pooling == "mean":
            received = divide_or_zero(received, batch.counts[batch.index])
        return batch.with_values(values + self.update(received))
