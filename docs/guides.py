"""Runs the guides, and writes what they print and draw into them: `python docs/guides.py [PAGE ...]`.

A ``text`` block that follows a ``sh`` or ``python`` block is that block's output, with the decimals of CSV rounded. The
commands are those of the environment that runs this script, so it also checks an installed release.
"""

import base64
import contextlib
import io
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

DOCS = Path(__file__).resolve().parent
# For each page, the figures that it takes from its reports: the report, and a word of the figure's caption.
PAGES: dict[str, dict[str, tuple[str, str]]] = {
    "databases": {},
    "index": {"digit": ("why.html", "")},
    "forecasting": {},
    "weekly": {},
    "explaining": {"timeline": ("why.html", "")},
    "slides": {"heat-map": ("s2.html", "")},
    "crystals": {"alloys": ("energy.html", "redict")},
    "survival": {"survival": ("patients.html", "Kaplan-Meier curves")},
    "collisions": {"roc": ("tagger.html", "ROC")},
}
WIDTH = 110
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```\n(\n```text\n.*?^```\n)?", re.MULTILINE | re.DOTALL)
# How scores were estimated, which only the tour repeats.
METHOD = re.compile(r"^Estimates ± .*?(?:helped\s+to\s+choose\.)\n", re.MULTILINE | re.DOTALL)
IMAGE = re.compile(r'base64,([^"]+)" alt="([^"]*)"')


def output_of(language: str, code: str, names: dict[str, object]) -> str:
    if language == "sh":
        return subprocess.run(["bash", "-ec", code], stdout=subprocess.PIPE, text=True, check=True).stdout
    with contextlib.redirect_stdout(io.StringIO()) as out:
        exec(code, names)
    return out.getvalue()


def refresh(page: str) -> None:
    path, names = DOCS / f"{page}.md", {"__name__": "guide"}

    def run(block: re.Match[str]) -> str:
        language, code, shown = block.groups()
        output = re.sub(r"(?<=,)-?\d+\.\d{7,}", lambda long: f"{float(long[0]):.2f}", output_of(language, code, names))
        output = output if page == "index" else METHOD.sub("", output)
        lines = "\n".join(textwrap.fill(line, WIDTH) for line in output.splitlines()).strip("\n")
        return f"```{language}\n{code}```\n\n```text\n{lines}\n```\n" if shown else block[0]

    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        path.write_text(BLOCK.sub(run, path.read_text()))
        for figure, (report, word) in PAGES.get(page, {}).items():
            png = next(png for png, caption in IMAGE.findall(Path(report).read_text()) if word in caption)
            (DOCS / "figures" / f"{figure}.png").write_bytes(base64.b64decode(png))


if __name__ == "__main__":
    os.environ |= {"COLUMNS": str(WIDTH), "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for name in sys.argv[1:] or PAGES:
        refresh(name)
