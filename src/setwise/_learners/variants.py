"""Other ways to boost a forecast. None is best everywhere, so each is a candidate, and held-out scores choose.

offset   A label's trees start from a linear model of the outcome's past values.
recent   A set's weight halves with each quarter of the training period.
rates    An amount's trees multiply their start, under Poisson's loss.
hurdle   One model says whether an amount is zero, and another how large it is if not.
"""

from dataclasses import dataclass, replace

import numpy as np

from setwise._arrays import Array
from setwise._columns.view import View
from setwise._learners.boosting import Boosting, Table
from setwise._learners.forests import Trees
from setwise._learners.learner import Member
from setwise._learners.linear import calibrated_ridge
from setwise._learners.starts import Start, helpful_start, past_statistics
from setwise._records import record
from setwise._tasks.losses import sigmoid
from setwise._tasks.multilabel import Multilabel
from setwise._tasks.regression import Regression
from setwise._training.problem import Problem, Split

_HALVINGS = 4
_OFTEN, _LEAST_POSITIVE = 0.25, 50


def variants_for(problem: Problem) -> list[str]:
    """Return the variants that suit a problem. Only forecasts have any."""
    if problem.timeline is None or problem.training.source.sets.cutoffs is None:
        return []
    task, y = problem.task, problem.training.truth.y
    found = ["recent"]
    if task.labels and len(past_statistics(problem)):
        found.append("offset")
    if isinstance(task, Regression) and task.n_outputs == 1 and task.never_negative[0] and task.metric != "mae":
        found += [] if task.loss.logarithmic else ["rates"]
        found += ["hurdle"] if (y == 0).mean() >= _OFTEN and np.count_nonzero(y) >= _LEAST_POSITIVE else []
    return found


def boosting_of(variant: str | None, split: Split, table: Table) -> "Boosting | HurdleBoosting":
    problem, task = split.problem, split.problem.task
    if variant == "hurdle" and table.y.any():
        return HurdleBoosting(problem, table)
    if variant == "offset":
        columns = past_statistics(problem)
        past = np.nan_to_num(table.x[:, columns]).astype(np.float64)
        return Boosting(task, table, Start(columns, *calibrated_ridge(task, past, table.y, table.weights)))
    if variant == "rates":
        task = replace(task, metric="poisson")
        return Boosting(task, table, helpful_start(problem, task, table.x, table.y, table.weights, most_left=1))
    if variant == "recent" and problem.timeline:
        times = problem.timeline.times[split.summarised_train]
        weights = table.weights * 0.5 ** (_HALVINGS * (times.max() - times) / (np.ptp(times) or 1))
        table = replace(table, weights=weights / weights.mean())
    start = helpful_start(problem, task, table.x, table.y, table.weights)
    return Boosting(task, table, start)


@record("hurdle", "chance amount")
@dataclass(frozen=True, eq=False)
class Hurdle(Member):
    """The logit of the ``chance`` that the target is not zero, and its expected ``amount`` if so."""

    chance: Trees
    amount: Trees

    def outputs(self, view: View) -> Array:
        return sigmoid(self.chance.outputs(view)) * self.amount.outputs(view)


class HurdleBoosting:
    def __init__(self, problem: Problem, table: Table) -> None:
        is_positive, counts = table.y[:, 0] > 0, replace(problem.task, metric="poisson")
        self._chance = Boosting(Multilabel("log_loss", 1), replace(table, y=is_positive[:, None] * 1.0))
        some = replace(table, **{name: getattr(table, name)[is_positive] for name in ("x", "rows", "y", "weights")})
        self._amount = Boosting(counts, some, helpful_start(problem, counts, some.x, some.y, some.weights))

    def step(self) -> None:
        self._chance.step()
        self._amount.step()

    def stage(self) -> tuple[Hurdle, np.ndarray]:
        chance, logits = self._chance.stage()
        amount, amounts = self._amount.stage()
        return Hurdle(chance, amount), sigmoid(logits) * amounts
