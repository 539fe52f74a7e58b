"""The scores and the curves, against scikit-survival's values and plain slow twins."""

import numpy as np
import pytest
import torch
from scipy.optimize import minimize

from setwise._tasks.survival import scores
from setwise._tasks.survival.hazards import Cohort
from setwise._tasks.survival.task import Hazard, Survival
from setwise._tasks.task import WeightedTargets

AT = np.array([0.2, 0.5, 0.9, 1.3])


def cohort(n=200, seed=0, grain=None):
    """Return durations, events and risks. Times are rounded up to a ``grain``, if one is given."""
    random = np.random.default_rng(seed)
    risk = random.normal(size=n).round(1)
    ends, stops = random.exponential(np.exp(-risk)), random.exponential(1.5, n)
    if grain:
        ends, stops = np.ceil(ends / grain) * grain, np.ceil(stops / grain) * grain
    return np.minimum(ends, stops), ends <= stops, risk


def even(n):
    return np.full((1, n), 1 / n)


def curves(risk):
    return np.exp(-np.exp(risk)[:, None] * AT)


def test_scores_equal_those_of_scikit_survival():
    """The values are those of release 0.28, given the same sets as its training and its test sets."""
    time, event, risk = cohort()
    assert scores.harrell(time, event, risk, even(200)) == pytest.approx(0.711111997)
    assert scores.uno(time, event, risk, even(200), 1.3) == pytest.approx(0.713032033)
    assert scores.integrated_brier(time, event, curves(risk), even(200), AT) == pytest.approx(0.177060688)
    assert scores.harrell(*cohort(grain=0.25), even(200)) == pytest.approx(0.742344635)


@pytest.mark.parametrize("seed", range(3))
def test_a_weight_is_the_set_repeated(seed):
    time, event, risk = cohort(60, seed, grain=0.25)
    counts = np.random.default_rng(seed).integers(0, 4, (3, 60))

    def every(time, event, risk, shares):
        brier = scores.integrated_brier(time, event, curves(risk)[:, :2], shares, AT[:2])
        return np.array([scores.harrell(time, event, risk, shares), scores.uno(time, event, risk, shares, 1), brier])

    weighted = every(time, event, risk, counts / counts.sum(1, keepdims=True))
    for draw, count in enumerate(counts):
        repeated = every(time.repeat(count), event.repeat(count), risk.repeat(count), even(count.sum()))
        np.testing.assert_allclose(weighted[:, draw], repeated[:, 0])


def test_censoring_at_tied_times_leaves_the_brier_score_unbiased():
    time, event, risk = cohort(40_000, grain=0.5)
    at = np.array([1.0])
    truth = np.exp(-np.exp(risk))[:, None]
    got = scores.integrated_brier(time, event, truth, even(len(time)), at)
    assert got == pytest.approx((truth * (1 - truth)).mean(), abs=0.003)


@pytest.mark.parametrize("name", Survival.metrics)
def test_standard_errors_match_the_spread_between_samples(name):
    task = Survival.of(np.column_stack(cohort(2000)[:2]), None)
    factors = np.append(1, task.knots)
    found = []
    for seed in range(60):
        time, event, risk = cohort(150, seed)
        truth = WeightedTargets(task, task.encode(np.column_stack([time, event])), np.ones(150), np.arange(150))
        values = truth.measure(name, risk[:, None], task.decide(risk[:, None], factors), truth.draws(30))
        found.append([values[0], values[1:].std()])
    values, errors = np.transpose(found)
    assert errors.mean() == pytest.approx(values.std(), rel=0.25)


def test_equal_risks_give_the_published_kaplan_meier_curve():
    """The treated arm of Freireich's trial of 6-mercaptopurine, in weeks."""
    ended, censored = [6, 6, 6, 7, 10, 13, 16, 22, 23], [6, 9, 10, 11, 17, 19, 20, 25, 32, 32, 34, 35]
    y = np.column_stack([ended + censored, [1] * 9 + [0] * 12]) * 1.0
    task, patients = Survival.of(y, None), Cohort.of(y, np.ones(21))
    published = [0.857, 0.807, 0.753, 0.690, 0.627, 0.538, 0.448]
    np.testing.assert_allclose(np.exp(-task.hazards), published, atol=6e-4)
    survival, error = patients.kaplan_meier()
    np.testing.assert_allclose([survival[-1], error[-1]], [0.448, 0.135], atol=6e-4)
    assert task.decide(np.zeros((1, 1)), task.constant_factors(None))[0, 1] == 23
    assert task.as_numbers(task.encode(y)).sum() == pytest.approx(0, abs=1e-9)


def test_heavy_ties_do_not_shrink_the_slope():
    time, event, risk = cohort(5000, grain=1.0)
    assert Cohort.of(np.column_stack([time, event]), np.ones(5000)).slope(risk / 2) == pytest.approx(2, abs=0.1)


def test_newton_steps_reach_the_maximum_of_the_partial_likelihood():
    time, event, risk = cohort(300)
    x, y = np.column_stack([risk, risk**2, np.ones(300)]), np.column_stack([time, event])

    def partial(weight):
        fitted = x[:, :2] @ weight
        return (np.log((time >= time[event, None]) @ np.exp(fitted)) - fitted[event]).sum()

    weight = np.zeros((3, 1))
    for _ in range(25):
        wanted, weights = Hazard().linearised(x @ weight, y, np.ones(300))
        weight = np.linalg.solve(x.T * weights @ x, x.T * weights @ wanted)
    np.testing.assert_allclose(weight[:2, 0], minimize(partial, np.zeros(2)).x, atol=0.02)


def test_the_derivatives_of_the_loss():
    time, event, risk = cohort(20)
    y = Survival.of(pairs := np.column_stack([time, event]), None).encode(pairs)
    fitted = torch.tensor(risk[:, None], requires_grad=True)
    (slopes,) = torch.autograd.grad(Hazard().on_tensors(fitted, torch.tensor(y)).sum(), fitted, create_graph=True)
    np.testing.assert_allclose(Hazard().slopes(risk[:, None], y), slopes.detach())
    np.testing.assert_allclose(Hazard().curvatures(risk[:, None], y), torch.autograd.grad(slopes.sum(), fitted)[0])
