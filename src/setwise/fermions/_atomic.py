"""Orbitals for atoms and molecules: exponential envelopes, Slater's rules, and an extended Hückel start."""

import math
from collections.abc import Iterator
from functools import cache

import torch
from torch import Tensor, nn

from setwise.fermions._bases import Basis
from setwise.fermions._jet import Field, Jet, dot, join, total, value_of
from setwise.fermions._system import Space

_CAPACITY = (2, 8, 8)
_TIGHTER = 1.7  # The ratio of a shell's second exponent to its first.
_LOOSER = 0.6  # The same for p functions, whose outer part Slater's rules make too tight.


def slater_exponents(charge: int) -> list[float]:
    """Return the exponent of each occupied shell of a neutral atom, by Slater's screening rules."""
    counts = [count for n, room in enumerate(_CAPACITY) if (count := min(room, charge - sum(_CAPACITY[:n]))) > 0]
    exponents = []
    for n, count in enumerate(counts):
        inner = sum(counts[:n]) - 0.15 * counts[n - 1] if n else 0
        exponents.append((charge - inner - (0.35 if n else 0.30) * (count - 1)) / (n + 1))
    return exponents


def _functions(space: Space, p_exponents: int) -> Iterator[tuple[int, int, int, float, float]]:
    """Yield each function's atom, direction (0 for s; 1 to 3 for p), radial power, exponent and guessed energy.

    The guess leaves out functions with a positive energy: they only add freedom.
    """
    for atom, charge in enumerate(space.charges):
        exponents = slater_exponents(charge)
        for n, exponent in enumerate(exponents):
            yield atom, 0, n, exponent, -(exponent**2) / 2
            yield atom, 0, n, exponent * _TIGHTER, 2.0
            if n or len(exponents) == 1:
                for direction in (1, 2, 3):
                    yield atom, direction, max(n - 1, 0), exponent, -(exponent**2) / 3 if n else 1.0
                    if p_exponents > 1 and n and charge > sum(_CAPACITY[:n]) + 2:  # The shell holds p electrons.
                        yield atom, direction, n - 1, exponent * _LOOSER, 3.0
    if max(space.n_up, space.n_down) > sum((1, 5, 9)[len(slater_exponents(z)) - 1] for z in space.charges):
        for atom, charge in enumerate(space.charges):  # An anion or a high spin reaches the next shell.
            for direction in range(4):
                yield (
                    atom,
                    direction,
                    len(slater_exponents(charge)) - (direction > 0),
                    0.5,
                    -0.05 + 0.01 * (direction > 0),
                )


def nuclear_squares(x: Field, nuclei: Tensor) -> Field:
    """Return the squared distance from each particle to each nucleus, of shape (walkers, rows, nuclei)."""
    spread, gather = _copies(len(nuclei))  # Matrix products are several times as fast as broadcasting over 3 numbers.
    squares = (value_of(x) @ spread).sub_(nuclei.flatten()).square() @ gather
    if not isinstance(x, Jet):
        return squares
    own = 2 * (total(x.gradient * x.value)[..., None] - x.gradient @ nuclei.T)
    bend = total(x.laplacian * x.value + dot(x.gradient, x.gradient))[..., None] - x.laplacian @ nuclei.T
    return Jet(squares, own, 2 * bend)


@cache
@torch.inference_mode(False)
def _copies(count: int) -> tuple[Tensor, Tensor]:
    return torch.eye(3, dtype=torch.float64).repeat(1, count), torch.eye(count, dtype=torch.float64).repeat_interleave(
        3, 0
    )


def rounded(squared: Field, radius: Tensor | float) -> Field:
    """Return ``r² / (r + radius)``: the distance far away, but without a cusp at zero."""
    return squared / (squared.sqrt() + radius)


class Atomic(Basis):
    """Functions ``(s + 1/Z)^m exp(-ζ s)`` times 1, x, y or z about each nucleus, with s the `rounded` distance.

    They have no cusp, so backflow cannot displace one. The cusp is the separate factor `log_cusp`.
    """

    def __init__(self, space: Space, p_exponents: int = 2) -> None:
        super().__init__()
        functions = list(_functions(space, p_exponents))
        atoms, directions, powers, exponents, energies = torch.tensor(functions, dtype=torch.float64).T
        self.size = len(atoms)
        self._atoms, self._energies, self._powers = atoms.long(), energies, powers
        self._nuclei = torch.tensor(space.nuclei, dtype=torch.float64)
        self._radii = 1 / torch.tensor(space.charges, dtype=torch.float64)
        self._owner = (torch.arange(len(space.charges))[:, None] == atoms).double()
        norms = (2 * exponents) ** (powers + (directions > 0) + 1.5)
        norms = norms / (torch.lgamma(2 * (powers + (directions > 0)) + 3).exp() / (1 + 2 * (directions > 0))).sqrt()
        self._axes = (torch.arange(1, 4)[:, None] == directions) * norms
        self._constants = (directions == 0) * norms - (self._nuclei[self._atoms].T * self._axes).sum(0)
        self.log_exponents = nn.Parameter(exponents.log()[None].clone())

    def forward(self, x: Field) -> Field:
        distances = rounded(nuclear_squares(x, self._nuclei), self._radii)
        slopes = torch.broadcast_tensors(-self.log_exponents.exp() * self._owner, self._powers * self._owner)
        radial = (join([distances, (distances + self._radii).log()]) @ torch.cat(slopes, -2)).exp()
        return radial * (x @ self._axes + self._constants)

    def log_cusp(self, x: Field) -> Field:
        """Return ``-Σ_A Z r / (1 + Z r)`` for each row: Kato's condition at every nucleus."""
        distances = nuclear_squares(x, self._nuclei).sqrt()
        return total(distances / (distances + self._radii)) * -1

    @torch.no_grad()
    def guess(self) -> Tensor:
        overlap = self._overlap()
        bound = (self._energies < 0).nonzero()[:, 0]
        same_atom = self._atoms[bound, None] == self._atoms[bound]
        # Gram-Schmidt within each atom gives the outer s functions their nodes.
        atomic = torch.linalg.inv(torch.linalg.cholesky(overlap[bound][:, bound] * same_atom)).T
        metric, energies = atomic.T @ overlap[bound][:, bound] @ atomic, self._energies[bound]
        hamiltonian = -1.75 * metric * (energies[:, None] * energies).sqrt() * ~same_atom + energies.diag()
        whiten = torch.linalg.inv(torch.linalg.cholesky(metric + 1e-6 * torch.eye(len(bound)))).T
        columns = torch.eye(self.size, dtype=torch.float64)[:, self._energies.clamp(min=0).argsort(stable=True)]
        columns[:, : len(bound)] = (
            columns[:, : len(bound)] @ atomic @ whiten @ torch.linalg.eigh(whiten.T @ hamiltonian @ whiten)[1]
        )
        return columns / torch.einsum("ak,ab,bk->k", columns, overlap, columns).sqrt()

    def _overlap(self) -> Tensor:
        """Integrate on radial grids about the nuclei, along the 12 vertices of an icosahedron."""
        golden = (1 + math.sqrt(5)) / 2
        corners = torch.tensor([[0, a, b * golden] for a in (-1, 1) for b in (-1, 1)], dtype=torch.float64)
        rays = torch.cat([corners.roll(shift, 1) for shift in range(3)]) / math.hypot(1, golden)
        steps = torch.linspace(-6, 3, 91, dtype=torch.float64)
        points = self._nuclei[:, None] + (steps.exp()[:, None, None] * rays).reshape(-1, 3)
        shares = nuclear_squares(points, self._nuclei).add(1e-12).pow(-3)
        weights = (shares / shares.sum(-1, keepdim=True)).diagonal(0, 0, 2).T * (3 * steps).exp().repeat_interleave(12)
        values = self(points) * self.log_cusp(points).exp()[..., None]
        return torch.einsum("ap,api,apj->ij", weights * 0.1 / 12, values, values)
