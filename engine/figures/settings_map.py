"""A value for each tip radius and pixel size, as a map whose cells can be clicked."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.colors import get_colorscale

from engine.afm.scanning import NAMED_TIPS
from engine.figures.style import GREY, RED, as_plotly, plain_figure, with_layout

_OUTLINE = ("black", 5), ("white", 2)
_MOST_LABELLED_CELLS = 16  # along a side


def settings_map(
    tips: Sequence[float],
    pixels: Sequence[float],
    values: np.ndarray,
    *,
    colours: dict[str, Any],
    text: Callable[[float], str],
    hover: Callable[[float], str],
    lines: Sequence[dict[str, Any]] = (),
    chosen: tuple[float, float] | None = None,
    round_tips: bool = True,
    height: int = 520,
) -> go.Figure:
    """Equal cells, whatever the steps between settings. A cell's point carries its (tip radius, pixel size).

    `values` is NaN where it is not yet known. `colours` go into the heatmap, and `lines` are made by `contour`.
    """
    heatmap = {
        "type": "heatmap",
        "z": values.copy(),
        # Unlike a marker's text, a heatmap's shrinks to fit its cell.
        "text": [["" if np.isnan(value) else text(value) for value in row] for row in values],
        "texttemplate": "%{text}" if max(values.shape) <= _MOST_LABELLED_CELLS else "",
        "hoverinfo": "skip",
        "colorscale": get_colorscale("Viridis"),
        **colours,
    }
    settings, shown = list(product(tips, pixels)), lines if min(values.shape) > 1 and not np.isnan(values).any() else ()
    titles: dict[str, Any] = {"x_title": "Pixel size (nm)", "y_title": "Tip radius (nm)" if round_tips else "Your tip"}
    figure = plain_figure(heatmap, *shown, _cells(settings, values, hover, round_tips), **titles, height=height)
    shapes: list[dict[str, Any]] = []
    notes = []
    for name, tip in NAMED_TIPS.items():
        if round_tips and tips[0] <= tip.radius_nm <= tips[-1]:
            row = float(np.interp(tip.radius_nm, tips, range(len(tips))))
            band = {"x0": -0.5, "x1": len(pixels) - 0.5, "y0": row - 0.5, "y1": row + 0.5}
            shapes.append({"type": "rect", **band, "line": {"color": "white", "width": 1}})
            font = {"color": "white", "size": 11, "shadow": "0 0 3px black"}
            place = {"x": band["x1"], "y": band["y1"], "xanchor": "right", "yanchor": "top"}
            notes.append({"text": name, **place, "font": font, "showarrow": False})
    if chosen in settings:
        row, col = divmod(settings.index(chosen), len(pixels))
        cell = {"x0": col - 0.5, "x1": col + 0.5, "y0": row - 0.5, "y1": row + 0.5}
        shapes += [{"type": "rect", **cell, "line": {"color": ink, "width": wide}} for ink, wide in _OUTLINE]
    figure = with_layout(
        figure,
        xaxis=_steps(pixels),
        yaxis=_steps(tips) | {"showticklabels": round_tips},
        shapes=shapes,
        annotations=notes,
        dragmode=False,
        margin={"t": 36, "pad": 0},
        legend={"x": 0, "xanchor": "left"},
        plot_bgcolor=GREY,
    )
    return as_plotly(figure)


def contour(values: np.ndarray, level: float, name: str, dash: str = "solid") -> dict[str, Any]:
    """Drawn on values that are repeated past the edge, so that a line runs to the edge of the outer cells."""
    return {
        "type": "contour",
        "z": np.pad(values, 1, mode="edge"),
        "x0": -1,
        "y0": -1,
        "name": name,
        "autocontour": False,
        "contours": {"start": level, "end": level, "size": 1, "coloring": "none"},
        "line": {"color": RED, "width": 2, "dash": dash},
        "showlegend": True,
        "hoverinfo": "skip",
    }


def _steps(values: Sequence[float]) -> dict[str, Any]:
    ticks = {"tickvals": list(range(len(values))), "ticktext": [f"{value:g}" for value in values]}
    return {**ticks, "range": (-0.5, len(values) - 0.5), "showgrid": False, "fixedrange": True}


def _cells(
    settings: list[tuple[float, float]], values: np.ndarray, hover: Callable[[float], str], round_tips: bool
) -> dict[str, Any]:
    """An unseen marker on each cell: a heatmap's own cells cannot be selected."""
    known = np.flatnonzero(~np.isnan(values))
    rows, cols = np.unravel_index(known, values.shape)
    tip = "%{customdata[0]} nm tip, " * round_tips
    return {
        "type": "scatter",
        "mode": "markers",
        "x": cols.tolist(),
        "y": rows.tolist(),
        "customdata": np.array(settings)[known].tolist(),
        "marker": {"symbol": "square", "size": 40, "color": "rgba(0,0,0,0)"},
        "hovertext": [hover(value) for value in values.flat[known]],
        "hovertemplate": tip + "%{customdata[1]} nm pixels: %{hovertext}<extra></extra>",
        "showlegend": False,
    }
