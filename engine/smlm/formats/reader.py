"""Opening any localisation table: choose the reader by the file's first bytes, then convert its columns."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from engine.errors import InputError, reading
from engine.history import Origin
from engine.running.progress import Progress, silent
from engine.smlm.field import Field
from engine.smlm.formats.conversion import to_field
from engine.smlm.formats.parquet import read_parquet
from engine.smlm.formats.recorded import with_reading
from engine.smlm.formats.smlm_archive import read_smlm_archive
from engine.smlm.formats.stored import StoredTable, TableOptions
from engine.smlm.formats.text import read_text

_KIND = "a localisation table"
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def read_field(path: str | Path, *, sidecar: Path | None = None, progress: Progress = silent, **options: Any) -> Field:
    """Read a localisation table in any known format, with every length in nm.

    `options` are those of `TableOptions`, such as `columns`, `unit`, `pixel_nm`, `decimal` and `channel_names`.
    Where one is needed and missing, a `MissingSettingError` names it. `sidecar` is Picasso's YAML file, if that
    is not beside the table.
    """
    path, answers = Path(path), TableOptions(**options)
    with reading(path, _KIND), ThreadPoolExecutor(1) as meanwhile:
        progress(0.0, f"Reading {path.name}")
        stored = _read_stored(path, answers.decimal, progress, sidecar)
        origin = None if stored.history else meanwhile.submit(Origin.of_files, [path])
        field, found = to_field(stored, path, answers)
        if not len(field):
            raise InputError("the table holds no localisations.")
        return with_reading(field, stored, origin.result() if origin else None, answers, found)


def describe_field(path: str | Path, **options: Any) -> dict[str, Any]:
    """What a table holds, as plain values. Ranges are [min, max], and None in a table without rows."""
    path, answers = Path(path), TableOptions(**options)
    with reading(path, _KIND):
        field, found = to_field(_read_stored(path, answers.decimal, silent, only_looking=True), path, answers)
    counts = np.bincount(field.channels, minlength=len(field.channel_names)).tolist()
    ranges = {"x_nm": "x", "y_nm": "y", "z_nm": "z", "frames": "frame"}
    return {
        "kind": "field",
        "format": found["format"],
        "rows": len(field),
        **{key: _range(field, column) for key, column in ranges.items() if column in field.table},
        "channels": dict(zip(field.channel_names, counts, strict=False)),
        "columns": list(field.table.columns),
        "notes": list(field.notes),
    }


def column_names(path: str | Path, *, decimal: str | None = None) -> list[str]:
    """The file's own column names, for choosing among them."""
    with reading(Path(path), _KIND):
        return list(_read_stored(Path(path), decimal, silent).columns)


def is_sidecar(path: Path) -> bool:
    """Whether the file only describes a table beside it, as Picasso's YAML does."""
    return path.suffix.lower() == ".yaml" and any(path.with_suffix(end).is_file() for end in (".hdf5", ".h5"))


def without_sidecars(paths: Sequence[Path]) -> list[Path]:
    """The tables among files that a pattern matched. Sidecars given alone stay, so that reading says what they are."""
    return [path for path in paths if not is_sidecar(path)] or list(paths)


def _range(field: Field, column: str) -> list[float] | None:
    values = field.table[column]
    values = values[np.isfinite(values)]
    return [values.min().item(), values.max().item()] if len(values) else None


def _read_stored(
    path: Path, decimal: str | None, progress: Progress, sidecar: Path | None = None, *, only_looking: bool = False
) -> StoredTable:
    with path.open("rb") as file:
        start = file.read(520)
    if start.startswith(b"PAR1"):
        return read_parquet(path)
    if start.startswith(b"PK\x03\x04"):
        return read_smlm_archive(path)
    if (is_hdf5 := _HDF5_SIGNATURE in (start[:8], start[512:])) or start.startswith(b"MATLAB "):
        from engine.smlm.formats import hdf5

        return hdf5.read_hdf5(path, sidecar) if is_hdf5 else hdf5.read_smap(path)
    if is_sidecar(path):
        raise InputError("this is Picasso's sidecar, not a localisation table; open the HDF5 file of the same name.")
    return read_text(path, decimal=decimal, progress=progress, only_looking=only_looking)
