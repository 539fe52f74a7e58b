"""Where batches come from: a cache of prepared sets if they fit in memory, and else the sets themselves."""

import numpy as np

from setwise._model.features import Prepared
from setwise._model.preprocessing import Preprocessing, check_finite, chunks
from setwise._sets import Sets, offsets_from_sizes

MOST_CACHED_CELLS = 60_000_000


class Source:
    """Gives any choice of sets, prepared. Without a cache, memory is bounded by the batch."""

    def __init__(self, sets: Sets, preprocessing: Preprocessing) -> None:
        self.sets, self.preprocessing, self.sizes = sets, preprocessing, sets.sizes
        self._cache: tuple[Prepared, np.ndarray] | None = None
        empty, context = self.take(np.empty(0, np.int64))
        self.n_features, self.n_context = empty.rows.shape[1], context.shape[1]
        cells = len(sets.values) * (self.n_features + 4) + len(sets) * (empty.summary.shape[1] + self.n_context)
        if cells > MOST_CACHED_CELLS:
            for chunk in chunks(sets):  # A bad cell should stop the fit now, and not when training reaches it.
                check_finite(sets[chunk])
            return
        parts, contexts = zip(*(self.take(chunk) for chunk in chunks(sets)), strict=True)
        joined = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("rows", "codes", "positions", "weights", "summary")
        }
        self.sizes = np.concatenate([np.diff(part.offsets) for part in parts])
        self._cache = Prepared(offsets=offsets_from_sizes(self.sizes), **joined), np.concatenate(contexts)

    def summaries(self, chosen: np.ndarray) -> np.ndarray:
        return np.concatenate([self.take(chunk)[0].summary for chunk in chunks(self.sets, chosen)])

    def take(self, chosen: np.ndarray) -> tuple[Prepared, np.ndarray]:
        """Return the chosen sets, and the context that a network's head sees."""
        if self._cache is not None:
            return self._cache[0][chosen], self._cache[1][chosen]
        prepared = self.preprocessing.prepare(self.sets[chosen])
        return prepared, self.preprocessing.scales.ranked(prepared.summary)
