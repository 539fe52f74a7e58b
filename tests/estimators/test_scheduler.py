"""The plan and the scheduler, on learners whose skill and cost are set by the test."""

from dataclasses import dataclass

import numpy as np
import pytest

from setwise import SetRegressor, Sets
from setwise._learners.learner import Learner, Member, Trained
from setwise._learners.registry import LEARNERS
from setwise._records import record
from setwise._search.portfolio import FIXED, NETWORKS
from setwise.errors import SetwiseWarning


@record("blurred", "noise phase")
@dataclass(frozen=True, eq=False)
class Blurred(Member):
    """The set's one value, which is the target, plus a wobble."""

    noise: float
    phase: float

    def outputs(self, view):
        values = view.main.cells.values
        return values + self.noise * np.sin(1000 * self.phase * values)


@dataclass
class Scripted(Learner):
    """Its wobble shrinks with its steps, each of which is modelled as a second."""

    noise: float
    steps: int
    phase: float
    log: list
    shortens: bool = False

    def settings(self, problem, options, n_train):
        return self.steps

    def seconds(self, settings, problem, n_train):
        return settings

    def shortened(self, settings, factor, n_train):
        return max(int(settings * factor), 1) if self.shortens else settings

    def fit(self, settings, split, run):
        self.log.append((self.phase, settings))
        run.control.interrupted |= len(self.log) == self.log[0]
        member = Blurred(self.noise * (self.steps / settings) ** 0.5, self.phase)
        return Trained((member,), split.scored.rows(member.outputs, split.held_out)[None])


@pytest.fixture
def fit(monkeypatch):
    values = np.random.default_rng(0).normal(size=(400, 1, 1))
    # What is scheduled here must not follow the benchmarks, which set these two.
    monkeypatch.setattr("setwise._search.plan.PORTFOLIO", (*FIXED, *NETWORKS))
    monkeypatch.setattr("setwise._search.budget._CORES", 1.5)

    def run(scripts, stop_after=None, checkpoint=None, **options):
        log = [None if stop_after is None else stop_after + 1]
        for place, name in enumerate((*FIXED, *NETWORKS), 1):
            noise, steps = scripts.get(name, (1.0, 1))
            monkeypatch.setitem(LEARNERS, name, Scripted(noise, steps, place, log, name in NETWORKS))
        estimator = SetRegressor(keep="0", threads=1, verbose=False, **options).fit(
            Sets.from_list(values), values.ravel(), checkpoint=checkpoint
        )
        jobs = {
            name: [steps for phase, steps in log[1:] if phase == k] for k, name in enumerate((*FIXED, *NETWORKS), 1)
        }
        return estimator.summary_, jobs

    return run


pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")


def test_clear_losers_are_dropped_after_screening_and_still_shown(fit):
    summary, jobs = fit({"kernel": (0.05, 1), "forest": (0.05, 1)})
    assert set(summary.blend) == {"kernel", "forest"} and summary.n_sets == 400
    assert [len(jobs[name]) for name in ("kernel", "forest", "trees", "tokens", "deepsets")] == [8, 8, 8, 2, 2]
    assert summary.scores["tokens"]["rmse"].value == pytest.approx(0.5**0.5, abs=0.1) and "tokens" in summary.method


@pytest.mark.parametrize("budget", [15, 40, 200])
def test_the_modelled_work_keeps_to_the_budget_and_goes_to_the_winner(budget, fit, monkeypatch):
    monkeypatch.setattr("setwise._search.budget._fixed_seconds", lambda problem: 0)  # The search gets all of it.
    summary, jobs = fit({"deepsets": (0.5, 100), "pairwise": (0.01, 100), "peaks": (0.5, 100)}, budget=budget)
    assert 0.6 * 2 * budget < sum(map(sum, jobs.values())) <= 2 * budget
    assert summary.model == "pairwise" and sum(jobs["pairwise"]) > 2 * sum(jobs["deepsets"])
    assert jobs["pairwise"][-1] >= 1.6 * jobs["pairwise"][0]


def test_a_learner_that_the_budget_has_no_room_for_is_left_out(fit):
    assert fit({"kernel": (0.01, 50)}, budget=20)[1]["kernel"] == []
    assert fit({"kernel": (0.01, 50)}, budget=400)[0].model == "kernel"


def test_members_is_the_number_of_folds_for_each_kept_learner(fit):
    _, jobs = fit({"kernel": (0.05, 1), "deepsets": (0.05, 2)}, members=5)
    assert [len(jobs[name]) for name in ("kernel", "deepsets", "tokens")] == [5, 5, 2]


def test_one_named_learner_stops_once_enough_sets_are_held_out_unless_more_is_asked_for(fit, monkeypatch):
    monkeypatch.setattr("setwise._search.plan.ENOUGH_HELD_OUT", 140)
    summary, jobs = fit({}, model="trees")
    assert len(jobs["trees"]) == 3 and summary.n_sets == 150
    for options, folds in ({"model": "trees", "budget": 90}, 8), ({"model": "trees", "members": 5}, 5), ({}, 8):
        assert len(fit({}, **options)[1]["trees"]) == folds


@pytest.mark.parametrize("stop_after", [1, 6, 15, 17])
def test_every_prefix_is_a_model_and_resumes_to_the_same_one(stop_after, fit, tmp_path):
    scripts, path = {"pairwise": (0.01, 100), "linear": (0.3, 1)}, tmp_path / "checkpoint"
    whole, all_jobs = fit(scripts, budget=40)
    with pytest.warns(SetwiseWarning, match="best model so far"):
        stopped, first = fit(scripts, stop_after, path, budget=40)
    assert not stopped.complete and stopped.scores["model"]["rmse"].value < 0.25
    resumed, rest = fit(scripts, None, path, budget=40)
    assert resumed == whole and {name: first[name] + rest[name] for name in first} == all_jobs


def test_a_short_budget_tries_the_leading_learner_before_it_adds_folds(fit):
    summary, jobs = fit({"matern": (0.01, 2.5), "kernel": (0.01, 2.5)}, budget=15)
    assert summary.model == "matern" and jobs["kernel"] == []
