"""What an analysis found, in plain text."""

import numpy as np
import pandas as pd

from engine.smlm.analysis.results import Analysis
from engine.smlm.analysis.settings import OBSERVED, SCATTERED

BLINKS_WARNING = (
    "Repeated blinks of one dye also raise g(r) and L at short range, within about three times the localisation "
    "precision, so a peak there does not show that molecules cluster. Blinks do not raise the cross-correlation."
)


def p_text(p: float) -> str:
    return "" if np.isnan(p) else "< 0.0001" if p < 1e-4 else f"{p:.2g}"


def findings(analysis: Analysis, paired: pd.DataFrame) -> list[str]:
    """A few sentences on the clusters of one channel; `paired` is its `compare_paired`."""
    rows = {(row.measure, row.pattern): row for row in paired[paired["unit"] == "cell"].itertuples()}
    size = rows.get(("localisations", OBSERVED))
    if size is None or size.n == 0:
        clusters = analysis.clusters
        if len(clusters) == 0:
            return ["DBSCAN finds no clusters with these settings."]
        why = "No cell has clusters in both its membrane and its interior" if size else "No membranes are marked"
        return [
            f"DBSCAN finds {len(clusters):,} clusters, with a median of {clusters['localisations'].median():g} "
            f"localisations and {clusters['length_nm'].median():.0f} nm. {why}, so there is nothing to compare."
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
