"""A Jastrow network of polynomial size for G* at any r, which repairs the upper half of Theorem 5.2.

The pair factor is ``1 / (1 - z) ≈ 2^K Π_{k<K} (1 + z^(2^k)) / 2`` with ``z = r⁴ x² y²``. Every value stays in the unit
disc, where Lemma 5.8's layer of exp neurons squares it. The manual's page on the thesis proves `error_bound`.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations, count

from flint import acb, acb_mat, arb, ctx, fmpq

from ..errors import InputError
from ..symfunc._common import array, real, within
from ._wavefunction import HardWavefunction

Layer = Callable[[acb], acb]


class SquaringJastrow:
    """One determinant times a product over pairs, all of exp neurons, within ``error`` of G* at every point.

    Its sizes are polynomial in N, ``log(1 / error)`` and ``log(1 / (1 - r))``, and so are the bits of its arithmetic.

    Attributes:
        factors: K. The pair network has K + 2 layers, of up to ``3 * neurons`` neurons.
        neurons, orbital_neurons: The neurons for one square, and for one power in an orbital.

    Examples:
        >>> network = SquaringJastrow(HardWavefunction(2, 0.999), error=1e-6)
        >>> network.factors, network.error_at([0.3, 1.7]) < 1e-6
        (13, True)
    """

    def __init__(self, target: HardWavefunction, *, error: float) -> None:
        if not isinstance(target, HardWavefunction):
            raise InputError(f"Expected a HardWavefunction, got {type(target).__name__}.")
        self.target, size = target, target.n_particles
        self._pairs, self._gap = math.comb(size, 2), float(1 - abs(target.r))
        self._log_amplification = -self._pairs * math.log(1 - target.r**4) + math.lgamma(size + 1) + size * math.log(3)
        # Each of the three terms of the bound gets a third of the error.
        allowed = math.log(real("error", error, 0, 1, strict=True) / 3)
        self.factors = next(k for k in count(1) if self._log_truncation(k) <= allowed)
        self.neurons = next(j for j in count(22) if self._log_squaring(j) <= allowed)
        least = math.floor(4 * math.e * (2 * size - 3)) + 1
        self.orbital_neurons = next(j for j in count(least) if self._log_orbitals(j) <= allowed)
        self.bits = math.ceil((self._log_amplification - allowed) / math.log(2)) + 8 * (self.factors + size) + 64

    @property
    def error_bound(self) -> float:
        """A proven bound on the largest error over all sets of points on the unit circle."""
        logs = (
            self._log_truncation(self.factors),
            self._log_squaring(self.neurons),
            self._log_orbitals(self.orbital_neurons),
        )
        return sum(map(math.exp, logs))

    def _log_truncation(self, factors: int) -> float:
        return self._log_amplification + math.log(2 * self._pairs) - 4 * 2.0**factors * self._gap

    def _log_squaring(self, neurons: int) -> float:
        growth = math.log(32 * self._pairs) + self.factors * math.log(6)
        return self._log_amplification + growth + _log_layer_error(2, neurons)

    def _log_orbitals(self, neurons: int) -> float:
        size = self.target.n_particles
        return self._log_amplification + math.log(size) + _log_layer_error(2 * size - 3, neurons)

    def error_at(self, angles: Sequence[float]) -> float:
        """Return an upper bound, by ball arithmetic, on the network's distance from the Pfaffian form (5.15) of G*."""
        given = array("angles", angles, self.target.n_particles, dtype=float).tolist()
        within(3 * self._pairs * self.factors * self.neurons, 10**7, "neurons", "Use fewer particles, or a smaller r.")
        with _precision(self.bits):
            points, r = [acb(0, angle).exp() for angle in given], acb(fmpq(*self.target.r.as_integer_ratio()))
            size = len(points)
            weight = math.prod((1 - r ** (8 * k) for k in range(1, size // 2 + 1)), start=acb(1))
            scale = (weight / math.factorial(size)).sqrt()
            exact = _pfaffian([r * point for point in points]) / abs(r) ** self._pairs
            return float(abs(scale * (self._network(points, r) - exact)).upper())

    def _network(self, points: list[acb], r: acb) -> acb:
        square, last = _layer(2, self.neurons), _layer(2, self.neurons, self.factors * arb(2).log())
        jastrow = acb(self.target._sign)
        for x, y in combinations(points, 2):
            z, product = r**4 * square(_times(square, x, y)), acb(1)
            for _ in range(self.factors - 1):
                product = _times(square, product, (1 + z) / 2)
                z = square(z)
            jastrow *= _times(last, product, (1 + z) / 2)
        columns = []
        for power, step in zip(self.target._powers.tolist(), self.target._steps.tolist(), strict=True):
            low, high = (_layer(degree, self.orbital_neurons) for degree in (power, power + step))
            columns.append([low(x) + (r**step * high(x) if step else 0) for x in points])
        return jastrow * acb_mat(columns).det()


def _log_layer_error(degree: int, neurons: int) -> float:
    """The logarithm of Lemma 5.8's bound on the disc of radius 2."""
    return math.log(2) + neurons * math.log(2 * math.e * degree / neurons)


def _layer(degree: int, neurons: int, log_gain: arb | int = 0) -> Layer:
    """Return a `MonomialNetwork` in ball arithmetic. Adding ``log_gain`` to its biases scales its output."""
    if degree == 0:
        return lambda _: acb(1)
    scale = (arb(math.factorial(degree)) / (neurons * degree**degree)).log() + log_gain
    turns = [acb(0, 2 * arb.pi() * place / neurons) for place in range(neurons)]
    units = [(degree * turn.exp(), scale - degree * turn) for turn in turns]
    return lambda value: sum(((weight * value + bias).exp() for weight, bias in units), acb(0))


def _times(square: Layer, first: acb, second: acb) -> acb:
    return square((first + second) / 2) - square((first - second) / 2)


def _pfaffian(y: list[acb]) -> acb:
    """Expand ``Pf[(y_i - y_j) / (1 - y_i² y_j²)]`` along its first row."""
    total = acb(0 if y else 1)
    for j in range(1, len(y)):
        entry = (y[0] - y[j]) / (1 - (y[0] * y[j]) ** 2)
        total += (-1) ** (j + 1) * entry * _pfaffian(y[1:j] + y[j + 1 :])
    return total


@contextmanager
def _precision(bits: int) -> Iterator[None]:
    before, ctx.prec = ctx.prec, bits
    try:
        yield
    finally:
        ctx.prec = before
