"""From outlines to numbered cells, by seeds and a watershed, and the user's corrections to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from scipy import ndimage
from skimage.morphology import reconstruction
from skimage.segmentation import watershed

from engine.smlm.annotation.edits import BACKGROUND
from engine.smlm.annotation.tracing import Tracing
from engine.smlm.field import Field
from engine.smlm.rendering import Raster
from engine.smlm.segmentation.density import blur, density_images
from engine.smlm.segmentation.edits import CellEdit, Place, standing_picks
from engine.smlm.segmentation.model import FULL_DEPTH_NM, Outlines

_SEED_PROMINENCE = 0.1  # how far the depth must dip between two seeds
_NEW_CELL_RADIUS_NM = 6000.0
_EDGE_NM = 400.0
_UNSTAINED = 0.1
_MEMBRANE_PIXEL_NM = 200.0

Pixel = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Cells:
    """An image of cell numbers, 0 between cells, with each cell's seed as (row, column) and the cell of each pick."""

    raster: Raster
    image: np.ndarray
    depth: np.ndarray
    seeds: Mapping[int, Pixel]
    picks: Mapping[Place, int] = field(default_factory=dict)

    @property
    def picked(self) -> frozenset[int]:
        return frozenset(self.picks.values()) - {0}

    def picks_in(self, cell: int) -> list[Place]:
        return [place for place, number in self.picks.items() if number == cell]

    def number_at(self, place: Place) -> int:
        return int(self.raster.values_at(self.image, np.array([place]))[0])

    def edits_for_click(self, place: Place) -> list[CellEdit]:
        """What picks the cell there or, if it is picked, drops it."""
        if not (number := self.number_at(place)):
            return []
        return [CellEdit("unpick", pick) for pick in self.picks_in(number)] or [CellEdit("pick", place)]

    @property
    def seeds_nm(self) -> np.ndarray:
        """(x, y) of each seed, in the order of `seeds`."""
        return self.raster.to_nm(np.array(list(self.seeds.values())).reshape(-1, 2)[:, ::-1] + 0.5)

    @property
    def cut_by_edge(self) -> frozenset[int]:
        inner = max(round(_EDGE_NM / self.raster.pixel_nm), 1)
        rims = self.image[:inner], self.image[-inner:], self.image[:, :inner], self.image[:, -inner:]
        return frozenset(np.unique(np.concatenate([rim.ravel() for rim in rims])).tolist()) - {0}


def outlines_from_membrane(field: Field, is_membrane: np.ndarray) -> Outlines:
    """Outlines with no network: cells are the rooms between membranes, unless they are all but empty."""
    raster = Raster.over(field, _MEMBRANE_PIXEL_NM)
    sites = density_images(field.xy, raster)[..., 1]
    membrane = sites * raster.count(field.xy[is_membrane]) / np.maximum(raster.count(field.xy), 1)
    ridge, around = blur(membrane, 1.5), blur(sites, 25)
    wall = ridge > 0.15 * around + 0.03
    wall &= _areas(ndimage.label(wall)[0]) > 60  # a lone cluster is no wall
    depth = blur(ndimage.distance_transform_edt(~wall) * raster.pixel_nm / FULL_DEPTH_NM, 2)
    rooms = watershed(-depth, _peaks(depth, ~wall), mask=~wall)
    interior = is_stained(rooms, sites) & ~wall
    # Each part of a wall goes to the nearest interior.
    beyond = ndimage.distance_transform_edt(~interior) * raster.pixel_nm / FULL_DEPTH_NM
    inside = interior | (wall & (beyond < 0.6))
    return Outlines(raster, inside.astype(np.float32), (depth * interior - beyond).astype(np.float32))


def is_stained(rooms: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Where a numbered room holds enough of the relative density `sites` to be a cell, not the space between cells."""
    return (np.bincount(rooms.ravel(), sites.ravel()) > _UNSTAINED * np.bincount(rooms.ravel()))[rooms]


def _peaks(depth: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The distinct peaks, numbered."""
    levelled = reconstruction(depth - np.float32(_SEED_PROMINENCE), depth)
    # What is left of a peak is a plateau that no higher ground touches.
    peaks = levelled - reconstruction(levelled - np.float32(1e-4), levelled) > 5e-5
    return ndimage.label(peaks & inside, np.ones((3, 3)))[0]


def find_cells(outlines: Outlines, smallest_um2: float) -> Cells:
    """Seed each distinct peak of depth and flood from there, so that a shared membrane is split along its middle."""
    raster, depth = outlines.raster, blur(outlines.depth, 1.0)
    if outlines.cells is None:
        inside = _without_holes(outlines.inside > 0.5)
        image = watershed(-depth, _peaks(depth, inside), mask=inside)
    else:
        image = outlines.cells
    if (small := _areas(image) * (raster.pixel_nm / 1000) ** 2 < smallest_um2)[image > 0].any():
        image = watershed(-depth, image * ~small, mask=image > 0)
    numbers = np.unique(np.append(image, 0))
    image = np.searchsorted(numbers, image).astype(np.int32)
    boxes = enumerate(ndimage.find_objects(image), 1)
    return Cells(raster, image, depth, {number: _middle(image[box] == number, box) for number, box in boxes})


def _areas(labels: np.ndarray) -> np.ndarray:
    return np.bincount(labels.ravel())[labels]


def _without_holes(inside: np.ndarray) -> np.ndarray:
    gaps = ndimage.label(~inside)[0]
    return inside | (_areas(gaps) < 12)


def _middle(mask: np.ndarray, box: tuple[slice, slice]) -> Pixel:
    room = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    row, column = np.unravel_index(room.argmax(), room.shape)
    return int(row) + box[0].start, int(column) + box[1].start


def apply_edits(cells: Cells, edits: Sequence[CellEdit]) -> Cells:
    """Make the corrections in order. Untouched cells keep their numbers; an edit that meets no cell does nothing."""
    if not edits:
        return cells
    image, seeds = cells.image.copy(), dict(cells.seeds)
    unused = max(seeds, default=0) + 1
    for edit in edits:
        at = _pixel(cells.raster, edit.at)
        if at is None:
            continue
        number = int(image[at])
        if edit.action == "add":
            if seeds.get(number) != at:
                seeds[unused] = at
                _grow_new_cell(cells, image, seeds, unused)
                unused += 1
        elif number and edit.action in ("remove", "erase"):
            area = image == number
            image[area] = 0
            del seeds[number]
            if edit.action == "remove":
                rim = ndimage.binary_dilation(area)
                image[area] = watershed(-cells.depth, image * rim, mask=area | (rim & (image > 0)))[area]
        elif number and edit.other and (other := _pixel(cells.raster, edit.other)):
            joined = int(image[other])
            if joined not in (0, number):
                image[image == joined] = number
                del seeds[joined]
    corrected = replace(cells, image=image, seeds=seeds)
    return replace(corrected, picks=standing_picks(edits, corrected.number_at))


def edits_for_seeds(cells: Cells, tracing: Tracing) -> list[CellEdit]:
    """What gives each traced cell seed a cell to itself, and leaves each background seed outside every cell."""
    edits, claimed = [], set()
    for kind in ("cell", BACKGROUND):
        for x, y in tracing.seeds(kind).tolist():
            number = cells.number_at((x, y))
            if number in claimed or (kind == "cell" and not number):
                edits.append(CellEdit("add", (x, y)))
            if number and kind == BACKGROUND:
                edits.append(CellEdit("erase", (x, y)))
            elif number:
                claimed.add(number)
    return edits


def _pixel(raster: Raster, place: tuple[float, float]) -> Pixel | None:
    index = int(raster.pixel_of(np.array(place))[0])
    return divmod(index, raster.shape[1]) if index >= 0 else None


def _grow_new_cell(cells: Cells, image: np.ndarray, seeds: dict[int, Pixel], new: int) -> None:
    """Split the cell that the new seed lies in or, between cells, take the free space around it."""
    at, old = seeds[new], int(image[seeds[new]])
    area, markers = image == old, np.zeros_like(image)
    markers[at] = new
    if old:
        # The old seed moves to the middle of the part that is far from the new one.
        rows, columns = np.nonzero(area)
        distance = np.hypot(rows - at[0], columns - at[1])
        if old <= max(cells.seeds, default=0) and distance.max() > 0:
            far = np.zeros_like(area)
            far[rows, columns] = distance >= np.median(distance)
            seeds[old] = _middle(far, np.s_[0:, 0:])
        markers[seeds[old]] = old
    else:
        rows, columns = np.ogrid[: image.shape[0], : image.shape[1]]
        area &= np.hypot(rows - at[0], columns - at[1]) * cells.raster.pixel_nm < _NEW_CELL_RADIUS_NM
    # Without a pull towards its seed, one that is not on a peak would be flooded round and get nothing.
    grown = watershed(-cells.depth, markers, mask=area, compactness=cells.raster.pixel_nm / 5000)
    image[grown > 0] = grown[grown > 0]
