"""Sums of a torch module over the pairs or tuples of each set, on the fastest path that suits the module."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from setwise._pooling import tiles
from setwise._pooling.dense_pairs import pair_network_sum
from setwise._pooling.relu import pair_relu_sum
from setwise.errors import InputError
from setwise.nn._batch import SetBatch
from setwise.nn._mlp import MLP, fusable_layers


def check_module(name: str, module: object) -> None:
    """Refuse a bare function, whose parameters recomputation could not find."""
    if not isinstance(module, nn.Module):
        raise InputError(
            f"{name} must be a torch.nn.Module, so that its parameters get their gradients; "
            f"got {type(module).__name__}. Wrap the function in a module."
        )


def apply_to_tuples(module: nn.Module, members: Sequence[Tensor], state: dict[str, Tensor] | None = None) -> Tensor:
    """Call a tuple module. An `MLP` gets the members side by side, any other module one argument each."""
    arguments = (torch.cat(list(members), 1),) if isinstance(module, MLP) else tuple(members)
    terms = module(*arguments) if state is None else torch.func.functional_call(module, state, arguments)
    if terms.ndim != 2 or terms.shape[0] != members[0].shape[0]:
        raise InputError(
            f"The module must return one row for each of the {members[0].shape[0]} tuples, "
            f"of shape (tuples, width); got {tuple(terms.shape)}."
        )
    return terms


def row_sums(
    module: nn.Module,
    batch: SetBatch,
    *,
    order: int = 2,
    include_self: bool = True,
    transform: Callable[[Tensor], Tensor] | None = None,
) -> Tensor:
    """Return for each row i the weighted sum of ``transform(module(x_i, x_j, ...))`` over j, ... in its set."""
    values, weights = batch.values, batch.weights
    layers = fusable_layers(module) if order == 2 and transform is None else []
    if layers:
        sums, own = _fused_row_sums(layers, batch), None if include_self else apply_to_tuples(module, [values, values])
        return sums if own is None else sums - own
    state = dict(module.named_parameters())

    def terms(parameters: Sequence[Tensor], *members: Tensor) -> Tensor:
        result = apply_to_tuples(module, members, dict(zip(state, parameters, strict=True)))
        return result if transform is None else transform(result)

    parameters: list[Tensor] = list(state.values())
    sums = tiles.tuple_sum(terms, parameters, values, batch.offsets, weights, order=order, include_self=include_self)
    if include_self or weights is None:
        return sums
    # An element of weight w has w - 1 other copies. Other rows are skipped: the module may be infinite there.
    copied = torch.nonzero((weights != 1) & (weights != 0))[:, 0]
    return sums.index_add(0, copied, terms(parameters, values[copied], values[copied]) * (weights[copied, None] - 1))


def _fused_row_sums(layers: Sequence[tuple[Tensor, Tensor]], batch: SetBatch) -> Tensor:
    (first, first_bias), *middle, (last, last_bias) = layers
    left, right = first.chunk(2, dim=1)
    u, v = nn.functional.linear(batch.values, left, first_bias), nn.functional.linear(batch.values, right)
    if middle:
        hidden = pair_network_sum(u, v, middle, batch.offsets, batch.weights)
    else:
        hidden = pair_relu_sum(u, v, batch.offsets, batch.weights)
    return torch.addmm(batch.counts[batch.index] * last_bias, hidden, last.T)


def start_as_differences(module: MLP) -> None:
    """Start half of a pair network's first-layer neurons as relu(a . (x_i - x_j) + b), with unit a and spread b.

    Independent random weights rarely form a function of the difference, which is what closeness needs.
    """
    layer = module.layers[0]
    if len(module.layers) < 2 or not isinstance(layer, nn.Linear) or layer.weight.is_complex():
        return
    count = layer.out_features // 2
    with torch.no_grad():
        directions = nn.functional.normalize(torch.randn_like(layer.weight[:count, : layer.in_features // 2]), dim=1)
        layer.weight[:count] = torch.cat([directions, -directions], 1)
        layer.bias[:count] = torch.linspace(-1.5, 1.5, count)
