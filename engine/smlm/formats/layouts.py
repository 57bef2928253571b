"""Each format as a map from our quantities to its columns and their units. A new format is one more `Layout`."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

LENGTHS = ("x", "y", "z", "sigma", "precision")
QUANTITIES = ("x", "y", "z", "frame", "channel", "photons", "sigma", "precision", "p_value", "duration", "gt_label")

_SIGMA_PER_FWHM = 1 / math.sqrt(8 * math.log(2))
_UNIT_SPELLINGS = {
    "nm": ("nm", "nanometer", "nanometers", "nanometre", "nanometres"),
    "um": ("um", "μm", "micron", "microns", "micrometer", "micrometers", "micrometre", "micrometres"),
    "px": ("px", "pix", "pixel", "pixels"),
    "angstrom": ("å", "angstrom", "angstroms", "ångström", "ångströms"),
    "mm": ("mm", "millimeter", "millimeters", "millimetre", "millimetres"),
    "m": ("m", "meter", "meters", "metre", "metres"),
    "nm^2": ("nm^2", "nm2", "nm²"),
    "photon": ("photon", "photons"),
}
_UNITS = {spelling: unit for unit, spellings in _UNIT_SPELLINGS.items() for spelling in spellings}
_UNIT_IN_BRACKETS = re.compile(r"(.*)[\[(]([^\[\]()]*)[\])]\W*", re.DOTALL)
_UNIT_AT_END = re.compile(r"(.*?)(?:[\s_]+in)?[\s_/.,]+(nm|um|μm|mm|å|px|pix)\W*", re.DOTALL)


def known_unit(text: str) -> str | None:
    return _UNITS.get(text.casefold().strip("[]() "))


def split_name(name: str) -> tuple[str, str]:
    """A column's name without case, spaces or punctuation, and its unit: "# X [nm]" gives ("x", "nm")."""
    stem, unit = name.casefold()[:200], ""
    if match := _UNIT_IN_BRACKETS.fullmatch(stem) or _UNIT_AT_END.fullmatch(stem):
        stem, unit = match[1], match[2].strip()
    return re.sub(r"[\W_]", "", stem), _UNITS.get(unit, unit)


@dataclass(frozen=True)
class Source:
    """Where a quantity is: one column, or one for each axis, whose mean is taken.

    `unit` applies where the name states none, and `factor` turns the values into our quantity.
    """

    names: tuple[str, ...]
    unit: str = ""
    factor: float = 1.0


def _any_of(*choices: str, unit: str = "", factor: float = 1.0) -> tuple[Source, ...]:
    """Sources in order of preference; "sx & sy" is a pair of columns."""
    return tuple(Source(tuple(split_name(name)[0] for name in choice.split("&")), unit, factor) for choice in choices)


@dataclass(frozen=True)
class Layout:
    """`marks` are the columns that give the format away. A quantity it does not list is sought as in `PLAIN`."""

    name: str
    marks: tuple[str, ...]
    quantities: Mapping[str, tuple[Source, ...]]
    unit: str = ""  # of lengths whose names state none; blank where the format does not say
    z_units: tuple[str, ...] = ("nm", "um", "px")  # what z may be in, beside positions in pixels

    def sources(self, quantity: str) -> tuple[Source, ...]:
        return self.quantities.get(quantity, PLAIN.quantities[quantity])


def _axis(letter: str) -> tuple[Source, ...]:
    spellings = ("{}", "position {}", "pos {}", "{} position", "{} pos", "{} coord", "{} coordinate", "centroid {}")
    return _any_of(*(spelling.format(letter) for spelling in spellings)) + _any_of(f"{letter}nm", unit="nm")


PLAIN = Layout(
    "plain table",
    (),
    {
        "x": _axis("x"),
        "y": _axis("y"),
        "z": _axis("z"),
        "frame": _any_of("frame", "frame index", "frame number", "frame ix", "frame id"),
        "channel": _any_of("channel", "channel name", "channel index"),
        "photons": _any_of("photons", "photon count", "n photons", "phot", "intensity"),
        "sigma": _any_of("sigma", "sigma x & sigma y", "sigma1 & sigma2", "psf sigma", "sx & sy"),
        "precision": _any_of(
            "precision",
            "uncertainty",
            "uncertainty xy",
            "precision x & precision y",
            "x precision & y precision",
            "uncertainty x & uncertainty y",
            "lpx & lpy",
        ),
        "p_value": _any_of("p value"),
        "duration": _any_of("duration", "detections"),
        "gt_label": _any_of("gt label"),
    },
)
NANOLOUPE = Layout("Nanoloupe", (), {quantity: _any_of(quantity) for quantity in QUANTITIES}, "nm")
LOCPIX = Layout("locpix", (), {})
SMLM = Layout(".smlm", (), {})
DECODE = Layout("DECODE", (), {"precision": _any_of("x sig & y sig")})
_RAPIDSTORM = Layout(
    "rapidSTORM",
    ("Position-0-0", "Position-1-0"),
    {
        "x": _any_of("Position-0-0", unit="nm"),
        "y": _any_of("Position-1-0", unit="nm"),
        "z": _any_of("Position-2-0", unit="nm"),
        "frame": _any_of("ImageNumber-0-0"),
        "sigma": _any_of("PSFWidth-0-0 & PSFWidth-1-0", unit="nm", factor=_SIGMA_PER_FWHM),
        "precision": _any_of("Position-0-0-uncertainty & Position-1-0-uncertainty", unit="nm"),
    },
    "nm",
)
# Its localiser saves z in nm, and some of its other tools in pixels.
PICASSO = Layout("Picasso", ("x", "y", "lpx", "lpy"), {"duration": _any_of("len")}, "px", ("nm", "px"))
SMAP = Layout(
    "SMAP",
    ("xnm", "ynm", "locprecnm"),
    {
        "x": _any_of("xnm", unit="nm"),
        "y": _any_of("ynm", unit="nm"),
        "z": _any_of("znm", unit="nm"),
        "sigma": _any_of("PSFxnm & PSFynm", "PSFxnm", unit="nm"),
        "precision": _any_of("locprecnm", unit="nm"),
    },
    "nm",
)
ELYRA = Layout(
    "Zeiss Elyra",
    ("First Frame", "Position X"),
    {
        "frame": _any_of("First Frame"),
        "photons": _any_of("Number Photons"),
        "sigma": _any_of("PSF half width", "PSF width"),
        "duration": _any_of("Number Frames"),
    },
)
_CODI = Layout(
    "ONI CODI",
    ("x [nm]", "frameIndex"),
    {
        "photons": _any_of("intensity_mean", "intensity", "photons", unit="photon"),
        "sigma": _any_of("sigmaX_mean & sigmaY_mean", "sigmaX & sigmaY"),
        "precision": _any_of("variance_x & variance_y", "precision"),
    },
)
_NSTORM = Layout(
    "Nikon N-STORM",
    ("Channel Name", "Xc", "Yc"),
    {
        "x": _any_of("Xwc", "Xc", "X"),
        "y": _any_of("Ywc", "Yc", "Y"),
        "z": _any_of("Zwc", "Zc", "Z"),
        "sigma": _any_of("Width", factor=0.5),
        "precision": _any_of("Lateral Localization Accuracy"),
        "duration": _any_of("Length"),
    },
    "nm",
)
_VUTARA = Layout(
    "Bruker Vutara",
    ("image-ID", "photon-count"),
    {"frame": _any_of("image-ID"), "channel": _any_of("probe", "vis-probe")},
    "nm",
)
_NIMOS = Layout("ONI NimOS", ("Channel", "Frame", "X (nm)", "Photons"), {"sigma": _any_of("PSF Sigma X & PSF Sigma Y")})
_THUNDERSTORM = (Layout("ThunderSTORM", (f"x [{unit}]", f"y [{unit}]", "frame"), {}) for unit in ("nm", "px"))

_PYME = Layout(
    "PYME",
    ("x", "y", "t", "error_x"),
    {
        "frame": _any_of("frame", "t"),
        "channel": _any_of("channel", "probe"),
        "sigma": _any_of("sig", "sigma", "sigx & sigy"),
        "precision": _any_of("error_x & error_y", "error_x"),
    },
)
_BSTORE = Layout(
    "B-Store",
    ("x", "y", "uncertainty", "intensity", "offset", "loglikelihood"),
    {"photons": _any_of("intensity", unit="photon")},
)
_RSMLM = Layout("RSMLM", ("x", "y", "moleculeIndex", "error"), {"precision": _any_of("error")})

_RECOGNISED_BY_NAMES = (
    *(_RAPIDSTORM, SMAP, ELYRA, _CODI, _NSTORM, _VUTARA, _NIMOS, *_THUNDERSTORM),
    replace(PICASSO, unit=""),  # outside its HDF5 file, the table may have been converted
    *(_PYME, _BSTORE, _RSMLM),
)


def recognise(names: Sequence[str]) -> Layout:
    """The format that has these columns."""
    present = {split_name(name) for name in names}
    present |= {(stem, "") for stem, _ in present}
    for layout in _RECOGNISED_BY_NAMES:
        if all(split_name(mark) in present for mark in layout.marks):
            return layout
    return PLAIN


def candidates(layout: Layout, quantity: str, names: Sequence[str]) -> tuple[Source, list[list[str]]] | None:
    """The preferred source of `quantity` among `names`, and for each of its parts the columns that fit."""
    stems = [split_name(name)[0] for name in names]
    for source in layout.sources(quantity):
        parts = [[name for name, stem in zip(names, stems, strict=True) if stem == part] for part in source.names]
        if all(parts):
            return source, parts
    return None


def names_positions(names: Sequence[str]) -> bool:
    """Whether a row of text is a header that names x and y."""
    layout = recognise(names)
    return all(candidates(layout, axis, names) for axis in "xy")
