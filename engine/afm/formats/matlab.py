"""Images in MATLAB files (.mat), whose first row is the top, as MATLAB, NanoLocz and Gwyddion draw them."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from engine.afm.formats.arrays import from_variables
from engine.afm.formats.recording import Recording
from engine.storing import matlab


def open_matlab(path: Path, channel: str | None, frame_axis: str | None) -> Recording:
    shapes = {name: shape for name, shape in matlab.variables(path).items() if shape is not None}
    recording = from_variables(shapes, partial(matlab.read_array, path), channel, frame_axis)
    return replace(recording, assumed={**recording.assumed, "first_row": "top"})
