"""Where the data ends, and the cutoffs that follow from that."""

from collections.abc import Iterable

import numpy as np

from setwise._build.nested.database import DAY, Database
from setwise._schema.findings import Findings
from setwise._schema.horizon import Horizon
from setwise._sources.spelling import dates

MOST_DEFAULT_CUTOFFS = 1_000
_STRAYS = 0.001  # At most this share of a table's rows can be taken for wrongly dated.


def known_times(database: Database, tables: Iterable[str]) -> np.ndarray:
    return without_strays(np.concatenate([np.empty(0), *(database.times(table) for table in tables)]))


def without_strays(times: np.ndarray) -> np.ndarray:
    """Return the times in order, without a few that lie far beyond the others, as 2099 would."""
    times = np.sort(times[np.isfinite(times)])
    bulk = len(times) - max(int(len(times) * _STRAYS), 3)
    if bulk < 20:
        return times
    gaps = np.diff(times)
    usual = max(gaps[: bulk - 1][len(times) - bulk :].max(initial=0), (times[bulk - 1] - times[len(times) - bulk]) / 50)
    far = np.flatnonzero(gaps[bulk - 1 :] > 2 * usual)
    return times[: bulk + far[0]] if len(far) else times


def stopped_at(database: Database, table: str, moment: float, unit: float) -> float | None:
    """Return a table's last time if, by this moment, it has been silent for far longer than it has ever been."""
    times = known_times(database, [table])
    if len(times) >= 20 and moment - times[-1] > max(3 * np.diff(times).max(), unit / 10):
        return float(times[-1])
    return None


def just_after(times: np.ndarray, dated: bool) -> float:
    """Return the first moment after the last of these: the next day if all are whole days, or the next whole number."""
    if dated and not (times % DAY).any():
        return float(times[-1] + DAY)
    if dated or not (times % 1).any():
        return float(np.floor(times[-1]) + 1)
    return float(np.nextafter(times[-1], np.inf))


def moment_text(moment: float, dated: bool) -> str:
    return dates.moment_text(moment) if dated else f"{moment:.15g}"


def windows_close(horizon: Horizon, cutoffs: np.ndarray, times: np.ndarray, dated: bool) -> np.ndarray:
    """Return whether each cutoff's window ends before, or within a usual pause of, the last of the ``times``."""
    gaps = np.diff(np.unique(times))
    pause = float(np.quantile(gaps, 0.99)) if len(gaps) else 0.0
    end = max(just_after(times, dated), times[-1] + min(max(pause, horizon.length / 100), horizon.length / 10))
    return horizon.after(cutoffs) <= end


def complete(database: Database, cutoffs: np.ndarray, times: np.ndarray, dated: bool, findings: Findings) -> np.ndarray:
    """Return `windows_close`, and say which windows do not."""
    if not len(times):
        return np.ones(len(cutoffs), bool)
    horizon = Horizon.parse(database.schema.horizon)
    is_complete = windows_close(horizon, cutoffs, times, dated)
    if not is_complete.any():
        first, last = moment_text(times[0], dated), moment_text(times[-1], dated)
        findings.add("no_complete_window", horizon=str(horizon), first=first, last=last)
    if not is_complete.all():
        late = [moment_text(cutoff, dated) for cutoff in np.unique(cutoffs[~is_complete])]
        findings.add("window_incomplete", cutoffs=late, last=moment_text(times[-1], dated))
    return is_complete


def default_cutoffs(times: np.ndarray, horizon: Horizon, dated: bool) -> np.ndarray:
    """Return cutoffs a horizon apart, the latest first. The last day, or hour, may be unfinished and is left out."""
    end = times[-1]
    if dated:
        step = next((length for length in (DAY, 3600, 60) if horizon.length >= length), 1)
        end = np.floor(end / step) * step
    count = int(min((end - times[0]) / horizon.length + 1, MOST_DEFAULT_CUTOFFS))
    cutoffs = np.array([horizon.after(np.array([end]), -back)[0] for back in range(1, count + 1)])
    return cutoffs[cutoffs > times[0]]
