"""Rings, traps and users' own potentials, in units with ħ = m = 1."""

import math
from collections.abc import Callable

from torch import Tensor

from setwise.errors import InputError
from setwise.fermions._checks import finite, whole
from setwise.fermions._system import Space, System, pairs_of, split_spins

OneBody = Callable[[Tensor], Tensor]
TwoBody = Callable[[Tensor, Tensor], Tensor]


def ring(
    n_particles: int,
    *,
    spin: int | None = None,
    antiperiodic: bool = False,
    one_body: OneBody | None = None,
    two_body: TwoBody | None = None,
) -> System:
    """Fermions on the unit circle, free unless potentials are given. Positions are angles, with ``dim`` 1.

    ``spin`` is up minus down; the default is spinless. The potentials are as for `custom`, with period 2π.

    Examples:
        >>> ring(3).exact_energy  # The waves -1, 0 and 1.
        1.0
    """
    space = Space("ring", *split_spins(n_particles, spin), 1, antiperiodic=bool(antiperiodic))
    free = one_body is None and two_body is None
    exact = sum(_ring_energy(count, 1, space) for count in (space.n_up, space.n_down) if count) if free else None
    text = f"{_particles(space)} on {_circle(space)}, {'free' if free else 'in the given potentials'}"
    return System(space, _summed(one_body, two_body), text + _UNITS, exact, uniform=free)


def calogero_sutherland(n_particles: int, coupling: float = 2.0, *, antiperiodic: bool = False) -> System:
    """Spinless fermions on the unit circle with ``V = Σ_{i<j} λ(λ - 1) / (4 sin²(θ_ij / 2))``; λ is ``coupling``.

    Examples:
        >>> calogero_sutherland(3).exact_energy
        4.0
    """
    if (coupling := finite("coupling", coupling)) < 1:
        raise InputError(f"The coupling must be at least 1, which is the free ring; got {coupling:g}.")
    space = Space("ring", *split_spins(n_particles, None), 1, antiperiodic=bool(antiperiodic), contact=coupling)
    potential = _summed(None, lambda a, b: coupling * (coupling - 1) / 4 / ((a - b)[..., 0] / 2).sin().square())
    text = f"Calogero-Sutherland: {_particles(space)} on {_circle(space)}, coupling {coupling:g}"
    return System(space, potential, text + _UNITS, _ring_energy(space.n_up, coupling, space), uniform=True)


def trap(
    n_particles: int, *, dim: int = 1, spin: int | None = None, frequency: float = 1.0, coupling: float = 0.0
) -> System:
    """A harmonic trap, ``V = (ω²/2) Σ r_i² + (k/2) Σ_{i<j} r_ij²``; ω is ``frequency`` and k is ``coupling``.

    ``spin`` is up minus down; the default is spinless.

    Examples:
        >>> trap(3).exact_energy  # 1/2 + 3/2 + 5/2
        4.5
    """
    omega = finite("frequency", frequency, above=0)
    space = Space("trap", *split_spins(n_particles, spin), whole("dim", dim, 1, 3), length=omega**-0.5)
    k = finite("For a bound state, the coupling", coupling, above=-(omega**2) / space.n_particles)
    potential = _summed(lambda x: omega**2 / 2 * x.square().sum(-1), lambda a, b: k / 2 * (a - b).square().sum(-1))
    levels = [level for level in range(space.n_particles) for _ in range(math.comb(level + dim - 1, level))]
    quanta = sum(levels[: space.n_up]) + sum(levels[: space.n_down]) + dim * (space.n_particles - 1) / 2
    exact = dim * omega / 2 + quanta * math.sqrt(omega**2 + space.n_particles * k)
    text = f"{_particles(space)} in a {dim}-D harmonic trap, frequency {omega:g}, harmonic coupling {k:g}"
    return System(space, potential, text + _UNITS, exact)


def quantum_dot(n_particles: int, *, dim: int = 2, spin: int | None = None, frequency: float = 1.0) -> System:
    """Electrons in a harmonic trap, ``V = (ω²/2) Σ r_i² + Σ_{i<j} 1 / r_ij``. The default spin is 0 or 1.

    Examples:
        >>> quantum_dot(6).space.n_particles
        6
    """
    omega = finite("frequency", frequency, above=0)
    counts = split_spins(n_particles, whole("The number of particles", n_particles) % 2 if spin is None else spin)
    space = Space("trap", *counts, whole("A quantum dot's dim", dim, 2, 3), length=omega**-0.5, coulomb=1.0)
    potential = _summed(lambda x: omega**2 / 2 * x.square().sum(-1), lambda a, b: 1 / (a - b).norm(dim=-1))
    return System(space, potential, f"{_particles(space)} in a {dim}-D quantum dot, frequency {omega:g}" + _UNITS)


def custom(
    n_particles: int,
    *,
    one_body: OneBody,
    two_body: TwoBody | None = None,
    dim: int = 1,
    spin: int | None = None,
    length: float = 1.0,
    coulomb: float = 0.0,
) -> System:
    """Fermions in your own potentials, ``V = Σ_i one_body(r_i) + Σ_{i<j} two_body(r_i, r_j)``.

    Args:
        one_body: Maps a tensor of positions (..., dim) to energies (...). It must hold the particles near the origin.
        two_body: Maps two such tensors to energies (...), symmetrically.
        spin: Up minus down. The default is spinless.
        length: Roughly the size of the lowest orbital: a starting value.
        coulomb: If ``two_body`` behaves as c / r at contact, give c, so that the wavefunction has the matching cusp.

    Examples:
        >>> import torch
        >>> wells = custom(3, one_body=lambda x: (x[..., 0] ** 2 - 1) ** 2)
        >>> wells.potential(torch.zeros(1, 3, 1)).tolist()
        [3.0]
    """
    counts, dim = split_spins(n_particles, spin), whole("dim", dim, 1, 3)
    if finite("coulomb", coulomb) and dim == 1:
        raise InputError("A 1 / r potential has no cusp in one dimension. Soften it, and leave coulomb at 0.")
    space = Space("trap", *counts, dim, length=finite("length", length, above=0), coulomb=float(coulomb))
    return System(space, _summed(one_body, two_body), f"{_particles(space)} in the given {dim}-D potentials" + _UNITS)


_UNITS = "; units ħ = m = 1"


def _summed(one_body: OneBody | None, two_body: TwoBody | None) -> Callable[[Tensor], Tensor]:
    def term(name: str, function: Callable[..., Tensor], *points: Tensor) -> Tensor:
        energies = function(*points)
        if not isinstance(energies, Tensor) or energies.shape != points[0].shape[:-1] or energies.is_complex():
            got = (
                f"{energies.dtype} {tuple(energies.shape)}" if isinstance(energies, Tensor) else type(energies).__name__
            )
            raise InputError(
                f"{name} must return a real tensor with one energy a position, of shape {tuple(points[0].shape[:-1])}; "
                f"got {got}. Sum over the last axis, or take x[..., 0]."
            )
        return energies.sum(-1)

    def potential(x: Tensor) -> Tensor:
        energy = x.new_zeros(x.shape[0])
        if one_body is not None:
            energy = energy + term("one_body", one_body, x)
        if two_body is not None:
            energy = energy + term("two_body", two_body, *(x[:, side] for side in pairs_of(x.shape[1])))
        return energy

    return potential


def _ring_energy(count: int, coupling: float, space: Space) -> float:
    """An open shell carries momentum N/2, which costs N/8."""
    open_shell = count % 2 == space.antiperiodic
    return coupling**2 * count * (count**2 - 1) / 24 + open_shell * count / 8


def _particles(space: Space) -> str:
    if not space.n_down:
        return f"{space.n_up} spinless fermion{'s' * (space.n_up > 1)}"
    return f"{space.n_particles} fermions ({space.n_up} up, {space.n_down} down)"


def _circle(space: Space) -> str:
    return f"the unit circle ({'anti' * space.antiperiodic}periodic)"
