"""JPK scans (.jpk and .jpk-qi-image, which are TIFFs)."""

from itertools import islice
from pathlib import Path

import tifffile

from engine.afm.formats.recording import Recording, choose_channel, numbered, pixel_size
from engine.afm.formats.tiff import MOST_CHANNELS, check_page

FAST_SIZE_TAG, _SLOW_SIZE, _REFLECT = 0x8042, 0x8043, 0x8045
_NAME, _RETRACE, _DEFAULT_SLOT = 0x8050, 0x8051, 0x8081
# Each calibration slot repeats these tags, a fixed step further on.
_SLOT_NAME, _UNIT, _MULTIPLIER, _OFFSET, _SLOT_STEP = 0x8090, 0x80A2, 0x80A4, 0x80A5, 0x30


def open_jpk_scan(path: Path, channel: str | None) -> Recording:
    with tifffile.TiffFile(path) as tiff:
        scan, *pages = (page.aspage() for page in islice(tiff.pages, MOST_CHANNELS + 1))
        names = numbered([channel_name(page.tags[_NAME].value, bool(page.tags.valueof(_RETRACE))) for page in pages])
        index = choose_channel(names, channel)
        for page in pages:
            check_page(page, path)
        size = scan.tags[_SLOW_SIZE].value, scan.tags[FAST_SIZE_TAG].value
        shape, tags = (1, *pages[index].shape), pages[index].tags
        slots = range(0, 0x10000 - _SLOT_NAME, _SLOT_STEP)
        slot = next(slot for slot in slots if tags[_SLOT_NAME + slot].value == tags[_DEFAULT_SLOT].value)
        multiplier, offset = float(tags.valueof(_MULTIPLIER + slot, 1)), float(tags.valueof(_OFFSET + slot, 0))
        unit = str(tags.valueof(_UNIT + slot) or "counts")
        step = -1 if tags.valueof(_REFLECT, scan.tags.valueof(_REFLECT)) else 1  # a reflected grid starts at the top
    return Recording(
        shape,
        lambda start, stop: tifffile.imread(path, key=index + 1)[None, ::step] * multiplier + offset,
        pixel_size(*size, shape, "m"),
        unit,
        names[index],
        names,
    )


def channel_name(name: str, retrace: bool) -> str:
    return f"{name} (retrace)" if retrace else str(name)
