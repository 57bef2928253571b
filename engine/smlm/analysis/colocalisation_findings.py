"""Whether the channels meet, in plain sentences."""

from typing import Any

import numpy as np
import pandas as pd

from engine.smlm.analysis.colocalisation_tests import BLOCK, CHANCE, REGION
from engine.smlm.analysis.design import FIELD, REPLICATE
from engine.smlm.analysis.inference import LEVEL
from engine.smlm.analysis.results import Analysis
from engine.smlm.analysis.settings import INTERIOR, MEMBRANE, WHOLE
from engine.smlm.analysis.wording import p_text
from engine.wording import counted, listed

_PLACES = {MEMBRANE: " at the membrane", INTERIOR: " in the interior", WHOLE: ""}
_HIDDEN_SHARE = 0.03  # an offset matters if the share is higher by this without it
_UNDECIDED_SHARE = 0.5  # an interval that holds both 0 and this is no evidence of absence
_MOST_CLAIMS = 2


def meeting_answers(analysis: Analysis) -> list[str]:
    """For each pair of channels: whether they meet, the surest share, and any offset that bears on that."""
    return [" ".join(_answer(analysis, pair)) for pair in _pairs(analysis)]


def meeting_findings(analysis: Analysis, pair: tuple[str, str]) -> list[str]:
    """One pair's answer, and then its details. An early file has neither."""
    if pair not in _pairs(analysis):
        return []
    return [" ".join(_answer(analysis, pair)), " ".join(_details(analysis, pair))]


def _details(analysis: Analysis, pair: tuple[str, str]) -> list[str]:
    """The differences between regions and conditions, and what was counted."""
    tests, fields = of_pair(analysis.colocalisation_tests, pair), of_pair(analysis.alignment, pair)
    differences = tests[(tests["against"] != CHANCE) & tests["p"].notna()]
    found = differences[differences["p_adjusted"] < LEVEL].sort_values("p")
    said = [_difference(row) for row in found.head(_MOST_CLAIMS).itertuples()]
    if len(differences) and not len(found):
        kinds = (
            "membrane and interior" if each == REGION else "conditions" for each in differences["against"].unique()
        )
        said.append(f"No difference in share is detected between {' or between '.join(kinds)}.")
    radii = " to ".join(dict.fromkeys(f"{end:.0f}" for end in (fields["radius_nm"].min(), fields["radius_nm"].max())))
    said.append(f"Partners count within {radii} nm, which was measured from the spread of the localisations.")
    if beads := int(fields.drop_duplicates(["field", "channel"])["at_beads"].sum()):
        said.append(f"It leaves out {counted(beads, 'localisation')} at beads.")
    return said


def _pairs(analysis: Analysis) -> list[tuple[str, str]]:
    names = zip(analysis.alignment["channel"], analysis.alignment["partner"], strict=True)
    return sorted({(channel, partner) for channel, partner in names if channel < partner})


def of_pair(table: pd.DataFrame, pair: tuple[str, str]) -> pd.DataFrame:
    return table[table["channel"].isin(pair) & table["partner"].isin(pair)]


def _name(channel: str) -> str:
    return f"channel {channel}" if channel.isdecimal() else channel


def _answer(analysis: Analysis, pair: tuple[str, str]) -> list[str]:
    tests, both = of_pair(analysis.colocalisation_tests, pair), listed(map(_name, pair))
    tests = tests[(tests["against"] == CHANCE) & tests["p"].notna()]
    offsets = _offsets(alignment := of_pair(analysis.alignment, pair), pair)
    if not len(tests):
        return [f"The data cannot tell whether {both} meet: their localisations are too few or too crowded.", *offsets]
    found = tests[tests["p_adjusted"] < LEVEL]
    row = next((found.nlargest(1, "share_low") if len(found) else tests.nlargest(1, "share")).itertuples())
    if len(found):
        opening = f"Colocalisation of {both} is beyond chance: {row.share:.0%} of"
    elif 2 * len(_hiding_fields(alignment)) >= alignment["field"].nunique():
        return [f"The data cannot tell whether {both} meet until they are aligned.", *offsets]
    elif row.share_high > _UNDECIDED_SHARE:
        opening = f"The data cannot tell whether {both} meet: beyond chance, {max(row.share, 0):.0%} of"
    else:
        opening = f"No colocalisation of {both} is shown: beyond chance, {max(row.share, 0):.0%} of"
    claim = f"{opening} {_name(row.channel)} sits on {_name(row.partner)}{_where(row)} ({_estimate(row)})"
    return [f"{claim}, {_counted(row, analysis)}.", *offsets]


def _where(row: Any) -> str:
    return _PLACES[row.region] + f" in {row.condition}" * bool(row.condition)


def _estimate(row: Any, unit: str = "%") -> str:
    low, high = (round(100 * end) for end in (row.share_low, row.share_high))
    return (
        f"95% interval {low} to {high}{unit}, adjusted p {'= ' * bool(row.p_adjusted >= 1e-4)}{p_text(row.p_adjusted)}"
    )


def _counted(row: Any, analysis: Analysis) -> str:
    if row.unit == REPLICATE:
        return f"over {counted(row.n, REPLICATE)}"
    if row.unit == BLOCK:
        return f"in {'this field' if len(analysis.fields) == 1 else 'these fields'} only"
    return f"over {counted(row.n, FIELD)}, which without replicates holds for this sample only"


def _difference(row: Any) -> str:
    other = "in the interior" if row.against == REGION else f"in {row.reference}"
    return (
        f"The share of {_name(row.channel)} on {_name(row.partner)}{_where(row)} is {abs(row.share) * 100:.0f} points "
        f"{'higher' if row.share > 0 else 'lower'} than {other} ({_estimate(row, '')})."
    )


def _hidden(alignment: pd.DataFrame) -> pd.Series:
    return alignment["share_aligned"].clip(lower=0) - alignment["share"].clip(lower=0).fillna(0)


def _hiding_fields(alignment: pd.DataFrame) -> set[str]:
    return set(alignment.loc[_hidden(alignment) >= _HIDDEN_SHARE, "field"])


def _offsets(alignment: pd.DataFrame, pair: tuple[str, str]) -> list[str]:
    """Only an offset that hides partners is worth a sentence; the table has the others."""
    if not (count := len(_hiding_fields(alignment))):
        return []
    row = alignment.loc[_hidden(alignment).idxmax()]
    x, y = (row[f"offset_{axis}_nm"] * (1 if row["channel"] == pair[0] else -1) for axis in "xy")
    which = f"{counted(count, 'field')}, most of all " * (count > 1) + row["field"]
    where = "" if alignment["field"].nunique() == 1 else f" in {which}"
    whose = "that field's" if where else "the"
    return [
        f"An offset between the channels hides partners{where}: {_name(pair[1])} lies {np.hypot(x, y):.0f} nm from "
        f"{_name(pair[0])} (x {x:+.0f}, y {y:+.0f}). Once aligned, {whose} share of {_name(row['channel'])}"
        f"{_PLACES[row['region']]} would be {row['share_aligned']:.0%}."
    ]
