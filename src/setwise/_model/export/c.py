"""An integer model as one file of C99, which allocates nothing and calls no library."""

import json
import textwrap
from collections.abc import Iterable
from importlib.resources import files
from string import Template
from typing import Any

from setwise._learners.integer.inputs import ON, Input, Linear, Logarithmic
from setwise._model.export.shipped import Shipped
from setwise._model.summary import format_table
from setwise._tasks.losses import MOST_LOGARITHM

FORMAT_VERSION = 1

_EXPONENTIAL = """
static double exponential(double x)
{
    double result = 1;
    int halvings = 0;
    if (x < -700) return 0;
    if (x > 700) x = 700;
    for (; x > 0.25 || x < -0.25; halvings++) x /= 2;
    for (int k = 13; k > 0; k--) result = 1 + result * x / k;
    for (; halvings > 0; halvings--) result *= result;
    return result;
}
"""
_LINEAR = """
static int16_t linear(double x, double centre, double gain)
{
    if (x != x) return 0;
    x = (x - centre) * gain;
    x = x > -127 ? x : -127;
    x = x < 127 ? x : 127;
    return (int16_t)((int)x - (x < (int)x));
}
"""
_LOGARITHMIC = """
/* The edges between levels are evenly spaced in the logarithm. Bisection counts those at or below x. */
static int16_t logarithmic(double x, const double *edges)
{
    int passed = 0;
    if (x != x) return 0;
    if (x >= edges[253]) return 127;
    for (int stride = 128; stride > 1; stride /= 2) passed += (x >= edges[passed + stride - 1]) * stride;
    return (int16_t)(passed + (x >= edges[passed]) - 127);
}
"""
_EACH, _SCALED = "for (int k = 0; k < SETWISE_OUTPUTS; k++)", "gain[k] * integers[k % SETWISE_INTEGERS]"
_LINKS = {
    "softmax": [
        "double largest, total = 0;",
        f"{_EACH} outputs[k] = {_SCALED} + offset[k];",
        "largest = outputs[0];",
        f"{_EACH} largest = outputs[k] > largest ? outputs[k] : largest;",
        f"{_EACH} total += outputs[k] = exponential(outputs[k] - largest);",
        f"{_EACH} outputs[k] /= total;",
    ],
    "sigmoid": [f"{_EACH} outputs[k] = 1 / (1 + exponential(-({_SCALED} + offset[k])));"],
    "exp": [
        f"{_EACH} outputs[k] = {_SCALED};",
        f"{_EACH} outputs[k] = outputs[k] < {MOST_LOGARITHM} ? outputs[k] : {MOST_LOGARITHM};",
        f"{_EACH} outputs[k] = exponential(outputs[k] + offset[k]);",
    ],
    "identity": [f"{_EACH} outputs[k] = {_SCALED} + offset[k];"],
}


def c_source(shipped: Shipped) -> str:
    shipped.check_reach(31, "C's int32_t")
    network, link, on_rows, on_sets = shipped.network, shipped.link, list[str](), list[str]()
    tables = [
        _array("double", f"edges_{k}", each.edges.tolist())
        for k, each in enumerate(network.inputs)
        if isinstance(each, Logarithmic)
    ]
    for stage in (stage for stage in shipped.stages if stage.layer):
        name, layer = stage.name.replace(" ", "_"), stage.layer
        assert layer is not None
        tables += [
            _array("int8_t", f"{name}_weight", layer.weight.ravel().tolist()),
            _array("int32_t", f"{name}_bias", layer.bias.tolist()),
        ]
        given = f"{name}_weight, {name}_bias, {layer.weight.shape[1]}, {stage.width}"
        if stage.name.startswith("row"):
            on_rows.append(f"row_layer({given}, {layer.shift}, block[{len(on_rows) % 2}], block[{~len(on_rows) % 2}]);")
        elif stage.gives:
            on_sets.append(f"head_layer({given}, x, sums);")
            on_sets.append(f"for (int j = 0; j < {stage.width}; j++) x[j] = activation(sums[j], {layer.shift});")
        else:
            on_sets.append(f"head_layer({given}, x, integers);")
    tables += [_array("double", "gain", link.gain.tolist()), _array("double", "offset", link.offset.tolist())]
    kinds = {type(each) for each in network.inputs}
    helpers = (_LINEAR, Linear in kinds), (_LOGARITHMIC, Logarithmic in kinds)
    floors = [
        f"if (outputs[{k}] < 0) outputs[{k}] = 0;"
        for k, wanted in enumerate(shipped.model.task.never_negative)
        if wanted
    ]
    return Template(files(__package__).joinpath("network.c.in").read_text()).substitute(
        version=FORMAT_VERSION,
        description="\n".join(f" * {line}".rstrip() for line in _description(shipped)),
        columns=len(shipped.model.preprocessing.main.columns),
        outputs=len(link.gain),
        integers=shipped.stages[-1].width,
        max_size=shipped.max_size,
        widest_row=max(max(layer.weight.shape) for layer in network.rows),
        widest_head=max(layer.weight.shape[1] for layer in network.head),
        pooled=len(network.rows[-1].bias),
        last_block=len(network.rows) % 2,
        sum_shift=network.sum_shift,
        tables="\n".join(tables),
        helpers="".join(text for text, used in (*helpers, (_EXPONENTIAL, shipped.function != "identity")) if used),
        inputs=_lines((f"x[{k} * BLOCK] = {_level(k, each)};" for k, each in enumerate(network.inputs)), 1),
        row_layers=_lines(on_rows, 2),
        head_layers=_lines(on_sets, 1),
        link=_lines([*_LINKS[shipped.function], *floors], 1),
    )


def _level(place: int, each: Input) -> str:
    cell = f"row[{each.column}]"
    if isinstance(each, Linear):
        return f"linear({cell}, {each.centre.hex()}, {each.gain.hex()})"
    if isinstance(each, Logarithmic):
        return f"logarithmic({cell}, edges_{place})"
    code = each.describe().get("code")
    return f"{cell} != {cell} ? {ON} : 0" if code is None else f"{cell} == {code} ? {ON} : 0"


def _description(shipped: Shipped) -> list[str]:
    model, lines = shipped.model, ["A row's columns, in order. NaN is a missing value."]
    for k, column in enumerate(model.preprocessing.main.columns):
        codes = [each.describe().get("code") for each in shipped.network.inputs if each.column == k]
        coded = ", as one of these codes, or -1 for any other category:" * (column.kind == "categorical")
        lines += [f"  {k}  {_quoted(column.name)}{coded}"]
        lines += [f"       {code}  {_quoted(column.categories[code])}" for code in codes if code is not None]
    if model.preprocessing.main.seen.weighted:
        lines += ["The model was fitted on weighted rows. Give a row of weight 2 twice."]
    names = model.task.labels if shipped.function == "softmax" else model.roles.target
    names = names if len(names) == model.task.n_outputs else tuple(f"target {k}" for k in range(model.task.n_outputs))
    lines += ["", f"The outputs are the {'probabilities' if model.task.labels else 'predictions'} of:"]
    lines += [f"  {k}  {_quoted(name)}" for k, name in enumerate(names)]
    header, rows = format_table([stage.to_dict() for stage in shipped.stages])
    lines += ["", "fixed<W,I> has W bits, I of them before the point. No input can overflow an accumulator."]
    return lines + ["  " + "".join(f"{cell:14}" for cell in row) for row in (header, *rows)]


def _quoted(name: Any) -> str:
    """Return a JSON string in ASCII, without the characters that end or open a comment, or start a trigraph."""
    return json.dumps(str(name)).replace("*", "\\u002a").replace("?", "\\u003f")


def _array(kind: str, name: str, values: list[Any]) -> str:
    listed = ", ".join(value.hex() if isinstance(value, float) else str(value) for value in values)
    body = textwrap.fill(listed, 116, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False)
    return f"static const {kind} {name}[{len(values)}] = {{\n{body}\n}};"


def _lines(lines: Iterable[str], depth: int) -> str:
    return "\n".join("    " * depth + line for line in lines)
