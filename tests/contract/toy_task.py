"""A task in one file: a grade from 0 to 3. Each output is the logit of the chance that it lies above 0, 1 or 2."""

from dataclasses import dataclass

import numpy as np

from setwise._records import record
from setwise._tasks.losses import Loss, sigmoid
from setwise._tasks.task import Task

STEPS = np.arange(3)


class GradesLoss(Loss):
    words = "log loss of the steps"

    def on_tensors(self, fitted, y):
        return (fitted.exp().log1p() - fitted * (y[:, None] > y.new_tensor(STEPS))).sum(1)

    def slopes(self, fitted, y):
        return sigmoid(fitted) - (y[:, None] > STEPS)

    def curvatures(self, fitted, y):
        return sigmoid(fitted) * sigmoid(-fitted)


@record("toy_grades", "metric")
@dataclass(frozen=True, eq=False)
class Grades(Task):
    name = "grades"
    metrics = lower_is_better = ("grades_off",)
    n_outputs = len(STEPS)
    loss = GradesLoss()

    @classmethod
    def of(cls, target, metric, class_weight=None):
        return cls("grades_off")

    def encode(self, target, *, lenient=False):
        return target.ravel().astype(np.int64)

    def as_numbers(self, y):
        return (y[:, None] > STEPS) * 1.0

    def calibration(self, fitted, y, weights):
        return np.full(3, 6.0), np.full(3, -3.0)

    def constant(self, y, weights):
        return self.unlinked(np.average(self.as_numbers(y), 0, weights).clip(0.01, 0.99))

    def link(self, outputs):
        return sigmoid(outputs)

    def unlinked(self, predicted):
        return np.log(predicted / (1 - predicted))

    def link_slopes(self, outputs, asked):
        return super().link_slopes(outputs, asked) * (sigmoid(outputs) * sigmoid(-outputs))[:, None]

    def losses(self, predicted, y):
        return -np.log(np.abs(1 - self.as_numbers(y) - predicted) + 1e-9).sum(1)

    def decide(self, predicted, factors):
        return predicted.sum(1, keepdims=True)

    def measure(self, name, y, predicted, decided, shares):
        return shares @ np.abs(decided[:, 0] - y)

    def add_figures(self, page, truth, predicted):
        page.paragraph(f"The highest grade is {truth.y.max()}.")
