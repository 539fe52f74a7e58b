"""The compiled loops of `Segments` give the bits of their NumPy twins."""

import numpy as np
import pytest

from setwise._arrays import Segments, segments


@pytest.mark.parametrize("seed", range(3))
def test_kernels_equal_their_twins(seed, monkeypatch):
    random = np.random.default_rng(seed)
    index = np.repeat(np.arange(41), [*random.integers(0, 9, 40), 700])
    weights = random.choice([0, 0.1, 1, 3], (len(index), 1))
    values = np.where(random.random((len(index), 3)) < 0.2, np.nan, random.normal(size=(len(index), 3)).round(seed))

    def results(compiled):
        monkeypatch.setattr(segments, "is_worth_compiling", lambda cells: compiled)
        sets, column = Segments(index, 42, weights), values[:, [0]]
        order = sets.order(column)
        found = [sets.total(values), *vars(order).values(), sets.quantiles(column, order, np.array([0.1, 0.5, 0.9]))]
        for how in ("min", "max"):
            found += [sets.extreme(values, how), sets.at_extreme(values, column, how)]
        return found

    for compiled, plain in zip(results(True), results(False), strict=True):
        np.testing.assert_array_equal(compiled, plain)
