"""Ways to start faster that only a process of setwise's own may take: a command's, or a worker's."""

import gc
import sys
from contextlib import suppress

_is_ours = False


def take_over() -> None:
    """Say that no other program shares this process."""
    global _is_ours
    _is_ours = True
    # Importing torch and Numba makes a million objects that live until the end. Searching them for cycles, again and
    # again, takes a third of a short command's time.
    gc.set_threshold(200_000, 20, 20)


def preload_lightgbm() -> None:
    """Import LightGBM without scikit-learn and pandas, which take a second and serve only its wrappers.

    Call this before any thread starts, since nothing else can import those two meanwhile.
    """
    if not _is_ours:
        return
    hidden = [name for name in ("sklearn", "pandas") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        with suppress(OSError):  # The learner that needs it names the cure.
            import lightgbm  # noqa: F401
    finally:
        for name in hidden:
            del sys.modules[name]
