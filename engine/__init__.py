"""Nanoloupe's engine: `engine.afm` and `engine.smlm`. Lengths are in nanometres, angles in degrees."""

from engine.after_import import after_import

__version__ = "0.2.0"

after_import("numba", also_import="engine.storing.kernel_cache")
