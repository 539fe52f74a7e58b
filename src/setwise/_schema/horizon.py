"""`Horizon`: how far a target looks ahead from its cutoff."""

import math
import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from setwise._schema.quoting import shown
from setwise.errors import InputError

_DAY = 86_400
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": _DAY, "week": 7 * _DAY}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_SHORT = {"s": "second", "sec": "second", "min": "minute", "h": "hour", "d": "day", "w": "week", "y": "year"}
_MEAN_MONTH = 365.2425 * _DAY / 12


@dataclass(frozen=True)
class Horizon:
    """A ``count`` of a ``unit`` such as ``day``. Without a unit, it is in that of a time column of plain numbers.

    Examples:
        >>> january_31 = np.array([30 * 86_400.0])
        >>> (Horizon.parse("1 month").after(january_31) / 86_400).tolist()  # 28 February
        [58.0]
    """

    count: float
    unit: str = ""

    @classmethod
    def parse(cls, given: object) -> Self:
        """Read text such as ``90 days``, a number, or a ``timedelta``."""
        if hasattr(given, "total_seconds"):
            given = f"{given.total_seconds() / _DAY!r} days"
        match = re.fullmatch(r"([0-9]*\.?[0-9]+(?:e[+-]?[0-9]+)?)\s*([a-z]*)", str(given).strip().lower())
        count, word = (float(match[1]), match[2]) if match else (0.0, "")
        unit = _SHORT.get(word) or word.removesuffix("s")
        is_known = unit in ("", *_SECONDS) or (unit in _MONTHS and count.is_integer())
        if not (is_known and 0 < count < math.inf):
            raise InputError(
                f"--horizon takes a length of time such as '90 days' or '3 months', got {shown(given)}. The units are "
                f"{', '.join(_SECONDS)}, and whole {', '.join(_MONTHS)}. For times that are numbers, give a number."
            )
        return cls(count, unit)

    @property
    def length(self) -> float:
        """In seconds, with a month at its mean length; or in the time column's own unit."""
        return self.count * (_MONTHS[self.unit] * _MEAN_MONTH if self.unit in _MONTHS else _SECONDS.get(self.unit, 1))

    def after(self, moments: np.ndarray, times: int = 1) -> np.ndarray:
        """Return the moments so many horizons later. A day that the later month lacks becomes its last, as in SQL."""
        if self.unit not in _MONTHS:
            return moments + times * self.length
        whole_days = np.floor(np.asarray(moments) / _DAY)
        days = whole_days.astype("datetime64[D]")
        month = days.astype("datetime64[M]")
        later = month + times * int(self.count) * _MONTHS[self.unit]
        last_day = (later + 1).astype("datetime64[D]") - 1
        day = np.minimum(later.astype("datetime64[D]") + (days - month), last_day)
        return moments + (day.astype(np.float64) - whole_days) * _DAY

    def check_suits(self, is_dated: bool) -> None:
        """Refuse a unit for times that are plain numbers, and the lack of one for dates."""
        if is_dated and not self.unit:
            raise InputError(f"The times are dates, so --horizon needs a unit, as in '{self} days'.")
        if self.unit and not is_dated:
            raise InputError(
                f"The times are plain numbers, so --horizon '{self}' cannot be laid on them. Give it as a number in "
                "their unit, or pass --dates with the time column if that holds dates."
            )

    def __str__(self) -> str:
        plural = "s" if self.unit and self.count != 1 else ""
        return f"{self.count:.15g} {self.unit}{plural}".strip()
