"""Counting the partitions of a plan, one at a time.

The distinct sums of all terms but the last (the *prefixes*) are built once and sorted by class. The sums of one class
are then each term plus the prefixes of the class that completes it. Terms are added in increasing order only.
"""

import numpy as np

from setwise._jit import map_threads
from setwise.quantized._census import kernels
from setwise.quantized._census.plan import Plan


class Sumsets:
    """The prefixes of ``plan``, ready to count any of its partitions from any thread."""

    def __init__(self, plan: Plan, threads: int = 1) -> None:
        self._plan = plan
        parts = map_threads(self._prefixes_of, range(len(plan.folds)), threads if plan.folds.max() > 2 else 1)
        self._prefixes, self._last, sizes = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        self._starts = np.concatenate([[0], np.cumsum(sizes)])
        self._table_rows = 1024

    def _prefixes_of(self, group: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        plan = self._plan
        members = plan.members[plan.offsets[group] : plan.offsets[group + 1]]
        terms, term_classes = plan.keys[members], plan.classes[members]
        sums, last, classes = np.zeros((1, terms.shape[1]), np.int64), np.zeros(1, np.int64), np.zeros((1, 2), np.int64)
        for _ in range(plan.folds[group] - 1):
            sums, origin = _add_term(sums, last, terms)
            last = origin[:, 1].copy()
            classes = (classes[origin[:, 0]] + term_classes[last]) % plan.modulus
        buckets = classes[:, 0] * plan.modulus + classes[:, 1]
        # NumPy sorts integers of up to 16 bits in linear time.
        order = np.argsort(buckets.astype(np.min_scalar_type(plan.modulus**2)), kind="stable")
        return sums[order], last[order], np.bincount(buckets, minlength=plan.modulus**2)

    def count(self, partition: tuple[int, int]) -> int:
        """Return the number of functions in the class ``partition`` and in its mirror images."""
        plan, (even, odd), rows = self._plan, partition, self._table_rows
        shared = (plan.modulus, plan.biases, plan.bias_shift, plan.keys, plan.classes, plan.members, plan.offsets)
        while True:
            table = np.zeros((rows, plan.keys.shape[1] + 1), np.int64)
            found = kernels.count_class(even, odd, *shared, self._prefixes, self._last, self._starts, table)
            if found >= 0:
                break
            rows *= 2
        if even and odd:  # The classes on the axes hold the even and the odd functions, and are larger than the rest.
            self._table_rows = rows
        return int(found) * (2 if even else 1) * (2 if odd else 1)


def _add_term(sums: np.ndarray, last: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    candidates = int((len(terms) - last).sum())
    capacity = max(2 * len(sums), 2**18)
    while True:
        capacity = min(capacity, candidates)
        out, origin = np.empty((capacity, sums.shape[1]), np.int64), np.empty((capacity, 2), np.int64)
        slots = np.full(2 << (capacity - 1).bit_length(), -1, np.int64)
        size = kernels.add_term(sums, last, terms, slots, out, origin)
        if size >= 0:
            return out[:size], origin[:size]
        capacity *= 4
