"""A still picture of a figure's images and outlines, for the second that a browser takes to start Plotly."""

import base64
import html
import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import plotly.graph_objects as go
from PIL import Image, ImageColor

from engine.figures import svg_marks as marks
from engine.figures.style import GREY, data_url

_SIDE = 1000  # of the drawing, in its own units
_MOST_PIXELS = 512  # along a side of a heatmap
# Per cent of the width, which only the browser knows.
_MARGIN, _AXIS, _COLOUR_BAR = 1.5, 9, 11


def preview_svg(figure: go.Figure) -> str | None:
    """An SVG that fills the box it is given, or None if the figure is not a picture: one with both ranges set."""
    layout = figure.layout.to_plotly_json()
    x_axis, y_axis = layout.get("xaxis", {}), layout.get("yaxis", {})
    if "range" not in x_axis or "range" not in y_axis:
        return None
    (left, right), (bottom, top) = x_axis["range"], y_axis["range"]
    if left == right or bottom == top:
        return None
    keeps_shape = "scaleanchor" in y_axis
    size = np.array([_SIDE, _SIDE * abs((top - bottom) / (right - left)) if keeps_shape else _SIDE])
    origin, scale = np.array([left, top]), size / [right - left, bottom - top]
    traces = [trace.to_plotly_json() for trace in figure.data]
    if not any(trace["type"] in ("heatmap", "image") or "fill" in trace for trace in traces):
        return None

    title, has_axes = layout.get("title", {}).get("text", ""), x_axis.get("visible", True)
    has_bar = any(trace["type"] == "heatmap" and trace.get("showscale", True) for trace in traces)
    start, above = _AXIS if has_axes else _MARGIN, layout.get("margin", {}).get("t", 0)
    height = layout.get("height", 450) - above - (4 * marks.LINE_PX if has_axes else 8)
    box = f'x="{start}%" y="{above}" width="{100 - start - (_COLOUR_BAR if has_bar else _MARGIN)}%" height="{height}"'
    fit = ("xMinYMin" if "constraintoward" in x_axis else "xMidYMid") if keeps_shape else "none"
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" height="{layout.get("height", 450)}" font-family="sans-serif">'
        "<style>path {vector-effect: non-scaling-stroke} image {image-rendering: pixelated}</style>"
        f'<svg {box} viewBox="0 0 {size[0]:g} {size[1]:g}" preserveAspectRatio="{fit}">'
        f"{marks.box(0, 0, size[0], size[1], layout.get('plot_bgcolor', 'none'))}"
        f"{''.join(mark for trace in traces for mark in _marks(trace, layout, origin, scale))}</svg>"
        f"{marks.text(title, 8, marks.LINE_PX + 6, 'start', colour=GREY, size=14)}</svg>"
    )


def _marks(trace: dict[str, Any], layout: dict[str, Any], origin: np.ndarray, scale: np.ndarray) -> Iterator[str]:
    if trace["type"] in ("heatmap", "image") and "x" not in trace:
        source, pixels = _coloured(trace, layout) if trace["type"] == "heatmap" else _as_given(trace["source"])
        step = np.array([trace.get("dx", 1), trace.get("dy", 1)])
        corner = (np.array([trace.get("x0", 0), trace.get("y0", 0)]) - step / 2 - origin) * scale
        across, down = step * pixels * scale
        place = f"matrix({across:g} 0 0 {down:g} {corner[0]:g} {corner[1]:g})"
        stretched = f'width="1" height="1" preserveAspectRatio="none" transform="{place}"'
        yield f'<image href="{html.escape(source)}" {stretched}/>'
    elif trace["type"] == "scatter" and "lines" in trace.get("mode", "") and len(trace.get("x", ())):
        xy = (np.column_stack([np.asarray(trace[name], float) for name in "xy"]) - origin) * scale
        line = trace.get("line", {})
        if "fill" in trace:
            yield marks.area(xy, trace.get("fillcolor", GREY))
        else:
            yield marks.line(xy, line.get("color", GREY), line.get("width", 2), line.get("dash", ""))


def _as_given(source: str) -> tuple[str, tuple[int, int]]:
    return source, Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))).size


def _coloured(trace: dict[str, Any], layout: dict[str, Any]) -> tuple[str, tuple[int, int]]:
    """A heatmap as a PNG, clear where it has no value, and its columns and rows."""
    look = layout[trace["coloraxis"]] if "coloraxis" in trace else trace
    rows, columns = np.shape(trace["z"])
    every = -(-max(rows, columns) // _MOST_PIXELS)
    values = np.asarray(trace["z"], float)[::every, ::every]
    known = np.isfinite(values)
    low = look.get("zmin", look.get("cmin", values[known].min(initial=np.inf)))
    high = look.get("zmax", look.get("cmax", values[known].max(initial=-np.inf)))
    with np.errstate(invalid="ignore", divide="ignore"):
        shares = np.nan_to_num((values - low) / (high - low))
    stops, colours = zip(*look.get("colorscale", ((0, "black"), (1, "white"))), strict=True)
    channels = np.array([_rgba(colour) for colour in colours]).T
    shares = 1 - shares if look.get("reversescale") else shares
    pixels = np.stack([np.interp(shares, stops, channel) * known for channel in channels], axis=-1)
    Image.fromarray(np.rint(pixels).astype(np.uint8)).save(png := io.BytesIO(), "PNG", compress_level=1)
    return data_url(png.getvalue()), (columns, rows)


def _rgba(colour: str) -> tuple[float, ...]:
    if not colour.startswith("rgb"):
        return (*ImageColor.getrgb(colour)[:3], 255)
    red, green, blue, opacity = (*map(float, colour.partition("(")[2].rstrip(")").split(",")), 1)[:4]
    return red, green, blue, 255 * opacity
