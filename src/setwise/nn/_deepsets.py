"""DeepSets: pool a network of each element, then apply a network to the pool."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from setwise._pooling.dense_rows import relu_network_pool
from setwise._pooling.reference import divide_or_zero
from setwise.errors import InputError
from setwise.nn._batch import SetBatch, checked_values
from setwise.nn._mlp import MLP, Activation, fusable_layers
from setwise.nn._pool import Pool


class DeepSets(nn.Module):
    """f(X) = rho(pool over n of psi(x_n)), where psi has ``width`` outputs.

    ``width`` is the symmetric width L of Definitions 2.1 and 4.1 in Zweig's thesis. Time and memory are linear in the
    rows. With ReLU and sum or mean pooling, psi runs fused with the pooling, and its last layer runs once a set.

    Args:
        in_features, out_features: Widths of an element and of the result.
        width: The number of pooled features for each kind of pooling.
        hidden: Hidden widths of psi.
        head: Hidden widths of rho.
        pooling: A kind of `Pool`, or several, whose results are concatenated.
        activation: As for `MLP`.
        psi, rho: Your own modules, in place of the `MLP`s.
        dtype: Real or complex.

    Examples:
        >>> network = DeepSets(3, 1, pooling=("mean", "max"))
        >>> network(SetBatch(torch.randn(7, 3), [0, 2, 7])).shape
        torch.Size([2, 1])
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        width: int = 64,
        hidden: Sequence[int] = (64, 64),
        head: Sequence[int] = (64,),
        pooling: str | Sequence[str] = "sum",
        activation: Activation = "relu",
        psi: nn.Module | None = None,
        rho: nn.Module | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_features = in_features
        self.kinds = (pooling,) if isinstance(pooling, str) else tuple(pooling)
        if not self.kinds:
            raise InputError("pooling is empty. Name at least one kind, such as 'sum'.")
        if psi is None:
            psi = MLP(in_features, width, hidden=hidden, activation=activation, dtype=dtype)
        if rho is None:
            rho = MLP(width * len(self.kinds), out_features, hidden=head, activation=activation, dtype=dtype)
        self.psi, self.rho = psi, rho
        self.pools = nn.ModuleList(Pool(kind, features=width, dtype=dtype) for kind in self.kinds)

    def features(self, batch: SetBatch) -> Tensor:
        """Return the pooled features, of shape (n_sets, width times the kinds of pooling)."""
        values = checked_values(batch, self.in_features)
        layers = fusable_layers(self.psi) if set(self.kinds) <= {"sum", "mean"} else []
        if not layers:
            embedded = batch.with_values(self.psi(values))
            return torch.cat([pool(embedded) for pool in self.pools], 1)
        (weight, bias), counts = layers[-1], batch.counts
        hidden = relu_network_pool(values, layers[:-1], batch.offsets, batch.weights, with_max=False)
        totals = torch.addmm(counts * bias, hidden, weight.T)
        return torch.cat([totals if kind == "sum" else divide_or_zero(totals, counts) for kind in self.kinds], 1)

    def forward(self, batch: SetBatch) -> Tensor:
        """Return shape (n_sets, out_features)."""
        return self.rho(self.features(batch))
