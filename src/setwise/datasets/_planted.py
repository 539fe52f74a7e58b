"""Seeded regression problems whose target is a known function of the set."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from scipy.spatial.distance import pdist

from setwise._sets import Column, Roles, Sets
from setwise.errors import InputError
from setwise.separations import planted_neuron, smooth_neuron, soft_max

SetFunction = Callable[[np.ndarray], float]


@dataclass(frozen=True)
class _Problem:
    """``build`` takes a generator, the dimension and the rank. Elements are uniform on ±``box``, or else normal."""

    build: Callable[[np.random.Generator, int, int], SetFunction]
    dim: int = 3
    box: float | None = None


def _of_first_column(function: Callable[[np.ndarray], object]) -> _Problem:
    return _Problem(lambda *_: lambda x: float(function(x[:, 0])))  # type: ignore[arg-type]


def _neuron(draw: Callable[..., Callable[[np.ndarray], np.ndarray]]) -> _Problem:
    def build(random: np.random.Generator, dim: int, _: int) -> SetFunction:
        neuron = draw(dim, seed=int(random.integers(2**31)))
        return lambda x: float(neuron(x[None])[0])

    return _Problem(build, dim=10, box=3.0)


def _quadratic(random: np.random.Generator, dim: int, rank: int) -> SetFunction:
    directions, signs = np.linalg.qr(random.normal(size=(dim, rank)))[0], (-1.0) ** np.arange(rank)
    return lambda x: float((x.mean(0) @ directions) ** 2 @ signs)


def _potential(x: np.ndarray) -> float:
    return float(np.exp(-pdist(x, "sqeuclidean") / 2).mean())


_PROBLEMS = {
    "mean": _of_first_column(lambda x: x.mean()),
    "sum": _of_first_column(lambda x: np.abs(x).sum()),
    "max": _of_first_column(lambda x: x.max()),
    "soft_max": _of_first_column(lambda x: soft_max(x, sharpness=2)),
    "second_largest": _of_first_column(lambda x: np.sort(x)[-2]),
    "neuron": _neuron(planted_neuron),
    "smooth_neuron": _neuron(smooth_neuron),
    "quadratic": _Problem(_quadratic, dim=8),
    "closest_pair": _Problem(lambda *_: lambda x: float(pdist(x).min()), dim=2, box=1.0),
    "pair_potential": _Problem(lambda *_: _potential, dim=4),
    "noise": _Problem(lambda random, *_: lambda x: float(random.normal())),
}

PROBLEMS = tuple(_PROBLEMS)


def planted(
    name: str,
    n_sets: int = 2000,
    *,
    sizes: tuple[int, int] = (4, 24),
    noise: float = 0.1,
    rank: int = 4,
    seed: int = 0,
) -> Sets:
    """Return random sets with the target that ``name`` plants. Columns are ``x1``, ``x2``, ...

    ==================== === ==========================================================================
    ``mean``, ``max``    3   of x1; also ``soft_max``, log mean exp(2 x1) / 2, and ``second_largest``
    ``sum``              3   of the absolute value of x1
    ``neuron``           10  the planted neuron of section 3.6 in Zweig's thesis; also ``smooth_neuron``
    ``quadratic``        8+  m1^2 - m2^2 + ..., for the set's mean along ``rank`` orthogonal directions
    ``closest_pair``     2   the least distance between two elements
    ``pair_potential``   4   the mean over distinct pairs of exp(-distance^2 / 2)
    ``noise``            3   nothing that the set could tell
    ==================== === ==========================================================================

    Args:
        sizes: The least and the greatest size; sizes are uniform between them.
        noise: The deviation of the normal noise on the target, relative to the target's own.

    Examples:
        >>> sets = planted("max", 5, noise=0)
        >>> bool(sets.target[0] == sets[0].T[0].max())
        True
    """
    if name not in _PROBLEMS:
        raise InputError(f"There is no planted problem '{name}'. Choose from {', '.join(PROBLEMS)}.")
    whole = all(isinstance(number, Integral) for number in (n_sets, rank, *sizes))
    if not (whole and n_sets >= 1 and 2 <= sizes[0] <= sizes[1] and rank >= 1 and noise >= 0):
        raise InputError(
            "Give whole numbers with n_sets >= 1, 2 <= least size <= greatest and rank >= 1, and noise >= 0; "
            f"got {n_sets}, {sizes}, {rank} and {noise}."
        )
    problem, random = _PROBLEMS[name], np.random.default_rng(seed)
    dim = max(problem.dim, rank) if name == "quadratic" else problem.dim
    function, box = problem.build(random, dim, rank), problem.box
    shapes = [(size, dim) for size in random.integers(sizes[0], sizes[1] + 1, n_sets)]
    sets = [random.normal(size=shape) if box is None else random.uniform(-box, box, shape) for shape in shapes]
    target = np.array([function(rows) for rows in sets])
    return Sets.from_list(
        sets,
        target=target + noise * target.std() * random.normal(size=n_sets),
        columns=tuple(Column(f"x{axis + 1}") for axis in range(dim)),
        roles=Roles(set=("set_id",), target=("target",)),
    )
