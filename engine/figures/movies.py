"""A movie's frame with its picks, a gallery of its particles, and the picks through time."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
import plotly.graph_objects as go

from engine.afm.movies.particles import Drop, Particles
from engine.afm.stack import Stack
from engine.figures.heights import height_figure
from engine.figures.style import BLUE, GREY, PINK, RED, SKY, new_figure

GALLERY_SIZE = 30
_GALLERY_COLUMNS = 6
_WIDEST = 700  # pixels sent to the browser
_WIDEST_TILE = 96
_MOST_LABELS = 120
_RING = np.append(np.exp(2j * np.pi * np.arange(21) / 20), complex(np.nan, np.nan))


def frame_figure(
    heights: np.ndarray, pixel_nm: float, found: Particles | None, drops: Sequence[Drop], number: int, *, title: str
) -> go.Figure:
    """Frame `number` with a ring around each pick, dotted if it is dropped, and a cross on the example."""
    image, pixel_nm = _shrunk(heights, pixel_nm, _WIDEST)
    figure = height_figure(image, pixel_nm, title=title, range_nm=_contrast(image), height=480)
    figure.update_layout(showlegend=False)
    if np.isnan(image).any():  # outside a crop, where the scale bar would be lost on a light page
        (left, right), (bottom, top) = figure.layout.xaxis.range, figure.layout.yaxis.range
        figure.add_shape(type="rect", x0=left, x1=right, y0=bottom, y1=top, fillcolor=GREY, line_width=0, layer="below")
    if found is None:
        return figure
    here, dropped = found.picks["frame"] == number, found.is_dropped(drops)
    centres = found.picks["x_nm"] + 1j * found.picks["y_nm"]
    radius = found.ring_nm
    for rows, line in ((here & ~dropped, {"color": SKY}), (here & dropped, {"color": PINK, "dash": "dot"})):
        rings = (centres[rows, None] + radius * _RING).ravel().astype(np.complex64)
        figure.add_scatter(x=rings.real, y=rings.imag, mode="lines", line={"width": 2, **line}, hoverinfo="skip")
    if here.sum() <= _MOST_LABELS:
        _label(figure, centres[here] + radius * (0.75 + 0.7j), found.picks["particle"][here], "top right")
    if (example := found.settings.example) is not None and example.frame == number:
        cross = {"symbol": "x", "size": 12, "color": SKY, "line": {"color": "black", "width": 1}}
        figure.add_scatter(x=[example.x_nm], y=[example.y_nm], mode="markers", marker=cross, hoverinfo="skip")
    return figure


def gallery_figure(crops: Stack, numbers: np.ndarray, drops: Sequence[Drop]) -> go.Figure:
    """Crops side by side from the top left, with the dropped ones crossed out. The axes count tiles."""
    columns = _gallery_columns(crops)
    rows = math.ceil(len(crops) / columns)
    tiles = np.array([_shrunk(crop, 1.0, _WIDEST_TILE)[0] for crop in crops.heights])
    side = tiles.shape[1] + 2
    sheet = np.full((rows * columns, side, side), np.nan, np.float32)
    sheet[: len(tiles), 1:-1, 1:-1] = tiles
    sheet = sheet.reshape(rows, columns, side, side)[::-1].swapaxes(1, 2).reshape(rows * side, columns * side)
    figure = height_figure(sheet, 1.0, range_nm=_contrast(tiles), height=330)
    figure.update_traces(x0=0.5 / side, dx=1 / side, y0=0.5 / side - rows, dy=1 / side, hoverongaps=False)
    figure.update_traces(hovertemplate="%{z:.2f} nm<extra></extra>")
    figure.layout.shapes = figure.layout.annotations = ()
    figure.update_layout(xaxis_range=(0, columns), yaxis_range=(-rows, 0), showlegend=False)
    corners = np.arange(len(crops)) % columns - 1j * (np.arange(len(crops)) // columns)
    _label(figure, corners + 0.05 - 0.05j, numbers, "bottom right")
    cross = np.array([0.1 - 0.1j, 0.9 - 0.9j, _RING[-1], 0.9 - 0.1j, 0.1 - 0.9j, _RING[-1]])
    lines = (corners[[number in drops for number in numbers.tolist()], None] + cross).ravel()
    return figure.add_scatter(
        x=lines.real, y=lines.imag, mode="lines", line={"color": PINK, "width": 4}, hoverinfo="skip"
    )


def gallery_index(crops: Stack, x: float, y: float) -> int:
    """Which tile of `gallery_figure` lies at (x, y)."""
    return int(-y) * _gallery_columns(crops) + int(x)


def timeline_figure(found: Particles, drops: Sequence[Drop]) -> go.Figure:
    """The picks in each frame, with the frames that were left out marked."""
    frames = found.frames
    counts = np.bincount(found.picks["frame"][~found.is_dropped(drops)], minlength=frames)
    is_out = np.isin(np.arange(frames), list(found.left_out))
    steps = {"type": "scatter", "mode": "lines", "fill": "tozeroy", "x0": -0.5, "dx": 1, "hoverinfo": "skip"}
    traces = [
        {**steps, "y": np.append(y, 0), "name": name, "line": {"shape": "hv", "width": 0}, "fillcolor": colour}
        for y, name, colour in ((counts, "Picked", BLUE), (is_out * max(counts.max(), 1), "Left out", RED))
        if y.any()
    ]
    figure = new_figure(*traces, x_title="Frame", y_title="Particles", height=160)
    return figure.update_layout(showlegend=True, xaxis_range=(-0.5, frames - 0.5))


def _gallery_columns(crops: Stack) -> int:
    return min(_GALLERY_COLUMNS, max(3, math.ceil(math.sqrt(len(crops)))))


def _label(figure: go.Figure, places: np.ndarray, numbers: np.ndarray, position: str) -> None:
    font = {"color": "white", "size": 12, "shadow": "0 0 2px black, 0 0 2px black, 0 0 4px black"}
    texts = [str(number) for number in numbers]
    figure.add_scatter(
        x=places.real, y=places.imag, text=texts, mode="text", textposition=position, textfont=font, hoverinfo="skip"
    )


def _shrunk(image: np.ndarray, pixel_nm: float, widest: int) -> tuple[np.ndarray, float]:
    if (factor := max(image.shape) / widest) <= 1:
        return image, pixel_nm
    shape = [max(1, round(side / factor)) for side in image.shape[::-1]]
    return cv2.resize(image, shape, interpolation=cv2.INTER_AREA), pixel_nm * factor


def _contrast(heights: np.ndarray) -> tuple[float, float]:
    """A height scale that one spike does not stretch."""
    low, high = np.nanquantile(heights, [0.002, 0.998])
    return float(low), float(high)
