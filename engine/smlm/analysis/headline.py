"""What an analysis found: the answer to the question that was asked, then its numbers, then what it rests on."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from engine.smlm.analysis.comparisons import leading_unit, thresholded_fields
from engine.smlm.analysis.conditions import STANDS, compared_cells, condition_unit
from engine.smlm.analysis.design import CELL, FIELD, REPLICATE, conditions_of
from engine.smlm.analysis.inference import LEVEL, PAIRED
from engine.smlm.analysis.results import Analysis
from engine.smlm.analysis.settings import (
    BEYOND_DENSITY,
    INTERIOR,
    MEMBRANE,
    OBSERVED,
    RATIO,
    REGION_DENSITY,
    SCATTERED,
    WHOLE,
    summary_column,
)
from engine.smlm.analysis.wording import dbscan_cautions, p_text, size_cautions
from engine.smlm.mixture.learnt import doubt
from engine.wording import counted, listed

_NOUNS = {
    "localisations": "localisations per cluster",
    "length_nm": "cluster length",
    "area_nm2": "cluster area",
    "density_per_um2": "density within clusters",
    REGION_DENSITY: "density of localisations",
}
_PLACES = {MEMBRANE: " at the membrane", INTERIOR: " in the interior", RATIO: ", membrane over interior", WHOLE: ""}
_LARGE_RATIO = 2.0  # an interval that reaches this, either way, is no evidence of absence
_MOST_PAIRS = 3  # of conditions, that get a sentence each


def findings(analysis: Analysis) -> list[str]:
    """Short paragraphs on one channel. The first answers the question: about conditions, if there are several."""
    if len(conditions_of(analysis.fields)) > 1:
        said = _between_conditions(analysis)
    else:
        said = _within_cells(analysis) or [_undivided(analysis)]
    said.insert(1, doubt(model) if (model := analysis.settings.model) else "")
    return [*filter(None, said), *size_cautions(analysis), *dbscan_cautions(analysis)]


def _estimate(row: Any, prefix: str = "") -> str:
    low, high, p = getattr(row, f"{prefix}ratio_low"), getattr(row, f"{prefix}ratio_high"), row.p_adjusted
    if np.isnan(low):
        return "not testable"
    adjusted = "" if prefix or np.isnan(p) else f", adjusted p {'= ' * bool(p >= 1e-4)}{p_text(p)}"
    return f"95% interval {low:.2f} to {high:.2f}{adjusted}"


def _between_conditions(analysis: Analysis) -> list[str]:
    tests, names, unit = analysis.condition_tests, conditions_of(analysis.fields), condition_unit(analysis)
    found, tested = tests[tests["p_adjusted"] < LEVEL], tests[tests["p"].notna()]
    pairs = [own for _, own in (found if len(found) else tests).groupby(["condition", "reference"], sort=False)]
    if len(found):
        between = listed([name for name in names if name in {*found["condition"], *found["reference"]}])
        answer = f"A difference is found between {between}"
        if not (found["verdict"] == STANDS).any():
            answer += ", but labelling or movie length alone could give it"
        answer += "." if unit == REPLICATE else ". Without replicates, it holds for these samples only."
    elif len(tested):
        between = listed([name for name in names if name in {*tested["condition"], *tested["reference"]}])
        answer = f"No difference is detected between {between}."
    else:
        answer = f"The data cannot tell whether {listed(names)} differ: a test needs two {unit}s of each."
    claims = [_claim(rows) for rows in pairs[:_MOST_PAIRS]]
    if len(pairs) > _MOST_PAIRS:
        claims.append(f"The table of tests has {counted(len(pairs) - _MOST_PAIRS, 'more pair')} of conditions.")
    return [answer, *claims, " ".join([*_counted_for_conditions(analysis), *_gaps(analysis)])]


def _claim(rows: pd.DataFrame) -> str:
    """The first of one pair's rows, which are in the order of the measures. One that labelling cannot explain leads."""
    ranked = rows.assign(weak=rows["verdict"] != STANDS, untested=rows["p"].isna())
    row = next(ranked.sort_values(["weak", "untested"], kind="stable").itertuples())
    text = (
        f"In {_NOUNS[row.measure]}{_PLACES[row.region]}, {row.condition} is {row.ratio:.2f} times {row.reference} "
        f"({_estimate(row)})."
    )
    if row.p_adjusted >= LEVEL and max(row.ratio_high, 1 / row.ratio_low) > _LARGE_RATIO:
        text += " That leaves room for a large difference, so it does not show that they are alike."
    if row.verdict and np.isfinite(row.matched_ratio):
        text += f" At matched density it is {row.matched_ratio:.2f} ({_estimate(row, 'matched_')})."
    if row.verdict == STANDS:
        text += " Labelling does not explain it."
    elif row.verdict and row.measure != REGION_DENSITY and np.isfinite(row.density_ratio):
        text += f" The densities' ratio is {row.density_ratio:.2f}, so the data cannot tell it from labelling."
    if row.verdict and len(rows) > 1:
        text += f" {counted(len(rows) - 1, 'other test')} also found a difference."
    return text


def _counted_for_conditions(analysis: Analysis) -> list[str]:
    fields, cells, unit = analysis.fields, analysis.cells, condition_unit(analysis)
    fields = fields[(fields["condition"] != "") & fields["field"].isin(cells["field"])]
    used = fields[fields[unit] != ""]
    sizes = listed(
        f"{counted(own.nunique(), unit)} of {name}" for name, own in used.groupby("condition", sort=False)[unit]
    )
    if not sizes:
        return []
    tests = analysis.condition_tests
    paired = tests[tests["test"] == PAIRED]
    how = ", paired" + " where shared" * (len(paired) < len(tests)) if len(paired) else ""
    pooled = _extent(cells[cells["field"].isin(used["field"])], with_fields=unit == REPLICATE)
    sentences = [f"This counts {sizes}{how}{f', pooling {pooled}' * bool(pooled)}."]
    if unit == FIELD:
        sentences.append("Fields of one sample share its labelling, so declare replicates before you generalise.")
    if len(paired) and (unpaired := int(paired.groupby(["condition", "reference"])["unpaired"].min().max())):
        sentences.append(f"Paired tests leave out {counted(unpaired, 'replicate')} without a partner.")
    if cut := analysis.movies_cut:
        sentences.append(f"Movies differed in length, so {counted(len(cut), 'longer one')} counted only in part.")
    return sentences


def _gaps(analysis: Analysis) -> list[str]:
    """The fields and conditions that the comparison lacks."""
    fields, tests, sentences = analysis.fields, analysis.condition_tests, []
    lacking = {"condition": fields["condition"] == ""}
    if condition_unit(analysis) == REPLICATE:
        lacking[REPLICATE] = (fields["replicate"] == "") & ~lacking["condition"]
    for label, rows in lacking.items():
        if rows.any():
            sentences.append(f"It leaves out {counted(int(rows.sum()), 'field')} without a {label}.")
    cells = compared_cells(analysis)
    clustered = cells[cells["condition"] != ""].groupby(["condition", "field"], sort=False)
    empty = (clustered[summary_column("typical", "localisations")].count() == 0).groupby("condition", sort=False).sum()
    if where := listed(f"{counted(count, 'field')} of {name}" for name, count in empty.items() if count):
        sentences.append(f"No clusters were found in {where}, where only density is compared.")
    tested = set(tests.loc[tests["p"].notna(), ["reference", "condition"]].itertuples(index=False, name=None))
    untested = [pair for pair in itertools.combinations(conditions_of(fields), 2) if pair not in tested]
    if tested and untested:
        pairs = listed(f"{condition} against {reference}" for reference, condition in untested)
        sentences.append(f"There are too few {condition_unit(analysis)}s to test {pairs}.")
    return sentences


def _extent(regions: pd.DataFrame, *, with_fields: bool = True) -> str:
    """Such as "20 cells (3 cut by the field's edge) in 4 fields"."""
    cells = regions[regions["cell"] > 0].drop_duplicates(["field", "cell"])
    cut = int(cells.filter(["cut_by_edge"]).sum().sum())  # early files lack the column
    parts = [counted(len(cells), "cell") + f" ({cut:,} cut by the field's edge)" * bool(cut)] * bool(len(cells))
    return " in ".join(parts + [counted(regions["field"].nunique(), "field")] * with_fields)


def _undivided(analysis: Analysis) -> str:
    clusters, method = analysis.clusters, "DBSCAN" if analysis.settings.eps_nm else "The analysis"
    if len(clusters) == 0:
        return f"{method} finds no clusters{' with these settings' * bool(analysis.settings.eps_nm)}."
    why = "No membranes are marked"
    if len(analysis.paired_tests):
        why = "No cell has clusters in both its membrane and its interior"
    return (
        f"{method} finds {counted(len(clusters), 'cluster')} in {_extent(analysis.cells)}, with a median of "
        f"{clusters['localisations'].median():g} localisations and a length of "
        f"{clusters['length_nm'].median():.0f} nm. "
        f"{why}, so there is nothing to compare."
    )


def _within_cells(analysis: Analysis) -> list[str]:
    """Nothing if no cell has clusters in both regions."""
    paired = analysis.paired_tests
    unit = leading_unit(paired)
    rows = {(row.measure, row.pattern): row for row in paired[paired["unit"] == unit].itertuples()}
    size = rows.get(("localisations", OBSERVED))
    if size is None or size.n == 0:
        return []

    def claim(measure: str, start: str, end: str) -> str:
        observed, rest = rows[measure, OBSERVED], rows[measure, BEYOND_DENSITY]
        text = f"{start} {observed.ratio:.2f} times {end} ({_estimate(observed)})."
        if rest.n:
            crowding = rows[measure, SCATTERED].ratio
            text += f" Density alone would give {crowding:.2f}, which leaves {rest.ratio:.2f} beyond density"
            text += f" ({_estimate(rest)})."
        return text

    where = f"Over {counted(size.n, unit)}" if size.n > 1 else "Here"
    claims = [claim("localisations", f"{where}, membrane clusters hold", "the localisations of interior ones")]
    if rows["length_nm", OBSERVED].n:
        claims.append(claim("length_nm", "They are", "as long"))
    return [_membrane_answer(analysis, rows), *claims, _counted_within_cells(analysis, unit)]


def _membrane_answer(analysis: Analysis, rows: dict[tuple[str, str], Any]) -> str:
    beyond = {measure: row.p_adjusted for (measure, pattern), row in rows.items() if pattern == BEYOND_DENSITY}
    if found := [_NOUNS[measure] for measure, p in beyond.items() if p < LEVEL]:
        return f"Membrane and interior differ by more than density explains, in {listed(found)}."
    if np.isfinite(list(beyond.values())).any():
        return "No difference between membrane and interior clusters is detected beyond what density explains."
    why = "there are too few cells"
    if thresholded_fields(analysis):
        why = "Otsu's threshold calls whatever is dense membrane"
    return f"The data cannot tell whether membrane clusters differ beyond what density explains, as {why}."


def _counted_within_cells(analysis: Analysis, unit: str) -> str:
    cells = analysis.cells
    clustered = cells[(cells["region"] != WHOLE) & (cells["clusters"] > 0)]
    both = clustered[clustered.duplicated(["field", "cell"])]
    sentences = []
    if unit == REPLICATE and (unnamed := both.loc[both["replicate"] == "", "field"].nunique()):
        both = both[both["replicate"] != ""]
        sentences.append(f"It leaves out {counted(unnamed, 'field')} without a replicate.")
    if unpaired := len(cells.drop_duplicates(["field", "cell"])) - int(clustered.duplicated(["field", "cell"]).sum()):
        sentences.append(f"It leaves out {counted(unpaired, 'cell')} lacking clusters in one region or both.")
    if thresholded := thresholded_fields(analysis):
        sentences.append(f"Beyond density leaves out {counted(len(thresholded), 'field')} with Otsu's membranes.")
    if unit != REPLICATE:
        sentences.append(f"Without replicates, it holds for {'these cells' if unit == CELL else 'this sample'} only.")
    return " ".join([f"This pools {_extent(both)}.", *sentences])
