"""Working out what a file leaves unsaid, where only one answer is possible."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from engine.afm.formats.recording import Recording, nm_per
from engine.errors import InputError, MissingSettingError

HEIGHT_UNITS = {"nm": 1.0, "um": 1e3, "m": 1e9, "angstrom": 0.1, "pm": 1e-3}
FRAME_AXES = ("first", "last")
FIRST_ROWS = ("top", "bottom")

# A relief runs from the lowest pixel to the highest, so it includes the noise and the tilt.
_LEAST_NOISE_NM = 0.03  # of the quietest instruments
_LEAST_MOLECULE_NM = 0.5  # DNA, dried on mica
_MOST_RELIEF_NM = 20_000.0  # the travel of a scanner
_MOST_RELIEF_PER_WIDTH = 3  # a tip follows nothing that is several times taller than the scan is wide
_OTHER_SIGNALS = re.compile("phase|amplitude|error|deflection|adhesion|deformation|current|potential", re.IGNORECASE)
_UNIT_QUESTION = ("height_unit", tuple(HEIGHT_UNITS))


def height_scale(
    recording: Recording, sample: Callable[[], np.ndarray], pixel: tuple[float, float] | None, unit: str | None
) -> tuple[float, Recording]:
    """Nanometres per stored value, and the recording with what was assumed or should be noted to get there."""
    require_choice("height_unit", unit, tuple(HEIGHT_UNITS))
    stated, is_other_signal = recording.unit, bool(_OTHER_SIGNALS.search(recording.channel))
    channel = f"channel {recording.channel}" if recording.channel.strip("0123456789") else "channel"
    if scale := nm_per(stated):
        notes = (f"The {channel} is a length, but not the height of the surface.",) if is_other_signal else ()
        return scale, replace(recording, notes=recording.notes + notes)
    if unit is not None:
        notes = (f"The {channel} is in {stated}, not a length; its values are taken as {unit}.",) if stated else ()
        return HEIGHT_UNITS[unit], replace(recording, notes=recording.notes + notes)
    if stated or is_other_signal:
        cause = f"its {channel} is in {stated}, not a length" if stated else f"its {channel} is not a height"
        raise MissingSettingError(f"{cause}, and can be used only by taking its values in a unit.", *_UNIT_QUESTION)
    values = sample()
    values = values[np.isfinite(values)]
    relief = float(values.max()) - float(values.min()) if values.size else 0.0
    if recording.is_meant_as_nm and not 0 < relief < _LEAST_NOISE_NM:
        return 1.0, recording
    width_nm = max(np.multiply(pixel, recording.shape[1:])) if pixel else np.inf
    unit = _only_plausible_unit(values, relief, width_nm)
    return HEIGHT_UNITS[unit], replace(recording, assumed={**recording.assumed, "height_unit": unit})


def _only_plausible_unit(values: np.ndarray, relief: float, width_nm: float) -> str:
    """The unit of the heights, if in no other could they show molecules on a scan that is `width_nm` wide."""
    if relief == 0:
        raise MissingSettingError("it is flat and does not state the unit of its heights.", *_UNIT_QUESTION)
    most = min(_MOST_RELIEF_PER_WIDTH * width_nm, _MOST_RELIEF_NM)
    # Most files are in nm, so even a bare support in nm rules out taking another unit unasked.
    plausible = [
        unit
        for unit, scale in HEIGHT_UNITS.items()
        if (_LEAST_NOISE_NM if unit == "nm" else _LEAST_MOLECULE_NM) <= relief * scale <= most
    ]
    # Integers are grey levels or converter counts, and exactly 0 to 1 is a normalised picture.
    is_scaled = values.dtype.kind != "f" or (values.min(), values.max()) == (0, 1)
    if plausible in (["nm"], ["um"], ["m"]) and not is_scaled:
        return plausible[0]
    raise MissingSettingError(f"it does not state the unit of its heights, which span {relief:.3g}.", *_UNIT_QUESTION)


def infer_frame_axis(shape: Sequence[int]) -> str:
    """Whether frames run along the first or last axis of a bare array, which shows only if its images are square."""
    first, middle, last = shape
    if first == 1 or (first != middle == last):
        return "first"
    if last == 1 or (first == middle != last):
        return "last"
    raise MissingSettingError(
        f"it does not say which axis of its {first} x {middle} x {last} array counts the frames.",
        "frame_axis",
        FRAME_AXES,
    )


def require_choice(name: str, value: str | None, choices: Sequence[str]) -> None:
    if value is not None and value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, got {value}.")
