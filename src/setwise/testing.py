"""Assertions that a function of sets has the symmetry it claims. They serve your own models as well as ours."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from setwise._sets import offsets_from_sizes
from setwise.errors import InputError
from setwise.nn import SetBatch

__all__ = ["assert_antisymmetric", "assert_equivariant", "assert_invariant"]


def assert_invariant(
    function: Callable[[SetBatch], Tensor],
    batch: SetBatch,
    *,
    weights: bool = True,
    tolerance: float | None = None,
    seed: int = 0,
) -> float:
    """Assert that ``function`` gives one row a set that depends on that multiset alone.

    It tries the rows in other orders, each set without its batch mates, and, where the batch has positions, rigid
    motions. With ``weights``, it also tries weights 0, 1 and 2 against rows left out, kept and doubled.
    Put a module with dropout in ``eval()`` mode first.

    Args:
        tolerance: The largest error allowed, relative to the largest result. By default it follows the type.

    Returns:
        The largest relative error measured.

    Examples:
        >>> from setwise.nn import DeepSets
        >>> batch = SetBatch.from_list([torch.randn(size, 3) for size in (5, 0, 2)])
        >>> assert_invariant(DeepSets(3, 1), batch) < 1e-4
        True
    """
    return _assert_symmetric(function, batch, per_row=False, weights=weights, tolerance=tolerance, seed=seed)


def assert_equivariant(
    layer: Callable[[SetBatch], SetBatch],
    batch: SetBatch,
    *,
    weights: bool = True,
    tolerance: float | None = None,
    seed: int = 0,
) -> float:
    """As `assert_invariant`, for a layer whose rows must follow their elements.

    Examples:
        >>> from setwise.nn import PairLayer
        >>> batch = SetBatch.from_list([torch.randn(size, 3) for size in (5, 0, 2)])
        >>> assert_equivariant(PairLayer(3, 4), batch) < 1e-4
        True
    """
    return _assert_symmetric(
        lambda given: layer(given).values, batch, per_row=True, weights=weights, tolerance=tolerance, seed=seed
    )


@torch.no_grad()
def assert_antisymmetric(
    function: Callable[[Tensor], Any],
    particles: Tensor,
    *,
    n_up: int | None = None,
    tolerance: float | None = None,
) -> float:
    """Assert that exchanging two particles negates ``function``, for every adjacent pair, and so for every pair.

    Args:
        function: Returns one value a configuration, or a pair (phase, log magnitude) with the phase of modulus one.
        particles: Configurations of shape (samples, particles, ...).
        n_up: With spin, the number of leading particles that are up. Only equal spins are exchanged.
        tolerance: As for `assert_invariant`.

    Returns:
        The largest relative error measured.

    Examples:
        >>> assert_antisymmetric(torch.linalg.det, torch.randn(5, 3, 3, dtype=torch.float64)) < 1e-9
        True
    """
    swaps = [first for first in range(particles.shape[1] - 1) if first + 1 != n_up]
    if not swaps:
        raise InputError("There are no two particles of equal spin to exchange. Give more particles.")
    base, errors = function(particles), []
    for first in swaps:
        order = list(range(particles.shape[1]))
        order[first], order[first + 1] = first + 1, first
        swapped = function(particles[:, order])
        if isinstance(base, Tensor):
            got, expected = swapped, -base
        else:
            got, expected = swapped[0] * (swapped[1] - base[1]).exp(), -base[0]
        if not expected.abs().max() > 0:
            raise AssertionError("The function is zero or NaN on these configurations, which shows nothing.")
        errors.append(_compare(f"Exchanging particles {first} and {first + 1}", got, expected, None, tolerance))
    return max(errors)


@torch.no_grad()
def _assert_symmetric(
    function: Callable[[SetBatch], Tensor],
    batch: SetBatch,
    *,
    per_row: bool,
    weights: bool,
    tolerance: float | None,
    seed: int,
) -> float:
    random, sizes = np.random.default_rng(seed), np.diff(batch.offsets)
    owner, base, errors = np.repeat(np.arange(batch.n_sets), sizes), function(batch), [0.0]
    if base.shape[0] != (len(owner) if per_row else batch.n_sets):
        raise AssertionError(f"Expected one row for each {'element' if per_row else 'set'}, got {tuple(base.shape)}.")

    def check(change: str, changed: SetBatch, expected: Tensor) -> None:
        errors.append(_compare(change, function(changed), expected, base, tolerance))

    for keys in (-np.arange(len(owner)), random.random(len(owner)), random.random(len(owner))):
        rows = np.lexsort((keys, owner))
        check("Reordering rows", _take(batch, rows, sizes), base[rows] if per_row else base)
    for index in range(batch.n_sets):
        rows = np.flatnonzero(owner == index)
        alone = _take(batch, rows, sizes[index : index + 1])
        check(f"Taking set {index} out of its batch", alone, base[rows] if per_row else base[index : index + 1])
    if batch.positions is not None:
        axes = batch.positions.shape[1]
        rotation = torch.as_tensor(np.linalg.qr(random.normal(size=(axes, axes)))[0]).to(batch.positions)
        moved = batch.positions @ rotation + torch.as_tensor(random.normal(size=axes)).to(batch.positions)
        check("A rigid motion", SetBatch(batch.values, batch.offsets, weights=batch.weights, positions=moved), base)
    if weights:
        copies = random.integers(0, 3, len(owner))
        rows = np.repeat(np.arange(len(owner)), copies)
        mass = torch.as_tensor(copies, device=batch.values.device) * (1 if batch.weights is None else batch.weights)
        expected = function(SetBatch(batch.values, batch.offsets, weights=mass, positions=batch.positions))
        repeated = _take(batch, rows, np.bincount(owner[rows], minlength=batch.n_sets))
        check("Repeating rows in place of weights", repeated, expected[rows] if per_row else expected)
    return max(errors)


def _take(batch: SetBatch, rows: np.ndarray, sizes: np.ndarray) -> SetBatch:
    weights, positions = (None if part is None else part[rows] for part in (batch.weights, batch.positions))
    return SetBatch(batch.values[rows], offsets_from_sizes(sizes), weights=weights, positions=positions)


def _compare(change: str, got: Tensor, expected: Tensor, base: Tensor | None, tolerance: float | None) -> float:
    if got.shape != expected.shape:
        raise AssertionError(f"{change} gave shape {tuple(got.shape)}, expected {tuple(expected.shape)}.")
    if got.numel() == 0:
        return 0.0
    if tolerance is None:
        tolerance = torch.finfo(got.dtype).eps ** 0.6
    scale = max(float(tensor.abs().max()) for tensor in (expected, base) if tensor is not None)
    error = float((got - expected).abs().max()) / (scale or 1.0)
    if not error <= tolerance:
        raise AssertionError(f"{change} gave a relative error of {error:.3g}; the tolerance is {tolerance:.3g}.")
    return error
