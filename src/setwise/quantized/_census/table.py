"""The census over ranges of sizes, as a table and a plot."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice, product
from math import ceil, floor, log2
from pathlib import Path
from typing import TYPE_CHECKING, Any

from setwise._exact.numbers import rounded
from setwise._files import PathLike, check_output, write_atomic
from setwise.errors import InputError, LimitError, OutputError
from setwise.quantized._census.count import Census, census

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Sizes = int | Iterable[int] | None

_MOST_ROWS = 1000


@dataclass(frozen=True)
class CensusTable:
    """One `Census` for each size. ``refusals`` says why a row that was asked for has only bounds."""

    rows: tuple[Census, ...]
    refusals: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return {
            "networks": [row.networks for row in self.rows],
            "functions": [row.functions for row in self.rows],
            "rows": [row.to_dict() for row in self.rows],
            "refusals": list(self.refusals),
        }

    def plot(self) -> Figure:
        """Return a Matplotlib figure of the counts and bounds in bits, against the size that varies most."""
        from matplotlib.ticker import MaxNLocator

        from setwise._render.figures import new_figure, series_style

        along, *others = sorted(_size_names(self), key=lambda name: -len({getattr(row, name) for row in self.rows}))
        panels: dict[str, list[Census]] = {}
        for row in self.rows:
            title = ", ".join([*(f"{name} {getattr(row, name)}" for name in others), f"grid ${_tex(row)}$"])
            panels.setdefault(title, []).append(row)
        figure, axes = new_figure(len(panels), width=5.2 if len(panels) == 1 else 3.6, height=4)
        for axis, (title, rows) in zip(axes, panels.items(), strict=True):
            series: dict[str, list[Any]] = {
                "functions (exact)": [row.functions and log2(row.functions) for row in rows],
                "networks (exact)": [row.networks and log2(row.networks) for row in rows],
                "proven upper bound": [row.bounds.upper_bits for row in rows],
                "proven lower bound": [row.bounds.lower_bits for row in rows],
            }
            for index, (name, bits) in enumerate(series.items()):
                style = series_style(index, markers=index < 2 or len(rows) == 1)
                values = [float("nan") if value is None else value for value in bits]
                shown = name if any(value is not None for value in bits) else None
                axis.plot([getattr(row, along) for row in rows], values, label=shown, **style)
            axis.set(xlabel=along, ylabel="bits (log2 of the count)", title=title)
            sizes = [getattr(row, along) for row in rows]
            if min(sizes) > 0 and max(sizes) > 30 * min(sizes):
                axis.set(xscale="log", yscale="log")
            else:
                axis.set_ylim(bottom=0)
                axis.xaxis.set_major_locator(MaxNLocator(nbins=6, integer=True))
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
        return figure


def census_table(*, depth: Sizes = None, width: Sizes = None, connections: Sizes = None, **options: Any) -> CensusTable:
    """Run `census` for every combination of the sizes, such as ``depth=3, width=range(1, 9)``.

    ``options`` are those of `census`, and its limits apply to each row. A row past them keeps its bounds.

    Examples:
        >>> [row.functions for row in census_table(depth=2, width=range(1, 4)).rows]
        [47, 255, 1005]
    """
    sizes = [_listed(values) for values in (depth, width, connections)]
    if not 0 < len(sizes[0]) * len(sizes[1]) * len(sizes[2]) <= _MOST_ROWS:
        raise InputError(f"A table holds 1 to {_MOST_ROWS} rows. Give ranges that are not empty, or shorter ones.")
    rows, refusals = [], []
    refused: list[tuple[int, ...]] = []
    for choice in product(*sizes):
        family: dict[str, Any] = dict(zip(("depth", "width", "connections"), choice, strict=True)) | options
        uncounted: dict[str, Any] = {**family, "bounds_only": True}
        row = census(**uncounted)
        size = tuple(value for value in choice if value is not None)
        # A family that holds a refused one would be refused too, only later.
        if not any(all(a <= b for a, b in zip(smaller, size, strict=True)) for smaller in refused):
            try:
                row = census(**family)
            except LimitError as error:
                refused.append(size)
                refusals.append(str(error))
        rows.append(row)
    return CensusTable(tuple(rows), tuple(refusals))


def _listed(values: Any) -> list[Any]:
    return list(islice(values, _MOST_ROWS + 1)) if isinstance(values, Iterable) else [values]


def _size_names(table: CensusTable) -> list[str]:
    return ["width", "depth"] if table.rows[0].connections is None else ["connections"]


def _tex(row: Census) -> str:
    return f"Q_{{{row.grid.int_bits}}}^{{{row.grid.frac_bits}}}"


def parse_sizes(text: str | None, flag: str) -> list[int] | None:
    """Read a command-line size: ``3``, the range ``1:4`` with both ends, or several of these with commas."""
    if text is None:
        return None
    sizes: list[int] = []
    for part in text.split(","):
        ends = [end.strip() for end in part.split(":")]
        if len(ends) > 2 or not all(end.isdecimal() and len(end) < 20 for end in ends) or int(ends[0]) > int(ends[-1]):
            raise InputError(f"{flag} is '{text}'. Give a whole number, a rising range such as 1:4, or a list: 2,8,32.")
        sizes += _listed(range(int(ends[0]), int(ends[-1]) + 1))
    return sorted(set(sizes))


def table_text(table: CensusTable) -> tuple[list[str], list[list[str]]]:
    """Return the header and the cells for printing. Bounds are rounded outwards."""
    names = _size_names(table)[::-1]
    cells = [
        [
            *(str(getattr(row, name)) for name in names),
            _shown(row.networks) if row.networks else f"< 2^{ceil(_networks_bits(row)):,}",
            _shown(row.functions),
            "-" if row.redundancy_bits is None else f"{row.redundancy_bits:.1f}",
            "-" if row.functions is None else f"{log2(row.functions):.1f}",
            f"{floor(row.bounds.lower_bits * 10) / 10:,.1f} to {ceil(row.bounds.upper_bits * 10) / 10:,.1f}",
        ]
        for row in table.rows
    ]
    return [*names, "networks", "functions", "redundant bits", "function bits", "proven bits"], cells


def _networks_bits(row: Census) -> float:
    return row.bounds.upper["Proposition 1" if row.connections is None else "networks"]


def _shown(count: int | None) -> str:
    return "-" if count is None else f"{count:,}" if count < 10**15 else f"~{rounded(count)}"


def check_plot_path(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse a path that `save_plot` cannot write."""
    if Path(path).suffix.lower() not in (".png", ".svg"):
        raise OutputError(f"Cannot tell the format of the plot '{path}'. End its name in .png or .svg.")
    check_output(path, inputs=inputs)


def save_plot(table: CensusTable, path: PathLike) -> None:
    """Write the table's plot as PNG or SVG."""
    from setwise._render.figures import figure_bytes

    write_atomic(path, figure_bytes(table.plot(), Path(path).suffix.lower()[1:]))
