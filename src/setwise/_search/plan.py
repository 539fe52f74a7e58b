"""The plan of a fit: which candidates it tries, with which settings, on how many folds.

Budgets are counted in modelled seconds, so the same data gives the same plan on any machine.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from setwise._learners.registry import LEARNERS
from setwise._learners.variants import variants_for
from setwise._records import record
from setwise._schema.findings import Findings
from setwise._search.budget import search_seconds
from setwise._search.portfolio import BASELINES, DEFAULT_BUDGET, FIXED, FOR_DATABASES, NETWORKS, PORTFOLIO
from setwise._sets import schema_of
from setwise._training.options import Options
from setwise._training.problem import Problem
from setwise.errors import check_word

# The part of the budget that goes into screening, where there are several networks to choose between.
_SCREENING = 0.45
SCREENED_FOLDS = 2
# The part of that which other learners must leave to the networks. Of bulky sets, those see little but the means.
_FOR_NETWORKS, _FOR_NETWORKS_IF_BULKY = 0.3, 0.7
# A leading learner that the screening has no room for may take this part of all that is unspent.
_FOR_A_LEADER = 0.5
# With nothing to blend, this many held-out sets are enough to choose a stage and to give a score.
ENOUGH_HELD_OUT = 5000
# With this many sets, two periods hold enough of them.
_MANY_SETS = 30_000


@record("candidate", "name learner settings eligible wanted")
@dataclass(frozen=True)
class Candidate:
    """A learner with its settings. Only an ``eligible`` one may enter the model; the others are for comparison.

    ``wanted`` holds the settings that it would like, if the plan has shortened them.
    """

    name: str
    learner: str
    settings: Any
    eligible: bool
    wanted: Any = None

    def seconds(self, problem: Problem, n_train: float) -> float:
        return LEARNERS[self.learner].seconds(self.settings, problem, n_train)

    def expected_seconds(self, problem: Problem, n_train: float) -> float:
        return self.seconds(problem, n_train) * LEARNERS[self.learner].expected_effort(self.settings)

    def setup_seconds(self, problem: Problem) -> float:
        return LEARNERS[self.learner].setup_seconds(self.settings, problem)

    def stopped_at(self, stage: int) -> "Candidate":
        return replace(self, settings=LEARNERS[self.learner].stopped_at(self.settings, stage))

    def within(self, seconds: float, problem: Problem, n_train: float) -> "Candidate":
        """Return it as long as it would like to be, or else shortened towards this many seconds a fold."""
        full = replace(self, settings=self.wanted or self.settings, wanted=None)
        factor = min(max(seconds, 0) / (full.expected_seconds(problem, n_train) + 1e-9), 1)
        settings = LEARNERS[self.learner].shortened(full.settings, factor, n_train) if factor < 1 else full.settings
        return full if settings == full.settings else replace(full, settings=settings, wanted=full.settings)


@record("plan", "n_folds n_rounds candidates seconds")
@dataclass(frozen=True)
class Plan:
    """A round trains candidates with another of the ``n_folds`` folds held out.

    With ``seconds``, the modelled time on one core, the scheduler may run fewer rounds than ``n_rounds``.
    """

    n_folds: int
    n_rounds: int
    candidates: tuple[Candidate, ...]
    seconds: float | None = None


def check_options(options: Options, device: str = "cpu") -> None:
    check_word(
        "model", options.model, ("auto", *(name for name in LEARNERS if name not in ("constant", "repeat", "integer")))
    )
    if (options := options.resolved()).model != "auto":
        LEARNERS[options.model].check(options)
    if options.model in FIXED and str(device) != "cpu":
        Findings().add("option_does_not_apply", option="--device", what=f"{options.model}, which is no network")


def training_size(problem: Problem, n_folds: int) -> float:
    return len(problem.training.source.sets) * (1 - 1 / n_folds if problem.validation is None else 1)


def make_plan(problem: Problem, options: Options) -> Plan:
    """Admit the portfolio's learners in order while the budget lasts, and share what they leave among the networks."""
    options = options.resolved()
    n_folds, total = n_folds_of(problem, options), search_seconds(problem, options)
    n_train, asked = training_size(problem, n_folds), options.model != "auto" or options.wants_network
    members = options.members or (1 if options.bits or options.sparsity else None)
    n_rounds = min(members or (5 if problem.validation else 10), n_folds)
    if options.model in FIXED and not (members or options.budget or problem.validation) and problem.timeline is None:
        enough = np.ceil(ENOUGH_HELD_OUT * n_folds / len(problem.training.source.sets))
        n_rounds = int(min(max(enough, SCREENED_FOLDS), n_rounds))
    if len(problem.beyond_sample) and options.model in FIXED and LEARNERS[options.model].takes_all and not members:
        n_rounds = min(n_rounds, SCREENED_FOLDS)  # The final fit replaces the folds' members.
    names = [options.model] if options.model != "auto" else [n for n in PORTFOLIO if LEARNERS[n].suits(problem)]
    names = [name for name in names if name in NETWORKS][:1] if options.model == "auto" and asked else names
    is_database = schema_of(problem.training.source.sets).nesting is not None
    if is_database and not asked and (options.budget or 0) <= DEFAULT_BUDGET:
        names = [name for name in names if name in FOR_DATABASES or (options.epochs and name in NETWORKS)]
    names = [name for name in names if asked or LEARNERS[name].is_affordable(problem, options, n_train, total)]
    every = {
        name: Candidate(name, name, LEARNERS[name].settings(problem, options, n_train), name in names)
        for name in dict.fromkeys([*(name for name in BASELINES if LEARNERS[name].suits(problem)), *names])
    }
    if not asked:
        every = _with_variants(every, problem, FOR_DATABASES if is_database else ())
    if options.bits or options.sparsity:
        plain = LEARNERS[names[0]].settings(problem, replace(options, bits=None, sparsity=0.0), n_train)
        every["float"] = Candidate("float", names[0], plain, False)

    claims = {name: NETWORKS.get(name, 1.0) for name in every if every[name].learner not in (*BASELINES, *FIXED)}
    folds = n_rounds if members else min(SCREENED_FOLDS, n_rounds)
    unspent = total / (1 + 0.5 * (problem.timeline is not None))
    left = unspent * (_SCREENING if len(claims) > 1 and not (asked or members) else 1)
    leading = set() if is_database else _leading(names)
    for_networks = _FOR_NETWORKS_IF_BULKY if problem.training.source.is_bulky else _FOR_NETWORKS
    admitted, reserve = {}, for_networks * left * bool(claims)
    for name, candidate in every.items():
        left_here = left - candidate.setup_seconds(problem)
        if name in claims:
            share = claims.pop(name) / (NETWORKS.get(name, 1.0) + sum(claims.values()))
            candidate = candidate if options.epochs else candidate.within(share * left_here / folds, problem, n_train)
        else:
            candidate = candidate.within((0.7 if options.model == name else 0.25) * left_here / folds, problem, n_train)
        cost = folds * candidate.expected_seconds(problem, n_train)
        in_all = cost + candidate.setup_seconds(problem)
        has_room = cost <= 1.2 * (left_here - reserve * (candidate.learner in FIXED))
        has_room |= name in leading and in_all <= _FOR_A_LEADER * unspent
        if name in BASELINES or asked or options.epochs or has_room:
            admitted[name], left, unspent = candidate, left_here - cost, unspent - in_all
    return Plan(n_folds, n_rounds, tuple(admitted.values()), None if members else total)


def _leading(names: list[str]) -> set[str]:
    """Return the first network and the first other learner. To try these gains more than further folds would."""
    networks = [name for name in names if name in NETWORKS]
    others = [name for name in names if name not in (*NETWORKS, *BASELINES)]
    return {*networks[:1], *others[:1]}


def _with_variants(candidates: dict[str, Candidate], problem: Problem, first: tuple[str, ...]) -> dict[str, Candidate]:
    """Return the baselines, the candidates that are to come ``first``, the variants of trees, and then the others."""
    trees = candidates["trees"]
    variants = {
        name: replace(trees, name=name, settings=trees.settings | {"variant": name}) for name in variants_for(problem)
    }
    every = variants | candidates
    return {name: every[name] for name in (*BASELINES, *first) if name in every} | every


def n_folds_of(problem: Problem, options: Options) -> int:
    sizes = problem.training.source.sizes
    if problem.timeline is not None:
        is_large = len(sizes) >= _MANY_SETS and not problem.timeline.is_parted
        return problem.timeline.folds(options.members or (SCREENED_FOLDS if is_large else 3)).n_forward
    n_groups = len(np.unique(problem.by_set.groups)) if problem.validation is None else np.inf
    n_folds = 6 if len(sizes) < 300 else max(8, len(sizes) // 5_000, min(sizes.sum() // 500_000, len(sizes) // 200))
    return int(min(max(n_folds, options.members or 0), n_groups))
