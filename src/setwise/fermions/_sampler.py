"""Metropolis sampling of |ψ|², with many independent walkers moved at once."""

import math

import torch
from torch import Tensor, nn

from setwise.errors import FitError, InputError
from setwise.fermions._atomic import nuclear_squares
from setwise.fermions._jet import squared_norm
from setwise.fermions._system import Space


class Walkers:
    """Positions ``x`` of shape (walkers, particles, dim), and the ``step`` size of their Gaussian moves.

    In a molecule each electron's step grows with its distance from the nearest nucleus, so that core and valence
    electrons both move. A move onto a node, or to a value that is not finite, is refused.
    """

    def __init__(self, space: Space, count: int, generator: torch.Generator) -> None:
        self._space, self.generator = space, generator
        self._nuclei = torch.tensor(space.nuclei, dtype=torch.float64)
        self._cores = torch.tensor(space.charges, dtype=torch.float64) ** -2 / 4
        self.step = space.length / math.sqrt(space.n_particles * space.dim)
        self.x = self._normal((count, space.n_particles, space.dim)) * space.length
        if space.kind == "ring":
            self.x = self.x * 2 * math.pi
        elif space.kind == "atoms":
            # Seats are dealt to the spins in turn, so that every atom starts with about its share of each.
            seats = [atom for atom, charge in enumerate(space.charges) for _ in range(charge)]
            turns = [2 * k for k in range(space.n_up)] + [2 * k + 1 for k in range(space.n_down)]
            self.x = self.x + self._nuclei[[seats[turn % len(seats)] for turn in turns]]

    def _normal(self, shape: tuple[int, ...]) -> Tensor:
        return torch.randn(shape, generator=self.generator, dtype=torch.float32).double()  # Far faster than float64.

    def _widths(self, x: Tensor) -> Tensor:
        if self._space.kind != "atoms":
            return x.new_full((1, 1), self.step)
        return (nuclear_squares(x, self._nuclei) + self._cores).amin(-1).clamp(max=9).sqrt() * self.step

    def advance(self, wavefunction: nn.Module, moves: int, *, tune: bool = False) -> float:
        """Move all walkers ``moves`` times; return the share accepted. ``tune`` then adjusts the step size."""
        with torch.inference_mode():
            x, log, widths, accepted = self.x, _log_magnitude(wavefunction, self.x), self._widths(self.x), 0
            thresholds = torch.rand((moves, len(x)), generator=self.generator, dtype=torch.float64).log()
            for noise, threshold in zip(self._normal((moves, *x.shape)), thresholds, strict=True):
                proposal = torch.addcmul(x, widths[..., None], noise)
                new_log, new_widths = _log_magnitude(wavefunction, proposal), self._widths(proposal)
                odds = 2 * (new_log - log)
                if self._space.kind == "atoms":  # Hastings's correction for the unequal widths.
                    ratio = widths / new_widths
                    odds += (3 * ratio.log() + squared_norm(noise) * (1 - ratio.square()) / 2).sum(-1)
                keep = (threshold < odds) | (log == -torch.inf)
                x, log = torch.where(keep[:, None, None], proposal, x), torch.where(keep, new_log, log)
                widths = torch.where(keep[:, None], new_widths, widths)
                accepted += int(keep.sum())
        if not log.isfinite().any():
            raise FitError("The wavefunction is zero or not finite at every walker. Check its parameters.")
        self.x, acceptance = x.clone(), accepted / (moves * len(x))
        if tune:
            self.step *= math.exp(acceptance - 0.35)
            self.step = min(self.step, math.pi) if self._space.kind == "ring" else self.step
        return acceptance

    def equilibrate(self, wavefunction: nn.Module) -> None:
        for _ in range(10 + 3 * self._space.n_particles):
            self.advance(wavefunction, 8, tune=True)


def _log_magnitude(wavefunction: nn.Module, x: Tensor) -> Tensor:
    result = wavefunction(x)
    if not isinstance(result, tuple) or len(result) != 2 or any(part.shape != x.shape[:1] for part in result):
        raise InputError("A wavefunction must return a pair (phase, log magnitude), each with one number a walker.")
    return result[1].nan_to_num(-torch.inf, -torch.inf, -torch.inf)
