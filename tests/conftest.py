import gc
import json
import os
from dataclasses import dataclass

import pytest

# The suite runs one worker a core. Tests of threading ask for their threads themselves.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
# As on the command line: torch and Numba leave a million lasting objects, which are slow to search for cycles.
gc.set_threshold(200_000, 20, 20)


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run the command line in this process: ``cli("inspect", path, "--json").json``."""
    from setwise._cli import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run
