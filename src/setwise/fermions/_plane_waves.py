"""The energy of a plain Slater on the Calogero-Sutherland ring, without sampling, by Löwdin's rules.

Such a wavefunction vanishes only linearly where two particles meet, so its local energy has infinite variance.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from setwise.errors import LimitError
from setwise.fermions._ansatz import Slater, Wavefunction
from setwise.fermions._jet import as_complex
from setwise.fermions._system import System

_MOST_WAVES = 65  # The interaction has this many to the fourth power entries.


def needs_plane_waves(system: System, wavefunction: nn.Module) -> bool:
    return system.space.contact != 1 and type(wavefunction) is Slater


class SlaterEnergy:
    """Calling it gives the energy at the current parameters, differentiably and exactly up to rounding.

    Between plane waves the pair potential has the matrix element ``-λ(λ - 1) |q| / 2`` for a momentum transfer q.
    """

    def __init__(self, slater: Wavefunction) -> None:
        self._slater, size, coupling = slater, slater.basis.size, slater.space.contact
        if size > _MOST_WAVES:
            raise LimitError(
                f"A plain Slater's energy on this ring needs {size} plane waves, past the limit of {_MOST_WAVES}. "
                "Use the Jastrow ansatz, or fewer particles."
            )
        index = torch.arange(size)
        self.momenta, angles = index.double() - (size - 1) / 2, index.double() * 2 * math.pi / size
        values = slater.basis(angles[None, :, None])[0].to(torch.complex128)
        self.to_waves = (-1j * self.momenta[:, None] * angles).exp() @ values / size
        # Particles go from (b, d) to (a, c). The density's entry [b, a] multiplies its entry [d, c].
        b, a, d, c = torch.meshgrid([index] * 4, indexing="ij")
        elements = (a + c == b + d) * ((a - b).abs() - (a - d).abs()).double() * (-coupling * (coupling - 1) / 4)
        self._interaction = elements.reshape(size**2, size**2)

    def __call__(self) -> Tensor:
        slater = self._slater
        block, weights = (
            as_complex(part) if slater.complex else part.to(torch.complex128)
            for part in (slater.coefficients[0], slater.weights)
        )
        orbitals = (self.to_waves @ block).unflatten(1, (slater.n_determinants, -1)).transpose(0, 1)
        bra, ket = torch.triu_indices(len(orbitals), len(orbitals))
        overlaps = orbitals[bra].mH @ orbitals[ket]
        # Orthogonal determinants can still interact. A tiny shift reaches that limit without dividing by zero.
        singular = torch.linalg.svdvals(overlaps.detach())
        shift = 1e-7 * singular[:, 0].clamp(min=1e-9) * (singular[:, -1] <= 1e-9 * singular[:, 0])
        overlaps = overlaps + shift[:, None, None] * torch.eye(overlaps.shape[-1])
        densities = orbitals[ket] @ torch.linalg.solve(overlaps, orbitals[bra].mH)
        flat = densities.flatten(1)
        fields = torch.complex(flat.real.contiguous() @ self._interaction, flat.imag.contiguous() @ self._interaction)
        energies = (densities.diagonal(0, 1, 2) * self.momenta**2 / 2).sum(-1) + (flat * fields).sum(-1)
        shares = weights[0, bra].conj() * weights[0, ket] * torch.linalg.det(overlaps) * (1 + (bra != ket))
        return (shares * energies).sum().real / shares.sum().real


def crystallise(slater: Wavefunction, seed: int) -> None:
    """Restart a complex Slater as particles on evenly spaced sites, each further term turned a little.

    Filled plane waves are a stationary point, which a descent leaves only slowly.
    A perfect crystal can lead to another, so the start has noise.
    """
    energy, count, terms = SlaterEnergy(slater), slater.space.n_particles, slater.n_determinants
    turns = torch.arange(terms, dtype=torch.float64) / terms
    sites = (turns[:, None] + torch.arange(count)).flatten() * 2 * math.pi / count
    momenta = energy.momenta[:, None]
    packets = (-1j * momenta * sites - 2 * (momenta / count) ** 2 / slater.space.contact).exp()
    noise = torch.randn(packets.shape, generator=torch.Generator().manual_seed(seed), dtype=packets.dtype)
    packets = packets * (1 + 0.2 * noise)
    columns = torch.linalg.solve(energy.to_waves, packets / packets.norm(dim=0))
    # Turning by one site permutes the particles; an open shell changes sign, and these phases undo that.
    phases = (1j * math.pi * turns * (count % 2 == slater.space.antiperiodic)).exp()[None]
    with torch.no_grad():
        slater.coefficients[0].copy_(torch.cat([columns.real, columns.imag], -1))
        slater.weights.copy_(torch.cat([phases.real, phases.imag], -1))


def minimise(slater: Wavefunction, steps: int, after_step: Callable[[float], bool]) -> bool:
    """Lower the energy by L-BFGS until ``after_step(energy)`` says to stop. Return whether it reached a minimum."""
    from scipy.optimize import OptimizeResult, minimize

    energy, parameters = SlaterEnergy(slater), list(slater.parameters())

    def assign(vector: np.ndarray) -> None:
        nn.utils.vector_to_parameters(torch.tensor(vector), parameters)

    @torch.enable_grad()
    def objective(vector: np.ndarray) -> tuple[float, np.ndarray]:
        assign(vector)
        value = energy()
        return value.item(), torch.cat([part.flatten() for part in torch.autograd.grad(value, parameters)]).numpy()

    def callback(intermediate_result: OptimizeResult) -> None:
        if after_step(float(intermediate_result.fun)):
            raise StopIteration

    start = nn.utils.parameters_to_vector(parameters).detach().numpy()
    result = minimize(
        objective, start, jac=True, method="L-BFGS-B", callback=callback, options={"maxiter": steps, "ftol": 1e-12}
    )
    assign(result.x)
    return bool(result.success)
