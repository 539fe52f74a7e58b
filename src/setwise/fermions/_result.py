"""The result of a ground-state search, and the judgement of whether it converged."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import nn

from setwise._files import PathLike
from setwise.fermions._estimate import Estimate
from setwise.fermions._gain import Gain
from setwise.fermions._system import System

FEWEST_STEPS = 100
_LARGEST_R_HAT = 1.05


@dataclass(frozen=True)
class GroundState(Estimate):
    """An `Estimate` for the trained wavefunction, from a fresh run with frozen parameters.

    Attributes:
        converged: Whether the walkers mixed, the error bar is small and training had stopped lowering the energy.
            It does not say that the ansatz can reach the exact energy.
        statement: That judgement in words, with the cure if it is no.
        start_energy: The mean local energy before the first step.
        history: The walkers' mean local energy at each step.
    """

    converged: bool
    statement: str
    ansatz: str
    parameters: int
    steps: int
    start_energy: float
    seconds: float
    history: tuple[float, ...] = field(repr=False)
    system: System = field(repr=False)
    wavefunction: nn.Module = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"system": self.system.to_dict()}

    def write_report(self, path: PathLike) -> None:
        """Write a self-contained HTML page with these figures, and plots of the energy and the density."""
        from setwise.fermions._report import write_report

        write_report(path, self, self.system, self.history, figures(self), self.statement)


def tolerance(system: System, energy: float) -> float:
    """Return the change of energy that counts as none: 1 mHa for atoms, otherwise a relative 1e-4 if that is more."""
    return 1e-3 if system.space.kind == "atoms" else max(1e-3 / system.space.length**2, 1e-4 * abs(energy))


def drift(history: list[float], allowed: float) -> float:
    """Return the change between a run's last two quarters, or 0 if it is noise or too small to matter.

    An excess energy that falls like 1 / steps is still 2.5 times that change, so a third of ``allowed`` matters.
    """
    change, noise = _last_change(history)
    return change if abs(change) > max(allowed / 3, 2 * noise) else 0.0


def _last_change(history: list[float]) -> tuple[float, float]:
    blocks = np.array([block.mean() for block in np.array_split(history[len(history) // 2 :], 20)]).reshape(2, 10)
    return float(blocks[1].mean() - blocks[0].mean()), math.sqrt(np.diff(blocks).var() / 10)


def judge(
    system: System, estimate: Estimate, history: list[float], *, at_minimum: bool = False, gain: Gain | None = None
) -> tuple[bool, str]:
    """Return whether the run converged, and a sentence that says so."""
    allowed, doubts = tolerance(system, estimate.energy), []
    if len(history) < FEWEST_STEPS and not at_minimum and not estimate.variance < (allowed / 100) ** 2:
        doubts.append(f"{len(history)} steps are too few to tell (run at least {FEWEST_STEPS})")
    elif len(history) >= FEWEST_STEPS and (change := drift(history, allowed)):
        doubts.append(f"the energy still moved by {change:+.2g} over the last quarter of training (run more steps)")
    elif gain and not gain.is_within(allowed):
        fall = f"{gain.fall:.2g} ± {gain.standard_error:.1g}"
        doubts.append(
            f"the last third of training gained {fall}, so more than {allowed:.2g} may be left (run more steps)"
        )
    if estimate.r_hat > _LARGEST_R_HAT:
        doubts.append(f"the walkers have not mixed, as R-hat is {estimate.r_hat:.2f} (draw more samples)")
    if estimate.standard_error > allowed:
        doubts.append(f"the standard error is above {allowed:.2g} (draw more samples, or run more steps)")
    if estimate.discarded > 1e-4 * estimate.samples:
        doubts.append(f"{estimate.discarded} local energies were not finite (check the potential)")
    if doubts:
        return False, f"Not converged: {'; '.join(doubts)}."
    return True, (
        f"Converged: the optimiser has stopped gaining, to within {allowed:.2g}. That does not make the energy "
        "accurate: it is an upper bound, up to its error bar, and a richer ansatz may go lower."
    )


def figures(result: GroundState) -> list[tuple[str, str]]:
    """Return the result as labelled lines of text, for the terminal and the page alike."""
    digits = min(9, max(2, 1 - math.floor(math.log10(result.standard_error or 1e-5))))
    unit = " hartree" * (result.system.space.kind == "atoms")
    error = f"± {result.standard_error:.{digits}f}{unit}" if result.samples else "(computed without sampling)"
    rows = [("Energy", f"{result.energy:.{digits}f} {error}")]
    if (exact := result.system.exact_energy) is not None:
        rows.append(("Exact ground state", f"{exact:.{digits}f}"))
    if result.samples:
        rows += [
            ("Variance of the local energy", f"{result.variance:.3g}"),
            ("Autocorrelation time", f"{result.autocorrelation_time:.2f} samples"),
            ("R-hat", f"{result.r_hat:.3f}"),
            ("Acceptance", f"{result.acceptance:.0%}"),
            ("Samples", f"{result.samples:,}" + f" ({result.discarded} discarded)" * bool(result.discarded)),
        ]
    training = f"{result.steps} steps, from an energy of about {result.start_energy:.5g}" if result.steps else "none"
    return [*rows, ("Ansatz", f"{result.ansatz}, {result.parameters} parameters"), ("Training", training)]
