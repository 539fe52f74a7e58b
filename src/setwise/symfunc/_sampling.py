"""Seeded samplers for the laws V (2.8) and A (4.42), without a matrix or an eigenvalue solver.

The characteristic polynomial of a Haar unitary matrix has independent Verblunsky coefficients (Killip and Nenciu),
from which Szegő's recurrence builds it in N² steps. Newton's identities then give the power sums. The points are its
roots, which lie on the circle and so can be bracketed. One seed gives the same sets as points and as power sums.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from .._jit import kernel
from ._common import MAX_ENTRIES, whole, within
from ._power_sums import as_indices, monomials

Seed = int | np.random.Generator | None

_FAST = {"reassoc", "contract"}


def generator(seed: Seed) -> np.random.Generator:
    """Return the generator that ``seed`` stands for; None draws fresh entropy."""
    return np.random.default_rng(
        seed if seed is None or isinstance(seed, np.random.Generator) else whole("seed", seed, 0)
    )


def circle(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Return independent points, uniform on the unit circle."""
    return np.exp(2j * np.pi * rng.random(shape))


@kernel()
def szego(alphas: np.ndarray) -> np.ndarray:
    """Turn rows of Verblunsky coefficients into monic polynomials, highest power first."""
    draws, n = alphas.shape
    polynomials = np.zeros((draws, n + 1), np.complex128)
    for draw in range(draws):
        c = polynomials[draw]
        c[0] = 1
        for k in range(n):
            alpha = alphas[draw, k].conjugate()
            for low in range((k + 3) // 2):
                a, b = c[low], c[k + 1 - low]
                c[low], c[k + 1 - low] = a - alpha * b.conjugate(), b - alpha * a.conjugate()
    return polynomials


@kernel(fastmath=_FAST)
def newton(polynomials: np.ndarray, degree: int) -> np.ndarray:
    """Return the unnormalised power sums of the roots of monic polynomials."""
    n = polynomials.shape[1] - 1
    sums = np.empty((len(polynomials), degree), np.complex128)
    for draw in range(len(polynomials)):
        c, row = polynomials[draw], sums[draw]
        for k in range(1, degree + 1):
            total = k * c[k] if k <= n else 0j
            for j in range(min(k - 1, n), 0, -1):
                total += c[j] * row[k - 1 - j]
            row[k - 1] = -total
    return sums


@kernel(fastmath=_FAST, error_model="numpy")
def _refine(waves: np.ndarray, n: int, low: float, high: float, at_low: float, at_high: float) -> float:
    """Find the root of ``Re Σ_j waves[j] exp(i (n/2 - j) θ)`` in a bracket, by safeguarded Newton steps."""
    angle = low + (high - low) * at_low / (at_low - at_high)
    for _ in range(60):
        half = complex(np.cos(angle / 2), np.sin(angle / 2))
        z, value, slope = half * half, 0j, 0j
        for j in range(len(waves)):
            value = value * z + waves[j]
            slope = slope * z + waves[j] * (n / 2 - j)
        if n % 2:
            value, slope = value * half, slope * half
        step = value.real / slope.imag
        if abs(step) * n < 1e-8:  # The next step would be below rounding.
            return angle + step
        if (value.real > 0) == (at_low > 0):
            low = angle
        else:
            high = angle
        angle = angle + step if low < angle + step < high else (low + high) / 2
    return angle


@kernel()
def _bracket_roots(waves: np.ndarray, values: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Fill each row of ``angles`` whose grid of ``values`` separates all roots, and return which rows those are."""
    n, cells = angles.shape[1], values.shape[1] - 1
    done = np.zeros(len(waves), np.bool_)
    for draw in range(len(waves)):
        row, found, width = values[draw], 0, 2 * np.pi / cells
        for cell in range(cells):
            if (row[cell] > 0) != (row[cell + 1] > 0) and found < n:
                angles[draw, found] = _refine(
                    waves[draw], n, cell * width, (cell + 1) * width, row[cell], row[cell + 1]
                )
                found += 1
        done[draw] = found == n
    return done


def circle_roots(polynomials: np.ndarray, cells_per_root: int = 8) -> np.ndarray:
    """Return the roots of monic polynomials whose roots all lie on the unit circle."""
    n = polynomials.shape[1] - 1
    if cells_per_root > 4096:  # Roots this close come about once in 1e11.
        return np.sign([np.roots(polynomial) for polynomial in polynomials])
    # Divided by sqrt(c_n z^n), such a polynomial is real on the circle, and half of its coefficients fix it.
    waves = polynomials[:, : n // 2 + 1] / np.sqrt(polynomials[:, -1:])
    if n % 2 == 0:
        waves[:, -1] /= 2
    cells = cells_per_root * n
    spectrum = np.zeros((len(waves), n + 1), complex)
    spectrum[:, n::-2] = waves
    spectrum[:, 0] *= 2
    values = np.fft.irfft(spectrum, 2 * cells)[:, : cells + 1]  # Two turns, since odd n has half-integer frequencies.
    angles = np.zeros((len(waves), n))
    done = _bracket_roots(waves, np.ascontiguousarray(values), angles)
    roots = np.exp(1j * angles)
    if not done.all():
        roots[~done] = circle_roots(polynomials[~done], 8 * cells_per_root)
    return roots


def _polynomials(n: int, draws: int, rng: np.random.Generator, columns: int) -> np.ndarray:
    n, draws = whole("n", n), whole("draws", draws)
    within(draws * max(n, columns), MAX_ENTRIES, "numbers", "Ask for fewer draws at a time.")
    within(draws * n * max(n, columns), 10**11, "steps of sampling", "Ask for fewer draws or a smaller n.")
    alphas = circle(rng, draws, n)
    # |alpha_k|² follows Beta(1, n - 1 - k).
    alphas[:, :-1] *= np.sqrt(-np.expm1(-rng.standard_exponential((draws, n - 1)) / np.arange(n - 1, 0, -1)))
    return szego(alphas)


def _points(polynomials: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    block = max(1, 2**14 // polynomials.shape[1])
    roots = [circle_roots(polynomials[start : start + block]) for start in range(0, len(polynomials), block)]
    return rng.permuted(np.concatenate(roots), axis=1)


def sample_v(n: int, draws: int, *, seed: Seed = 0) -> np.ndarray:
    """Return ``(draws, n)`` eigenvalues of Haar unitary matrices, each set in random order. Costs n² a draw.

    Examples:
        >>> np.allclose(abs(sample_v(4, draws=5)), 1)
        True
    """
    rng = generator(seed)
    return _points(_polynomials(n, draws, rng, 1), rng)


def sample_v_power_sums(n: int, draws: int, degree: int, *, seed: Seed = 0, normalised: bool = True) -> np.ndarray:
    """Return ``power_sums(sample_v(n, draws, seed=seed), degree)`` without finding the points.

    Examples:
        >>> sums = sample_v_power_sums(6, draws=20_000, degree=3)
        >>> (abs(sums) ** 2).mean(0).round(1).tolist()
        [1.0, 1.0, 1.0]
    """
    degree = whole("degree", degree)
    sums = newton(_polynomials(n, draws, generator(seed), degree), degree)
    if normalised:
        sums *= np.arange(1, degree + 1) ** -0.5
    return sums


def sample_a(n: int, dim: int, draws: int, *, seed: Seed = 0) -> np.ndarray:
    """Return ``(draws, 2 n, dim)`` sets: first the elements ``y_j q``, then ``y_j r``.

    Here y follows V, and q and r are uniform on the torus.

    Examples:
        >>> sample_a(3, dim=2, draws=5).shape
        (5, 6, 2)
    """
    rng, dim = generator(seed), whole("dim", dim)
    polynomials = _polynomials(n, draws, rng, 2 * whole("n", n) * dim)
    turns = circle(rng, draws, 2, dim)
    return (turns[:, :, None, :] * _points(polynomials, rng)[:, None, :, None]).reshape(draws, 2 * n, dim)


def sample_a_power_sums(
    n: int, draws: int, indices: Iterable[Sequence[int]], *, seed: Seed = 0, normalised: bool = True
) -> np.ndarray:
    """Return ``multi_power_sums(sample_a(n, dim, draws, seed=seed), indices)`` as ``p_|α|(y) (q^α + r^α)`` (4.113).

    Examples:
        >>> sample_a_power_sums(3, draws=5, indices=[(1, 0), (1, 1)]).shape
        (5, 2)
    """
    rng, exponents = generator(seed), as_indices(indices)
    degrees = exponents.sum(axis=1)
    radial = sample_v_power_sums(n, draws, degrees.max(), seed=rng, normalised=normalised)
    angular = monomials(circle(rng, draws, 2, exponents.shape[1]), exponents).sum(axis=1)
    return radial[:, degrees - 1] * angular
