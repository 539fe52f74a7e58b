"""The explicit networks behind the upper bounds: section 4.5 and Lemmas 5.8 and 5.9."""

import math
from abc import ABC, abstractmethod

import mpmath
import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..symfunc._common import array, real, whole, within
from ..symfunc._sampling import Seed, circle, generator
from ._hard import HardFunction, Pairwise
from ._wavefunction import HardWavefunction

_MAX_EVALUATIONS = 3 * 10**9


class MonomialNetwork:
    """One layer of J exp neurons that approximates ``ξ^k`` (Lemma 5.8), for J > k.

    ``f(ξ) = Σ_j exp(weights[j] ξ + biases[j]) = k! / (J k^k) Σ_j γ^(-jk) exp(k γ^j ξ)``, with γ a primitive J-th root
    of unity. The sum keeps only the powers ``k, k + J, k + 2J, ...`` of the exponential series.
    """

    def __init__(self, degree: int, neurons: int) -> None:
        k = self.degree = whole("degree", degree)
        self.neurons = whole("neurons", neurons, k + 1)
        within(neurons, 10**6, "neurons", "Use fewer.")
        places = np.arange(neurons)
        self.weights = k * np.exp(2j * np.pi * places / neurons)
        scale = math.lgamma(k + 1) - k * math.log(k) - math.log(neurons)
        self.biases = scale - 2j * np.pi * (k * places % neurons) / neurons

    def __call__(self, x: ArrayLike) -> np.ndarray:
        points = array("x", x)
        total = np.zeros_like(points)
        for weight, bias in zip(self.weights, self.biases, strict=True):
            total += np.exp(weight * points + bias)
        return total

    def sup_error(self, radius: float = 2.0) -> float:
        """Return the largest error on ``|ξ| ≤ radius`` in exact arithmetic; it is reached at ``ξ = radius``."""
        k, reach = self.degree, self.degree * real("radius", radius, 0, 100)
        powers = range(k + self.neurons, k + 2 * self.neurons + int(4 * reach) + 60, self.neurons)
        series = sum(mpmath.mpf(reach) ** t / mpmath.factorial(t) for t in powers)
        return float(series * mpmath.factorial(k) / mpmath.mpf(k) ** k)

    def printed_bound(self) -> float:
        """Return the lemma's bound on ``|ξ| ≤ 2``, which is ``2 (2ek / J)^J``."""
        ratio = 2 * math.e * self.degree / self.neurons
        if ratio >= 0.5:
            raise InputError(f"Lemma 5.8 assumes J > 4ek. Use at least {_enough(self.degree)} neurons, or sup_error().")
        return 2 * ratio**self.neurons


def _enough(degree: int) -> int:
    return math.floor(4 * math.e * degree) + 1


def _power(x: np.ndarray, degree: int, neurons: int | None) -> np.ndarray:
    """Return ``x^degree``: exactly, or from a layer of exp neurons."""
    return x**degree if neurons is None or degree == 0 else MonomialNetwork(degree, neurons)(x)


def _times(a: np.ndarray, b: np.ndarray, neurons: int | None) -> np.ndarray:
    return (_power(a + b, 2, neurons) - _power(a, 2, neurons) - _power(b, 2, neurons)) / 2


class _Construction(ABC):
    target: HardFunction | HardWavefunction

    @abstractmethod
    def __call__(self, x: ArrayLike) -> np.ndarray: ...

    @abstractmethod
    def _sample(self, draws: int, seed: Seed) -> np.ndarray: ...

    def measured_error(self, *, draws: int = 100, seed: Seed = 0) -> float:
        """Return the largest ``|network - target|`` over random sets on the torus: the sup norm, from below."""
        within(whole("draws", draws), 10**6, "draws", "Use fewer.")
        x = self._sample(draws, seed)
        return float(abs(self(x) - self.target(x)).max())


class PairwiseConstruction(_Construction):
    """The pairwise network of symmetric width 1 that computes a ``pairwise_hard_function`` (section 4.5).

    With ``neurons=None`` it is exact, with the square and the truncated Möbius map as activations. Otherwise each
    power in those two is a ``MonomialNetwork`` of ``neurons`` exp neurons. Products are differences of squares.
    """

    target: Pairwise

    def __init__(self, target: HardFunction, *, neurons: int | None = None) -> None:
        if not isinstance(target, Pairwise):
            raise InputError("Section 4.5 builds Theorem 4.8's function only. Pass pairwise_hard_function(n, dim).")
        self.target = target
        self.neurons = None if neurons is None else whole("neurons", neurons, max(target.used_dim + 1, 8))

    def psi(self, x: ArrayLike, other: ArrayLike) -> np.ndarray:
        """Return the one feature of a pair of elements, each ``(..., dim)``: (4.162) to (4.167)."""
        left, right = (array("x", side, self.target.dim)[..., : self.target.used_dim] for side in (x, other))
        z = _times(left, right, self.neurons)
        layer = np.sum([float(m) * _power(z, a, self.neurons) for a, m in enumerate(self.target.mobius)], axis=0)
        while layer.shape[-1] > 1:
            if layer.shape[-1] % 2:
                layer = np.concatenate([layer, np.ones_like(layer[..., :1])], axis=-1)
            layer = _times(layer[..., ::2], layer[..., 1::2], self.neurons)
        return layer[..., 0]

    def rho(self, pooled: ArrayLike) -> np.ndarray:
        """Map the feature's sum over all ordered pairs to the output (4.176)."""
        pairs = 4 * self.target.n**2
        mean = array("pooled", pooled) / pairs
        centred = _times(mean, np.ones(()), self.neurons) - 0.25**self.target.used_dim
        return pairs * centred / math.sqrt(self.target.norm_squared)

    def __call__(self, x: ArrayLike) -> np.ndarray:
        points = array("x", x, 2 * self.target.n, self.target.dim)
        steps = points[..., 0].size * 2 * self.target.n * (self.target.used_dim + 2) ** 2 * (self.neurons or 1)
        within(steps, _MAX_EVALUATIONS, "neuron evaluations", "Pass fewer sets or use fewer neurons.")
        return self.rho(sum(self.psi(points, one[..., None, :]).sum(axis=-1) for one in np.moveaxis(points, -2, 0)))

    def _sample(self, draws: int, seed: Seed) -> np.ndarray:
        return circle(generator(seed), draws, 2 * self.target.n, self.target.dim or 1)


class JastrowConstruction(_Construction):
    """One determinant times a product over pairs, all of exp neurons, that approximates G* (Lemma 5.9).

    The pair factor is the first ``terms`` powers of the geometric series (5.69), so the error falls like
    ``r^(4 terms)``. Each power takes ``neurons`` neurons; the default meets Lemma 5.8 for the highest.
    """

    target: HardWavefunction

    def __init__(self, target: HardWavefunction, *, terms: int, neurons: int | None = None) -> None:
        if not isinstance(target, HardWavefunction):
            raise InputError(f"Expected a HardWavefunction, got {type(target).__name__}.")
        self.target, self.terms = target, whole("terms", terms)
        top = max(2 * self.terms, 2 * target.n_particles - 3)
        self.neurons = _enough(top) if neurons is None else whole("neurons", neurons, max(top + 1, 8))
        within(self.terms * self.neurons, 10**6, "neurons in the pair factor", "Use fewer terms, with a smaller r.")

    def __call__(self, x: ArrayLike) -> np.ndarray:
        target, neurons, r = self.target, self.neurons, float(self.target.r)
        points = target._points(x)
        steps = points.size * target.n_particles * (self.terms + 4) * neurons // 2
        within(steps, _MAX_EVALUATIONS, "neuron evaluations", "Pass fewer sets or use fewer terms.")
        first, second = np.triu_indices(target.n_particles, 1)
        products = _times(points[..., first], points[..., second], neurons)
        factors = sum((r ** (4 * k) * _power(products, 2 * k, neurons) for k in range(1, self.terms + 1)), np.ones(()))
        orbitals = [
            _power(points, power, neurons) + (r**step * _power(points, power + step, neurons) if step else 0)
            for power, step in zip(target._powers.tolist(), target._steps.tolist(), strict=True)
        ]
        phase, magnitude = target._assemble(factors, np.stack(orbitals, axis=-1))
        return phase * np.exp(magnitude)

    def _sample(self, draws: int, seed: Seed) -> np.ndarray:
        return circle(generator(seed), draws, self.target.n_particles)
