"""A table as its file holds it, and what the user can add where the file is silent."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from engine import limits
from engine.errors import InputError, require_positive
from engine.history import History
from engine.smlm.formats.layouts import QUANTITIES, Layout
from engine.smlm.formats.units import NO_LENGTH, UNITS

DECIMAL_MARKS = {"point": ".", "comma": ","}
COLUMNS = limits.Limit(2000, "columns")
LARGE_TABLE_BYTES = 96 * 2**20  # of numbers
TEXT_BYTES = limits.Limit(2**31, "bytes of text in one table (once unpacked)")
METADATA_BYTES = limits.Limit(2**24, "bytes of metadata")


@dataclass(frozen=True)
class TableOptions:
    """The keyword arguments of `read_field`.

    Attributes
    ----------
    columns : mapping
        The column that holds a quantity, by name or by number from 1: `{"x": "east", "y": 2}`.
    unit : {"nm", "um", "px", "angstrom", "mm", "m"}
        The unit of positions where the file states none, and of other lengths whose values fit it.
    z_unit, sigma_unit, precision_unit : one of those, or "none"
        The unit of that column where the file states none. With "none" it is kept as it is, as an extra column.
    pixel_nm : float
        The camera pixel, for lengths in pixels. It replaces a size that the file states, and implies `unit="px"`
        unless the field would then be wider than any camera.
    decimal : {"point", "comma"}
        The decimal mark of a text file, where 1,234 could be read either way.
    channel_names : sequence of str
        Names for the file's channels, in their order.
    """

    columns: Mapping[str, str | int] | None = None
    unit: str | None = None
    pixel_nm: float | None = None
    decimal: str | None = None
    channel_names: Sequence[str] | None = None
    z_unit: str | None = None
    sigma_unit: str | None = None
    precision_unit: str | None = None

    def __post_init__(self) -> None:
        if self.pixel_nm is not None:
            require_positive(pixel_nm=self.pixel_nm)
        for quantity in self.columns or ():
            _require_one_of("a column's role", quantity, QUANTITIES)
        _require_one_of("unit", self.unit or UNITS[0], UNITS)
        for name in ("z_unit", "sigma_unit", "precision_unit"):
            _require_one_of(name, getattr(self, name) or NO_LENGTH, (*UNITS, NO_LENGTH))
        _require_one_of("decimal", self.decimal or "point", tuple(DECIMAL_MARKS))


def _require_one_of(what: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{what} must be one of {', '.join(choices)}, got {value!r}.")


@dataclass
class StoredTable:
    """Columns under the file's own names and in its own units, with what else the file says about them."""

    columns: dict[str, pa.ChunkedArray]
    layout: Layout | None = None  # None: recognise it from the names
    pixel_nm: tuple[float, float] | None = None
    channel_labels: Mapping[int, str] = field(default_factory=dict)
    keep_unused_channels: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    label_map: Mapping[int, str] = field(default_factory=dict)
    unfinished: tuple[str, ...] = ()
    history: History | None = None
    decimal_mark: str = "."
    thousands_marked: bool = False

    def __post_init__(self) -> None:
        self._is_large = 8 * sum(map(len, self.columns.values())) > LARGE_TABLE_BYTES

    def release_memory(self) -> None:
        """Hand back what columns that were given up have freed. For a small table that is not worth the time."""
        if self._is_large:
            pa.default_memory_pool().release_unused()


def named_columns(names: Sequence[str], table: pa.Table) -> dict[str, pa.ChunkedArray]:
    """The table's columns under names that are neither blank nor repeated."""
    columns: dict[str, pa.ChunkedArray] = {}
    for number, (name, column) in enumerate(zip(names, table.columns, strict=True), 1):
        unique = name if name.strip() else f"column {number}"
        while unique in columns:
            unique += f" (column {number})"
        columns[unique] = column
    return columns


def check_size(rows: int, columns: int) -> None:
    """Refuse a table that is too long, too wide, or too large once its values are unpacked."""
    limits.ROWS.check(rows)
    COLUMNS.check(columns)
    limits.TABLE_BYTES.check(8 * rows * columns)


def count_columns(row_type: np.dtype) -> int:
    """How many columns `array_columns` makes of records of this type."""
    return sum(math.prod(row_type[name].shape) for name in row_type.names or ())


def array_columns(arrays: Mapping[str, np.ndarray]) -> dict[str, pa.ChunkedArray]:
    """Columns from arrays of either byte order; an array with several values a row gives several columns."""
    columns = {}
    for name, values in arrays.items():
        native = values.astype(values.dtype.newbyteorder("="), copy=False)
        parts = native.reshape(len(native), math.prod(native.shape[1:])).T
        for number, part in enumerate(parts, 1):
            columns[name if len(parts) == 1 else f"{name} {number}"] = pa.chunked_array([np.ascontiguousarray(part)])
    return columns
