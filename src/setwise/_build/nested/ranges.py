"""`Ranges`: rows sorted once by owner and time, of which each set is a range. Its statistics come from running sums.

The sums restart at each owner and run forward in time, so no later row and no other owner's can change a result, not
even by rounding. The cost is rows plus sets, however many sets share an owner.
"""

import numpy as np

from setwise._build.nested.database import NEVER, Reach
from setwise._jit import kernel
from setwise._schema.nesting import Window
from setwise._sets import rows_of


@kernel()
def _running_sum(values: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Return ``out[i + 1] = kept[i] * out[i] + values[i]``, taking NaN for zero."""
    out = np.empty(len(values) + 1)
    out[0] = 0.0
    for i in range(len(values)):
        before = kept[i] * out[i] if kept[i] else 0.0
        out[i + 1] = before if np.isnan(values[i]) else before + values[i]
    return out


@kernel()
def _running_max(values: np.ndarray, kept: np.ndarray) -> np.ndarray:
    out = np.empty(len(values) + 1)
    out[0] = np.nan
    for i in range(len(values)):
        out[i + 1] = out[i] if kept[i] and (np.isnan(values[i]) or out[i] > values[i]) else values[i]
    return out


@kernel()
def _first_from(times: np.ndarray, starts: np.ndarray, stops: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Return, for each range, the place of its first row at or after its moment."""
    out = np.empty(len(starts), np.int64)
    for i in range(len(starts)):
        low, high = starts[i], stops[i]  # Numba takes seconds to compile np.searchsorted.
        while low < high:
            middle = (low + high) // 2
            if times[middle] < moments[i]:
                low = middle + 1
            else:
                high = middle
        out[i] = low
    return out


class Ranges:
    """Set ``i`` is ``rows[starts[i]:stops[i]]``: the rows of its owner that lie before its cutoff, oldest first."""

    def __init__(self, reach: Reach, owners: np.ndarray, cutoffs: np.ndarray, unit: float) -> None:
        is_wanted = np.zeros(reach.n_owners + 1, bool)
        is_wanted[owners] = True
        wanted = np.flatnonzero(is_wanted[:-1])
        places, offsets = rows_of(reach.offsets, wanted)
        self.rows = reach.order[places]
        self.times = reach.times[self.rows]
        self.cutoffs = cutoffs = np.array(cutoffs, np.float64)
        self.unit = unit
        index = (np.cumsum(is_wanted) - 1)[owners]  # For no owner, this is past the last one.
        self.starts = offsets[index]
        ends = np.append(offsets[1:], offsets[-1])[index]
        # Without a cutoff, a row whose time is unknown counts too, as the latest.
        known = _first_from(self.times, self.starts, ends, reach.limits(cutoffs))
        self.stops = np.where(cutoffs == NEVER, ends, known)
        self.filled = self.stops > self.starts
        self._same_owner = np.ones(len(self.rows))
        self._same_owner[offsets[offsets < len(self.rows)]] = 0
        self._firsts: dict[Window, np.ndarray] = {}
        self._counts: dict[Window, np.ndarray] = {}
        self._fadings: dict[Window, tuple[np.ndarray, np.ndarray]] = {}

    def time_at(self, places: np.ndarray) -> np.ndarray:
        """Return the time of one row of each set, and NaN for an empty set."""
        times = np.full(len(places), np.nan)
        times[self.filled] = self.times[places[self.filled]]
        return times

    def firsts(self, window: Window) -> np.ndarray:
        """Return where each set's window starts."""
        if window.kind == "all":
            return self.starts
        if window not in self._firsts:
            if window.kind == "rows":
                moments = self.time_at(np.maximum(self.stops - int(window.size), self.starts))
            else:
                moments = self.cutoffs - window.size * self.unit
            self._firsts[window] = _first_from(self.times, self.starts, self.stops, moments)
        return self._firsts[window]

    def after(self, places: np.ndarray) -> np.ndarray:
        """Return the place of each set's first row that is later than the one at ``places``."""
        return _first_from(self.times, self.starts, self.stops, np.nextafter(self.time_at(places), np.inf))

    def sums(self, values: np.ndarray, windows: list[Window]) -> dict[Window, np.ndarray]:
        """Return each set's sum in each window, of values that are in the order of ``rows``."""
        found = {}
        values = np.require(values, np.float64, ["C", "W"])  # Each other kind of array would be compiled anew.
        is_plain = any(window.kind != "fading" for window in windows)
        running = _running_sum(values, self._same_owner) if is_plain else values
        for window in windows:
            if window.kind == "fading":
                kept, since_last = self._fading(window)
                total = _running_sum(values, kept)[self.stops] * since_last
            else:
                firsts = self.firsts(window)
                total = running[self.stops] - np.where(firsts > self.starts, running[firsts], 0.0)
            found[window] = np.where(self.filled, total, 0.0)
        return found

    def count(self, window: Window) -> np.ndarray:
        if window not in self._counts:
            self._counts |= self.sums(np.ones(len(self.rows)), [window])
        return self._counts[window]

    def opens_period(self, length: float) -> np.ndarray:
        """Return whether each row is its owner's first in its period, when time is cut into periods of this length."""
        periods = np.floor(self.times / length)
        return (periods != np.roll(periods, 1)) | (self._same_owner == 0)

    def greatest(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.filled, _running_max(values, self._same_owner)[self.stops], np.nan)

    def _fading(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Return what is left of a sum from each row to the next, and from each set's last row to its cutoff."""
        if window not in self._fadings:
            half_life = window.size * self.unit
            times = np.minimum(self.times, self.cutoffs.max(initial=0))  # Later ones may be infinite.
            gaps = np.maximum(np.diff(times, prepend=times[:1]), 0)
            since_last = self.cutoffs - self.time_at(self.stops - 1)
            self._fadings[window] = np.exp2(-gaps / half_life) * self._same_owner, np.exp2(-since_last / half_life)
        return self._fadings[window]
