"""Pooling: from one row an element to one row a set."""

import torch
from torch import Tensor, nn

from setwise._pooling import reference
from setwise.errors import InputError, check_word
from setwise.nn._batch import SetBatch, checked_values

POOLINGS = ("sum", "mean", "max", "logmeanexp", "attention")


class Pool(nn.Module):
    """Pool each set's rows x, with multiplicities w. An empty set gives zero.

    ============== ==========================================================
    ``sum``        sum of w x
    ``mean``       sum of w x / sum of w
    ``max``        the largest x with w > 0; tied rows share the gradient
    ``logmeanexp`` log(sum of w exp(x) / sum of w), a soft maximum
    ``attention``  the mean under weights w exp(a . x), with a learned
    ============== ==========================================================

    Args:
        kind: One of the above. Complex rows allow only ``sum`` and ``mean``.
        features: The rows' width, which ``attention`` needs.
    """

    def __init__(self, kind: str = "mean", *, features: int | None = None, dtype: torch.dtype | None = None) -> None:
        super().__init__()
        check_word("pooling", kind, POOLINGS)
        self.kind, self.features = kind, features
        if dtype is not None:
            self._check_type(dtype)
        if kind == "attention":
            if features is None:
                raise InputError("Attention pooling learns a score, so it needs the rows' width: pass features=.")
            self.score = nn.Linear(features, 1, bias=False, dtype=dtype)

    def forward(self, batch: SetBatch) -> Tensor:
        """Return shape (n_sets, features)."""
        rows = checked_values(batch, self.features)
        self._check_type(rows.dtype)
        sets = batch.index, batch.n_sets
        if self.kind == "sum":
            return batch.sum(rows)
        if self.kind == "mean":
            return batch.mean(rows)
        if self.kind == "max":
            return reference.segment_max(rows, *sets, batch.weights)
        terms, peak = reference.shifted_exp(
            self.score(rows) if self.kind == "attention" else rows, *sets, batch.weights
        )
        totals = reference.segment_sum(terms, *sets)
        if self.kind == "attention":
            return reference.divide_or_zero(reference.segment_sum(terms * rows, *sets), totals)
        counts = batch.counts
        return peak + torch.where(counts > 0, reference.divide_or_zero(totals, counts), 1).log()

    def extra_repr(self) -> str:
        return self.kind

    def _check_type(self, dtype: torch.dtype) -> None:
        if dtype.is_complex and self.kind not in ("sum", "mean"):
            raise InputError(f"Complex numbers have no order, so '{self.kind}' cannot pool them. Use 'sum' or 'mean'.")
