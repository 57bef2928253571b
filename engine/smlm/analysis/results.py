"""The tables that an analysis gives, and the file that keeps them."""

import io
import zipfile
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pandas as pd

from engine import limits
from engine.errors import InputError, reading
from engine.smlm.analysis.settings import MERGED, AnalysisSettings
from engine.storing.files import Target, from_record, to_record, write_record, writing

TABLES = ("fields", "cells", "clusters", "control_clusters", "pairs", "cross", "outlines")
TESTS = ("paired_tests", "pooled_tests", "condition_tests")
_CONDITION_FILE = "condition.json"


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

        return self._changed(kept) if cells else self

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
        return Analysis(self.settings, *(change(getattr(self, name)) for name in TABLES))


def combine(analyses: Sequence[Analysis]) -> Analysis:
    """Join the analyses of several fields, which must have different names and the same settings."""
    if not analyses or any(analysis.settings != analyses[0].settings for analysis in analyses):
        raise InputError("give one or more analyses, all made with the same settings.")
    if len(analyses) == 1:
        return analyses[0]
    tables = {name: pd.concat([getattr(each, name) for each in analyses], ignore_index=True) for name in TABLES}
    if tables["fields"]["field"].duplicated().any():
        raise InputError("two of the fields have the same name.")
    return replace(analyses[0], **tables)


def write_analysis(analysis: Analysis, target: Target) -> None:
    """Write a ZIP file holding each table as Parquet, and the settings."""
    with writing(target) as file, zipfile.ZipFile(file, "w") as archive:
        # Entries made from a bare ZipInfo carry no time, so the same analysis gives the same bytes.
        archive.writestr(zipfile.ZipInfo("settings.json"), to_record({"settings": analysis.settings}, indent=1))
        for name in TABLES:
            archive.writestr(zipfile.ZipInfo(f"{name}.parquet"), getattr(analysis, name).to_parquet(index=False))


def read_analysis(path: str | Path) -> Analysis:
    """Open what `write_analysis` wrote."""
    path = Path(path)
    with reading(path, "a saved analysis"), zipfile.ZipFile(path) as archive:
        limits.TABLE_BYTES.check(sum(entry.file_size for entry in archive.infolist()))
        settings = AnalysisSettings(**from_record(archive.read("settings.json"))["settings"])
        return Analysis(settings, *(pd.read_parquet(io.BytesIO(archive.read(f"{name}.parquet"))) for name in TABLES))


def write_condition(condition: str, folder: Path) -> None:
    """Note the condition of the field that is kept in `folder`."""
    write_record({"condition": condition}, folder / _CONDITION_FILE)


def read_condition(folder: Path) -> str:
    """What `write_condition` noted, or "" for none."""
    if not (path := folder / _CONDITION_FILE).exists():
        return ""
    with reading(path, f"the condition of {folder.name}"):
        return str(from_record(path.read_bytes())["condition"])
