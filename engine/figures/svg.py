"""Plotly figures as SVG, written directly: Plotly's own export needs a browser, and Matplotlib takes 0.2 s a figure.

It covers lines, markers, filled shapes, boxes with given quartiles, and scale bars, and refuses anything else. Text
stays editable text. Figures with images are in `panel_svg`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import plotly.graph_objects as go

from engine.figures import svg_marks as marks
from engine.figures.style import PlainFigure, colour
from engine.figures.svg_axes import Axis, axis_for
from engine.figures.svg_marks import FONT_PX, LINE_PX
from engine.figures.svg_support import flattened, require_drawable

Trace = dict[str, Any]  # its properties by their dotted names

_LEVELS = ("lowerfence", "q1", "median", "q3", "upperfence")
_GAP, _TICK, _SWATCH, _TITLE = 8, 4, 24, 14  # pixels
_SLANT = 45  # degrees, of labels that would otherwise touch


@dataclass(frozen=True)
class _Plot:
    """The rectangle within the axes, in pixels."""

    x: Axis
    y: Axis
    left: float
    top: float
    width: float
    height: float

    def place(self, x: Any, y: Any) -> np.ndarray:
        across, up = np.broadcast_arrays(self.x.shares(x), self.y.shares(y))
        return np.column_stack([self.left + self.width * across, self.top + self.height * (1 - up)])


def to_svg(figure: "go.Figure | PlainFigure", width: int = 520) -> str:
    """The figure as one `<svg>` element, `width` pixels wide. Its legend and slanted labels add to its height."""
    if not isinstance(figure, dict):  # Plotly's own `to_dict` would pack the arrays
        figure = {"data": [trace.to_plotly_json() for trace in figure.data], "layout": figure.layout.to_plotly_json()}
    require_drawable(figure)
    layout = dict(flattened(plain := figure["layout"]))
    traces = [_with_defaults(trace, index) for index, trace in enumerate(figure["data"])]
    x, y = (axis_for(plain.get(f"{name}axis", {}), _values(traces, name)) for name in "xy")
    title = layout.get("title.text", "")
    top, bottom = _GAP + (_TITLE + _GAP) * bool(title), layout.get("height", 450) - 4 * LINE_PX
    if layout.get("xaxis.visible") is False:
        scale = min((width - 2 * _GAP) / abs(x.end - x.start), (bottom + 2 * LINE_PX - top) / abs(y.end - y.start))
        across, up = scale * abs(x.end - x.start), scale * abs(y.end - y.start)
        plot = _Plot(x, y, (width - across) / 2, top, across, up)
        frame, bottom = "", top + up
    else:
        left = LINE_PX + 2 * _GAP + max((marks.width_of(label) for _, label in y.ticks), default=0) + _TICK
        plot = _Plot(x, y, left, top, width - left - 2 * _GAP, bottom - top)
        frame, bottom = _frame(plot, layout)
    named = [trace for trace in traces if trace.get("name") and trace.get("showlegend", True)]
    legend, bottom = _legend(named * layout.get("showlegend", True), width, bottom + _GAP)

    # The name says where it clips, so that the figures in one page cannot disagree about it.
    inside = plot.left, plot.top, plot.width, plot.height
    clip, height = "clip-" + "-".join(f"{side:.1f}" for side in inside), round(bottom + _GAP)
    heading = min(plot.left, max(_GAP, width - _GAP - marks.width_of(title) * _TITLE / FONT_PX))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
            'font-family="Arial, \'DejaVu Sans\', sans-serif" stroke-linejoin="round">',
            marks.box(0, 0, width, height, "white"),
            marks.box(*inside, layout.get("plot_bgcolor", "white")),
            f'<clipPath id="{clip}">{marks.box(*inside, "black")}</clipPath><g clip-path="url(#{clip})">',
            *(mark for trace in traces for mark in (_boxes if trace["type"] == "box" else _scatter)(plot, trace)),
            *_scale_bars(plot, plain),
            "</g>",
            frame,
            marks.text(title, heading, _GAP + _TITLE - 2, "start", size=_TITLE),
            legend,
            "</svg>\n",
        ]
    )


def _with_defaults(trace: dict[str, Any], index: int) -> Trace:
    tints = dict.fromkeys(("line.color", "marker.color", "fillcolor"), colour(index))
    return {"x": (), "y": (), "mode": "", "line.width": 2, "marker.size": 6, **tints, **dict(flattened(trace))}


def _values(traces: list[Trace], axis: str) -> np.ndarray:
    names = (axis, *_LEVELS) if axis == "y" else (axis,)
    return np.concatenate([[], *(np.asarray(trace.get(name, ()), float) for trace in traces for name in names)])


def _stroke(xy: np.ndarray, trace: Trace) -> str:
    return marks.line(xy, trace["line.color"], trace["line.width"], trace.get("line.dash", ""))


def _scatter(plot: _Plot, trace: Trace) -> Iterator[str]:
    xy = plot.place(trace["x"], trace["y"])
    if "fill" in trace:
        yield marks.area(xy, trace["fillcolor"])
    elif "lines" in trace["mode"]:
        yield _stroke(xy, trace)
    if "markers" in trace["mode"]:
        yield marks.dots(xy, trace["marker.color"], trace["marker.size"])
    if "text" in trace["mode"]:
        size, tint = trace.get("textfont.size", FONT_PX), trace.get("textfont.color", "black")
        for (x, y), label in zip(xy, trace.get("text", ()), strict=True):
            yield marks.text(label, x, y + 0.35 * size, colour=tint, size=size)


def _boxes(plot: _Plot, trace: Trace) -> Iterator[str]:
    half = trace.get("width", 0.5) / 2
    for x, low, first, median, third, high in zip(trace["x"], *(trace[name] for name in _LEVELS), strict=True):
        outline = plot.place(x + half * np.array([-1, 1, 1, -1, -1]), [first, first, third, third, first])
        yield marks.area(outline, trace["fillcolor"]) + _stroke(outline, trace)
        yield _stroke(plot.place([x - half, x + half], median), trace)
        for quartile, fence in ((first, low), (third, high)):
            yield _stroke(plot.place([x, x, x - half / 2, x + half / 2], [quartile, fence, fence, fence]), trace)


def _scale_bars(plot: _Plot, layout: dict[str, Any]) -> Iterator[str]:
    for bar in layout.get("shapes", ()):
        ends = plot.place([bar["x0"], bar["x1"]], [bar["y0"], bar["y1"]])
        yield marks.line(ends, bar.get("line", {}).get("color", "black"), bar.get("line", {}).get("width", 2))
    for note in layout.get("annotations", ()):
        x, y = plot.place([note["x"]], [note["y"]])[0]
        yield marks.text(note["text"], x, y - _GAP, "start", colour=note.get("font", {}).get("color", "black"))


def _frame(plot: _Plot, layout: dict[str, Any]) -> tuple[str, float]:
    """The axes with their ticks and titles, and how far down they reach."""
    left, floor = plot.left, plot.top + plot.height
    parts = [marks.line([(left, plot.top), (left, floor), (left + plot.width, floor)])]
    for value, label in plot.y.ticks:
        y = floor - plot.height * float(plot.y.shares(value))
        parts += [marks.line([(left - _TICK, y), (left, y)]), marks.text(label, left - _TICK - 3, y + 4, "end")]
    labels = [label for _, label in plot.x.ticks] or [""]
    widest, depth = max(map(marks.width_of, labels)), LINE_PX * max(len(marks.lines_of(each)) for each in labels)
    slant = _SLANT * (widest > plot.width / len(labels))
    for value, label in plot.x.ticks:
        x = left + plot.width * float(plot.x.shares(value))
        parts.append(marks.line([(x, floor), (x, floor + _TICK)]))
        parts.append(marks.text(label, x, floor + _TICK + FONT_PX + 1, "end" if slant else "middle", turn=slant))
    bottom = floor + _TICK + depth + widest * np.sin(np.radians(slant))
    if title := layout.get("xaxis.title.text"):
        parts.append(marks.text(title, left + plot.width / 2, bottom := bottom + LINE_PX + 2))
    parts.append(marks.text(layout.get("yaxis.title.text", ""), LINE_PX, plot.top + plot.height / 2, turn=90))
    return "".join(parts), bottom


def _legend(traces: list[Trace], width: float, top: float) -> tuple[str, float]:
    """The entries in centred rows, and how far down they reach."""
    rows: list[list[tuple[Trace, float]]] = []
    for trace in traces:
        room = _SWATCH + marks.width_of(trace["name"]) + 3 * _GAP
        if not rows or sum(own for _, own in rows[-1]) + room > width:
            rows.append([])
        rows[-1].append((trace, room))
    parts = []
    for number, row in enumerate(rows):
        x, y = max(width - sum(own for _, own in row) + _GAP, 0) / 2, top + (number + 0.5) * (LINE_PX + 2)
        for trace, room in row:
            if trace["type"] == "box" or "fill" in trace:
                parts.append(marks.box(x, y - 5, _SWATCH, 10, trace["fillcolor"]))
            elif "lines" in trace["mode"]:
                parts.append(_stroke(np.array([(x, y), (x + _SWATCH, y)]), trace))
            if "markers" in trace["mode"]:
                size = np.clip(trace["marker.size"], 7, FONT_PX)
                parts.append(marks.dots(np.array([(x + _SWATCH - size, y)]), trace["marker.color"], size))
            parts.append(marks.text(trace["name"], x + _SWATCH + 5, y + 4, "start"))
            x += room
    return "".join(parts), top + len(rows) * (LINE_PX + 2)
