"""What an analysis found, in plain text."""

import numpy as np
import pandas as pd

from engine.smlm.analysis.results import Analysis
from engine.smlm.analysis.settings import OBSERVED, SCATTERED
from engine.smlm.mixture.learnt import learnt
from engine.wording import counted

BLINKS_WARNING = (
    "Repeated blinks of one dye also raise g(r) and L at short range, within about three times the localisation "
    "precision, so a peak there does not show that molecules cluster. Blinks do not raise the cross-correlation."
)

_MERGED_LENGTH = 10  # times eps: far longer than any cluster that this eps suits
_MOST_MERGED = 0.25  # of the clustered localisations
_MOST_BY_CHANCE = 0.5  # of the clustered localisations


def p_text(p: float) -> str:
    return "" if np.isnan(p) else "< 0.0001" if p < 1e-4 else f"{p:.2g}"


def findings(analysis: Analysis, paired: pd.DataFrame) -> list[str]:
    """A few sentences on the clusters of one channel; `paired` is its `compare_paired`."""
    return [*_comparison(analysis, paired), *(_dbscan_cautions(analysis) if analysis.settings.eps_nm else ())]


def clustering_notes(analysis: Analysis) -> list[str]:
    """What the clusters of one channel were measured with, and how many are sticking events."""
    model, notes = analysis.settings.model, []
    if model:
        notes.append(f"Learnt from these data, and used for every region and control: {learnt(model)}")
    if sticking := int(analysis.clusters.filter(["sticking"]).sum().sum()):  # early files lack the column
        notes.append(
            f"Seen only briefly, as sticking events are: {counted(sticking, 'cluster')}. They can be filtered out."
        )
    return notes


def _dbscan_cautions(analysis: Analysis) -> list[str]:
    clusters, cells, cautions = analysis.clusters, analysis.cells, []
    if not (clustered := clusters["localisations"].sum()):
        return []
    longest_nm = _MERGED_LENGTH * (analysis.settings.eps_nm or 0)
    if (merged := clusters.loc[clusters["length_nm"] > longest_nm, "localisations"].sum() / clustered) > _MOST_MERGED:
        cautions.append(
            f"Clusters have merged at this eps: {merged:.0%} of the clustered localisations lie in ones over "
            f"{longest_nm:,.0f} nm long, so their sizes mostly reflect density."
        )
    real, random = (
        (cells[name] * cells["localisations"]).sum() / cells["localisations"].sum()
        for name in ("clustered_share", "random_clustered_share")
    )
    count, by_chance = cells["clusters"].sum(), cells["random_clusters"].sum()
    too_few_to_tell = by_chance > 0 and real < _MOST_MERGED and count - by_chance < 2 * np.sqrt(count + by_chance)
    if random > _MOST_BY_CHANCE * real or too_few_to_tell:
        cautions.append(
            f"Random points cluster about as much with these settings ({random:.0%} of them, against {real:.0%} of "
            "the localisations), so these clusters are no evidence of clustering."
        )
    return cautions


def _comparison(analysis: Analysis, paired: pd.DataFrame) -> list[str]:
    method = "DBSCAN" if analysis.settings.eps_nm else "The analysis"
    rows = {(row.measure, row.pattern): row for row in paired[paired["unit"] == "cell"].itertuples()}
    size = rows.get(("localisations", OBSERVED))
    if size is None or size.n == 0:
        clusters = analysis.clusters
        if len(clusters) == 0:
            return [f"{method} finds no clusters{' with these settings' * bool(analysis.settings.eps_nm)}."]
        why = "No cell has clusters in both its membrane and its interior" if size else "No membranes are marked"
        return [
            f"{method} finds {counted(len(clusters), 'cluster')}, with a median of "
            f"{clusters['localisations'].median():g} localisations and {clusters['length_nm'].median():.0f} nm. "
            f"{why}, so there is nothing to compare."
        ]

    def interval(row: pd.Series) -> str:
        if np.isnan(row.p):
            return "not testable"
        return (
            f"95% interval {row.ratio_low:.2f} to {row.ratio_high:.2f}, p {'= ' * bool(row.p >= 1e-4)}{p_text(row.p)}"
        )

    def claim(measure: str, start: str, end: str) -> str:
        observed, rest = rows[measure, OBSERVED], rows[measure, f"{OBSERVED} / {SCATTERED}"]
        text = f"{start} {observed.ratio:.2f} times {end} ({interval(observed)})."
        if rest.n:
            crowding = rows[measure, SCATTERED].ratio
            text += f" Density alone gives {crowding:.2f}, leaving {rest.ratio:.2f} ({interval(rest)})."
        return text

    where = f"Over {size.n} cells" if size.n > 1 else "Here"
    sentences = [claim("localisations", f"{where}, membrane clusters hold", "the localisations of interior ones")]
    if rows["length_nm", OBSERVED].n:
        sentences.append(claim("length_nm", "They are", "as long"))
    return sentences
