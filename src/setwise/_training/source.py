"""Where learners get their sets from: a cache if what they need fits in memory, and else the sets themselves."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from setwise._columns.histories import Histories, history_chunks, whole_histories
from setwise._columns.preprocessing import Preprocessing, check_finite, chunks, tables_of
from setwise._columns.view import View
from setwise._jit import map_threads
from setwise._sets import Sets

MOST_CACHED_CELLS = 60_000_000
# With this many cells in a typical set, even one pass over the sets is costly.
_BULKY_CELLS = 2**15


class Abandoned(Exception):
    """The fit has been stopped, and already has a model without the work that raised this."""


class Source:
    """Sets under their preprocessing. ``sizes`` counts the main table's rows whose weight is not zero.

    ``masses`` adds up their weights.
    """

    def __init__(self, sets: Sets, preprocessing: Preprocessing) -> None:
        self.sets, self.preprocessing, self.sizes = sets, preprocessing, sets.sizes
        self.masses = self.sizes.astype(np.float64)
        self.is_abandoned: Callable[[], bool] = bool
        self.threads = 1
        self.cache: dict[Any, Any] = {}
        self._private: dict[Any, Any] = {}
        self._memory: dict[Any, Any] = {}
        self._locks: dict[Any, threading.Lock] = {}
        for table in tables_of(sets).values():  # A bad cell should stop the fit now, and not when training reaches it.
            alone = table._with(tables={})
            for chunk in chunks(alone, whole_histories(alone)):
                check_finite(alone[chunk])
        if sets._stored.weights is not None:
            for chunk in history_chunks([sets], np.arange(len(sets))):
                prefixes = Histories(sets[chunk]).prefixes()
                self.sizes[chunk] = prefixes.stops - prefixes.starts
                self.masses[chunk] = prefixes.size[:, 0]

    @property
    def is_bulky(self) -> bool:
        """Whether the sets are large, and their rows an embedding."""
        main = self.preprocessing.main
        return bool(main.is_embedding and self.sizes.mean() * len(main.columns) >= _BULKY_CELLS)

    def view(self, chosen: np.ndarray) -> View:
        return self.preprocessing.view(self.sets[chosen], self._memory)

    def views(self, chosen: np.ndarray) -> Iterator[View]:
        """Yield the chosen sets a bounded number at a time, for long work that a stopped fit can do without."""
        for chunk in chunks(self.sets, chosen):
            if self.is_abandoned():
                raise Abandoned
            yield self.view(chunk)

    def cached(self, key: Any, compute: Callable[[], Any], *, private: bool = False) -> Any:
        """Compute once what several folds or learners need. It must not depend on any target.

        A thread that asks for an entry which another is computing waits for it. Nobody may write to an entry.
        A ``private`` one is never sent to a worker process.
        """
        cache = self._private if private else self.cache
        if key not in cache:
            with self._locks.setdefault(key, threading.Lock()):
                if key not in cache:
                    cache[key] = compute()
        return cache[key]

    def stacked(self, function: Callable[[View], np.ndarray], chosen: np.ndarray) -> np.ndarray:
        """Apply ``function`` to the chosen sets, a bounded number at a time, and join its rows."""
        return np.concatenate([function(self.view(chunk)) for chunk in chunks(self.sets, chosen)])

    def statistics(self, chosen: np.ndarray) -> np.ndarray:
        """Return the chosen sets' statistics, which all ``threads`` write into one float32 matrix."""
        if self.preprocessing.main.running:
            return self._running_statistics(chosen)
        parts = list(chunks(self.sets, chosen))
        first = self.view(parts[0]).statistics
        counts = [self.sets[part].offsets[-1] if self.sets.roles.per_element else len(part) for part in parts]
        ends = np.cumsum(counts)
        out = np.empty((ends[-1], first.shape[1]), np.float32)
        out[: ends[0]] = first

        def fill(k: int) -> None:
            out[ends[k - 1] : ends[k]] = self.view(parts[k]).statistics

        map_threads(fill, range(1, len(parts)), self.threads)
        return out

    def _running_statistics(self, chosen: np.ndarray) -> np.ndarray:
        out = np.empty((len(chosen), self.view(chosen[:0]).statistics.shape[1]), np.float32)

        def fill(places: np.ndarray) -> None:
            out[places] = self.preprocessing.running_statistics(self.sets[chosen[places]])

        map_threads(fill, history_chunks(list(tables_of(self.sets).values()), chosen), self.threads)
        return out

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {
            "cache": self.cache.copy(),
            "_locks": {},
            "_private": {},
            "_memory": {},
            "is_abandoned": bool,
            "threads": 1,
        }
