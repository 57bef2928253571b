"""The .smlm format: a ZIP of packed binary tables, one for each channel, described by a manifest."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from engine import limits
from engine.errors import InputError
from engine.smlm.formats.layouts import SMLM, known_unit
from engine.smlm.formats.stored import (
    METADATA_BYTES,
    StoredTable,
    array_columns,
    check_size,
    count_columns,
    named_columns,
)

_MANIFEST = "manifest.json"
_TABLES = limits.Limit(1000, "tables in one archive")


def read_smlm_archive(path: Path) -> StoredTable:
    with zipfile.ZipFile(path) as archive:
        if _MANIFEST not in archive.namelist():
            advice = "; save the sheet as CSV" if "xl/workbook.xml" in archive.namelist() else ""
            raise InputError(f"this archive is not a localisation table in the .smlm format{advice}.")
        METADATA_BYTES.check(archive.getinfo(_MANIFEST).file_size)
        manifest = json.loads(_unpack(archive, _MANIFEST))
        entries = [entry for entry in manifest["files"] if entry.get("type", "table") == "table"]
        if not entries:
            raise InputError("the archive holds no table of localisations.")
        _TABLES.check(len(entries))
        forms = {name: _row_type(manifest["formats"][name]) for name in {entry["format"] for entry in entries}}
        layouts = [forms[entry["format"]] for entry in entries]
        sizes = [archive.getinfo(entry["name"]).file_size for entry in entries]
        rows = sum(size // layout.itemsize for size, layout in zip(sizes, layouts, strict=True))
        limits.TABLE_BYTES.check(sum(sizes))
        check_size(rows, sum(map(count_columns, set(layouts))))
        tables = [_table(archive, entry, layout) for entry, layout in zip(entries, layouts, strict=True)]
    if len({entry.get("channel") for entry in entries}) > 1 and "channel" not in tables[0].column_names:
        tables = [
            table.append_column("channel", _repeated(str(entry.get("channel", "")), len(table)))
            for table, entry in zip(tables, entries, strict=True)
        ]
    table = pa.concat_tables(tables, promote_options="permissive")
    return StoredTable(named_columns(table.column_names, table), SMLM)


def _repeated(text: str, rows: int) -> pa.DictionaryArray:
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int32), [text])


def _unpack(archive: zipfile.ZipFile, name: str) -> bytes:
    """No more than the size that the archive declares, which is the size that was checked."""
    if archive.getinfo(name).compress_type not in (
        zipfile.ZIP_STORED,
        zipfile.ZIP_DEFLATED,
    ):  # others cannot be stopped
        raise InputError("it is not packed by the usual ZIP method, Deflate; unpack it and pack it again.")
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size)


def _row_type(form: dict[str, Any]) -> np.dtype:
    if form.get("mode", "binary") != "binary":
        raise InputError("its tables are not binary; unpack the archive and open the table itself.")
    names = form["headers"]
    shapes, units = form.get("shape") or [1] * len(names), [*(form.get("units") or ()), *[""] * len(names)]
    check_size(0, len(names))
    fields = []
    for name, kind, shape, unit in zip(names, form["dtype"], shapes, units, strict=False):
        if np.dtype(kind).kind not in "iuf" or int(shape) < 1:
            raise InputError(f"its column {name} does not hold numbers.")
        label = f"{name} [{unit}]" if known_unit(str(unit)) else name
        fields.append((label, np.dtype(kind).newbyteorder("<"), (int(shape),)))
    return np.dtype(fields)


def _table(archive: zipfile.ZipFile, entry: dict[str, Any], row_type: np.dtype) -> pa.Table:
    packed = _unpack(archive, entry["name"])
    if len(packed) != int(entry.get("rows", len(packed) // row_type.itemsize)) * row_type.itemsize:
        raise InputError(f"the size of its table {entry['name']} does not match the manifest, so it is damaged.")
    records = np.frombuffer(packed, row_type)
    offsets = entry.get("offset") or {}
    arrays = {}
    for name in row_type.names or ():
        offset = float(offsets.get(name.partition(" [")[0], 0))
        arrays[name] = records[name] + np.float64(offset) if offset else records[name]
    return pa.table(array_columns(arrays))
