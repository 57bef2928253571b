"""A simulated image whose pose and tip a fit has to find again."""

import numpy as np

from engine.afm.examples import example_specimen
from engine.afm.scanning import Grid, Tip, scan
from engine.afm.stack import Stack

TIP, GRID, NOISE_NM = Tip(radius_nm=1.5), Grid((44, 44), 0.4), 0.1
DESCRIPTION = f"YiiP, rotated and tilted, under a {TIP.radius_nm:g} nm tip, with {NOISE_NM:g} nm of noise"


def example_image() -> Stack:
    specimen = example_specimen("yiip", rotation_deg=(8.0, 0.0, 70.0))
    heights = scan(specimen.positions(0, 1), specimen.radii, TIP, GRID).heights
    noise = np.random.default_rng(0).normal(0, NOISE_NM, heights.shape)
    return Stack(heights + noise, GRID.pixel_nm, source="Simulated YiiP")
