"""Sums of any function over pairs or tuples, a tile at a time. The backward pass recomputes each tile."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from setwise._pooling import reference
from setwise._pooling.dispatch import is_eager, reference_gradients
from setwise._pooling.layout import tuple_tiles

TILE = {"cpu": 2048, "other": 2**19}

TupleFunction = Callable[..., Tensor]


def tuple_sum(
    function: TupleFunction,
    parameters: Sequence[Tensor],
    values: Tensor,
    offsets: np.ndarray,
    weights: Tensor | None = None,
    *,
    order: int = 2,
    include_self: bool = True,
) -> Tensor:
    """As `reference.tuple_sum`, for ``function(parameters, x_i, x_j, ...)``, in memory linear in the rows.

    Gradients reach ``values``, ``weights`` and ``parameters`` only. Second derivatives and `torch.func` transforms
    take the reference path, which stores the tuples.
    """
    plan = _Plan(function, offsets, order, include_self)
    if is_eager(values, weights, *parameters):
        return _Tiled.apply(plan, values, weights, *parameters)
    return plan.stored(values, weights, *parameters)


@dataclass(frozen=True)
class _Plan:
    function: TupleFunction
    offsets: np.ndarray
    order: int
    include_self: bool

    def stored(self, values: Tensor, weights: Tensor | None, *parameters: Tensor) -> Tensor:
        return reference.tuple_sum(
            lambda *members: self.function(parameters, *members),
            values,
            self.offsets,
            weights,
            order=self.order,
            include_self=self.include_self,
        )

    def tiles(self, device: torch.device) -> Iterator[list[Tensor]]:
        for rows in tuple_tiles(self.offsets, self.order, TILE.get(device.type, TILE["other"]), device):
            yield reference.without_self(rows, self.include_self)

    def terms(self, parameters: Sequence[Tensor], members: list[Tensor], weights: list[Tensor]) -> Tensor:
        return reference.tuple_terms(lambda *given: self.function(parameters, *given), members, weights)


class _Tiled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plan: _Plan, values: Tensor, weights: Tensor | None, *parameters: Tensor) -> Any:
        ctx.plan, kind = plan, values.device.type
        ctx.save_for_backward(values, weights, *parameters)
        # Recomputation must see the same dropout masks and the same precision.
        ctx.random = torch.get_rng_state(), torch.cuda.get_rng_state(values.device) if values.is_cuda else None
        ctx.autocast = {"enabled": torch.is_autocast_enabled(kind), "dtype": torch.get_autocast_dtype(kind)}
        out = None
        for rows in plan.tiles(values.device):
            masses = [] if weights is None else [weights[row] for row in rows[1:]]
            terms = plan.terms(parameters, [values.index_select(0, row) for row in rows], masses)
            if out is None:
                wide = torch.promote_types(terms.dtype, torch.float32)
                out = terms.new_zeros((values.shape[0], terms.shape[1]), dtype=wide)
            out.index_add_(0, rows[0], terms.to(out.dtype))
        assert out is not None
        return out.to(terms.dtype)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        inputs, needed = ctx.saved_tensors, ctx.needs_input_grad[1:]
        device = inputs[0].device
        with (
            torch.random.fork_rng([device] if device.type == "cuda" else []),
            torch.autocast(device.type, **ctx.autocast),
        ):
            torch.set_rng_state(ctx.random[0])
            if ctx.random[1] is not None:
                torch.cuda.set_rng_state(ctx.random[1], device)
            if torch.is_grad_enabled() or not is_eager(gradient):
                return None, *reference_gradients(ctx.plan.stored, inputs, needed, gradient)
            return None, *_recompute(ctx.plan, inputs, needed, gradient)


def _recompute(plan: _Plan, inputs: Sequence[Any], needed: Sequence[bool], gradient: Tensor) -> list[Tensor | None]:
    totals = [torch.zeros_like(tensor) if need else None for tensor, need in zip(inputs, needed, strict=True)]
    values, weights = inputs[:2]
    parameters = [tensor.detach().requires_grad_(need) for tensor, need in zip(inputs[2:], needed[2:], strict=True)]
    for rows in plan.tiles(values.device):
        members = [values.detach().index_select(0, row).requires_grad_(needed[0]) for row in rows]
        masses = [] if weights is None else [weights.detach()[row].requires_grad_(needed[1]) for row in rows[1:]]
        routes: list[tuple[Tensor, Any, Tensor | None]] = [
            *((member, totals[0], row) for member, row in zip(members, rows, strict=True)),
            *((mass, totals[1], row) for mass, row in zip(masses, rows[1:], strict=False)),
            *((parameter, total, None) for parameter, total in zip(parameters, totals[2:], strict=True)),
        ]
        routes = [route for route in routes if route[0].requires_grad]
        with torch.enable_grad():
            terms = plan.terms(parameters, members, masses)
        if not terms.requires_grad:
            continue
        found = torch.autograd.grad(terms, [route[0] for route in routes], gradient[rows[0]], allow_unused=True)
        for (_, total, row), part in zip(routes, found, strict=True):
            if part is not None:
                total.add_(part) if row is None else total.index_add_(0, row, part)
    return totals
