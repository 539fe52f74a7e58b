"""Kaplan-Meier curves, and the baseline of a proportional hazards model.

A set of relative risk ``r`` survives to ``t`` with chance ``exp(-r H(t))``, where ``H`` is the *baseline*. Events at
one time are taken to have happened in an unknown order within it, so ties are exact, and equal risks give
Kaplan-Meier. A set that is censored at a time outlived the events of that time.
"""

from dataclasses import dataclass

import numpy as np

_ROUNDS = 8
# Where all who are left have the event, the hazard would be infinite. It stops at this.
_MOST_HAZARD = 6.0
_MOST_SLOPE = 4.0
MOST_LOG_RISK = 15.0


def relative_risks(log_risks: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(log_risks, -MOST_LOG_RISK, MOST_LOG_RISK))


def step_function(knots: np.ndarray, values: np.ndarray, at: np.ndarray, start: float = 0.0) -> np.ndarray:
    """Return the value of the last knot up to each time, or ``start`` before the first."""
    return np.concatenate([[start], values])[np.searchsorted(knots, at, side="right")]


@dataclass(frozen=True, eq=False)
class Cohort:
    """Sets under observation. ``times`` are their distinct durations, and ``step`` is each set's place among those."""

    times: np.ndarray
    step: np.ndarray
    event: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, y: np.ndarray, weights: np.ndarray) -> "Cohort":
        """``y`` has the durations in its first column, and the events in its second."""
        times, step = np.unique(y[:, 0], return_inverse=True)
        return cls(times, step, y[:, 1] == 1, weights)

    def _at_each_time(self, amounts: np.ndarray) -> np.ndarray:
        return np.bincount(self.step, amounts * self.weights, len(self.times))

    def _outliving(self, amounts: np.ndarray) -> np.ndarray:
        """Return, for each time, the total of the sets that are known to have outlived it."""
        from_then_on = self._at_each_time(amounts)[::-1].cumsum()[::-1]
        return np.append(from_then_on[1:], 0) + self._at_each_time(amounts * ~self.event)

    def kaplan_meier(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the chance of outliving each of the ``times``, and Greenwood's standard error of it."""
        events = self._at_each_time(self.event)
        left = self._outliving(np.ones(len(self.step)))
        at_risk = np.maximum(left + events, 1e-300)
        survival = np.cumprod(1 - events / at_risk)
        terms = np.divide(events / at_risk, left, out=np.zeros(len(left)), where=left > 0)
        return survival, survival * np.sqrt(terms.cumsum())

    def hazards(self, risks: np.ndarray) -> np.ndarray:
        """Return the baseline's most likely rise at each time, as in Kalbfleisch and Prentice, by EM."""
        events = self._at_each_time(self.event)
        outliving = self._outliving(risks)
        ending = self._at_each_time(risks * self.event)
        # The start is exact where the events of a time have equal risks, as a single event has.
        mean_risk = np.divide(ending, events, out=np.ones(len(events)), where=events > 0)
        hazards = np.minimum(np.log1p(ending / (outliving + 1e-200)), _MOST_HAZARD) / mean_risk
        is_tied = (np.bincount(self.step, self.event) > 1) & (outliving > 0)
        for _ in range(_ROUNDS if is_tied.any() else 0):
            lived = self._at_each_time(self.event * risks * part_lived(risks * hazards[self.step]))
            hazards[is_tied] = events[is_tied] / (outliving + lived)[is_tied]
        return hazards

    def exposures(self, risks: np.ndarray) -> np.ndarray:
        """Return how much of the baseline each set lived through."""
        hazards = self.hazards(risks)
        own = hazards[self.step]
        return hazards.cumsum()[self.step] - self.event * own * (1 - part_lived(risks * own))

    def log_likelihood(self, risks: np.ndarray) -> float:
        """Return that of the risks under their own best baseline."""
        hazards = self.hazards(risks)
        own = risks * hazards[self.step]
        each = -risks * hazards.cumsum()[self.step]
        each[self.event] += own[self.event] + np.log(1e-300 - np.expm1(-own[self.event]))
        return float(each @ self.weights)

    def slope(self, scores: np.ndarray) -> float:
        """Return the multiple of the scores that is the most likely log risk. A weak prior pulls it towards 1."""
        from scipy.optimize import minimize_scalar

        def loss(slope: float) -> float:
            return (slope - 1) ** 2 / 2 - self.log_likelihood(relative_risks(slope * scores))

        return float(minimize_scalar(loss, bounds=(0, _MOST_SLOPE), options={"xatol": 0.01}).x)


def part_lived(hazard: np.ndarray) -> np.ndarray:
    """Return the share of a step that passes, on average, before an event that falls within it."""
    hazard = np.clip(hazard, 1e-5, 500)
    return 1 / hazard - 1 / np.expm1(hazard)
