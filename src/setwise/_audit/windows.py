"""Targets whose windows run past the end of the log, and so count only a part of what will happen."""

import numpy as np

from setwise._columns.preprocessing import tables_of
from setwise._questions.cutoffs import moment_text, windows_close, without_strays
from setwise._schema.findings import Findings
from setwise._schema.horizon import Horizon
from setwise._sets import Sets, schema_of

# Cutoffs that are more than this many are compared in as many runs.
_MOST_COMPARED = 40
# A mean looks cut short below this share of the earlier ones, and by this many standard errors. One earlier cutoff
# shows nothing of how much they vary, so against that it must fall to the second share.
_FALLEN, _FALLEN_FROM_ONE, _ERRORS = 0.8, 0.6, 4.0


def horizon_of(sets: Sets) -> Horizon | None:
    given = schema_of(sets).horizon
    return None if given is None or sets.cutoffs is None else Horizon.parse(given)


def finished(sets: Sets, numbers: np.ndarray, findings: Findings) -> np.ndarray:
    """Return which sets' windows are finished. ``numbers`` are their targets, with a column for each class.

    Without a horizon nothing can be left out, so targets that look cut short are refused. A database's reader has seen
    to its own windows.
    """
    everything = np.ones(len(sets), bool)
    if sets.cutoffs is None:
        return everything
    times, dated = _log_times(sets)
    horizon = horizon_of(sets)
    if not len(times):
        return everything
    if horizon is not None:
        horizon.check_suits(dated)
    # Targets that differ where the log has no rows left were not counted in it, so its end says nothing of them.
    beyond = sets.cutoffs > times[-1]
    if beyond.any() and np.ptp(numbers[beyond], axis=0).any():
        return everything
    last = moment_text(times[-1], dated)
    if horizon is None:
        share = _fall(sets.cutoffs, numbers, times)
        if share is not None:
            findings.add("targets_cut_short", cutoff=moment_text(sets.cutoffs.max(), dated), share=share, last=last)
        return everything
    is_finished = windows_close(horizon, sets.cutoffs, times, dated)
    if not is_finished.any():
        findings.add("no_complete_window", horizon=str(horizon), first=moment_text(times[0], dated), last=last)
    if not is_finished.all():
        late = [moment_text(cutoff, dated) for cutoff in np.unique(sets.cutoffs[~is_finished])]
        findings.add("window_incomplete", cutoffs=late[:100], last=last)
    return is_finished


def _log_times(sets: Sets) -> tuple[np.ndarray, bool]:
    """Return the sorted times of all stored rows, those past the cutoffs too, and whether they are dates."""
    parts, dated = [np.empty(0)], False
    for table in tables_of(sets).values():
        for place, column in enumerate(table.columns):
            if column.name == table.roles.time:
                parts.append(table._stored.values[:, place])
                dated = column.kind == "date"
    return without_strays(np.concatenate(parts)), dated


def _fall(cutoffs: np.ndarray, numbers: np.ndarray, times: np.ndarray) -> float | None:
    """Return the last cutoff's mean target over the earlier ones', if it has fallen as a cut window's would.

    Only an amount that is never negative, or a class's share, can show that.
    """
    moments, run = np.unique(cutoffs, return_inverse=True)
    if len(moments) > _MOST_COMPARED:
        edges = np.unique(np.quantile(cutoffs, np.linspace(0, 1, _MOST_COMPARED // 2, endpoint=False), method="lower"))
        run = np.searchsorted(edges, cutoffs, side="right") - 1
    counts = np.bincount(run)
    moments = np.bincount(run, cutoffs) / counts
    # Cutoffs that lie closer to the last than that does to the end would have been cut too, and must show it.
    n_earlier = int((moments[-1] - moments > 1.05 * max(times[-1] - moments[-1], 0)).sum())
    activity = _activity(moments, times) / counts
    for column in numbers.T[(numbers >= 0).all(0)]:
        means = np.bincount(run, column) / counts
        for count in {n_earlier, max(n_earlier // 2, min(n_earlier, 2)), max(n_earlier // 4, min(n_earlier, 2))} - {0}:
            # A target may fall as far as the log's own activity does.
            expected = (means[:count] * np.minimum(activity[-1] / activity[:count], 1)).min()
            error = column[run < count].std() * (1 / counts[-1] + 1 / counts[:count].sum()) ** 0.5
            bound = min(expected * (_FALLEN if count > 1 else _FALLEN_FROM_ONE), expected - _ERRORS * error)
            if means[-1] < bound and (n_earlier == len(moments) - 1 or means[-2] < _FALLEN * expected):
                return float(means[-1] / means[:count].mean())
    return None


def _activity(moments: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the number of rows after each moment, in as long a time as follows the last one, or a little before."""
    left = times[-1] - moments[-1]
    length = max(left, (times[-1] - times[0]) / 20)
    return np.searchsorted(times, moments + left) - np.searchsorted(times, moments + left - length) + 1.0
