"""A stored table's lengths in nm, with a note for each unit that the file does not state."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from engine.errors import MissingSettingError
from engine.smlm.formats import units
from engine.smlm.formats.layouts import LENGTHS, Layout, split_name
from engine.smlm.formats.stored import StoredTable, TableOptions
from engine.smlm.formats.units import NM_PER_UNIT, NO_LENGTH, UNIT_WORDS, UNITS
from engine.smlm.formats.values import read_numbers

Pixel = tuple[float, float] | None


@dataclass(frozen=True)
class Place:
    """The columns that hold one quantity; `unit` is blank where the file does not state it."""

    names: tuple[str, ...]
    unit: str
    factor: float = 1.0


def read_lengths(
    stored: StoredTable, layout: Layout, places: Mapping[str, Place], options: TableOptions
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Each length in nm, and the notes. A column that is used on its own is taken out of `stored`."""
    pixel = (options.pixel_nm,) * 2 if options.pixel_nm else stored.pixel_nm or _implied_pixel(stored)
    x, y = (_take(stored, places[axis]) for axis in "xy")
    others = {quantity: places[quantity] for quantity in LENGTHS[2:] if quantity in places}
    unstated = {
        quantity: read_numbers(stored, place.names[0]) * place.factor
        for quantity, place in others.items()
        if not place.unit and (quantity == "z" or not layout.unit)
    }
    stated = [places[axis].unit for axis in "xy" if places[axis].unit in UNITS]
    xy_unit, why = (stated[0], "") if stated else _position_unit(x[0], y[0], unstated, layout, places["x"], options)
    lengths, notes = {}, []
    for axis, parts in {"x": x, "y": y}.items():
        unit = places[axis].unit if places[axis].unit in UNITS else xy_unit
        if unit == "px" and pixel is None:
            raise MissingSettingError("positions are in camera pixels, and the pixel size is not stated.", "pixel_nm")
        lengths[axis] = _in_nm(parts, unit, 1.0, pixel[::-1] if pixel and axis == "y" else pixel)
    del x, y, parts
    if why or xy_unit == "px":
        notes.append((why or "Positions are in {}.").format(_words(xy_unit, pixel)))

    told: dict[str, list[str]] = {}
    for quantity, place in others.items():
        unit, asked, name = place.unit or layout.unit, getattr(options, f"{quantity}_unit"), place.names[0]
        if asked and place.unit not in (*UNITS, "nm^2"):
            unit, why = asked, ", as asked"
            if unit == "px" and pixel is None:
                raise MissingSettingError(f"{name} is in camera pixels, and the pixel size is not stated.", "pixel_nm")
        elif quantity in unstated and layout.unit != "nm":
            unit = _own_unit(quantity, name, unstated.pop(quantity), xy_unit, pixel, layout)
            why = ", which the values fit"
        else:
            why = ""
        if unit == NO_LENGTH:
            notes.append(f"{name} was not read as {quantity}, as asked.")
        elif unit not in (*NM_PER_UNIT, "nm^2") and not (unit == "px" and pixel):
            notes.append(f"{name} was not read as {quantity}, as its size in nm is not known.")
        else:
            lengths[quantity] = _in_nm(_take(stored, place), unit, place.factor, pixel)
            if why and lengths[quantity].any():
                told.setdefault(_words(unit, pixel) + why, []).extend(place.names)
    notes += [f"No unit is stated for {', '.join(names)}: read as {how}." for how, names in told.items()]
    return lengths, notes


def _position_unit(
    x: np.ndarray, y: np.ndarray, others: Mapping[str, np.ndarray], layout: Layout, place: Place, options: TableOptions
) -> tuple[str, str]:
    """The unit of x and y where their names give none, and a note with a place for its name."""
    if layout.unit and not place.unit:
        return layout.unit, f"Positions were read as {{}}, as {layout.name} writes them."
    if options.unit or (options.pixel_nm and units.can_be_pixels(x, y)):
        return options.unit or "px", "The file states no unit, so positions were read as {}, as asked."
    if place.unit:
        raise MissingSettingError(f"the unit of column {place.names[0]} is not one that is known.", "unit", UNITS)
    if not (np.isfinite(x) & np.isfinite(y)).any():
        return "nm", ""
    all_fit = all(units.fitting_units(quantity, values, "nm", None) == ["nm"] for quantity, values in others.items())
    if all_fit and units.only_nm_fits(x, y):
        return "nm", "The file states no unit, so {} were assumed: no other usual unit fits the field."
    width = max(units.span(x), units.span(y))
    raise MissingSettingError(
        f"it states no unit, and its positions, which span {width:.4g}, do not settle which it is.", "unit", UNITS
    )


def _own_unit(quantity: str, name: str, values: np.ndarray, xy_unit: str, pixel: Pixel, layout: Layout) -> str:
    """The unit of z, sigma or precision, which is often not that of the positions."""
    fitting = units.fitting_units(quantity, values, xy_unit, pixel[0] if pixel else None, layout.z_units)
    if len(fitting) == 1 and (pixel or fitting != ["px"]):
        return fitting[0]
    size = f"{'spanning' if quantity == 'z' else 'typically'} {units.typical(quantity, values):.3g}"
    raise MissingSettingError(
        f"column {name} states no unit, and its values ({size}) do not settle which it is.",
        f"{quantity}_unit",
        (*UNITS, NO_LENGTH),
    )


def _words(unit: str, pixel: Pixel) -> str:
    size = f" of {' by '.join(f'{side:g}' for side in dict.fromkeys(pixel))} nm" if unit == "px" and pixel else ""
    return UNIT_WORDS[unit] + size


def _take(stored: StoredTable, place: Place) -> list[np.ndarray]:
    parts = [read_numbers(stored, name) for name in place.names]
    if len(parts) == 1:
        del stored.columns[place.names[0]]
        stored.release_memory()
    return parts


def _implied_pixel(stored: StoredTable) -> Pixel:
    """The camera pixel of a table that gives x both in nm and in pixels."""
    by_name = {split_name(name): name for name in stored.columns}
    if not all(("x", unit) in by_name for unit in ("nm", "px")):
        return None
    with np.errstate(all="ignore"):
        ratios = read_numbers(stored, by_name["x", "nm"]) / read_numbers(stored, by_name["x", "px"])
    ratios = ratios[np.isfinite(ratios) & (ratios > 0)]
    return (float(np.median(ratios)),) * 2 if len(ratios) else None


def _in_nm(parts: list[np.ndarray], unit: str, factor: float, pixel: Pixel) -> np.ndarray:
    """One length, or the mean of one for each axis. The parts are converted in place."""
    for axis, values in enumerate(parts):
        scale = factor * (pixel[axis] if unit == "px" and pixel else NM_PER_UNIT.get(unit, 1.0))
        with np.errstate(all="ignore"):
            if unit == "nm^2":
                np.sqrt(values, out=values)
            elif scale != 1:
                values *= scale
    if len(parts) == 2 and parts[1].any():  # a round fit leaves its second width at zero
        return parts[0] / 2 + parts[1] / 2
    return parts[0]
