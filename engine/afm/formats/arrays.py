"""Bare arrays: NumPy's .npy and .npz, and MATLAB's .mat. NumPy's row 0 is taken as the lowest y."""

import functools
import io
import math
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from engine import limits
from engine.afm.formats.calibration import infer_frame_axis
from engine.afm.formats.own_record import with_record
from engine.afm.formats.recording import (
    Recording,
    choose_channel,
    packed_frames,
    pixel_size,
    refuse_force_data,
    require_bytes,
)
from engine.errors import InputError
from engine.storing.files import from_record

PICKLE_REFUSAL = (
    "it is a pickle, which can run code and is never opened; in the Python that made it, save the images with "
    "numpy.savez('stack.npz', heights=heights_in_nm, pixel_nm=pixel_in_nm)."
)
_LEAST_SIDE = 4  # narrower arrays are tables of numbers, not images
_RECORD_BYTES = limits.Limit(2**27, "bytes of settings in one stack")  # NumPy takes four for a character
_LONGEST_HEADER = 2**14  # NumPy reads whatever length is declared, and only then finds it too long
_ROW_0_IS_LOWEST = {"first_row": "bottom"}
Shape = tuple[int, ...]


def open_npy(path: Path, frame_axis: str | None) -> Recording:
    with path.open("rb") as file:
        shape, is_fortran, dtype, offset = _npy_header(file)
    _require_real(dtype)
    require_bytes(path, offset + math.prod(shape) * dtype.itemsize)
    recording = from_array(shape, lambda: np.load(path, mmap_mode="r"), frame_axis)
    if not is_fortran and recording.shape == shape and "last" not in (frame_axis, *recording.assumed.values()):
        recording = replace(recording, read=packed_frames(path, offset, dtype, shape))  # needs no address space
    return replace(recording, assumed={**recording.assumed, **_ROW_0_IS_LOWEST})


def open_npz(path: Path, channel: str | None, frame_axis: str | None) -> Recording:
    headers = _npz_headers(path)

    def load(name: str) -> np.ndarray:
        with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as file:
            return np.lib.format.read_array(file, allow_pickle=False)

    shapes = {name: shape for name, (shape, dtype) in headers.items() if dtype.kind in "iuf"}
    if not any(map(is_images, shapes.values())) and any(dtype.hasobject for _, dtype in headers.values()):
        raise InputError(PICKLE_REFUSAL)
    is_own = {"heights", "pixel_nm"} <= shapes.keys() and (channel or "heights") == "heights"
    recording = from_variables(
        shapes, load, "heights" if is_own else channel, frame_axis or ("first" if is_own else None)
    )
    shape, dtype = headers.get("record", ((1,), np.dtype(float)))
    if is_own and shape == () and dtype.kind == "U":
        _RECORD_BYTES.check(dtype.itemsize)
        return with_record(replace(recording, unit="nm"), from_record(str(load("record"))))
    return replace(recording, assumed={**recording.assumed, **_ROW_0_IS_LOWEST})


def _npz_headers(path: Path) -> dict[str, tuple[Shape, np.dtype]]:
    headers = {}
    with zipfile.ZipFile(path) as archive:
        if "header.properties" in archive.namelist():
            refuse_force_data("JPK force curves", "for QI data, open the .jpk-qi-image that was saved with it")
        for entry in archive.infolist():
            if not (name := entry.filename).endswith(".npy"):
                continue
            # zipfile unpacks the other methods with no bound on what a read gives.
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise InputError("it is compressed in a way that NumPy does not write; save it with numpy.savez.")
            with archive.open(entry) as file:
                shape, _, dtype, _ = _npy_header(file)
            if not dtype.hasobject and math.prod(shape) * dtype.itemsize > entry.file_size:
                raise InputError(f"it is cut short or damaged: {name} is too small for an array of shape {shape}.")
            headers[name.removesuffix(".npy")] = shape, dtype
    return headers


def from_variables(
    shapes: Mapping[str, Shape], load: Callable[[str], Any], channel: str | None, frame_axis: str | None
) -> Recording:
    """The images among a file's named arrays. `heights` beside `pixel_nm` is in nm, and `times_s` is used."""
    names = [name for name, shape in shapes.items() if is_images(shape) or name == "heights"]
    if not names:
        raise InputError("it holds no images; each must be a variable of its own, not part of a struct or cell.")
    stacks = [name for name in names if len(shapes[name]) > 2]
    name = stacks[0] if channel is None and len(stacks) == 1 else names[choose_channel(names, channel)]
    limits.STACK_PIXELS.check(math.prod(shapes[name]))
    recording = from_array(shapes[name], lambda: load(name), frame_axis)

    def beside(variable: str, *sizes: int) -> np.ndarray | None:
        is_there = variable in shapes and math.prod(shapes[variable]) in sizes
        return np.asarray(load(variable), float).ravel() if is_there else None

    pixel = beside("pixel_nm", 1, 2)
    return replace(
        recording,
        pixel_nm=None if pixel is None else pixel_size(pixel[0], pixel[-1], (1, 1), "nm"),
        is_meant_as_nm=name == "heights" and pixel is not None,
        channel=name,
        channels=tuple(names),
        times_s=beside("times_s", recording.shape[0]),
    )


def from_array(shape: Shape, load: Callable[[], Any], frame_axis: str | None) -> Recording:
    """The frames of an array of this shape, which `load` gives when they are wanted."""
    sides = tuple(side for side in shape if side != 1) if len(shape) > 3 else shape
    if len(sides) not in (2, 3):
        raise InputError(f"it holds an array of shape {shape}, not an image or a stack of images.")
    axis = "first" if len(sides) == 2 else frame_axis or infer_frame_axis(sides)
    assumed = {"frame_axis": axis} if len(sides) == 3 and frame_axis is None and 1 not in sides else {}
    sides = (1, *sides) if len(sides) == 2 else sides

    shape = sides if axis == "first" else (sides[2], *sides[:2])
    loaded = functools.cache(load)

    def read(start: int, stop: int) -> np.ndarray:
        array = loaded()
        if stop == shape[0]:  # or a series of files would end up in memory whole
            loaded.cache_clear()
        _require_real(array.dtype)
        array = array if array.shape == sides else array.reshape(sides)
        return array[start:stop] if axis == "first" else np.moveaxis(array[:, :, start:stop], 2, 0)

    return Recording(shape, read, assumed=assumed)


def is_images(shape: Shape) -> bool:
    return sum(side >= _LEAST_SIDE for side in shape) >= 2


def _npy_header(file: IO[bytes]) -> tuple[Shape, bool, np.dtype, int]:
    """The shape, whether the order is Fortran's, the type, and where the values start."""
    start = io.BytesIO(file.read(_LONGEST_HEADER))
    major, _ = np.lib.format.read_magic(start)
    read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
    shape, is_fortran, dtype = read(start)
    return shape, is_fortran, dtype, start.tell()


def _require_real(dtype: np.dtype) -> None:
    if dtype.hasobject:
        raise InputError(PICKLE_REFUSAL)
    if dtype.kind not in "iuf":
        raise InputError(f"it holds {dtype.name} values, not heights.")
