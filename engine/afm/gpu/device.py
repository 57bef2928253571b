"""Scan and LAFM on CuPy arrays, which stay on the GPU. Needs the `gpu` extra."""

from typing import Any

from engine.afm.gpu.sampling import sampled
from engine.afm.offload import on_host
from engine.afm.offload.runtime import to_device
from engine.afm.scanning.cuda import scan
from engine.afm.sharpening.cuda import sum_enlarged
from engine.afm.sharpening.paper import lafm_from_sums
from engine.afm.sharpening.settings import EXPAND, SIGMA_NM
from engine.afm.stack import Stack

__all__ = ["lafm", "sampled", "scan", "sum_enlarged", "to_device"]


def lafm(heights: Any, pixel_nm: float, *, expand: int = EXPAND, sigma_nm: float = SIGMA_NM) -> Stack:
    """The map that `engine.afm.lafm` gives, from frames on the GPU."""
    return lafm_from_sums(on_host(sum_enlarged(heights, expand)), len(heights), pixel_nm, expand, sigma_nm)
