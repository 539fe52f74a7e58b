"""Wavefunction files and checkpoints. Both are checksummed archives, and loading them runs no code."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import nn

from setwise._files import PathLike, load_archive, save_archive
from setwise.errors import FormatError, InputError
from setwise.fermions._ansatz import ANSATZE, Wavefunction
from setwise.fermions._optimiser import Optimiser
from setwise.fermions._sampler import Walkers
from setwise.fermions._system import Space, System

_WAVEFUNCTION, _CHECKPOINT = "wavefunction", "ground-state checkpoint"
_VERSION = 2
# The options of a wavefunction that version 1 does not name.
_IMPLIED = {"p_exponents": 1}


def save_wavefunction(wavefunction: nn.Module, path: PathLike) -> None:
    """Store one of the four ansätze, with its particles and geometry. The potential is not stored.

    Examples:
        >>> from setwise.fermions import Slater, trap
        >>> save_wavefunction(Slater(trap(2)), "pair.wavefunction")
    """
    if not isinstance(wavefunction, Wavefunction) or type(wavefunction) not in ANSATZE.values():
        raise InputError("Only the four built-in ansätze can be saved here. Save your own module's state_dict().")
    header = {"ansatz": wavefunction.name, "space": asdict(wavefunction.space), "options": wavefunction.options}
    arrays = {name: parameter.detach().numpy() for name, parameter in wavefunction.named_parameters()}
    save_archive(path, _WAVEFUNCTION, _VERSION, header, arrays)


def load_wavefunction(path: PathLike) -> Wavefunction:
    """Return the wavefunction that `save_wavefunction` or ``setwise ground-state -o`` stored.

    Examples:
        >>> from setwise.fermions import Jastrow, trap
        >>> save_wavefunction(Jastrow(trap(2)), "pair.wavefunction")
        >>> type(load_wavefunction("pair.wavefunction")).__name__
        'Jastrow'
    """
    _, header, arrays = load_archive(path, _WAVEFUNCTION, _VERSION)
    try:
        wavefunction = ANSATZE[header["ansatz"]](Space.from_dict(header["space"]), **_IMPLIED | header["options"])
        wavefunction.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    except (KeyError, TypeError, RuntimeError) as error:
        raise FormatError(f"'{path}' does not describe a wavefunction of this release. Make it anew.") from error
    return wavefunction


def p_exponents_of(checkpoint: PathLike | None) -> int:
    """Return the basis that a checkpoint's run began with, or that of a new run."""
    if checkpoint is None or not Path(checkpoint).exists():
        return 2
    options = load_archive(checkpoint, _CHECKPOINT, _VERSION)[1]["ansatz"][1]
    return (_IMPLIED | (options or {}))["p_exponents"]


class Checkpoint:
    """A file that holds an optimiser's state, and refuses to resume any other run."""

    def __init__(self, path: PathLike, system: System, optimiser: Optimiser, seed: int) -> None:
        self._path, self._optimiser = path, optimiser
        module = optimiser.wavefunction
        self._run: dict[str, Any] = {
            "system": system.description,
            "ansatz": [type(module).__name__, module.options if isinstance(module, Wavefunction) else None],
            "number of parameters": len(optimiser.vector),
            "number of walkers": len(optimiser.walkers.x),
            "seed": seed,
        }
        self._potential = system.potential
        self._probes = Walkers(system.space, 4, torch.Generator().manual_seed(0)).x

    def resume(self) -> None:
        if not Path(self._path).exists():
            return
        version, run, state = load_archive(self._path, _CHECKPOINT, _VERSION)
        if version == 1:  # The number of parameters tells whether its basis is the same.
            name, options = run["ansatz"]
            own = self._run["ansatz"][1] or {}
            run["ansatz"] = [name, options and options | {key: own.get(key) for key in _IMPLIED}]
            state["earlier"] = state["average"][None].repeat(3, 0)
        changed = [name for name, value in self._run.items() if run.get(name) != value]
        # A user's potential is code, so it is recognised by its values.
        if changed or not self._potential(torch.tensor(state["probes"])).allclose(torch.tensor(state["potential"])):
            raise InputError(
                f"The checkpoint '{self._path}' belongs to a run with another {(changed or ['potential'])[0]}. "
                "Repeat that run's settings, or choose another checkpoint file."
            )
        self._optimiser.restore(state)

    def save(self) -> None:
        probes = {"probes": self._probes.numpy(), "potential": self._potential(self._probes).detach().numpy()}
        save_archive(self._path, _CHECKPOINT, _VERSION, self._run, self._optimiser.state() | probes)
