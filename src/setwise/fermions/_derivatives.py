"""Local energies and per-walker gradients: a fast path for the built-in ansätze, and autograd for any module."""

import torch
from torch import Tensor, nn

from setwise.errors import InputError
from setwise.fermions._ansatz import Wavefunction
from setwise.fermions._system import System


def built_in(module: nn.Module) -> bool:
    """A subclass that replaces ``forward`` is another function, which the fast paths know nothing about."""
    return type(module).forward is Wavefunction.forward


def check_match(system: System, module: nn.Module) -> None:
    if not isinstance(system, System):
        raise InputError(f'Expected a system, such as fermions.molecule("He"); got {type(system).__name__}.')
    if not isinstance(module, nn.Module):
        raise InputError(f"A wavefunction must be a torch module, got {type(module).__name__}.")
    if isinstance(module, Wavefunction):
        facts = ("n_up", "n_down", "dim", "kind", "antiperiodic", "charges", "nuclei", "contact")
        for fact in facts:
            if (ours := getattr(module.space, fact)) != (theirs := getattr(system.space, fact)):
                raise InputError(
                    f"The wavefunction was built for {fact} = {ours}, and the system has {theirs}. "
                    "Build one for this system."
                )
    elif any(parameter.dtype != torch.float64 for parameter in module.parameters()):
        raise InputError("The wavefunction's parameters must be real float64. Call .double(), and split complex ones.")


def local_energy(system: System, wavefunction: nn.Module, x: Tensor, *, autograd: bool = False) -> Tensor:
    """Return ``Hψ / ψ`` at positions (walkers, particles, dim). It is complex if ψ is, and not finite on a node.

    The built-in ansätze carry the Laplacian forward; other modules, and ``autograd=True``, differentiate twice.

    Examples:
        >>> from setwise.fermions import Slater, trap
        >>> system, x = trap(2), torch.tensor([[[0.3], [-1.0]]], dtype=torch.float64)
        >>> round(local_energy(system, Slater(system), x).item(), 2)
        2.0
    """
    check_match(system, wavefunction)
    x = torch.as_tensor(x).double()
    if x.shape[1:] != (shape := (system.space.n_particles, system.space.dim)):
        raise InputError(f"Expected positions of shape (walkers, {shape[0]}, {shape[1]}), got {tuple(x.shape)}.")
    if isinstance(wavefunction, Wavefunction) and built_in(wavefunction) and not autograd:
        return wavefunction.kinetic_energy(x) + system.potential(x)
    return _kinetic_by_autograd(wavefunction, x) + system.potential(x).detach()


def _parts(phase: Tensor, log: Tensor) -> list[Tensor]:
    """Return the real and, if there is one, the imaginary part of log ψ."""
    return [log, phase.angle()] if phase.is_complex() else [log]


def _combined(parts: list[Tensor]) -> Tensor:
    return torch.complex(*parts) if len(parts) == 2 else parts[0]


def _derivative(output: Tensor, x: Tensor, *, again: bool = False) -> Tensor:
    if not output.requires_grad:
        return torch.zeros_like(x)
    return torch.autograd.grad(output.sum(), x, retain_graph=True, create_graph=again, materialize_grads=True)[0]


@torch.enable_grad()
def _kinetic_by_autograd(module: nn.Module, x: Tensor) -> Tensor:
    # Reverse mode twice. Forward mode under vmap is silently wrong through slogdet.
    flat = x.detach().flatten(1).requires_grad_()
    phase, log = module(flat.view(x.shape))
    gradients, laplacians = [], []
    for part in _parts(phase, log):
        gradient = _derivative(part, flat, again=True)
        curvatures = [_derivative(gradient[:, k], flat)[:, k] for k in range(flat.shape[1])]
        gradients.append(gradient.detach())
        laplacians.append(torch.stack(curvatures).sum(0))
    kinetic = -0.5 * (_combined(laplacians) + _combined(gradients).square().sum(-1))
    return kinetic.masked_fill(~log.isfinite(), torch.nan)


def trained(module: nn.Module) -> dict[str, Tensor]:
    return {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}


@torch.enable_grad()
def scores(module: nn.Module, x: Tensor) -> Tensor:
    """Return ∂ log ψ / ∂ parameters, of shape (parts, walkers, parameters); a complex ψ has two parts."""
    parameters = {name: parameter.detach() for name, parameter in trained(module).items()}
    if built_in(module):  # Each walker gets its own view of the parameters, so one backward pass serves them all.
        views = {name: value.expand(len(x), -1, -1).requires_grad_() for name, value in parameters.items()}
        parts = _parts(*torch.func.functional_call(module, views, (x,)))
        rows = [
            torch.autograd.grad(part.sum(), list(views.values()), retain_graph=True, materialize_grads=True)
            for part in parts
        ]
        return torch.stack([torch.cat([block.flatten(1) for block in row], 1) for row in rows])

    def one(values: dict[str, Tensor], walker: Tensor) -> Tensor:
        return torch.cat(_parts(*torch.func.functional_call(module, values, (walker[None],))))

    blocks = torch.func.vmap(torch.func.jacrev(one), in_dims=(None, 0))(parameters, x)
    return torch.cat([block.reshape(*block.shape[:2], -1) for block in blocks.values()], -1).transpose(0, 1)
