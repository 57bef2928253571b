"""Opening a file, or a series of files, as a calibrated movie."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from engine import limits
from engine.afm.formats.calibration import FIRST_ROWS, FRAME_AXES, height_scale, require_choice
from engine.afm.formats.gaps import gap_notes, mend
from engine.afm.formats.movie import LEFT_OUT_OF_MAPS, Movie, runs
from engine.afm.formats.recording import PIXEL_RANGE_NM, Recording
from engine.afm.formats.series import Paths, open_series
from engine.afm.recorded import after
from engine.afm.stack import Stack
from engine.errors import InputError, MissingSettingError, naming, require_positive
from engine.history import READ, History
from engine.storing.records import as_plain

_MOST_OBLONG = 64


def read_stack(path: Paths, **options: Any) -> Stack:
    """Read AFM images into memory, as they were measured. The options are those of `open_movie`."""
    stack = open_movie(path, **options).read()
    return stack.with_history(stack.history)  # now, as the files may change or go while the stack is in use


def open_movie(
    path: Paths,
    *,
    pixel_nm: float | None = None,
    pixel_y_nm: float | None = None,
    height_unit: str | None = None,
    frame_axis: str | None = None,
    first_row: str | None = None,
    channel: str | None = None,
) -> Movie:
    """Open AFM images without reading them yet.

    Parameters
    ----------
    path : a file, or a folder or list of files that make one movie in the order of their names
    pixel_nm, pixel_y_nm : float, optional
        The width of a pixel and, if different, its height. They replace what the file says.
    height_unit : {"nm", "um", "m", "angstrom", "pm"}, optional
        For a file that states no unit of length.
    frame_axis : {"first", "last"}, optional
        For a bare array.
    first_row : {"top", "bottom"}, optional
        Where the first row of a bare array or text matrix lies. The wrong one gives a mirror image.
    channel : str, optional
        A channel or variable, by its name or the start of it. The default is the height.

    Raises
    ------
    MissingSettingError
        If the file leaves one of these open and its contents allow more than one answer.
    """
    source, recording = _open(path, channel, frame_axis, first_row)
    with naming(source):
        pixel = _pixel(recording, pixel_nm, pixel_y_nm)
        if pixel is None:
            raise MissingSettingError("it does not state its pixel size.", "pixel_nm")
        shape, side_nm = _squared(recording.shape, pixel)
        scale, recording = height_scale(recording, _sampler(recording), pixel, height_unit)
    calibration = {"pixel_nm": pixel_nm, "pixel_y_nm": pixel_y_nm, "height_unit": height_unit}
    layout = {"frame_axis": frame_axis, "first_row": first_row, "channel": channel}
    given = {name: value for name, value in (calibration | layout).items() if value is not None}
    found = {"shape": shape, "pixel_nm": side_nm, "assumed": recording.assumed}
    found["channel"] = recording.channel if len(recording.channels) > 1 else ""
    return Movie(
        shape,
        side_nm,
        lambda start, stop: _in_nm(recording.read(start, stop), scale),
        recording.times_s,
        source,
        recording.settings,
        recording.channel,
        recording.channels,
        recording.assumed,
        partial(open_movie, path, **calibration, **layout),  # type: ignore[arg-type]
        recording.notes,
        recording.table,
        after(recording.recorded, partial(_as_read, given, found)),
    )


def _as_read(options: Mapping[str, Any], found: Mapping[str, Any], history: History) -> History:
    """A history that the files carry goes on unchanged, unless the options say something else than the files."""
    if history.step == READ and not history.outcome and not history.settings:
        return replace(history, settings=as_plain(options)).with_outcome(**found)
    return history.then(READ, options, **found) if options else history


def describe_stack(path: Paths, **options: Any) -> dict[str, Any]:
    """What a file holds, in plain values; what it does not state is None. The options are those of `open_movie`."""
    source, recording = _open(path, options.get("channel"), options.get("frame_axis"), options.get("first_row"))
    with naming(source):
        pixel = _pixel(recording, options.get("pixel_nm"), options.get("pixel_y_nm"))
        shape, side_nm = _squared(recording.shape, pixel) if pixel else (recording.shape, None)
        try:
            scale, recording = height_scale(recording, _sampler(recording), pixel, options.get("height_unit"))
        except MissingSettingError:
            scale = None
        span, notes = _survey(recording, scale or 1.0)
    times, table = recording.times_s, recording.table
    optional = {
        "stored_range": None if scale else span,
        "stored_unit": None if scale else recording.unit,
        "frame_time_s": float(np.median(np.diff(times))) if times is not None and len(times) > 1 else None,
        "particles": len(np.unique(table.get("particles", ()))),
        "frames_left_out": int(np.count_nonzero(table.get("left_out", ()))),
        "channel": recording.channel if len(recording.channels) > 1 else None,
        "channels": list(recording.channels) if len(recording.channels) > 1 else None,
        "assumed": dict(recording.assumed),
        "settings": dict(recording.settings),
        "notes": list(dict.fromkeys(recording.notes + notes)),
    }
    stated = {"shape": list(shape), "pixel_nm": side_nm, "height_nm": span if scale else None}
    return {"kind": "stack", **stated, **{name: value for name, value in optional.items() if value}}


def _survey(recording: Recording, scale: float) -> tuple[list[float], tuple[str, ...]]:
    """The lowest and highest value, and notes on those that are missing."""
    low, high, mended_pixels = np.inf, -np.inf, 0
    incomplete: list[int] = []
    for start, stop in runs(recording.shape, 0, recording.shape[0]):
        values = _in_nm(recording.read(start, stop), scale)
        mended = mend(values)
        mended_pixels += mended.pixels
        if mended.missing is not None:
            incomplete += (start + np.flatnonzero(mended.missing.any(axis=(1, 2)))).tolist()
        values = values[np.isfinite(values)]
        low, high = min(low, float(values.min(initial=np.inf))), max(high, float(values.max(initial=-np.inf)))
    if low > high:
        raise InputError("it holds no finite values.")
    return [low, high], gap_notes(mended_pixels, incomplete, LEFT_OUT_OF_MAPS)


def _open(path: Paths, channel: str | None, frame_axis: str | None, first_row: str | None) -> tuple[str, Recording]:
    require_choice("frame_axis", frame_axis, FRAME_AXES)
    require_choice("first_row", first_row, FIRST_ROWS)
    return open_series(path, channel, frame_axis, first_row)


def _sampler(recording: Recording) -> Callable[[], np.ndarray]:
    return partial(recording.read, *next(runs(recording.shape, 0, recording.shape[0])))


def _pixel(recording: Recording, x_nm: float | None, y_nm: float | None) -> tuple[float, float] | None:
    stated = recording.pixel_nm
    if x_nm is None:
        if stated is None:
            return None
        x_nm = stated[1]
    if y_nm is None:
        y_nm = x_nm * (stated[0] / stated[1]) if stated else x_nm
    require_positive(pixel_nm=x_nm, pixel_y_nm=y_nm)
    least, most = PIXEL_RANGE_NM
    for side in (x_nm, y_nm):
        if not least < side < most:
            raise InputError(f"a pixel must be between {least:g} and {most:g} nm, got {side:g}.")
    return y_nm, x_nm


def _squared(shape: Sequence[int], pixel: tuple[float, float]) -> tuple[tuple[int, ...], float]:
    """The shape and pixel once the coarser axis is resampled to match the finer."""
    if max(pixel) > _MOST_OBLONG * min(pixel):
        raise InputError(f"its pixels of {pixel[1]:.3g} x {pixel[0]:.3g} nm are too far from square to be an image.")
    rows, columns = (side * step / min(pixel) for side, step in zip(shape[1:], pixel, strict=True))
    limits.FRAME_PIXELS.check(rows * columns)
    squared = (shape[0], round(rows), round(columns))
    return squared, pixel[1] if squared[2] == shape[2] else pixel[0]


def _in_nm(values: np.ndarray, scale: float) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.require(values if scale == 1 else values * np.float64(scale), np.float32, ["C", "W", "E"])
