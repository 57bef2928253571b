"""The SMLM half's central type."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from engine.errors import InputError, printable
from engine.history import History, Origin
from engine.storing.fingerprint import fingerprint

_MOST_STRAYS, _STRAY_GAP_NM = 100, 20_000.0


@dataclass(frozen=True, eq=False)
class Field:
    """One field of view. Treat it as read-only: each step returns a new one.

    Attributes
    ----------
    table : DataFrame
        A row per localisation: `x`, `y` (nm) and, when known, `z`, `sigma`, `precision` (nm), `frame`, `photons`,
        `p_value` and `channel` (an index into `channel_names`), then the user's other columns.
    channel_names : tuple of str
        Match channels between fields by these names, since their order differs between files.
    source : str
        Where it came from, for people: a file's name, never its folder.
    settings : mapping
        A program's own plain values, which are saved with it. What was done to it is in `history`.
    notes : tuple of str
        What the user should be told about how it was read, such as a unit that was assumed.
    label_map : mapping
        The names of the numbers in `gt_label`. Without any, 1 is membrane.
    unfinished : tuple of str
        The labels whose tracing is not done, so that a row without one may not be taken for background.
    recorded : History, optional
        Read it as `history`, and set it with `with_history`.
    """

    table: pd.DataFrame
    channel_names: tuple[str, ...] = ()
    source: str = ""
    settings: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    label_map: Mapping[int, str] = field(default_factory=dict)
    unfinished: tuple[str, ...] = ()
    recorded: History | None = None

    def __post_init__(self) -> None:
        if missing := [name for name in ("x", "y") if name not in self.table]:
            raise InputError(f"a field needs the column {' and '.join(missing)}.")
        object.__setattr__(self, "source", printable(self.source))

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def history(self) -> History:
        """Where it came from. That of a field which was built from arrays starts at their content."""
        if self.recorded:
            return self.recorded
        content = fingerprint(self.table["x"].to_numpy(), self.table["y"].to_numpy())[:16]
        return History.start(Origin(self.source or "field", content, aliases=(identity(self),)))

    def with_history(self, history: History) -> "Field":
        return replace(self, recorded=history)

    @cached_property
    def xy(self) -> np.ndarray:
        """Positions as float64 of shape (row, 2)."""
        return np.column_stack([self.table[axis].to_numpy(dtype=np.float64) for axis in ("x", "y")])

    @cached_property
    def channels(self) -> np.ndarray:
        """Each row's index into `channel_names`; all 0 in a table without channels."""
        if "channel" not in self.table:
            return np.zeros(len(self), np.int32)
        return self.table["channel"].to_numpy(dtype=np.int32)

    @cached_property
    def bounds(self) -> tuple[float, float, float, float]:
        """(x_min, x_max, y_min, y_max) in nm."""
        x, y = self.table["x"], self.table["y"]
        return float(x.min()), float(x.max()), float(y.min()), float(y.max())

    @cached_property
    def extent(self) -> tuple[float, float, float, float]:
        """The imaged area: `bounds` without the few strays, such as failed fits, that lie far from all other rows."""
        x, y = (_range_without_strays(self.table[axis].to_numpy()) for axis in ("x", "y"))
        return (*x, *y)

    def with_columns(self, **columns: np.ndarray) -> "Field":
        """The same rows with columns added or replaced."""
        return replace(self, table=self.table.assign(**columns))

    def take(self, rows: np.ndarray) -> "Field":
        """The rows chosen by indices or a mask."""
        return replace(self, table=self.table.iloc[rows].reset_index(drop=True))


def identity(field: Field) -> str:
    """A key that these positions keep under any name, file format or row order. An origin has it among its aliases."""
    return identity_of(field.table["x"].to_numpy())


def identity_of(x_nm: np.ndarray) -> str:
    """The `identity` of a field with this column of x."""
    (ordered := x_nm.astype("<f4")).sort()
    return hashlib.sha256(ordered.data).hexdigest()[:10]


def _range_without_strays(values: np.ndarray) -> tuple[float, float]:
    """Strays are at most a hundredth of the values, beyond a gap of half the range of the rest."""
    if not len(values := values[np.isfinite(values)]):
        raise InputError("there are no localisations.")
    most = min((len(values) + 90) // 100, _MOST_STRAYS) + 1
    step = max(len(values) // 10_000, 1)
    sample = np.sort(values[::step])  # spares sorting millions of values for the few at each end
    low, high = np.sort(values[values <= sample[most - 1]])[:most], np.sort(values[values >= sample[-most]])[-most:]
    gap = max(_STRAY_GAP_NM, (high[0] - low[-1]) / 2)
    return float(low[np.diff(low, prepend=-np.inf) > gap][-1]), float(high[np.diff(high, append=np.inf) > gap][0])
