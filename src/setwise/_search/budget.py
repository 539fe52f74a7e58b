"""Divides a budget, which is what the user waits, between fixed costs, the search, and learning from every set.

All times are modelled. A budget is in seconds on two cores, and work in seconds on one.
"""

from dataclasses import replace

import numpy as np

from setwise._columns.preprocessing import tables_of
from setwise._learners.statistics import n_statistics, statistics_seconds
from setwise._schema.findings import Finding
from setwise._search.portfolio import DEFAULT_BUDGET
from setwise._sets import schema_of
from setwise._sources.limits import memory_limit
from setwise._training.options import Options
from setwise._training.problem import Problem

# The work that two cores do in a second. Busy cores slow each other, and the last job of a wave runs alone.
_CORES = 1.15
_DEFAULT_WORK = 2 * DEFAULT_BUDGET
# Seconds to start, to score and to save, whatever the data.
_STARTING = 5.0
# Seconds to find the vocabulary and the topics of a table's text.
_TEXT = 3.0
# Seconds to read and audit a cell of a table, a cell of an embedding, and a summary of a database with its rivals.
_A_CELL, _A_PLAIN_CELL, _A_SUMMARY = 2.5e-7, 5e-9, 9e-7
_A_SET = 1e-5
# Seconds for one statistic of one set in a final fit: binning, and a few hundred trees.
_A_STATISTIC = 1e-7
# The final fits may take this share of what fixed costs leave, and their statistics this share of the memory.
_FINAL_SHARE, _MEMORY_SHARE = 0.5, 0.3
# However little is left, the search plans for this share of the budget.
_LEAST_SHARE = 0.3


def within_budget(problem: Problem, options: Options) -> Problem:
    """Return the problem with the sets beyond its sample that budget and memory allow, the latest first."""
    findings = []
    if options.budget and (least := _least_seconds(problem)) > options.budget:
        findings.append(Finding("budget_too_small", figures={"budget": options.budget, "least": np.ceil(least)}))
    n_sets = len(problem.training.source.sets)
    others = np.random.default_rng(problem.seed).permutation(np.delete(np.arange(n_sets), problem.sample))
    if not len(others) or problem.per_element:
        return replace(problem, findings=(*problem.findings, *findings))
    if problem.timeline is not None:
        others = others[np.argsort(-problem.timeline.times[others], kind="stable")]
    count, cause = int(_MEMORY_SHARE * memory_limit() / (4 * n_statistics(problem))), "memory"
    if options.budget:
        affordable = int(
            len(others) * _FINAL_SHARE * _work_left(problem, options.budget) / _final_work(problem, others)
        )
        count, cause = min((count, cause), (affordable, "budget"))
    if count < len(others):
        figures = {"cause": cause, "count": len(problem.sample) + count, "total": n_sets}
        figures["recent"] = ", preferring the latest" if problem.timeline else ""
        findings.append(Finding("sampled", figures=figures))
    return replace(problem, beyond_sample=np.sort(others[:count]), findings=(*problem.findings, *findings))


def search_seconds(problem: Problem, options: Options) -> float:
    """Return the work that a plan may spend. The default grows with the data, as the rest then comes on top."""
    if options.budget is None:
        return _DEFAULT_WORK
    return _work_left(problem, options.budget) - _final_work(problem, problem.beyond_sample)


def _work_left(problem: Problem, budget: float) -> float:
    return _CORES * max(budget - _fixed_seconds(problem), _LEAST_SHARE * budget)


def _fixed_seconds(problem: Problem) -> float:
    """Return the seconds before and after the search, in which one core works."""
    total = _STARTING
    for part in filter(None, (problem.training, problem.validation)):
        sets = part.source.sets
        total += _A_SET * len(sets)
        if schema_of(sets).nesting:
            total += _A_SUMMARY * len(sets) * len(sets.columns)
        for name, table in tables_of(sets).items():
            rate = _A_PLAIN_CELL if problem.preprocessing.tables[name].is_embedding else _A_CELL
            total += rate * min(len(table._stored), table.offsets[-1]) * len(table.columns)
            total += _TEXT * any(column.kind == "text" for column in table.columns)
    return total


def _least_seconds(problem: Problem) -> float:
    """Return the seconds of a fit that only trains its baselines."""
    return _fixed_seconds(problem) + _final_work(problem, problem.sample) / _CORES


def _final_work(problem: Problem, chosen: np.ndarray) -> float:
    trees = problem.task.loss.n_free(problem.task.n_outputs)
    return statistics_seconds(problem, chosen) + _A_STATISTIC * len(chosen) * n_statistics(problem) * trees**0.5
