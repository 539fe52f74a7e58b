"""Text, tables and progress bars in the terminal. User text is shown literally, never as markup or escape codes."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_LOG_INTERVAL = 15.0


def literal(text: object) -> str:
    """Return ``text`` with control characters, except the line feed, spelled out."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def say(text: object = "", *, style: str = "", error: bool = False) -> None:
    """Print a line to standard output, or to standard error."""
    Console(stderr=error, soft_wrap=True).print(Text(literal(text), style=style))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], *, left: int = 1) -> None:
    """Print a table whose first ``left`` columns are aligned left and the others right."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(Text(literal(name)), justify="left" if index < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(literal(cell).replace("\n", "\\n")) for cell in row))
    console = Console()
    (console if console.is_terminal else Console(width=200)).print(table)


@contextmanager
def progress_bar(description: str, *, enabled: bool = True) -> Iterator[Callable[..., None]]:
    """Show progress on standard error. Yields ``update(fraction, note="")``, with ``fraction`` from 0 to 1.

    In a log file the bar becomes a plain line now and then.
    """
    console = Console(stderr=True)
    if not enabled:
        yield lambda fraction, note="": None
    elif console.is_terminal or console.is_jupyter:
        note_column = TextColumn("{task.fields[note]}", markup=False)
        columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn())
        with Progress(*columns, TimeElapsedColumn(), note_column, console=console, refresh_per_second=4) as bar:
            task = bar.add_task(literal(description), total=1.0, note="")
            yield lambda fraction, note="": bar.update(task, completed=fraction, note=literal(note))
    else:
        last = -_LOG_INTERVAL

        def log(fraction: float, note: str = "") -> None:
            nonlocal last
            if time.monotonic() - last >= _LOG_INTERVAL:
                last = time.monotonic()
                say(f"{description}: {fraction:.0%} {note}".rstrip(), error=True)

        yield log
