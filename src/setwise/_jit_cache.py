"""Numba's cache, made to survive a disk that is full or damaged."""

from pickle import UnpicklingError
from typing import Any

from numba.core.caching import FunctionCache


class OptionalCache(FunctionCache):
    """A cache whose failure, on a full disk or past a quota, only costs a compilation."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except (OSError, EOFError, UnpicklingError):
            self._forget()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError:
            # Numba writes its index first, which may now point at code compiled from an earlier source.
            self._forget()

    def _forget(self) -> None:
        try:
            self.flush()
        except OSError:
            self.disable()
