"""Every check passes on stored measurements, and fails on some damaged copy of them.

The files in data/ are those of ``setwise reproduce all --quick``, in format version 1. Those in
data/revision-1/ are the first release's, for experiments that have been revised since.
"""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import kstest

from setwise._experiments import NAMES
from setwise._experiments._experiment import at_least, at_most, every
from setwise._experiments._run import find_experiment, load_tables
from setwise._experiments.figure_3_1 import _order_row
from setwise._experiments.repulsive_inputs import repulsive

DAMAGES = (
    lambda cells: [0 * cell for cell in cells],
    lambda cells: [cell // 1000 for cell in cells],
    lambda cells: [1000 * cell + 1 for cell in cells],
    lambda cells: [1e40 for _ in cells],
    lambda cells: [cell * 100**index for index, cell in enumerate(cells[:30])] + cells[30:],
    lambda cells: cells[::-1],
    lambda cells: cells[:1] * len(cells),
)


def stored(name):
    return load_tables(Path(__file__).parent / "data" / f"{name}.result")[1]


def damaged_copies(tables):
    """Yield the tables with one column changed."""
    for name, rows in tables.items():
        for key in rows[0]:
            filled = [row for row in rows if row[key] is not None]
            for damage in DAMAGES[-2:] if isinstance(filled[0][key], str) else DAMAGES:
                cells = iter(damage([row[key] for row in filled]))
                yield tables | {name: [row if row[key] is None else row | {key: next(cells)} for row in rows]}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", NAMES)
def test_each_check_passes_and_can_fail(name):
    experiment, tables = find_experiment(name), stored(name)
    checks = experiment.check(tables)
    assert len({check.name for check in checks}) == len(checks) >= 3
    assert [check for check in checks if not check.passed] == []
    unbroken = {check.name for check in checks}
    for copy in damaged_copies(tables):
        try:
            unbroken -= {check.name for check in experiment.check(copy) if not check.passed}
        except (ValueError, ArithmeticError, IndexError):  # The damage hit a column that labels the rows.
            continue
        if not unbroken:
            break
    assert unbroken == set()


@pytest.mark.parametrize("name", NAMES)
def test_figures_are_labelled_and_tables_exist(name):
    experiment, tables = find_experiment(name), stored(name)
    axes = experiment.draw(tables).axes
    assert all(axis.get_xlabel() and axis.has_data() for axis in axes)
    assert axes[0].get_ylabel()
    assert set(experiment.shown) <= set(tables)
    assert experiment.correction is None or experiment.correction.table in experiment.shown


def test_the_printed_claims_that_fail_carry_a_correction():
    assert all(find_experiment(name).correction for name in ("theorem-5.2", "theorem-4.8", "theorem-1"))


def test_nothing_passes_for_want_of_numbers():
    for values in ([], [0.5, math.nan], np.array([None], dtype=float)):
        assert not at_most("", values, 1).passed
        assert not at_least("", values, 0).passed
    assert not every("", []).passed


def test_other_draws_break_the_order_of_figure_3_1_on_large_sets():
    runs = [row | {"penalty": 0} for row in stored("revision-1/figure-3.1")["runs"]]
    small, large = (_order_row(runs, size) for size in (4, 64))
    assert (small["as_claimed"], large["as_claimed"], round(large["largest_factor_S1_S2"])) == (4, 1, 38)


def test_repulsive_sets_are_uniform_in_each_element_and_have_the_variances_of_haar_eigenvalues():
    sets = repulsive(np.random.default_rng(0), 10_000, 4) / np.sqrt(6)
    assert kstest(np.arctan2(sets[:, 0, 5], sets[:, 0, 0]), "uniform", (-np.pi, 2 * np.pi)).pvalue > 0.001
    traces = (sets[..., :5] + 1j * sets[..., 5:]).sum(axis=1)
    assert np.mean(abs(traces) ** 2, axis=0) == pytest.approx([1, 2, 3, 4, 4], rel=0.05)  # Independent ones give 4.


@pytest.mark.parametrize(("name", "table"), [("theorem-2.4", "exact"), ("appendix-d", "functions")])
def test_exact_tables_are_measured_as_stored(name, table):
    assert find_experiment(name).measure(True, 0)[table] == stored(name)[table]
