"""Scores for censored times. As in `metrics`, ``shares`` has shape (draws, sets), and each score has a value a draw."""

import numpy as np

from setwise._tasks.metrics import positive_or_nan


def harrell(time: np.ndarray, event: np.ndarray, risk: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Of the pairs in which one set is known to have had the event first, the share in which it has the higher risk."""
    return _concordance(time, event, risk, shares, shares * event)


def uno(time: np.ndarray, event: np.ndarray, risk: np.ndarray, shares: np.ndarray, until: float) -> np.ndarray:
    """The same for the events ``until`` a time, each weighted up for the pairs that censoring has hidden."""
    counted = event & (time <= until)
    emphasis = np.zeros(shares.shape)
    emphasis[:, counted] = _Censoring(time, event, shares).weights(time[counted], "left") ** 2
    return _concordance(time, event, risk, shares, shares * emphasis)


def integrated_brier(
    time: np.ndarray, event: np.ndarray, survival: np.ndarray, shares: np.ndarray, at: np.ndarray
) -> np.ndarray:
    """The squared error of ``survival``, which has a column for each of the times ``at``, averaged over their range.

    Sets are weighted up for those like them that were censored. Times that no set outlived are left out.
    """
    seen = at < time.max()
    at, survival = at[seen], survival[:, seen]
    if not len(at):
        return np.full(len(shares), np.nan)
    censoring = _Censoring(time, event, shares)
    has_ended = time[:, None] <= at
    of_events = (shares[:, event] * censoring.weights(time[event], "left")) @ (has_ended * survival**2)[event]
    of_survivors = (shares @ (~has_ended * (1 - survival) ** 2)) * censoring.weights(at, "right")
    errors = of_events + of_survivors
    return errors[:, 0] if len(at) == 1 else np.trapezoid(errors, at) / np.ptp(at)


class _Censoring:
    """The Kaplan-Meier chance of not yet having been censored, under each draw."""

    def __init__(self, time: np.ndarray, event: np.ndarray, shares: np.ndarray) -> None:
        order = np.lexsort((~event, time))  # At one time, the events come first.
        ordered = shares[:, order]
        at_risk = ordered[:, ::-1].cumsum(1)[:, ::-1]
        is_censored = ~event[order]
        lost = ordered[:, is_censored] / np.maximum(at_risk[:, is_censored], 1e-300)
        self._times = time[order][is_censored]
        self._chances = np.hstack([np.ones((len(shares), 1)), np.cumprod(1 - lost, axis=1)])

    def weights(self, at: np.ndarray, side: str) -> np.ndarray:
        """Return one over that chance, just before (``left``) or just after (``right``) each time."""
        chances = self._chances[:, np.searchsorted(self._times, at, side)]  # type: ignore[call-overload, index]
        return np.divide(1, chances, out=np.zeros(chances.shape), where=chances > 1e-12)


def _concordance(
    time: np.ndarray, event: np.ndarray, risk: np.ndarray, as_later: np.ndarray, as_earlier: np.ndarray
) -> np.ndarray:
    from setwise._tasks.survival.pairs import weigh_pairs  # Predicting loads no Numba.

    # A set that is censored at the time of an event came after it. Two events at one time are no pair.
    position = 2 * np.unique(time, return_inverse=True)[1] + ~event
    order = np.argsort(-position, kind="stable")
    ends = np.append(np.flatnonzero(np.diff(position[order])) + 1, len(order))
    ranks = np.unique(risk, return_inverse=True)[1]
    weights = (np.ascontiguousarray(each.T[order]) for each in (as_later, as_earlier))
    concordant, total = weigh_pairs(ends, ranks[order], *weights)
    return concordant / positive_or_nan(total)
