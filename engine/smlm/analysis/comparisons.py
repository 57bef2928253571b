"""Membrane against interior.

Clusters in one cell are not independent, so the tests that lead count replicates, fields or cells. They work on the
logarithm of each region's typical (geometric mean) cluster, whose expectation, unlike a median's, does not depend on
how many clusters the region has.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from engine.smlm.analysis.design import CELL, FIELD, REPLICATE, unit_means
from engine.smlm.analysis.inference import ESTIMATE, holm, one_sample
from engine.smlm.analysis.results import Analysis
from engine.smlm.analysis.sample_tests import mann_whitney, shapiro_p
from engine.smlm.analysis.settings import (
    BEYOND_DENSITY,
    DRAWN_CLUSTERS,
    INTERIOR,
    MEASURES,
    MEMBRANE,
    OBSERVED,
    RANDOM,
    REGION_DENSITY,
    SCATTERED,
    summary_column,
)

_MOST_FOR_SHAPIRO = 5000  # above this its p-value is not accurate
# The density control only imitates a denser region, and rests on outlines that were drawn from the same points. Its
# error does not shrink with more cells. As a log ratio it is about this share of its own effect, and at least this.
_CONTROL_ERROR, _LEAST_CONTROL_ERROR = 0.1, 0.01
# With this many clusters in its draws, a cell's control is about as noisy as cells truly differ (0.15 as a log ratio).
_TELLING_CLUSTERS = 25
FEWEST_UNITS = {
    REPLICATE: 2,
    FIELD: 3,
}  # from which a unit leads; two fields are neither replicates nor enough for a test


def compare_paired(analysis: Analysis) -> pd.DataFrame:
    """Membrane over interior within each cell: the mean ratio, its 95% interval and a paired t-test on logarithms.

    `pattern` is the real points, a control, or the real ratio over a control's (`observed / scattered` is what
    density leaves unexplained). With `unit` "field" or "replicate", each one's cells are averaged and count as one.
    `p_adjusted` is Holm's, over the rows of the `leading_unit` that are `observed` or `observed / scattered`.
    """
    fields, parts = analysis.fields, []
    for channel, cells in analysis.cells.groupby("channel", sort=False):
        membrane, interior = (cells[cells["region"] == name] for name in (MEMBRANE, INTERIOR))
        if len(membrane) == 0:
            continue
        logs = _log_ratios(membrane, interior)
        beyond = logs.columns.get_level_values("pattern") == BEYOND_DENSITY
        logs.loc[logs.index.isin(thresholded_fields(analysis)), beyond] = np.nan
        crowding = logs.mean().reindex([(measure, SCATTERED) for measure, _ in logs.columns]).to_numpy()
        allowance = np.where(beyond, np.hypot(_CONTROL_ERROR * crowding, _LEAST_CONTROL_ERROR), 0)
        units = [CELL] + [FIELD] * (logs.index.nunique() > 1) + [REPLICATE] * bool((fields["replicate"] != "").any())
        for unit in units:
            tests = one_sample(unit_means(logs, fields, unit), allowance)
            parts.append(tests.assign(channel=channel, unit=unit).reset_index())
    columns = ["channel", "measure", "pattern", "unit", "n", *ESTIMATE]
    tests = pd.concat(parts, ignore_index=True)[columns] if parts else pd.DataFrame(columns=columns)
    family = (tests["unit"] == leading_unit(tests)) & tests["pattern"].isin([OBSERVED, BEYOND_DENSITY])
    return tests.assign(p_adjusted=holm(tests["p"].where(family).astype(float)))


def leading_unit(paired: pd.DataFrame) -> str:
    """What a conclusion counts: replicates where there are some, or else fields, or else cells."""
    return next(
        (unit for unit, fewest in FEWEST_UNITS.items() if (paired["n"][paired["unit"] == unit] >= fewest).any()), CELL
    )


def thresholded_fields(analysis: Analysis) -> list[str]:
    """Those whose membrane is whatever is dense. It has the large clusters by definition: no control helps."""
    steps = zip(analysis.fields["field"], analysis.inputs, strict=True)
    return [name for name, step in steps if step.outcome.get("membrane_method") == "otsu"]


def compare_pooled(analysis: Analysis) -> pd.DataFrame:
    """The paper's tests, which pool the clusters of all cells as if they were independent.

    `superiority` is the chance that a membrane cluster exceeds an interior one, ties counting half (0.5 is no
    effect), with DeLong's 95% interval.
    """
    rows = []
    for channel, clusters in analysis.clusters.groupby("channel", sort=False):
        regions = {name: clusters[clusters["region"] == name] for name in (MEMBRANE, INTERIOR)}
        for measure in MEASURES:
            samples = {name: np.sort(table[measure].dropna().to_numpy(float)) for name, table in regions.items()}
            if not all(map(len, samples.values())):
                continue
            row: dict[str, Any] = {"channel": channel, "measure": measure}
            for name, sample in samples.items():
                drawn = np.random.default_rng(analysis.settings.seed).permutation(sample)[:_MOST_FOR_SHAPIRO]
                normality = shapiro_p(drawn) if len(drawn) > 2 and np.ptp(drawn) > 0 else np.nan
                row |= {f"{name}_n": len(sample), f"{name}_median": np.median(sample), f"{name}_shapiro_p": normality}
            u, p = mann_whitney(*samples.values())
            rows.append(row | {"mann_whitney_u": u, "p": p} | _superiority(*samples.values()))
    return pd.DataFrame(rows, columns=None if rows else ["channel", "measure"])


def _log_ratios(membrane: pd.DataFrame, interior: pd.DataFrame) -> pd.DataFrame:
    """A row for each cell, under its field, and a column for each (measure, pattern). Both list the same cells."""

    def log_ratio(column: str) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log(membrane[column].to_numpy() / interior[column].to_numpy())
        return np.where(np.isfinite(logs), logs, np.nan)

    columns, denser = {}, log_ratio("density_per_um2")
    drawn = np.minimum(
        *(each.get(DRAWN_CLUSTERS, pd.Series(np.inf, each.index)).to_numpy() for each in (membrane, interior))
    )  # early files lack it
    for measure in MEASURES:
        columns[measure, OBSERVED] = observed = log_ratio(summary_column("typical", measure))
        for control in (RANDOM, SCATTERED):
            expected = log_ratio(summary_column("typical", measure, control))
            if control == SCATTERED:
                expected = _steadied(expected, denser, drawn, pd.factorize(membrane["field"])[0])
            # Over the same cells as the observed ratio, so that the one divided by the other is what is left.
            columns[measure, control] = np.where(np.isnan(observed), np.nan, expected)
            columns[measure, f"{OBSERVED} / {control}"] = observed - expected
    columns[REGION_DENSITY, OBSERVED] = denser
    names = pd.MultiIndex.from_tuples(columns, names=["measure", "pattern"])
    return pd.DataFrame(np.column_stack(list(columns.values())), pd.Index(membrane["field"]), names)


def _steadied(effects: np.ndarray, denser: np.ndarray, drawn: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """Each cell's effect of density, shrunk towards its field's trend as far as it rests on few `drawn` clusters.

    The trend is proportional to how much `denser` the membrane is; all are log ratios. Without it, the few cells whose
    controls hardly ever hold a cluster would decide the result, differently for each seed. Fields stay independent.
    """
    known = np.isfinite(effects + denser) & (drawn > 0)
    trust = np.where(known, 1 - _TELLING_CLUSTERS / (drawn + _TELLING_CLUSTERS), 0)
    x, y = np.where(known, denser, 0), np.where(known, effects, 0)
    products, squares = (np.bincount(fields, trust * x * each)[fields] for each in (y, x))
    trend = denser * products / np.where(squares > 0, squares, np.nan)
    return np.where(np.isfinite(trend + drawn), trust * y + (1 - trust) * trend, effects)


def _mean_and_its_variance(sample: np.ndarray) -> tuple[float, float]:
    count = len(sample)
    return sample.mean() if count else np.nan, sample.var(ddof=1) / count if count > 1 else np.nan


def _superiority(first: np.ndarray, second: np.ndarray) -> dict[str, float]:
    """Both samples are sorted."""

    def share_below(values: np.ndarray, among: np.ndarray) -> np.ndarray:
        return (among.searchsorted(values, "left") + among.searchsorted(values, "right")) / (2 * len(among))

    chance, variance = _mean_and_its_variance(share_below(first, second))
    margin = ndtri(0.975) * np.sqrt(variance + _mean_and_its_variance(share_below(second, first))[1])
    low, high = np.clip([chance - margin, chance + margin], 0, 1)
    return {"superiority": chance, "superiority_low": low, "superiority_high": high}
