"""What the columns of nested sets are called, in the user's words."""

from collections.abc import Sequence

from setwise._schema.horizon import Horizon
from setwise._schema.nesting import DOWN, LATEST, PERIODS, TREND, Block, Measure, Past, Step, Summary, Window
from setwise._schema.paths import steps_up
from setwise._schema.schema import Schema

_DAY = 86_400
_UNITS = (("day", _DAY), ("hour", 3600), ("minute", 60), ("second", 1))


class Namer:
    """``unit`` is the length of a horizon, in seconds if times are ``dated``."""

    def __init__(self, schema: Schema, unit: float, dated: bool) -> None:
        self.schema = schema
        self.unit = unit
        self.dated = dated
        self.time = "days" if dated else "time"

    def summary(self, block: Block, summary: Summary) -> str:
        rows, statistic, measure = self.rows(block.path), summary.statistic, summary.measure
        if not block.chain:
            return self._of_one_row(rows, summary)
        window = self._window(summary.window)
        if measure is None:
            return self._of_counting(block, summary)
        if measure.category is not None:
            return f"{'share' if statistic == 'mean' else 'count'} of {rows} with {self._measure(measure)}{window}"
        if summary.window == Window("rows", 1):
            return f"last {self._measure(measure)} of {rows}"
        return f"{statistic} of {self._measure(measure)} of {rows}{window}"

    def past(self, past: Past) -> str:
        outcome = "outcome" if past.category is None else f"outcome = {past.category}"
        if not past.windows:
            return f"last known {outcome}"
        if past.fading:
            return f"mean {outcome} with a half-life of {past.windows} known window{'s' if past.windows > 1 else ''}"
        if past.windows == 1:
            return f"{outcome} in the last {self._length(1)}"
        return f"mean {outcome} in the last {past.windows} windows of {self._length(1)}"

    def rows(self, path: Sequence[Step]) -> str:
        """Name what a path reaches, from its end: ``items of orders``, or ``orders of its region_id``."""
        parts = []
        for step in path:
            if step.move in (DOWN, LATEST):
                parts.append(("the latest of " if step.move == LATEST else "") + step.table + self._which(step))
            else:
                parts.append(f"{'the' if parts else 'its'} {','.join(step.columns)}")
        return " of ".join(reversed(parts))

    def _which(self, step: Step) -> str:
        """Name the link, if its table has several to that parent or it leads to its own table."""
        n_links = sum(other.parent == step.parent for other in steps_up(self.schema, step.table))
        return f" (by {','.join(step.columns)})" if n_links > 1 or step.table == step.parent else ""

    def _of_counting(self, block: Block, summary: Summary) -> str:
        """Name a summary that looks at no column."""
        rows, window, size = self.rows(block.path), self._window(summary.window), summary.window.size
        match summary.statistic:
            case "since first" | "since last":
                return f"{self.time} since the {summary.statistic.split()[1]} of {rows}{window}"
            case "span":
                return f"{self.time} from the first to the last of {rows}"
            case "active":
                return f"periods of {self._length(1 / PERIODS)} with {rows}{window}"
            case "rate":
                return f"{rows} per {self._length(1)} since the first"
            case "trend":
                return f"count of {rows}{window} over that with {self._length(size * TREND)}"
            case "each":
                return f"{self.rows(block.path[-1:])} for each of {self.rows(block.path[:-1])}{window}"
        return f"count of {rows}{window}"

    def _of_one_row(self, row: str, summary: Summary) -> str:
        if summary.statistic == "exists":
            return f"has {row}"
        if summary.measure is None:
            name = f"age in {self.time}"
        elif summary.statistic == "age":
            name = f"days since {summary.measure.column}"
        else:
            name = self._measure(summary.measure)
        return f"{name} of {row}" if row else name

    def _measure(self, measure: Measure) -> str:
        name = f"{','.join(measure.lookup.columns)}.{measure.column}" if measure.lookup else measure.column
        return name if measure.category is None else f"{name} = {measure.category}"

    def _window(self, window: Window) -> str:
        if window.kind == "rows":
            return " among the latest" if window.size == 1 else f" among the last {window.size:g}"
        if window.kind == "fading":
            return f" with a half-life of {self._length(window.size)}"
        return f" in the last {self._length(window.size)}" if window.kind == "last" else ""

    def _length(self, horizons: float) -> str:
        length = horizons * self.unit
        if not self.dated:
            return f"{length:g}"
        word, seconds = next((each for each in _UNITS if length >= each[1]), _UNITS[-1])
        return str(Horizon(round(length / seconds, 1), word))
