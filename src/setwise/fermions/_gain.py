"""How much training still gains, by correlated sampling of two wavefunctions at the same points.

The walkers' mean energy is too noisy to show a fall of a millihartree. The difference between two similar
wavefunctions is not, since most of the noise is common to both.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from setwise.fermions._derivatives import local_energy
from setwise.fermions._sampler import Walkers
from setwise.fermions._system import System

_MOVES, _ROUNDS = 8, 8
_MOST_SAMPLES = 2**17


@dataclass(frozen=True)
class Gain:
    """An estimate of how far the energy of a later wavefunction lies below that of an earlier one."""

    fall: float
    standard_error: float

    def is_within(self, allowed: float) -> bool:
        """An excess that falls like 1 / steps is twice its fall over the last third, so that may be half of it."""
        return self.fall <= allowed / 2 and self.fall + 2 * self.standard_error <= allowed


def measure_gain(
    system: System, later: nn.Module, earlier: nn.Module, chain: Walkers, allowed: float, must_end: Callable[[], bool]
) -> Gain:
    """Sample ``later`` and reweight to ``earlier``, until it is clear whether the gain `is_within` ``allowed``."""
    chain.equilibrate(later)
    rounds: list[Tensor] = []
    while True:
        for _ in range(max(_ROUNDS, len(rounds) // 2)):
            chain.advance(later, _MOVES)
            energies = [local_energy(system, each, chain.x).real.detach() for each in (later, earlier)]
            with torch.no_grad():
                weights = (2 * (earlier(chain.x)[1] - later(chain.x)[1])).exp()
            rounds.append(torch.stack([*energies, weights]))
        gain = _summarised(torch.stack(rounds, 1))
        is_clear = gain.standard_error <= allowed / 4 or gain.fall - 2 * gain.standard_error > allowed / 2
        if is_clear or must_end() or len(rounds) * len(chain.x) >= _MOST_SAMPLES:
            return gain


def _summarised(samples: Tensor) -> Gain:
    """Take both local energies and the weights, each of shape (rounds, independent walkers)."""
    good = samples.isfinite().all(0)
    later, earlier, weights = torch.where(good, samples, 0)
    later_mean, earlier_mean = later.sum() / good.sum(), (weights * earlier).sum() / weights.sum()
    influences = weights * (earlier - earlier_mean) / weights.sum() - good * (later - later_mean) / good.sum()
    return Gain(float(earlier_mean - later_mean), math.sqrt(influences.sum(0).var() * later.shape[1]))
