"""Simulated samples of every scale, for developing and testing how cells are told from background.

Each draws its own size, density, contrast, blinking, nanoclusters, illumination and beads.
"""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage
from skimage.segmentation import find_boundaries

from scripts.varied_cells import PIXEL_NM, SIDE, between, texture


class Kind(NamedTuple):
    """Ranges to draw from. `cover` is the share of the field in cells; under a `spacing` of 1 they touch."""

    width_nm: tuple[float, float]
    elongation: tuple[float, float]
    cover: tuple[float, float]
    spacing: tuple[float, float]
    rim: bool = True
    ragged: float = 0.03  # of the width


KINDS = {
    "bacteria": Kind((650, 1300), (2, 6), (0.01, 0.1), (1.1, 1.6)),
    "filled bacteria": Kind((650, 1300), (2, 6), (0.01, 0.08), (1.4, 2), rim=False),
    "colony": Kind((700, 1200), (2, 4), (0.2, 0.4), (0.9, 1.05)),
    "small round": Kind((1800, 6000), (1, 1.4), (0.05, 0.5), (0.8, 1.2)),
    "lone round": Kind((7000, 25_000), (1, 1.5), (0.03, 0.2), (1.1, 1.5)),
    "tissue": Kind((6000, 35_000), (1, 1.7), (0.6, 1), (0.65, 0.9), ragged=0.04),
    "spread": Kind((9000, 35_000), (1, 2), (0.1, 0.4), (1.4, 1.6), rim=False, ragged=0.08),
}
WITHOUT_CELLS = ("glass", "filaments")


class Sample(NamedTuple):
    """Positions in nm, with each row's cell (0 outside) and whether it is on a rim."""

    xy: np.ndarray
    cell: np.ndarray
    membrane: np.ndarray


def _capsules(kind: Kind, width: float, rng: np.random.Generator) -> np.ndarray:
    y, x = np.indices((SIDE, SIDE), np.float32)
    x, y = (axis + kind.ragged * width * texture(rng, 0.5 * width * PIXEL_NM) for axis in (x, y))
    cells, reach = np.zeros((SIDE, SIDE), np.int32), np.ones((SIDE, SIDE), np.float32)
    cover, spacing = between(rng, *kind.cover), rng.uniform(*kind.spacing)
    spines, area = np.empty(0, complex), 0.0
    for _ in range(1500):
        radius = width / 2 * rng.lognormal(0, 0.08)
        half = radius * (rng.uniform(*kind.elongation) - 1)
        margin = 0 if spacing < 1 else min(radius + half, SIDE / 2.2)
        centre, turn = complex(*rng.uniform(margin, SIDE - margin, 2)), complex(np.exp(1j * rng.uniform(0, np.pi)))
        spine = centre + turn * np.linspace(-half, half, 12)
        if area > cover * SIDE**2 or np.abs(spine[:, None] - spines).min(initial=np.inf) < spacing * width:
            continue
        spines, area = np.append(spines, spine), area + np.pi * radius**2 + 4 * half * radius
        far = int(1.6 * radius + half)
        box = tuple(np.s_[max(int(at) - far, 0) : int(at) + far] for at in (centre.imag, centre.real))
        along = (x[box] + 1j * y[box] - centre) / turn
        own = np.abs(along - along.real.clip(-half, half)) / radius
        cells[box][own < reach[box]] = len(spines) // len(spine)
        reach[box] = np.minimum(reach[box], own)
    return cells


def _cells(kind: Kind, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Images of the cells, their rims and the molecules in a pixel, and the pixel's side in nm."""
    width_nm = between(rng, *kind.width_nm)
    pixel_nm = float(np.clip(between(rng, 35_000, 70_000) / SIDE, width_nm / 240, width_nm / 24))
    width = width_nm / pixel_nm
    cells = _capsules(kind, width, rng)
    rim_nm = np.clip(between(rng, 0.7, 1.4) * 4 * np.sqrt(width_nm), 80, 700)
    rim = (ndimage.distance_transform_edt(~find_boundaries(cells)) * pixel_nm < rim_nm) & (cells > 0) & kind.rim
    stain = rng.lognormal(0, 0.3, cells.max() + 1)[cells]
    stain *= np.exp(rng.uniform(0.1, 0.45) * texture(rng, between(rng, 0.15, 0.6) * width * PIXEL_NM))
    outside = between(rng, 0.003, 0.25 if kind.rim else 0.15)
    density = np.where(cells > 0, stain * np.where(rim, between(rng, 3, 12), 1), outside)
    molecules = between(rng, 250, 2500) * np.clip(width_nm / 4000, 0.7, 4)  # in a square of the cell's width
    return cells, rim, density / density[cells > 0].mean() * molecules / width**2, pixel_nm


def _no_cells(name: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    density = np.ones((SIDE, SIDE), np.float32)
    for _ in range(rng.integers(10, 80) * (name == "filaments")):
        heading = rng.uniform(0, 7) + rng.normal(0, 0.08, 40).cumsum()
        path = rng.uniform(0, SIDE, 2) + 8 * np.column_stack([np.cos(heading), np.sin(heading)]).cumsum(axis=0)
        cv2.polylines(density, [path.astype(np.int32)], False, 300.0)
    molecules = between(rng, 300, 100_000) if name == "glass" else between(rng, 10_000, 60_000)
    nothing = np.zeros((SIDE, SIDE), np.int32)
    return nothing, nothing > 0, density / density.sum() * molecules, between(rng, 20, 160)


def varied_sample(name: str, seed: int) -> Sample:
    """A field of one of `KINDS` or `WITHOUT_CELLS`."""
    rng = np.random.default_rng([seed, *name.encode()])
    cells, rim, density, pixel_nm = _cells(KINDS[name], rng) if name in KINDS else _no_cells(name, rng)
    off_centre = np.hypot(*(np.indices((SIDE, SIDE)) / SIDE - rng.uniform(0.4, 0.6, (2, 1, 1))))
    light = np.exp(-rng.choice([0, 1, 3 if name in KINDS else 8]) * off_centre**2)
    clustered = rng.choice([1, 1, 3])  # molecules in a nanocluster
    pixel = np.repeat(np.arange(SIDE**2), rng.poisson(density * light / light.mean() / np.sqrt(clustered)).ravel())
    xy = (np.column_stack([pixel % SIDE, pixel // SIDE]) + rng.random((len(pixel), 2))) * pixel_nm
    for repeats, spread_nm in ((clustered, 20.0 * (clustered > 1)), (between(rng, 1, 7), rng.uniform(8, 25))):
        rows = np.repeat(np.arange(len(xy)), rng.geometric(1 / repeats, len(xy)))
        xy, pixel = xy[rows] + rng.normal(0, spread_nm, (len(rows), 2)), pixel[rows]
    beads = np.repeat(rng.uniform(0, SIDE * pixel_nm, (rng.choice([0, 0, 4]), 2)), 80, axis=0)
    cell, membrane = (np.pad(image.flat[pixel], (0, len(beads))) for image in (cells, rim))
    return Sample(np.vstack([xy, beads + rng.normal(0, 35, beads.shape)]), cell, membrane)
