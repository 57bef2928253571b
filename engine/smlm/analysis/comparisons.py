"""Statistical tests: membrane against interior, and one condition against another.

Clusters in one cell are not independent, so the tests that lead count cells or fields. They work on the logarithm of
each region's typical (geometric mean) cluster, whose expectation, unlike a median's, does not depend on how many
clusters the region has.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr, stdtrit

from engine.smlm.analysis.results import Analysis
from engine.smlm.analysis.settings import INTERIOR, MEASURES, MEMBRANE, OBSERVED, RANDOM, SCATTERED, summary_column

RATIO = "membrane / interior"  # in place of a region's name
REGION_DENSITY = "region_density_per_um2"  # in place of a measure of clusters
_MOST_FOR_SHAPIRO = 5000  # above this its p-value is not accurate
_ESTIMATE = ["ratio", "ratio_low", "ratio_high", "p"]


def compare_paired(analysis: Analysis) -> pd.DataFrame:
    """Membrane over interior within each cell: the mean ratio, its 95% interval and a paired t-test on logarithms.

    `pattern` is the real points, a control, or the real ratio over a control's (`observed / scattered` is what
    density leaves unexplained). With `unit` "field", each field's cells are first averaged and count as one.
    """
    rows = []
    for channel, cells in analysis.cells.groupby("channel", sort=False):
        membrane, interior = (cells[cells["region"] == name] for name in (MEMBRANE, INTERIOR))
        fields, names = pd.factorize(membrane["field"])
        for measure, pattern, differences in _log_ratios(membrane, interior):
            known = np.isfinite(differences)
            samples = {"cell": differences[known]}
            if len(names) > 1:
                counts = np.bincount(fields[known])
                samples["field"] = np.bincount(fields[known], differences[known])[counts > 0] / counts[counts > 0]
            for unit, sample in samples.items():
                mean, variance = _mean_and_its_variance(sample)
                rows.append((channel, measure, pattern, unit, len(sample), *_t_test(mean, variance, len(sample) - 1)))
    return pd.DataFrame(rows, columns=["channel", "measure", "pattern", "unit", "n", *_ESTIMATE])


def compare_pooled(analysis: Analysis) -> pd.DataFrame:
    """The paper's tests, which pool the clusters of all cells as if they were independent.

    `superiority` is the chance that a membrane cluster exceeds an interior one, ties counting half (0.5 is no
    effect), with DeLong's 95% interval.
    """
    from scipy import stats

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
                normality = stats.shapiro(drawn).pvalue if len(drawn) > 2 and np.ptp(drawn) > 0 else np.nan
                row |= {f"{name}_n": len(sample), f"{name}_median": np.median(sample), f"{name}_shapiro_p": normality}
            test = stats.mannwhitneyu(*samples.values())
            rows.append(row | {"mann_whitney_u": test.statistic, "p": test.pvalue} | _superiority(*samples.values()))
    return pd.DataFrame(rows, columns=None if rows else ["channel", "measure"])


def field_values(analysis: Analysis) -> pd.DataFrame:
    """One `value` for each field in a condition, channel, region and measure: the geometric mean over its cells."""
    cells = analysis.cells[analysis.cells["condition"] != ""]
    columns = {summary_column("typical", measure): measure for measure in MEASURES} | {
        "density_per_um2": REGION_DENSITY
    }
    values = cells.set_index(["channel", "condition", "field", "cell", "region"])[list(columns)]
    logs = np.log(values.where(values > 0)).rename(columns=columns).reset_index("region")
    membrane, interior = (logs[logs["region"] == name].drop(columns="region") for name in (MEMBRANE, INTERIOR))
    logs = pd.concat([logs, (membrane - interior).assign(region=RATIO)]).reset_index().drop(columns="cell")
    names = ["channel", "region", "condition", "field"]
    means = np.exp(logs.groupby(names, sort=False).mean()).reset_index()
    return means.melt(names, var_name="measure").dropna()


def compare_conditions(analysis: Analysis) -> pd.DataFrame:
    """Each condition over each earlier one, by Welch's t-test on logarithms, a field counting as one.

    The cells of a field were stained and imaged together, so they cannot count separately here.
    """
    rows = []
    for names, values in field_values(analysis).groupby(["channel", "measure", "region"], sort=False):
        conditions = values["condition"].to_numpy()
        logs = np.log(values["value"].to_numpy())
        for reference, condition in itertools.combinations(analysis.fields["condition"].unique(), 2):
            first, second = logs[conditions == condition], logs[conditions == reference]
            if len(first) and len(second):
                rows.append((*names, condition, reference, len(first), len(second), *_welch_test(first, second)))
    columns = ["channel", "measure", "region", "condition", "reference", "fields", "reference_fields", *_ESTIMATE]
    return pd.DataFrame(rows, columns=columns)


def _log_ratios(membrane: pd.DataFrame, interior: pd.DataFrame) -> Iterator[tuple[str, str, np.ndarray]]:
    """The tables list the same cells in the same order."""

    def log_ratio(column: str) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(membrane[column].to_numpy() / interior[column].to_numpy())

    if len(membrane) == 0:
        return
    for measure in MEASURES:
        observed = log_ratio(summary_column("typical", measure))
        yield measure, OBSERVED, observed
        for control in (RANDOM, SCATTERED):
            expected = log_ratio(summary_column("typical", measure, control))
            yield measure, control, expected
            yield measure, f"{OBSERVED} / {control}", observed - expected
    yield REGION_DENSITY, OBSERVED, log_ratio("density_per_um2")


def _mean_and_its_variance(sample: np.ndarray) -> tuple[float, float]:
    count = len(sample)
    return sample.mean() if count else np.nan, sample.var(ddof=1) / count if count > 1 else np.nan


def _t_test(difference: float, variance: float, freedom: float) -> tuple[float, float, float, float]:
    """A difference of logarithms as a ratio, its interval and the two-sided p; without spread, only the ratio."""
    if not variance > 0:
        return np.exp(difference), np.nan, np.nan, np.nan
    error = np.sqrt(variance)
    margin = stdtrit(freedom, 0.975) * error
    p = 2 * stdtr(freedom, -abs(difference) / error)
    return np.exp(difference), np.exp(difference - margin), np.exp(difference + margin), p


def _welch_test(first: np.ndarray, second: np.ndarray) -> tuple[float, float, float, float]:
    (mean, variance), (other_mean, other_variance) = map(_mean_and_its_variance, (first, second))
    total = variance + other_variance
    freedom = total**2 / (variance**2 / (len(first) - 1) + other_variance**2 / (len(second) - 1)) if total > 0 else 0
    return _t_test(mean - other_mean, total, freedom)


def _superiority(first: np.ndarray, second: np.ndarray) -> dict[str, float]:
    """Both samples are sorted."""

    def share_below(values: np.ndarray, among: np.ndarray) -> np.ndarray:
        return (among.searchsorted(values, "left") + among.searchsorted(values, "right")) / (2 * len(among))

    chance, variance = _mean_and_its_variance(share_below(first, second))
    margin = ndtri(0.975) * np.sqrt(variance + _mean_and_its_variance(share_below(second, first))[1])
    low, high = np.clip([chance - margin, chance + margin], 0, 1)
    return {"superiority": chance, "superiority_low": low, "superiority_high": high}
