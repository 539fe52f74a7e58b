"""Stochastic reconfiguration in sample space, with momentum (SPRING, of Goldshlager, Abrahamsen and Lin)."""

import math
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from setwise.errors import FitError
from setwise.fermions._derivatives import local_energy, scores, trained
from setwise.fermions._sampler import Walkers
from setwise.fermions._system import System

_MOVES = 5  # Metropolis moves between two steps.
_MOMENTUM = 0.95
_DAMPING = 1e-3
_RATE = 0.05
# The longest step, and the number of steps after which it and the rate have fallen by half. Molecules have noisier
# energies and slow valence modes, so they take shorter steps for longer.
_PACE = {"ring": (0.2, 100), "trap": (0.2, 100), "atoms": (0.08, 300)}
_SNAPSHOTS = 1.22  # Each snapshot is taken after this many times the steps of the one before.
_CLIP = 5  # Energies are clipped this many mean deviations from their median.


class Optimiser:
    """Holds all that a run needs in order to go on: parameters, momentum, walkers and the random stream.

    Attributes:
        history: For each step, the walkers' mean local energy and its variance, unclipped.
        earlier: The last three snapshots of the mean parameters. The first is from 55 to 67% into the run.
    """

    def __init__(self, system: System, wavefunction: nn.Module, walkers: int, seed: int) -> None:
        self._system, self.wavefunction = system, wavefunction
        self._parameters = list(trained(wavefunction).values())
        self.walkers = Walkers(system.space, walkers, torch.Generator().manual_seed(seed))
        self.vector = self.average = torch.cat([parameter.detach().flatten() for parameter in self._parameters])
        self.earlier = self.vector.repeat(3, 1)
        self.direction = torch.zeros_like(self.vector)
        self.history: list[tuple[float, float]] = []
        space = system.space
        # Imaginary time is measured against the spacing of levels, which on a ring grows with N and the coupling.
        self._time = 4 / (space.n_particles * space.contact) if space.kind == "ring" else space.length**2

    @torch.no_grad()
    def assign(self, vector: Tensor) -> None:
        for parameter, part in zip(self._parameters, vector.split([p.numel() for p in self._parameters]), strict=True):
            parameter.copy_(part.view(parameter.shape))

    def copy_with(self, vector: Tensor) -> nn.Module:
        """Return a copy of the wavefunction that has these parameters."""
        self.assign(vector)
        copy = deepcopy(self.wavefunction)
        self.assign(self.vector)
        return copy

    @torch.no_grad()
    def step(self) -> None:
        if not self.history:
            self.walkers.equilibrate(self.wavefunction)
        self.walkers.advance(self.wavefunction, _MOVES, tune=True)
        x = self.walkers.x
        energies, rows = local_energy(self._system, self.wavefunction, x), scores(self.wavefunction, x)
        good = energies.isfinite() & rows.sum((0, 2)).isfinite()
        if (count := int(good.sum())) < len(x) / 2:
            raise FitError(
                f"Most local energies or gradients are not finite at step {len(self.history) + 1}. "
                "Check the potential and the wavefunction."
            )
        if count < len(x):
            energies, rows = energies[good], rows[:, good]
        parts = torch.view_as_real(energies).T if energies.is_complex() else energies[None]
        deviations = parts - parts.median(1, keepdim=True).values
        limit = _CLIP * deviations.abs().mean(1, keepdim=True)
        deviations = deviations.clamp(-limit, limit)
        forces = (deviations.mean(1, keepdim=True) - deviations).flatten() * (self._time / math.sqrt(count))
        rows = ((rows - rows.mean(1, keepdim=True)) / math.sqrt(count)).flatten(0, 1)

        gram = rows @ rows.T
        gram.diagonal().add_(_DAMPING + 1e-13 * gram.trace())  # The second term outweighs rounding beside a node.
        factor, failed = torch.linalg.cholesky_ex(gram)
        carried = _MOMENTUM * self.direction
        direction = carried + rows.T @ torch.cholesky_solve((forces - rows @ carried)[:, None], factor)[:, 0]
        if not failed and (length := float(direction.norm())) < math.inf:
            longest, halving = _PACE[self._system.space.kind]
            rate = min(_RATE, longest / max(length, 1e-300)) / (1 + len(self.history) / halving)
            self.direction, self.vector = direction, self.vector + rate * direction
            self.assign(self.vector)
        # The result is an average over about the last tenth of the run, which removes much of the noise.
        self.average = self.average.lerp(self.vector, 1 / (1 + len(self.history) / 10))
        steps = len(self.history)
        if int(math.log(steps + 2, _SNAPSHOTS)) > int(math.log(steps + 1, _SNAPSHOTS)):
            self.earlier = torch.cat([self.earlier[1:], self.average[None]])
        self.history.append((float(parts[0].mean()), float(parts[0].var())))

    def state(self) -> dict[str, np.ndarray]:
        tensors = {name: getattr(self, name) for name in ("vector", "average", "earlier", "direction")}
        tensors |= {"x": self.walkers.x, "random": self.walkers.generator.get_state()}
        arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
        return arrays | {"step": np.array([self.walkers.step]), "history": np.array(self.history).reshape(-1, 2)}

    def restore(self, state: dict[str, Any]) -> None:
        self.vector, self.average, self.direction, self.walkers.x, random = (
            torch.tensor(state[name]) for name in ("vector", "average", "direction", "x", "random")
        )
        self.earlier = torch.tensor(state["earlier"])
        self.walkers.generator.set_state(random)
        self.walkers.step, self.history = float(state["step"][0]), list(map(tuple, state["history"].tolist()))
        self.assign(self.vector)
