"""Localisation tables in and out. A file's format is recognised from its contents."""

from engine.smlm.formats.layouts import QUANTITIES
from engine.smlm.formats.parquet import write_field
from engine.smlm.formats.reader import column_names, describe_field, is_sidecar, read_field, without_sidecars
from engine.smlm.formats.stored import TableOptions
from engine.smlm.formats.thunderstorm import write_thunderstorm
from engine.smlm.formats.units import NO_LENGTH, UNIT_WORDS, UNITS

__all__ = [
    "NO_LENGTH",
    "QUANTITIES",
    "UNITS",
    "UNIT_WORDS",
    "TableOptions",
    "column_names",
    "describe_field",
    "is_sidecar",
    "read_field",
    "without_sidecars",
    "write_field",
    "write_thunderstorm",
]
