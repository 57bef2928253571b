"""Result tables are written as pandas would, but for text that a spreadsheet would run."""

import numpy as np
import pandas as pd
import pytest

from engine.storing import tables
from engine.storing.files import as_bytes

TABLE = pd.DataFrame(
    {
        "float": [1.0, -0.0, np.nan, np.inf, 1 / 3],
        "single": np.array([0.1, 2, -3, np.nan, 1e5], np.float32),
        "whole": [1, -2, 3, 2**60, 0],
        "nullable": pd.array([1, None, 3, 4, 5], "Int64"),
        "nullable float": pd.array([1, None, 0.5, 4, 5], "Float64"),
        "arrow": pd.array([1, None, 0.5, 4, 5], "float64[pyarrow]"),
        "flag": [True, False, True, True, False],
        "maybe": pd.array([True, None, False, True, True], "boolean"),
        'a "text", µ': ["a,b", 'say "hi"', None, "", "two\nlines"],
        "kind": pd.Categorical(["x", "y", None, "x", "x"]),
        "mixed": [1, 1.0, True, None, (1, 2)],
        7: None,
    }
)


@pytest.mark.parametrize("table", [TABLE, TABLE[:0], TABLE[::-2], TABLE[["float"]], TABLE[["kind", "kind"]]])
def test_every_kind_of_column_is_written_as_pandas_does(table, monkeypatch):
    monkeypatch.setattr(tables, "_ROWS_AT_ONCE", 2)
    assert as_bytes(tables.write_csv, table).decode() == table.to_csv(index=False, lineterminator="\n")


def test_floats_of_any_size_come_back_exactly():
    table = pd.DataFrame({"value": np.random.default_rng(0).normal(size=600) * 10.0 ** np.arange(-300, 300)})
    assert list(map(float, as_bytes(tables.write_csv, table).split()[1:])) == table["value"].tolist()


def test_formulas_stay_text_and_negative_numbers_stay_numbers():
    table = pd.DataFrame({"=name": ["-1+1", "@a"], "kind": pd.Categorical(["=1", "b"]), "value": [-1, -2]})
    assert as_bytes(tables.write_csv, table) == b"'=name,kind,value\n'-1+1,'=1,-1\n'@a,b,-2\n"
