"""Giving a command the data flags."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import typer

from setwise._schema.flags import FLAGS, Flag, Scope

Command = Callable[..., None]


def with_data_flags(command: Command) -> Command:
    """Replace a command's ``reading`` parameter by every data flag.

    The command receives in ``reading`` those that the user gave, as keywords of `read_sets`.
    """
    return _with_flags(command, FLAGS)


def with_reader_flags(command: Command) -> Command:
    """Like `with_data_flags`, for a command whose model already has a schema."""
    return _with_flags(command, [flag for flag in FLAGS if flag.scope is not Scope.SCHEMA])


def _parameter(flag: Flag) -> inspect.Parameter:
    option = typer.Option(flag.declaration, metavar=flag.metavar, help=flag.help, show_default=False)
    annotation = Annotated[flag.type | None, option]  # type: ignore[name-defined]
    return inspect.Parameter(
        f"reading_{flag.name}", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _with_flags(command: Command, flags: Iterable[Flag]) -> Command:
    keyword, added = inspect.Parameter.KEYWORD_ONLY, [_parameter(flag) for flag in flags]
    own = inspect.signature(command, eval_str=True).parameters
    parameters = [parameter.replace(kind=keyword) for name, parameter in own.items() if name != "reading"] + added

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        given = {flag.name.removeprefix("reading_"): arguments.pop(flag.name, None) for flag in added}
        reading = {key: value for key, value in given.items() if value is not None}
        if "time" in reading:
            reading["time"] = ",".join(reading["time"])
        if "tables" in reading:
            from setwise._reading.read import name_tables

            reading["tables"] = name_tables(reading["tables"])
        command(reading=reading, **arguments)

    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
