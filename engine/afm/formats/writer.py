"""Saving a Stack, with its history and the settings and the version that made it."""

import warnings
from collections.abc import Mapping
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import tifffile

from engine.afm.formats.movie import Movie, runs
from engine.afm.formats.own_record import table_record
from engine.afm.stack import Stack
from engine.errors import InputError
from engine.storing.files import Target, to_record, writing

WRITTEN_SUFFIXES = (".tif", ".tiff", ".npz")


def write_stack(stack: Stack | Movie, target: Target) -> None:
    """Write a calibrated float32 ImageJ TIFF in nm or, if the name ends in .npz, NumPy arrays.

    A movie goes into a TIFF piece by piece, so it need not fit in memory. What was not measured is saved as NaN.
    """
    suffix = check_output_name(Path(target)) if isinstance(target, str | Path) else ".tif"
    with writing(target) as file:
        if suffix == ".npz":
            _write_npz(stack if isinstance(stack, Stack) else stack.read(), file)
        else:
            _write_tiff(Movie.of(stack), file)


def check_output_name(path: Path) -> str:
    """Refuse a name that promises a format which is not written; return its suffix."""
    if path.suffix.lower() not in WRITTEN_SUFFIXES:
        raise InputError(f"{path.name}: a stack is saved as .tif or .npz; end the name with one of them.")
    return path.suffix.lower()


def _write_tiff(stack: Movie, file: IO[bytes]) -> None:
    record = {"pixel_nm": stack.pixel_nm, "times_s": stack.times_s, **_record(stack, stack.table)}
    metadata: dict[str, Any] = {"axes": "TZCYXS", "unit": "nm", "vunit": "nm", "Info": to_record(record)}
    pieces = (stack.on_square_pixels(stack.read_heights(*run)) for run in runs(stack.shape, 0, len(stack)))
    first = next(pieces)
    metadata |= {"min": float(np.fmin.reduce(first, None)), "max": float(np.fmax.reduce(first, None))}  # for display
    if stack.times_s is not None and len(stack) > 1 and (interval := np.median(np.diff(stack.times_s))) > 0:
        metadata["finterval"] = float(interval)
    per_nm = Fraction(1 / stack.pixel_nm).limit_denominator(int(2**31 * min(stack.pixel_nm, 1)) or 1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*truncating ImageJ file")  # past 4 GB, as ImageJ itself does
        tifffile.imwrite(
            file,
            # Fiji draws the first row on top. Bytes are written far sooner than small arrays.
            (frame.tobytes() for piece in chain([first], pieces) for frame in piece[:, ::-1].astype(np.float32)),
            shape=(len(stack), 1, 1, *stack.shape[1:], 1),
            dtype=np.float32,
            imagej=True,
            resolution=(per_nm.as_integer_ratio(),) * 2,
            metadata=metadata,
        )


def _write_npz(stack: Stack, file: IO[bytes]) -> None:
    arrays: dict[str, Any] = {"heights": stack.measured_heights(), "pixel_nm": stack.pixel_nm}
    if stack.times_s is not None:
        arrays["times_s"] = stack.times_s
    np.savez(file, **arrays, record=to_record(_record(stack, stack.frame_table)))


def _record(stack: Stack | Movie, table: Mapping[str, np.ndarray]) -> dict[str, Any]:
    about = {"source": stack.source, "history": stack.history, "settings": stack.settings, "notes": stack.notes}
    return about | table_record(table)
