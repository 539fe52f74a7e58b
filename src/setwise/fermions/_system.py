"""What a wavefunction must know about a problem (`Space`), and the problem itself (`System`)."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any

import torch
from torch import Tensor

from setwise.errors import InputError, LimitError
from setwise.fermions._checks import whole

MAX_PARTICLES = 40


@dataclass(frozen=True)
class Space:
    """The particles, where they move, and the singularities that a wavefunction must cancel. It holds no code.

    Attributes:
        kind: ``"ring"``, ``"trap"`` or ``"atoms"``.
        length: The size of a trap's lowest orbital.
        coulomb: The c of a pair potential that behaves as c / r at contact.
        contact: The λ of a pair potential that behaves as λ(λ - 1) / r² at contact, on the ring.
        nuclei: Positions in bohr, one for each of ``charges``.
    """

    kind: str
    n_up: int
    n_down: int
    dim: int
    length: float = 1.0
    antiperiodic: bool = False
    coulomb: float = 0.0
    contact: float = 1.0
    charges: tuple[int, ...] = ()
    nuclei: tuple[tuple[float, ...], ...] = ()

    @property
    def n_particles(self) -> int:
        return self.n_up + self.n_down

    @property
    def spins(self) -> list[slice]:
        """The rows of each spin that has particles. Up comes first."""
        return [rows for rows in (slice(0, self.n_up), slice(self.n_up, self.n_particles)) if rows.stop > rows.start]

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Space":
        tuples: dict[str, Any] = {"charges": tuple(stored["charges"]), "nuclei": tuple(map(tuple, stored["nuclei"]))}
        return cls(**stored | tuples)


@dataclass(frozen=True)
class System:
    """A Hamiltonian ``-½ Σ ∇² + V``. Make one with `ring`, `calogero_sutherland`, `trap`, `molecule` or `custom`.

    Attributes:
        potential: Maps positions of shape (walkers, particles, dim) to V, of shape (walkers,).
        description: The problem in words, with its geometry and units.
        exact_energy: The ground-state energy, where a closed form is known. No solver reads it.
        uniform: Whether V depends on the distances between particles alone.
    """

    space: Space
    potential: Callable[[Tensor], Tensor] = field(repr=False)
    description: str
    exact_energy: float | None = None
    uniform: bool = False

    def to_dict(self) -> dict[str, Any]:
        return {"description": self.description, "exact_energy": self.exact_energy} | asdict(self.space)


def split_spins(n_particles: int, spin: int | None) -> tuple[int, int]:
    """Return the numbers of up and down particles. ``spin`` is up minus down; None makes them all up."""
    count = whole("The number of particles", n_particles, 1)
    if count > MAX_PARTICLES:
        raise LimitError(f"{count} particles are past the limit of {MAX_PARTICLES}. Choose a smaller system.")
    spin = count if spin is None else whole("spin", spin)
    if abs(spin) > count or (count - spin) % 2:
        raise InputError(
            f"Spin {spin} is impossible for {count} particle{'s' * (count > 1)}. Spin is up minus down: "
            f"give an {'odd' if count % 2 else 'even'} number from {-count} to {count}."
        )
    return (count + spin) // 2, (count - spin) // 2


@cache
def pairs_of(n_particles: int, *, ordered: bool = False) -> tuple[Tensor, Tensor]:
    """Return the first and second particle of each pair i < j, or of each pair i ≠ j."""
    pairs = [(i, j) for i in range(n_particles) for j in range(n_particles) if i < j or (ordered and i > j)]
    first, second = torch.tensor(pairs, dtype=torch.int64).reshape(-1, 2).T.contiguous()
    return first, second
