"""`Survival`: learners give one log risk a set, and held-out sets then give the curve that goes with each risk."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from setwise._records import record
from setwise._tasks.classification import LEAST_OF_A_CLASS, Classification, too_few
from setwise._tasks.losses import Loss, Objective
from setwise._tasks.survival import scores
from setwise._tasks.survival.hazards import MOST_LOG_RISK, Cohort, part_lived, relative_risks, step_function
from setwise._tasks.task import ClassWeight, Task, WeightedTargets
from setwise.errors import InputError

# The columns of an encoded target. Its exposure is the hazard that a set of the usual risk would have lived through.
TIME, EVENT, EXPOSURE = 0, 1, 2
_MOST_KNOTS = 500
_N_CHECKED = 10
_LEAST_EXPOSURE = 1e-6
_MOST_FOR_SLOPE = 20_000
_NEWTON_STEPS = 20


class Hazard(Loss):
    """The negative log likelihood of proportional hazards on a given baseline: Poisson's, with an exposure."""

    words = "log loss of the hazard"
    reweightings = 3

    def on_tensors(self, fitted: Any, y: Any) -> Any:
        log_risk = fitted[:, 0]
        return log_risk.clamp(max=MOST_LOG_RISK).exp() * y[:, EXPOSURE] - log_risk * y[:, EVENT]

    def slopes(self, fitted: np.ndarray, y: np.ndarray) -> np.ndarray:
        return self.curvatures(fitted, y) - y[:, [EVENT]]

    def curvatures(self, fitted: np.ndarray, y: np.ndarray) -> np.ndarray:
        return relative_risks(fitted) * y[:, [EXPOSURE]]

    def objectives(self, y: np.ndarray, origin: np.ndarray) -> list[Objective]:
        """An event is a very noisy sign of its hazard, so thresholds are drawn at random, and leaves are shrunk."""
        options = {"objective": "poisson", "extra_trees": True, "lambda_l2": 5, "num_leaves": 6}
        options["poisson_max_delta_step"] = 1e-3  # The default halves every step, which shrunk leaves do not need.
        return [Objective(options, [0], y[:, EVENT] + 1e-12, origin[0] + np.log(y[:, EXPOSURE]))]

    def linearised(self, fitted: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The baseline is fitted anew to these risks, which makes it a step on Cox's partial likelihood."""
        risks = relative_risks(fitted[:, 0])
        expected = risks * np.maximum(Cohort.of(y, weights).exposures(risks), _LEAST_EXPOSURE)
        return fitted + ((y[:, EVENT] - expected) / expected)[:, None], weights * expected


@record("survival", "metric knots hazards checked longest")
@dataclass(frozen=True, eq=False)
class Survival(Task):
    """The *factors* of `decide` are a slope, and a baseline at each knot: ``S(t) = exp(-exp(slope * risk) * H(t))``.

    A decision is the risk, the median, and the chance of outliving each of the ``checked`` times.

    Attributes:
        knots: The times at which curves fall: those of the training events, or an even choice of them.
        hazards: The cumulative hazard of all training sets at each knot, by Kaplan-Meier.
        checked: The times of the Brier score, from the first tenth of the training events to the last.
        longest: The longest duration in training, beyond which nothing is known.
    """

    name = "survival"
    metrics = ("concordance", "uno_concordance", "integrated_brier")
    lower_is_better = ("integrated_brier",)
    output_name = "risk"
    link_name = "identity"
    temperatures = Classification.temperatures
    undiagnosed = "survival times"
    takes_events = True

    knots: np.ndarray
    hazards: np.ndarray
    checked: np.ndarray
    longest: float

    @staticmethod
    def gathered(target: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
        if target.shape[1:] != (2,):
            raise InputError(
                "Survival needs a duration and an event for each set. Name their columns with --target and --event, "
                "or give y as those two columns, or as a structured array."
            )
        try:
            pairs = target.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"A duration must be a number, and an event 0 or 1 ({error}). From two dates, give the days between."
            ) from error
        _check_values(pairs[:, TIME], pairs[:, EVENT])
        return pairs

    @classmethod
    def of(cls, target: np.ndarray, metric: str | None, class_weight: ClassWeight = None) -> Self:
        ended = target[target[:, EVENT] == 1, TIME]
        if not len(ended):
            raise InputError(
                f"All {len(target):,} sets are censored, and without any event there is nothing to learn. "
                "Check the event column, and name the event's value, as in --event status=dead."
            )
        knots = np.unique(ended)
        if len(knots) > _MOST_KNOTS:
            knots = np.unique(np.quantile(ended, np.linspace(0, 1, _MOST_KNOTS), method="lower"))
        cohort = Cohort.of(target, np.ones(len(target)))
        hazards = step_function(cohort.times, cohort.hazards(np.ones(len(target))).cumsum(), knots)
        first, last = np.quantile(ended, [0.1, 0.9], method="lower")
        checked = np.unique(np.linspace(first, last, _N_CHECKED))
        return cls(metric or "concordance", knots, hazards, checked, float(target[:, TIME].max()))

    @property
    def n_outputs(self) -> int:
        return 1

    @property
    def loss(self) -> Loss:
        return Hazard()

    def output_names(self, targets: tuple[str, ...]) -> list[str]:
        return ["risk"]

    def encode(self, target: np.ndarray, *, lenient: bool = False) -> np.ndarray:
        time, event = target.T
        is_at_knot = np.isin(time, self.knots)
        last_rise = step_function(self.knots, np.diff(self.hazards, prepend=0), time)
        not_lived = event * is_at_knot * last_rise * (1 - part_lived(last_rise))
        exposure = step_function(self.knots, self.hazards, time) - not_lived
        return np.column_stack([time, event, np.maximum(exposure, _LEAST_EXPOSURE)])

    def strata(self, y: np.ndarray) -> np.ndarray:
        return y[:, EVENT].astype(np.int64)

    def as_numbers(self, y: np.ndarray) -> np.ndarray:
        """Return martingale residuals: the event, less the number of events that the usual risk would have given."""
        return y[:, [EVENT]] - y[:, [EXPOSURE]]

    def calibration(self, fitted: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fit a line to the loss by damped Newton steps. A faint prior holds the slope, which is never negative."""
        centre, spread = fitted.mean(), fitted.std()
        usual = self.constant(y, weights)
        if spread < 1e-9:
            return np.zeros(1), usual
        design = np.column_stack([(fitted - centre) / spread, np.ones(len(y))])
        line, prior = np.array([0.0, usual[0]]), np.diag([1.0, 1e-6])
        for _ in range(_NEWTON_STEPS):
            expected = relative_risks(design @ line) * y[:, EXPOSURE]
            gradient = design.T @ (weights * (expected - y[:, EVENT])) + prior @ line
            step = np.linalg.solve((design.T * weights * expected) @ design + prior, gradient)
            line -= step / max(1, 2 * np.abs(step).max())
        if line[0] <= 0:
            return np.zeros(1), usual
        return line[:1] / spread, line[1:] - line[0] * centre / spread

    def constant(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        unseen = 0.1 * weights.mean()  # It keeps the risk of a fold without events finite.
        return np.log([(weights @ y[:, EVENT] + unseen) / (weights @ y[:, EXPOSURE] + unseen)])

    def prior_shifts(self, constants: np.ndarray) -> np.ndarray:
        return constants.mean(0) - constants

    def losses(self, predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return half the deviance, which is never negative."""
        expected = relative_risks(predicted[:, 0]) * y[:, EXPOSURE]
        return expected - y[:, EVENT] * (1 + np.log(expected))

    def decision_factors(self, predicted: np.ndarray, truth: WeightedTargets, emphasis: np.ndarray) -> np.ndarray:
        """Fit a Cox model whose one column is the held-out risk. Past those sets' last time, training fills in."""
        risk = predicted[:, 0]
        if np.ptp(risk) < 1e-8 or not truth.y[:, EVENT].any():
            return self.constant_factors(np.empty(0))
        weights = truth.weights / truth.weights.mean()
        some = slice(None, None, len(risk) // _MOST_FOR_SLOPE + 1)
        slope = Cohort.of(truth.y[some], weights[some]).slope(risk[some])
        cohort = Cohort.of(truth.y, weights)
        baseline = step_function(cohort.times, cohort.hazards(relative_risks(slope * risk)).cumsum(), self.knots)
        later = np.maximum(self.hazards - step_function(self.knots, self.hazards, cohort.times[-1:]), 0)
        return np.concatenate([[slope], baseline + later])

    def constant_factors(self, factors: np.ndarray) -> np.ndarray:
        """One curve for all sets is the Kaplan-Meier curve of training."""
        return np.concatenate([[0.0], self.hazards])

    def decide(self, predicted: np.ndarray, factors: np.ndarray) -> np.ndarray:
        hazard_at_half = np.log(2) * (1 - 1e-9) / relative_risks(factors[0] * predicted[:, 0])
        medians = np.append(self.knots, np.nan)[np.searchsorted(factors[1:], hazard_at_half)]
        return np.column_stack([predicted, medians, self.survival(predicted, factors, self.checked)])

    def survival(self, predicted: np.ndarray, factors: np.ndarray, at: np.ndarray) -> np.ndarray:
        """Return each set's chance of outliving each time."""
        return np.exp(-relative_risks(factors[0] * predicted) * step_function(self.knots, factors[1:], at))

    def decode(self, decided: np.ndarray) -> np.ndarray:
        return decided[:, 0]

    def columns(self, predicted: np.ndarray, decided: np.ndarray, names: tuple[str, ...]) -> dict[str, np.ndarray]:
        return {"risk": decided[:, 0], "median": decided[:, 1]}

    def columns_at(self, predicted: np.ndarray, factors: np.ndarray, at: Sequence[float]) -> dict[str, np.ndarray]:
        times = np.atleast_1d(np.asarray(at, np.float64))
        for time in times:
            if not 0 <= time <= self.longest:
                raise InputError(
                    f"--at takes times from 0 to {self.longest:.15g}, the longest duration in training, got "
                    f"{time:.15g}. Give them in the unit of the target; for a question on a database, that is days."
                )
        curves = self.survival(predicted, factors, times)
        return {f"survival_{time:.15g}": column for time, column in zip(times, curves.T, strict=True)}

    def export_notes(self, factors: np.ndarray) -> dict[str, Any]:
        return {"slope": factors[0], "times": self.knots.tolist(), "baseline_hazard": factors[1:].tolist()}

    def measure(self, name: str, y: np.ndarray, predicted: np.ndarray, decided: np.ndarray, shares: np.ndarray) -> Any:
        time, event = y[:, TIME], y[:, EVENT] == 1
        if name == "concordance":
            return scores.harrell(time, event, predicted[:, 0], shares)
        if name == "uno_concordance":
            return scores.uno(time, event, predicted[:, 0], shares, self.checked[-1])
        return scores.integrated_brier(time, event, decided[:, 2:], shares, self.checked)

    def why_unscorable(self, y: np.ndarray) -> str | None:
        return None if y[:, EVENT].any() else "No held-out set had the event, so the model cannot be scored."

    def doubts(self, truth: WeightedTargets, predicted: np.ndarray, training: WeightedTargets, unit: str) -> list[str]:
        count = int(truth.y[:, EVENT].sum())
        return [too_few(unit, f"only {count} of those held out had the event")] if count < LEAST_OF_A_CLASS else []

    def add_figures(self, page: Any, truth: WeightedTargets, predicted: np.ndarray) -> None:
        from setwise._tasks.survival.figures import add_curves

        factors = self.decision_factors(predicted, truth, truth.weights)
        at = np.unique(self.checked[[len(self.checked) // 5, len(self.checked) // 2, -1]])
        at = np.unique([float(f"{time:.2g}") for time in at])
        add_curves(page, truth, predicted[:, 0], at, self.survival(predicted, factors, at))


def residuals_of(target: np.ndarray) -> np.ndarray:
    """Return one number for each duration with its event, by which columns can be screened."""
    pairs = Survival.gathered(target, ())
    task = Survival.of(pairs, None)
    return task.as_numbers(task.encode(pairs))[:, 0]


def _check_values(time: np.ndarray, event: np.ndarray) -> None:
    if len(wrong := np.flatnonzero(~np.isfinite(time) | (time < 0))):
        kind = "negative" if time[wrong[0]] < 0 else "missing or infinite"
        raise InputError(
            f"The duration of set number {wrong[0]} is {kind} ({time[wrong[0]]:g}); {len(wrong):,} in all cannot be "
            "used. A duration runs from the start to the event, or to the last sight of the set. Mend or remove those."
        )
    if not np.isin(event, (0, 1)).all():
        values = ", ".join(f"{value:g}" for value in np.unique(event)[:5])
        raise InputError(
            f"An event must be 1, or 0 for a censored set, got {values}. Give the duration first and the event "
            "second. For other codes, name the event's, as in --event status=2."
        )
