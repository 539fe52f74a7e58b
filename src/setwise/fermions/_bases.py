"""One-particle functions that orbitals are combined from. Each maps (walkers, rows, dim) to (walkers, rows, size).

Every parameter in this package is a matrix, so that it still broadcasts when each walker is given its own copy.
"""

import itertools
import math

import torch
from torch import Tensor, nn

from setwise.fermions._jet import Field, join, squared_norm
from setwise.fermions._system import Space


class Basis(nn.Module):
    size: int

    def guess(self) -> Tensor:
        """Return starting orbitals as the columns of a (size, size) matrix, lowest energy first."""
        return torch.eye(self.size, dtype=torch.float64)


class Waves(Basis):
    """Cosines and sines on the ring, in closed shells; half-integer frequencies if it is antiperiodic."""

    frequencies: Tensor
    shifts: Tensor

    def __init__(self, space: Space, least: int) -> None:
        super().__init__()
        self.size = least + (least % 2 == space.antiperiodic)
        index = torch.arange(self.size, dtype=torch.float64) + (not space.antiperiodic)
        self.register_buffer("frequencies", index // 2 + space.antiperiodic / 2, persistent=False)
        self.register_buffer("shifts", index % 2 * (self.frequencies > 0) * math.pi / 2, persistent=False)

    def forward(self, x: Field) -> Field:
        return (x * self.frequencies - self.shifts).cos()


class Oscillator(Basis):
    """Products of Hermite functions, in closed shells, with a trained width along each axis."""

    def __init__(self, space: Space, least: int) -> None:
        super().__init__()
        self._top = next(top for top in itertools.count(1) if math.comb(top + space.dim, top) >= least)
        quanta = itertools.product(range(self._top + 1), repeat=space.dim)
        kept = torch.tensor(sorted((row for row in quanta if sum(row) <= self._top), key=sum))
        self._columns = list((kept * space.dim + torch.arange(space.dim)).T)
        self.size = len(kept)
        self.log_scale = nn.Parameter(torch.full((1, space.dim), -math.log(space.length), dtype=torch.float64))

    def forward(self, x: Field) -> Field:
        x = x * self.log_scale.exp()
        levels = [x * 0 + 1, x * math.sqrt(2)]
        for n in range(2, self._top + 1):
            levels.append(x * levels[-1] * math.sqrt(2 / n) - levels[-2] * math.sqrt(1 - 1 / n))
        table, product = join(levels), (squared_norm(x) * -0.5).exp()[..., None]
        for columns in self._columns:
            product = product * table[..., columns]
        return product
