"""Bruker and Veeco Nanoscope scans (.spm, .001 and on)."""

import math
import re
from pathlib import Path

from engine.afm.formats.recording import (
    Recording,
    choose_channel,
    nm_per,
    numbered,
    packed_frames,
    pixel_size,
    refuse_force_data,
    require_bytes,
)
from engine.errors import InputError

_LONGEST_HEADER = 2**20
Section = dict[str, str]


def open_bruker(path: Path, channel: str | None) -> Recording:
    settings, images = _read_header(path)
    names = numbered([_name(image) for image in images])
    index = choose_channel(names, channel)
    require_bytes(path, max(int(i["data offset"]) + math.prod(_shape(i)) * int(i["bytes/pixel"]) for i in images))
    image = images[index]
    shape = _shape(image)
    declared = int(image["bytes/pixel"])
    # Some version 9 files store four bytes while declaring two, and are scaled as declared.
    stored = 4 if int(image["data length"]) == 4 * shape[1] * shape[2] else declared
    if not {stored, declared} <= {2, 4}:
        raise InputError(f"its header is damaged: it gives {declared} bytes a pixel.")
    counts = packed_frames(path, int(image["data offset"]), f"<i{stored}", shape)
    full_scale, unit = _full_scale(image, settings)
    return Recording(
        shape,
        lambda start, stop: counts(start, stop) * (full_scale / 256**declared),
        _pixel_size(image, settings, shape),
        unit,
        names[index],
        names,
    )


def _read_header(path: Path) -> tuple[Section, list[Section]]:
    """The scan's own entries, and those of each channel, by keys in lower case."""
    with path.open("rb") as file:
        text, end, _ = file.read(_LONGEST_HEADER).decode("latin-1").partition("\\*File list end")
    if text.startswith("\\*Force file list"):
        refuse_force_data("a Bruker force curve or force volume")
    if not end:
        raise InputError("it is cut short: its header has no end.")
    settings: Section = {}
    images: list[Section] = []
    for section in text.split("\\*")[1:]:
        title, *lines = section.split("\n")
        pairs = (line.strip().removeprefix("\\").partition(": ") for line in lines)
        entries = {re.sub(r"^@\d*:?", "", key).casefold(): value.strip() for key, _, value in pairs}
        if title.strip().casefold() == "ciao image list":
            images.append(entries)
        else:
            settings |= entries
    return settings, images


def _shape(image: Section) -> tuple[int, int, int]:
    return 1, int(image["number of lines"]), int(image["samps/line"])


def _name(image: Section) -> str:
    name = image["image data"].split('"')[1]
    return f"{name} (retrace)" if image.get("line direction", "").casefold() == "retrace" else name


def _full_scale(image: Section, settings: Section) -> tuple[float, str]:
    """The value that the whole range of counts spans, and its unit."""
    scale = image["z scale"]
    value, *unit = scale.rpartition(")")[2].split()
    named = scale.partition("[")[2].partition("]")[0].casefold()
    _, sensitivity, *ratio = settings.get(named, "V 1").split()
    gives, _, per = "".join(ratio).partition("/")
    if not nm_per(gives):
        return float(value), "".join(unit) or "counts"
    volts = {"mV": 1e-3}
    return float(value) * volts.get("".join(unit), 1) * float(sensitivity) / volts.get(per, 1), gives


def _pixel_size(image: Section, scan: Section, shape: tuple[int, int, int]) -> tuple[float, float] | None:
    """An image states a square size whatever its shape, so its height comes from the scan that was set up."""
    *sizes, unit = image["scan size"].split()
    width, height = float(sizes[0]), float(sizes[-1])
    if width != height:
        return pixel_size(height, width, shape, unit)
    set_up, own = (_aspect(first) or _aspect(second) or 1.0 for first, second in ((scan, image), (image, scan)))
    slow, fast = (_length_nm(scan.get(key, "")) for key in ("slow axis size", "scan size"))
    if slow and fast:
        height = width * slow / fast
    elif own != 1:
        height = width / set_up
    if own != 1:  # a scan that was stopped early has the ratio of what it covered, and the line spacing as set up
        height *= shape[1] / int(scan.get("lines", shape[1]))
    return pixel_size(height, width, shape, unit)


def _aspect(section: Section) -> float | None:
    """Width over height, from an entry such as 4:1."""
    wide, _, high = section.get("aspect ratio", "").partition(":")
    return float(wide) / float(high or 1) if wide else None


def _length_nm(entry: str) -> float:
    words = entry.split()
    return float(words[0]) * (nm_per(words[-1]) or 0) if words else 0.0
