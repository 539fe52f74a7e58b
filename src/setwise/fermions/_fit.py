"""Fitting a wavefunction to a given antisymmetric function in the L² norm."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from setwise.errors import FitError, InputError
from setwise.fermions._ansatz import Wavefunction
from setwise.fermions._checks import finite, whole
from setwise.fermions._system import Space

Target = Callable[[np.ndarray], ArrayLike]
_CHUNK = 2048


@dataclass(frozen=True)
class FunctionFit:
    """An estimate of ``‖ψ - f‖² / ‖f‖²`` from fresh samples, its standard error, and each step's training error."""

    error: float
    standard_error: float
    history: tuple[float, ...]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def fit_function(
    wavefunction: Wavefunction,
    target: Target,
    *,
    steps: int = 600,
    batch_size: int = 256,
    learning_rate: float = 0.02,
    samples: int = 100_000,
    seed: int = 0,
) -> FunctionFit:
    """Train ``wavefunction`` in place to equal ``target``, and estimate the relative squared error that is left.

    The orbitals restart as the target's natural orbitals. Adam then maximises the overlap, on points drawn more often
    where the target is large. The norm is the uniform one on a ring (5.7), and Lebesgue's elsewhere.

    Args:
        target: Maps a NumPy array of positions (points, particles, dim) to one value a point. For G*, pass
            ``lambda x: wave(np.exp(1j * x[..., 0]))`` and a wavefunction with ``complex=True`` and enough ``n_basis``.
        samples: The number of training points, and again of fresh points for the estimate.

    Examples:
        >>> from setwise.fermions import Slater, ring
        >>> fit = fit_function(Slater(ring(2)), lambda x: np.sin(x[:, 0, 0] - x[:, 1, 0]), samples=1000)
        >>> fit.error < 0.01
        True
    """
    steps, batch_size = whole("steps", steps, 0), whole("batch_size", batch_size, 2)
    samples, rate = whole("samples", samples, 100), finite("learning_rate", learning_rate, above=0)
    generator = torch.Generator().manual_seed(whole("seed", seed, 0, 2**63 - 1))
    x, log_density = _draw(wavefunction.space, samples, generator)
    values = _evaluate(target, x) * (-log_density / 2).exp()
    if not (norm := values.abs().square().mean().sqrt()) > 0:
        raise InputError("The target is zero at every point tried, so there is nothing to fit.")
    if not wavefunction.complex and values.imag.abs().max() > 1e-9 * values.abs().max():
        raise InputError("The target is complex and the wavefunction is real. Build it with complex=True.")
    values = values / norm
    odds = 1 + values.abs().square()
    wavefunction.start_from(
        _natural_orbitals(wavefunction, target, x[odds.multinomial(64, True, generator=generator)], generator),
        generator,
    )

    def model(points: Tensor, log_density: Tensor) -> Tensor:
        phase, log = wavefunction(points)
        return phase * (log - log_density / 2).exp()

    parameters, history = list(wavefunction.parameters()), []
    means, squares = ([torch.zeros_like(parameter) for parameter in parameters] for _ in range(2))
    cumulative = (odds / odds.sum()).cumsum(0)
    for step in range(1, steps + 1):
        chosen = torch.searchsorted(cumulative[:-1], torch.rand(batch_size, generator=generator, dtype=torch.float64))
        ours, theirs = (part / odds[chosen].sqrt() for part in (model(x[chosen], log_density[chosen]), values[chosen]))
        fidelity = (ours.conj() * theirs).sum().abs().square() / (
            ours.abs().square().sum() * theirs.abs().square().sum()
        )
        gradients = torch.autograd.grad(-fidelity.log(), parameters)
        history.append(1 - fidelity.item())
        if not (size := torch.cat([gradient.flatten() for gradient in gradients]).norm()).isfinite():
            continue
        # Adam by hand: importing torch.optim's machinery takes longer than a small fit.
        pace = rate * min(1, step / 20) * (1 + math.cos(math.pi * step / steps)) / 2
        with torch.no_grad():
            for parameter, gradient, mean, square in zip(parameters, gradients, means, squares, strict=True):
                gradient = gradient / size.clamp(min=1)
                mean.lerp_(gradient, 0.1)
                square.lerp_(gradient.square().mean(), 0.01)
                parameter.sub_(pace * mean / (1 - 0.9**step) / ((square / (1 - 0.99**step)).sqrt() + 1e-8))

    @torch.no_grad()
    def everywhere(points: Tensor, log_density: Tensor) -> Tensor:
        return torch.cat(list(map(model, points.split(_CHUNK), log_density.split(_CHUNK))))

    ours = everywhere(x, log_density)
    if not (scale := norm * (ours.conj() * values).sum() / ours.abs().square().sum()).isfinite():
        raise FitError("The fit diverged. Build the wavefunction anew and lower learning_rate.")
    wavefunction.rescale(scale)
    x, log_density = _draw(wavefunction.space, samples, generator)
    values = _evaluate(target, x) * (-log_density / 2).exp()
    misses, sizes = (everywhere(x, log_density) - values).abs().square(), values.abs().square()
    error = misses.mean() / sizes.mean()
    spread = (misses - error * sizes).std() / sizes.mean()
    return FunctionFit(float(error), float(spread) / math.sqrt(samples), tuple(history))


def _draw(space: Space, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Return independent configurations and their log density, up to a constant."""
    shape = (count, space.n_particles, space.dim)
    if space.kind == "ring":
        x = 2 * math.pi * torch.rand(shape, generator=generator, dtype=torch.float64)
        return x, x.new_zeros(count)
    centres = torch.tensor(space.nuclei or [[0.0] * space.dim], dtype=torch.float64)
    width = space.length * (1.5 if space.nuclei else math.sqrt(0.5 + space.n_particles ** (1 / space.dim) / 2))
    x = centres[torch.randint(len(centres), shape[:2], generator=generator)]
    x = x + width * torch.randn(shape, generator=generator, dtype=torch.float64)
    return x, ((x[..., None, :] - centres).square().sum(-1) / (-2 * width**2)).logsumexp(-1).sum(-1)


def _evaluate(target: Target, x: Tensor) -> Tensor:
    values = []
    for chunk in x.split(8 * _CHUNK):
        found = np.asarray(target(chunk.numpy().copy()), dtype=complex)
        if found.shape != (len(chunk),) or not np.isfinite(found).all():
            raise InputError(
                f"The target must return one finite value a point, of shape ({len(chunk)},); got shape {found.shape}"
                f"{'' if np.isfinite(found).all() else ', not all finite'}."
            )
        values.append(torch.from_numpy(found))
    return torch.cat(values)


@torch.no_grad()
def _natural_orbitals(
    wavefunction: Wavefunction, target: Target, anchors: Tensor, generator: torch.Generator
) -> list[Tensor]:
    """Move one particle with the rest held at each anchor; return the principal directions of those slices."""
    space, orbitals = wavefunction.space, []
    probes = _draw(space, 16 * wavefunction.basis.size, generator)[0][:, 0]
    design = wavefunction.basis(probes[None])[0] / math.sqrt(len(probes))
    frame, triangle = torch.linalg.qr(design if not wavefunction.complex else design.to(torch.complex128))
    for rows in space.spins:
        x = anchors[:, None].repeat(1, len(probes), 1, 1)
        x[:, :, rows.start] = probes
        slices = _evaluate(target, x.flatten(0, 1)).reshape(x.shape[:2]).T
        slices = slices / slices.norm(dim=0).clamp(min=1e-300)
        directions = torch.linalg.svd(frame.mH @ (slices if wavefunction.complex else slices.real))[0]
        columns = torch.linalg.solve_triangular(triangle, directions, upper=True)
        orbitals.append(columns / columns.norm(dim=0))
    return orbitals
