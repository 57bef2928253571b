"""Figures for a tip: its shape from above, its outline, and the stretches of the movie."""

import math

import numpy as np
import plotly.graph_objects as go

from engine.afm.tips.report import TipReport
from engine.afm.tips.shape import TipShape
from engine.figures.heights import height_figure
from engine.figures.style import colour, new_figure

_PLOT_HEIGHT = 280
_OUTLINE_POINTS = 201


def shape_figure(shape: TipShape, title: str = "The tip, as it would show a needle") -> go.Figure:
    """The shape down to the depth that the sample touches, with a cross on each apex."""
    figure = height_figure(shape.image.heights[0], shape.image.pixel_nm, title=title, range_nm=(-shape.depth_nm, 0.0))
    x, y = np.transpose([(0.0, 0.0), *([shape.second_apex[:2]] if shape.second_apex else [])])
    marker = {"symbol": "x", "size": 8, "color": colour(0)}
    return figure.add_scatter(x=x, y=y, mode="markers", marker=marker, hoverinfo="skip", showlegend=False)


def outline_figure(report: TipReport) -> go.Figure:
    """Each tip from the side and to scale, cut through both apexes where it has two."""
    traces = []
    for number, (stretch, shape) in enumerate(zip(report.diagnosis.stretches, report.shapes, strict=True)):
        if shape is None:
            continue
        apart, depth = (apex.distance_nm, apex.depth_nm) if (apex := shape.second_apex) else (0.0, math.inf)
        reach = float(shape.tip.reach_nm(shape.depth_nm))
        along = np.linspace(-reach, apart + reach, _OUTLINE_POINTS)
        height = np.minimum(shape.tip.profile(along), depth + shape.tip.profile(along - apart))
        name = f"From frame {stretch.first_frame}"
        traces.append({"x": along, "y": height, "name": name, "mode": "lines", "line": {"color": colour(number)}})
    titles = {"title": "The bluntest tip that fits", "x_title": "Across (nm)", "y_title": "Above the apex (nm)"}
    return new_figure(*traces, **titles, height=_PLOT_HEIGHT).update_yaxes(scaleanchor="x")


def stretches_figure(report: TipReport, frames: int) -> go.Figure:
    """A bar through a movie of this many frames, divided where the tip changes."""
    firsts = [stretch.first_frame for stretch in report.diagnosis.stretches]
    bar = {
        "type": "bar",
        "orientation": "h",
        "base": firsts,
        "x": np.diff([*firsts, frames]),
        "y": [0] * len(firsts),
        "text": [f"Tip {number}" for number in range(len(firsts))],
        "insidetextanchor": "middle",
        "hovertext": report.sentences,
        "hoverinfo": "text",
        "marker": {"color": [colour(number) for number in range(len(firsts))]},
    }
    return new_figure(bar, x_title="Frame", height=110).update_yaxes(visible=False)
