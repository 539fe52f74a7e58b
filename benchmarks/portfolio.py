"""Chooses the default portfolio by leaving tasks out: `python benchmarks/portfolio.py [RESULTS] [--write]`.

It trains nothing. It blends again, with the real `Chooser`, what a run of suite.py kept beside RESULTS. For each task,
a portfolio is chosen on the other tasks' held-out losses within their training folds, and then scored on that task's
test sets. The geometric mean of those ratios estimates an unseen task. Losses choose, since on a hundred sets they
are far steadier than an AUC or an accuracy.

The choice is backward elimination: a learner is dropped while that costs nothing. The time that it frees is not spent
again, and a candidate that lost its screening comes back only if no other is left. Both understate a smaller portfolio.
"""

import argparse
import json
import pickle
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
from suite import error, geometric_mean, ratio

from setwise._search.blend import Chooser
from setwise._search.portfolio import BASELINES, PORTFOLIO, PORTFOLIO_FILE

LEAST_TASKS = 5


class Fit:
    """What one fit kept: its candidates' held-out outputs, and their predictions for the test sets."""

    def __init__(self, path):
        self.kept = pickle.loads(path.read_bytes())
        self.task = self.kept["task"]
        self._held_out_loss = cache(self._cross_fitted_loss)

    def held_out_loss(self, portfolio):
        return self._held_out_loss(*self._race(portfolio))

    def test_error(self, portfolio):
        chooser = self._chooser(*self._race(portfolio))
        choice, truth = chooser.choose(), self.kept["truth"]
        predicted = sum(share * self.kept["predicted"][name] for name, share in choice.shares.items())
        decided = chooser.task.decide(predicted, choice.factors["model"])
        return error(self.task["metric"], truth, chooser.task.columns(predicted, decided, tuple(truth.columns)))

    def _race(self, portfolio):
        """Return the last race that the portfolio has candidates in, and their names."""
        for race in ("final", "screening"):
            names = tuple(name for name in self.kept[race]["eligible"] if self.kept["learners"][name] in portfolio)
            if names:
                break
        return race, names

    def _chooser(self, race, names):
        kept = self.kept[race]
        outputs = {name: kept["outputs"][name] for name in ("constant", *names)}
        return Chooser(outputs, list(names), kept["truth"], kept["weights"])

    def _cross_fitted_loss(self, race, names):
        chooser = self._chooser(race, names)
        predicted, _ = chooser.cross_fitted(seed=0)[0]["model"]
        return np.average(chooser.task.losses(predicted, chooser.truth.y), weights=chooser.weights)


def held_out_change(fits, portfolio):
    """Return one task's held-out loss under a portfolio, over that under all learners."""
    now, before = (np.mean([fit.held_out_loss(each) for fit in fits]) for each in (portfolio, learners_of([fits])))
    return np.clip(now / before, 0.5, 2)


def cost(tasks, portfolio):
    return geometric_mean([held_out_change(fits, portfolio) for fits in tasks])


def learners_of(tasks):
    return {learner for fits in tasks for fit in fits for learner in fit.kept["learners"].values()}


def chosen_on(tasks, learners):
    """Drop learners one at a time, the most harmful first. One that few of these tasks tried cannot be judged."""
    tried = Counter(learner for fits in tasks for learner in learners_of([fits]))
    judged = {learner for learner, count in tried.items() if count >= LEAST_TASKS} - set(BASELINES)
    portfolio = set(learners)
    while droppable := sorted(portfolio & judged):
        costs = {learner: cost(tasks, portfolio - {learner}) for learner in droppable}
        cheapest = min(costs, key=costs.get)
        if costs[cheapest] > cost(tasks, portfolio):
            break
        portfolio.remove(cheapest)
    return portfolio


def test_ratio(fits, portfolio):
    return ratio(fits[0].task, np.mean([fit.test_error(portfolio) for fit in fits]))


def read_tasks(results):
    """Return each task's fits, having checked that blending them again gives the errors that the suite measured."""
    tasks, lines = {}, [json.loads(line) for line in results.read_text().splitlines()]
    if len({line["key"][-1] for line in lines}) > 1:
        raise SystemExit(f"{results} mixes runs with different flags. Give each its own --results.")
    for line in lines:
        if not line.get("kept"):
            print(f"A fit of {line['key'][0]} kept nothing, and is left out.")
            continue
        fit = Fit(results.parent / line["kept"])
        again = fit.test_error(learners_of([[fit]]))
        if not np.isclose(again, line["error"], rtol=0.01):
            print(f"A fit of {line['key'][0]} had the error {line['error']:.4g}, and blended again has {again:.4g}.")
        tasks.setdefault(line["key"][0], []).append(fit)
    return tasks


def print_learners(tasks, learners):
    print("| Learner | Tasks | Modelled seconds | Held-out loss without it | At worst |\n|---|--:|--:|--:|---|")
    for learner in sorted(learners - set(BASELINES)):
        changes = {name: held_out_change(fits, learners - {learner}) for name, fits in tasks.items()}
        tried = [fits for fits in tasks.values() if learner in learners_of([fits])]
        seconds = np.mean([np.mean([fit.kept["seconds"].get(learner, 0) for fit in fits]) for fits in tried])
        worst = max(changes, key=changes.get)
        cells = f"{len(tried)} | {seconds:.1f} | {geometric_mean(list(changes.values())):.3f}"
        print(f"| `{learner}` | {cells} | {changes[worst]:.2f} on `{worst}` |", flush=True)


def print_left_out(tasks, learners):
    print("\n| Task left out | The others drop | Ratio | With every learner |\n|---|---|--:|--:|")
    ratios = []
    for name, fits in tasks.items():
        portfolio = chosen_on([each for other, each in tasks.items() if other != name], learners)
        ratios.append([test_ratio(fits, portfolio), test_ratio(fits, learners)])
        dropped = ", ".join(sorted(learners - portfolio))
        print(f"| `{name}` | {dropped} | {ratios[-1][0]:.2f} | {ratios[-1][1]:.2f} |", flush=True)
    left_out, every = map(geometric_mean, np.transpose(ratios))
    print(f"\nGeometric mean ratio over {len(tasks)} tasks, each left out: {left_out:.3f}; every learner: {every:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("results", type=Path, nargs="?", default=Path("build/suite.jsonl"))
    parser.add_argument("--write", action="store_true", help="make the portfolio chosen on all tasks the default")
    arguments = parser.parse_args()
    tasks = read_tasks(arguments.results)
    learners = learners_of(tasks.values())
    print_learners(tasks, learners)
    print_left_out(tasks, learners)
    dropped = learners - chosen_on(list(tasks.values()), learners)
    print("All tasks together drop:", ", ".join(sorted(dropped)) or "none")
    if arguments.write:
        PORTFOLIO_FILE.write_text(json.dumps([name for name in PORTFOLIO if name not in dropped], indent=2) + "\n")


if __name__ == "__main__":
    main()
