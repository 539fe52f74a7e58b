"""`SetBatch`: the one calling convention of every module."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from setwise._pooling.layout import checked_offsets, checked_weights, set_index
from setwise._pooling.reference import divide_or_zero, segment_sum
from setwise._sets import Sets, offsets_from_sizes
from setwise.errors import InputError


class SetBatch:
    """Sets of different sizes as one tensor of rows, without padding.

    Args:
        values: Shape (rows, features), real or complex. The rows of a set are adjacent.
        offsets: Integers of shape (n_sets + 1,); set k is rows ``offsets[k]`` to ``offsets[k + 1]``.
            They are kept as a NumPy array, whatever the device.
        weights: Multiplicities of shape (rows,), 0 or more. Weight 2 acts as the row twice, weight 0 as no row.
        positions: Coordinates of shape (rows, axes), for `DistanceLayer`.

    Examples:
        >>> batch = SetBatch.from_list([torch.ones(2, 3), torch.ones(0, 3), torch.ones(4, 3)])
        >>> batch.n_sets, batch.offsets.tolist()
        (3, [0, 2, 2, 6])
    """

    def __init__(
        self, values: Tensor, offsets: Any, *, weights: Tensor | None = None, positions: Tensor | None = None
    ) -> None:
        if not isinstance(values, Tensor) or values.ndim != 2:
            got = tuple(values.shape) if isinstance(values, Tensor) else type(values).__name__
            raise InputError(
                f"values must be a tensor of shape (rows, features), got {got}. "
                "For one tensor a set, or (sets, size, features), use SetBatch.from_list."
            )
        if positions is not None and (positions.ndim != 2 or positions.shape[0] != values.shape[0]):
            raise InputError(f"positions must have shape ({values.shape[0]}, axes), got {tuple(positions.shape)}.")
        self.values = values
        self.offsets = checked_offsets(offsets, values.shape[0])
        self.weights = checked_weights(weights, values)
        self.positions = positions

    @classmethod
    def from_list(cls, sets: Sequence[Tensor] | Tensor) -> "SetBatch":
        """Build from one tensor of shape (size, features) a set, or from one of shape (sets, size, features)."""
        if isinstance(sets, Tensor) and sets.ndim == 3:
            return cls(sets.flatten(0, 1), np.arange(sets.shape[0] + 1) * sets.shape[1])
        shapes = sorted({tuple(rows.shape[1:]) for rows in sets})
        if len(shapes) != 1 or len(shapes[0]) != 1:
            raise InputError(
                f"Expected one or more sets of shape (size, features), but their rows have shapes {shapes}."
            )
        return cls(torch.cat(list(sets)), offsets_from_sizes([rows.shape[0] for rows in sets]))

    @classmethod
    def from_index(
        cls,
        values: Tensor,
        index: Tensor,
        *,
        n_sets: int | None = None,
        weights: Tensor | None = None,
        positions: Tensor | None = None,
    ) -> "SetBatch":
        """Build from each row's set number, as in PyTorch Geometric's ``batch`` vector. Rows may be interleaved.

        Give ``n_sets`` if the last sets may be empty.
        """
        numbers = index.cpu().numpy()
        if numbers.shape != values.shape[:1] or numbers.dtype.kind not in "iu" or numbers.min(initial=0) < 0:
            raise InputError(f"index must hold one integer, 0 or more, for each of the {values.shape[0]} rows.")
        sizes = np.bincount(numbers, minlength=n_sets or 0)
        if n_sets is not None and len(sizes) > n_sets:
            raise InputError(f"index names set {len(sizes) - 1}, but n_sets is {n_sets}. Raise n_sets or leave it out.")
        order = index.argsort(stable=True)
        weights, positions = (None if part is None else part[order] for part in (weights, positions))
        return cls(values[order], offsets_from_sizes(sizes), weights=weights, positions=positions)

    @classmethod
    def from_sets(cls, sets: Sets, *, dtype: torch.dtype = torch.float32) -> "SetBatch":
        """Copy a `Sets` as it is: unscaled, categories as codes, NaN where missing. Its positions are set apart."""
        values, names = torch.tensor(sets.values, dtype=dtype), [column.name for column in sets.columns]
        axes = [names.index(name) for name in sets.roles.positions]
        return cls(
            values[:, [column for column in range(len(names)) if column not in axes]],
            sets.offsets,
            weights=None if sets.weights is None else torch.tensor(sets.weights),
            positions=values[:, axes] if axes else None,
        )

    @property
    def n_sets(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def index(self) -> Tensor:
        """For each row, the position of its set."""
        return set_index(self.offsets, self.values.device)

    @property
    def counts(self) -> Tensor:
        """Each set's number of elements, weights counted, with shape (n_sets, 1)."""
        if self.weights is not None:
            return segment_sum(self.weights[:, None], self.index, self.n_sets)
        return torch.as_tensor(np.diff(self.offsets)[:, None]).to(self.values.device, self.values.dtype.to_real())

    def sum(self, rows: Tensor) -> Tensor:
        """Return each set's weighted sum of ``rows``, which has one row an element."""
        return segment_sum(rows, self.index, self.n_sets, self.weights)

    def mean(self, rows: Tensor) -> Tensor:
        """Return each set's weighted mean of ``rows``, or zero for an empty set."""
        return divide_or_zero(self.sum(rows), self.counts)

    def with_values(self, values: Tensor) -> "SetBatch":
        """Return the same sets, weights and positions with other features."""
        if values.ndim != 2 or values.shape[0] != self.values.shape[0]:
            raise InputError(f"values must have shape ({self.values.shape[0]}, features), got {tuple(values.shape)}.")
        other = copy.copy(self)
        other.values = values
        return other

    def to(self, *arguments: Any, **options: Any) -> "SetBatch":
        """Move or cast, as `torch.Tensor.to` does. Weights and positions stay real."""
        values = self.values.to(*arguments, **options)
        positions = None if self.positions is None else self.positions.to(values.device, values.dtype.to_real())
        return SetBatch(values, self.offsets, weights=self.weights, positions=positions)

    def __repr__(self) -> str:
        return f"SetBatch({self.n_sets} sets, values of shape {tuple(self.values.shape)}, {self.values.dtype})"


def checked_values(batch: SetBatch, features: int | None) -> Tensor:
    """Return the batch's values, having checked that a module built for ``features`` inputs can take them."""
    if not isinstance(batch, SetBatch):
        raise InputError(f"Expected a SetBatch, got {type(batch).__name__}. Build one with SetBatch.from_list.")
    if features is not None and batch.values.shape[1] != features:
        raise InputError(f"This module was built for {features} features an element, got {batch.values.shape[1]}.")
    return batch.values
