"""Result tables as CSV that is safe to open in a spreadsheet."""

import csv
import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from engine.errors import printable
from engine.storing.files import Target, writing

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_ROWS_AT_ONCE = 100_000


def as_spreadsheet_text(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(value, str):
        return value
    return printable(f"'{value}" if value.startswith(_FORMULA_STARTS) else value)


def write_csv(table: pd.DataFrame, target: Target) -> None:
    """Write a table without its index; names that users typed stay text."""
    with writing(target) as file:
        table.iloc[:0].rename(columns=as_spreadsheet_text).to_csv(file, index=False, lineterminator="\n")
        for start in range(0, len(table) if len(table.columns) else 0, _ROWS_AT_ONCE):
            cells = [_cells(column) for _, column in table.iloc[start : start + _ROWS_AT_ONCE].items()]
            blank = '""' if len(cells) == 1 else ""  # readers pass over an empty line
            lines = pc.binary_join_element_wise(*cells, ",", null_handling="replace", null_replacement=blank)
            file.write("\n".join([*lines.to_pylist(), ""]).encode())


def _cells(column: pd.Series) -> pa.Array:
    """Arrow writes numbers several times faster than pandas does. Any other value is written once, however common."""
    if column.dtype.kind in "iu":
        return pa.array(column).cast(pa.string())
    if column.dtype.kind == "f":
        text = pa.array(column).cast(pa.string())
        return pc.if_else(
            pc.ascii_is_decimal(pc.ascii_ltrim(text, "-")), pc.binary_join_element_wise(text, ".0", ""), text
        )
    codes, values = (np.arange(len(column)), column) if column.dtype == object else pd.factorize(column)
    return pa.array([_cell(value) for value in values], pa.string()).take(
        pa.array(codes, mask=column.isna().to_numpy())
    )


def _cell(value: object) -> str | None:
    csv.writer(line := io.StringIO()).writerow([as_spreadsheet_text(value), ""])
    return line.getvalue().removesuffix(",\r\n") or None
