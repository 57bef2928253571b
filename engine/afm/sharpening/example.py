"""A simulated stack that looks like particles cropped from a measured movie."""

import numpy as np

from engine.afm.examples import example_specimen
from engine.afm.registration.poses import rotated
from engine.afm.scanning import Grid, Tip, scan
from engine.afm.stack import Stack

TIP, GRID, NOISE_NM = Tip(radius_nm=1.0), Grid((48, 48), 0.3), 0.15
SOURCE = "Simulated kinase"
DESCRIPTION = f"adenylate kinase at random angles, under a {TIP.radius_nm:g} nm tip, with {NOISE_NM:g} nm of noise"


def example_particles() -> Stack:
    random, specimen = np.random.default_rng(0), example_specimen("adk", lay_flat=True)
    positions = random.permutation(specimen.positions())
    angle_deg, shift_nm = random.uniform(0, 360, (len(positions), 1)), random.normal(0, 0.4, (len(positions), 1, 2))
    positions[..., :2] = rotated(positions[..., :2], angle_deg) + shift_nm
    heights = scan(positions, specimen.radii, TIP, GRID).heights
    return Stack(heights + random.normal(0, NOISE_NM, heights.shape), GRID.pixel_nm, source=SOURCE)
