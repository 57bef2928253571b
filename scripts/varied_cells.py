"""Simulated fields for training the shipped model: each draws its own cell size, packing, staining and artefacts.

They teach what the tracing cannot: which localisations lie in a cell, and how far from its outline.
"""

import cv2
import numpy as np
from scipy import ndimage
from skimage.segmentation import find_boundaries

PIXEL_NM, SIDE = 100.0, 512


def between(rng: np.random.Generator, low: float, high: float) -> float:
    """A draw that is uniform on a logarithmic scale."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def texture(rng: np.random.Generator, grain_nm: float) -> np.ndarray:
    """Smooth noise of unit variance."""
    knots = int(SIDE * PIXEL_NM / grain_nm) + 2
    noise = cv2.resize(rng.standard_normal((knots, knots), np.float32), (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    return noise / noise.std()


def _pack_cells(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Cell numbers, and each pixel's distance from its cell's centre as a share of that cell's radius."""
    typical, variety = between(rng, 3800, 9000) / PIXEL_NM, rng.uniform(0.1, 0.3)
    spacing = rng.uniform(0.55, 0.9) if rng.random() < 0.85 else rng.uniform(0.9, 1.3)
    discs = np.empty((0, 3))
    for disc in np.column_stack([rng.uniform(-40, SIDE + 40, (900, 2)), typical * rng.lognormal(0, variety, 900)]):
        if (np.hypot(*(discs[:, :2] - disc[:2]).T) > spacing * (discs[:, 2] + disc[2])).all():
            discs = np.vstack([discs, disc])
    discs = discs[(rng.random(len(discs)) > rng.uniform(-0.1, 0.45)) | (np.arange(len(discs)) < 3)]
    y, x = np.indices((SIDE, SIDE), np.float32)
    for grain_nm, most_nm in ((8000, 900), (2500, 200)):
        bend = rng.uniform(0.2, 1) * most_nm / PIXEL_NM
        x, y = x + bend * texture(rng, grain_nm), y + bend * texture(rng, grain_nm)
    cells, reach = np.zeros((SIDE, SIDE), np.int32), np.ones((SIDE, SIDE), np.float32)
    stretchiness = rng.uniform(0, 0.25)
    for number, (centre_x, centre_y, radius) in enumerate(discs.tolist(), 1):
        turned = (x - centre_x + 1j * (y - centre_y)) * complex(np.exp(1j * rng.uniform(0, np.pi)))
        stretch = float(rng.lognormal(0, stretchiness))
        own = np.hypot(turned.real * stretch, turned.imag / stretch) / radius
        cells[own < reach] = number
        reach = np.minimum(reach, own)
    return cells, reach


def _artefacts(rng: np.random.Generator, most: int) -> np.ndarray:
    """Bright spots, and the arcs that out-of-focus beads leave."""
    pieces = [np.empty((0, 2))]
    for _ in range(rng.integers(most + 1)):
        count, radius = int(between(rng, 20, 500)), between(rng, 500, 3500) * (rng.random() < 0.3)
        turn = rng.uniform(0, 7) + rng.integers(0, 4, count) * np.pi / 2 + rng.normal(0, rng.uniform(0.05, 0.3), count)
        arc = radius * np.column_stack([np.cos(turn), np.sin(turn)])
        pieces.append(rng.uniform(0, SIDE * PIXEL_NM, 2) + arc + rng.normal(0, between(rng, 25, 90), (count, 2)))
    return np.vstack(pieces).clip(0, SIDE * PIXEL_NM - 1)


def varied_field(seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Positions (nm), channels, whether each row is on a stained membrane, and the image of cell numbers."""
    rng = np.random.default_rng([seed, 6])
    cells, reach = _pack_cells(rng)
    count, inside = cells.max() + 1, cells > 0
    depth_nm = ndimage.distance_transform_edt(~find_boundaries(cells)) * PIXEL_NM
    # Half of the fields are as untidy as sections of a pellet; the others are evenly stained.
    mess = rng.uniform(0.6, 1) if rng.random() < 0.5 else rng.uniform(0, 0.6)

    band = inside & (depth_nm < rng.uniform(300, 800 - 250 * mess))
    contrast = between(rng, 2.5 - mess, 12 - 8 * mess) * rng.lognormal(0, 0.1 + 0.5 * mess, count)
    contrast[rng.random(count) < 0.5 * mess - 0.2] = 0
    patches = np.exp(rng.uniform(0.1, 0.7) * texture(rng, between(rng, 1200, 5000)))
    unbroken = texture(rng, 5000) > -3 + 2.2 * mess * rng.random()
    profile = ndimage.gaussian_filter(band * contrast[cells] * unbroken, 1.5 * mess * rng.random())

    nucleus = reach + 0.08 * texture(rng, 4000) < rng.uniform(0.3, 0.75, count)[cells]
    cytoplasm = np.where(nucleus, rng.lognormal(-0.6 * mess, 0.7 * mess, count)[cells], 1.0)
    outside = between(rng, 0.01, 0.3 - 0.15 * mess)
    body = ndimage.gaussian_filter(np.where(inside, cytoplasm, outside), 0.3 + 2 * mess * rng.random())
    stain = rng.lognormal(0, rng.uniform(0.15, 0.55), count)
    stain[0] = 1
    shading = rng.uniform(0.1, 0.65) * texture(rng, between(rng, 1500, 6000)) + 0.25 * texture(rng, 25000)
    density = (body + profile * patches) * stain[cells] * np.exp(shading)

    molecules_per_um2 = between(rng, 2, 30)
    molecules = rng.poisson(density / density[inside].mean() * molecules_per_um2 * (PIXEL_NM / 1000) ** 2)
    pixel = np.repeat(np.arange(molecules.size), molecules.ravel())
    site = (np.column_stack([pixel % SIDE, pixel // SIDE]) + rng.random((len(pixel), 2))) * PIXEL_NM
    on_membrane = (band & (contrast[cells] > 0.8) & unbroken).flat[pixel]
    extra_blinks = between(rng, 0.5, 6) * np.where(on_membrane, rng.uniform(1, 1.8), 1)
    extra_blinks *= np.where(inside.flat[pixel], 1, rng.uniform(0.1, 1)) * rng.lognormal(-mess / 2, mess, len(pixel))
    molecule = np.repeat(np.arange(len(pixel)), rng.geometric(1 / (1 + extra_blinks)))
    share = rng.uniform(0.2, 0.8) + mess * (
        rng.normal(0, 0.12, count)[cells.flat[pixel]] + rng.normal(0, 0.15) * on_membrane
    )
    channel = (rng.random(len(pixel)) < share)[molecule]

    xy = site[molecule] + rng.normal(0, rng.uniform(12, 40), (len(molecule), 2))
    junk = _artefacts(rng, int(60 * mess**2))
    return (
        np.vstack([xy, junk]),
        np.concatenate([channel, np.full(len(junk), rng.integers(2))]).astype(np.int32),
        np.concatenate([on_membrane[molecule], np.zeros(len(junk), bool)]),
        cells,
    )
