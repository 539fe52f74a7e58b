"""Fills in the parts of the manual that the code declares: each command's help, and the table of findings."""

import contextlib
import io
from typing import Any

from setwise._cli import build_app
from setwise._schema.findings import catalogue


def on_page_markdown(markdown: str, **_: Any) -> str:
    for mark, make in (("<!-- commands -->", commands), ("<!-- findings -->", findings)):
        if mark in markdown:
            markdown = markdown.replace(mark, make())
    return markdown


def commands() -> str:
    app, sections = build_app(), []
    for command in app.registered_commands:
        with contextlib.redirect_stdout(io.StringIO()) as out:
            app(args=[command.name, "--help"], prog_name="setwise", standalone_mode=False, terminal_width=100)
        sections.append(f"## {command.name}\n\n```text\n{out.getvalue()}```")
    return "\n\n".join(sections)


def findings() -> str:
    rows = [
        f"| {rule.topic} | `{code}` | {rule.about} | {rule.outcome} |"
        for code, rule in catalogue().items()
        if rule.about
    ]
    return "\n".join(["| Topic | Code | What was found | Outcome |", "|---|---|---|---|", *rows])
