"""The search for a target that grows with a crystal's cell: learners see it for one atom, and scores are of totals."""

from dataclasses import replace

from setwise._learners.learner import Trained
from setwise._search.blend import Chooser
from setwise._search.extensive import multiples
from setwise._search.search import Search
from setwise._training.problem import Problem


def in_totals(found: Search, problem: Problem) -> Search:
    """Return what was found for one atom, with the targets and held-out outputs of the whole ``problem``."""
    if found.problem is problem:
        return found
    splits = list(problem.splits(found.n_folds))
    factors = multiples(splits[0].scored)

    def scaled(results: list[Trained]) -> list[Trained]:
        pairs = zip(results, splits, strict=False)
        return [replace(result, outputs=result.outputs * factors[split.held_out]) for result, split in pairs]

    results = {name: scaled(each) for name, each in found.results.items()}
    used = splits[: len(found.splits)]
    chooser = Chooser.of({name: results[name] for name in found.chooser.outputs}, found.chooser.eligible, used)
    return replace(found, problem=problem, splits=used, results=results, chooser=chooser)
