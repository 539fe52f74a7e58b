"""No module imports itself by way of others. Imports inside functions and under TYPE_CHECKING count too."""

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
