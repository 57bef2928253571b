"""Clusters compared: within cells, and pooled. Each figure takes one channel's analysis."""

from typing import Any

import numpy as np
import pandas as pd

from engine.figures.analysis.look import MEASURE_NAMES, PATTERN_NAMES, REGION_COLOURS, REGION_NAMES, translucent
from engine.figures.style import GREY, PINK, PlainFigure, literal, plain_figure, with_layout
from engine.smlm.analysis.results import Analysis
from engine.smlm.analysis.settings import INTERIOR, MEMBRANE, OBSERVED, SCATTERED, summary_column

_OFFSETS = {INTERIOR: -0.22, MEMBRANE: 0.22}


def paired_figure(analysis: Analysis, measure: str, chosen: tuple[str, int] | None = None) -> PlainFigure:
    """Each cell's typical cluster, a line joining its interior to its membrane. `customdata` is (field, cell)."""
    patterns = _patterns(analysis)
    columns = [summary_column("typical", measure, pattern) for pattern in patterns]
    places = np.arange(len(columns))
    table = analysis.cells[["field", "cell", "region", *columns]]
    regions = {name: cells for name in REGION_COLOURS if len(cells := table[table["region"] == name])}
    traces: list[dict[str, Any]] = []
    if MEMBRANE in regions:
        ends = [regions[name][columns].to_numpy() for name in _OFFSETS]
        y = np.stack([*ends, np.full_like(ends[0], np.nan)], axis=-1)
        x = np.broadcast_to(places[:, None] + [*_OFFSETS.values(), np.nan], y.shape)
        own = _is_chosen(regions[MEMBRANE], chosen)
        for shown, tint, width in ((~own, translucent(GREY, 0.4), 1), (own, PINK, 3)):
            line = {"mode": "lines", "line": {"color": tint, "width": width}, "hoverinfo": "skip", "showlegend": False}
            traces.append({"x": x[shown].ravel(), "y": y[shown].ravel(), **line})
    for name, cells in regions.items():
        owners = [(literal(field), cell) for field, cell in zip(cells["field"], cells["cell"].tolist(), strict=True)]
        traces.append(
            {
                "x": np.repeat(places + _OFFSETS.get(name, 0), len(cells)),
                "y": cells[columns].to_numpy().T.ravel(),
                "customdata": np.array(owners * len(places), object),
                "mode": "markers",
                "name": REGION_NAMES[name],
                "marker": {"color": REGION_COLOURS[name], "size": 7},
                "unselected": {"marker": {"opacity": 1}},
                "hovertemplate": "%{customdata[0]}, cell %{customdata[1]}: %{y:.4~r}<extra></extra>",
            }
        )
    return by_group(traces, list(patterns.values()), "Cell by cell", measure)


def pooled_figure(analysis: Analysis, measure: str) -> PlainFigure:
    """All clusters together. Boxes span the quartiles, and whiskers the 5th to the 95th percentile."""
    traces, patterns = [], _patterns(analysis)
    samples = {pattern: _by_region(analysis, measure, pattern) for pattern in patterns}
    for name, tint in REGION_COLOURS.items():
        places = {
            place: np.percentile(own[name], [5, 25, 50, 75, 95])
            for place, own in enumerate(samples.values())
            if len(own[name])
        }
        if places:
            levels = np.array(list(places.values()))
            traces.append(
                {
                    "type": "box",
                    "x": np.array(list(places)) + _OFFSETS.get(name, 0),
                    **dict(zip(("lowerfence", "q1", "median", "q3", "upperfence"), levels.T, strict=True)),
                    "name": REGION_NAMES[name],
                    "width": 0.3,
                    "line": {"color": tint},
                    "fillcolor": translucent(tint, 0.35),
                    "hoverinfo": "y",
                    "yhoverformat": ".4~r",
                }
            )
    return by_group(traces, list(patterns.values()), "All clusters", measure)


def _by_region(analysis: Analysis, measure: str, pattern: str) -> dict[str, np.ndarray]:
    """The measure's positive values, of the real clusters or of one control's."""
    table = analysis.clusters if pattern == OBSERVED else analysis.control_clusters
    values, regions = table[measure].to_numpy(float), table["region"].array
    shown = (values > 0) & (pattern == OBSERVED or np.asarray(table["pattern"].array == pattern))
    return {name: values[shown & np.asarray(regions == name)] for name in REGION_COLOURS}


def _patterns(analysis: Analysis) -> dict[str, str]:
    """Only a cell with a membrane has a density control."""
    divided = (analysis.cells["region"] == MEMBRANE).any()
    return {pattern: name for pattern, name in PATTERN_NAMES.items() if divided or pattern != SCATTERED}


def _is_chosen(cells: pd.DataFrame, chosen: tuple[str, int] | None) -> np.ndarray:
    field, cell = chosen or ("", -1)
    return ((cells["field"] == field) & (cells["cell"] == cell)).to_numpy()


def by_group(traces: list[dict[str, Any]], names: list[str], title: str, measure: str) -> PlainFigure:
    ticks = {"tickvals": list(range(len(names))), "ticktext": names, "range": (-0.5, len(names) - 0.5)}
    return with_layout(
        plain_figure(*traces, title=title, y_title=MEASURE_NAMES[measure]),
        xaxis={**ticks, "showgrid": False},
        yaxis={"type": "log", "minorloglabels": "complete"},
    )
