"""Preconditioned descent on samples (section 6.5), and a fit to the user's own data.

Preconditioning w by ``(A†A)^-1`` is plain descent on the coordinates of ``A w`` in an orthonormal basis.
"""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._jit import kernel
from ..errors import FitError, InputError, SetwiseWarning
from ..symfunc import power_sums
from ..symfunc._common import Result, array, real, whole, within
from ..symfunc._sampling import Seed, generator
from ._model import Link, Student, information_exponent, link_polynomial


@kernel(fastmath=True)
def _pull(rows: np.ndarray, y: np.ndarray, c: np.ndarray, s: int) -> np.ndarray:
    """Return ``mean(y conj((row·c)^(s-1) row))``. Memory-bound: one pass over float32 ``[real, imag]`` rows."""
    size = len(c)
    a, b = c.real.astype(np.float32), c.imag.astype(np.float32)
    out_real, out_imag = np.zeros(size, np.float32), np.zeros(size, np.float32)
    for i in range(len(y)):
        re, im, z_real, z_imag = rows[i, 0], rows[i, 1], np.float32(0), np.float32(0)
        for j in range(size):
            z_real += re[j] * a[j] - im[j] * b[j]
            z_imag += re[j] * b[j] + im[j] * a[j]
        weight = y[i]
        for _ in range(s - 1):
            weight *= complex(z_real, -z_imag)
        u, v = np.float32(weight.real), np.float32(weight.imag)
        for j in range(size):
            out_real[j] += u * re[j] + v * im[j]
            out_imag[j] += v * re[j] - u * im[j]
    return (out_real + 1j * out_imag) / len(y)


def _path(z: np.ndarray, y: np.ndarray, c: np.ndarray, s: int, step: float, steps: int) -> np.ndarray:
    """Take Euler steps of (6.21), with y already divided by ``α_s``. Stops early if it diverges."""
    within(z.size * steps, 10**12, "steps of descent", "Use fewer steps at a higher rate.")
    rows, y, path = np.stack([z.real, z.imag], axis=1, dtype=np.float32), y / math.sqrt(math.factorial(s)), [c]
    while len(path) <= steps and (norm := np.linalg.norm(c)) < 1e3:
        c = c + step * (_pull(rows, y, c, s) - norm ** (2 * s - 2) * c)
        path.append(c)
    return np.array(path)


def _targets(y: ArrayLike, inputs: np.ndarray) -> np.ndarray:
    values = array("y", y)
    if inputs.ndim != 2 or values.shape != inputs.shape[:1] or not len(values):
        raise InputError(f"Expected one row and one y for each sample, got shapes {inputs.shape} and {values.shape}.")
    return values


def descend(
    student: Student, sums: ArrayLike, y: ArrayLike, link: Link, *, rate: float = 0.25, steps: int = 200, seed: Seed = 0
) -> np.ndarray:
    """Run ``w -= rate (A†A)^+ ∇L`` on the sampled loss (6.19), from ``student.start(seed=seed)``.

    ``sums`` holds normalised power sums, ``(samples, student.degree)``. Returns every direction ``A w`` on the way,
    ``(steps + 1, degree)``. A step advances the flow's time by ``rate s |α_s|``. The limit is the teacher's direction
    up to an s-th root of unity, which ``fit`` resolves.

    Examples:
        >>> from setwise import single_index, symfunc
        >>> teacher, student = single_index.Teacher(4, {1: 1.0}), Student(4)
        >>> x = symfunc.sample_v(4, 500)
        >>> path = teacher.summary(descend(student, symfunc.power_sums(x, student.degree), teacher(x), teacher.link))
        >>> round(float(path[-1, 0]), 1)  # The overlap with the teacher.
        1.0
    """
    inputs, s, steps = array("sums", sums, student.degree), information_exponent(link), whole("steps", steps)
    step, start = real("rate", rate, 0, strict=True) * s * abs(link[s]), student.start(seed=seed) @ student.basis.conj()
    path = _path(inputs @ student.basis, _targets(y, inputs) / link[s], start, s, step, steps)
    if not np.linalg.norm(path[-1]) < 1e3:
        raise FitError(f"Descent diverged at step {len(path) - 1}. Lower the rate or use more samples.")
    return path @ student.basis.T


@dataclass(frozen=True, eq=False)
class SingleIndexFit(Result):
    """A fitted ``link(<direction, p(x)>)``. ``error`` is the held-out mean squared error over the variance."""

    n: int
    direction: np.ndarray
    link: dict[int, complex]
    error: float

    def predict(self, x: ArrayLike) -> np.ndarray:
        """Predict for sets of shape ``(..., n)``."""
        return link_polynomial(self.link)(power_sums(_on_circle(x, self.n), len(self.direction)) @ self.direction)


def _on_circle(x: ArrayLike, n: int | None) -> np.ndarray:
    points = array("x", x, n)
    if not np.allclose(abs(points), 1, atol=1e-4):
        raise InputError("Chapter 6 assumes points on the unit circle. For angles, pass np.exp(1j * theta).")
    return points


def _settle(
    z: np.ndarray, y: np.ndarray, c: np.ndarray, link: Link | None, top: int
) -> tuple[float, np.ndarray, dict[int, complex]]:
    """Return the squared error, the coordinates and the link, which is fitted by least squares unless given."""
    if link is None:
        c = c / np.linalg.norm(c)
        design = np.vander(z @ c, top + 1, increasing=True) / [math.sqrt(math.factorial(j)) for j in range(top + 1)]
        link = dict(enumerate(np.linalg.lstsq(design, y)[0].tolist()))
    return float(np.mean(abs(link_polynomial(link)(z @ c) - y) ** 2)), c, dict(link)


def fit(
    x: ArrayLike,
    y: ArrayLike,
    *,
    link: Link | None = None,
    student: Student | None = None,
    starts: int = 2,
    steps: int = 200,
    refine: int = 10,
    seed: Seed = 0,
) -> SingleIndexFit:
    """Fit one symmetric neuron to sets ``(samples, n)`` on the circle and targets ``(samples,)``.

    Descent runs from ``starts`` starts. With a ``link``, each root of unity is tried on the data. Without one, each
    exponent up to ``min(√n, 5)`` is tried, and a link of degree ``√n`` is fitted, which absorbs the root. The best
    candidate takes up to ``refine`` Gauss-Newton steps on the squared error. A tenth of the sets is held out for
    ``error``. The theory assumes sets drawn from V, and a warning says when they plainly are not.

    Examples:
        >>> from setwise import single_index, symfunc
        >>> teacher, x = single_index.Teacher(4, {1: 1.0}), symfunc.sample_v(4, 500)
        >>> fit(x, teacher(x)).error < 0.01
        True
    """
    points, rng, steps = _on_circle(x, None), generator(seed), whole("steps", steps)
    targets, n, refine = _targets(y, points), points.shape[-1], whole("refine", refine, 0)
    student, top = student or Student(n, seed=rng), math.isqrt(n)
    if student.n != n or len(points) < 2 * student.basis.shape[1] + 20 or not targets.std():
        needed = 2 * student.basis.shape[1] + 20
        raise InputError(f"Expected at least {needed} sets of {student.n} points and a varying y, got {points.shape}.")
    sums = power_sums(points, student.degree)
    if not np.allclose(np.mean(abs(sums[:, :top]) ** 2, axis=0), 1, atol=0.2 + 4 / math.sqrt(len(sums))):
        warnings.warn("These sets do not follow V, so recovery is not assured. Check .error.", SetwiseWarning, 2)
    held, train = np.split(rng.permutation(len(sums)), [len(sums) // 10])
    z, values, candidates = sums[train] @ student.basis, targets[train], []
    for s in range(1, min(top, 5) + 1) if link is None else [information_exponent(link)]:
        scaled = (values - values.mean()) / (values.std() if link is None else link[s])
        for _ in range(whole("starts", starts)):
            c = _path(z, scaled, student.start(seed=rng) @ student.basis.conj(), s, min(1.3 / s, 1), steps)[-1]
            if 1e-100 < np.linalg.norm(c) < 1e3:
                roots = np.exp(2j * np.pi * np.arange(1 if link is None else s) / s)
                candidates += [_settle(z, values, root * c, link, top) for root in roots]
    if not candidates:
        raise FitError("Descent diverged from every start. Use more samples, or check the scale of the link.")
    best = min(candidates, key=lambda candidate: candidate[0])
    for _ in range(refine):
        (error, c, terms), f = best, link_polynomial(best[2])
        jacobian = f.deriv()(z @ c)[:, None] * z
        adjoint = jacobian.conj().T
        move = np.linalg.lstsq(adjoint @ jacobian, adjoint @ (values - f(z @ c)))[0]
        trials = [_settle(z, values, c + share * move, link, top) for share in (1, 0.3)]
        best = min(best, *trials, key=lambda candidate: candidate[0])
        if best[0] > 0.99 * error:
            break
    direction, terms = student.basis @ best[1], best[2]
    misses = abs(link_polynomial(terms)(sums[held] @ direction) - targets[held]) ** 2
    return SingleIndexFit(n, direction, terms, float(misses.mean() / (targets[held].var() or targets.var())))
