"""Whether a target grows with a crystal's cell, as a total energy does, or not, as a band gap does not.

Learners see only what no multiple of a cell changes. A target that grows is therefore learned for one atom, and every
prediction is multiplied by the number of atoms.
"""

from dataclasses import replace

import numpy as np

from setwise._columns.preprocessing import Preprocessing
from setwise._learners.ridge import fit_ridge
from setwise._schema.findings import Finding
from setwise._schema.schema import MAIN
from setwise._training.problem import Labelled, Problem
from setwise._training.source import Source

# The lead in log likelihood that a total needs. Where the sizes hardly vary there is no evidence, and none is assumed.
_LEAD = 3.0
_MOST_JUDGED = 2000


def with_growth_decided(problem: Problem) -> Problem:
    """Compare the left-out likelihoods of two ridge fits on the shares of the elements: to y, and to y for one atom."""
    data, roles = problem.training, problem.preprocessing.main.roles
    if not roles.repeats or not problem.task.is_amount or problem.per_element:
        return problem
    chosen = problem.sample[:: len(problem.sample) // _MOST_JUDGED + 1]
    x = data.source.stacked(lambda view: view.scales.standard(view.summary), chosen)
    y, atoms = data.truth.y[chosen], _atoms(data)[chosen]

    def log_likelihood(divisor: np.ndarray) -> np.ndarray:
        """The errors are taken as Laplace's, so that no outlier decides."""
        misses = np.abs(fit_ridge(x, y / divisor, np.ones(len(y))).left_out - y / divisor)
        return -len(y) * np.log(misses.mean(0) + 1e-12) - np.log(divisor).sum()

    grows = tuple((log_likelihood(atoms) - log_likelihood(np.ones_like(atoms)) > _LEAD).tolist())
    names = roles.target if len(roles.target) == len(grows) else [f"number {k + 1}" for k in range(len(grows))]
    said = ({"stays": "a supercell gets the same prediction"}, {"grows": "it is learned for one atom, and scaled"})
    findings = [Finding("extensive", name, said[each]) for name, each in zip(names, grows, strict=True)]
    main = replace(problem.preprocessing.main, roles=replace(roles, extensive=grows if any(grows) else ()))
    preprocessing = Preprocessing(problem.preprocessing.tables | {MAIN: main}, problem.preprocessing.scales)
    training, validation = (
        part and replace(part, source=Source(part.source.sets, preprocessing)) for part in (data, problem.validation)
    )
    assert training is not None
    return replace(problem, training=training, validation=validation, findings=(*problem.findings, *findings))


def multiples(part: Labelled) -> np.ndarray:
    """Return what each set's outputs are multiplied by, with shape (sets, targets)."""
    return np.where(part.source.preprocessing.main.roles.extensive, _atoms(part), 1.0)


def for_one_atom(problem: Problem) -> Problem:
    """Return the problem that learners solve."""
    if not problem.preprocessing.main.roles.extensive:
        return problem
    task = type(problem.task).of(problem.training.truth.y / multiples(problem.training), problem.task.metric)
    training, validation = (
        part and replace(part, truth=replace(part.truth, task=task, y=part.truth.y / multiples(part)))
        for part in (problem.training, problem.validation)
    )
    assert training is not None
    return replace(problem, training=training, validation=validation)


def _atoms(part: Labelled) -> np.ndarray:
    masses = part.source.masses[:, None]
    return np.where(masses > 0, masses, 1.0)
