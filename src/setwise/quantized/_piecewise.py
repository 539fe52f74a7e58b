"""Continuous piecewise-linear functions on the whole real line, in exact arithmetic."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping
from fractions import Fraction
from functools import cached_property
from math import gcd, lcm
from typing import TYPE_CHECKING, Any

from setwise.errors import InputError
from setwise.quantized import _forms
from setwise.quantized._forms import Form
from setwise.quantized._numbers import Number, plain, rational

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from setwise.quantized._network import Network


class PiecewiseLinear:
    """The function ``slope * x + intercept + sum(jump * relu(x - t) for t, jump in jumps.items())``.

    It is held in a canonical form, so ``==`` and ``hash`` are exact and concern the function on the whole line.
    Functions add and subtract, and scale by numbers. Every number that comes out is a `Fraction`.

    >>> x = PiecewiseLinear(slope=1)
    >>> x.relu() - (-x).relu() == x
    True
    """

    __array_ufunc__ = None  # Makes a NumPy number on the left defer to the operators below.

    def __init__(self, *, slope: Number = 0, intercept: Number = 0, jumps: Mapping[Any, Number] | None = None) -> None:
        a, b = rational(slope, "The slope"), rational(intercept, "The intercept")
        kinks = []
        for point, jump in (jumps or {}).items():
            t = rational(point, "A breakpoint")
            kinks.append((t, rational(jump, f"The jump at {t}") / t.denominator))
        scale = lcm(a.denominator, b.denominator, *(m.denominator for _, m in kinks))
        whole = tuple((t.numerator, t.denominator, int(m * scale)) for t, m in kinks)
        self._assign(_forms.combine([(1, (int(a * scale), int(b * scale), whole))]), scale)

    @classmethod
    def _from_form(cls, form: Form, denominator: int) -> PiecewiseLinear:
        function = cls.__new__(cls)
        function._assign(form, denominator)
        return function

    def _assign(self, form: Form, denominator: int) -> None:
        common = gcd(denominator, form[0], form[1], *(m for _, _, m in form[2]))
        self._form, self._denominator = _forms.divide(form, common), denominator // common

    @cached_property
    def breakpoints(self) -> tuple[Fraction, ...]:
        """The points where the slope changes, in increasing order."""
        return tuple(Fraction(p, q) for p, q, _ in self._form[2])

    @property
    def jumps(self) -> dict[Fraction, Fraction]:
        """The change of slope at each breakpoint."""
        return {Fraction(p, q): Fraction(m * q, self._denominator) for p, q, m in self._form[2]}

    @cached_property
    def pieces(self) -> tuple[tuple[Fraction, Fraction], ...]:
        """The ``(slope, intercept)`` of each piece, from left to right: one more than there are breakpoints."""
        a, b, kinks = self._form
        lines = [(a, b)]
        for p, q, m in kinks:
            a, b = a + m * q, b - m * p
            lines.append((a, b))
        return tuple((Fraction(a, self._denominator), Fraction(b, self._denominator)) for a, b in lines)

    def __call__(self, x: Number) -> Fraction:
        point = rational(x, "The input")
        slope, intercept = self.pieces[bisect_right(self.breakpoints, point)]
        return slope * point + intercept

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, PiecewiseLinear):
            return NotImplemented
        return self._denominator == other._denominator and self._form == other._form

    def __hash__(self) -> int:
        return hash((self._form, self._denominator))

    def __add__(self, other: PiecewiseLinear | Number) -> PiecewiseLinear:
        if not isinstance(other, PiecewiseLinear):
            other = PiecewiseLinear(intercept=rational(other, "The number added"))
        scale = lcm(self._denominator, other._denominator)
        return self._from_form(_forms.combine((scale // f._denominator, f._form) for f in (self, other)), scale)

    def __mul__(self, factor: Number) -> PiecewiseLinear:
        if isinstance(factor, PiecewiseLinear):
            return NotImplemented
        top, bottom = rational(factor, "The factor").as_integer_ratio()
        return self._from_form(_forms.combine([(top, self._form)]), self._denominator * bottom)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, divisor: Number) -> PiecewiseLinear:
        return self * (1 / rational(divisor, "The divisor"))

    def __neg__(self) -> PiecewiseLinear:
        return self * -1

    def __sub__(self, other: PiecewiseLinear | Number) -> PiecewiseLinear:
        return -(-self + other)

    def __rsub__(self, other: Number) -> PiecewiseLinear:
        return -self + other

    def relu(self) -> PiecewiseLinear:
        """Return ``max(f, 0)``."""
        return self._from_form(_forms.relu(self._form), self._denominator)

    def witness(self, other: PiecewiseLinear) -> Fraction | None:
        """Return a point where the two functions differ, or ``None`` if they are equal on the whole line."""
        difference = self - check_function(other)
        points = difference.breakpoints or (Fraction(0),)
        # A function that is zero at its breakpoints and once more on each side of them is zero.
        return next((x for x in (*points, points[-1] + 1, points[0] - 1) if difference(x)), None)

    def to_network(self) -> Network:
        """Return a network with one hidden layer that computes this function. Its weights are on no grid.

        It has one neuron for each breakpoint, and two more if the leftmost piece has a slope.
        """
        from setwise.quantized._network import Network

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

    def to_dict(self) -> dict[str, Any]:
        """Return the constructor's arguments as exact JSON values."""
        slope, intercept = (plain(Fraction(value, self._denominator)) for value in self._form[:2])
        return {"slope": slope, "intercept": intercept, "jumps": {str(t): plain(j) for t, j in self.jumps.items()}}

    def __repr__(self) -> str:
        if len(self._form[2]) > 12:
            return f"<PiecewiseLinear with {len(self._form[2]) + 1:,} pieces>"
        return "PiecewiseLinear({})".format(", ".join(f"{name}={value!r}" for name, value in self.to_dict().items()))


def check_function(function: object) -> PiecewiseLinear:
    """Return ``function`` if it is a `PiecewiseLinear`."""
    if not isinstance(function, PiecewiseLinear):
        kind = type(function).__name__
        raise InputError(f"Expected a PiecewiseLinear, got a {kind}. For a network, pass network.function().")
    return function
