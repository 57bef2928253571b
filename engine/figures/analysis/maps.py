"""Where things are: a field's cells, and one cell's clusters."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from engine.figures.analysis.look import REGION_COLOURS, REGION_NAMES, translucent
from engine.figures.style import COLOURS, GREY, PlainFigure, image_layout, literal, plain_figure, with_layout

MOST_POINTS = 120_000  # drawn at once


def cell_map(
    outlines: pd.DataFrame, *, title: str = "", chosen: int | None = None, left_out: Collection[int] = ()
) -> PlainFigure:
    """The masks of one field. Each cell's number is a point whose `customdata` is that number."""
    traces: list[dict[str, Any]] = []
    dropped = outlines["cell"].isin(list(left_out))
    layers = [
        (REGION_NAMES[name], tint, outlines[(outlines["region"] == name) & ~dropped])
        for name, tint in REGION_COLOURS.items()
    ]
    for name, tint, corners in [*layers, ("Left out", GREY, outlines[dropped])]:
        if len(corners):
            fill = translucent(tint, 0.9 if name == "Membrane" else 0.4)
            style = {"name": name, "fill": "toself", "fillcolor": fill, "line": {"width": 0, "simplify": False}}
            traces.append(_polygons(corners, filled=True) | style)
    if chosen:
        own = outlines[outlines["cell"] == chosen]
        traces.append(_polygons(own) | {"line": {"color": "white", "width": 1.5}, "showlegend": False})
    centres = outlines[outlines["cell"] > 0].groupby("cell")[["x_nm", "y_nm"]].mean()
    numbers = {
        "x": centres["x_nm"].to_numpy(),
        "y": centres["y_nm"].to_numpy(),
        "customdata": centres.index.tolist(),
        "text": centres.index.astype(str).tolist(),
        "mode": "markers+text",
        "marker": {"size": 20, "color": "rgba(0, 0, 0, 0.55)"},
        "textfont": {"color": "white", "size": 11},
        "unselected": {"marker": {"opacity": 1}, "textfont": {"color": "white"}},
        "hovertemplate": "Cell %{text}<extra></extra>",
        "showlegend": False,
    }
    figure = plain_figure(*traces, numbers, title=literal(title), height=440)
    return on_black(figure, outlines[["x_nm", "y_nm"]].to_numpy())


def cell_clusters(
    xy: np.ndarray, labels: np.ndarray, outlines: pd.DataFrame, *, title: str = "", cluster: int | None = None
) -> PlainFigure:
    """Every localisation of a cell, coloured by cluster, with noise in grey; closing in on `cluster` if given.

    Of a region with too many points to draw, those nearest to that cluster or to its middle are shown.
    """
    members = xy[labels == cluster] if cluster is not None else xy[:0]
    if len(xy) > MOST_POINTS:
        middle = np.median(members if len(members) else xy[:: len(xy) // 1000], axis=0)
        apart = np.maximum(np.abs(xy[:, 0] - middle[0]), np.abs(xy[:, 1] - middle[1]))
        nearest = np.argpartition(apart, MOST_POINTS)[:MOST_POINTS]
        xy, labels, title = xy[nearest], labels[nearest], f"{title}, in part"
    traces: list[dict[str, Any]] = [
        _polygons(corners) | {"line": {"color": translucent(REGION_COLOURS[name], 0.7), "width": 1}}
        for name, corners in outlines.groupby("region")
    ]
    tints = COLOURS[:-1]  # the last is the grey of noise
    shades = np.where(labels < 0, -1, labels % len(tints))
    for shade, tint in enumerate((GREY, *tints), -1):
        shown = shades == shade
        traces.append(
            {
                "type": "scattergl",
                "x": xy[shown, 0].astype(np.float32),
                "y": xy[shown, 1].astype(np.float32),
                "customdata": labels[shown].astype(np.int32),
                "mode": "markers",
                "marker": {"color": tint, "size": (7 if len(members) else 3) - (shade < 0)},
                "hovertemplate": ("Noise" if shade < 0 else "Cluster %{customdata}")
                + ": %{x:.0f}, %{y:.0f} nm<extra></extra>",
            }
        )
    figure = with_layout(plain_figure(*traces, title=literal(title), height=440), showlegend=False)
    return on_black(figure, members, margin_nm=300.0) if len(members) else on_black(figure, xy)


def _polygons(corners: pd.DataFrame, *, filled: bool = False) -> dict[str, Any]:
    """One trace for many polygons. Filled ones are joined through one corner, so that holes stay holes."""
    points = corners[["x_nm", "y_nm"]].to_numpy(np.float32)
    joint = points[:1] if filled else np.full((1, 2), np.nan, np.float32)
    x, y = np.insert(points, np.flatnonzero(np.diff(corners["polygon"].to_numpy())) + 1, joint, axis=0).T
    return {"x": x, "y": y, "mode": "lines", "hoverinfo": "skip"}


def on_black(figure: PlainFigure, xy: np.ndarray, margin_nm: float = 100.0) -> PlainFigure:
    """Frame these points in a square, with y downwards as in the camera's image."""
    low, high = (xy.min(axis=0), xy.max(axis=0)) if len(xy) else (np.zeros(2), np.zeros(2))
    (x, y), half = (low + high) / 2, 0.52 * (high - low).max() + margin_nm
    frame = image_layout((x - half, x + half), (y + half, y - half))
    return with_layout(figure, **frame, plot_bgcolor="black", legend={"bgcolor": "rgba(0, 0, 0, 0)"})
