"""Bare arrays: NumPy's .npy and .npz, and MATLAB's .mat. Row 0 is taken as the lowest y."""

import functools
import math
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from engine import limits
from engine.afm.formats.calibration import infer_frame_axis
from engine.afm.formats.recording import Recording, choose_channel, packed_frames, pixel_size, require_bytes
from engine.errors import InputError
from engine.storing.files import from_record

PICKLE_REFUSAL = (
    "it is a pickle, which can run code and is never opened; in the Python that made it, save the images with "
    "numpy.savez('stack.npz', heights=heights_in_nm, pixel_nm=pixel_in_nm)."
)
_LEAST_SIDE = 4  # narrower arrays are tables of numbers, not images
_LONGEST_RECORD = 2**28
Shape = tuple[int, ...]


def open_npy(path: Path, frame_axis: str | None) -> Recording:
    with path.open("rb") as file:
        shape, is_fortran, dtype = _npy_header(file)
        offset = file.tell()
    _require_real(dtype)
    require_bytes(path, offset + math.prod(shape) * dtype.itemsize)
    recording = from_array(shape, lambda: np.load(path, mmap_mode="r"), frame_axis)
    if not is_fortran and recording.shape == shape and "last" not in (frame_axis, *recording.assumed.values()):
        return replace(recording, read=packed_frames(path, offset, dtype, shape))  # needs no address space
    return recording


def open_npz(path: Path, channel: str | None, frame_axis: str | None) -> Recording:
    headers = {}
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.endswith(".npy"):
                with archive.open(name) as file:
                    shape, _, dtype = headers[name.removesuffix(".npy")] = _npy_header(file)
                if not dtype.hasobject and math.prod(shape) * dtype.itemsize > archive.getinfo(name).file_size:
                    raise InputError(f"it is cut short or damaged: {name} is too small for an array of shape {shape}.")

    def load(name: str) -> np.ndarray:
        with np.load(path, allow_pickle=False) as arrays:
            return arrays[name]

    shapes = {name: shape for name, (shape, _, dtype) in headers.items() if dtype.kind in "iuf"}
    if not any(map(is_images, shapes.values())) and any(dtype.hasobject for _, _, dtype in headers.values()):
        raise InputError(PICKLE_REFUSAL)
    is_own = {"heights", "pixel_nm"} <= shapes.keys() and (channel or "heights") == "heights"
    recording = from_variables(
        shapes, load, "heights" if is_own else channel, frame_axis or ("first" if is_own else None)
    )
    shape, _, dtype = headers.get("record", ((1,), False, np.dtype(float)))
    if is_own and shape == () and dtype.kind == "U" and dtype.itemsize <= _LONGEST_RECORD:
        return replace(recording, unit="nm", settings=from_record(str(load("record")))["settings"])
    return recording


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
    recording = from_array(shapes[name], functools.cache(lambda: load(name)), frame_axis)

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

    def read(start: int, stop: int) -> np.ndarray:
        array = load()
        _require_real(array.dtype)
        array = array if array.shape == sides else array.reshape(sides)
        return array[start:stop] if axis == "first" else np.moveaxis(array[:, :, start:stop], 2, 0)

    return Recording(sides if axis == "first" else (sides[2], *sides[:2]), read, assumed=assumed)


def is_images(shape: Shape) -> bool:
    return sum(side >= _LEAST_SIDE for side in shape) >= 2


def _npy_header(file: IO[bytes]) -> tuple[Shape, bool, np.dtype]:
    major, _ = np.lib.format.read_magic(file)
    return np.lib.format.read_array_header_1_0(file) if major == 1 else np.lib.format.read_array_header_2_0(file)


def _require_real(dtype: np.dtype) -> None:
    if dtype.hasobject:
        raise InputError(PICKLE_REFUSAL)
    if dtype.kind not in "iuf":
        raise InputError(f"it holds {dtype.name} values, not heights.")
