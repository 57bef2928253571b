"""AFM files in and out. Readers settle axes, units and non-square pixels once."""

from engine.afm.formats.calibration import FIRST_ROWS, FRAME_AXES, HEIGHT_UNITS
from engine.afm.formats.detection import STACK_SUFFIXES
from engine.afm.formats.movie import Movie
from engine.afm.formats.opening import describe_stack, open_movie, read_stack
from engine.afm.formats.series import series_files
from engine.afm.formats.writer import write_stack

__all__ = [
    "FIRST_ROWS",
    "FRAME_AXES",
    "HEIGHT_UNITS",
    "STACK_SUFFIXES",
    "Movie",
    "describe_stack",
    "open_movie",
    "read_stack",
    "series_files",
    "write_stack",
]
