"""Result tables as CSV that is safe to open in a spreadsheet."""

import csv
import io

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from engine.errors import printable
from engine.storing.files import Target, writing

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_ROWS_AT_ONCE = 100_000
_COMMA, _POINT_ZERO, _NOTHING = map(pa.scalar, (",", ".0", ""))


def as_spreadsheet_text(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(value, str):
        return value
    return printable(f"'{value}" if value.startswith(_FORMULA_STARTS) else value)


def write_csv(table: pd.DataFrame, target: Target) -> None:
    """Write a table without its index; names that users typed stay text."""
    blank = '""' if len(table.columns) == 1 else ""  # readers pass over an empty line
    with writing(target) as file:
        file.write((",".join(_cell(name) or blank for name in table.columns) + "\n").encode())
        for start in range(0, len(table) if len(table.columns) else 0, _ROWS_AT_ONCE):
            cells = [_cells(column.array) for _, column in table.iloc[start : start + _ROWS_AT_ONCE].items()]
            lines = pc.binary_join_element_wise(*cells, _COMMA, null_handling="replace", null_replacement=blank)
            file.write("\n".join([*lines.to_pylist(), ""]).encode())


def _cells(column: pd.api.extensions.ExtensionArray) -> pa.Array:
    """Arrow writes numbers several times faster than pandas does. Any other value is written once, however common."""
    if column.dtype.kind in "iuf":
        numbers = column.to_numpy() if isinstance(column, pd.arrays.NumpyExtensionArray) else column
        text = pa.array(numbers, from_pandas=True).cast(pa.string())
        if column.dtype.kind != "f":
            return text
        is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        return pc.if_else(is_whole, pc.binary_join_element_wise(text, _POINT_ZERO, _NOTHING), text)
    if pd.api.types.is_object_dtype(column):  # where 1, 1.0 and True would pass for one value
        return pa.array([None if gone else _cell(own) for own, gone in zip(column, column.isna(), strict=True)], "str")
    codes, values = column.factorize()
    return pa.array([_cell(value) for value in values], pa.string()).take(pa.array(codes, mask=codes < 0))


def _cell(value: object) -> str | None:
    csv.writer(line := io.StringIO()).writerow([as_spreadsheet_text(value), ""])
    return line.getvalue().removesuffix(",\r\n") or None
