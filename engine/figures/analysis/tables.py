"""The tests and the cells as short tables for people, on the page and in the report."""

import numpy as np
import pandas as pd

from engine.figures.analysis.look import MEASURE_NAMES, PATTERN_NAMES, REGION_NAMES
from engine.smlm.analysis.settings import INTERIOR, MEMBRANE, OBSERVED, RANDOM, SCATTERED
from engine.smlm.analysis.wording import p_text

CONTROLS_NOTE = (
    "Clusters come out larger wherever points are denser, so each region has two controls with its own mask and "
    "number of points. Density alone: the cell's interior clumps, scattered at random. Random points: no clumps at all."
)
PAIRED_NOTE = (
    "Membrane over interior, for the geometric mean of each region's clusters, by a paired t-test on logarithms. "
    "A ratio of 1 is no difference. Cells in one field share its staining, so each field is also counted as one."
)
POOLED_NOTE = (
    "The tests of Umney et al., which treat all clusters as independent and so overstate the evidence. "
    "Superiority is the chance that a membrane cluster exceeds an interior one; 0.5 is no difference."
)
CONDITIONS_NOTE = (
    "Each field counts as one, by Welch's t-test on logarithms. A test needs two fields in each condition."
)

_COMPARISONS = {
    OBSERVED: PATTERN_NAMES[OBSERVED],
    SCATTERED: PATTERN_NAMES[SCATTERED],
    f"{OBSERVED} / {SCATTERED}": "Beyond density",
    RANDOM: PATTERN_NAMES[RANDOM],
    f"{OBSERVED} / {RANDOM}": "Beyond random points",
}
CELL_COLUMNS = {
    "field": "Field",
    "condition": "Condition",
    "cell": "Cell",
    "region": "Region",
    "localisations": "Localisations",
    "area_um2": "Area (µm²)",
    "density_per_um2": "Density (per µm²)",
    "clusters": "Clusters",
    "median_localisations": "Median localisations",
    "median_length_nm": "Median length (nm)",
    "random_clusters": "Clusters if random",
}
CLUSTER_COLUMNS = {
    "cluster": "Cluster",
    "region": "Region",
    **MEASURE_NAMES,
    "mean_frame": "Mean frame",
    "frame_sd": "Frame SD",
    "sticking": "Sticking",
}


def short_table(table: pd.DataFrame, columns: dict[str, str]) -> pd.DataFrame:
    """Those of these columns that say something, under their names for people."""
    kept = [name for name in columns if name in table and (name != "condition" or (table[name] != "").any())]
    return table[kept].round(1).rename(columns=columns)


def paired_table(paired: pd.DataFrame) -> pd.DataFrame:
    """From `compare_paired`, for one channel."""
    rows = {(row.measure, row.pattern, row.unit): row for row in paired.itertuples()}
    lines = []
    for measure, pattern in ((measure, pattern) for measure in MEASURE_NAMES for pattern in _COMPARISONS):
        if (by_cell := rows.get((measure, pattern, "cell"))) and by_cell.n:
            line = {"Measure": MEASURE_NAMES[measure], "Comparison": _COMPARISONS[pattern], "Cells": by_cell.n}
            line |= _estimate(by_cell)
            if by_field := rows.get((measure, pattern, "field")):
                line["By field"] = _interval(by_field.ratio, by_field.ratio_low, by_field.ratio_high)
                line["p by field"] = p_text(by_field.p)
            lines.append(line)
    return pd.DataFrame(lines)


def pooled_table(pooled: pd.DataFrame) -> pd.DataFrame:
    """From `compare_pooled`, for one channel."""
    return pd.DataFrame(
        {
            "Measure": MEASURE_NAMES[row["measure"]],
            **{
                f"{REGION_NAMES[name]} median (n)": f"{row[f'{name}_median']:,.0f} ({row[f'{name}_n']:,})"
                for name in (MEMBRANE, INTERIOR)
            },
            "Shapiro-Wilk p": ", ".join(p_text(row[f"{name}_shapiro_p"]) or "-" for name in (MEMBRANE, INTERIOR)),
            "Mann-Whitney U": f"{row['mann_whitney_u']:,.0f}",
            "p": p_text(row["p"]),
            "Superiority (95% interval)": _interval(
                row["superiority"], row["superiority_low"], row["superiority_high"]
            ),
        }
        for row in pooled.to_dict("records")
    )


def conditions_table(compared: pd.DataFrame) -> pd.DataFrame:
    """From `compare_conditions`, for one channel."""
    return pd.DataFrame(
        {
            "Measure": MEASURE_NAMES[row.measure],
            "Region": REGION_NAMES[row.region],
            "Condition (fields)": f"{row.condition} ({row.fields})",
            "Over": f"{row.reference} ({row.reference_fields})",
            **_estimate(row),
        }
        for row in compared.itertuples()
    )


def _estimate(row: pd.Series) -> dict[str, str]:
    return {"Ratio (95% interval)": _interval(row.ratio, row.ratio_low, row.ratio_high), "p": p_text(row.p)}


def _interval(value: float, low: float, high: float) -> str:
    return f"{value:.2f}" if np.isnan(low) else f"{value:.2f} ({low:.2f} to {high:.2f})"
