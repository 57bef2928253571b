"""Giving each point of each region its cluster, by either method, and each cluster its time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.running.parallel import over_cores
from engine.running.turns import in_turn
from engine.smlm.analysis.regions import Division, Points
from engine.smlm.analysis.settings import STICKING_SPREAD, AnalysisSettings
from engine.smlm.clustering import dbscan
from engine.smlm.field import Field
from engine.smlm.mixture.blinking import Patch
from engine.smlm.mixture.model import as_patch, find_clusters, learn_clusters, sample_of


@dataclass(frozen=True, eq=False)
class Pattern:
    """Real or control points, with the frames and precisions (nm) that they have, and the `rows` they copy."""

    points: Points
    frames: np.ndarray | None = None
    precisions: np.ndarray | None = None
    rows: np.ndarray | None = None

    def copied(self, points: Points, rows: np.ndarray) -> "Pattern":
        """These points, which stand for those `rows` of this pattern."""
        frames, precisions = (None if column is None else column[rows] for column in (self.frames, self.precisions))
        return Pattern(points, frames, precisions, rows)

    def regions(self) -> list[Patch]:
        whole, ends = as_patch(self.points.xy, self.frames, self.precisions), np.cumsum(self.points.sizes)
        return [whole.take(slice(end - size, end)) for size, end in zip(self.points.sizes, ends, strict=True)]


def pattern_of(field: Field, division: Division) -> Pattern:
    """The real points of these regions."""
    frames, precisions = (
        field.table[name].to_numpy(np.float64, na_value=np.nan)[division.rows] if name in field.table else None
        for name in ("frame", "precision")
    )
    return Pattern(division.points, frames, precisions)


def recording_frames(field: Field) -> float:
    known = field.table["frame"].dropna().to_numpy(np.float64) if "frame" in field.table else np.zeros(0)
    return float(np.ptp(known)) if len(known) else 0.0


def learnt_from(samples: Iterable[Sequence[Patch]], settings: AnalysisSettings) -> AnalysisSettings:
    """The settings with one model for all the fields that gave these samples, which are drawn only if it is needed."""
    if not settings.must_learn:
        return settings
    patches = [patch for sample in samples for patch in sample]
    patches.sort(key=lambda patch: (len(patch.xy), *patch.xy.min(axis=0)))  # whatever the order of the fields
    return replace(settings, model=learn_clusters(sample_of(patches)))


def label_clusters(pattern: Pattern, settings: AnalysisSettings, recording_frames: float) -> np.ndarray:
    """Each point's cluster, numbered through all the regions; -1 is background."""
    points = pattern.points
    if settings.eps_nm and settings.min_points:
        labels = dbscan(points.xy, settings.eps_nm, settings.min_points, groups=points.groups)
    else:
        regions = pattern.regions()

        def find(index: int, _: int) -> np.ndarray:
            xy, frames, precisions = regions[index]
            with in_turn(len(xy)):
                return find_clusters(xy, frames=frames, precisions=precisions, model=settings.model)

        parts = over_cores(find, len(regions), chunk=1)
        firsts = np.cumsum([0, *(part.max(initial=-1) + 1 for part in parts[:-1])])
        labels = np.concatenate([part + first * (part >= 0) for part, first in zip(parts, firsts, strict=True)])
    if not settings.drop_sticking:
        return labels
    kept = ~frame_columns(pattern.frames, labels, recording_frames)["sticking"]
    return np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[labels]


def frame_columns(frames: np.ndarray | None, labels: np.ndarray, recording_frames: float) -> dict[str, np.ndarray]:
    """Each cluster's mean frame, their standard deviation, and whether it is a sticking event."""
    count = labels.max(initial=-1) + 1
    mean = spread = np.full(count, np.nan)
    if frames is not None:
        known = (labels >= 0) & np.isfinite(frames)
        frames, labels = frames[known], labels[known]
        sizes = np.bincount(labels, minlength=count)
        sizes = np.where(sizes > 0, sizes, np.nan)
        mean = np.bincount(labels, frames, count) / sizes
        spread = np.sqrt(np.bincount(labels, (frames - mean[labels]) ** 2, count) / sizes)
    return {"mean_frame": mean, "frame_sd": spread, "sticking": spread < STICKING_SPREAD * recording_frames}
