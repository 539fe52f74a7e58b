"""No module imports itself by way of others. Imports inside functions and under TYPE_CHECKING count too."""

import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from importlib import import_module

import grimp
import pytest

import setwise


def test_modules_import_in_no_circle():
    graph = grimp.build_graph("setwise", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert imports["setwise._cli.shrink"] >= {"setwise.quantized"}, "Imports inside functions must be seen."
    try:
        TopologicalSorter(imports).prepare()
    except CycleError as error:
        pytest.fail("A circle: " + " imports ".join(reversed(error.args[1])))


@pytest.mark.parametrize("package", ["", *(f".{name}" for name in setwise._PACKAGES)])
def test_every_public_name_can_be_imported(package):
    module = import_module(f"setwise{package}")
    assert module.__all__ and [name for name in module.__all__ if not hasattr(module, name)] == []


def test_a_process_of_our_own_boosts_without_scikit_learn_and_can_import_it_later():
    script = """
import sys
from setwise._process import preload_lightgbm, take_over
preload_lightgbm()
assert "lightgbm" not in sys.modules
take_over()
preload_lightgbm()
assert "lightgbm" in sys.modules and "sklearn" not in sys.modules
import sklearn
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
