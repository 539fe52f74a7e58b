"""Options and output that several commands share."""

import json
import math
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

EXIT_CHECK_FAILED = 1
EXIT_UNDECIDED = 3

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")]
Seed = Annotated[int, typer.Option(min=0, help="The same input, seed and thread count give the same result.")]
Threads = Annotated[int | None, typer.Option(min=1, help="CPU threads. Default: every core.", show_default=False)]
TimeLimit = Annotated[
    float | None, typer.Option(min=0, metavar="SECONDS", help="Stop after this long and keep the best so far.")
]
Report = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a self-contained HTML page.")]
# Text, since a path would take a slash from a URL.
Data = Annotated[str, typer.Argument(metavar="DATA", help="A table of sets, a folder of them, or a database.")]
ModelFile = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL", help="A file that fit wrote. predict and evaluate also take an exported .onnx file."
    ),
]
Task = Annotated[str | None, typer.Option(metavar="NAME", help="{tasks}. Default: guessed.")]
Device = Annotated[str, typer.Option(metavar="NAME", help="cpu or cuda.")]


class Command(TyperCommand):
    """Fills in ``{tasks}`` and ``{metrics}`` when its help is shown, so that only then are the tasks imported."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        for option in self.params:
            if isinstance(option, TyperOption) and option.help and option.help.startswith(("{tasks}", "{metrics}")):
                from setwise._tasks.registry import TASKS

                metrics = "; ".join(f"{name}: {', '.join(task.metrics)}" for name, task in TASKS.items())
                option.help = option.help.format(tasks=", ".join(TASKS), metrics=metrics)
        super().format_help(ctx, formatter)


def use_threads(threads: int | None) -> None:
    """Apply ``--threads`` to the libraries that are loaded, and to any that will be, for the rest of the command."""
    if threads is not None:
        from threadpoolctl import threadpool_limits

        os.environ["OMP_NUM_THREADS"] = str(threads)
        threadpool_limits(threads)
        if "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(threads)


def print_json(result: Mapping[str, Any]) -> None:
    """Print strict JSON on standard output: numbers that are not finite become null."""
    print(json.dumps(_strict(result), indent=2, allow_nan=False))


def _strict(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
