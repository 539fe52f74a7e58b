"""What a fit found, and what `evaluate` measured."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

from setwise._records import record
from setwise._tasks.metrics import Score

Scores = dict[str, dict[str, Score]]


def format_table(layers: Sequence[dict[str, Any]]) -> tuple[list[str], list[list[str]]]:
    keys = ("width", "reads", "weights", "grid", "accumulator")
    return ["layer", *keys], [[layer["name"], *(str(layer[key]) for key in keys)] for layer in layers]


@dataclass(frozen=True)
class Evaluation:
    """Scores on given sets, as ``scores[name][metric]``: the ``model``, and the best ``constant`` in training.

    With two classes, F1 is that of ``positive_class``: 1, yes or true, and otherwise the rarer in training.
    """

    task: str
    metric: str
    n_sets: int
    scores: Scores
    positive_class: Any

    @property
    def main_scores(self) -> dict[str, Score]:
        """Each one's score in ``metric``."""
        return {name: row[self.metric] for name, row in self.scores.items()}

    def to_dict(self) -> dict[str, Any]:
        scores = {name: {key: score.to_dict() for key, score in row.items()} for name, row in self.scores.items()}
        return {
            "task": self.task,
            "metric": self.metric,
            "sets": self.n_sets,
            "scores": scores,
            "positive_class": self.positive_class,
        }

    def _repr_html_(self) -> str:
        """Show the scores as a table in a notebook."""
        header, rows = self.table()
        lines = [
            [f"<th>{escape(cell)}</th>" for cell in header],
            *([f"<td>{escape(cell)}</td>" for cell in row] for row in rows),
        ]
        notes = "".join(f"<p>{escape(note)}</p>" for note in self._notes())
        return "<table>" + "".join(f"<tr>{''.join(line)}</tr>" for line in lines) + f"</table>{notes}"

    def _notes(self) -> list[str]:
        return []

    def table(self, most: int | None = None) -> tuple[list[str], list[list[str]]]:
        """Return a header and rows of text, for at ``most`` so many metrics, the chosen one first."""
        metrics = sorted(self.scores["model"], key=lambda name: name != self.metric)[:most]
        named = {} if self.positive_class is None else {"f1": f"f1 of {self.positive_class}"}
        return ["", *(named.get(key, key) for key in metrics)], [
            [name, *(str(row[key]) for key in metrics)] for name, row in self.scores.items()
        ]


@record(
    "fit_summary",
    "task metric n_sets scores positive_class blend winner verdict method optimistic complete sizes warnings "
    "findings left_out n_trained",
)
@dataclass(frozen=True)
class FitSummary(Evaluation):
    """Held-out scores of the ``model``, of each candidate and of the baselines, and what was chosen.

    Attributes:
        blend: Each candidate's share in the model.
        winner: The best of the model and the baselines, by ``metric``.
        verdict: That comparison in plain words.
        method: Where the scores come from.
        optimistic: Whether the scored sets also played a part in the choice.
        complete: False if training was stopped early.
        sizes: With ``bits`` or ``sparsity``, the size of the network and of its ``float`` twin: the ``neurons`` and
            ``weights`` that are switched on, their ``bytes`` with the biases, and each matrix's ``grids``.
            An ``integer`` network adds the ``bits`` that it stores, its number of ``inputs``, the formats of its
            ``layers``, the ``max_size`` for which they are proven, and its ``operations``.
        warnings: What the audit found: leaks, and reasons to trust the scores less.
        findings: The same as data: each one's ``code``, ``outcome``, ``place``, ``figures`` and ``message``.
        left_out: The reason for each column that was not used. One of a further table is ``TABLE.COL``.
        n_trained: The number of sets that the model learnt from. A model of an earlier release has None.
    """

    blend: dict[str, float]
    winner: str
    verdict: str
    method: str
    optimistic: bool
    complete: bool
    sizes: dict[str, dict[str, Any]] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    findings: tuple[dict[str, Any], ...] = ()
    left_out: dict[str, str] = field(default_factory=dict)
    n_trained: int | None = None

    @property
    def model(self) -> str:
        """The one candidate that was chosen, or ``blend``."""
        return next(iter(self.blend)) if len(self.blend) == 1 else "blend"

    @property
    def choice(self) -> str:
        """The choice in plain words."""
        if len(self.blend) == 1:
            return f"The model is {self.model}."
        return f"The model is a blend of {', '.join(f'{name} {share:.0%}' for name, share in self.blend.items())}."

    def _notes(self) -> list[str]:
        return [self.method, self.choice, self.verdict, *(f"Warning: {warning}" for warning in self.warnings)]

    def size_table(self) -> tuple[list[str], list[list[str]]]:
        """Return a header and rows of text: each network's size beside its score."""
        keys = ("neurons", "weights", "bytes")
        rows = [
            [name, *(f"{size[key]:,}" for key in keys), str(self.scores[name][self.metric])]
            for name, size in self.sizes.items()
        ]
        return ["", *keys, self.metric], rows

    def format_table(self) -> tuple[list[str], list[list[str]]]:
        """Return a header and rows of text: the fixed-point formats of an integer network's layers."""
        return format_table(self.sizes["integer"]["layers"])

    def size_notes(self) -> list[str]:
        """Return what the sizes and formats mean, and an integer network's operations."""
        if (size := self.sizes.get("integer")) is None:
            grids = ", ".join(sorted({grid for each in self.sizes.values() for grid in each["grids"].values()}))
            return [f"Weights lie on the grids {grids}. Biases, accumulators and activations are float32."] * bool(
                grids
            )
        row, added, head, mean = size["operations"].values()
        return [
            "fixed<W,I> has W bits, I of them before the point. Biases have their accumulator's format. It is proven "
            f"that none overflows on a set of up to {size['max_size']:,} rows; --max-size sets another limit.",
            f"Each row has {size['inputs']:,} inputs, and takes {row:,} multiply-adds and {added:,} additions. "
            f"The head takes {head:,} multiply-adds. That is {round(mean) * row + head:,} multiply-adds for a set of "
            f"the mean size, {round(mean):,} rows.",
        ]

    def to_dict(self) -> dict[str, Any]:
        names: tuple[str, ...] = ("model", "blend", "winner", "verdict", "method", "optimistic", "complete", "sizes")
        names += ("warnings", "findings", "left_out", "n_trained")
        return super().to_dict() | {name: getattr(self, name) for name in names}
