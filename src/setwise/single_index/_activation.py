"""Taylor coefficients of activations, and Assumption 6.6."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..symfunc._common import Result, array, one_of, whole, within

Activation = str | Callable[[np.ndarray], ArrayLike] | ArrayLike


def taylor(function: Callable[[np.ndarray], ArrayLike]) -> np.ndarray:
    """Return Taylor coefficients from values on the unit circle. Those below rounding are returned as zero."""
    for size in (2**10, 2**14, 2**18):
        values = array(
            "The function's value on the circle", function(np.exp(2j * np.pi * np.arange(size) / size)), size
        )
        series, floor = np.fft.fft(values) / size, 1e-14 * abs(values).max()
        if abs(series[size // 2 :]).max() <= floor:
            return np.where(abs(series) > floor, series, 0)[: size // 2]
    raise InputError("Assumption 6.6(ii) needs a function analytic on the closed unit disc. Scale its argument down.")


def coefficients(activation: Activation, n: int, degree: int) -> np.ndarray:
    """Return ``c_0, c_1, ...`` up to at least ``degree``."""
    if isinstance(activation, str):
        one_of("activation", activation, ("geometric", "arctan"))
        k = np.arange(1, degree + 1)
        if activation == "geometric":
            return np.r_[0, (1 - 1 / n) ** k / np.sqrt(k)]
        return np.r_[0, (1 - n**-0.5) ** k * (-1) ** ((k - 1) // 2) / (k - 1 + k % 2)]
    series = taylor(activation) if callable(activation) else array("activation", activation, None).ravel()
    return np.pad(series, (0, max(degree + 1 - len(series), 0)))


@dataclass(frozen=True)
class ActivationCheck(Result):
    """Assumption 6.6 at one N: ``failed`` names the conditions that fail, and ``tail`` is ``Σ_{k>N} k |c_k|²``."""

    failed: tuple[str, ...]
    sigma_minus: float
    sigma_plus: float
    tail: float


def check_activation(activation: Activation, *, n: int) -> ActivationCheck:
    """Check Assumption 6.6 for a callable, a sequence ``c_0, c_1, ...``, ``"geometric"`` (6.5) or ``"arctan"`` (6.4).

    The assumption is asymptotic. At one n it is read as: (i) ``c_0 = 0`` and no other zero up to degree n; (iii)
    ``1 / σ- ≤ n²``; (iv) ``tail ≤ exp(-√n)``. A callable that breaks (ii) has no coefficients, and raises an error.

    Examples:
        >>> check_activation("geometric", n=9).failed
        ('iv',)
    """
    n = whole("n", n, 2)
    within(n, 10**5, "elements", "Use a smaller n.")
    series = coefficients(activation, n, 40 * n)
    sizes = abs(series) * np.sqrt(np.arange(len(series)))
    low, tail = float(sizes[1 : math.isqrt(n) + 1].min()), float((sizes[n + 1 :] ** 2).sum())
    holds = {"i": series[0] == 0 and sizes[1 : n + 1].all(), "iii": low >= n**-2, "iv": tail <= math.exp(-(n**0.5))}
    return ActivationCheck(tuple(name for name in holds if not holds[name]), low, float(sizes[: n + 1].max()), tail)
