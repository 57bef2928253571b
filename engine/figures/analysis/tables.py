"""The tests and the cells as short tables for people, on the page and in the report."""

import numpy as np
import pandas as pd

from engine.figures.analysis.look import MEASURE_NAMES, PATTERN_NAMES, REGION_NAMES
from engine.smlm.analysis.comparisons import leading_unit
from engine.smlm.analysis.inference import PAIRED
from engine.smlm.analysis.results import Analysis
from engine.smlm.analysis.settings import BEYOND_DENSITY, INTERIOR, MEMBRANE, OBSERVED, RANDOM, SCATTERED
from engine.smlm.analysis.wording import p_text

CONTROLS_NOTE = (
    "Clusters come out larger wherever points are denser, so each region has two controls with its own mask and "
    "density. Density alone: the cell's sparser region, shuffled and overlaid. Random points: no clumps."
)
PAIRED_NOTE = (
    "Membrane over interior, for the geometric mean of each region's clusters, by a paired t-test on logarithms. "
    "A ratio of 1 is no difference. Each replicate counts as one, or failing those each field or cell. "
    "The p-values of Observed and Beyond density are adjusted over all measures, by Holm's method."
)
POOLED_NOTE = (
    "The tests of Umney et al., which treat all clusters as independent and so overstate the evidence. "
    "Superiority is the chance that a membrane cluster exceeds an interior one; 0.5 is no difference."
)
CONDITIONS_NOTE = (
    "Each replicate counts as one, or without replicates each field, in a t-test on logarithms that is paired where "
    "replicates are shared. P-values are adjusted over all measures, regions and conditions, by Holm's method. "
    "For matched density, the denser condition is thinned at random, as weaker labelling would thin it."
)
SUPERPLOT_NOTE = (
    "Small points are cells. Large ones are the means of replicates or, where none are declared, of fields, "
    "each in its own colour."
)

_COMPARISONS = {
    OBSERVED: PATTERN_NAMES[OBSERVED],
    SCATTERED: PATTERN_NAMES[SCATTERED],
    BEYOND_DENSITY: "Beyond density",
    RANDOM: PATTERN_NAMES[RANDOM],
    f"{OBSERVED} / {RANDOM}": "Beyond random points",
}
CELL_COLUMNS = {
    "field": "Field",
    "condition": "Condition",
    "replicate": "Replicate",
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
    kept = [
        name
        for name in columns
        if name in table and (name not in ("condition", "replicate") or (table[name] != "").any())
    ]
    return table[kept].round(1).rename(columns=columns)


def paired_table(paired: pd.DataFrame) -> pd.DataFrame:
    """From `compare_paired`, for one channel."""
    unit = leading_unit(paired)
    rows = {(row.measure, row.pattern): row for row in paired[paired["unit"] == unit].itertuples()}
    return pd.DataFrame(
        {"Measure": MEASURE_NAMES[measure], "Comparison": name, f"{unit.capitalize()}s": row.n, **_estimate(row)}
        for measure in MEASURE_NAMES
        for pattern, name in _COMPARISONS.items()
        if (row := rows.get((measure, pattern))) and row.n
    )


def accounting_table(analysis: Analysis) -> pd.DataFrame:
    """Each field's design, what became of its localisations, and what its regions rest on."""
    names = {"field": "Field", "condition": "Condition", "replicate": "Replicate", "localisations": "Localisations"}
    rows = analysis.accounting.pivot_table("localisations", "field", "status", "sum", fill_value=0)
    table = analysis.fields.join(rows, on="field")
    return short_table(table, names | {status: status.capitalize() for status in rows} | {"basis": "Regions"})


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
            "Comparison": f"{row.condition} over {row.reference}",
            f"{row.unit.capitalize()}s": f"{row.n} pairs" if row.test == PAIRED else f"{row.n} and {row.reference_n}",
            **_estimate(row),
            "At matched density": _interval(row.matched_ratio, row.matched_ratio_low, row.matched_ratio_high),
            "Finding": row.verdict.capitalize(),
        }
        for row in compared.itertuples()
    )


def _estimate(row: pd.Series) -> dict[str, str]:
    ratio = _interval(row.ratio, row.ratio_low, row.ratio_high)
    return {"Ratio (95% interval)": ratio, "p": p_text(row.p), "Adjusted p": p_text(row.p_adjusted)}


def _interval(value: float, low: float, high: float) -> str:
    if np.isnan(value):
        return ""
    return f"{value:.2f}" if np.isnan(low) else f"{value:.2f} ({low:.2f} to {high:.2f})"
