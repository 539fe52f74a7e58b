"""The wavefunctions of chapter 5 of Zweig's thesis, and the Pfaffian, as torch modules in float64."""

from itertools import product
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from setwise.errors import InputError
from setwise.fermions._atomic import Atomic
from setwise.fermions._bases import Basis, Oscillator, Waves
from setwise.fermions._checks import whole
from setwise.fermions._determinants import Logarithm, log_determinant, log_sum, pfaffian
from setwise.fermions._jet import Field, Jet, as_complex, join, linear, total, value_of
from setwise.fermions._pairs import PairNetwork
from setwise.fermions._system import Space, System


class Wavefunction(nn.Module):
    """Base of the ansätze. ``psi(x)`` maps positions (walkers, particles, dim) to a phase and a log magnitude.

    Up particles come first. On the ring, positions are angles. On a node the result is ``(0, -inf)``.

    Args:
        system: Sets the particles, the basis of the orbitals and the fixed cusps.
        n_determinants: The number of terms, L.
        complex: Whether the orbitals and the Jastrow factor are complex. Parameters are real either way.
        n_basis: On a ring or in a trap, the least number of functions that orbitals combine; shells are completed.
        width: The width of the pair network.
        relative: Whether the pair network sees only the distance between its two particles.
        p_exponents: In a molecule, the number of exponents, 1 or 2, for each occupied shell of p orbitals.
    """

    name: ClassVar[str]

    def __init__(
        self,
        system: System | Space,
        *,
        n_determinants: int = 1,
        complex: bool = False,
        n_basis: int | None = None,
        width: int = 16,
        relative: bool = False,
        p_exponents: int = 2,
        seed: int = 0,
    ) -> None:
        super().__init__()
        if not isinstance(system, System | Space):
            raise InputError(f"A wavefunction takes a system, such as fermions.ring(4); got {system!r}.")
        space = self.space = system.space if isinstance(system, System) else system
        self.n_determinants, self.complex = whole("n_determinants", n_determinants, 1, 4096), bool(complex)
        self.options: dict[str, Any] = {
            "n_determinants": self.n_determinants,
            "complex": self.complex,
            "n_basis": None if n_basis is None else whole("n_basis", n_basis, max(space.n_up, space.n_down), 1000),
            "width": whole("width", width, 1, 1024),
            "relative": bool(relative),
            "p_exponents": whole("p_exponents", p_exponents, 1, 2),
        }
        generator = torch.Generator().manual_seed(whole("seed", seed, 0, 2**63 - 1))
        self.basis = _basis(space, n_basis, p_exponents)
        self.pairs: PairNetwork | None = None
        if self.name != "slater" and space.n_particles > 1:
            self.pairs = PairNetwork(
                space, generator, width=width, complex=self.complex, relative=relative, backflow=self.name == "backflow"
            )
        self.start_from([self.basis.guess()] * len(space.spins), generator)

    def start_from(self, orbitals: list[Tensor], generator: torch.Generator) -> None:
        """Fill the leading columns of each spin's (basis, basis) matrix; further terms excite a pair of particles."""
        counts = [rows.stop - rows.start for rows in self.space.spins]
        blocks, size = [], self.basis.size
        for columns, count in zip(orbitals, counts, strict=True):
            terms = columns[:, :count].repeat(self.n_determinants, 1, 1)
            excitations = _excitations(counts, size)
            for term in range(1, self.n_determinants):
                if excitations:
                    moved, free = excitations[(term - 1) % len(excitations)]
                    terms[term][:, moved] = columns[:, free]
                noise = torch.randn(size, count, generator=generator, dtype=columns.dtype)
                terms[term] += columns @ noise * (0.01 if term <= len(excitations) else 0.1)
            blocks.append(self._parameter(terms.permute(1, 0, 2).flatten(1)))
        self.coefficients = nn.ParameterList(blocks)
        self.weights = self._parameter(torch.tensor([[1.0] + [-0.05] * (self.n_determinants - 1)], dtype=torch.float64))

    def _parameter(self, values: Tensor) -> nn.Parameter:
        values = values.to(torch.complex128)
        return nn.Parameter(torch.cat([values.real, values.imag], -1) if self.complex else values.real.contiguous())

    def _numbers(self, field: Field) -> Field:
        return as_complex(field) if self.complex else field

    def rescale(self, factor: Tensor) -> None:
        """Multiply the wavefunction by a number."""
        self.weights = self._parameter(self._numbers(self.weights.detach()) * factor)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return self._logarithm(self._positions(x), jets=False)

    @torch.no_grad()
    def kinetic_energy(self, x: Tensor) -> Tensor:
        """Return ``-½ ∇²ψ / ψ`` for each walker, by carrying the Laplacian forward. It is not finite on a node."""
        log = self._logarithm(self._positions(x), jets=True)[1]
        return -0.5 * (log.laplacian + log.gradient.square().sum(0))

    def orbitals(self, x: Field) -> list[Field]:
        """Return each spin's matrices (walkers, determinants, particles, orbitals), without the nuclear cusps."""
        values = self.basis(x)
        return [
            linear(
                self._numbers(values[..., rows, :] @ block),
                lambda part: part.unflatten(-1, (self.n_determinants, -1)).transpose(-3, -2),
            )
            for rows, block in zip(self.space.spins, self.coefficients, strict=True)
        ]

    def _positions(self, x: Tensor) -> Tensor:
        x, shape = torch.as_tensor(x), (self.space.n_particles, self.space.dim)
        x = x[..., None] if x.ndim == 2 and shape[1] == 1 else x
        if x.shape[1:] != shape or x.is_complex():
            raise InputError(
                f"Expected real positions (angles, on a ring) of shape (walkers, {shape[0]}, {shape[1]}), "
                f"got {x.dtype} {tuple(x.shape)}."
            )
        return x.double()

    def _factor_and_points(self, x: Tensor, jets: bool) -> tuple[Field | None, Field]:
        factor, displacements = (None, None) if self.pairs is None else self.pairs(x, jets=jets)
        points = _every_direction(x) if jets else x
        if isinstance(self.basis, Atomic):
            cusps = total(self.basis.log_cusp(points))
            factor = cusps if factor is None else factor + cusps
        return factor, points if displacements is None else points + displacements

    def _logarithm(self, x: Tensor, *, jets: bool) -> Logarithm:
        factor, points = self._factor_and_points(x, jets)
        phase, log = log_sum(*self._terms(points), self._numbers(self.weights)[..., 0, :])
        if factor is None:
            return phase, log
        if jets or not factor.is_complex():
            return phase, log + factor
        return phase * (1j * factor.imag).exp(), log + factor.real

    def _terms(self, points: Field) -> Logarithm:
        if isinstance(points, Jet) and self.name != "backflow":  # Each row depends on its own particle alone.
            own = Jet.variable(points.value, torch.eye(self.space.dim, dtype=torch.float64)[:, None])
            phases, jets = zip(*(log_determinant(block, by_row=True) for block in self.orbitals(own)), strict=True)
            values, laplacians = (torch.stack([getattr(jet, part) for jet in jets]) for part in ("value", "laplacian"))
            gradient = torch.cat([jet.gradient for jet in jets])
            return torch.stack(phases).prod(0), Jet(values.sum(0), gradient, laplacians.sum(0))
        (phase, log), *others = map(log_determinant, self.orbitals(points))
        return (phase * others[0][0], log + others[0][1]) if others else (phase, log)


class Slater(Wavefunction):
    """``Σ_l c_l det[f^l_k(x_i)]``, the ansatz (5.3). With spin, each term is a product of two determinants."""

    name = "slater"


class Jastrow(Wavefunction):
    """``p(x)`` times a `Slater`, the ansatz (5.4), with ``log p`` a pairwise network plus the fixed cusps."""

    name = "jastrow"


class Backflow(Wavefunction):
    """``det[g_k(Φ(x)_i)]``, the ansatz (5.5), with ``Φ(x)_i = (x_i + displacement_i, p(x)^(1/N))``.

    The orbitals are ``g(q, w) = f(q) w``, and one pairwise network gives both p and the displacements.
    """

    name = "backflow"

    @classmethod
    def from_jastrow(cls, jastrow: Jastrow) -> "Backflow":
        """Return the backflow with no displacement that equals ``jastrow`` everywhere (section 5.1.1)."""
        if not isinstance(jastrow, Jastrow):
            raise InputError(f"from_jastrow takes a Jastrow, got {type(jastrow).__name__}.")
        backflow = cls(jastrow.space, **jastrow.options)
        with torch.no_grad():
            for name, source in jastrow.named_parameters():
                backflow.get_parameter(name).zero_()[: source.shape[0], : source.shape[1]] = source
        return backflow

    def coordinates(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return Φ(x): the displaced positions, and ``p^(1/N)`` of shape (walkers, particles)."""
        factor, points = self._factor_and_points(self._positions(x), False)
        factor = points.new_zeros(len(points)) if factor is None else factor
        return points, (factor / self.space.n_particles).exp()[:, None].expand(points.shape[:2])


class Pfaffian(Wavefunction):
    """``p(x) Pf[F(x_i, x_j)]``, with F an antisymmetric form in the basis functions of both spins.

    An odd number of particles adds one unpaired orbital. It starts as the single determinant that it contains.
    """

    name = "pfaffian"

    def start_from(self, orbitals: list[Tensor], generator: torch.Generator) -> None:
        if self.n_determinants != 1:
            raise InputError("A Pfaffian has one term. Leave the number of determinants out.")
        counts = [rows.stop - rows.start for rows in self.space.spins]
        border = [orbitals[0].new_ones(1, 1)] * (self.space.n_particles % 2)
        filled = torch.block_diag(*(columns[:, :n] for columns, n in zip(orbitals, counts, strict=True)), *border)
        left, right = filled.chunk(2, -1)
        self.pairing = self._parameter(left @ right.T)
        self.weights = self._parameter(torch.ones(1, 1))

    def _terms(self, points: Field) -> Logarithm:
        values, spins, size = self.basis(points), self.space.spins, self.basis.size
        odd = self.space.n_particles % 2
        pads = [
            (k * size, (len(spins) - 1 - k) * size + odd, 0, odd * (k == len(spins) - 1)) for k in range(len(spins))
        ]
        blocks = [
            linear(values[..., rows, :], lambda part, pad=pad: nn.functional.pad(part, pad))  # type: ignore[misc]
            for rows, pad in zip(spins, pads, strict=True)
        ]
        features = join(blocks, -2)
        corner = torch.zeros(value_of(features).shape[-2:], dtype=torch.float64)
        corner[-1, -1] = odd
        features = features + corner
        half = self._numbers(features @ self.pairing)
        features = linear(features, lambda part: part.to(value_of(half).dtype))
        products = total(half[..., :, None, :] * features[..., None, :, :])
        return pfaffian(linear(products, lambda part: (part - part.mT)[..., None, :, :]))


ANSATZE: dict[str, type[Wavefunction]] = {kind.name: kind for kind in (Slater, Jastrow, Backflow, Pfaffian)}


def _excitations(counts: list[int], size: int) -> list[tuple[list[int], list[int]]]:
    """List which filled orbitals to swap for which empty ones, cheapest first: one of each spin, or else two."""
    if len(counts) == 2 or counts[0] == 1:
        return [([min(counts) - 1], [free]) for free in range(max(counts), size)]
    pairs = product(range(counts[0] - 1, 0, -2), range(counts[0], size - 1, 2))
    return [([hole, hole - 1], [free, free + 1]) for hole, free in sorted(pairs, key=lambda pair: pair[1] - pair[0])]


def _every_direction(x: Tensor) -> Jet:
    return Jet.variable(x, torch.eye(x[0].numel(), dtype=x.dtype).unflatten(1, x.shape[1:]))


def _basis(space: Space, n_basis: int | None, p_exponents: int) -> Basis:
    filled = max(space.n_up, space.n_down)
    if space.kind != "atoms":
        return (Waves if space.kind == "ring" else Oscillator)(space, n_basis or filled + 4)
    if n_basis is not None:
        raise InputError("The basis of a molecule follows from its atoms. Leave n_basis out.")
    basis = Atomic(space, p_exponents)
    if filled > basis.size:
        raise InputError(f"These atoms' orbitals cannot hold {filled} electrons of one spin. Lower the spin.")
    return basis
