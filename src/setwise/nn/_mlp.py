"""The plain network inside the set networks, and its activations."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from setwise.errors import InputError, check_word

Activation = str | Callable[[Tensor], Tensor]


def _squared_relu(values: Tensor) -> Tensor:
    return torch.relu(values).square()


def _identity(values: Tensor) -> Tensor:
    return values


_ANALYTIC: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "exp": torch.exp,
    "sin": torch.sin,
    "sinh": torch.sinh,
    "square": torch.square,
    "identity": _identity,
}
_REAL_ONLY: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "squared_relu": _squared_relu,
    "gelu": nn.functional.gelu,
    "silu": nn.functional.silu,
    "softplus": nn.functional.softplus,
}


def resolve_activation(activation: Activation, dtype: torch.dtype | None = None) -> Callable[[Tensor], Tensor]:
    """Return the function behind a name, refusing one that is not analytic for a complex network."""
    if callable(activation):
        return activation
    check_word("activation", activation, (*_REAL_ONLY, *_ANALYTIC))
    if dtype is not None and dtype.is_complex and activation not in _ANALYTIC:
        raise InputError(
            f"A complex network needs an analytic activation ({', '.join(_ANALYTIC)}), got '{activation}'."
        )
    return (_REAL_ONLY | _ANALYTIC)[activation]


class MLP(nn.Module):
    """Linear layers with an activation between them, and none after the last.

    Args:
        in_features, out_features: Widths of the input and the output.
        hidden: Widths of the hidden layers; empty for a linear map.
        activation: A function, or one of ``relu``, ``squared_relu``, ``gelu``, ``silu``, ``softplus`` and the
            analytic ``tanh``, ``sigmoid``, ``exp``, ``sin``, ``sinh``, ``square``, ``identity``.
        dtype: Real or complex. A complex network needs an analytic activation.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        hidden: Sequence[int] = (64,),
        activation: Activation = "relu",
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        widths = [in_features, *hidden, out_features]
        if min(widths) < 1:
            raise InputError(f"Every width must be 1 or more, got {widths}.")
        self.in_features, self.out_features = in_features, out_features
        self.activation = resolve_activation(activation, dtype)
        self.layers = nn.ModuleList(nn.Linear(a, b, dtype=dtype) for a, b in pairwise(widths))

    def forward(self, values: Tensor) -> Tensor:
        *hidden, last = self.layers
        for layer in hidden:
            values = self.activation(layer(values))
        return last(values)


def fusable_layers(module: nn.Module) -> list[tuple[Tensor, Tensor]]:
    """Return each layer's weight and bias if ``module`` is a ReLU `MLP` that a kernel may stand in for, else nothing.

    Hooks, as pruning uses, would be skipped by a kernel, so they rule it out.
    """
    if type(module) is not MLP or module.activation is not torch.relu or len(module.layers) < 2:
        return []
    layers = [layer for layer in module.layers if isinstance(layer, nn.Linear) and layer.bias is not None]
    hooked = any(part._forward_hooks or part._forward_pre_hooks for part in (module, *layers))
    replaced = len(layers) < len(module.layers) or any(type(layer).forward is not nn.Linear.forward for layer in layers)
    return [] if hooked or replaced else [(layer.weight, layer.bias) for layer in layers]
