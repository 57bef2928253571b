"""One field's pair statistics: within each channel, between two, and how much of one sits on the other."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from engine.smlm.analysis.correlation import Correlations
from engine.smlm.analysis.labelling import Pattern
from engine.smlm.analysis.regions import Division
from engine.smlm.analysis.settings import MERGED
from engine.smlm.analysis.summaries import Columns
from engine.smlm.colocalisation.measuring import Colocalisation, colocalise
from engine.smlm.colocalisation.shares import null_band
from engine.smlm.field import Field
from engine.smlm.repeats import blink_span, pairs_without_repeats


class PairSurvey:
    """What does not depend on the bins. `channels` has the name and number of those in the regions."""

    def __init__(self, field: Field, division: Division, pattern: Pattern, channels: Mapping[str, int]) -> None:
        self.division, self.pattern, self.channels = division, pattern, channels
        # Partners may lie outside the regions, so all the rows are kept, though not their other columns.
        self._field = (
            replace(field, table=field.table.filter(["x", "y", "frame", "channel"])) if len(channels) > 1 else None
        )

    @cached_property
    def colocalisation(self) -> Colocalisation | None:
        if self._field is None:
            return None
        regions = np.full(len(self._field), -1, np.int32)
        regions[self.division.rows] = self.division.points.groups
        kinds = [region.name for region in self.division.regions]
        return colocalise(replace(self._field), regions, kinds, self.channels)  # the copy takes the cached positions

    @cached_property
    def blink_spans(self) -> dict[str, float]:
        """For each channel, the frames within which a dye's blinks fall; NaN where the frames do not tell."""
        frames, xy = self.pattern.frames, self.pattern.points.xy
        own = ((name, self.rows_of(name)) for name in self.channels)
        return {name: np.nan if frames is None else blink_span(xy[rows], frames[rows]) for name, rows in own}

    def rows_of(self, *channels: str) -> np.ndarray:
        return np.logical_or.reduce([self.division.channels == self.channels[name] for name in channels])


class BinnedPairs:
    """The statistics in one set of bins, as arrays that broadcast to (region, bin)."""

    def __init__(self, survey: PairSurvey, edges_nm: np.ndarray) -> None:
        self._survey, self._edges = survey, edges_nm
        self._correlations = correlations = Correlations(survey.division.regions, edges_nm)

        def count(channels: tuple[str, ...], beads: bool) -> tuple[np.ndarray, np.ndarray]:
            rows = survey.rows_of(*channels)
            if not beads and survey.colocalisation:
                rows &= ~survey.colocalisation.beads[survey.division.rows]
            points = survey.pattern.points if rows.all() else survey.pattern.points.where(rows)
            return correlations.count(points), points.sizes

        self._count: Callable[[tuple[str, ...], bool], tuple[np.ndarray, np.ndarray]] = cache(count)

    def within(self, channel: str) -> Columns:
        channels = tuple(sorted(self._survey.channels)) if channel == MERGED else (channel,)
        counts, sizes = self._count(channels, True)
        columns, spans = self._correlations.within(counts, sizes), [self._survey.blink_spans[name] for name in channels]
        gap = float(np.max(spans))
        unrepeated = np.nan if np.isnan(gap) else counts - sum(map(self._repeats, channels, spans))
        return {**columns, "g_without_repeats": unrepeated / columns["expected_pairs"], "repeat_frames": np.array(gap)}

    def between(self) -> Iterator[tuple[tuple[str, str], Columns]]:
        """For each pair of channels, by name, since their order differs between files. Beads are left out."""
        if (found := self._survey.colocalisation) is None:
            return
        beads = not found.beads.any()  # without any, the counts that include them serve
        for pair in itertools.combinations(sorted(self._survey.channels), 2):
            (own, sizes), (other, other_sizes) = (self._count((name,), beads) for name in pair)
            columns = self._correlations.between(self._count(pair, beads)[0] - own - other, sizes, other_sizes)
            means, variances = found.null_pairs(pair, self._edges)
            low, high = (end / columns["expected_pairs"] for end in null_band(means, variances))
            yield pair, {**columns, "chance_pairs": means, "chance_variance": variances, "g_low": low, "g_high": high}

    def _repeats(self, channel: str, span: float) -> np.ndarray:
        """The pairs that a channel owes to its dyes' repeats."""
        pattern, rows = self._survey.pattern, self._survey.rows_of(channel)
        assert pattern.frames is not None
        counts, points, edges = self._count((channel,), True)[0], pattern.points, np.append(-1.0, self._edges[1:])
        kept = points.xy[rows], pattern.frames[rows], points.groups[rows]
        return np.asarray(counts - pairs_without_repeats(*kept, len(counts), edges, span))
