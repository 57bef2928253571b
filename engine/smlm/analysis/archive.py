"""The file that keeps an analysis."""

import zipfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from engine import limits
from engine.errors import reading
from engine.history import History, Origin
from engine.smlm.analysis.accounting import ANALYSED, UNRECORDED
from engine.smlm.analysis.clustered import as_parquet
from engine.smlm.analysis.results import LATER_TABLES, RECORDED, TABLES, Analysis
from engine.smlm.analysis.settings import (
    MERGED,
    AnalysisSettings,
)
from engine.storing.files import Target, from_record, to_record, writing
from engine.storing.records import from_plain


def write_analysis(analysis: Analysis, target: Target) -> None:
    """Write a ZIP file holding each table as Parquet, and the settings and histories."""
    with writing(target) as file, zipfile.ZipFile(file, "w") as archive:
        # Entries made from a bare ZipInfo carry no time, so the same analysis gives the same bytes.
        record = {name: getattr(analysis, name) for name in ("settings", *RECORDED)}
        archive.writestr(zipfile.ZipInfo("settings.json"), to_record(record, indent=1))
        for name in TABLES:
            archive.writestr(zipfile.ZipInfo(f"{name}.parquet"), as_parquet(getattr(analysis, name)))


def read_analysis(path: str | Path) -> Analysis:
    """Open what `write_analysis` wrote."""
    path = Path(path)
    with reading(path, "a saved analysis"), zipfile.ZipFile(path) as archive:
        limits.TABLE_BYTES.check(sum(entry.file_size for entry in archive.infolist()))
        record = from_record(archive.read("settings.json"))
        stored = [name for name in TABLES if name not in LATER_TABLES or f"{name}.parquet" in archive.namelist()]
        tables = {name: _table(archive.read(f"{name}.parquet")) for name in stored}
        if "accounting" not in tables:
            tables = _upgraded(tables)
        inputs = tuple(map(History.from_record, record.get("inputs", ())))
        return Analysis(
            from_plain(record["settings"], AnalysisSettings),
            **tables,
            inputs=inputs or (History.start(Origin.of_files([path])),) * len(tables["fields"]),
            left_out=tuple(map(tuple, record.get("left_out", ()))),
            held_back=tuple(map(tuple, record.get("held_back", ()))),
        )


def _table(content: bytes) -> pd.DataFrame:
    """Pandas' own reader would load Arrow's datasets, and take three times as long for each small table."""
    return pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False).to_pandas(use_threads=False)


def _upgraded(tables: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """An early file has no replicates, and does not say why rows were not analysed."""
    fields, cells = tables["fields"], tables["cells"]
    names = ["field", "condition", "cell"]
    used = cells[cells["channel"] == MERGED].groupby(names, as_index=False, sort=False)["localisations"].sum()
    missing = fields["localisations"] - fields["field"].map(used.groupby("field")["localisations"].sum()).fillna(0)
    rest = fields[names[:2]].assign(cell=0, localisations=missing.astype(int), status=UNRECORDED)[missing > 0]
    accounting = pd.concat([used.assign(status=ANALYSED), rest], ignore_index=True)
    return tables | {
        "fields": fields.assign(replicate=""),
        "cells": cells.assign(replicate=""),
        "accounting": accounting,
    }
