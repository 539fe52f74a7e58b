"""Logarithms of determinants, Pfaffians and their sums. On jets they use Jacobi's formula, never autograd."""

import torch
from torch import Tensor

from setwise.fermions._jet import Field, Jet, dot, value_of
from setwise.symfunc import log_pfaffian

Logarithm = tuple[Tensor, Field]  # A phase and a log magnitude. A jet's derivatives are those of the complex logarithm.


def _slogdet(matrices: Tensor) -> tuple[Tensor, Tensor]:
    if matrices.shape[-1] > 2:
        return torch.linalg.slogdet(matrices)
    value = matrices[..., 0, 0]
    if matrices.shape[-1] == 2:
        value = value * matrices[..., 1, 1] - matrices[..., 0, 1] * matrices[..., 1, 0]
    return value.sgn(), value.abs().log()


def log_determinant(matrices: Field, *, by_row: bool = False) -> Logarithm:
    """Take determinants of shape (walkers, terms, n, n). A singular one has phase 0 and derivatives 0, never NaN.

    With ``by_row``, a jet's directions are each row's own coordinates, and the result has them all, row by row.
    """
    values = value_of(matrices)
    phase, magnitude = _slogdet(values)
    if (isinstance(matrices, Jet) or values.requires_grad) and (singular := ~magnitude.isfinite()).any():
        values = torch.where(singular[..., None, None], torch.eye(values.shape[-1], dtype=values.dtype), values)
        phase, magnitude = _slogdet(values)
        phase, magnitude = phase * ~singular, magnitude.masked_fill(singular, -torch.inf)
    if not isinstance(matrices, Jet):
        return phase, magnitude
    inverse = torch.linalg.inv_ex(values)[0] * (phase != 0)[..., None, None]
    laplacian = (inverse.mT * matrices.laplacian).sum((-2, -1))
    if by_row:
        gradient = (inverse.mT * matrices.gradient).sum(-1).movedim(-1, 0).flatten(0, 1)
        return phase, Jet(magnitude, gradient, laplacian - dot(gradient, gradient))
    # Stacking the directions as rows makes one product a matrix, instead of one a direction.
    stacked = matrices.gradient.movedim(0, -3)
    products = (stacked.flatten(-3, -2) @ inverse).view(stacked.shape)
    gradient = products.diagonal(0, -2, -1).sum(-1).movedim(-1, 0)
    return phase, Jet(magnitude, gradient, laplacian - (products * products.mT).sum((-3, -2, -1)))


def pfaffian(matrices: Field) -> Logarithm:
    """Take Pfaffians as roots of determinants, with the branch from an elimination that is not differentiated."""
    squared_phase, doubled = log_determinant(matrices)
    values = value_of(matrices).detach().nan_to_num(0, 0, 0)
    phase = torch.as_tensor(log_pfaffian(values.numpy())[0])
    phase = (phase if values.is_complex() else phase.real).to(values.dtype) * (squared_phase != 0)
    if squared_phase.is_complex() and squared_phase.requires_grad:
        phase = phase * (squared_phase * squared_phase.detach().conj() + (squared_phase == 0)).sqrt()
    return phase, doubled * 0.5


def log_sum(phases: Tensor, logs: Field, weights: Tensor) -> Logarithm:
    """Return the logarithm of ``Σ_l weights_l phases_l exp(logs_l)``, summing over the last axis."""
    magnitudes = value_of(logs)
    shift = magnitudes.detach().amax(-1, keepdim=True).nan_to_num(0, 0, 0)
    terms = weights * phases * (magnitudes - shift).exp()
    value = terms.sum(-1)
    node = value == 0
    safe = value + node
    phase, magnitude = safe.sgn() * ~node, (safe.abs().log() + shift[..., 0]).masked_fill(node, -torch.inf)
    if not isinstance(logs, Jet):
        return phase, magnitude
    shares = terms / value[..., None]
    gradient = (shares * logs.gradient).sum(-1)
    curvature = (shares * (logs.laplacian + dot(logs.gradient, logs.gradient))).sum(-1)
    return phase, Jet(magnitude, gradient, curvature - dot(gradient, gradient))
