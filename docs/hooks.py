"""Fills the command-line page of the manual from each command's own help."""

import contextlib
import io
from typing import Any

from setwise._cli import build_app


def on_page_markdown(markdown: str, **_: Any) -> str:
    if "<!-- commands -->" not in markdown:
        return markdown
    app, sections = build_app(), []
    for command in app.registered_commands:
        with contextlib.redirect_stdout(io.StringIO()) as out:
            app(args=[command.name, "--help"], prog_name="setwise", standalone_mode=False, terminal_width=100)
        sections.append(f"## {command.name}\n\n```text\n{out.getvalue()}```")
    return markdown.replace("<!-- commands -->", "\n\n".join(sections))
