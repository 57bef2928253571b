"""What a reader of an analysis should know besides its findings, in plain text."""

import numpy as np
import pandas as pd

from engine.smlm.analysis.accounting import accounted, totals
from engine.smlm.analysis.methods import z_ignored
from engine.smlm.analysis.results import Analysis
from engine.smlm.analysis.settings import MERGED
from engine.smlm.mixture.learnt import doubt, learnt
from engine.wording import counted

_MERGED_LENGTH = 10  # times eps: far longer than any cluster that this eps suits
_MOST_MERGED = 0.25  # of the clustered localisations
_CELL_SIZED_NM = 1000.0  # the width of a bacterium or a mitochondrion
_MOST_CELL_SIZED = 0.5  # of the clustered localisations
_MOST_BY_CHANCE = 0.5  # of the clustered localisations
_NEARLY_ALL = 0.9  # of random points; when so many cluster, what is left over says nothing


def p_text(p: float) -> str:
    return "" if np.isnan(p) else "< 0.0001" if p < 1e-4 else f"{p:.2g}"


def accounting_notes(analysis: Analysis) -> list[str]:
    """What became of the rows and cells, and of z."""
    return [accounted(totals(analysis.accounting)), *[z_ignored(analysis.fields_with_z)] * bool(analysis.fields_with_z)]


def blinks_note(analysis: Analysis) -> str:
    """What repeated blinks do to one channel's pair statistics, and how far the frames could take them out."""
    warning = "Repeated blinks of one dye also raise g(r) and L at short range, so a peak is no proof of clusters."
    pairs = analysis.pairs
    gaps = pairs.groupby("field")["repeat_frames"].max() if "repeat_frames" in pairs else pd.Series(dtype=float)
    if not gaps.count():
        alone = " One channel on its own may allow it." * (analysis.channels == [MERGED] and len(analysis.cross) > 0)
        why = "the table has no frame numbers, or they show no end to each dye's blinks"
        return f"{warning} They cannot be removed here, because {why}.{alone}"
    some = f", in the {gaps.count()} of {len(gaps)} fields that allow it" * gaps.hasnans
    return (
        f"{warning} The dashed curves leave out repeats within {counted(round(gaps.max()), 'frame')}{some}. "
        "A label that has several dyes, or that returns later as in PAINT, still counts."
    )


def clustering_notes(analysis: Analysis) -> list[str]:
    """What the clusters of one channel were measured with, and how many are sticking events."""
    model, notes = analysis.settings.model, []
    if model:
        said = learnt(model).removesuffix(doubt(model)).rstrip()  # the findings hold the doubt
        joined = " Clusters that touch are then joined, so those reported can be larger." * bool(model.sigma_nm)
        notes.append(f"Learnt from these data, and used for every region and control: {said}{joined}")
    if sticking := int(analysis.clusters.filter(["sticking"]).sum().sum()):  # early files lack the column
        notes.append(
            f"Seen only briefly, as sticking events are: {counted(sticking, 'cluster')}. They count unless dropped."
        )
    return notes


def size_cautions(analysis: Analysis) -> list[str]:
    """When the clusters found with no settings are mostly too large to be what the word suggests."""
    sizes, long = analysis.clusters["localisations"], analysis.clusters["length_nm"] > _CELL_SIZED_NM
    if analysis.settings.eps_nm or sizes[long].sum() <= _MOST_CELL_SIZED * sizes.sum():
        return []
    return [
        f"Of the clustered localisations, {sizes[long].sum() / sizes.sum():.0%} lie in clusters over "
        f"{_CELL_SIZED_NM / 1000:g} µm long. These may be organelles or parts of cells, so look at them in the image."
    ]


def dbscan_cautions(analysis: Analysis) -> list[str]:
    """When DBSCAN's settings do not suit the points of one channel."""
    clusters, cells, cautions = analysis.clusters, analysis.cells, []
    if not analysis.settings.eps_nm or not (clustered := clusters["localisations"].sum()):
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
    # Where nearly all are clustered, it is those left over that tell the two apart.
    as_much = random > _MOST_BY_CHANCE * real and (1 - real > _MOST_BY_CHANCE * (1 - random) or random > _NEARLY_ALL)
    if as_much or too_few_to_tell:
        cautions.append(
            f"Random points cluster about as much with these settings ({random:.0%} of them, against {real:.0%} of "
            "the localisations), so these clusters are no evidence of clustering."
        )
    return cautions
