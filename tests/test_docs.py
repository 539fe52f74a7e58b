"""Runs the manual's code and commands, the docstrings' examples, and the scripts in examples/."""

import doctest
import importlib
import inspect
import re
import runpy
import shlex
import subprocess
from pathlib import Path

import pytest

import setwise

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [page.name for page in sorted(ROOT.glob("docs/*.md")) if BLOCK.search(page.read_text())]
MODULES = [
    ".".join(path.relative_to(ROOT / "src").with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("src/**/*.py"))
    if ">>> " in path.read_text()
]

pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def quickened(words):
    """The pages show what a default fit gives, which `docs/guides.py` runs. Here its commands need only work."""
    is_default_fit = words[0] == "fit" and not {"--model", "--budget", "--epochs", "--integer"} & set(words)
    return [*words, "--model", "trees", "--budget", "1"] if is_default_fit else words


@pytest.mark.parametrize("page", PAGES)
def test_page(page, cli):
    names = {"__name__": "docs"}
    for language, code in BLOCK.findall((ROOT / "docs" / page).read_text()):
        if language == "python":
            exec(compile(code, page, "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("setwise "):
                result = cli(*quickened(shlex.split(line, comments=True)[1:]))
                assert result.status == 0, (line, result.err)
            else:
                subprocess.run(line, shell=True, check=True)


@pytest.mark.parametrize("module", MODULES)
def test_docstrings(module):
    result = doctest.testmod(importlib.import_module(module), optionflags=doctest.ELLIPSIS)
    assert result.attempted > 0 and result.failed == 0


@pytest.mark.parametrize("script", sorted(path.name for path in ROOT.glob("examples/*.py")))
def test_example(script, capsys):
    runpy.run_path(str(ROOT / "examples" / script), run_name="__main__")
    assert re.search(r"\d", capsys.readouterr().out)


@pytest.mark.parametrize("package", ["", *setwise._PACKAGES])
def test_every_public_function_has_an_example(package):
    module = getattr(setwise, package) if package else setwise
    functions = [each for name in module.__all__ if inspect.isfunction(each := getattr(module, name))]
    assert [function.__name__ for function in functions if ">>> " not in function.__doc__] == []
