"""JPK movies (.h5-jpk)."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from engine.afm.formats.jpk import channel_name
from engine.afm.formats.recording import Recording, check_shape, choose_channel, numbered, pixel_size
from engine.errors import InputError
from engine.storing.hdf5 import check_dataset, members

_REFLECTED = "position-pattern.grid.reflect"


def open_jpk_movie(path: Path, channel: str | None) -> Recording:
    with h5py.File(path, "r") as file:
        if (measurement := members(file).get("Measurement_000")) is None:
            raise InputError("it is an HDF5 file, but not a JPK movie.")
        groups = [group for name, group in members(measurement).items() if name.startswith("Channel_")]
        names = numbered([channel_name(_text(g, "channel.name"), _text(g, "retrace") == "true") for g in groups])
        index = choose_channel(names, channel)
        group = groups[index]
        stored_name = _text(group, "channel.name").casefold()
        dataset = {name.casefold(): member for name, member in members(group).items()}[stored_name]
        rows, columns, height, width = (
            _number(measurement, f"position-pattern.grid.{side}length") for side in ("j", "i", "v", "u")
        )
        shape = (dataset.shape[1], int(rows), int(columns))
        if dataset.shape[0] != shape[1] * shape[2]:
            raise InputError(f"its header is damaged: {dataset.shape[0]} pixels do not make {rows:g} x {columns:g}.")
        check_shape(shape)
        _check_numbers(dataset)
        step = -1 if _REFLECTED in measurement.attrs and _text(measurement, _REFLECTED).casefold() == "true" else 1
        multiplier, offset = (_number(group, f"net-encoder.scaling.{name}") for name in ("multiplier", "offset"))
        dataset_name, unit = dataset.name, _text(group, "net-encoder.scaling.unit.unit")
        times_s = _start_times(measurement, shape[0])

    def read(start: int, stop: int) -> np.ndarray:
        with h5py.File(path, "r") as file:
            return file[dataset_name][:, start:stop].T.reshape(-1, *shape[1:])[:, ::step] * multiplier + offset

    return Recording(shape, read, pixel_size(height, width, shape, "m"), unit, names[index], names, times_s)


def _start_times(measurement: h5py.Group, frames: int) -> np.ndarray | None:
    about = members(measurement).get("meta-data")
    times = members(about).get("start-times") if about else None
    if times is None or times.size != frames:
        return None
    _check_numbers(times)
    milliseconds = times[()].ravel()
    return (milliseconds - milliseconds[0]) / 1000


def _check_numbers(dataset: h5py.Dataset) -> None:
    if dataset.dtype.kind not in "iuf":
        raise InputError(f"it is damaged: {dataset.name} does not hold numbers.")
    check_dataset(dataset)


def _attribute(node: h5py.Group, name: str) -> Any:
    return np.asarray(node.attrs[name]).item()


def _number(node: h5py.Group, name: str) -> float:
    return float(_attribute(node, name))


def _text(node: h5py.Group, name: str) -> str:
    value = _attribute(node, name)
    return value.decode() if isinstance(value, bytes) else str(value)
