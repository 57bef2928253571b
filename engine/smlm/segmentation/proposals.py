"""From the network's proposals and the stained patches to the cells that the data show.

The network divides whatever it is given into rounded cells. So a wall that the data do not show is taken out where
that leaves one convincing cell, a patch with no walls is one cell, and proposals with nothing to show are dropped.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from skimage.segmentation import watershed

from engine.smlm.segmentation.basins import depth_in, peaks, renumbered
from engine.smlm.segmentation.density import blur
from engine.smlm.segmentation.evidence import DOUBTFUL_BELOW, Counts, Evidence, padded, weigh, weigh_all

_WALL_CONTRAST = 0.7  # a wall shows if it rises this share of the way from the cells' interior to their rims
_CONVEX, _BENT = 0.88, 0.7  # shares of the convex hull that a round cell and a bent rod cover
_WAIST = 0.85  # of the width on either side
_FREE = 0.35  # of an outline: a cell that touches others along less stands free
_FEW = 3
CLEAR_RIM = 0.75  # of confidence
_SLIVER = 0.2  # of the largest cell in a patch
_FAINTEST = 0.25  # of the confident cells' density, for a doubtful neighbour to be more than background
_TISSUE_RIMS = 0.05  # of a group of cells: fewer with rims than this, beyond the first, could be chance
_NECK = 0.45  # of a patch's half-width: how much narrower a neck must be to part two cells
_FAINTEST_OUTLINE = 0.25  # of confidence, for a patch to be reported at all
_STRAY_MEMBRANE = 0.3  # of all sites; in the pellets that the network learnt from it is under 0.1
_MOSTLY_CLOSED = 0.6  # of the cells
_PEELS = 6  # pixels by which smoothing may have widened a patch


def _contacts(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each two pixels that touch across a wall: their cells as (2, contact), and the first's flat index."""
    index = np.arange(cells.size).reshape(cells.shape)
    found = []
    for first, second in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
        a, b = cells[first], cells[second]
        wall = (a != b) & (a > 0) & (b > 0)
        found.append(np.stack([np.minimum(a[wall], b[wall]), np.maximum(a[wall], b[wall]), index[first][wall]]))
    both = np.hstack(found)
    return both[:2], both[2]


def _groups(pairs: np.ndarray, count: int) -> np.ndarray:
    """A number for each of `count` cells, shared by those that the pairs link."""
    return connected_components(coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (count, count)), directed=False)[1]


def _solidity(mask: np.ndarray) -> float:
    contour = max(cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)
    return cv2.contourArea(contour) / max(cv2.contourArea(cv2.convexHull(contour)), 1)


def without_false_walls(cells: np.ndarray, counts: Counts) -> np.ndarray:
    """Join the pieces of a long or large cell: nothing marks the walls between them, and together they have a rim."""
    pairs, pixels = _contacts(cells)
    if not len(pixels):
        return cells
    count, smooth = int(cells.max()) + 1, blur(counts.image, 1.0).ravel()
    edge = cv2.morphologyEx(cells.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)) > 0
    walls, wall = np.unique(pairs[0] * count + pairs[1], return_inverse=True)
    sides = np.stack(np.divmod(walls, count))
    rim, interior = (
        np.bincount(cells[part], counts.image[part], count)[sides].sum(axis=0)
        / np.bincount(cells[part], minlength=count)[sides].sum(axis=0).clip(1)
        for part in (edge, ~edge)
    )
    # A false wall ends on the rim, so its median is taken.
    level = ndimage.median(smooth[pixels], wall, np.arange(len(walls)))
    unmarked = (level < interior + _WALL_CONTRAST * (rim - interior)) & (level > _FAINTEST * interior)
    joined, owner, boxes = cells.copy(), np.arange(count), dict(enumerate(ndimage.find_objects(cells), 1))
    for index in np.argsort(level / np.maximum(rim, 1e-6)):
        kept, other = sorted(owner[sides[:, index]].tolist())
        both = zip(boxes[kept], boxes[other], strict=True)
        box = padded(tight := tuple(np.s_[min(a.start, b.start) : max(a.stop, b.stop)] for a, b in both))
        if kept != other and _are_one_cell(joined[box], kept, other, bool(unmarked[index])):
            mask = (joined[box] == kept) | (joined[box] == other)
            if weigh(mask, box, counts).rim >= DOUBTFUL_BELOW:
                joined[box][mask], owner[owner == other], boxes[kept] = kept, kept, tight
    return joined


def _are_one_cell(cells: np.ndarray, first: int, second: int, unmarked: bool) -> bool:
    """By shape. Two cells have a waist where they meet. Lengths of a free rod have none, whatever lies between them."""
    a, b, cross = cells == first, cells == second, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    both, depth = a | b, depth_in(a | b)
    wall = b & cv2.dilate(a.view(np.uint8), cross).view(bool)
    if depth[wall].max(initial=0) < _WAIST * min(depth[a].max(), depth[b].max()):
        return False
    around = cells[cv2.dilate(both.view(np.uint8), cross).view(bool) & ~both]
    if np.count_nonzero(around) < _FREE * len(around) and depth.max() * _WAIST <= max(depth_in(a).max(), depth_in(b).max()):
        return _solidity(both) >= _BENT
    return unmarked and _solidity(both) >= _CONVEX


def rimmed(evidence: dict[int, Evidence]) -> list[int]:
    """The cells whose rims show. Bright objects can half enclose a few rooms by chance, so a few must show clearly."""
    some = [number for number, each in evidence.items() if each.rim >= DOUBTFUL_BELOW]
    return some if len(some) > _FEW else [number for number in some if evidence[number].rim >= CLEAR_RIM]


def shown_cells(proposed: np.ndarray, patches: np.ndarray, counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    """Numbered cells, and where those lie that are a patch with no rim. Both arguments are numbered images."""
    evidence = weigh_all(proposed, counts)
    cells, flat = _with_stained_neighbours(proposed, evidence), np.zeros(proposed.shape, bool)
    sure = np.isin(proposed, rimmed(evidence))
    for number, tight in enumerate(ndimage.find_objects(patches), 1):
        if tight is None:
            continue
        patch = patches[box := padded(tight)] == number
        within = np.bincount(proposed[box][patch & sure[box]], minlength=1)
        least = _SLIVER * within.max()
        held = [cell for cell in np.flatnonzero(within > least) if within[cell] > evidence[cell].area / 2]
        peeled = _peeled(patch, counts.image[box])
        if len(held) > 1 or (within.max() > _CONVEX * peeled.sum() and len(np.unique(cells[box][patch])) <= 2):
            continue
        weighed = ((part, weigh(part, box, counts)) for part in _parted_at_necks(peeled))
        needed = DOUBTFUL_BELOW if cells[box][patch].any() else _FAINTEST_OUTLINE
        parts = [(part, each) for part, each in weighed if each.confidence >= needed]
        if not parts or (held and max(each.rim for _, each in parts) < DOUBTFUL_BELOW):
            continue
        old = cells[box]
        share = (np.bincount(old[patch], minlength=cells.max() + 1) / np.bincount(cells.ravel()).clip(1))[old]
        if np.count_nonzero(patch & (old > 0) & (share < 0.5)) > patch.sum() / 4:
            continue  # a bright part of larger cells
        old[share >= 0.5] = 0
        for part, each in parts:
            old[part] = cells.max() + 1
            flat[box] |= part & (each.rim < _FAINTEST_OUTLINE)
    return renumbered(cells), flat


def is_unfamiliar(cells: np.ndarray, flat: np.ndarray, counts: Counts) -> bool:
    """Whether the stain lies mostly in lines or spots that outline no cell, as on filaments, organelles or beads."""
    evidence = weigh_all(cells, counts)
    sure = rimmed(evidence)
    explained = ndimage.binary_dilation(np.isin(cells, sure) | flat, iterations=2)
    if counts.membrane[~explained].sum() > _STRAY_MEMBRANE * counts.image.sum():
        return True
    # A mesh encloses some rooms by chance, but a stain that is all on membranes would close nearly every cell.
    hollow, closed = np.array([(each.hollow, each.confidence >= DOUBTFUL_BELOW) for each in evidence.values()] or [(0, 1)]).T
    return bool(hollow.sum() > max(len(hollow) / 4, _FEW) and closed.mean() < _MOSTLY_CLOSED)


def _with_stained_neighbours(proposed: np.ndarray, evidence: dict[int, Evidence]) -> np.ndarray:
    """The cells with a rim, and the stained ones that adjoin them, as in a tissue where some membranes are faint."""
    count, sure = int(proposed.max()) + 1, rimmed(evidence)
    if not sure:
        return np.zeros_like(proposed)
    density = np.zeros(count)
    density[list(evidence)] = [each.density for each in evidence.values()]
    stained = density >= _FAINTEST * np.median(density[sure])
    stained[sure] = True
    pairs = _contacts(proposed)[0]
    group = _groups(pairs[:, stained[pairs].all(axis=0)], count)
    tissue = (np.bincount(group[sure], minlength=count) > 1 + _TISSUE_RIMS * np.bincount(group, minlength=count))[group]
    tissue[[number for number, each in evidence.items() if each.rim >= _FAINTEST_OUTLINE and stained[number]]] = True
    return proposed * tissue[proposed]


def _peeled(patch: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Without the layers that smoothing added: those under half as dense as the densest near the outline."""
    layer = np.ceil(cv2.distanceTransform(patch.view(np.uint8), cv2.DIST_L2, 5)).clip(max=_PEELS + 1).astype(int)
    density = (np.bincount(layer[patch], sites[patch], _PEELS + 2) / np.bincount(layer[patch], None, _PEELS + 2).clip(1))
    return layer >= max(int(np.argmax(density[: _PEELS + 1] >= 0.35 * density[: _PEELS + 1].max())), 1)


def _parted_at_necks(patch: np.ndarray) -> Iterator[np.ndarray]:
    if patch.any():
        depth = depth_in(patch)
        parts = watershed(-depth, peaks(depth / depth.max(), patch, _NECK), mask=patch)
        yield from (parts == number for number in range(1, parts.max() + 1))
