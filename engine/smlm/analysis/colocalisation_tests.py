"""Whether channels meet, over all the cells: against chance, membrane against interior, and between conditions.

A field's blocks are pooled into one share for each region. Those count as replicates or fields do elsewhere. Where
there are too few of either, the blocks themselves count, and the result holds for the fields in hand only.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from engine.smlm.analysis.comparisons import FEWEST_UNITS
from engine.smlm.analysis.design import FIELD, REPLICATE, conditions_of, unit_means
from engine.smlm.analysis.inference import LEVEL, holm, one_sample, two_groups
from engine.smlm.analysis.results import Analysis
from engine.smlm.analysis.settings import INTERIOR, MEMBRANE
from engine.smlm.colocalisation.shares import shares

BLOCK = "block"
CHANCE, REGION, CONDITION = "chance", "region", "condition"  # what a share is compared with
_NAMES = ["channel", "partner", "condition", "region"]
_COLUMNS = [*_NAMES, "against", "reference", "unit", "n", "share", "share_low", "share_high", "p"]
_Z = float(ndtri(1 - LEVEL / 2))
_LEAST_ERROR = 0.02  # of a difference in shares: an interior's shifts also land on its membrane, and so on


def pooled_shares(blocks: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """A row for each group of blocks with the same `names`."""
    groups = blocks.groupby(names, sort=False, observed=True)
    found = pd.DataFrame(shares(blocks, groups.ngroup().to_numpy(), groups.ngroups))
    return pd.concat([groups.size().rename("blocks").reset_index(), found], axis=1)


def compare_channels(analysis: Analysis) -> pd.DataFrame:
    """The share of each channel on each other one `against` chance, and its difference from a `reference`.

    Against chance, p is twice the one-sided value, so it is under 0.05 just when the 95% interval lies above 0.
    `p_adjusted` is Holm's, over all the rows. Differences are tested only where some share is beyond chance.
    """
    if len(analysis.blocks) == 0:
        return pd.DataFrame(columns=[*_COLUMNS, "p_adjusted"])
    by_field = pooled_shares(analysis.blocks, [*_NAMES, FIELD]).dropna(subset="share")
    rows = []
    for (channel, partner), pooled in pooled_shares(analysis.blocks, _NAMES).groupby(_NAMES[:2], sort=False):
        own = by_field[(by_field["channel"] == channel) & (by_field["partner"] == partner)].set_index(FIELD)
        groups = {
            (row.condition, row.region): _Group(
                row, own[(own["condition"] == row.condition) & (own["region"] == row.region)], analysis.fields
            )
            for row in pooled.itertuples()
        }
        tests = [group.against_chance() for group in groups.values()]
        if any(test["p"] < LEVEL for test in tests):
            tests += _differences(groups, conditions_of(analysis.fields))
        rows += [{"channel": channel, "partner": partner, **test} for test in tests]
    table = pd.DataFrame(rows, columns=_COLUMNS)
    return table.assign(p_adjusted=holm(table["p"].astype(float)))


class _Group:
    """One direction in one region of one condition."""

    def __init__(self, pooled: Any, by_field: pd.DataFrame, fields: pd.DataFrame) -> None:
        self.pooled, self.names = pooled, {"condition": pooled.condition, "region": pooled.region}
        values = by_field[["share", "share_cautious"]]
        self.means = {unit: unit_means(values, fields, unit) for unit in (REPLICATE, FIELD)}
        self.unit = next((unit for unit, own in self.means.items() if len(own) >= FEWEST_UNITS[unit]), BLOCK)
        # Half the way to the most that the stain could explain stands for a standard error.
        self.allowance = float((values["share"] - values["share_cautious"]).mean()) / 2

    def against_chance(self) -> dict[str, Any]:
        row, about = self.pooled, {**self.names, "against": CHANCE, "reference": "", "unit": self.unit}
        if self.unit == BLOCK:
            return about | {"n": row.blocks} | {name: getattr(row, name) for name in _COLUMNS[-4:]}
        likely, cautious = map(_as_shares, one_sample(self.means[self.unit]).itertuples())
        p = cautious["p"] if cautious["share"] > 0 else 1.0
        return about | likely | {"share_low": cautious["share_low"], "p": p}


def _differences(groups: dict[tuple[str, str], _Group], conditions: list[str]) -> Iterator[dict[str, Any]]:
    for (condition, region), group in groups.items():
        if region == MEMBRANE and (interior := groups.get((condition, INTERIOR))):
            yield {**group.names, "against": REGION, "reference": INTERIOR, **_between_regions(group, interior)}
    for reference, condition in itertools.combinations(conditions, 2):
        for (own, region), group in groups.items():
            if own == condition and (other := groups.get((reference, region))):
                unit = REPLICATE if len(group.means[REPLICATE]) else FIELD
                first, second = (each.means[unit][["share"]] for each in (group, other))
                found = _as_shares(next(two_groups(first, second).itertuples()))
                yield {**group.names, "against": CONDITION, "reference": reference, "unit": unit, **found}


def _between_regions(membrane: _Group, interior: _Group) -> dict[str, Any]:
    allowance = float(np.linalg.norm([_LEAST_ERROR, membrane.allowance, interior.allowance]))
    for unit, means in membrane.means.items():
        if len(differences := (means - interior.means[unit])[["share"]].dropna()) >= FEWEST_UNITS[unit]:
            return {"unit": unit, **_as_shares(next(one_sample(differences, allowance).itertuples()))}
    first, second = membrane.pooled, interior.pooled
    difference = first.share - second.share
    error = float(
        np.linalg.norm([_LEAST_ERROR, *((row.share_high - row.share_low) / (2 * _Z) for row in (first, second))])
    )
    limits = {"share_low": difference - _Z * error, "share_high": difference + _Z * error}
    p = 2 * ndtr(-abs(difference) / error)
    return {"unit": BLOCK, "n": first.blocks + second.blocks, "share": difference, **limits, "p": p}


def _as_shares(test: Any) -> dict[str, Any]:
    """The tests take logarithms and give ratios; given shares, the ratios' logarithms are their differences."""
    with np.errstate(divide="ignore"):
        share, low, high = np.log([test.ratio, test.ratio_low, test.ratio_high]).clip(-1, 1)
    return {"n": test.n, "share": share, "share_low": low, "share_high": high, "p": test.p}
