"""The energy of a fixed wavefunction, with its error bar."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

import torch
from torch import Tensor, nn

from setwise.errors import FitError
from setwise.fermions._checks import whole
from setwise.fermions._derivatives import check_match, local_energy
from setwise.fermions._plane_waves import SlaterEnergy, needs_plane_waves
from setwise.fermions._sampler import Walkers
from setwise.fermions._system import System

_MOVES = 8  # Metropolis moves between two local energies.
_KEPT_POSITIONS = 32_768


@dataclass(frozen=True)
class Estimate:
    """An unclipped mean of local energies. Its expectation is an upper bound on the ground-state energy.

    Attributes:
        standard_error: From the spread of the independent walkers' means, so it includes autocorrelation.
        variance: Of the local energy. It is zero for an eigenstate.
        autocorrelation_time: How many successive samples are worth one independent sample.
        r_hat: Split R-hat. It is near 1 when all walkers sample the same distribution.
        samples: The number of local energies averaged. It is 0 for an energy computed exactly, without sampling.
        discarded: The number of local energies left out because they were not finite.
        positions: Some of the configurations drawn, of shape (count, particles, dim).
    """

    energy: float
    standard_error: float
    variance: float
    autocorrelation_time: float
    r_hat: float
    acceptance: float
    samples: int
    discarded: int
    positions: Tensor = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self) if item.repr}


def estimate_energy(
    system: System,
    wavefunction: nn.Module,
    *,
    samples: int = 65_536,
    walkers: int = 256,
    seed: int = 0,
    on_progress: Callable[[float], None] | None = None,
) -> Estimate:
    """Estimate ``⟨ψ|H|ψ⟩ / ⟨ψ|ψ⟩`` with new walkers. ``samples`` is rounded up to give each the same even count.

    A plain `Slater` on the Calogero-Sutherland ring has infinite variance, so its energy is computed exactly instead.

    Examples:
        >>> from setwise.fermions import Slater, trap
        >>> round(estimate_energy(trap(2), Slater(trap(2)), samples=1024).energy, 1)
        2.0
    """
    return sample_energy(system, wavefunction, samples, walkers, seed, on_progress)


def sample_energy(
    system: System,
    wavefunction: nn.Module,
    samples: int,
    walkers: int,
    seed: int,
    on_progress: Callable[[float], None] | None,
    wanted_error: float = math.inf,
    needs_more: Callable[[Estimate], bool] = lambda _: False,
) -> Estimate:
    """As `estimate_energy`, but go on for as long again if the error comes out above ``wanted_error``.

    After that, as long again is added while ``needs_more`` says so.
    """
    check_match(system, wavefunction)
    rounds = 2 * max(2, math.ceil(whole("samples", samples, 1, 10**9) / (2 * whole("walkers", walkers, 16, 8192))))
    chain = Walkers(system.space, walkers, torch.Generator().manual_seed(whole("seed", seed, 0, 2**63 - 1)))
    chain.equilibrate(wavefunction)
    exact = needs_plane_waves(system, wavefunction)
    rounds = min(rounds, 64) if exact else rounds
    energies: list[Tensor] = []
    positions: list[Tensor] = []
    accepted: list[float] = []

    def advance_to(total: int) -> None:
        for done in range(len(accepted), total):
            accepted.append(chain.advance(wavefunction, _MOVES))
            if not exact:
                energies.append(local_energy(system, wavefunction, chain.x).real.detach())
            if done < rounds and done % math.ceil(rounds * walkers / _KEPT_POSITIONS) == 0:
                positions.append(chain.x)
            if on_progress is not None:
                on_progress(min((done + 1) / rounds, 1))

    def estimate() -> Estimate:
        acceptance, kept = sum(accepted) / len(accepted), torch.cat(positions)
        if exact:
            energy = SlaterEnergy(wavefunction)().item()  # type: ignore[arg-type]
            return Estimate(energy, 0.0, math.inf, math.nan, math.nan, acceptance, 0, 0, kept)
        return summarise(torch.stack(energies), acceptance, kept)

    advance_to(rounds)
    if (first := estimate()).standard_error <= wanted_error:
        return first
    advance_to(2 * rounds)
    while needs_more(latest := estimate()):
        advance_to(len(accepted) + rounds)
    return latest


def summarise(energies: Tensor, acceptance: float, positions: Tensor) -> Estimate:
    """Summarise local energies of shape (an even number of rounds, independent walkers)."""
    good = energies.isfinite()
    if (count := int(good.sum())) < energies.numel() / 2:
        raise FitError("Most local energies are not finite. Check the potential and the wavefunction.")
    mean = energies[good].mean()
    deviations = torch.where(good, energies - mean, 0)
    variance = float(deviations.square().sum()) / (count - 1)
    error = math.sqrt(deviations.sum(0).var() * energies.shape[1]) / count
    if math.sqrt(variance) <= 1e-9 * max(1, abs(float(mean))):  # An eigenstate: what is left is rounding.
        return Estimate(float(mean), error, variance, 1.0, 1.0, acceptance, count, good.numel() - count, positions)
    halves = torch.cat(deviations.chunk(2), 1)
    r_hat = math.sqrt(1 - 1 / len(halves) + halves.mean(0).var() / halves.var(0).mean())
    time = error**2 * count / variance
    return Estimate(float(mean), error, variance, time, r_hat, acceptance, count, good.numel() - count, positions)
