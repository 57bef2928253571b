"""The look that all figures share. It works on light and dark backgrounds."""

import base64
import html
import math
from typing import Any

import plotly.graph_objects as go  # its classes load on first use, so they are quoted in annotations

# Plotly's JSON, {"data": [...], "layout": {...}}. Its own classes take 0.2 s to load, and 20 ms for each figure.
PlainFigure = dict[str, Any]

# Okabe and Ito's palette, which people with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
    "#F0E442",
)
GREY = "#8C8C8C"
COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, RED, YELLOW, GREY)

_LEGEND_ABOVE = {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"}
# Above the plot it would run into a title when narrow. Placed by the container, it is given room under the axis.
_LEGEND_BELOW = {"orientation": "h", "x": 0, "xanchor": "left", "y": 0, "yanchor": "bottom", "yref": "container"}


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def literal(text: str) -> str:
    """A user's text for a title, legend or hover label, where Plotly would otherwise read tags and templates."""
    return html.escape(text, quote=False).replace("%{", "%&#123;")


def data_url(content: bytes, kind: str = "png") -> str:
    """An image file as an address that holds it."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def new_figure(*traces: Any, title: str = "", x_title: str = "", y_title: str = "", height: int = 340) -> "go.Figure":
    """A compact figure. It carries no Plotly template, which is slow to build and to send."""
    return go.Figure(list(traces), {**_layout(title, x_title, y_title, height), "template": "none"})


def plain_figure(
    *traces: dict[str, Any], title: str = "", x_title: str = "", y_title: str = "", height: int = 340
) -> PlainFigure:
    """As `new_figure`, without Plotly. Nothing checks its properties, and they have no shorthands."""
    layout = {**_layout(title, x_title, y_title, height), "template": {"data": {"scatter": [{"type": "scatter"}]}}}
    return {"data": [{"type": "scatter", **trace} for trace in traces], "layout": layout}


def with_layout(figure: PlainFigure, **changes: Any) -> PlainFigure:
    """A copy with these parts of its layout merged in."""
    return _merged(figure, {"layout": changes})


def as_plotly(figure: PlainFigure) -> "go.Figure":
    return go.Figure(figure, _validate=False)


def _merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    return old | {name: _merged(old.get(name, {}), own) if isinstance(own, dict) else own for name, own in new.items()}


def _layout(title: str, x_title: str, y_title: str, height: int) -> dict[str, Any]:
    return {
        "height": height,
        "margin": {"l": 8, "r": 8, "t": 36 if title else 12, "b": 8},
        "title": {"text": title, "font": {"size": 15}, "x": 0, "xref": "paper"},
        "xaxis": {"title": {"text": x_title}, "automargin": True, "zeroline": False},
        "yaxis": {"title": {"text": y_title}, "automargin": True, "zeroline": False},
        "colorway": COLOURS,
        "legend": _LEGEND_BELOW if title else _LEGEND_ABOVE,
    }


def length_label(length_nm: float) -> str:
    return f"{length_nm / 1000:g} µm" if length_nm >= 1000 else f"{length_nm:g} nm"


def scale_bar_nm(width_nm: float) -> float:
    """The longest round length that takes at most a third of the width."""
    decade = 10.0 ** math.floor(math.log10(width_nm / 3))
    return max(step * decade for step in (1, 2, 5) if step * decade <= width_nm / 3 * (1 + 1e-9))


def frame_as_image(
    figure: "go.Figure", x_range: tuple[float, float], y_range: tuple[float, float], *, nm_per_unit: float = 1.0
) -> "go.Figure":
    """Add `image_layout` to a figure."""
    layout = image_layout(x_range, y_range, nm_per_unit=nm_per_unit)
    marks = {name: [*figure.layout[name], *layout[name]] for name in ("shapes", "annotations")}
    return figure.update_layout(**layout | marks)


def image_layout(
    x_range: tuple[float, float], y_range: tuple[float, float], *, nm_per_unit: float = 1.0
) -> dict[str, Any]:
    """Equal, hidden axes over these ranges, and a white scale bar at the bottom left.

    `y_range` is (bottom, top), so a range that falls puts y downwards.
    """
    (left, right), (bottom, top) = x_range, y_range
    bar_nm = scale_bar_nm((right - left) * nm_per_unit)
    start, level = left + 0.06 * (right - left), bottom + 0.06 * (top - bottom)
    stop = start + bar_nm / nm_per_unit
    bar = {"type": "line", "x0": start, "x1": stop, "y0": level, "y1": level, "line": {"color": "white", "width": 4}}
    label = {
        "text": length_label(bar_nm),
        "x": start,
        "y": level,
        "xanchor": "left",
        "yanchor": "bottom",
        "yshift": 3,
        "showarrow": False,
        "font": {"color": "white", "size": 13, "shadow": "0 0 3px black"},
    }
    return {
        "xaxis": {"range": x_range, "visible": False, "constrain": "domain"},
        "yaxis": {"range": y_range, "visible": False, "constrain": "domain", "scaleanchor": "x"},
        "shapes": [bar],
        "annotations": [label],
    }
