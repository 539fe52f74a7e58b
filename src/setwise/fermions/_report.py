"""The HTML page of a ground state: its figures, the energy during training, and the density."""

from typing import Any

import numpy as np

from setwise._files import PathLike
from setwise._render.figures import new_figure, series_style
from setwise._render.page import Page
from setwise.fermions._result import GroundState, figures
from setwise.fermions._system import pairs_of


def write_report(result: GroundState, path: PathLike) -> None:
    page = Page("Ground state")
    page.paragraph(result.system.description)
    page.table(("Quantity", "Value"), figures(result), left=2)
    page.paragraph(result.statement)
    if len(result.history) > 1:
        figure, axes = new_figure(2)
        for axis, start in zip(axes, (0, len(result.history) // 4), strict=True):
            _energy(axis, result, start)
        page.heading("Energy")
        page.figure(figure, "The energy at each step of training: the whole run, and its last three quarters.")
    figure, axes = new_figure(1 + (result.system.space.n_particles > 1))
    _density(axes, result)
    page.heading("Density")
    page.figure(figure, f"Histograms of {len(result.positions):,} configurations drawn from the final wavefunction.")
    page.write(path)


def _energy(axis: Any, result: GroundState, start: int) -> None:
    steps, energies = np.arange(start, len(result.history)) + 1, np.array(result.history[start:])
    axis.plot(steps, energies, color="#bbbbbb", linewidth=0.6, label="each step")
    blocks = np.array_split(np.stack([steps, energies]), min(25, len(steps)), axis=1)
    axis.plot(*np.transpose([block.mean(1) for block in blocks]), label="block means", **series_style(0, markers=False))
    axis.axhline(result.energy, label="final energy", **series_style(1, markers=False))
    if result.system.exact_energy is not None:
        axis.axhline(result.system.exact_energy, label="exact", **series_style(2, markers=False))
    axis.set(xlabel="step", ylabel="energy" + " (hartree)" * (result.system.space.kind == "atoms"))
    axis.ticklabel_format(useOffset=False)
    axis.legend(frameon=False)


def _density(axes: list[Any], result: GroundState) -> None:
    space, x = result.system.space, result.positions.numpy()
    unit, nuclei = " (bohr)" * (space.kind == "atoms"), np.array(space.nuclei or [[0.0] * space.dim])
    first, second = (side.numpy() for side in pairs_of(space.n_particles))
    gaps = np.linalg.norm(x[:, first] - x[:, second], axis=-1)
    if space.kind == "ring":
        values, name, gaps = x % (2 * np.pi), "angle", abs((gaps + np.pi) % (2 * np.pi) - np.pi)
    elif space.dim == 1:
        values, name = x, "position"
    elif len(nuclei) == 1:
        values, name = np.linalg.norm(x - nuclei, axis=-1), "distance from the centre"
    else:
        offsets = nuclei - nuclei[0]
        direction = max(offsets, key=np.linalg.norm) / np.linalg.norm(offsets, axis=1).max()
        values, name = (x - nuclei[0]) @ direction, "position on the axis of the nuclei"
        for place in offsets @ direction:
            axes[0].axvline(place, **series_style(3, markers=False))
    panels = [(values, name, "particles"), (gaps, "distance between two particles", "pairs")]
    for axis, (sample, label, counted) in zip(axes, panels, strict=False):
        counts, edges = np.histogram(sample, 80, tuple(np.quantile(sample, [0.0005, 0.9995])))
        axis.plot((edges[1:] + edges[:-1]) / 2, counts / np.diff(edges) / len(x), **series_style(0, markers=False))
        axis.set(xlabel=label + unit, ylabel=f"{counted} per unit length", ylim=(0, 1.1 * axis.get_ylim()[1]))
