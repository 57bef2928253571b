"""Conditions compared as SuperPlots: cells, replicate means, and the effect with its interval. For one channel."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from engine.figures.analysis.clusters import by_group
from engine.figures.analysis.look import REGION_NAMES, translucent
from engine.figures.style import BLUE, GREY, PINK, PlainFigure, colour, literal, with_layout
from engine.smlm.analysis.conditions import by_condition, cell_logs, compared_cells, condition_unit
from engine.smlm.analysis.design import CELL, REPLICATE
from engine.smlm.analysis.inference import PAIRED
from engine.smlm.analysis.results import Analysis
from engine.smlm.analysis.settings import RATIO

_SPREAD = 0.5  # of the distance between groups, over which one group's replicates stand
_MOST_IN_LEGEND = 8  # the colours repeat after that
_QUIET = {"hoverinfo": "skip", "showlegend": False}


def superplot(analysis: Analysis, measure: str) -> PlainFigure:
    """A small point for each cell and a large one for each replicate's mean. Lines join those that are paired."""
    fields, unit = analysis.fields, condition_unit(analysis)
    logs = (
        cell_logs(compared_cells(analysis)).droplevel("channel", axis=1)[measure].drop(columns=RATIO, errors="ignore")
    )
    cells, means = by_condition(logs, fields, CELL), by_condition(logs, fields, unit)
    owners = fields.set_index("field", drop=False)[unit]
    groups = list(itertools.product(logs.columns, means))
    small, large, jitter = [], [], np.random.default_rng(0)
    for place, (region, condition) in enumerate(groups):
        own, step = means[condition][region], _SPREAD / max(len(means[condition]), 1)
        x = pd.Series(place + (np.arange(len(own)) - (len(own) - 1) / 2) * step, own.index)
        large.append(pd.DataFrame({"x": x, "y": np.exp(own), "region": region}))
        values = cells[condition][region]
        names = owners[values.index.get_level_values("field")].to_numpy()
        near = x.reindex(names).to_numpy() + jitter.uniform(-0.35, 0.35, len(values)) * step
        small.append(pd.DataFrame({"x": near, "y": np.exp(values.to_numpy())}, names))
    points, centres = pd.concat(small).dropna(), pd.concat(large).dropna()
    names, paired = centres.index.unique(), (analysis.condition_tests["test"] == PAIRED).any()
    traces: list[dict[str, Any]] = []
    for number, name in enumerate(names):
        tint, own, middle = colour(number), points.loc[[name]], centres.loc[[name]]
        traces.insert(0, _points(own, translucent(tint, 0.4), 5) | _QUIET)
        for _, pair in middle.groupby("region") if paired else ():
            traces.insert(0, _line(pair["x"].to_numpy(), pair["y"].to_numpy(), translucent(tint, 0.6), 1))
        look = {"name": literal(name), "showlegend": unit == REPLICATE and len(names) <= _MOST_IN_LEGEND}
        traces.append(
            _points(middle, tint, 13) | look | {"hovertemplate": f"{literal(name)}: %{{y:.4~r}}<extra></extra>"}
        )
    several = len(logs.columns) > 1
    labels = [literal(condition) + f"<br>{region}" * several for region, condition in groups]
    return by_group(traces, labels, f"Cells, and the mean of each {unit}", measure)


def effects_figure(analysis: Analysis, measure: str) -> PlainFigure:
    """Each ratio between conditions with its 95% interval, as observed and at matched density."""
    tests = analysis.condition_tests[analysis.condition_tests["measure"] == measure]
    traces = [_line([-0.5, len(tests) - 0.5], [1, 1], GREY, 1)]
    for prefix, name, tint, offset in (("", "Observed", BLUE, -0.1), ("matched_", "At matched density", PINK, 0.1)):
        x = np.arange(len(tests)) + offset
        ratio, low, high = (tests[f"{prefix}ratio{end}"].to_numpy(float) for end in ("", "_low", "_high"))
        traces.append(_line(x.repeat(3), np.column_stack([low, high, low * np.nan]).ravel(), tint, 2))
        look = {"name": name, "hovertemplate": "%{y:.2f}<extra></extra>"}
        traces.append(_points(pd.DataFrame({"x": x, "y": ratio}), tint, 10) | look)
    pairs = [literal(f"{row.condition} over {row.reference}") for row in tests.itertuples()]
    regions = [REGION_NAMES[region].replace(" over ", "<br>over ") for region in tests["region"]]
    labels, y_title = [f"{pair}<br>{region}" for pair, region in zip(pairs, regions, strict=True)], "Ratio"
    if len(set(pairs)) == 1:
        labels, y_title = regions, pairs[0]
    return with_layout(
        by_group(traces, labels, "Effect, with its 95% interval", measure), yaxis={"title": {"text": y_title}}
    )


def _points(table: pd.DataFrame, tint: str, size: int) -> dict[str, Any]:
    return {
        "x": table["x"].to_numpy(),
        "y": table["y"].to_numpy(),
        "mode": "markers",
        "marker": {"color": tint, "size": size},
    }


def _line(x: Any, y: Any, tint: str, width: int) -> dict[str, Any]:
    return {"x": x, "y": y, "mode": "lines", "line": {"color": tint, "width": width}, **_QUIET}
