"""Tests on the logarithms of independent units, and their adjustment for being many."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

LEVEL = 0.05  # an adjusted p-value under this is a finding; intervals are of 95%
ESTIMATE = ["ratio", "ratio_low", "ratio_high", "p"]
PAIRED, WELCH = "paired t", "Welch t"
_ROUNDING = 1e-9  # of a logarithm


def one_sample(logs: pd.DataFrame, allowance: np.ndarray | float = 0.0) -> pd.DataFrame:
    """Test each column of log ratios against 0, leaving out blanks. It gives a row each, with `n` and `ESTIMATE`.

    `allowance` is each column's systematic error, which is added to its standard error in quadrature.
    """
    values = logs.to_numpy(float)
    known = np.isfinite(values)
    mean, error = np.full((2, values.shape[1]), np.nan)
    for rows, columns in _alike(known):
        sample = values[np.ix_(rows, columns)]
        if len(sample):
            mean[columns] = sample.mean(axis=0)
        if len(sample) > 1:
            error[columns] = sample.std(axis=0, ddof=1) / np.sqrt(len(sample))
    n = known.sum(axis=0)
    return pd.DataFrame({"n": n, **_estimate(mean, np.hypot(error, allowance), n - 1)}, logs.columns)


def two_groups(logs: pd.DataFrame, reference: pd.DataFrame) -> pd.DataFrame:
    """Test each column against the reference's. Rows with the same label, such as one day's samples, are pairs.

    Pairs are used, and the rest left out, if they are at least two and half of the larger group. Otherwise Welch's
    test takes all the rows, and errs on the safe side for the few that are related.
    """
    first, second = (each.to_numpy(float) for each in logs.align(reference, join="outer", axis=0))
    n, reference_n, pairs = (np.isfinite(each).sum(axis=0) for each in (first, second, first - second))
    paired = (pairs >= 2) & (2 * pairs >= np.maximum(n, reference_n))
    tests = one_sample(pd.DataFrame(first - second, columns=logs.columns))
    tests = tests.assign(reference_n=pairs, unpaired=n + reference_n - 2 * pairs, test=PAIRED)
    if paired.all():
        return tests
    welch = {"n": n, **_welch(first, second), "reference_n": reference_n, "unpaired": 0, "test": WELCH}
    return pd.concat([tests[paired], pd.DataFrame(welch, logs.columns)[~paired]]).reindex(logs.columns)


def holm(p: pd.Series) -> pd.Series:
    """Holm's adjusted p-values: the chance of any false finding among these tests is then at most the level."""
    ranked = p.dropna().sort_values()
    return (ranked * np.arange(len(ranked), 0, -1)).cummax().clip(upper=1).reindex(p.index)


def _alike(known: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The columns that have the same rows known, which can be tested in one call."""
    groups: dict[bytes, list[int]] = {}
    for column, rows in enumerate(known.T):
        groups.setdefault(rows.tobytes(), []).append(column)
    return ((known[:, columns[0]], np.array(columns)) for columns in groups.values())


def _welch(first: np.ndarray, second: np.ndarray) -> dict[str, Any]:
    mean, error, freedom = np.full((3, first.shape[1]), np.nan)
    for rows, columns in _alike(np.isfinite(np.vstack([first, second]))):
        one, other = first[np.ix_(rows[: len(first)], columns)], second[np.ix_(rows[len(first) :], columns)]
        if len(one) and len(other):
            mean[columns] = one.mean(axis=0) - other.mean(axis=0)
        if min(len(one), len(other)) > 1:
            own, others = (sample.var(axis=0, ddof=1) / len(sample) for sample in (one, other))
            error[columns] = np.sqrt(own + others)
            with np.errstate(invalid="ignore"):  # of samples without spread
                freedom[columns] = (own + others) ** 2 / (own**2 / (len(one) - 1) + others**2 / (len(other) - 1))
    return _estimate(mean, error, freedom)


def _estimate(mean: np.ndarray, error: np.ndarray, freedom: np.ndarray) -> dict[str, Any]:
    """A difference of logarithms as a ratio, its interval and the two-sided p. Without spread there is no test."""
    margin, p = np.full((2, len(mean)), np.nan)
    spread = error > _ROUNDING
    margin[spread] = -stdtrit(freedom[spread], LEVEL / 2) * error[spread]
    p[spread] = 2 * stdtr(freedom[spread], -np.abs(mean[spread]) / error[spread])
    identical = (error <= _ROUNDING) & (np.abs(mean) <= _ROUNDING)
    margin[identical], p[identical] = 0.0, 1.0
    return dict(zip(ESTIMATE, (np.exp(mean), np.exp(mean - margin), np.exp(mean + margin), p), strict=True))
