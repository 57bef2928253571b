"""What a user can do to a field's labels. Every position and width is in nm, so no edit depends on a picture."""

import base64
import math
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any, Literal

import numpy as np

from engine.errors import InputError, require_positive
from engine.smlm.rendering import Raster

MEMBRANE = "membrane"
BACKGROUND = "background"  # painting it erases

_FARTHEST_NM = 1e12


@dataclass(frozen=True, eq=False)
class _Named:
    """`id` is given when the edit joins a tracing, so that exactly this one can be undone."""

    id: str = field(default="", kw_only=True, compare=False, repr=False)


@dataclass(frozen=True, eq=False)
class Brush(_Named):
    """Labels everything within half of `width_nm` of the line through `points`, of shape (point, 2)."""

    points: np.ndarray
    width_nm: float
    label: str = MEMBRANE

    def __post_init__(self) -> None:
        require_positive(width_nm=self.width_nm)
        _as_points([(self.width_nm, 0)], 1)
        object.__setattr__(self, "points", _as_points(self.points, 1))


@dataclass(frozen=True, eq=False)
class Polygon(_Named):
    """Labels everything inside the outline through `points`; where the outline crosses itself, by the even-odd rule."""

    points: np.ndarray
    label: str = MEMBRANE

    def __post_init__(self) -> None:
        object.__setattr__(self, "points", _as_points(self.points, 3))


@dataclass(frozen=True)
class Seed(_Named):
    """A point inside one cell, or in the space between cells. It labels nothing."""

    kind: Literal["cell", "background"]
    x: float
    y: float

    def __post_init__(self) -> None:
        if self.kind not in ("cell", BACKGROUND):
            raise InputError(f"a seed marks a cell or background, not {self.kind!r}.")
        _as_points([(self.x, self.y)], 1)


@dataclass(frozen=True)
class Mask(_Named):
    """Puts a label exactly where an image is true, and takes it from everywhere else. Make one with `Mask.of`."""

    raster: Raster
    packed: str
    label: str = MEMBRANE

    @classmethod
    def of(cls, raster: Raster, image: np.ndarray, label: str = MEMBRANE) -> "Mask":
        if image.shape != raster.shape:
            raise ValueError(f"image must have the raster's shape {raster.shape}, got {image.shape}")
        return cls(raster, base64.b64encode(zlib.compress(np.packbits(image.astype(bool)).tobytes())).decode(), label)

    @cached_property
    def image(self) -> np.ndarray:
        pixels = math.prod(self.raster.shape)
        bits = zlib.decompressobj().decompress(base64.b64decode(self.packed), pixels // 8 + 1)
        return np.unpackbits(np.frombuffer(bits, np.uint8))[:pixels].reshape(self.raster.shape).astype(bool)


@dataclass(frozen=True)
class Clear(_Named):
    """Removes every label, those that came with the file included, and every seed."""


Edit = Brush | Polygon | Seed | Mask | Clear

_TYPES: dict[str, type[Edit]] = {"brush": Brush, "polygon": Polygon, "seed": Seed, "mask": Mask, "clear": Clear}


def edit_record(edit: Edit) -> dict[str, Any]:
    """An edit as values that `files.to_record` can store."""
    return {"type": type(edit).__name__.lower(), **asdict(edit)}


def edit_from(record: Mapping[str, Any]) -> Edit:
    """The inverse of `edit_record`."""
    try:
        kind = _TYPES[record["type"]]
        values = {each.name: {"id": "", **record}[each.name] for each in fields(kind)}
        if kind is Mask:
            values["raster"] = Raster(**values["raster"])
        if not isinstance(values.get("label", ""), str):
            raise TypeError("label")
        return kind(**values)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"a stroke is damaged ({error}).") from error


def _as_points(points: Any, fewest: int) -> np.ndarray:
    array = np.array(points, np.float64)
    if array.ndim != 2 or array.shape[1] != 2 or len(array) < fewest or not (np.abs(array) < _FARTHEST_NM).all():
        raise InputError(f"this shape needs at least {fewest} finite (x, y) points.")
    return array
