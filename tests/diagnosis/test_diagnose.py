import shlex
from dataclasses import replace

import numpy as np
import pytest
from estimators.toy_works import wait_until
from problems import mixed_frame, mixed_sets, truth_of

from setwise import diagnose
from setwise._diagnosis import scorer
from setwise._diagnosis.evidence import Trial, gain, judge, least_enough
from setwise._diagnosis.narrowing import narrow_start
from setwise._learners.networks.batches import take
from setwise._learners.networks.member import Network
from setwise._learners.networks.module import Inputs, TableNetwork
from setwise._learners.registry import LEARNERS
from setwise._search.pool import local, pool
from setwise._training.options import Options
from setwise._training.setup import make_problem
from setwise.datasets import planted
from setwise.errors import InputError


def trial(losses, groups=None, overlap=0.0):
    """Squared errors after steps 1, 2, ..., on sets dealt into five folds."""
    losses = np.atleast_2d(losses)
    count = losses.shape[1]
    truth = truth_of(np.zeros((count, 1)), groups=groups)
    return Trial(losses, tuple(range(1, len(losses) + 1)), truth, truth.groups % 5, overlap)


@pytest.mark.parametrize("copies", [1, 6])
def test_the_interval_covers_a_known_gain_at_its_rate(copies):
    random, covered = np.random.default_rng(0), []
    groups = np.repeat(np.arange(150), copies)
    for _ in range(150):
        plain, rich = (trial((scale * random.normal(size=150))[groups] ** 2, groups) for scale in (1, 0.8))
        effect = gain(plain, rich)
        covered.append(effect.low < 0.2 < effect.high)
    assert 0.92 <= np.mean(covered) < 1


def test_overlap_and_scatter_between_rounds_widen_the_interval():
    a, b = np.random.default_rng(0).normal(size=(2, 1000)) ** 2

    def reach(*trials):
        effect = gain(*trials)
        return np.log((1 - effect.low) / (1 - effect.high))

    assert reach(trial(a, overlap=1.25), trial(b)) == pytest.approx(1.5 * reach(trial(a), trial(b)))
    assert reach(trial(a), trial(b * (1 + 3 * (np.arange(1000) % 5 == 0)))) > 2 * reach(trial(a), trial(b))


@pytest.mark.parametrize(
    ("plain", "rich", "count", "expected"),
    [
        ([1, 1], [0.8, 0.8], 4000, ("yes", None)),
        ([1, 1], [1, 1], 4000, ("no", None)),
        ([1, 1], [1.3, 1.3], 4000, ("no", None)),
        ([1, 1], [0.97, 0.97], 30, ("inconclusive", "too few sets")),
        ([2, 1], [0.8, 0.8], 4000, ("inconclusive", "training not converged")),
        ([1, 1], [3, 1.3], 4000, ("inconclusive", "training not converged")),
    ],
)
def test_verdicts(plain, rich, count, expected):
    random = np.random.default_rng(0)
    shared = random.normal(size=count)
    trials = [trial(np.outer(scales, shared + 0.4 * random.normal(size=count)) ** 2) for scales in (plain, rich)]
    assert judge(*trials, 0.05)[:2] == expected


@pytest.mark.parametrize(
    ("scales", "unlucky", "count", "expected"),
    [
        ([2, 1.5, 1, 1, 1], None, 4000, ("2", None)),
        ([3, 2, 1.5, 1.2, 1], None, 4000, ("4", None)),
        ([2, 1, 1, 1, 1], 1, 4000, ("2", None)),  # One unlucky round leaves the second in doubt, but not the third.
        ([2, 1.5, 1.2, 1, 1], 3, 4000, ("3", "too few sets")),  # The last has no rival, so it cannot stand in.
        ([0.95, 1, 1, 1, 1], None, 10, ("0", "too few sets")),  # Being the best by luck shows nothing.
    ],
)
def test_the_least_that_is_enough(scales, unlucky, count, expected):
    random = np.random.default_rng(0)
    errors = np.array(scales)[:, None] * (random.normal(size=count) + random.normal(size=(5, count)))
    if unlucky:
        errors[unlucky, ::5] *= 2
    assert least_enough({str(k): trial(row**2) for k, row in enumerate(errors)}, 0.05)[:2] == expected


@pytest.fixture
def brief(monkeypatch):
    """Two rounds of short runs."""
    monkeypatch.setattr(scorer, "_FOLDS", 2)
    monkeypatch.setattr(scorer, "_LEAST_STEPS", 40)
    monkeypatch.setattr(scorer, "_EPOCHS", 6)


def test_pairs_are_found_on_a_pair_target(brief):
    found = diagnose(planted("pair_potential", 1200, sizes=(4, 8)), questions=["pairs"], verbose=False)
    assert (found.pairs.verdict, found.options, found.width.reason) == ("yes", {"model": "pairwise"}, "not asked")


def test_a_sum_is_recognised(brief):
    finding = diagnose(planted("sum", 1000, noise=0.5), questions=["size_transfer"], verbose=False).size_transfer
    assert finding.follows == "sum" and "--pooling sum" in finding.explanation


@pytest.mark.parametrize("sign", [1, -1])
def test_a_narrow_network_starts_from_the_one_feature_that_a_wide_one_uses(sign):
    """The wide network is relu(max of sign * first column), among many features that nothing reads."""
    sets = planted("max", 200)
    split = next(make_problem(sets, sets.target, "regression", 0).splits(2))
    inputs = Inputs.of(take(split.problem.training.source, split.train), "cpu")
    shape = replace(LEARNERS["deepsets"].settings(split.problem, Options(), 100).shape, hidden=(64,))
    state = {name: tensor.numpy() for name, tensor in TableNetwork(shape).float().state_dict().items()}
    state["elements.0.weight"][7], state["elements.0.bias"][7] = sign * np.eye(shape.n_features)[0], 10
    state["skip.weight"][0, 2 * 64 + 7] = sign
    start = narrow_start(Network(shape, state, *np.zeros((3, 1))), split, 1)
    features = inputs.batch.values
    for layer in range(2):
        features = features.relu() if layer else features
        features = features @ start[f"elements.{layer}.weight"].T + start[f"elements.{layer}.bias"]
    assert np.corrcoef(features[:, 0], sign * inputs.batch.values[:, 0])[0, 1] > 0.999


def test_widths_on_every_kind_of_column(brief):
    finding = diagnose(mixed_sets(frame=mixed_frame(200)), questions="width", verbose=False).width
    assert finding.errors["1"] < 0.5 * np.log(2)


def test_the_command_claims_nothing_about_noise_and_ends_with_a_fit_that_runs(brief, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("example", "noise", "-o", "my data.csv", "--sets", 80)
    result = cli("diagnose", "my data.csv", "--target", "target", "--decimal-point", "--report", "page.html", "--json")
    assert result.status == 0 and "Diagnosing" in result.err
    assert {result.json[key]["verdict"] for key in ("pairs", "feature_learning", "size_transfer")} == {"inconclusive"}
    assert result.json["width"]["reason"] == "no network beats a constant"
    page = (tmp_path / "page.html").read_text()
    assert page.count("<img") == 4 and "not theorems" in page
    assert cli(*shlex.split(result.json["command"])[1:], "--epochs", 1, "--members", 1).status == 0


@pytest.mark.parametrize("question", ["pairs", "feature_learning", "size_transfer"])
def test_networks_that_learn_nothing_rule_nothing_out(question, monkeypatch):
    for method in ("network", "random_features", "baseline"):
        monkeypatch.setattr(scorer.FoldScorer, method, lambda *_: trial(np.arange(1.0, 201)))
    finding = getattr(diagnose(planted("closest_pair", 200), questions=question, verbose=False), question)
    assert finding.headline == "inconclusive (no network beats a constant)" and finding.effect.high < 0.05


def test_what_cannot_be_known_is_inconclusive_with_its_reason(cli, tmp_path):
    sets = planted("mean", 200, sizes=(5, 5))
    assert diagnose(sets, questions="size_transfer", verbose=False).size_transfer.reason == "all of one size"
    few = diagnose(replace(sets, groups=np.arange(200) % 10), verbose=False)
    assert {finding.reason for finding in few.findings.values()} == {"too few sets"}
    cli("example", "mean", "-o", tmp_path / "data.csv", "--sets", 200)
    stopped = cli("diagnose", tmp_path / "data.csv", "--time-limit", 0)
    assert (stopped.status, stopped.out.count("inconclusive (out of time)")) == (3, 4)
    assert stopped.out.splitlines()[-1].startswith("  setwise fit")
    with pytest.raises(InputError, match="For 5%, give 0.05"):
        diagnose(sets, min_gain=5)


def test_workers_give_the_findings_of_one_thread(brief, monkeypatch):
    """The second run leaves every fit to a worker."""
    sets, asked = planted("sum", 80, sizes=(2, 4)), {"questions": ["width", "feature_learning"], "verbose": False}
    monkeypatch.setattr(scorer, "_LEAST_STEPS", 4)
    monkeypatch.setattr(scorer, "_EPOCHS", 1)
    alone, real_next, real_run, there = diagnose(sets, threads=1, **asked), pool.Pool._next, pool.Pool._there, []

    def next_work(self, wave):
        wait_until(lambda: not (wave.waiting or wave.running) or wave.failed)
        assert not wave.failed
        return real_next(self, wave)

    for name, value in {"LEAST_SECONDS": 0, "available_threads": lambda: 2}.items():
        monkeypatch.setattr(pool, name, value)
    monkeypatch.setattr(local, "affordable_workers", lambda: 1)
    monkeypatch.setattr(pool.Pool, "_next", next_work)
    monkeypatch.setattr(pool.Pool, "_there", lambda *arguments: there.append(1) or real_run(*arguments))
    shared = diagnose(sets, threads=2, **asked)
    assert len(there) >= 2 * (6 + 7)
    assert (shared.width.errors, shared.feature_learning.errors) == (alone.width.errors, alone.feature_learning.errors)
