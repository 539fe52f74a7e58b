"""Networks on probability measures: the classes S1, S2 and S3 of chapter 3 in Zweig's thesis."""

import torch
from torch import Tensor, nn

from setwise.errors import check_word
from setwise.nn._batch import SetBatch, checked_values
from setwise.nn._mlp import Activation, resolve_activation

_WIDTHS = {"S1": (100, 100), "S2": (1000, 100), "S3": (1000, 1000)}


class MeasureNetwork(nn.Module):
    """f(X) = W3 relu(W2 mean over n of relu(W1 [x_n, 1])^2), which sees a set only as a measure.

    S1 trains every layer, S2 freezes W1, and S3 freezes W1 and W2. Frozen matrices are buffers with rows of unit
    norm. All start uniform on +-1/sqrt(fan-in). Add a multiple of `path_norm` to the loss to train within the class.

    Args:
        in_features, out_features: Widths of an element and of the result.
        kind: ``S1``, ``S2`` or ``S3``.
        widths: The two hidden widths. By default (100, 100), (1000, 100) and (1000, 1000) for the three kinds.
        power: The power of the inner activation: 2 in the thesis's theorems.
        activation: As for `MLP`. The path norm is invariant under rescaling only for ReLU.

    Examples:
        >>> network = MeasureNetwork(3, 1, kind="S2")
        >>> loss = network(SetBatch(torch.randn(7, 3), [0, 2, 7])).square().mean() + 0.01 * network.path_norm()
    """

    w1: Tensor
    w2: Tensor
    w3: Tensor

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        kind: str = "S1",
        widths: tuple[int, int] | None = None,
        power: int = 2,
        activation: Activation = "relu",
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        check_word("kind", kind, tuple(_WIDTHS))
        self.in_features, self.kind, self.power = in_features, kind, power
        self.activation = resolve_activation(activation, dtype)
        first, second = widths or _WIDTHS[kind]
        shapes = (first, in_features + 1), (second, first), (out_features, second)
        for depth, shape in enumerate(shapes, 1):
            matrix = torch.empty(shape, dtype=dtype).uniform_(-(shape[1] ** -0.5), shape[1] ** -0.5)
            if depth < int(kind[1]):
                self.register_buffer(f"w{depth}", nn.functional.normalize(matrix, dim=1))
            else:
                self.register_parameter(f"w{depth}", nn.Parameter(matrix))

    def features(self, batch: SetBatch) -> Tensor:
        """Return the integrals of the first layer's neurons, of shape (n_sets, first width)."""
        values = checked_values(batch, self.in_features)
        return batch.mean(self.activation(nn.functional.linear(values, self.w1[:, :-1], self.w1[:, -1])) ** self.power)

    def forward(self, batch: SetBatch) -> Tensor:
        """Return shape (n_sets, out_features)."""
        return self.activation(self.features(batch) @ self.w2.T) @ self.w3.T

    def path_norm(self) -> Tensor:
        """Return the differentiable upper bound on the class's norm, summed over the outputs.

        S1: ``|w3| |W2| k`` with k the row norms of W1 to ``power``. S2: ``|w3|`` times the row norms of W2, which the
        thesis prints squared; only unsquared are they unchanged by a rescaling that keeps the function. S3: the
        Euclidean norm of w3. To compare classes or widths, multiply S2 by sqrt(h1) and S3 by sqrt(h1 h2).
        """
        if self.kind == "S1":
            return (self.w3.abs() @ (self.w2.abs() @ self.w1.norm(dim=1) ** self.power)).sum()
        if self.kind == "S2":
            return (self.w3.abs() @ self.w2.norm(dim=1)).sum()
        return self.w3.norm(dim=1).sum()
