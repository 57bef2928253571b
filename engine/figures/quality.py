"""The quality map, and the figures of one setting on it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from engine.afm.methods import methods
from engine.afm.quality import GRADES, QualityMap, Scores, Study, grade, meaning, score_text
from engine.figures.heights import colour_bar, height_figure, map_figure
from engine.figures.report import render_report
from engine.figures.settings_map import contour, settings_map
from engine.figures.style import BLUE, GREY, ORANGE, as_plotly, plain_figure, with_layout
from engine.storing.files import Target, writing
from engine.storing.stamping import stamped

_DASHES = dict(zip(GRADES, ("solid", "dash", "dot"), strict=True))


def quality_figure(quality: QualityMap, chosen: tuple[float, float] | None = None, *, height: int = 520) -> go.Figure:
    return settings_map(
        quality.survey.tip_radii_nm,
        quality.survey.pixels_nm,
        quality.ssim,
        colours={"zmin": 0, "zmax": 1, "colorbar": colour_bar("SSIM") | {"len": 1}},
        text=score_text,
        hover=lambda score: f"{score_text(score)}, {grade(score)}",
        lines=[contour(quality.ssim, least, f"{least:g} {name}", _DASHES[name]) for name, least in GRADES.items()],
        chosen=chosen,
        height=height,
    )


def image_figures(study: Study, *, height: int = 252) -> list[go.Figure]:
    """The setting's mean image and LAFM map, then the benchmark's. The means share a height scale."""
    rows = {f"tip {study.tip.radius_nm:g}, pixel {study.pixel_nm:g} nm": study.images, "benchmark": study.benchmark}
    top = max(float(images.mean.heights.max()) for images in rows.values())
    return [
        figure
        for name, (mean, lafm) in rows.items()
        for figure in (
            height_figure(mean.heights[0], mean.pixel_nm, title=f"Mean: {name}", range_nm=(0, top), height=height),
            map_figure(lafm.heights[0], lafm.pixel_nm, title=f"LAFM: {name}", height=height),
        )
    ]


def frames_figure(study: Study) -> go.Figure:
    return _curve(study.by_frames, "Quality by number of frames", "Frames", type="log", tickvals=list(study.by_frames))


def noise_figure(study: Study) -> go.Figure:
    return _curve(study.by_noise, "Quality by noise", "Height noise, standard deviation (nm)")


def _curve(scores: Mapping[Any, Scores], title: str, x_title: str, **x_axis: Any) -> go.Figure:
    values = np.array(list(scores.values()))
    kinds = ("against the benchmark", BLUE, "circle"), ("against this setting's own map", ORANGE, "diamond")
    lines = [
        {
            "type": "scatter",
            "mode": "lines+markers",
            "name": name,
            "x": list(scores),
            "y": ssim,
            "marker": {"color": colour, "symbol": symbol},
            "hovertemplate": "%{x}: %{y:.2f}<extra></extra>",
        }
        for (name, colour, symbol), ssim in zip(kinds, values.T, strict=True)
    ]
    across = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "layer": "below"}
    label = {"xref": "paper", "x": 1, "xanchor": "right", "yanchor": "bottom", "showarrow": False}
    figure = with_layout(
        plain_figure(*lines, title=title, x_title=x_title, y_title="SSIM", height=300),
        xaxis=x_axis,
        yaxis={"range": (min(0, values.min()), 1.04), "showgrid": False},
        shapes=[
            {**across, "y0": least, "y1": least, "line": {"color": GREY, "width": 1, "dash": _DASHES[name]}}
            for name, least in GRADES.items()
        ],
        annotations=[{**label, "text": name, "y": least, "font": {"color": GREY}} for name, least in GRADES.items()],
    )
    return as_plotly(figure)


def write_report(name: str, sentences: Sequence[str], quality: QualityMap, study: Study, target: Target) -> None:
    """The map and one setting as a web page that needs no network."""
    first, *rest = (
        quality_figure(quality, (study.tip.radius_nm, study.pixel_nm)),
        *image_figures(study, height=340),
        frames_figure(study),
        noise_figure(study),
    )
    history = study.history_after(quality)
    page = render_report(
        "quality.html",
        title=f"LAFM quality map: {name}",
        methods=methods(history),
        sentences=sentences,
        meaning=meaning(quality),
        map=first.to_html(full_html=False, include_plotlyjs=True),
        panels=[figure.to_html(full_html=False, include_plotlyjs=False) for figure in rest],
    )
    with writing(target) as file:
        file.write(stamped(page.encode(), "report.html", history))
