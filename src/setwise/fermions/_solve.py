"""Variational Monte Carlo from start to finish: choose an ansatz, train it, and measure it afresh."""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from torch import nn

from setwise._files import PathLike, check_output
from setwise._render.terminal import progress_bar
from setwise._signals import deferred_interrupt
from setwise.errors import InputError, SetwiseWarning
from setwise.fermions._ansatz import ANSATZE, Slater, Wavefunction
from setwise.fermions._checks import finite, whole
from setwise.fermions._derivatives import check_match, trained
from setwise.fermions._estimate import Estimate, sample_energy
from setwise.fermions._gain import Gain, measure_gain
from setwise.fermions._optimiser import Optimiser
from setwise.fermions._plane_waves import SlaterEnergy, crystallise, minimise, needs_plane_waves
from setwise.fermions._result import FEWEST_STEPS, GroundState, drift, judge, tolerance
from setwise.fermions._sampler import Walkers
from setwise.fermions._storage import Checkpoint, p_exponents_of
from setwise.fermions._system import System

_TESTED_PARTICLES = {"atoms": 6, "trap": 5, "ring": 7}
_FEWEST_SAMPLES, _MOST_SAMPLES = 2**15, 2**20
_MOST_STEPS = 3000
_CHECKPOINT_SECONDS = 10.0
_TRAINING_SHARE = 0.7  # Of the progress bar.


def ground_state(
    system: System,
    ansatz: str | nn.Module | None = None,
    *,
    n_determinants: int | None = None,
    steps: int | None = None,
    walkers: int = 256,
    samples: int | None = None,
    seed: int = 0,
    threads: int = 1,
    time_limit: float | None = None,
    checkpoint: PathLike | None = None,
    verbose: bool = False,
) -> GroundState:
    """Minimise the energy of a wavefunction, then estimate it in a fresh, unclipped run with frozen parameters.

    Args:
        ansatz: ``"slater"``, ``"jastrow"``, ``"backflow"`` or ``"pfaffian"``; or a module, which is trained in place.
            The default is Jastrow in one dimension and backflow otherwise.
        n_determinants: For a named ansatz. The default is 4 for atoms with three or more electrons, and otherwise 1.
        steps: Steps of training, counting those in a checkpoint. By default, training goes on until the energy
            has stopped falling, for at most 3,000 steps.
        samples: Local energies in the final run. By default, enough for the tolerance, up to about a million.
        threads: The arrays are small, so more than one thread seldom helps.
        time_limit: Seconds after which training stops. The final run follows, as it does after a first Ctrl-C.
        checkpoint: A file that training resumes from if it exists, and that is written every ten seconds.

    Examples:
        >>> from setwise.fermions import trap
        >>> round(ground_state(trap(2), "slater", steps=2, samples=1024, verbose=False).energy, 1)
        2.0
    """
    started = time.monotonic()
    seed, walkers = whole("seed", seed, 0, 2**62), whole("walkers", walkers, 16, 8192)
    samples = None if samples is None else whole("samples", samples, 1, 10**9)
    deadline = math.inf if time_limit is None else started + finite("time_limit", time_limit)
    if checkpoint is not None:
        check_output(checkpoint)
    with _threads(whole("threads", threads, 1, 1024)):
        wavefunction = _wavefunction(system, ansatz, n_determinants, seed, p_exponents_of(checkpoint))
        stages = _stages(system) if steps is None else [whole("steps", steps, 0)]
        if system.space.n_particles > (tested := _TESTED_PARTICLES[system.space.kind]):
            warnings.warn(
                f"{system.space.n_particles} particles are more than the {tested} that such systems were tested with. "
                "Expect a slow run and a less accurate energy; try more steps and determinants.",
                SetwiseWarning,
                stacklevel=2,
            )
        with deferred_interrupt() as interrupted, progress_bar("Ground state", enabled=verbose) as update:

            def must_end() -> bool:
                return time.monotonic() >= deadline or interrupted.is_set()

            def needs_more(estimate: Estimate) -> bool:
                noisy = estimate.standard_error > tolerance(system, estimate.energy)
                return noisy and estimate.samples < _MOST_SAMPLES and not must_end()

            def show_progress(history: list[float]) -> None:
                note = f"step {len(history)}, energy {np.mean(history[-20:]):.5f}"
                goal = next(stage for stage in stages if stage >= len(history))
                update(_TRAINING_SHARE * len(history) / goal, note)

            def should_stop(history: list[float]) -> bool:
                show_progress(history)
                return must_end() or len(history) >= stages[-1] or _seems_settled(system, history, stages)

            at_minimum, variance, gain = False, math.inf, None
            if isinstance(wavefunction, Slater) and needs_plane_waves(system, wavefunction):
                if checkpoint is not None:
                    raise InputError("This energy is minimised without sampling, in seconds. Leave the checkpoint out.")
                start_energy, history, at_minimum = _descend(wavefunction, stages[-1], should_stop)
            else:
                history, variance, gain = _train(
                    system, wavefunction, walkers, seed, checkpoint, stages, show_progress, must_end
                )
                start_energy = history[0] if history else math.nan
            if interrupted.is_set():
                warnings.warn(
                    f"Interrupted after {len(history)} steps. Measuring the result; interrupt again to stop at once.",
                    SetwiseWarning,
                    stacklevel=2,
                )
                samples = min(samples or _FEWEST_SAMPLES, _FEWEST_SAMPLES)
            wanted_error = math.inf
            if samples is None and history:  # Enough for a third of the tolerance, if every second one is independent.
                allowed = tolerance(system, history[-1])
                samples = int(min(max(18 * variance / allowed**2, _FEWEST_SAMPLES), 2**17))
                if not must_end():  # Rare, large local energies can leave that guess too small.
                    wanted_error = 0.4 * allowed
            estimate = sample_energy(
                system,
                wavefunction,
                samples or 2**16,
                walkers,
                seed + 2**62 - 1,
                lambda done: update(_TRAINING_SHARE + (1 - _TRAINING_SHARE) * done, "final run"),
                wanted_error,
                needs_more,
            )
    converged, statement = judge(system, estimate, history, at_minimum=at_minimum, gain=gain)
    return GroundState(
        **vars(estimate),
        converged=converged,
        statement=statement,
        ansatz=type(wavefunction).__name__,
        parameters=sum(parameter.numel() for parameter in trained(wavefunction).values()),
        steps=len(history),
        start_energy=start_energy,
        seconds=time.monotonic() - started,
        history=tuple(history),
        system=system,
        wavefunction=wavefunction,
    )


def _wavefunction(
    system: System, ansatz: str | nn.Module | None, n_determinants: int | None, seed: int, p_exponents: int
) -> nn.Module:
    if not isinstance(system, System) or not isinstance(ansatz, str | None):
        check_match(system, ansatz)
    if isinstance(ansatz, nn.Module):
        if n_determinants is not None:
            raise InputError("A wavefunction that is already built keeps its determinants. Leave their number out.")
        return ansatz
    space = system.space
    name = ("jastrow" if space.dim == 1 else "backflow") if ansatz is None else ansatz.lower()
    if name not in ANSATZE:
        raise InputError(f"There is no ansatz {ansatz!r}. Choose from {', '.join(ANSATZE)}.")
    if n_determinants is None:
        n_determinants = 4 if space.kind == "atoms" and space.n_particles > 2 and name != "pfaffian" else 1
    if name == "slater" and space.contact != 1:
        slater = Slater(system, n_determinants=n_determinants, complex=True, n_basis=3 * space.n_particles + 4)
        crystallise(slater, seed)
        return slater
    return ANSATZE[name](
        system, n_determinants=n_determinants, relative=system.uniform, p_exponents=p_exponents, seed=seed
    )


def _stages(system: System) -> list[int]:
    """Return the steps at which a default run ends if its energy has settled. Each is half as long again."""
    stages = [min(max(50 * system.space.n_particles**2, 250), 800) if system.space.dim > 1 else 200]
    while stages[-1] < _MOST_STEPS:
        stages.append(min(stages[-1] * 3 // 2, _MOST_STEPS))
    return stages


def _seems_settled(system: System, history: list[float], stages: list[int]) -> bool:
    """The free test, on the walkers' own energies. It can show a fall, but where they are noisy not its absence."""
    return len(history) in stages and not drift(history, tolerance(system, history[-1]))


def _train(
    system: System,
    wavefunction: nn.Module,
    walkers: int,
    seed: int,
    path: PathLike | None,
    stages: list[int],
    show_progress: Callable[[list[float]], None],
    must_end: Callable[[], bool],
) -> tuple[list[float], float, Gain | None]:
    """Return each step's energy, the typical variance near the end, and what the last third of the steps gained."""
    if not trained(wavefunction):
        return [], math.inf, None
    optimiser = Optimiser(system, wavefunction, walkers, seed)
    checkpoint, saved = None if path is None else Checkpoint(path, system, optimiser, seed), time.monotonic()
    if checkpoint is not None:
        checkpoint.resume()
    energies = [energy for energy, _ in optimiser.history]

    @cache
    def gain_at(step: int) -> Gain:
        later, earlier = optimiser.copy_with(optimiser.average), optimiser.copy_with(optimiser.earlier[0])
        chain = Walkers(system.space, walkers, torch.Generator().manual_seed(seed + step))
        return measure_gain(system, later, earlier, chain, tolerance(system, energies[-1]), must_end)

    while len(energies) < stages[-1]:
        if _seems_settled(system, energies, stages) and gain_at(len(energies)).is_within(
            tolerance(system, energies[-1])
        ):
            break
        optimiser.step()
        energies.append(optimiser.history[-1][0])
        show_progress(energies)
        if must_end():
            break
        if checkpoint is not None and time.monotonic() - saved >= _CHECKPOINT_SECONDS:
            checkpoint.save()
            saved = time.monotonic()
    if checkpoint is not None:
        checkpoint.save()
    gain = gain_at(len(energies)) if len(energies) >= FEWEST_STEPS else None
    optimiser.assign(optimiser.average)
    return energies, float(np.mean([variance for _, variance in optimiser.history[-100:]] or [math.inf])), gain


def _descend(
    slater: Wavefunction, steps: int, should_stop: Callable[[list[float]], bool]
) -> tuple[float, list[float], bool]:
    start_energy, history = SlaterEnergy(slater)().item(), []

    def after_step(energy: float) -> bool:
        history.append(energy)
        return should_stop(history)

    return start_energy, history, steps > 0 and minimise(slater, steps, after_step)


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
