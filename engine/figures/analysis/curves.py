"""Pair statistics against distance: the median over cells, in a band between their quartiles."""

from typing import Any

import numpy as np
import pandas as pd

from engine.figures.analysis.look import REGION_COLOURS, REGION_NAMES, translucent
from engine.figures.style import GREY, PlainFigure, literal, plain_figure, with_layout
from engine.smlm.analysis.results import Analysis
from engine.smlm.colocalisation.shares import null_band

Chosen = tuple[str, int] | None

_PEAK_FOR_LOGARITHMS = 12  # above this, a linear axis hides how the curves return to 1


def radial_figure(analysis: Analysis, chosen: Chosen = None) -> PlainFigure:
    """g(r) of one channel's analysis; the `chosen` (field, cell) is dotted, and g(r) without repeats dashed."""
    rows = analysis.pairs
    traces = _curves(rows, "r_nm", "g", chosen)
    if "g_without_repeats" in rows:  # early files lack it
        medians = rows.groupby(["region", "r_nm"])["g_without_repeats"].median().dropna()
        for name, own in medians.groupby("region"):
            style = {
                "name": f"{REGION_NAMES[name]}, no repeats",
                "line": {"color": REGION_COLOURS[name], "dash": "dash"},
            }
            traces.append(_line(own.droplevel("region")) | style)
    peak = rows.groupby(["region", "r_nm"])["g"].quantile(0.75).max()
    return _around_one(traces, rows["r_nm"], peak, "Pair correlation, g(r)", "g(r)")


def cross_figure(analysis: Analysis, channels: tuple[str, str]) -> PlainFigure:
    """The cross-correlation with the cells of each region pooled, over the band in which chance keeps it."""
    cross, traces, peak = analysis.cross, [], 0.0
    rows = cross[(cross["channel_a"] == channels[0]) & (cross["channel_b"] == channels[1]) & cross["g"].notna()]
    for name, tint in REGION_COLOURS.items():
        if len(region := rows[rows["region"] == name]) == 0:
            continue
        by_distance = region.filter(["r_nm", "pairs", "expected_pairs", "chance_pairs", "chance_variance"]).groupby(
            "r_nm"
        )
        sums = by_distance.sum().where(by_distance.count().eq(by_distance.size(), axis=0))  # a band needs all fields
        if "chance_pairs" in sums:  # early files lack it
            known = sums.dropna()
            low, high = (
                end / known["expected_pairs"] for end in null_band(known["chance_pairs"], known["chance_variance"])
            )
            label = {"name": f"{REGION_NAMES[name]}, by chance", "showlegend": True}
            traces.append(_band(low.dropna(), high.dropna(), translucent(tint, 0.35)) | label)
        peak = max(peak, (g := sums["pairs"] / sums["expected_pairs"]).max())
        traces.append(_line(g) | {"name": REGION_NAMES[name], "line": {"color": tint}})
    return _around_one(traces, rows["r_nm"], peak, literal(" with ".join(channels)), "Cross-correlation")


def channel_pairs(analysis: Analysis) -> list[tuple[str, str]]:
    return list(analysis.cross[["channel_a", "channel_b"]].drop_duplicates().itertuples(index=False, name=None))


def ripley_figure(analysis: Analysis, chosen: Chosen = None) -> PlainFigure:
    """L(r) - r, over the envelope in which random points stay: the median of the regions' own envelopes."""
    limits = analysis.pairs.groupby("l_radius_nm")[["l_low_nm", "l_high_nm"]].median()
    envelope = _band(limits["l_low_nm"], limits["l_high_nm"], translucent(GREY, 0.5))
    traces = _curves(analysis.pairs, "l_radius_nm", "l_minus_r_nm", chosen)
    return _against_distance(
        [envelope | {"name": "Random", "showlegend": True}, *traces], "Ripley's L", "L(r) − r (nm)"
    )


def _line(values: pd.Series) -> dict[str, Any]:
    hover = "%{x} nm: %{y:.3~r}<extra></extra>"
    return {"x": values.index.to_numpy(), "y": values.to_numpy(), "mode": "lines", "hovertemplate": hover}


def _around_one(traces: list[dict[str, Any]], r_nm: pd.Series, peak: float, title: str, y_title: str) -> PlainFigure:
    ends = [r_nm.min(), r_nm.max()]
    level = {"x": ends, "y": [1, 1], "mode": "lines", "name": "Random", "line": {"color": GREY, "dash": "dash"}}
    figure = _against_distance([level | {"hoverinfo": "skip"}, *traces], title, y_title)
    if peak > _PEAK_FOR_LOGARITHMS:
        span = np.log10([0.5, 1.3 * peak]).tolist()
        return with_layout(figure, yaxis={"type": "log", "range": span, "minorloglabels": "complete"})
    return with_layout(figure, yaxis={"rangemode": "tozero"})


def _against_distance(traces: list[dict[str, Any]], title: str, y_title: str) -> PlainFigure:
    figure = plain_figure(*traces, title=title, x_title="Distance r (nm)", y_title=y_title, height=380)
    return with_layout(figure, legend={"traceorder": "normal"})


def _curves(rows: pd.DataFrame, x: str, y: str, chosen: Chosen) -> list[dict[str, Any]]:
    traces = []
    for name, tint in REGION_COLOURS.items():
        region = rows[(rows["region"] == name) & rows[y].notna()]
        if len(region) == 0:
            continue
        low, median, high = (column for _, column in region.groupby(x)[y].quantile([0.25, 0.5, 0.75]).unstack().items())
        line = {"mode": "lines", "legendgroup": name, "hovertemplate": "%{x} nm: %{y:.3~r}<extra></extra>"}
        traces.append(_band(low, high, translucent(tint, 0.25)) | {"legendgroup": name})
        traces.append(
            {"x": median.index.to_numpy(), "y": median.to_numpy(), "name": REGION_NAMES[name], "line": {"color": tint}}
            | line
        )
        if chosen:
            own = region[(region["field"] == chosen[0]) & (region["cell"] == chosen[1])]
            dotted = {"line": {"color": tint, "dash": "dot", "width": 1.5}, "showlegend": False}
            traces.append({"x": own[x].to_numpy(), "y": own[y].to_numpy(), **dotted, **line})
    return traces


def _band(low: pd.Series, high: pd.Series, fill: str) -> dict[str, Any]:
    return {
        "x": np.concatenate([low.index, high.index[::-1]]),
        "y": np.concatenate([low.to_numpy(), high.to_numpy()[::-1]]),
        "mode": "lines",
        "fill": "toself",
        "fillcolor": fill,
        "line": {"width": 0},
        "hoverinfo": "skip",
        "showlegend": False,
    }
