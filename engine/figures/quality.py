"""The quality map, and the figures of one setting on it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from engine.afm.methods import methods
from engine.afm.quality import GRADES, QualityMap, Scores, Study, grade, score_text
from engine.afm.scanning import NAMED_TIPS
from engine.figures.heights import height_figure
from engine.figures.report import render_report
from engine.figures.style import BLUE, GREY, ORANGE, RED, new_figure
from engine.storing.files import Target, writing
from engine.storing.stamping import stamped

_DASHES = dict(zip(GRADES, ("solid", "dash", "dot"), strict=True))
_OUTLINE = ("black", 5), ("white", 2)
_MOST_LABELLED_CELLS = 16  # along a side


def quality_figure(quality: QualityMap, chosen: tuple[float, float] | None = None, *, height: int = 520) -> go.Figure:
    """Equal cells, whatever the steps between settings. A cell's point carries its (tip radius, pixel size)."""
    survey, ssim = quality.survey, quality.ssim.copy()
    tips, pixels = survey.tip_radii_nm, survey.pixels_nm
    colours = {
        "type": "heatmap",
        "z": ssim,
        "zmin": 0,
        "zmax": 1,
        "colorscale": "Viridis",
        "colorbar": {"title": {"text": "SSIM"}, "thickness": 10, "outlinewidth": 0, "xpad": 4},
        # Unlike a marker's text, a heatmap's shrinks to fit its cell.
        "text": [[score_text(score) if np.isfinite(score) else "" for score in row] for row in ssim],
        "texttemplate": "%{text}" if max(ssim.shape) <= _MOST_LABELLED_CELLS else "",
        "hoverinfo": "skip",
    }
    contours = [_contour(ssim, name) for name in GRADES if min(ssim.shape) > 1 and np.isfinite(ssim).all()]
    figure = new_figure(
        colours, *contours, _cells(quality), x_title="Pixel size (nm)", y_title="Tip radius (nm)", height=height
    )
    shapes: list[dict[str, Any]] = []
    notes = []
    for name, tip in NAMED_TIPS.items():
        if tips[0] <= tip.radius_nm <= tips[-1]:
            row = float(np.interp(tip.radius_nm, tips, range(len(tips))))
            band = {"x0": -0.5, "x1": len(pixels) - 0.5, "y0": row - 0.5, "y1": row + 0.5}
            shapes.append({"type": "rect", **band, "line": {"color": "white", "width": 1}})
            font = {"color": "white", "size": 11, "shadow": "0 0 3px black"}
            place = {"x": band["x1"], "y": band["y1"], "xanchor": "right", "yanchor": "top"}
            notes.append({"text": name, **place, "font": font, "showarrow": False})
    if chosen in survey.settings:
        row, col = divmod(survey.settings.index(chosen), len(pixels))
        cell = {"x0": col - 0.5, "x1": col + 0.5, "y0": row - 0.5, "y1": row + 0.5}
        shapes += [{"type": "rect", **cell, "line": {"color": ink, "width": wide}} for ink, wide in _OUTLINE]
    return figure.update_layout(
        xaxis=_steps(pixels),
        yaxis=_steps(tips),
        shapes=shapes,
        annotations=notes,
        dragmode=False,
        margin={"t": 36, "pad": 0},
        legend={"x": 0, "xanchor": "left"},
        plot_bgcolor=GREY,
    )


def _steps(values: Sequence[float]) -> dict[str, Any]:
    ticks = {"tickvals": list(range(len(values))), "ticktext": [f"{value:g}" for value in values]}
    return {**ticks, "range": (-0.5, len(values) - 0.5), "showgrid": False, "fixedrange": True}


def _contour(ssim: np.ndarray, name: str) -> dict[str, Any]:
    """Drawn on scores that are repeated past the edge, so that a line runs to the edge of the outer cells."""
    least = GRADES[name]
    return {
        "type": "contour",
        "z": np.pad(ssim, 1, mode="edge"),
        "x0": -1,
        "y0": -1,
        "name": f"{least:g} {name}",
        "autocontour": False,
        "contours": {"start": least, "end": least, "size": 1, "coloring": "none"},
        "line": {"color": RED, "width": 2, "dash": _DASHES[name]},
        "showlegend": True,
        "hoverinfo": "skip",
    }


def _cells(quality: QualityMap) -> dict[str, Any]:
    """An unseen marker on each cell: a heatmap's own cells cannot be selected."""
    known = np.flatnonzero(np.isfinite(quality.ssim))
    scores, settings = quality.ssim.flat[known], np.array(quality.survey.settings)[known].tolist()
    rows, cols = np.unravel_index(known, quality.ssim.shape)
    return {
        "type": "scatter",
        "mode": "markers",
        "x": cols.tolist(),
        "y": rows.tolist(),
        "customdata": settings,
        "text": [score_text(score) for score in scores],
        "marker": {"symbol": "square", "size": 40, "color": "rgba(0,0,0,0)"},
        "hovertext": [grade(score) for score in scores],
        "hovertemplate": "%{customdata[0]} nm tip, %{customdata[1]} nm pixels: %{text}, %{hovertext}<extra></extra>",
        "showlegend": False,
    }


def image_figures(study: Study, *, height: int = 252) -> list[go.Figure]:
    """The setting's mean image and LAFM map, then the benchmark's, on one height scale."""
    rows = {f"tip {study.tip.radius_nm:g}, pixel {study.pixel_nm:g} nm": study.images, "benchmark": study.benchmark}
    top = max(float(images.mean.heights.max()) for images in rows.values())
    return [
        height_figure(image.heights[0], image.pixel_nm, title=f"{kind}: {name}", range_nm=(0, top), height=height)
        for name, images in rows.items()
        for kind, image in zip(("Mean", "LAFM"), images, strict=True)
    ]


def frames_figure(study: Study) -> go.Figure:
    figure = _curve(study.by_frames, "Quality by number of frames", "Frames")
    return figure.update_xaxes(type="log", tickvals=list(study.by_frames))


def noise_figure(study: Study) -> go.Figure:
    return _curve(study.by_noise, "Quality by noise", "Height noise, standard deviation (nm)")


def _curve(scores: Mapping[Any, Scores], title: str, x_title: str) -> go.Figure:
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
    return new_figure(*lines, title=title, x_title=x_title, y_title="SSIM", height=300).update_layout(
        yaxis={"range": (min(0, values.min()), 1.04), "showgrid": False},
        shapes=[
            {**across, "y0": least, "y1": least, "line": {"color": GREY, "width": 1, "dash": _DASHES[name]}}
            for name, least in GRADES.items()
        ],
        annotations=[{**label, "text": name, "y": least, "font": {"color": GREY}} for name, least in GRADES.items()],
    )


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
        map=first.to_html(full_html=False, include_plotlyjs=True),
        panels=[figure.to_html(full_html=False, include_plotlyjs=False) for figure in rest],
    )
    with writing(target) as file:
        file.write(stamped(page.encode(), "report.html", history))
