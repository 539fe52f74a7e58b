"""No fold learns what it is scored on: by overlapping windows, unfinished ones, or near copies."""

from itertools import product

import numpy as np
import polars as pl
import pytest
from logs import at, flags, purchases, visits

from setwise import Sets, read_sets
from setwise._audit import near_copies
from setwise._training.setup import make_problem
from setwise.errors import InputError

DAY = 86_400
LOG = purchases()[0]


def problem_of(cutoffs, days=60, log=LOG, validation=None, task="regression", **more):
    def read(moments):
        targets = visits(log, moments, days)
        targets = targets if task == "regression" else targets.with_columns(pl.col("target") == 0)
        return read_sets(log, **flags(log, targets=targets, **more))

    return make_problem(read(cutoffs), None, task, 0, validation=validation and (read(validation), None))


@pytest.mark.parametrize("n_folds", [1, 3, 5])
@pytest.mark.parametrize("horizon", [None, "60 days"])
@pytest.mark.parametrize("cutoffs", [range(100, 500, 20), range(400, 440, 7), [300, 360], [360, 420, 480]])
def test_no_training_window_of_an_id_overlaps_a_scored_one(cutoffs, horizon, n_folds):
    problem = problem_of(cutoffs, horizon=horizon)
    sets = problem.training.source.sets
    splits = list(problem.splits(n_folds))
    for split in splits:
        train, scored = sets[split.train], sets[split.held_out]
        assert train.cutoffs.max() < scored.cutoffs.min()
        same_id = np.isin(train.ids, scored.ids)
        assert (train.cutoffs[same_id] + 60 * DAY <= scored.cutoffs.min()).all()
        assert horizon or not same_id.any()
    held_out = np.concatenate([split.held_out for split in splits])
    assert len(set(held_out)) == len(held_out) >= 100


def test_with_room_for_the_horizon_the_same_ids_are_scored():
    split = next(problem_of([360, 420, 480], horizon="60 days").splits(1))
    assert (len(split.train), len(split.held_out)) == (600, 300)


@pytest.mark.parametrize("task", ["regression", "classification"])
@pytest.mark.parametrize("cutoffs", [[360, 420, 480, 580], range(300, 596, 7), range(545, 596, 7), [480, 590]])
def test_unfinished_windows_are_left_out_or_refused(cutoffs, task):
    with pytest.raises(InputError, match="--horizon"):
        problem_of(cutoffs, task=task)
    if finished := [cutoff for cutoff in cutoffs if cutoff <= 540]:
        kept = problem_of(cutoffs, task=task, horizon="60 days").training.source.sets
        assert len(kept) == 300 * len(finished)


@pytest.mark.parametrize("seed", range(4))
def test_a_steady_decline_is_not_cut_short(seed):
    log = purchases(seed, mean=60)[0]
    fading = np.exp(-(log["day"] - at(0)).dt.total_days().to_numpy() / 250)
    log = log.filter(np.random.default_rng(seed).random(len(log)) < fading)
    assert not problem_of(range(240, 541, 60), log=log).findings


def test_a_log_that_ends_at_the_last_cutoff_keeps_its_targets():
    sets = read_sets(LOG.filter(pl.col("day") < at(480)), **flags(LOG, horizon="60 days"))
    assert len(make_problem(sets, None, "regression", 0).training.source.sets) == 900


def test_training_windows_do_not_reach_into_validation():
    problem = problem_of([300, 400, 470], validation=[480], horizon="60 days")
    assert len(problem.training.source.sets) == 600
    with pytest.raises(InputError, match="--horizon"):
        problem_of([300, 400, 470], validation=[480])
    assert len(problem_of([300, 360, 420], validation=[480]).training.source.sets) == 900


def jittered(rows, random):
    return rows + random.normal(0, 0.01, rows.shape)


def one_row_replaced(rows, random):
    return np.vstack([random.permutation(rows)[1:], random.normal(size=(1, 3))])


def same_mass(rows, random):
    return np.column_stack([random.normal(size=rows.shape), np.full(len(rows), 300 + 50 * rows[0, 0])])


@pytest.mark.parametrize(
    ("seen_again", "task"),
    [*product([jittered, one_row_replaced], ["regression", "classification"]), (same_mass, "classification")],
)
def test_near_copies_share_a_fold(seen_again, task):
    random = np.random.default_rng(0)
    things, y = random.normal(size=(100, 12, 3)), random.normal(size=100)
    sets = Sets.from_list([seen_again(rows, random) for rows in things for _ in range(3)])
    problem = make_problem(sets, np.repeat(y if task == "regression" else y > 0, 3), task, 0)
    folds = problem.folds(8).held_out_in.reshape(100, 3)
    assert (np.ptp(folds, axis=1) == 0).mean() >= 0.95
    assert len(set(problem.by_set.groups)) > 85


@pytest.mark.parametrize("width", [1, 2, 10])
def test_sets_that_are_merely_similar_stay_apart(width):
    random = np.random.default_rng(width)
    labels, age = random.integers(4, size=400), random.integers(200, 800, 400) / 10
    rows = random.normal(size=(4, 1, width))[labels] * 5 + random.normal(size=(400, 6, width))
    with_age = np.dstack([rows, np.tile(age[:, None, None], (1, 6, 1))])
    for cells, y in ((rows, labels), (with_age, age > 50)):
        assert len(set(make_problem(Sets.from_list(cells), y, "classification", 0).by_set.groups)) == 400


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("level", [0.1, -0.049855, 1e-200, 1e15 / 3])
def test_columns_that_vary_by_rounding_alone_make_no_near_copies(level):
    described = np.random.default_rng(0).normal(size=(160, 6))
    described[:, 1], described[:, 4] = level, described[:, 4] * 1e-200
    described[::2, 1] = np.nextafter(level, 1)
    assert not len(near_copies._close(described)[0])
    described[80:] = described[:80] * (1 + 1e-4 * (np.arange(6) != 1))
    first, second = near_copies._close(described)
    assert len(first) == 160 and (first % 80 == second % 80).all()
