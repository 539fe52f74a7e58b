"""The population flow of Theorem 6.5, and its recovery times (Theorems 6.7 and 6.8)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import quad, solve_ivp

from ..errors import FitError, InputError
from ..symfunc._common import Result, array, real, whole, within
from ..symfunc._sampling import Seed, generator
from ._activation import Activation
from ._model import Student, Teacher


def _summary(state: np.ndarray, s: int) -> np.ndarray:
    return np.stack([np.hypot(state[0], state[1]), np.cos(s * np.arctan2(state[1], state[0])), state[2]], axis=-1)


def _integrate(s: int, start: ArrayLike, delta: float, end: float, **options: Any) -> Any:
    """Integrate ``m = r exp(iθ)`` and v as in (6.40): unlike the polar form, this is regular at r = 0."""
    s, delta, (r, cosine, v) = whole("exponent", s), real("delta", delta, 0, 1), array("start", start, 3, dtype=float)
    r, angle = real("r", r, 0, 100), math.acos(real("cos(s theta)", cosine, -1, 1)) / s

    def velocity(_: float, state: np.ndarray) -> list[float]:
        m = complex(state[0], state[1])
        shrink = (state[2] + abs(m) ** 2) ** (s - 1)
        change = (1 - delta) * m.conjugate() ** (s - 1) - shrink * m
        return [change.real, change.imag, 2 * delta * (m**s).real - 2 * shrink * state[2]]

    first = [r * math.cos(angle), r * math.sin(angle), real("v", v, 0, 100)]
    solution = solve_ivp(velocity, (0, end), first, method="LSODA", rtol=1e-11, atol=1e-15, **options)
    if not solution.success:
        raise FitError(f"The flow could not be integrated ({solution.message}). Use a shorter time.")
    return solution


def solve_flow(exponent: int, start: ArrayLike, times: ArrayLike, *, delta: float = 0.0) -> np.ndarray:
    """Solve (6.22) to (6.24) from ``start = (r, cos sθ, v)`` at time 0. Returns ``(times, 3)``.

    Examples:
        >>> abs(solve_flow(1, (0.1, 0.5, 0.99), [0, 50])[-1]).round(3).tolist()
        [1.0, 1.0, 0.0]
    """
    moments = array("times", times, dtype=float).ravel()
    real("The earliest time", moments.min() if moments.size else None, 0)
    solution = _integrate(exponent, start, delta, max(moments.max(), 1e-6), dense_output=True)
    return _summary(solution.sol(moments), exponent)


def _time_to(epsilon: float, s: int, start: ArrayLike, delta: float, horizon: float) -> float:
    def miss(_: float, state: np.ndarray) -> float:
        r, cosine, v = _summary(state, s)
        return max(1 - r, 1 - cosine, v) - epsilon

    r, cosine, v = np.asarray(start)
    if max(1 - r, 1 - cosine, v) <= epsilon:
        return 0.0
    miss.terminal = True  # type: ignore[attr-defined]
    return float(next(iter(_integrate(s, start, delta, horizon, events=miss).t_events[0]), math.inf))


def _log10_scale(s: int, log_growth: float, epsilon: float) -> float:
    slow = s * s * math.log(2) + log_growth if s > 1 else -math.inf
    return float(np.logaddexp(slow, math.log(-math.log(epsilon))) / math.log(10))


@dataclass(frozen=True)
class RecoveryTime(Result):
    """A measured time, and log10 of Theorem 6.8's scale ``2^(s²) r0^(-4s) + log(1/ε)``, which has no constant.

    For s = 1 the scale is its last term alone. The time is infinite if the flow has not arrived by 1e12.
    """

    time: float
    log10_printed_scale: float


def recovery_time(
    exponent: int, r0: float, *, cosine: float = 0.5, delta: float = 0.0, epsilon: float = 0.01
) -> RecoveryTime:
    """Return when the flow from ``(r0, cosine, 1 - r0²)`` first has ``r, cos sθ ≥ 1 - ε`` and ``v ≤ ε``.

    Examples:
        >>> recovery_time(3, r0=0.01).time > 5 * recovery_time(3, r0=0.1).time
        True
    """
    s, epsilon = whole("exponent", exponent), real("epsilon", epsilon, 1e-9, 1, strict=True)
    if not (0 < real("r0", r0) <= 1 and real("cosine", cosine) >= 0.5 and real("delta", delta) <= epsilon / 2):
        raise InputError("Theorem 6.8 assumes 0 < r0 <= 1, cosine >= 1/2 and delta <= epsilon/2. Else use solve_flow.")
    time = _time_to(epsilon, s, (r0, cosine, 1 - r0**2), delta, 1e12)
    return RecoveryTime(time, _log10_scale(s, -4 * s * math.log(r0), epsilon))


def recovery_law(exponent: int, r0: float, *, cosine: float = 0.5) -> float:
    """Return ``(s K r0^(2-s))^(2 - 2/s) / (2s - 2)``: the time of recovery as r0 tends to 0, for s ≥ 3 and δ = 0.

    ``s K`` is the integral of ``(a² + 1 - cosine²)^(1/s - 1)`` over a from ``cosine`` to infinity. This is an
    asymptotic value, not a bound, and it is not in the thesis: the manual derives it. Any phase above -1 is allowed.

    >>> round(recovery_law(3, 0.001, cosine=1))
    10817
    """
    s, r0 = whole("exponent", exponent, 3), real("r0", r0, 0, 1, strict=True)
    if (cosine := real("cosine", cosine, -1, 1)) == -1:
        return math.inf
    # With a = sin φ cot u the range is finite, and the integrand's singularity at u = 0 is a weight.
    angle, power = math.acos(cosine), -2 / s
    if cosine == 1:
        integral = s / (s - 2)
    else:
        area = quad(lambda u: np.sinc(u / np.pi) ** power, 0, angle, weight="alg", wvar=(power, 0), limit=200)[0]
        integral = area * math.sin(angle) ** (-1 - power)
    logarithm = (2 + power) * (math.log(integral) + (2 - s) * math.log(r0)) - math.log(2 * s - 2)
    return math.exp(logarithm) if logarithm < 700 else math.inf


@dataclass(frozen=True)
class RecoveryRate(Result):
    """The share of runs that recover, against the 1/3 that Theorem 6.7 promises in time ``2^(s²) N^(7s) + log(1/ε)``.

    ``times`` is infinite for a run that did not recover. ``good_phase`` is the share that began with ``cos sθ ≥ 1/2``.
    """

    rate: float
    standard_error: float
    good_phase: float
    times: tuple[float, ...]
    log10_printed_scale: float


def recovery_rate(
    n: int,
    exponent: int,
    *,
    runs: int = 100,
    width: int | None = None,
    activation: Activation = "geometric",
    epsilon: float = 0.01,
    horizon: float = 1e6,
    seed: Seed = 0,
) -> RecoveryRate:
    """Follow the population flow up to time ``horizon`` from ``runs`` random teachers, students and starts.

    Examples:
        >>> recovery_rate(9, exponent=1, runs=5).rate
        1.0
    """
    rng, epsilon, times, phases = generator(seed), real("epsilon", epsilon, 1e-9, 1, strict=True), [], 0
    within(whole("runs", runs) * max(whole("n", n), 25) ** 3, 10**10, "steps", "Use fewer runs or a smaller n.")
    for _ in range(runs):
        teacher, student = Teacher(n, {exponent: 1}, seed=rng), Student(n, width=width, activation=activation, seed=rng)
        start = teacher.summary(student.start(seed=rng))
        phases += bool(start[1] >= 0.5)
        times.append(_time_to(epsilon, exponent, start, student.delta(teacher), real("horizon", horizon, 1e-6)))
    rate, scale = float(np.isfinite(times).mean()), _log10_scale(exponent, 7 * exponent * math.log(n), epsilon)
    return RecoveryRate(rate, math.sqrt(rate * (1 - rate) / runs), phases / runs, tuple(times), scale)
