"""Validation forward in time: which sets are scored, and which a fold may learn from without seeing their outcomes."""

from dataclasses import dataclass

import numpy as np

from setwise._training.folds import Folds

# A period holds about this share of the sets. Where only a part of the ids is scored, it holds the second.
_PERIOD, _PARTED_PERIOD = 1 / 6, 1 / 3
# The shares of the sets that the first period, and each further one, must leave to train on.
_LEAST_FOR_FIRST, _LEAST_FOR_FURTHER = 0.15, 0.4
_LEAST_PARTS = 2
_LEAST_OWNERS = 6
_FEW_RECUR = 0.02


@dataclass(frozen=True, eq=False)
class Timeline:
    """Each set's place in time.

    Attributes:
        times: Its cutoff, or else the time of its last row.
        ends: When its target's window closes, or None if the horizon is not known.
        owners: A number that the sets of one id, or of one group, share.
    """

    times: np.ndarray
    ends: np.ndarray | None
    owners: np.ndarray
    seed: int = 0

    def folds(self, most: int) -> Folds:
        """Return up to ``most`` folds, each of which learns only from sets that are earlier than those it holds out."""
        if self.is_parted:
            return self._parted(most)
        ends = self.ends if self._has_room else self.times
        assert ends is not None
        first, *earlier = period_starts(self.times, most)
        starts = [first, *(start for start in earlier if self._known_by(start, ends).mean() >= _LEAST_FOR_FURTHER)]
        held_out_in = np.sum([self.times < start for start in starts], axis=0)
        return Folds(held_out_in, np.sum([self._known_by(start, ends) for start in starts], axis=0))

    @property
    def is_parted(self) -> bool:
        """Whether folds score on other ids too, since an id's earlier windows may reach into the scored period."""
        if self._has_room:
            return False
        is_late = self.times >= period_starts(self.times, 1, _PARTED_PERIOD)[0]
        late = np.unique(self.owners[is_late])
        return len(late) >= _LEAST_OWNERS and np.isin(late, self.owners[~is_late]).mean() > _FEW_RECUR

    @property
    def _has_room(self) -> bool:
        """Whether enough windows are known to close before the latest period."""
        if self.ends is None:
            return False
        known = self._known_by(period_starts(self.times, 1)[0], self.ends)
        return bool(known.mean() >= _LEAST_FOR_FIRST or known.sum() == (self.times < self.times.max()).sum())

    def _known_by(self, start: float, ends: np.ndarray) -> np.ndarray:
        return (self.times < start) & (ends <= start)

    def _parted(self, most: int) -> Folds:
        """Deal the ids into parts. A fold holds out one part's latest sets, and learns from the others' earlier."""
        is_late = self.times >= period_starts(self.times, 1, _PARTED_PERIOD)[0]
        n_owners = self.owners.max() + 1
        has_late = np.bincount(self.owners[is_late], minlength=n_owners) > 0
        n_parts = min(max(most, _LEAST_PARTS), int(has_late.sum()))
        n_folds = min(most, n_parts)
        part_of_owner = np.full(n_owners, n_parts)
        part_of_owner[has_late] = np.random.default_rng([self.seed, 3]).permutation(has_late.sum()) % n_parts
        parts = part_of_owner[self.owners]
        held_out_in = np.where(is_late, np.minimum(parts, n_folds), n_folds)
        return Folds(held_out_in, np.where(is_late, 0, n_folds), parts)


def period_starts(times: np.ndarray, most: int, share: float = _PERIOD) -> list[float]:
    """Return where each held-out period starts, the latest first. Sets of equal time stay together.

    A period holds about ``share`` of the sets, or those of one time if they are more. Beyond the first, there are only
    as many as leave enough earlier sets.
    """
    ordered = np.sort(times)
    starts: list[float] = []
    end = len(times)
    while len(starts) < most:
        first = int(np.searchsorted(ordered, ordered[max(end - max(int(len(times) * share), 1), 0)]))
        first = first or int(np.searchsorted(ordered, ordered[0], side="right"))
        if first >= end or (starts and first < _LEAST_FOR_FURTHER * len(times)):
            break
        starts.append(float(ordered[first]))
        end = first
    return starts
