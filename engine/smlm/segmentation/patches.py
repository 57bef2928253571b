"""The patches of a field that are stained above its background, each outlined at the scale that its density allows.

The images here say only whether a pixel is occupied, so that a bead, a nanocluster or a much-blinking molecule weighs
no more than one molecule. A patch is found in coarse pixels and drawn again in finer ones while it holds together.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from scipy import ndimage

from engine.smlm.rendering import Bounds, Raster
from engine.smlm.segmentation.basins import framed
from engine.smlm.segmentation.density import blur, one_per_square

_FINEST_NM, _COARSEST_NM = 30.0, 1600.0  # pixels: a twentieth of a bacterium's width, and of a spread cell's
_SIGMA = 2.0  # pixels of smoothing
_LEAST_OCCUPANCY = 0.13  # below this, chance gaps break a patch up
_ABOVE_BACKGROUND = 3.5  # standard deviations
_CROWDED = 0.4  # an occupancy that leaves enough for pixels of half the area
_BACKGROUND_OCCUPANCY = 0.3  # in the coarsest pixels: any more would leave no room for contrast
_FEWEST_PIXELS = 20  # occupied ones, to show a shape
_SOLID = 2.3  # least half-width in sigmas; a smoothed point or line is narrower
_NARROWEST_NM = 450.0  # no cell is narrower, but origami and nanoclusters are
_SMALLEST_NM2 = 400_000.0  # a small bacterium
# A field has millions of places for molecules to gather by chance, and the blinks of each may fill this many sites.
_BEYOND_CHANCE, _SITES_PER_MOLECULE = 7.0, 12  # standard deviations, and sites
_COMPACT = 0.75  # of the convex hull; an outline that covers less has probably leaked through a gap in the rim
_LEAST_CONTRAST = 1.6  # over the background, with the margin that smoothing adds; less is uneven light
_KEPT = 0.9  # of a patch's sites, for finer outlines to replace it
_SITES_PER_BLOCK = 80


@dataclass(frozen=True, eq=False)
class Patch:
    """`outline` is a polygon of (x, y) in nm, and `middle` its deepest place. `sites` leaves out the background's."""

    outline: np.ndarray
    middle: np.ndarray
    area_nm2: float
    width_nm: float
    sites: float
    solidity: float

    def box(self, margin_nm: float) -> Bounds:
        (left, top), (right, bottom) = self.outline.min(axis=0) - margin_nm, self.outline.max(axis=0) + margin_nm
        return left, right, top, bottom


class _Background:
    """Sites of the background, from an area of this size."""

    def __init__(self, sites: np.ndarray, area_nm2: float) -> None:
        self.sites, self.area_nm2, self.per_nm2 = sites, area_nm2, len(sites) / area_nm2
        self.occupancy = cache(self._occupancy)

    @classmethod
    def of(cls, sites: np.ndarray, extent: Bounds, bright: bool) -> "_Background":
        """The emptiest quarter of the field, or a bright part. Blocks are chosen by their neighbours, for no bias."""
        width, height = np.diff(extent)[::2]
        side_nm = min(np.sqrt(width * height * _SITES_PER_BLOCK / len(sites)), min(width, height) / 6)
        blocks = Raster(extent[0], extent[2], side_nm, (int(height / side_nm), int(width / side_nm)))
        ring = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]])
        around = ndimage.convolve(blocks.count(sites), ring, mode="mirror")
        low, high = np.quantile(around, (0.75, 0.88) if bright else (0, 0.25), method="nearest")
        quiet = (around >= low) & (around <= high)
        return cls(sites[blocks.values_at(quiet, sites)], quiet.sum() * side_nm**2)

    def _occupancy(self, pixel_nm: float) -> float:
        return min(len(one_per_square(self.sites, pixel_nm)) * pixel_nm**2 / self.area_nm2, 1.0)

    def threshold(self, pixel_nm: float, sigma: float) -> float:
        share = self.occupancy(pixel_nm)
        noise = np.sqrt(share * (1 - share) / (4 * np.pi * sigma**2))
        return max(_LEAST_OCCUPANCY, share + _ABOVE_BACKGROUND * noise)


def find_patches(xy: np.ndarray, extent: Bounds, *, bright: bool = False) -> list[Patch]:
    """The patches that could hold a cell, from positions in nm within `extent`.

    `bright` takes the background from a bright part of the field, as uneven illumination calls for.
    """
    sites = one_per_square(xy, _FINEST_NM / 1.5)
    sites = sites[np.argsort(sites[:, 1])]
    width, height = np.diff(extent)[::2]
    if min(width, height) < _NARROWEST_NM or len(sites) < _FEWEST_PIXELS:
        return []
    background = _Background.of(sites, extent, bright)
    pixel_nm = _COARSEST_NM
    while pixel_nm > _FINEST_NM * 1.5 and (
        background.occupancy(pixel_nm) > _BACKGROUND_OCCUPANCY or pixel_nm > max(width, height) / 24
    ):
        pixel_nm /= np.sqrt(2)
    patches: list[Patch] = []
    # Wide smoothing finds a faint cell, and fine pixels a small one.
    for finer, sigma in ((1, _SIGMA), (1, 2 * _SIGMA), (2, _SIGMA), (4, _SIGMA)):
        if finer > 1 and (pixel_nm / finer < _FINEST_NM or background.occupancy(2 * pixel_nm / finer) < 0.04):
            break
        raster = Raster.covering(extent, pixel_nm / finer)
        taken = draw_patches(patches, raster) > 0
        free = sites[~raster.values_at(taken, sites)]
        patches += _patches_on(raster, free, background, extent, sigma, taken)
    return patches


def _patches_on(
    raster: Raster, sites: np.ndarray, background: _Background, extent: Bounds, sigma: float, taken: np.ndarray | None
) -> Iterator[Patch]:
    """`sites` are in the order of y."""
    pixel = raster.pixel_of(sites)
    within = np.flatnonzero(pixel >= 0)
    if len(within) < _fewest_sites(_SMALLEST_NM2, background):
        return
    sites, pixel = sites.take(within, axis=0), pixel[within]
    heights, occupied = sites[:, 1].copy(), np.zeros(raster.shape, np.float32)
    occupied.flat[pixel] = 1
    smooth = blur(occupied, sigma)
    labels, count = ndimage.label(_without_holes(smooth > background.threshold(raster.pixel_nm, sigma)))
    held = np.bincount(labels.ravel()[pixel], minlength=count + 1)
    near = np.where(labels > 0, labels, cv2.dilate(labels.astype(np.float32), np.ones((5, 5), np.uint8)))
    enough = np.bincount(labels[occupied > 0], minlength=count + 1)
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        mask = labels[box] == number
        if held[number] < _FEWEST_PIXELS or (taken is not None and taken[box][mask].any()):
            continue
        corner = raster.to_nm(np.array([box[1].start, box[0].start]))
        patch = _measured(mask, corner, raster.pixel_nm, sigma, held[number], background)
        solid = patch.width_nm >= max(2 * _SOLID * sigma * raster.pixel_nm, _NARROWEST_NM)
        worth = _worth(patch) if solid and enough[number] >= _FEWEST_PIXELS and _stands_out(patch, background) else 0.0
        finer: list[Patch] = []
        pixel_nm = raster.pixel_nm / np.sqrt(2)
        if pixel_nm >= _FINEST_NM and (not worth or np.quantile(smooth[box][mask], 0.75) > _CROWDED):
            left, right, top, bottom = patch.box(2 * sigma * raster.pixel_nm)
            around = max(left, extent[0]), min(right, extent[1]), max(top, extent[2]), min(bottom, extent[3])
            # Coarse pixels may have shown only part of a cell, so all that lies about it is looked at.
            band = sites[slice(*np.searchsorted(heights, (top, bottom)))]
            found = _patches_on(Raster.covering(around, pixel_nm), band, background, extent, sigma, None)
            finer = [each for each in found if (at := raster.pixel_of(each.middle)[0]) >= 0 and near.flat[at] == number]
        if not worth or (sum(map(_worth, finer)) >= _KEPT * worth and not _is_shattered(patch, finer)):
            yield from finer
        else:
            yield patch


def _without_holes(mask: np.ndarray) -> np.ndarray:
    flooded = framed(mask).view(np.uint8)
    cv2.floodFill(flooded, None, (0, 0), 2)
    return flooded[1:-1, 1:-1] != 2


def _stands_out(patch: Patch, background: _Background) -> bool:
    return patch.area_nm2 >= _SMALLEST_NM2 and patch.sites >= _fewest_sites(patch.area_nm2, background)


def _fewest_sites(area_nm2: float, background: _Background) -> float:
    """Beyond the background's, for a patch of this area to stand out."""
    expected = background.per_nm2 * area_nm2
    chance = _BEYOND_CHANCE * np.sqrt(_SITES_PER_MOLECULE * (expected + _SITES_PER_MOLECULE))
    return float(max(chance, (_LEAST_CONTRAST - 1) * expected))


def _is_shattered(patch: Patch, parts: Sequence[Patch]) -> bool:
    """Cells that are told apart are each more compact than their heap was, and the fragments of one cell are less."""
    solidity = np.average([part.solidity for part in parts], weights=[part.sites for part in parts])
    return len(parts) > 1 and patch.solidity >= _COMPACT and float(solidity) < patch.solidity


def _worth(patch: Patch) -> float:
    return patch.sites * min(1, patch.solidity / _COMPACT)


def _measured(
    mask: np.ndarray, corner: np.ndarray, pixel_nm: float, sigma: float, sites: int, background: _Background
) -> Patch:
    """The patch of a mask, with the gaps in its rim closed."""
    reach = int(2 * sigma)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1, 2 * reach + 1))
    closed = cv2.morphologyEx(framed(mask, width=reach + 1).view(np.uint8), cv2.MORPH_CLOSE, disc)
    contour = max(cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)
    cv2.fillPoly(closed, [contour], 1)
    area_nm2 = np.count_nonzero(closed) * pixel_nm**2
    depth = cv2.distanceTransform(closed, cv2.DIST_L2, 5)
    return Patch(
        outline=corner + (contour[:, 0] - reach - 0.5) * pixel_nm,
        middle=corner + (np.array(np.unravel_index(depth.argmax(), depth.shape))[::-1] - reach - 0.5) * pixel_nm,
        area_nm2=area_nm2,
        width_nm=(2 * float(depth.max()) - 1) * pixel_nm,
        sites=max(sites - background.per_nm2 * area_nm2, 1.0),
        solidity=cv2.contourArea(contour) / max(cv2.contourArea(cv2.convexHull(contour)), 1),
    )


def draw_patches(patches: Sequence[Patch], raster: Raster) -> np.ndarray:
    """An image of the patches, numbered from 1."""
    image = np.zeros(raster.shape, np.int32)
    for number, patch in enumerate(patches, 1):
        corners = raster.to_pixels(patch.outline) - 0.5
        if len(corners := corners[np.isfinite(corners[:, 0])]):
            cv2.fillPoly(image, [(16 * corners).round().astype(np.int32)], number, shift=4)
    return image
