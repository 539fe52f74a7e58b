"""ReLU networks with exact rational parameters, their JSON files, and the functions that they compute."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from fractions import Fraction
from math import lcm
from operator import mul
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from setwise._exact import forms
from setwise._exact.numbers import Number, plain, rational, whole
from setwise._exact.piecewise import Piecewise
from setwise._files import PathLike, write_atomic
from setwise.errors import FormatError, InputError, LimitError
from setwise.quantized._grid import Grid, check_grid
from setwise.quantized._layers import read_layer, read_vector, split_layer_list

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_KIND = "setwise quantized network"
_FORMAT_VERSION = 1


class Network:
    """The network ``A_L o relu o ... o relu o A_1``, with ``A_l(x) = weights[l-1] @ x + biases[l-1]``.

    Weights have torch's shape, (outputs, inputs). They may be nested lists, NumPy arrays or tensors, of integers,
    floats (taken exactly), fractions, or text such as ``"3/4"``. With a ``grid``, every parameter must lie on it.
    Networks are immutable; ``==`` compares their parameters, and `function` gives what they compute.

    Source: Milanta, Definitions 1 to 3.
    """

    def __init__(
        self, weights: Iterable[Any], biases: Iterable[Any] | None = None, *, grid: Grid | None = None
    ) -> None:
        if not isinstance(weights, Iterable) or not (biases is None or isinstance(biases, Iterable)):
            raise InputError("weights and biases must be lists with one matrix, and one vector, for each layer.")
        matrices = list(weights)
        vectors = [None] * len(matrices) if biases is None else list(biases)
        if not matrices or len(matrices) != len(vectors):
            raise InputError(
                f"Got {len(matrices)} weight matrices and {len(vectors)} bias vectors. "
                "Give one of each for every layer, and at least one layer."
            )
        self._grid = None if grid is None else check_grid(grid)
        self._layers = tuple(read_layer(i + 1, matrix, vectors[i], grid) for i, matrix in enumerate(matrices))
        for i, layer in enumerate(self._layers[1:], 1):
            if layer.inputs != len(self._layers[i - 1].bias):
                raise InputError(
                    f"Layer {i + 1} takes {layer.inputs} inputs, and layer {i} gives {len(self._layers[i - 1].bias)}. "
                    "Match them: a weight has the shape (outputs, inputs)."
                )

    @classmethod
    def from_layers(cls, layers: Iterable[Any], *, grid: Grid | None = None) -> Network:
        """Read a torch ``Sequential``, a list of ``Linear`` and ``ReLU`` modules, or of ``(weight, bias)`` pairs.

        A ReLU stands between pairs. A list that ends in a ``ReLU`` gets the identity as its last affine map.
        """
        return cls(*split_layer_list(layers), grid=grid)

    @property
    def grid(self) -> Grid | None:
        return self._grid

    @property
    def weights(self) -> list[np.ndarray]:
        """A copy of each weight matrix, as an array of `Fraction`."""
        return [_fractions(layer.weight, layer.denominator) for layer in self._layers]

    @property
    def biases(self) -> list[np.ndarray]:
        """A copy of each bias vector, as an array of `Fraction`."""
        return [_fractions([layer.bias], layer.denominator)[0] for layer in self._layers]

    @property
    def layout(self) -> tuple[int, ...]:
        """The number of inputs, of neurons in each hidden layer, and of outputs."""
        return (self._layers[0].inputs, *(len(layer.bias) for layer in self._layers))

    @property
    def depth(self) -> int:
        """The number of affine maps: one more than the number of hidden layers."""
        return len(self._layers)

    @property
    def width(self) -> int:
        return max(self.layout)

    @property
    def connections(self) -> int:
        """The connectivity: the number of weights and biases that are not zero."""
        return sum(len(row) - row.count(0) for layer in self._layers for row in (*layer.weight, layer.bias))

    def __call__(self, x: Any) -> Any:
        """Evaluate exactly at one input. One output comes as a `Fraction`, several as a tuple of them."""
        point = read_vector(x, self.layout[0], "The input")
        scale = lcm(*(value.denominator for value in point))
        values = [int(value * scale) for value in point]
        for index, (weight, bias, denominator) in enumerate(self._layers):
            values = [max(value, 0) for value in values] if index else values
            values = [sum(map(mul, row, values)) + offset * scale for row, offset in zip(weight, bias, strict=True)]
            scale *= denominator
        outputs = tuple(Fraction(value, scale) for value in values)
        return outputs[0] if len(outputs) == 1 else outputs

    def restrict(self, point: Sequence[Any], direction: Sequence[Any]) -> Network:
        """Return the one-input network ``t -> self(point + t * direction)``, exactly. It is on no grid."""
        start, heading = (
            np.array(read_vector(vector, self.layout[0], what), dtype=object)
            for vector, what in ((point, "The point"), (direction, "The direction"))
        )
        (weight, *weights), (bias, *biases) = self.weights, self.biases
        return Network([(weight @ heading)[:, None], *weights], [weight @ start + bias, *biases])

    def function(self, *, output: int | None = None, max_pieces: int = 5_000_000) -> PiecewiseLinear:
        """Return what a one-input network computes on the whole line; with several outputs, choose an ``output``.

        The number of pieces can double with each layer. The work stops once a layer holds ``max_pieces`` in all.
        """
        inputs, outputs = self.layout[0], self.layout[-1]
        if inputs != 1:
            raise InputError(f"The network has {inputs} inputs. Take a line first: restrict(point, direction).")
        if output is None and outputs != 1:
            raise InputError(f"The network has {outputs} outputs. Choose one: function(output=0).")
        chosen = whole(0 if output is None else output, "output", 0, outputs - 1)
        neurons: list[forms.Form] = [(1, 0, ())]
        scale = 1
        for number, (weight, bias, denominator) in enumerate(self._layers[:-1], 1):
            rows = list(zip(weight, bias, strict=True))
            distinct, pieces = {}, 0
            for row in set(rows):
                distinct[row] = forms.relu(forms.combine(zip(row[0], neurons, strict=True), row[1] * scale))
                pieces += len(distinct[row][2]) + 1
                if pieces > max_pieces:
                    raise LimitError(f"Layer {number} holds more than {max_pieces:,} pieces. Raise max_pieces.")
            neurons = [distinct[row] for row in rows]
            scale *= denominator
        weight, bias, denominator = self._layers[-1]
        form = forms.combine(zip(weight[chosen], neurons, strict=True), bias[chosen] * scale)
        return PiecewiseLinear._from_form(form, scale * denominator)

    def formulas(self) -> list[str]:
        """Return one line for each neuron, such as ``h1_2 = relu(x - 1)`` for the second of the first hidden layer."""
        lines, names = [], ["x"] if self.layout[0] == 1 else [f"x{i + 1}" for i in range(self.layout[0])]
        for number, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True), 1):
            sums = [
                _written(zip((*row, offset), (*names, ""), strict=True))
                for row, offset in zip(weight, bias, strict=True)
            ]
            hidden = number < self.depth
            names = [
                f"h{number}_{i + 1}" if hidden else f"y{i + 1}" if len(sums) > 1 else "y" for i in range(len(sums))
            ]
            lines += [f"{name} = {f'relu({one})' if hidden else one}" for name, one in zip(names, sums, strict=True)]
        return lines

    def to_dict(self) -> dict[str, Any]:
        """Return the content of the network's JSON file."""
        layers = [
            {"weight": [[plain(value) for value in row] for row in weight], "bias": [plain(value) for value in bias]}
            for weight, bias in zip(self.weights, self.biases, strict=True)
        ]
        grid = self._grid.to_dict() if self._grid else None
        return {"kind": _KIND, "format_version": _FORMAT_VERSION, "grid": grid, "layers": layers}

    def save(self, path: PathLike) -> None:
        """Write the network as JSON, exactly."""
        write_atomic(path, json.dumps(self.to_dict()) + "\n")

    @classmethod
    def load(cls, path: PathLike) -> Network:
        """Read what `save` wrote."""
        try:
            document = json.loads(Path(path).read_bytes())
            if document["kind"] != _KIND:
                raise KeyError("kind")
            if document["format_version"] > _FORMAT_VERSION:
                raise InputError(
                    f"It has format version {document['format_version']}, and this release reads up to "
                    f"{_FORMAT_VERSION}. Upgrade setwise."
                )
            grid = None if document["grid"] is None else Grid(**document["grid"])
            return cls.from_layers([(layer["weight"], layer["bias"]) for layer in document["layers"]], grid=grid)
        except OSError as error:
            raise InputError(f"Cannot read '{path}': {error.strerror}. Check the path.") from error
        except InputError as error:
            raise FormatError(f"'{path}': {error}") from error
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise FormatError(f"'{path}' is not a {_KIND} file, or it is truncated. Save it again.") from error

    def __eq__(self, other: object) -> bool:
        return self._layers == other._layers if isinstance(other, Network) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._layers)

    def __repr__(self) -> str:
        grid = f" on {self._grid}" if self._grid else ""
        return f"<Network {'-'.join(map(str, self.layout))} with {self.connections:,} connections{grid}>"


class PiecewiseLinear(Piecewise):
    """The function ``slope * x + intercept + sum(jump * relu(x - t) for t, jump in jumps.items())``.

    It is held in a canonical form, so ``==`` and ``hash`` are exact and concern the function on the whole line.
    Functions add and subtract, and scale by numbers. Every number that comes out is a `Fraction`.

    >>> x = PiecewiseLinear(slope=1)
    >>> x.relu() - (-x).relu() == x
    True
    """

    def to_network(self) -> Network:
        """Return a network with one hidden layer that computes this function. Its weights are on no grid.

        It has one neuron for each breakpoint, and two more if the leftmost piece has a slope.
        """
        slope, intercept, kinks = self._form
        neurons = [*kinks, (0, 1, slope), (0, -1, -slope)] if slope else list(kinks) or [(0, 0, 0)]
        output = [Fraction(m, self._denominator) for _, _, m in neurons]
        bias = Fraction(intercept, self._denominator)
        return Network([[[q] for _, q, _ in neurons], [output]], [[-p for p, _, _ in neurons], [bias]])

    def plot(self, *, interval: tuple[Number, Number] | None = None) -> Figure:
        """Return a Matplotlib figure of the function on ``interval`` (default: around all its breakpoints)."""
        from setwise._render.figures import new_figure, series_style

        if interval is None:
            ends = self.breakpoints or (Fraction(0),)
            margin = (ends[-1] - ends[0]) / 8 or 1
            low, high = ends[0] - margin, ends[-1] + margin
        else:
            low, high = (rational(end, "An end of the interval") for end in interval)
            if low >= high:
                raise InputError(f"The interval runs from {low} to {high}. Give its lower end first.")
        points = [low, *(t for t in self.breakpoints if low < t < high), high]
        figure, (axis,) = new_figure()
        style = series_style(0, markers=len(points) <= 100)
        axis.plot([float(x) for x in points], [float(self(x)) for x in points], markevery=slice(1, -1), **style)
        axis.set(xlabel="x", ylabel="f(x)")
        return figure


def _written(terms: Iterable[tuple[Fraction, str]]) -> str:
    parts = [
        name if value == 1 and name else f"-{name}" if value == -1 and name else f"{value} {name}".strip()
        for value, name in terms
        if value
    ]
    return " + ".join(parts).replace("+ -", "- ") or "0"


def _fractions(rows: Sequence[Sequence[int]], denominator: int) -> np.ndarray:
    return np.array([[Fraction(value, denominator) for value in row] for row in rows], dtype=object)


def example_networks() -> tuple[Network, Network, Network]:
    """Return Milanta's three different networks for one function: two unit tents, over [0, 2] and [4, 6].

    Examples:
        >>> first, second, third = example_networks()
        >>> first.function() == second.function() == third.function()
        True
    """
    grid = Grid(int_bits=2)
    return (
        Network([[[1]] * 6, [[1, -2, 1, 1, -2, 1]]], [[0, -1, -2, -4, -5, -6], None], grid=grid),
        Network([[[1]] * 4, [[1, -2, 0, 0], [0, 0, 1, -2]], [[1, 1]]], [[0, -1, -4, -5], None, None], grid=grid),
        Network([[[1]] * 4, [[1, -2, 2, -2]], [[1]]], [[0, -1, -3, -5], None, None], grid=grid),
    )
