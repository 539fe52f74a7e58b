"""Arrays larger than memory."""

import os
import shutil
import tempfile

import numpy as np

from setwise.errors import LimitError


def mapped_array(shape: tuple[int, int]) -> np.ndarray:
    """Return float64 zeros mapped from a nameless temporary file, which vanishes with the array or the process."""
    size, folder = 8 * shape[0] * shape[1], tempfile.gettempdir()
    if not size:
        return np.zeros(shape)
    free = shutil.disk_usage(folder).free
    refusal = LimitError(
        f"Reading this table needs {size / 2**30:.3g} GiB of temporary space, and '{folder}' has "
        f"{free / 2**30:.3g} GiB "
        "free. Set TMPDIR to a folder on a larger disk."
    )
    if size > free:
        raise refusal
    try:
        with tempfile.TemporaryFile() as file:
            # Reserved now, because a full disk under a mapping ends the process without a message.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
            return np.memmap(file, np.float64, "r+", shape=shape)
    except OSError as error:
        raise refusal from error
