"""Other ways to boost trees. None is best everywhere, so each is a candidate, and held-out scores choose.

offset   A label's trees start from a linear model of the outcome's past values.
recent   A set's weight halves with each quarter of the training period.
rates    An amount's trees multiply their start, under Poisson's loss.
capped   An amount's trees have no start, and so never expect more of a set than training has seen.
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
    """Return the variants that suit a problem. All but the hurdle are for forecasts."""
    task, y = problem.task, problem.training.truth.y
    has_cutoffs = problem.training.source.sets.cutoffs is not None
    is_forecast = has_cutoffs and problem.timeline is not None
    is_quantity = isinstance(task, Regression) and task.n_outputs == 1 and task.never_negative[0]
    suits = {
        "recent": is_forecast,
        "offset": is_forecast and task.labels and len(past_statistics(problem)),
        "rates": is_forecast and is_quantity and task.metric != "mae" and not task.loss.logarithmic,
        "capped": has_cutoffs and task.is_amount,
        "hurdle": is_quantity and (y == 0).mean() >= _OFTEN and np.count_nonzero(y) >= _LEAST_POSITIVE,
    }
    return [name for name in suits if suits[name]]


def boosting_of(variant: str | None, split: Split, table: Table) -> "Boosting | HurdleBoosting":
    problem, task = split.problem, split.problem.task
    if variant == "hurdle" and table.y.any():
        return HurdleBoosting(problem, table)
    if variant == "offset":
        columns = past_statistics(problem)
        past = np.nan_to_num(table.x[:, columns]).astype(np.float64)
        return Boosting(task, table, Start(columns, *calibrated_ridge(task, past, table.y, table.weights)))
    if variant == "rates":
        return _rates(problem, table)
    if variant == "capped":
        return Boosting(task, table)
    if variant == "recent" and problem.timeline:
        times = problem.timeline.times[split.summarised_train]
        weights = table.weights * 0.5 ** (_HALVINGS * (times.max() - times) / (np.ptp(times) or 1))
        table = replace(table, weights=weights / weights.mean())
    start = helpful_start(problem, task, table.x, table.y, table.weights)
    return Boosting(task, table, start)


def _rates(problem: Problem, table: Table) -> Boosting:
    """Weigh large accounts more than Poisson's loss does, lest one take on a factor that was fitted to small ones."""
    counts = replace(problem.task, metric="poisson")
    start = helpful_start(problem, counts, table.x, table.y, table.weights)
    if start is not None:
        levels = np.exp(start(table.x)[:, 0]) / np.average(table.y[:, 0], weights=table.weights)
        weights = table.weights * np.sqrt(np.maximum(levels, 1))
        table = replace(table, weights=weights / weights.mean())
    return Boosting(counts, table, start)


@record("hurdle", "chance amount is_median")
@dataclass(frozen=True, eq=False)
class Hurdle(Member):
    """The logit of the ``chance`` that the target is not zero, and its mean or median ``amount`` if so."""

    chance: Trees
    amount: Trees
    is_median: bool = False

    def outputs(self, view: View) -> Array:
        return self.joined(self.chance.outputs(view), self.amount.outputs(view))

    def joined(self, logits: Array, amounts: Array) -> Array:
        """The median is zero up to even odds, and rises soon after. A steep sigmoid stands for that step."""
        return sigmoid(4 * logits - 1 if self.is_median else logits) * amounts


class HurdleBoosting:
    def __init__(self, problem: Problem, table: Table) -> None:
        is_positive, self._is_median = table.y[:, 0] > 0, problem.task.metric == "mae"
        self._chance = Boosting(Multilabel("log_loss", 1), replace(table, y=is_positive[:, None] * 1.0))
        some = replace(table, **{name: getattr(table, name)[is_positive] for name in ("x", "rows", "y", "weights")})
        task = problem.task if self._is_median else replace(problem.task, metric="poisson")
        self._amount = Boosting(task, some, helpful_start(problem, task, some.x, some.y, some.weights))

    def step(self) -> None:
        self._chance.step()
        self._amount.step()

    def stage(self) -> tuple[Hurdle, np.ndarray]:
        chance, logits = self._chance.stage()
        amount, amounts = self._amount.stage()
        member = Hurdle(chance, amount, self._is_median)
        return member, member.joined(logits, amounts)
