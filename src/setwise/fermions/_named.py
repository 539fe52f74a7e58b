"""Systems by the names and flags of the command line. A flag that does not apply is refused, never ignored."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from setwise.errors import InputError
from setwise.fermions._models import calogero_sutherland, quantum_dot, ring, trap
from setwise.fermions._molecule import molecule
from setwise.fermions._system import System

_MODELS: dict[str, Callable[..., System]] = {
    "ring": ring,
    "calogero-sutherland": calogero_sutherland,
    "trap": trap,
    "dot": quantum_dot,
}


def named_system(name: str | None, geometry: Path | None, atoms: str | None, **flags: Any) -> System:
    """Build the one system that is described. Flags that are None take the system's defaults."""
    if sum(source is not None for source in (name, geometry, atoms)) != 1:
        raise InputError(
            'Describe one system: give an XYZ file, or --atoms "Li 0 0 0; H 0 0 1.595", or --system with --particles.'
        )
    given = {flag: value for flag, value in flags.items() if value is not None}
    if name is not None and name not in _MODELS:
        raise InputError(f"There is no system {name!r}. Choose from {', '.join(_MODELS)}, or give --atoms.")
    if name is not None and "particles" not in given:
        raise InputError(f"--system {name} needs a size. Give --particles.")
    build: Callable[..., System] = molecule if name is None else _MODELS[name]
    subject = given.pop("particles") if name is not None else geometry or atoms
    for flag in given:
        if flag not in inspect.signature(build).parameters:
            raise InputError(f"--{flag} does not apply to {f'--system {name}' if name else 'atoms'}. Leave it out.")
    return build(subject, **given)
