"""Checks on numbers that users pass in."""

import math
from numbers import Integral, Real
from typing import Any

from setwise.errors import InputError


def whole(name: str, value: Any, least: int | None = None, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{name} must be a whole number, got {value!r}.")
    if least is not None and int(value) < least:
        raise InputError(f"{name} must be at least {least}, got {value}.")
    if most is not None and int(value) > most:
        raise InputError(f"{name} must be at most {most}, got {value}.")
    return int(value)


def finite(name: str, value: Any, *, above: float = -math.inf) -> float:
    if not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, got {value!r}.")
    if value <= above:
        raise InputError(f"{name} must be above {above:g}, got {value}.")
    return float(value)
