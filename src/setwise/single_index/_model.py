"""The teacher and the student of section 6.1, and the losses of section 6.2."""

import math
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..symfunc import power_sums
from ..symfunc._common import array, one_of, real, whole, within
from ..symfunc._sampling import Seed, circle, generator
from ._activation import Activation, coefficients, taylor

Link = Mapping[int, complex]


def information_exponent(link: Link | Callable[[np.ndarray], ArrayLike]) -> int:
    """Return the lowest degree j ≥ 1 at which a link or an analytic callable has a term (Definition 6.4).

    Examples:
        >>> information_exponent({3: 0.6, 2: 0.8})
        2
    """
    terms = dict(enumerate(taylor(link))) if callable(link) else link
    if not isinstance(terms, Mapping):
        raise InputError(f"A link maps degrees to coefficients, such as {{3: 1.0}}, got {link!r}.")
    degrees = [j for j, alpha in terms.items() if whole("A degree", j, 0) and array("A coefficient", alpha) != 0]
    if not degrees:
        raise InputError("A constant link has no information exponent. Give it a term of degree 1 or more.")
    return min(degrees)


def link_polynomial(link: Link) -> np.polynomial.Polynomial:
    """Return ``Σ α_j z^j / √j!``."""
    return np.polynomial.Polynomial([link.get(j, 0) / math.sqrt(math.factorial(j)) for j in range(max(link) + 1)])


def gaussian(rng: np.random.Generator, size: int) -> np.ndarray:
    """Return a uniform unit vector of complex numbers."""
    vector = rng.standard_normal(2 * size).view(complex)
    return vector / np.linalg.norm(vector)


class Teacher:
    """``F(x) = f(<direction, p(x)>)`` on sets of n points of the circle (6.2), within Assumption 6.3.

    The default link is that of section 6.5, and the default direction is uniform on the first ``√n`` power sums.
    """

    def __init__(self, n: int, link: Link | None = None, *, direction: ArrayLike | None = None, seed: Seed = 0) -> None:
        self.n, top = whole("n", n), math.isqrt(whole("n", n))
        given = dict.fromkeys((3, 4, 5), 3**-0.5) if link is None else link
        if not isinstance(given, Mapping):
            raise InputError(f"A link maps degrees to coefficients, such as {{3: 1.0}}, got {link!r}.")
        self.exponent, self.link = information_exponent(given), {j: complex(a) for j, a in given.items() if a}
        h = gaussian(generator(seed), top) if direction is None else array("direction", direction, None).ravel()
        self.direction = np.trim_zeros(h, "b")
        if 0 in self.link or max(self.link) > top or len(self.direction) > top:
            raise InputError(f"Assumption 6.3 keeps the link and direction to degrees 1 to sqrt(N) = {top}. Raise n.")
        if not math.isclose(np.linalg.norm(h), 1, rel_tol=1e-6):
            raise InputError("The teacher's direction must have unit norm. Divide it by its norm.")

    def __call__(self, x: ArrayLike) -> np.ndarray:
        """Evaluate on sets of shape ``(..., n)``."""
        return self.from_power_sums(power_sums(array("x", x, self.n), len(self.direction)))

    def from_power_sums(self, sums: ArrayLike) -> np.ndarray:
        """Evaluate on normalised power sums, ``(..., degree)``."""
        leading = array("sums", np.asarray(sums)[..., : len(self.direction)], len(self.direction))
        return link_polynomial(self.link)(leading @ self.direction)

    def _overlap(self, direction: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        u = array("direction", direction, None)
        return u[..., : len(self.direction)] @ self.direction[: u.shape[-1]].conj(), (abs(u) ** 2).sum(axis=-1)

    def summary(self, direction: ArrayLike) -> np.ndarray:
        """Return ``(r, cos sθ, v)`` of Theorem 6.5 on the last axis, for student directions ``(..., degree)``."""
        m, squared = self._overlap(direction)
        return np.stack([abs(m), np.cos(self.exponent * np.angle(m)), np.maximum(squared - abs(m) ** 2, 0)], axis=-1)

    def loss(self, direction: ArrayLike, *, kind: str = "leading") -> np.ndarray:
        """Return the exact population loss: ``"leading"`` (6.20), which descent uses, or ``"matched"`` (6.18)."""
        one_of("kind", kind, ("leading", "matched"))
        (m, squared), s = self._overlap(direction), self.exponent
        weights = {s: abs(self.link[s])} if kind == "leading" else {j: abs(a) ** 2 for j, a in self.link.items()}
        return np.sum([weight * (squared**j / 2 - (m**j).real) for j, weight in weights.items()], axis=0)


class Student:
    """The frozen features ``Σ_n σ(a_m x_n)`` (6.4), as the matrix ``A_km = c_k √k a_m^k`` of Proposition 6.1.

    ``width`` defaults to 4n features and ``degree`` to 6n rows of A, as in section 6.5. ``activation`` is as in
    ``check_activation``; a constant term is dropped. ``basis`` holds orthonormal columns for the range of A, without
    the directions whose eigenvalue of ``A†A`` is below ``cutoff`` times the largest.
    """

    def __init__(
        self,
        n: int,
        *,
        width: int | None = None,
        degree: int | None = None,
        activation: Activation = "geometric",
        frozen: ArrayLike | None = None,
        cutoff: float = 1e-10,
        seed: Seed = 0,
    ) -> None:
        self.n = whole("n", n, 2)
        self.degree = whole("degree", 6 * n if degree is None else degree)
        width = whole("width", 4 * n if width is None else width)
        within(self.degree * (width if frozen is None else np.size(frozen)), 10**7, "entries of A", "Lower the width.")
        self.frozen = circle(generator(seed), width) if frozen is None else array("frozen", frozen, None).ravel()
        k = np.arange(1, self.degree + 1)[:, None]
        self.matrix = coefficients(activation, n, self.degree)[k] * np.sqrt(k) * self.frozen**k
        if not self.matrix.any():
            raise InputError("Assumption 6.6(i) fails: the activation is constant. Pass one with non-zero terms.")
        left, values, _ = np.linalg.svd(self.matrix, full_matrices=False)
        self.basis = left[:, (values / values[0]) ** 2 > real("cutoff", cutoff, 0, 0.5)]

    def features(self, x: ArrayLike) -> np.ndarray:
        """Return the pooled features: ``(..., n)`` to ``(..., width)``."""
        return power_sums(array("x", x, self.n), self.degree) @ self.matrix

    def weights(self, direction: ArrayLike) -> np.ndarray:
        """Return w with ``A w = direction``, by least squares."""
        return np.linalg.lstsq(self.matrix, array("direction", direction, self.degree))[0]

    def delta(self, teacher: Teacher) -> float:
        """Return ``δ = 1 - ‖P_A h*‖²``, the share of the teacher's direction that these features miss."""
        return max(1 - float((abs(teacher._overlap(self.basis.T)[0]) ** 2).sum()), 0)

    def start(self, *, seed: Seed = 0) -> np.ndarray:
        """Return ``A w / ‖A w‖`` for a complex Gaussian w (Lemma 6.14)."""
        direction = self.matrix @ gaussian(generator(seed), len(self.frozen))
        return direction / np.linalg.norm(direction)
