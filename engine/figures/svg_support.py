"""What `svg` can draw. Anything else is refused, so that no exported figure lacks part of what the page showed."""

from collections.abc import Iterator
from typing import Any

from engine.figures.style import PlainFigure

_ANY, _ONE = object(), object()  # any value; one value for the whole trace
_INTERACTIVE = ("hover", "yhover", "customdata", "selected", "unselected", "legendgroup", "line.simplify")
_EVERY_TRACE = {"type": _ANY, "name": _ANY, "showlegend": _ANY, "x": _ANY, "line.color": _ONE, "fillcolor": _ONE}
_AXIS = dict.fromkeys(("title.text", "automargin", "zeroline", "showgrid", "range", "visible", "constrain"), _ANY)

_TRACES = {
    "scatter": _EVERY_TRACE
    | dict.fromkeys(("y", "mode", "text"), _ANY)
    | dict.fromkeys(("line.width", "marker.color", "marker.size", "textfont.color", "textfont.size"), _ONE)
    | {"fill": ("toself",), "line.dash": ("solid", "dash", "dot"), "marker.symbol": ("circle",)},
    "box": _EVERY_TRACE | dict.fromkeys(("lowerfence", "q1", "median", "q3", "upperfence", "width"), _ANY),
}
_AXES = {
    "xaxis": _AXIS | {"tickvals": _ANY, "ticktext": _ANY, "type": ("linear",)},
    "yaxis": _AXIS | {"type": ("linear", "log"), "rangemode": ("tozero",), "minorloglabels": _ANY, "scaleanchor": _ANY},
}
_SHAPE = {"type": ("line",)} | dict.fromkeys(("x0", "x1", "y0", "y1", "line.color", "line.width"), _ANY)


def require_drawable(figure: PlainFigure) -> None:
    """Raise ValueError, naming each part of the figure that would be missing or wrong."""
    layout, faults = figure["layout"], []
    for trace in figure["data"]:
        if (kind := trace["type"]) not in _TRACES:
            faults.append(f"a {kind} trace")
            continue
        faults += _faults(kind, trace, _TRACES[kind])
        if kind == "scatter" and "mode" not in trace:
            faults.append("a scatter trace without a mode")
        if kind == "box" and "q1" not in trace:
            faults.append("a box without given quartiles")
    for name, known in _AXES.items():
        faults += _faults(name, layout.get(name, {}), known)
    for shape in layout.get("shapes", ()):
        faults += _faults("shape", shape, _SHAPE)
    notes = layout.get("annotations", ())
    if any(note.get("xref", "x") != "x" or note.get("yref", "y") != "y" for note in notes):
        faults.append("an annotation that is not placed by the axes")
    if any(note.get("showarrow", True) for note in notes):
        faults.append("an annotation's arrow")
    if layout.get("images"):
        faults.append("an image")
    if faults:
        raise ValueError(f"SVG export cannot draw {', '.join(dict.fromkeys(faults))}.")


def _faults(owner: str, part: dict[str, Any], known: dict[str, Any]) -> Iterator[str]:
    for name, value in flattened(part):
        allowed, is_single = known.get(name), isinstance(value, str | int | float)
        is_drawn = value in allowed if is_single and isinstance(allowed, tuple) else is_single and allowed is _ONE
        if not (is_drawn or allowed is _ANY or name.startswith(_INTERACTIVE)):
            yield f"{owner}.{name}" + (f" = {value}" if is_single else "")


def flattened(properties: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested properties by their dotted names."""
    for name, value in properties.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
