"""Moved to `engine.afm.sharpening`."""

from engine.afm.sharpening import EXPAND, SIGMA_NM, lafm

__all__ = ["EXPAND", "SIGMA_NM", "lafm"]
