"""A lower bound on the error of analytic DeepSets of each symmetric width, for any symmetric function.

Write the part of a function that is quadratic in power sums of degree up to N/2 as ``½ Σ G_αβ p_α p_β``. For a
network of symmetric width L the matrix G has rank at most L (Lemmas 4.4 and 4.13), and the squared error is at least
``½ ‖ΔG‖²`` under V (Lemma 4.5) and ``‖ΔG‖²`` under A (Theorem 4.14). So the singular values of G past the L-th bound
the error from below, as do those of any principal submatrix.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, SetwiseWarning
from ..symfunc import Polynomial, multi_indices, power_sums, sample_a, sample_v
from ..symfunc._common import Result, array, real, whole, within
from ..symfunc._power_sums import monomials
from ..symfunc._sampling import Seed, generator

_BLOCKS = 100  # Independent means, whose scatter gives the covariance of their average.
_SCOPE = (
    "It bounds the mean squared error of DeepSets with analytic activations on sets drawn from {measure}. "
    "It says nothing about ReLU networks or about real tables."
)
_SAMPLED = (
    "Estimated from {draws:,} sets; all widths hold together with {confidence:.4g}% confidence, assuming that the "
    "sample means are close to normal and that the sample shows the function's true covariances. "
)


@dataclass(frozen=True)
class WidthCertificate(Result):
    """For each symmetric width, a squared error that no analytic DeepSets can beat.

    Attributes:
        lower: The bound at widths 0, 1, 2 and so on; it is 0 past the end. A zero does not mean that a width suffices.
        estimate: The same before noise is subtracted. For a callable it is biased upwards, and is not a bound.
        singular_values: Those of the matrix G, as computed.
        noise: What was allowed for the error of G in the Frobenius norm, from sampling or rounding.
        exact: True for a polynomial.
        confidence: The probability that every entry of ``lower`` holds; 1 for a polynomial.
        measure: ``"V"`` or ``"A"``.
        degree: The highest degree of the power sums examined.
        statement: The scope, the assumptions, and why the bound is 0 from some width on, in words.
    """

    lower: tuple[float, ...]
    estimate: tuple[float, ...]
    singular_values: tuple[float, ...]
    noise: float
    exact: bool
    confidence: float
    measure: str
    degree: int
    statement: str

    def error(self, width: int) -> float:
        """Return the bound at one width."""
        return self.lower[min(whole("width", width, 0), len(self.lower) - 1)]

    def width_needed(self, error: float) -> int:
        """Return the least width that the certificate does not rule out for a squared error of ``error``."""
        error = real("error", error, 0)
        return sum(bound > error for bound in self.lower)

    def __str__(self) -> str:
        rows = [f"{width:5d}  {bound:.6g}" for width, bound in enumerate(self.lower[: self.width_needed(0) + 1])]
        shown = rows if len(rows) <= 20 else [*rows[:16], "  ...", *rows[-2:]]
        return "\n".join(["width  squared error at least", *shown, self.statement])


def width_certificate(
    function: Polynomial | Callable[[np.ndarray], ArrayLike],
    *,
    n: int,
    dim: int | None = None,
    degree: int | None = None,
    draws: int = 100_000,
    confidence: float = 0.99,
    seed: Seed = 0,
) -> WidthCertificate:
    """Bound from below the squared error of analytic DeepSets against ``function``, at every symmetric width.

    Without ``dim``, sets are n scalars drawn from V. With it, they are 2n vectors drawn from A. A ``Polynomial``
    brings its own ``dim`` and is handled exactly. Any other callable maps a batch, ``(sets, n)`` or
    ``(sets, 2 n, dim)``, to ``(sets,)``, and is sampled ``draws`` times; the sampling error of G is bounded at
    ``confidence`` and subtracted, so that noise does not pass for rank.

    ``degree`` limits the power sums examined. Its default is ``n // 2``, or for a callable the highest degree that
    gives at most 64 of them. A lower degree gives a smaller matrix and less noise.

    The certificate concerns analytic networks under V or A, not ReLU networks on real tables.

    Examples:
        >>> from setwise.symfunc import Polynomial
        >>> width_certificate(Polynomial.power_sum(1) * Polynomial.power_sum(2), n=6).exact
        True
    """
    n, dim = whole("n", n, 2), None if dim is None else whole("dim", dim)
    top = n // 2 if degree is None else whole("degree", degree)
    if top > n // 2:
        raise InputError(f"Lemmas 4.4 and 4.13 assume degrees up to N/2 = {n // 2}, got degree={degree}. Lower it.")
    exact = isinstance(function, Polynomial)
    if isinstance(function, Polynomial):
        if function.degree and dim is not None and (function.dim or 1) != dim:
            raise InputError(f"The polynomial has dim={function.dim}, but dim={dim} was given. Leave dim out.")
        dim = dim or function.dim
        matrix = _exact_matrix(function.project(factors=2, n=2 * top))
        noise, confidence = 8 * len(matrix) * math.ulp(1) * float(np.linalg.norm(matrix)), 1.0
        method = "Exact, with an allowance for rounding. "
    elif callable(function):
        while degree is None and top > 1 and math.comb(top + (dim or 1), top) > 65:
            top -= 1
        confidence = real("confidence", confidence, 0, 1, strict=True)
        matrix, total, largest = _sampled_matrix(function, n, dim, top, whole("draws", draws, 1000), generator(seed))
        # Gaussian concentration of the error's norm, whatever the correlations between its entries.
        noise = math.sqrt(total) + math.sqrt(-2 * largest * math.log1p(-confidence))
        method = _SAMPLED.format(draws=draws, confidence=100 * confidence)
    else:
        raise InputError(f"Expected a Polynomial or a callable, got {type(function).__name__}.")

    measure, share = ("V", 0.5) if dim is None else ("A", 1.0)
    values = np.linalg.svd(matrix, compute_uv=False)
    tails = np.r_[np.cumsum(values[::-1] ** 2)[::-1], 0]
    # The distance to the matrices of rank L moves by no more than the matrix does.
    lower = share * np.maximum(np.sqrt(tails) - noise, 0) ** 2
    return WidthCertificate(
        lower=tuple(lower.tolist()),
        estimate=tuple((share * tails).tolist()),
        singular_values=tuple(values.tolist()),
        noise=noise,
        exact=exact,
        confidence=confidence,
        measure=measure,
        degree=top,
        statement=method + _why_zero(lower, tails, noise, exact, top) + _SCOPE.format(measure=measure),
    )


def _why_zero(lower: np.ndarray, tails: np.ndarray, noise: float, exact: bool, top: int) -> str:
    width, part = int(np.count_nonzero(lower)), f"the part that is quadratic in power sums of degree up to {top}"
    start = f"The bound is 0 from width {width} on" if width else "The bound is 0 at every width"
    if math.isinf(noise):
        reason = "one set carries too much of the variance to trust the sample. Use more draws"
    elif exact or width == len(lower) - 1:
        reason = f"it sees only {part}, which {f'has rank {width}' if width else 'is zero'}"
    else:
        reason = (
            f"what remains of {part}, {math.sqrt(tails[width]):.2g}, is within the sampling noise of {noise:.2g}. "
            "If anything is there, more draws or a lower degree will show it"
        )
    return f"{start}, because {reason}. A zero does not mean that a width suffices. "


def _exact_matrix(quadratic: Polynomial) -> np.ndarray:
    places = {index: place for place, index in enumerate(quadratic._indices())}
    within(len(places), 3000, "distinct power sums", "Pass a lower degree.")
    matrix = np.zeros((len(places), len(places)), complex)
    for (first, second), coefficient in quadratic._products().items():
        matrix[places[first], places[second]] = complex(coefficient) * math.sqrt(sum(first) * sum(second))
    return matrix + matrix.T


def _sampled_matrix(
    function: Callable[[np.ndarray], ArrayLike], n: int, dim: int | None, top: int, draws: int, rng: np.random.Generator
) -> tuple[np.ndarray, float, float]:
    """Return an unbiased estimate of G and its error's total variance and largest variance in any one direction.

    Under V, ``G_αβ = <g, p_α p_β>``. Under A, products of power sums overlap, and the dual of ``p_α p_β`` is
    ``p_|α|(y) q^α p_|β|(y) r^β``, halved where the degrees are equal.
    """
    size = math.comb(top + (dim or 1), top) - 1
    within(size, 400, "distinct power sums", "Pass a lower degree.")
    within(draws * (size**2 + 10 * n * n), 10**11, "steps of sampling", "Pass a lower degree or fewer draws.")
    exponents = np.array(multi_indices(dim or 1, top))
    degrees = exponents.sum(axis=1)
    scale = 1 / (1 + (degrees[:, None] == degrees) * (dim is not None))

    def draw(count: int) -> tuple[np.ndarray, np.ndarray]:
        x = sample_v(n, count, seed=rng) if dim is None else sample_a(n, dim, count, seed=rng)
        values = array("The function's value", function(x.copy()))
        if values.shape not in ((count,), (count, 1)):
            raise InputError(f"The function must give one number a set: {x.shape} gave {values.shape}. Pool on axis 1.")
        return x, values.ravel()

    offset = draw(500)[1].mean()  # Constants are orthogonal to every dual, and would only add noise.
    means, loads = np.empty((_BLOCKS, size, size), complex), []
    for block in range(_BLOCKS):
        x, values = draw(-(-draws // _BLOCKS))
        values = values - offset
        if dim is None:
            left = right = power_sums(x, top).conj()
        else:
            # The first coordinate holds y q_1 and y r_1, and the ratios to it restore the rest of q and r.
            left, right = (
                np.conj(
                    power_sums(half[..., 0], top)[:, degrees - 1] * monomials(half[:, 0] / half[:, 0, :1], exponents)
                )
                for half in (x[:, :n], x[:, n:])
            )
        mean = (left.T * values) @ right / len(x)
        means[block] = scale * (mean + mean.T) / 2
        loads.append(abs(values) ** 2 * (abs(left) ** 2).sum(axis=1) ** 2)
    matrix, load = means.mean(axis=0), np.concatenate(loads)
    if not np.isfinite(load.sum()) or load.max() > 0.25 * load.sum():
        message = "One set carries over a quarter of the variance, so nothing is certified. Use more draws."
        warnings.warn(message, SetwiseWarning, stacklevel=3)
        return np.nan_to_num(matrix), math.inf, math.inf
    deviations = (means - matrix).reshape(_BLOCKS, -1).view(float)
    variances = np.linalg.eigvalsh(deviations @ deviations.T) / (_BLOCKS * (_BLOCKS - 1))
    return matrix, float(variances.sum()), float(variances[-1])
