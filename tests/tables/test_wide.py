"""Embeddings: each short cut against the general arithmetic, and the plans that their modelled costs give."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from setwise import Sets, read_sets
from setwise._columns import features
from setwise._columns.features import Features
from setwise._learners.networks.batches import Batch, dropout_factors, everything, take, uniform
from setwise._learners.registry import LEARNERS
from setwise._pooling.dense_rows import plain, relu_network_pool
from setwise._search.plan import make_plan
from setwise._sets import Rows
from setwise._sources import limits
from setwise._training.options import Options
from setwise._training.setup import make_problem

pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")
WIDTH = features.WIDE + 6


def slides():
    """Heavy tails, so that some cells are clipped; a constant column; and one that single precision would spoil."""
    random = np.random.default_rng(0)
    made = [random.standard_t(3, (size, WIDTH)) for size in random.integers(2, 30, 12)]
    for rows in made:
        rows[:, 3], rows[:, 5] = 1, rows[:, 5] + 1000
    return made


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_stored_rows_are_scaled_as_any_table_is(dtype, tmp_path, monkeypatch):
    for index, rows in enumerate(slides()):
        np.save(tmp_path / f"{index}.npy", rows.astype(dtype))
    monkeypatch.setattr(limits, "STREAM_CELLS", 0)
    sets, chosen = read_sets(tmp_path)[::-1], np.array([7, 0, 3])
    assert sets._stored.values.dtype == dtype
    if dtype == np.float64:
        sets = replace(sets, weights=np.arange(sets.offsets[-1]) % 3)
    problem = make_problem(sets, np.arange(12) % 2, "classification", 0)
    source = problem.training.source
    LEARNERS["linear"].prepare(None, problem)
    assert np.shares_memory(everything(source).tables[0].values.stored, sets._stored.values)
    quick, view = take(source, chosen), source.view(chosen)
    view.statistics  # noqa: B018
    monkeypatch.setitem(vars(problem.preprocessing.main), "is_embedding", False)
    general = Batch.of(slow := source.view(chosen))
    assert abs(general.tables[0].values).max() > 4
    np.testing.assert_equal(vars(quick.tables[0]), vars(general.tables[0]))
    np.testing.assert_equal([quick.context, quick.sums], [general.context, general.sums])
    np.testing.assert_equal([view.main.rows, view.statistics], [slow.main.rows, slow.statistics])


def test_a_thinned_sample_keeps_sizes_gaps_and_rare_values(monkeypatch):
    made = slides()
    for rows in made:
        rows[:, 8] = 0
    largest = max(made, key=len)
    largest[1, 7], largest[2, 8] = np.nan, 1
    whole = Features.fit(sets := Sets.from_list(made))
    monkeypatch.setattr(features, "_MOST_CELLS", sets.values.size // 5)
    assert len(features._thinned(sets).values) < len(sets.values) / 3
    thinned = Features.fit(sets)
    assert thinned.seen.sizes == pytest.approx(whole.seen.sizes) and not thinned.seen.weighted
    assert (thinned.flagged.tolist(), thinned.varying.tolist()) == ([7], whole.varying.tolist())


def test_dropout_in_one_pass_drops_the_same_cells():
    seeds, offsets = np.array([5, 2**64 - 3, 77], np.uint64), np.array([0, 40, 40, 100])
    expected = (uniform(seeds, offsets, 9) >= 0.2) / np.float32(0.8)
    np.testing.assert_array_equal(dropout_factors(seeds, offsets, 9, 0.2), expected)


def test_maxima_of_wide_rows_have_the_gradients_of_plain_torch():
    random, offsets = torch.Generator().manual_seed(0), np.array([0, 1700, 1700, 1800])
    values, weight, bias = (torch.randn(shape, generator=random) for shape in ((1800, WIDTH), (16, WIDTH), (16,)))
    values[768:1536] = 0  # A whole tile without a gradient.
    parameters = weight.requires_grad_(), bias.requires_grad_()
    both = (
        relu_network_pool(values, [parameters], offsets, None, with_max=True),
        plain(offsets, True, values, None, *parameters),
    )
    torch.testing.assert_close(*(torch.autograd.grad(each[:, 16:].square().sum(), parameters) for each in both))


def test_a_short_budget_on_bulky_sets_goes_to_one_network():
    rows = np.random.default_rng(0).normal(size=(700, 256)).astype(np.float32)
    sets = Sets._over(Rows(rows), np.arange(200), np.full(200, 500))
    problem = make_problem(sets, np.arange(200) % 2, "classification", 0)

    def networks(**options):
        names = [candidate.name for candidate in make_plan(problem, Options(**options)).candidates]
        return [name for name in names if name in ("deepsets", "pairwise", "peaks")]

    assert networks(budget=10) == ["peaks"]
    assert networks(budget=1000) == ["deepsets", "pairwise", "peaks"]
    assert networks(budget=10, pooling="mean") == ["deepsets"]
