"""Measuring the regions of a field: their clusters, their controls and their pair statistics."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from engine.errors import naming
from engine.running.progress import Progress, silent
from engine.smlm.analysis.accounting import account
from engine.smlm.analysis.controls import random_control, scattered_controls
from engine.smlm.analysis.labelling import (
    Pattern,
    frame_columns,
    label_clusters,
    learnt_from,
    pattern_of,
    recording_frames,
)
from engine.smlm.analysis.matching import movie_lengths
from engine.smlm.analysis.pair_survey import BinnedPairs, PairSurvey
from engine.smlm.analysis.regions import Points, channel_indices, divide
from engine.smlm.analysis.results import Analysis, empty_table
from engine.smlm.analysis.settings import (
    DEFAULTS,
    DIVIDE_STEP,
    MEMBRANE,
    MERGED,
    OBSERVED,
    RANDOM,
    SCATTERED,
    AnalysisSettings,
)
from engine.smlm.analysis.summaries import Columns, measured, over_draws, summarise
from engine.smlm.annotation.labels import is_finished
from engine.smlm.field import Field
from engine.smlm.mixture.blinking import Patch
from engine.smlm.mixture.model import sample_of
from engine.smlm.segmentation.recorded import doubtful_cells, edge_cells, segment_step, with_released_step

R = TypeVar("R")

_FURTHEST_FROM_CELL_NM = 1000.0  # more than preparing again moves a localisation, and less than a cell's radius


class FieldAnalyser:
    """One field divided into regions. It keeps each step's latest result, so a changed setting redoes only its own."""

    def __init__(self, field: Field, name: str, cells: Collection[int] | None = None) -> None:
        with naming(field.source or name):
            field = with_released_step(field)
            self._division = division = divide(field, cells)
        self._all, self._recording_frames = pattern_of(field, division), recording_frames(field)
        self.name, self.regions = name, self._division.regions
        present = np.flatnonzero(np.bincount(division.channels))
        self._channels = {name: index for name, index in channel_indices(field).items() if index in present}
        # The channels that can be analysed. A lone one without a name is just the merged one.
        self.channels = [MERGED, *(self._channels if field.channel_names or len(present) > 1 else ())]
        self._rows, self._pairs = len(field), PairSurvey(field, division, self._all, self._channels)
        self._kept: dict[Hashable, tuple[Hashable, Any]] = {}
        self._names = pd.DataFrame(
            {
                "field": name,
                "condition": "",
                "cell": [region.cell for region in self.regions],
                "region": [region.name for region in self.regions],
            }
        )
        self._name_columns = {name: column.array for name, column in self._names.items()}
        cut = edge_cells(field)
        self._cut_by_edge = pd.array([None if cut is None else each.cell in cut for each in self.regions], "boolean")
        self.cell_sizes: dict[int, int] = (
            pd.Series(self._division.points.sizes).groupby(self._names["cell"]).sum().to_dict()
        )
        self._accounting = account(division.cell_sizes, self.cell_sizes, doubtful_cells(field))
        self._accounting.insert(0, "field", name)
        self._accounting.insert(1, "condition", "")
        segmented = segment_step(field) if division.membrane_column == "membrane" else None
        unfinished = division.membrane_column == "gt_label" and not is_finished(field, MEMBRANE)
        self.history = field.history.then(
            DIVIDE_STEP,
            {"cells": None if cells is None else sorted(cells)},
            notes=[f"The membranes of {name} come from a tracing that is not marked Done."] * unfinished,
            membrane_column=division.membrane_column,
            cell_column=division.cell_column,
            cells_found=int((division.cell_sizes.index > 0).sum()),
            cells_chosen=sum(cell > 0 for cell in self.cell_sizes),
            membrane_method=segmented.settings.get("method") if segmented else None,
            movie_frames=movie_lengths(field),
            ignored_z=bool("z" in field.table and field.table["z"].min() < field.table["z"].max()),
        )

    def analyse(
        self, settings: AnalysisSettings = DEFAULTS, progress: Progress = silent, *, only: str | None = None
    ) -> Analysis:
        """Analyse the channels that the settings ask for, or `only` this one of `channels`."""
        channels = [only] if only else self.channels if settings.per_channel else [MERGED]
        bins = _bins(settings)

        def count_pairs() -> tuple[list[pd.DataFrame], pd.DataFrame, dict[str, pd.DataFrame]]:
            return (
                [self.keep(("pairs", own), bins, partial(self._measure_pairs, own, settings)) for own in channels],
                self.keep("cross", bins, partial(self._measure_cross, settings)),
                self.keep("colocalisation", None, self._measure_colocalisation),
            )

        with ThreadPoolExecutor(1) as beside:  # either has stretches that keep only one core busy
            counting, parts = beside.submit(count_pairs), []
            settings = learnt_for([self], settings)
            key = settings.clustering, settings.seed
            for done, channel in enumerate(channels):
                progress(done / len(channels), f"Clustering {self.name}")
                parts.append(self.keep(("clusters", channel), key, partial(self._measure_clusters, channel, settings)))
            within, cross, meetings = counting.result()
        cells, found, controls, pairs = (
            pd.concat(own, ignore_index=True) for own in (*zip(*parts, strict=True), within)
        )
        about = {"field": self.name, "condition": "", "localisations": self._rows, "basis": self._division.basis}
        tables = pd.DataFrame([about | {"replicate": ""}]), cells.assign(replicate=""), found, controls, pairs, cross
        return Analysis(settings, *tables, self.outlines(), self._accounting, (self.history,), **meetings)

    def localisations(self, cell: int, channel: str, settings: AnalysisSettings) -> tuple[np.ndarray, np.ndarray]:
        """One cell's positions, and the `cluster` of each as the clusters table numbers them."""
        points = self._points(channel)
        chosen = np.repeat(self._names["cell"].to_numpy() == cell, points.sizes)
        return points.xy[chosen], self._labels(channel, settings)[chosen]

    def clustered(self, settings: AnalysisSettings) -> pd.DataFrame:
        """The analysed localisations in the table's order, with their `row` in it, `cell`, `region` and `cluster`.

        With `per_channel`, `channel_cluster` is the cluster within the row's own channel.
        """
        points, channels = self._division.points, self._division.channels
        codes = np.zeros(max(self._channels.values(), default=0) + 1, np.int32)
        codes[list(self._channels.values())] = np.arange(len(self._channels))
        columns = {
            "row": self._division.rows,
            "x": points.xy[:, 0],
            "y": points.xy[:, 1],
            "frame": self._all.frames,
            "precision": self._all.precisions,
            "channel": pd.Categorical.from_codes(codes[channels], list(self._channels)) if self.channels[1:] else None,
            "cell": np.repeat(self._names["cell"].to_numpy(), points.sizes),
            "region": pd.Categorical(self._names["region"]).repeat(points.sizes),
            "cluster": self._labels(MERGED, settings),
        }
        if settings.per_channel and self.channels[1:]:
            columns["channel_cluster"] = own = np.full(len(channels), -1)
            for name, index in self._channels.items():
                own[channels == index] = self._labels(name, settings)
        order = np.argsort(self._division.rows)
        return pd.DataFrame({name: own.take(order) for name, own in columns.items() if own is not None}, copy=False)

    def sample(self) -> list[Patch]:
        """Its share of what an analysis learns from."""
        return self.keep("sample", None, lambda: sample_of(self._all.regions()))

    def middle_of(self, cell: int) -> tuple[float, float]:
        """The cell's localisation that is nearest to its centroid: a place to know it by when numbers change."""
        points = self._division.points
        xy = points.xy[np.repeat(self._names["cell"].to_numpy() == cell, points.sizes)]
        x, y = xy[np.hypot(*(xy - xy.mean(axis=0)).T).argmin()].tolist()
        return x, y

    def cell_at(self, place: tuple[float, float]) -> int:
        """The cell of the nearest localisation that is analysed, or 0 if none is near."""

        def find() -> int:
            points = self._division.points
            distances = np.hypot(*(points.xy - place).T)
            region = np.cumsum(points.sizes).searchsorted(distances.argmin(), "right")
            return self.regions[region].cell if distances.min() <= _FURTHEST_FROM_CELL_NM else 0

        return self.keep(("cell at", place), None, find)

    def outlines(self) -> pd.DataFrame:
        return self.keep("outlines", None, self._trace_outlines)

    def keep(self, step: Hashable, key: Hashable, compute: Callable[[], R]) -> R:
        """The latest result of a step on this field, which is computed again if its `key` has changed."""
        kept = self._kept.get(step)
        if kept is None or kept[0] != key:
            kept = self._kept[step] = (key, compute())
        return kept[1]

    def _pattern(self, channel: str) -> Pattern:
        if channel == MERGED or len(self._channels) == 1:
            return self._all
        chosen = self._pairs.rows_of(channel)
        return self._all.copied(self._all.points.where(chosen), chosen)

    def _points(self, channel: str) -> Points:
        return self._pattern(channel).points

    def _labels(self, channel: str, settings: AnalysisSettings) -> np.ndarray:
        def label() -> np.ndarray:
            return label_clusters(self._pattern(channel), learnt_for([self], settings), self._recording_frames)

        return self.keep(("labels", channel), settings.clustering, label)

    def _table(self, regions: np.ndarray, columns: Mapping[str, Any]) -> pd.DataFrame:
        """Columns whose rows belong to these regions, with the regions' names in front."""
        first = np.zeros(len(regions), np.intp)  # taking repeats a text far faster than pandas fills a column with it
        named = {name: values.take(regions) for name, values in self._name_columns.items()}
        for name, values in columns.items():
            named[name] = _text_column(values).take(first) if isinstance(values, str) else values
        return pd.DataFrame(named, copy=False)

    def _measure_clusters(self, channel: str, settings: AnalysisSettings) -> tuple[pd.DataFrame, ...]:
        real = self._pattern(channel)
        points = real.points
        areas = np.array([region.mask.area_nm2 / 1e6 if region.mask else np.nan for region in self.regions])
        summary = {"localisations": points.sizes, "area_um2": areas, "density_per_um2": points.sizes / areas}
        cluster = partial(label_clusters, settings=settings, recording_frames=self._recording_frames)
        seed = settings.seed
        random = self.keep((RANDOM, channel), seed, partial(random_control, self.regions, real, seed))
        scatter = partial(scattered_controls, self.regions, real, seed, self._rows)
        scattered, further, owners = self.keep((SCATTERED, channel), seed, scatter)
        tables, clusters = [], {}
        for pattern, shown in ((OBSERVED, real), (RANDOM, random), (SCATTERED, scattered)):
            labels = self._labels(channel, settings) if pattern == OBSERVED else cluster(shown)
            shapes, regions = clusters[pattern] = measured(shown.points, labels)
            summary |= summarise(shapes, regions, shown.points.sizes, pattern)
            names = {"channel": channel, "pattern": pattern, "cluster": np.arange(len(regions))}
            if pattern == OBSERVED:
                shapes |= frame_columns(real.frames, labels, self._recording_frames)
                del names["pattern"]
            tables.append(self._table(regions, {**names, **shapes}))
        drawn = [
            (scattered, clusters[SCATTERED], np.arange(len(self.regions))),
            (further, measured(further.points, cluster(further)), owners),
        ]
        summary |= over_draws(drawn, clusters[OBSERVED], self._labels(channel, settings), len(self.regions))
        cells = self._table(
            np.arange(len(self.regions)), {"channel": channel, **summary, "cut_by_edge": self._cut_by_edge}
        )
        return cells, tables[0], pd.concat(tables[1:], ignore_index=True)

    def _binned(self, settings: AnalysisSettings) -> BinnedPairs:
        return self.keep("binned", _bins(settings), lambda: BinnedPairs(self._pairs, settings.edges_nm))

    def _by_bin(self, names: Mapping[str, str], columns: Columns) -> pd.DataFrame:
        shape = columns["g"].shape
        flat = {name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()}
        return self._table(np.repeat(np.arange(shape[0]), shape[1]), {**names, **flat})

    def _measure_pairs(self, channel: str, settings: AnalysisSettings) -> pd.DataFrame:
        return self._by_bin({"channel": channel}, self._binned(settings).within(channel))

    def _measure_cross(self, settings: AnalysisSettings) -> pd.DataFrame:
        pairs = self._binned(settings).between()
        tables = [self._by_bin({"channel_a": first, "channel_b": second}, own) for (first, second), own in pairs]
        return pd.concat(tables, ignore_index=True) if tables else empty_table("cross")

    def _measure_colocalisation(self) -> dict[str, pd.DataFrame]:
        if (found := self._pairs.colocalisation) is None:
            return {}
        alignment = found.pooled.rename(columns={"kind": "region"}).assign(field=self.name, condition="")
        by_region = {"colocalisation": found.shares, "blocks": found.blocks}
        tables = {
            name: self._table(own["region"].to_numpy(), dict(own.drop(columns="region").items()))
            for name, own in by_region.items()
        }
        return {name: own[empty_table(name).columns] for name, own in (tables | {"alignment": alignment}).items()}

    def _trace_outlines(self) -> pd.DataFrame:
        traced = [
            (index, polygon)
            for index, region in enumerate(self.regions)
            for polygon in (region.mask.outlines() if region.mask else ())
        ]
        sizes = np.array([len(polygon) for _, polygon in traced], int)
        x, y = np.concatenate([np.empty((0, 2)), *(polygon for _, polygon in traced)]).T
        columns = {"polygon": np.repeat(np.arange(len(traced)), sizes), "x_nm": x, "y_nm": y}
        return self._table(np.repeat(np.array([index for index, _ in traced], int), sizes), columns)


def learnt_for(analysers: Iterable[FieldAnalyser], settings: AnalysisSettings) -> AnalysisSettings:
    """The settings with one model for all these fields, so that they are measured alike."""
    return learnt_from((analyser.sample() for analyser in analysers), settings)


def _text_column(text: str) -> pd.api.extensions.ExtensionArray:
    return pd.Index([text]).array


def _bins(settings: AnalysisSettings) -> tuple[float, float]:
    return settings.max_radius_nm, settings.bin_nm
