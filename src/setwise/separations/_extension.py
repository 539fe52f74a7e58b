"""A search for evidence that a set function does not extend continuously to measures (Proposition 3.1)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from ..errors import InputError
from ..symfunc._common import Result, array, real, whole, within
from ..symfunc._sampling import Seed, generator

Pair = tuple[np.ndarray, np.ndarray, float, float]  # Two sets, their Wasserstein distance, the gap in value.


def soft_max(x: ArrayLike, *, sharpness: float = 1.0) -> np.ndarray:
    """Return ``log(mean(exp(sharpness x))) / sharpness`` on the last axis: within ``log(N)/sharpness`` of the max.

    Examples:
        >>> round(float(soft_max([0, 1], sharpness=100)), 3)
        0.993
    """
    values, sharpness = array("x", x, None, dtype=float), real("sharpness", sharpness, 0, strict=True)
    if not values.shape[-1]:
        raise InputError("An empty set has no soft maximum. Pass at least one element.")
    return (logsumexp(sharpness * values, axis=-1) - np.log(values.shape[-1])) / sharpness


@dataclass(frozen=True, eq=False)
class ExtensionCheck(Result):
    """What ``extends_to_measures`` found.

    Attributes:
        extends: False if a witness was found. True is evidence, not proof.
        reason: ``"duplication"``, ``"vanishing mass"`` or ``"jump"``; None without a witness.
        witness: Two sets that are close as measures and far apart in value; None if there is none.
        distance: Their Wasserstein-1 distance.
        gap: The difference of their values.
        modulus: Pairs of a distance and the largest gap seen within it: the modulus of continuity, from below.
    """

    extends: bool
    reason: str | None
    witness: tuple[np.ndarray, np.ndarray] | None
    distance: float | None
    gap: float | None
    modulus: tuple[tuple[float, float], ...]


class _Probe:
    """Builds pairs of nearby sets, as ``(elements, dim)`` arrays, and keeps every distance and gap."""

    def __init__(self, function: Callable[[np.ndarray], float], scalar: bool) -> None:
        self.function, self.scalar = function, scalar
        self.seen: list[tuple[float, float]] = []

    def shaped(self, points: np.ndarray) -> np.ndarray:
        return (points[:, 0] if self.scalar else points).copy()

    def value(self, points: np.ndarray) -> complex:
        result = array("The function's value", self.function(self.shaped(points)))
        if result.size != 1:
            raise InputError(f"The function must return one number for one set, got shape {result.shape}.")
        return result.item()

    def pair(self, first: np.ndarray, second: np.ndarray, distance: float) -> Pair:
        gap = abs(self.value(first) - self.value(second))
        self.seen.append((float(distance), gap))
        return first, second, float(distance), gap

    def dilute(self, base: np.ndarray, outlier: np.ndarray, size: int) -> Pair:
        """Add one element to many copies of a set. It takes an equal share of its mass from every other."""
        copies = np.repeat(base, -(-size // len(base)), axis=0)
        return self.pair(copies, np.vstack([copies, outlier]), cdist(base, outlier).mean() / (len(copies) + 1))

    def bisect(self, first: np.ndarray, second: np.ndarray) -> Iterator[Pair]:
        """Halve the segment between two sets 40 times, keeping the half over which the value changes more."""
        for _ in range(40):
            middle = (first + second) / 2
            centre = self.value(middle)
            if abs(self.value(first) - centre) > abs(self.value(second) - centre):
                second = middle
            else:
                first = middle
            costs = cdist(first, second)
            yield self.pair(first, second, costs[linear_sum_assignment(costs)].mean())


def extends_to_measures(
    function: Callable[[np.ndarray], float],
    *,
    dim: int | None = None,
    low: float = 0.0,
    high: float = 1.0,
    min_size: int = 2,
    max_size: int = 4096,
    trials: int = 24,
    seed: Seed = 0,
) -> ExtensionCheck:
    """Test whether ``function`` is uniformly continuous in the Wasserstein distance, across set sizes.

    ``function`` takes one set with entries from ``low`` to ``high``: shape ``(elements,)``, or ``(elements, dim)`` if
    ``dim`` is given. Three searches look for a witness: repeating every element must change nothing; the effect of one
    added element must shrink as the set grows to ``max_size``; and the change along a segment must shrink with it.

    "Shrink" means by 1% while the distance falls 16-fold or more, without levelling off. Gaps under 1e-5 of the
    function's size count as rounding. A continuous function that is as steep as this can be rejected.

    Examples:
        >>> extends_to_measures(np.mean).extends, extends_to_measures(np.max).extends
        (True, False)
    """
    low = real("low", low)
    high, min_size = real("high", high, low, strict=True), whole("min_size", min_size)
    max_size, width = whole("max_size", max_size, max(1024, 256 * min_size)), 1 if dim is None else whole("dim", dim)
    within(max_size * width * whole("trials", trials), 10**9, "numbers", "Lower max_size or trials.")
    rng, probe = generator(seed), _Probe(function, dim is None)
    suspects: dict[str, list[Pair]] = {"duplication": [], "vanishing mass": [], "jump": []}
    scale = 0.0
    for trial in range(trials):
        base, other = rng.uniform(low, high, (2, min_size + trial % 4, width))
        scale = max(scale, abs(probe.value(base)))
        suspects["duplication"] += [probe.pair(base, np.repeat(base, times, axis=0), 0) for times in (2, 3)]
        for cluster, outlier in ((base, other[:1]), (base[:1], rng.choice([low, high], (1, width)))):
            coarse, middle, fine = (probe.dilute(cluster, outlier, max_size // step) for step in (256, 16, 1))
            levelling = fine[3] >= 0.8 * middle[3] and middle[3] - fine[3] <= (coarse[3] - middle[3]) / 8
            if levelling or fine[3] >= max(0.99 * middle[3], 0.5 * coarse[3]):
                suspects["vanishing mass"].append(fine)
        halves = list(probe.bisect(base, other))
        if halves[-1][3] >= 0.99 * halves[-10][3]:
            suspects["jump"].append(halves[-1])

    distances, gaps = np.array(probe.seen).T
    radii = (high - low) * width**0.5 * 4.0 ** -np.arange(10)
    modulus = tuple((float(radius), float(gaps[distances <= radius].max())) for radius in radii)
    for reason, pairs in suspects.items():
        worst = max(pairs, key=lambda pair: pair[3], default=None)
        if worst is not None and worst[3] > 1e-5 * scale:
            witness = probe.shaped(worst[0]), probe.shaped(worst[1])
            return ExtensionCheck(False, reason, witness, worst[2], worst[3], modulus)
    return ExtensionCheck(True, None, None, None, None, modulus)
