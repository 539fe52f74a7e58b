"""Dates: where each lies in time, and its calendar parts, in UTC."""

from dataclasses import dataclass

import numpy as np

from setwise._arrays import Array
from setwise._columns.kind import Cells, ColumnKind, Evidence
from setwise._columns.names import joined, named, pairs
from setwise._columns.scaling import or_zero
from setwise._records import record

DAY = 86_400.0
_MOST_COMPARED = 4


@record("date", "columns")
@dataclass(frozen=True, eq=False)
class Date(ColumnKind):
    order = 40
    flag = "dates"
    holds = "date"

    @staticmethod
    def recognises(evidence: Evidence) -> bool:
        return evidence.spelling == "dates"

    def measures(self, cells: Cells) -> Array:
        """Return the weekday, hour, day of the month and month; the position; and the distances between the dates.

        The position counts from the cutoff, if there is one. That of the time column is left to `Time`, as an age.
        """
        seconds = cells.values[:, self.columns]
        others = self._others(cells)
        origin = 0.0 if cells.cutoffs is None else cells.sets.spread(cells.cutoffs)
        first, second = np.triu_indices(min(len(self.columns), _MOST_COMPARED), 1)
        names = cells.names(self.columns)
        position = "{}" if cells.cutoffs is None else "days from the cutoff to {}"
        between = pairs("{} to {}", names[first], names[second])
        parts = [
            named((cells.values[:, others] - origin) / DAY, position, cells.names(others)),
            named((seconds[:, second] - seconds[:, first]) / DAY, "days from {}", between),
        ]
        for word, part in zip(
            ("weekday", "hour", "day of the month", "month"), calendar(or_zero(seconds)), strict=True
        ):
            parts.append(named(np.where(np.isnan(seconds), np.nan, part), word + " of {}", names))
        return joined(parts)

    def drift(self, cells: Cells) -> np.ndarray:
        drift = super().drift(cells)
        drift[: len(self._others(cells))] = -1 / DAY
        return drift

    def _others(self, cells: Cells) -> list[int]:
        return [k for k in self.columns.tolist() if cells.columns[k].name != cells.roles.time]

    def surprises(self, values: np.ndarray, low: np.ndarray, high: np.ndarray) -> dict[str, np.ndarray]:
        """New data has new dates, so only one that is a century off is worth a word."""
        far = (values < low - 36_500 * DAY) | (values > high + 36_500 * DAY)
        return {"far_date": far}


def calendar(seconds: Array) -> list[Array]:
    """Return the weekday from Monday as 0, the hour with its fraction, the day of the month, and the month."""
    days = np.floor(seconds / DAY)
    # Counted from 1 March of the year 0, leap days end their years, and the calendar repeats after 146,097 days.
    in_era = (days.astype(np.int64) + 719_468) % 146_097
    year = (in_era - in_era // 1460 + in_era // 36_524 - in_era // 146_096) // 365
    in_year = in_era - (year * 365 + year // 4 - year // 100)
    month = (in_year * 5 + 2) // 153
    day = in_year - (month * 153 + 2) // 5 + 1
    return [(days.astype(np.int64) + 3) % 7, (seconds - days * DAY) / 3600, day, (month + 2) % 12 + 1]
