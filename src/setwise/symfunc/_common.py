"""Argument checks and the result base class that the three theory packages share."""

import math
from collections.abc import Collection, Mapping
from dataclasses import fields
from fractions import Fraction
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, LimitError

MAX_ENTRIES = 2**28  # 4 GiB of complex numbers


def whole(name: str, value: Any, minimum: int = 1) -> int:
    """Return ``value`` as an int, refusing anything but a whole number of at least ``minimum``."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, got {value!r}.")
    return int(value)


def even(name: str, value: Any, theorem: str) -> int:
    """Return ``value`` as an int, refusing the odd sizes that ``theorem`` leaves out."""
    size = whole(name, value, 2)
    if size % 2:
        raise InputError(f"{theorem} assumes an even N, got {name}={size}. Use {size - 1} or {size + 1}.")
    return size


def real(name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, strict: bool = False) -> float:
    """Return ``value`` as a finite float between ``low`` and ``high``, which ``strict`` excludes."""
    number = float(value) if isinstance(value, Real) else math.nan
    if not math.isfinite(number) or not (low < number < high if strict else low <= number <= high):
        raise InputError(
            f"{name} must be a finite number {'strictly ' * strict}between {low:g} and {high:g}, got {value!r}."
        )
    return number


def one_of(name: str, value: Any, options: Collection[str]) -> None:
    """Refuse a ``value`` that is not among ``options``."""
    if not isinstance(value, str) or value not in options:
        raise InputError(f"{name} must be one of {', '.join(map(repr, options))}, got {value!r}.")


def array(name: str, value: ArrayLike, *trailing: int | None, dtype: type = complex) -> np.ndarray:
    """Return a finite array whose last axes have the sizes ``trailing``, where None stands for any size."""
    if dtype is float and isinstance(value, np.ndarray) and np.iscomplexobj(value):
        raise InputError(f"{name} must be real, got complex numbers.")
    try:
        result: np.ndarray = np.asarray(value, dtype=dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of {dtype.__name__} numbers: {error}") from None
    last = result.shape[result.ndim - len(trailing) :]
    if result.ndim < len(trailing) or any(want not in (None, got) for want, got in zip(trailing, last, strict=True)):
        wanted = ", ".join("any" if size is None else str(size) for size in trailing)
        raise InputError(f"{name} must have shape (..., {wanted}), got {result.shape}.")
    if not np.isfinite(result).all():
        raise InputError(f"{name} holds NaN or infinity. Pass finite numbers only.")
    return result


def within(amount: float, limit: int, what: str, cure: str) -> None:
    """Refuse, before it begins, work whose size ``amount`` lies past ``limit``."""
    if amount > limit:
        size = f"{int(amount):,}" if amount < 1e15 else f"about 1e{math.log10(amount):.0f}"
        raise LimitError(f"This needs {size} {what}; the limit is {limit:,}. {cure}")


def _plain(value: Any) -> Any:
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, complex):
        return [value.real, value.imag]
    return str(value) if isinstance(value, Fraction) else value


class Result:
    """Base of the frozen dataclasses that the theory packages return."""

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON types: a complex number as ``[real, imag]``, a fraction as ``"p/q"``."""
        return {field.name: _plain(getattr(self, field.name)) for field in fields(self)}  # type: ignore[arg-type]
