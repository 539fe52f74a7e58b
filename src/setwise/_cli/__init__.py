"""The command line. Each file without a leading underscore holds one ``command``, named after the file.

Command files import only Typer and `_common` at the top, so that ``--help`` answers at once.
"""

import atexit
import gc
import pkgutil
import sys
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from typing import Annotated, Any

import typer

import setwise
from setwise._cli._common import Command
from setwise._cli._streams import forgiving_streams
from setwise._process import take_over
from setwise._signals import terminate_as_interrupt
from setwise.errors import SetwiseError

_FIRST = "fit predict evaluate explain monitor refit inspect labels diagnose example export shrink equal".split()  # noqa: SIM905


def build_app() -> typer.Typer:
    """Return the Typer application, the main commands first."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(_root)
    names = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    for name in sorted(names, key=lambda name: _FIRST.index(name) if name in _FIRST else len(_FIRST)):
        app.command(name.replace("_", "-"), cls=Command)(import_module(f"{__name__}.{name}").command)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit with its status. Bad input gives one message and status 2."""
    if arguments is None:
        take_over()
        atexit.register(gc.freeze)  # Else every object is searched for cycles once more at exit.
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            with forgiving_streams() if arguments is None else nullcontext(), terminate_as_interrupt():
                build_app()(args=arguments, prog_name="setwise")
        except SetwiseError as error:
            _complain(f"Error: {error}", "red")
            sys.exit(2)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"setwise {setwise.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Neural networks on sets: fit them fast, learn what your data needs, ship them small."""


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _complain(f"Warning: {message}", "yellow")


def _complain(text: str, style: str) -> None:
    from setwise._render.terminal import say

    say(text, style=style, error=True)
