"""What a format's reader hands back, and the steps that readers share."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from engine import limits
from engine.afm.recorded import Recorded
from engine.errors import InputError, MissingSettingError

_NM_PER = {
    **dict.fromkeys(("m", "meter", "metre"), 1e9),
    "mm": 1e6,
    **dict.fromkeys(("um", "μm", "~m", "\\u00b5m", "micron", "microns"), 1e3),
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1.0),
    **dict.fromkeys(("å", "\\u00c5", "\\u212b", "angstrom"), 0.1),
    "pm": 1e-3,
}
PIXEL_RANGE_NM = (1e-6, 1e9)  # far past any microscope either way, and safe to compute with
_HEIGHT_WORDS = ("height", "topo", "zsensor", "z-axis")


@dataclass(frozen=True)
class Recording:
    """One channel of one file, as far as the file describes it. No frame is read until `read` is called.

    Attributes
    ----------
    shape : (frames, rows, columns)
    read : callable
        `read(start, stop)` gives those frames in `unit`, with row 0 at the lowest y unless `assumed` has `first_row`.
    pixel_nm : (y, x) or None
    unit : str or None
        As the file spells it. It need not be a length: a phase channel is in degrees.
    assumed : mapping
        Options that the file does not state and that were worked out, with their values.
    is_meant_as_nm : bool
        The unit is not stated, but is nm by the convention that the file follows.
    notes, table
        As a Movie's.
    recorded
        The history that the file carries, if it has one.
    """

    shape: tuple[int, ...]
    read: Callable[[int, int], np.ndarray]
    pixel_nm: tuple[float, float] | None = None
    unit: str | None = None
    channel: str = ""
    channels: tuple[str, ...] = ()
    times_s: np.ndarray | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    assumed: Mapping[str, str] = field(default_factory=dict)
    is_meant_as_nm: bool = False
    notes: tuple[str, ...] = ()
    table: Mapping[str, np.ndarray] = field(default_factory=dict)
    recorded: Recorded = None

    def __post_init__(self) -> None:
        check_shape(self.shape)


def check_shape(shape: Sequence[int]) -> None:
    """Refuse a (frames, rows, columns) that is impossible or over the limits."""
    if min(shape) < 1:
        raise InputError(f"it holds no images (its size is given as {' x '.join(map(str, shape))}).")
    limits.FRAMES.check(shape[0])
    limits.FRAME_PIXELS.check(int(shape[1]) * int(shape[2]))


def nm_per(unit: str | None) -> float | None:
    """Nanometres in one `unit`; None if it is not a length. A plain A may be amperes."""
    return _NM_PER.get((unit or "").strip().casefold())


def pixel_size(size_y: float, size_x: float, shape: Sequence[int], unit: str | None) -> tuple[float, float] | None:
    """The (y, x) pixel in nm of a scan of this size, or None if the size is not a usable length."""
    scale = nm_per("å" if unit == "A" else unit)  # no scan is measured in amperes
    pixel, (least, most) = np.array([size_y, size_x], float) * (scale or math.nan) / shape[-2:], PIXEL_RANGE_NM
    return (float(pixel[0]), float(pixel[1])) if ((pixel > least) & (pixel < most)).all() else None


def numbered(names: Sequence[str]) -> tuple[str, ...]:
    """Channel names made distinct, by numbering repeats."""
    first = {name: at for at, name in reversed(list(enumerate(names)))}
    return tuple(name if first[name] == at else f"{name} {at + 1}" for at, name in enumerate(names))


def choose_channel(names: Sequence[str], wanted: str | None) -> int:
    """The index of the channel that `wanted` names or starts; by default the first height channel."""
    if not names:
        raise InputError("it holds no images.")
    folded = [name.casefold() for name in names]
    if wanted is not None:
        start = wanted.strip().casefold()
        found = sorted((name != start, at) for at, name in enumerate(folded) if name.startswith(start))
        if not found:
            raise MissingSettingError(f"it has no channel called {wanted}.", "channel", tuple(names))
        return found[0][1]
    # A name that starts with "height" goes before one that only holds the word, and a trace before its retrace.
    heights = sorted(
        (not name.startswith("height"), "retrace" in name, at)
        for at, name in enumerate(folded)
        if any(word in name for word in _HEIGHT_WORDS)
    )
    if not heights and len(names) > 1:
        raise MissingSettingError("it does not say which channel holds the heights.", "channel", tuple(names))
    return heights[0][2] if heights else 0


def refuse_force_data(what: str, advice: str = "") -> NoReturn:
    """Say what a file of force curves is, so that it does not pass for a damaged image."""
    raise InputError(f"it holds {what}, not an image{advice and '; '}{advice}.")


def require_bytes(path: Path, needed: int) -> None:
    """Refuse a file that is shorter than its header claims."""
    if needed > (size := path.stat().st_size):
        raise InputError(f"it is cut short or damaged: its header describes {needed:,} bytes, and it has {size:,}.")


def packed_frames(
    path: Path, offset: int, dtype: DTypeLike, shape: Sequence[int], *, gap: int = 0
) -> Callable[[int, int], np.ndarray]:
    """A reader of uncompressed frames that follow one another from `offset`, each after `gap` bytes of header."""
    check_shape(shape)
    stride = gap + np.dtype(dtype).itemsize * shape[1] * shape[2]
    if min(offset, gap) < 0:
        raise InputError("its header is damaged: it puts the images before the start of the file.")
    require_bytes(path, offset + shape[0] * stride)

    def read(start: int, stop: int) -> np.ndarray:
        stored = np.fromfile(path, np.uint8, (stop - start) * stride, offset=offset + start * stride)
        return stored.reshape(stop - start, stride)[:, gap:].view(dtype).reshape(-1, *shape[1:])

    return read
