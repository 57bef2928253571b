"""Dividing a field into the membrane and the interior of each cell."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from engine.errors import InputError
from engine.running.parallel import over_cores
from engine.smlm.analysis.footprints import Footprints
from engine.smlm.analysis.masks import RegionMask
from engine.smlm.analysis.settings import INTERIOR, MEMBRANE, MERGED, WHOLE
from engine.smlm.field import Field
from engine.smlm.segmentation.recorded import doubtful_cells, footprint_cells, picked_cells

_MOST_CELLS = 10_000


@dataclass(frozen=True, eq=False)
class Region:
    """`cell` is 0 in a field without cells. `mask` is None where the points are too few to outline."""

    cell: int
    name: str
    mask: RegionMask | None = None


@dataclass(frozen=True, eq=False)
class Points:
    """Positions in the order of their regions, and how many each region has."""

    xy: np.ndarray
    sizes: np.ndarray

    @property
    def groups(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def split(self) -> list[np.ndarray]:
        return np.split(self.xy, np.cumsum(self.sizes)[:-1])

    def where(self, chosen: np.ndarray) -> "Points":
        return Points(self.xy.compress(chosen, axis=0), np.bincount(self.groups[chosen], minlength=len(self.sizes)))


@dataclass(frozen=True, eq=False)
class Division:
    """A field's regions with their points, each point's row and channel, and the columns that the regions came from.

    `cell_sizes` counts the rows of each of the table's cells, chosen or not, and under 0 those in none.
    """

    regions: list[Region]
    points: Points
    rows: np.ndarray
    channels: np.ndarray
    membrane_column: str | None
    cell_column: str | None
    cell_sizes: pd.Series

    @property
    def basis(self) -> str:
        membranes = (
            f"membranes from the column {self.membrane_column}" if self.membrane_column else "no membranes marked"
        )
        return f"{membranes}; " + (
            f"cells from the column {self.cell_column}" if self.cell_column else "no cells marked"
        )


def divide(field: Field, cells: Collection[int] | None = None, *, outlined: bool = True) -> Division:
    """Split the chosen cells by the columns `membrane` and `cell`, or failing those `gt_label` and `pred_label`.

    Without `cells`, those picked when the field was segmented are used, or else all but the doubtful. A table without
    cells is one cell. A footprint is one region, and so is every cell of a table without membrane labels.
    Unless `outlined`, the regions get no masks, which saves most of the time.
    """
    membrane_column = next((name for name in ("membrane", "gt_label") if name in field.table), None)
    cell_column = next((name for name in ("cell", "pred_label") if name in field.table), None)
    on_membrane = _numbers(field, membrane_column) == (_traced_number(field) if membrane_column == "gt_label" else 1)
    cell_of = np.maximum(_numbers(field, cell_column), 0)
    cell_sizes = pd.Series(cell_of.astype(np.int64, copy=False)).value_counts().sort_index()
    present = np.setdiff1d(cell_sizes.index, [0])
    chosen = _choose_cells(field, present, cells)
    divided = on_membrane.any() & ~np.isin(chosen, list(footprint_cells(field)))
    names = [(MEMBRANE, INTERIOR) if each else (WHOLE,) for each in divided]
    regions = [Region(int(cell), name) for cell, own in zip(chosen, names, strict=True) for name in own]

    place = np.searchsorted(chosen, cell_of).clip(max=len(chosen) - 1)
    labels = (np.arange(len(chosen)) + divided.cumsum() - divided)[place] + (divided[place] & ~on_membrane)
    labels = np.where(chosen[place] == cell_of, labels, len(regions)).astype(np.uint16)
    sizes = np.bincount(labels, minlength=len(regions))[: len(regions)]
    rows = np.argsort(labels, kind="stable")[: sizes.sum()]
    points = Points(field.xy.take(rows, axis=0), sizes)

    if outlined:
        masks = _estimated_masks(Footprints(field.xy, labels), points)
        regions = [replace(region, mask=mask) for region, mask in zip(regions, masks, strict=True)]
    columns = membrane_column if divided.any() else None, cell_column if chosen[0] else None
    return Division(regions, points, rows, field.channels[rows], *columns, cell_sizes)


def channel_indices(field: Field) -> dict[str, int]:
    """The channels that have rows, by name."""
    names = [f"{name} (channel)" if name == MERGED else name for name in field.channel_names]
    present = np.flatnonzero(np.bincount(field.channels)).tolist()
    return {names[index] if index < len(names) else str(index): index for index in present}


def _traced_number(field: Field) -> int:
    """The value of `gt_label` that stands for membrane: 1, unless the file gives another that name."""
    return next((number for number, name in field.label_map.items() if name.casefold() == MEMBRANE), 1)


def _numbers(field: Field, column: str | None) -> np.ndarray:
    """A column of labels as whole numbers, with 0 for a blank."""
    if column is None:
        return np.zeros(len(field), np.int8)
    labels = field.table[column]
    if isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "bi":
        return labels.to_numpy().view(np.int8) if labels.dtype.kind == "b" else labels.to_numpy()
    if not pd.api.types.is_numeric_dtype(labels):
        words = labels.astype("string").str.strip().str.lower().fillna("")
        labels = words.replace({"": "0", "false": "0", "no": "0", "true": "1", "yes": "1"})
    else:
        labels = labels.astype("Float64").fillna(0)
    numbers = pd.to_numeric(labels, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if not ((numbers == np.round(numbers)) & (np.abs(numbers) < 2**53)).all():
        raise InputError(f"the column {column} must hold whole numbers.")
    return numbers.astype(np.int64)


def _choose_cells(field: Field, present: np.ndarray, cells: Collection[int] | None) -> np.ndarray:
    if len(present) > _MOST_CELLS:
        raise InputError(f"{len(present):,} cells is over the limit of {_MOST_CELLS:,} in one field.")
    if cells is None:
        cells = picked_cells(field)
    if (
        cells is None
        and len(present)
        and not len(present := np.setdiff1d(present, list(doubtful_cells(field))).astype(int))
    ):
        raise InputError("all its cells are doubtful; pick some on the Segment page, or lower the least confidence.")
    if cells is None:
        return present if len(present) else np.zeros(1, np.int64)
    if not len(chosen := np.intersect1d(present, list(cells)).astype(np.int64)):
        raise InputError(
            "it has none of the chosen cells."
            if cells
            else "none of its picks lies in a cell any more; pick again on the Segment page."
        )
    return chosen


def _estimated_masks(footprints: Footprints, points: Points) -> list[RegionMask | None]:
    members = points.split()
    return over_cores(lambda label, _: footprints.estimate(label, members[label]), len(members), chunk=1)
