"""A chart's geometry: turns values into SVG shapes. The markup, and so all escaping, is left to the templates."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: dict[float, str]

    @classmethod
    def around(cls, title: str, values: Sequence[float], *, percent: bool = False, whole: bool = False) -> "Axis":
        """Spans the values with a margin, and has ticks at round numbers."""
        low, high = min(values), max(values)
        largest = max(abs(low), abs(high))
        margin = 0.04 * (high - low) if high - low > 1e-9 * largest else 0.05 * largest or 1
        low, high = low - margin, high + margin
        power = 10.0 ** math.floor(math.log10((high - low) / 6))
        step = next((power * n for n in (1, 2, 5) if (high - low) / (power * n) <= 6), power * 10)
        step = max(step, 1) if whole else step
        ticks = [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]
        return cls(title, low, high, {at: f"{at * 100:.10g}%" if percent else _tick_label(at) for at in ticks})

    @classmethod
    def of_shares(cls, title: str) -> "Axis":
        return cls.around(title, [0, 1], percent=True)

    @classmethod
    def of_classes(cls, title: str, names: Sequence[str], *, downwards: bool = False) -> "Axis":
        ends = (-0.5, len(names) - 0.5)
        low, high = reversed(ends) if downwards else ends
        return cls(title, low, high, {float(place): name for place, name in enumerate(names)})

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


def _tick_label(value: float) -> str:
    for unit, size in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if 10 * size <= abs(value) < 1e4 * size:
            return f"{value / size:.12g}{unit}"
    return f"{value:.12g}"


class Shape(NamedTuple):
    tag: str
    attributes: dict[str, Any]
    text: str = ""


@dataclass
class Chart:
    """Shapes are drawn in the order in which they are added. `kind` is a class in report.css."""

    x: Axis
    y: Axis
    shapes: list[Shape] = field(default_factory=list)
    legend: list[tuple[str, str]] = field(default_factory=list)
    """Colours, and what they mean."""
    key: Sequence[str] = ()
    """The names that the numbers 1, 2, 3 and so on stand for, where the names themselves would not fit."""

    width, height, top, right, bottom = 440, 310, 8, 428, 266

    @cached_property
    def left(self) -> int:
        return 28 + 7 * max(map(len, self.y.ticks.values()), default=0)

    def across(self, x: float) -> float:
        return round(self.left + self.x.share(x) * (self.right - self.left), 1)

    def up(self, y: float) -> float:
        return round(self.bottom - self.y.share(y) * (self.bottom - self.top), 1)

    def line(self, xs: Iterable[float], ys: Iterable[float], kind: str = "line") -> None:
        points = " ".join(f"{self.across(x)},{self.up(y)}" for x, y in zip(xs, ys, strict=True))
        self.shapes.append(Shape("polyline", {"class": kind, "points": points}))

    def dot(self, x: float, y: float, colour: str, kind: str = "dot", radius: float = 2.4) -> None:
        place = {"cx": self.across(x), "cy": self.up(y), "r": round(radius, 1)}
        self.shapes.append(Shape("circle", {"class": kind, "fill": colour, **place}))

    def box(self, xs: Sequence[float], ys: Sequence[float], colour: str) -> None:
        (left, right), (bottom, top) = map(self.across, xs), map(self.up, ys)
        outline = f"M{left} {bottom}H{right}V{top}H{left}Z"
        self.shapes.append(Shape("path", {"class": "region", "fill": colour, "d": outline}))

    def label(self, x: float, y: float, text: str, drop: int = 0) -> None:
        """Runs away from a near edge, so that it stays inside the chart."""
        share = self.x.share(x)
        anchor = "start" if share < 0.16 else "end" if share > 0.84 else "middle"
        place = {"x": self.across(x), "y": self.up(y), "dy": drop, "text-anchor": anchor}
        self.shapes.append(Shape("text", {"class": "label", **place}, text))
