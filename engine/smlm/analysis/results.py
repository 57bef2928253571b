"""The tables that an analysis gives, and the file that keeps them."""

import io
import zipfile
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from engine import limits
from engine.errors import InputError, reading
from engine.history import History, Origin
from engine.smlm.analysis.settings import ANALYSE_STEP, MERGED, OBSERVED, AnalysisSettings
from engine.storing.files import Target, from_record, to_record, writing

TABLES = ("fields", "cells", "clusters", "control_clusters", "pairs", "cross", "outlines")
TESTS = ("paired_tests", "pooled_tests", "condition_tests")
_RECORDED = ("inputs", "left_out", "held_back")


@dataclass(frozen=True, eq=False)
class Analysis:
    """Tidy tables, whose rows are named by `field`, `condition`, `cell`, `region` and `channel`.

    Attributes
    ----------
    fields : DataFrame
        A row per field, saying what its regions rest on.
    cells : DataFrame
        A row per region and channel: its area, density and clusters, and those of its controls.
    clusters, control_clusters : DataFrame
        A row per cluster, of the real points and of the controls (named by `pattern`).
    pairs, cross : DataFrame
        A row per distance bin, within a channel and between two.
    outlines : DataFrame
        The corners of the masks' polygons.
    inputs : tuple of History
        That of each row of `fields`.
    left_out, held_back
        The (field, cell) pairs that the user took out, and (field, why) for each that could not be analysed.
    paired_tests, pooled_tests, condition_tests : DataFrame
        The tests of `comparisons`, worked out once, when they are first wanted.
    """

    settings: AnalysisSettings
    fields: pd.DataFrame
    cells: pd.DataFrame
    clusters: pd.DataFrame
    control_clusters: pd.DataFrame
    pairs: pd.DataFrame
    cross: pd.DataFrame
    outlines: pd.DataFrame
    inputs: tuple[History, ...]
    left_out: tuple[tuple[str, int], ...] = ()
    held_back: tuple[tuple[str, str], ...] = ()

    @cached_property
    def history(self) -> History:
        """Its counts are taken from the tables and the tests, so they cannot differ from those."""
        asked = {
            **vars(self.settings),
            "conditions": self.fields["condition"].tolist(),
            "left_out": self.left_out,
            "channels": self.channels,
        }
        return History.of(
            ANALYSE_STEP,
            self.inputs,
            asked,
            notes=[note for step in self.inputs for note in step.notes],
            fields=self.fields["field"].tolist(),
            held_back=self.held_back,
            channels={channel: self._counts(channel) for channel in self.channels},
            cross_correlated=len(self.cross) > 0,
        )

    def _counts(self, channel: str) -> dict[str, Any]:
        regions = self.cells[self.cells["channel"] == channel]
        cells = regions[regions["cell"] > 0].drop_duplicates(["field", "cell"])
        paired = self.paired_tests.query("channel == @channel and unit == 'cell' and measure == 'localisations'")
        tested = paired.loc[paired["pattern"] == OBSERVED, "n"]
        clusters = self.clusters.loc[self.clusters["channel"] == channel, "region"]
        compared: dict[str, int] = {}
        if len(set(self.fields["condition"]) - {""}) > 1:
            tests = self.condition_tests.query("channel == @channel and measure == 'localisations'")
            for row in tests.drop_duplicates(["condition", "reference"]).itertuples():
                compared |= {row.reference: int(row.reference_fields), row.condition: int(row.fields)}
        return {
            "fields": regions["field"].nunique(),
            "cells": len(cells),
            "cut_by_edge": int(cells.filter(["cut_by_edge"]).sum().sum()),  # early files lack the column
            "paired_cells": int(tested.iloc[0]) if len(tested) else None,
            "clusters": clusters.value_counts().to_dict(),
            "conditions": compared,
        }

    @property
    def channels(self) -> list[str]:
        return list(self.cells["channel"].unique())

    @cached_property
    def paired_tests(self) -> pd.DataFrame:
        from engine.smlm.analysis.comparisons import compare_paired

        return compare_paired(self)

    @cached_property
    def pooled_tests(self) -> pd.DataFrame:
        from engine.smlm.analysis.comparisons import compare_pooled

        return compare_pooled(self)

    @cached_property
    def condition_tests(self) -> pd.DataFrame:
        from engine.smlm.analysis.comparisons import compare_conditions

        return compare_conditions(self)

    def of_channel(self, channel: str = MERGED) -> "Analysis":
        """Only this channel's rows; cross-correlations belong to two channels, and stay."""
        if self.channels == [channel]:
            return self

        def kept(table: pd.DataFrame) -> pd.DataFrame:
            return table[table["channel"] == channel] if "channel" in table else table

        narrowed = self._changed(kept)
        for name in vars(self).keys() & TESTS:  # each channel is tested on its own, so its rows still hold
            vars(narrowed)[name] = kept(getattr(self, name)).reset_index(drop=True)
        return narrowed

    def without(self, cells: Collection[tuple[str, int]]) -> "Analysis":
        """Leave out these (field, cell) pairs. Their outlines stay, for maps."""

        def kept(table: pd.DataFrame) -> pd.DataFrame:
            if "cell" not in table or table is self.outlines:
                return table
            return table[~pd.MultiIndex.from_frame(table[["field", "cell"]]).isin(list(cells))]

        present = set(zip(self.cells["field"], self.cells["cell"].tolist(), strict=True)) if cells else set()
        gone = sorted(present.intersection(cells))
        return replace(self._changed(kept), left_out=(*self.left_out, *gone)) if gone else self

    def lacking(self, held_back: Mapping[str, str]) -> "Analysis":
        """Record why these fields, by name, are not in it."""
        return replace(self, held_back=(*self.held_back, *held_back.items())) if held_back else self

    def named(self, field: str) -> "Analysis":
        """The analysis of one field, under this name."""
        if (self.fields["field"] == field).all():
            return self
        return self._changed(lambda table: table.assign(field=field))

    def with_conditions(self, conditions: Mapping[str, str]) -> "Analysis":
        """Put fields, by name, into conditions."""
        if not conditions:
            return self
        return self._changed(lambda table: table.assign(condition=table["field"].map(conditions).fillna("")))

    def _changed(self, change: Callable[[pd.DataFrame], pd.DataFrame]) -> "Analysis":
        return replace(self, **{name: change(getattr(self, name)) for name in TABLES})


def combine(analyses: Sequence[Analysis]) -> Analysis:
    """Join the analyses of several fields, which must have different names and the same settings."""
    if not analyses or any(analysis.settings != analyses[0].settings for analysis in analyses):
        raise InputError("give one or more analyses, all made with the same settings.")
    if len(analyses) == 1:
        return analyses[0]
    tables = {name: pd.concat([getattr(each, name) for each in analyses], ignore_index=True) for name in TABLES}
    if tables["fields"]["field"].duplicated().any():
        raise InputError("two of the fields have the same name.")
    joined: dict[str, Any] = {name: sum((getattr(each, name) for each in analyses), ()) for name in _RECORDED}
    return replace(analyses[0], **tables, **joined)


def write_analysis(analysis: Analysis, target: Target) -> None:
    """Write a ZIP file holding each table as Parquet, and the settings and histories."""
    with writing(target) as file, zipfile.ZipFile(file, "w") as archive:
        # Entries made from a bare ZipInfo carry no time, so the same analysis gives the same bytes.
        record = {name: getattr(analysis, name) for name in ("settings", *_RECORDED)}
        archive.writestr(zipfile.ZipInfo("settings.json"), to_record(record, indent=1))
        for name in TABLES:
            archive.writestr(zipfile.ZipInfo(f"{name}.parquet"), getattr(analysis, name).to_parquet(index=False))


def read_analysis(path: str | Path) -> Analysis:
    """Open what `write_analysis` wrote."""
    path = Path(path)
    with reading(path, "a saved analysis"), zipfile.ZipFile(path) as archive:
        limits.TABLE_BYTES.check(sum(entry.file_size for entry in archive.infolist()))
        record = from_record(archive.read("settings.json"))
        tables = {name: pd.read_parquet(io.BytesIO(archive.read(f"{name}.parquet"))) for name in TABLES}
        inputs = tuple(map(History.from_record, record.get("inputs", ())))
        return Analysis(
            AnalysisSettings(**record["settings"]),
            **tables,
            inputs=inputs or (History.start(Origin.of_files([path])),) * len(tables["fields"]),
            left_out=tuple(map(tuple, record.get("left_out", ()))),
            held_back=tuple(map(tuple, record.get("held_back", ()))),
        )
