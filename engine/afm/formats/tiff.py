"""TIFF stacks, with ImageJ's calibration and Nanoloupe's own record where there is one."""

import logging
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from engine import limits
from engine.afm.formats.arrays import from_array
from engine.afm.formats.own_record import with_record
from engine.afm.formats.recording import Recording, choose_channel, nm_per, packed_frames, pixel_size, require_bytes
from engine.afm.recorded import EDITED, after
from engine.errors import InputError
from engine.history import History
from engine.storing.files import from_record
from engine.storing.fingerprint import file_digest

# tifffile logs the damage that it works around; what matters of it is raised here as one sentence.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

OWN_IMAGEJ_VERSION = "1.11a"  # what tifffile claims to be; Fiji writes its real version when it saves a stack again
MOST_CHANNELS = 64
_MOST_UNNAMED_CHANNELS = 4
# These unpack into the room that the page's size gives them. A picture codec takes whatever its own header says.
_COMPRESSIONS = {"NONE", "LZW", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS", "LZMA", "ZSTD"}


def open_tiff(path: Path, channel: str | None, frame_axis: str | None) -> Recording:
    with tifffile.TiffFile(path) as tiff:
        first = tiff.pages.first
        imagej, ome = tiff.imagej_metadata or {}, _ome_pixels(tiff)
        pixel_nm = _imagej_pixel(first, imagej) or _ome_pixel(ome)
        if tiff.is_shaped and (frame_axis == "last" or (first.ndim == 3 and np.dtype(first.dtype).kind == "f")):
            return _saved_array(tiff, path, frame_axis)
        check_page(first, path)
        images, read_images = _images(tiff, path, int(imagej.get("images", 0)))
        channels, assumed = int(imagej.get("channels", ome.get("SizeC", 1))), {}
        # Unless told otherwise, tifffile labels the frames of a stack as channels.
        if channels == images > 1 and channel is None:
            if frame_axis is None and channels > _MOST_UNNAMED_CHANNELS and "Labels" not in imagej:
                assumed["frame_axis"] = frame_axis = "first"
            channels = 1 if frame_axis else channels
        if channels > MOST_CHANNELS or (channels > 1 and _ome_planes_vary_by(ome) != "C"):
            raise InputError("its channels cannot be told apart; save the height channel by itself.")
        names = tuple(str(number + 1) for number in range(channels))
        index = choose_channel(names, channel)
        shape = (images // len(names), *first.shape)
    record = _own_record(imagej)
    # Fiji keeps the record when it rescales or shortens a stack, so the record only adds digits to what agrees.
    if pixel_nm and np.allclose(pixel_nm, record.get("pixel_nm", 0), rtol=1e-5, atol=0):
        pixel_nm = (record["pixel_nm"], record["pixel_nm"])
    is_linear = imagej.get("cf") == 0  # ImageJ's straight line from grey levels to values
    offset, slope = (float(imagej["c0"]), float(imagej["c1"])) if is_linear else (0.0, 1.0)
    if is_linear and first.dtype == np.int16:
        offset += slope * 32768  # ImageJ holds signed pixels as unsigned ones

    def read(start: int, stop: int) -> np.ndarray:
        stored = read_images(start * len(names), stop * len(names))[index :: len(names), ::-1]  # first row on top
        return stored * slope + offset if is_linear else stored

    is_float = np.dtype(first.dtype).kind == "f"
    stated = imagej.get("vunit") if is_linear or is_float else None
    unit = "nm" if record and is_float else None if stated in (None, "Gray Value") else str(stated)
    times_s = _times(record, imagej, shape[0])
    stored = Recording(shape, read, pixel_nm, unit, names[index], names, times_s, assumed=assumed)
    recording = with_record(stored, record)
    if imagej.get("ImageJ") == OWN_IMAGEJ_VERSION:
        return recording
    return replace(recording, recorded=after(recording.recorded, partial(_edited, path)))


def _edited(path: Path, history: History) -> History:
    """Fiji keeps the record whatever it does to the heights."""
    return history.then(EDITED, {"digest": file_digest(path)[:16]})


def _saved_array(tiff: tifffile.TiffFile, path: Path, frame_axis: str | None) -> Recording:
    """An array whose frames are not pages: they run along its last axis, or are so few as to pass for colours."""
    series = tiff.series[0]
    limits.STACK_PIXELS.check(max(math.prod(series.shape), math.prod(series.keyframe.chunks)))
    _check_stored(series.keyframe, path)
    by_planes = "first" if series.axes.startswith("S") else "last"
    recording = from_array(series.shape, lambda: tifffile.imread(path), frame_axis or by_planes)
    return replace(recording, read=lambda start, stop: recording.read(start, stop)[:, ::-1])


def check_page(page: Any, path: Path) -> None:
    """Refuse a page that is not one plane of numbers, is too large, or lies past the end of the file."""
    if len(page.shape) != 2 or page.dtype is None or page.dtype.kind not in "iuf":
        raise InputError("it is a colour picture or a mask, not heights; export the heights as 32-bit values.")
    limits.FRAME_PIXELS.check(max(math.prod(page.shape), math.prod(page.chunks)))
    _check_stored(page, path)


def _check_stored(page: Any, path: Path) -> None:
    if (compression := tifffile.COMPRESSION(page.compression).name) not in _COMPRESSIONS:
        raise InputError(f"its {compression} compression is not read; save it uncompressed, or with ZIP or LZW.")
    if not all(page.databytecounts):
        raise InputError("it describes data that it does not hold.")
    ends = (int(offset) + int(count) for offset, count in zip(page.dataoffsets, page.databytecounts, strict=True))
    require_bytes(path, max(ends))


def _images(tiff: tifffile.TiffFile, path: Path, claimed: int) -> tuple[int, Callable[[int, int], np.ndarray]]:
    """The number of images, and a reader of a run of them."""
    first = tiff.pages.first
    if tiff.is_shaped:
        claimed = math.prod((tiff.shaped_metadata or [{}])[0].get("shape", ())) // math.prod(first.shape)
    # ImageJ packs its images one after another, and past 4 GB lists only the first.
    if claimed > 1 and first.is_final and _second_follows_first(tiff):
        dtype = np.dtype(first.dtype).newbyteorder(tiff.byteorder)
        return claimed, packed_frames(path, first.dataoffsets[0], dtype, (claimed, *first.shape))
    pages, stored_bytes = [], 0
    for page in tiff.pages:
        check_page(page, path)
        require_bytes(path, stored_bytes := stored_bytes + sum(page.databytecounts))  # pages do not share their data
        if (page.shape, page.dtype) == (first.shape, first.dtype):
            pages.append(page.index)
        elif not page.aspage().is_reduced:
            raise InputError("its images are not all of one size and type.")
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    if len(pages) < claimed or tiff.filehandle.read(4) != bytes(4):
        raise InputError(f"it is cut short or damaged at image {len(pages)}, counted from 0.")
    return len(pages), lambda start, stop: tifffile.imread(path, key=pages[start:stop]).reshape(-1, *first.shape)


def _second_follows_first(tiff: tifffile.TiffFile) -> bool:
    first = tiff.pages.first
    try:
        return bool(tiff.pages[1].dataoffsets[0] == first.dataoffsets[0] + first.nbytes)
    except IndexError:
        return True


def _imagej_pixel(page: Any, imagej: dict[str, Any]) -> tuple[float, float] | None:
    # The resolution is in pixels per unit, and means nothing without ImageJ's unit.
    per_x, per_y = page.get_resolution()
    return pixel_size(1 / per_y, 1 / per_x, (1, 1), str(imagej.get("unit"))) if per_x and per_y else None


def _ome_pixels(tiff: tifffile.TiffFile) -> dict[str, Any]:
    with suppress(KeyError, TypeError):
        return dict(tifffile.xml2dict(tiff.ome_metadata or "<OME/>")["OME"]["Image"]["Pixels"])
    return {}


def _ome_planes_vary_by(ome: dict[str, Any]) -> str:
    """The axis that changes from one image to the next; in ImageJ's files that is always the channel."""
    return next((axis for axis in ome.get("DimensionOrder", "")[2:] if ome.get(f"Size{axis}", 1) > 1), "C")


def _ome_pixel(ome: dict[str, Any]) -> tuple[float, float] | None:
    y, x = (ome.get(f"PhysicalSize{a}", 0) * (nm_per(ome.get(f"PhysicalSize{a}Unit", "um")) or 0) for a in "YX")
    return pixel_size(y, x, (1, 1), "nm")


def _own_record(imagej: dict[str, Any]) -> dict[str, Any]:
    info = str(imagej.get("Info", ""))
    return from_record(info) if info.startswith("{") and '"nanoloupe_version"' in info else {}


def _times(record: dict[str, Any], imagej: dict[str, Any], frames: int) -> np.ndarray | None:
    limits.FRAMES.check(frames)
    if len(record.get("times_s") or ()) == frames:
        return np.array(record["times_s"], float)
    seconds = {"sec": 1.0, "s": 1.0, "ms": 1e-3, "msec": 1e-3, "min": 60.0}.get(imagej.get("tunit", "sec"), 0.0)
    interval = float(imagej.get("finterval", 0)) * seconds
    return np.arange(frames) * interval if 0 < interval < math.inf else None
