"""Making molecules whole across a periodic box of any shape, without knowing their bonds.

Atoms that follow one another along a chain are near each other, so each is moved to the image nearest the one before.
That makes pieces. The first frame shows which pieces touch, and in every frame each is moved to keep that contact.
"""

import itertools
from typing import NamedTuple

import numba
import numpy as np
from numba.extending import register_jitable

from engine.afm.structures.atoms import Atoms

_LONGEST_STEP_NM = 1.3  # from a side chain's end to the next residue
_CONTACT_NM = 1.2  # between the first atoms of two residues
# Where a piece touches another in several images, as in a crystal's cell, the file's own arrangement is favoured.
_FAVOUR = 4


class Joints(NamedTuple):
    """Rows of (start, stop, own atom, other atom): the atoms from start to stop go where `own` is nearest `other`."""

    pieces: np.ndarray

    def make_whole(self, positions: np.ndarray, boxes: np.ndarray) -> None:
        """Mend (frame, atom, 3) positions in place."""
        if boxes.any():
            far = (boxes.diagonal(axis1=1, axis2=2).min(axis=1) / 2).astype(np.float32)
            assert positions.flags.c_contiguous  # or reshaping would make a copy
            _make_whole(positions.reshape(len(positions), -1), boxes, far, 3 * self.pieces)

    def with_loose_molecules(self, atoms: Atoms, loose: np.ndarray, anchor: int) -> "Joints":
        """Also gather the residues of the `loose` mask, such as lipids, around the atom `anchor`."""
        starts = atoms.residue_starts
        rows = np.column_stack([starts, np.append(starts[1:], len(atoms)), starts, np.full(len(starts), anchor)])
        return Joints(np.concatenate([self.pieces, rows[loose[starts]]]))


def nearest_image(vectors: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(..., 3) vectors, shortened by whole box vectors. `boxes` is one box, or one for each vector."""
    for axis in (2, 1, 0):
        length = np.where(boxes[..., axis, axis] > 0, boxes[..., axis, axis], np.inf)
        vectors = vectors - np.rint(vectors[..., axis] / length)[..., None] * boxes[..., axis, :]
    return vectors


def find_joints(atoms: Atoms, body: np.ndarray, polymer: np.ndarray, positions: np.ndarray, box: np.ndarray) -> Joints:
    """How to keep the atoms of the `body` mask together, judging by one frame."""
    if not box.any():
        return Joints(np.zeros((0, 4), np.int64))
    landmarks = atoms.residue_starts[body[atoms.residue_starts]]
    ends = np.append(atoms.residue_starts[1:], len(atoms))[atoms.residues[landmarks]]
    steps = np.linalg.norm(nearest_image(positions[landmarks[1:]] - positions[ends[:-1] - 1], box), axis=1)
    chained = (ends[:-1] == landmarks[1:]) & polymer[landmarks[:-1]] & polymer[landmarks[1:]]
    opens = np.append(True, ~chained | (steps > _LONGEST_STEP_NM))
    starts, stops = landmarks[opens], ends[np.append(opens[1:], True)]
    pieces = np.column_stack([starts, stops, starts, starts])
    if len(pieces) == 1:
        return Joints(pieces)

    whole = positions[None].copy()
    Joints(pieces).make_whole(whole, box[None])
    links = _link_pieces(whole[0, landmarks].astype(float), np.cumsum(opens) - 1, box)
    return Joints(np.column_stack([pieces[links[:, 0], :2], landmarks[links[:, 1:]]]))


def _link_pieces(points: np.ndarray, owners: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Rows of (piece, own point, other point), each piece after the one that it hangs on; widest contacts first."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree

    count = owners[-1] + 1
    pairs, widths = _contacts(points, owners, box)
    graph = coo_array((1 / widths, owners[pairs].T.astype(np.int32)), shape=(count, count)).tocsr()
    tree = minimum_spanning_tree(graph)
    touching = {(owners[a], owners[b]): (a, b) for pair in pairs.tolist() for a, b in (pair, pair[::-1])}
    groups = connected_components(tree, directed=False)[1][owners]

    links: list[tuple[int, int, int]] = []
    for group in np.argsort(-np.bincount(groups), kind="stable"):
        members = np.flatnonzero(groups == group)
        middle = int(members[len(members) // 2])
        order, parents = breadth_first_order(tree, owners[middle], directed=False)
        links.append((order[0], middle, links[0][1] if links else middle))  # what touches nothing stays near the rest
        links += [(piece, *touching[piece, parents[piece]]) for piece in order[1:]]
    return np.array(links)


def _contacts(points: np.ndarray, owners: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each two pieces that touch: the closest pair of points at their widest contact, and how wide that is."""
    from scipy.spatial import KDTree

    inverse = np.linalg.inv(box)
    cells = np.floor(points @ inverse)
    shifts = np.array(list(itertools.product((-1, 0, 1), repeat=3)))
    fractions = points @ inverse - cells + shifts[:, None]
    margin = _CONTACT_NM * np.linalg.norm(inverse, axis=0)
    image, original = np.nonzero((np.abs(fractions - 0.5) < 0.5 + margin).all(axis=2))
    inside, around = KDTree(fractions[len(shifts) // 2] @ box), KDTree(fractions[image, original] @ box)
    near = inside.sparse_distance_matrix(around, _CONTACT_NM, output_type="ndarray")
    near = near[owners[near["i"]] < owners[original[near["j"]]]]
    near = near[np.argsort(near["v"])]
    pairs = np.column_stack([near["i"], original[near["j"]]])
    moves = shifts[image[near["j"]]] + cells[pairs[:, 0]] - cells[pairs[:, 1]]
    faces, closest, widths = np.unique(np.hstack([owners[pairs], moves]), axis=0, return_index=True, return_counts=True)
    widths = widths * np.where(faces[:, 2:].any(axis=1), 1, _FAVOUR)
    widest_first = np.argsort(-widths, kind="stable")
    best = widest_first[np.unique(faces[widest_first, :2], axis=0, return_index=True)[1]]
    return pairs[closest[best]], widths[best]


@numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def _make_whole(values: np.ndarray, boxes: np.ndarray, far: np.ndarray, pieces: np.ndarray) -> None:
    """A row of `values` is a frame's x, y, z, x, y, z and so on, and `pieces` count in those."""
    for index in range(len(values)):
        frame, box = values[index], boxes[index]
        for piece in range(len(pieces) if box[0, 0] > 0 else 0):
            start, stop = pieces[piece, 0], pieces[piece, 1]
            broken = False
            for at in range(np.uint64(start), np.uint64(stop - 3)):  # vectorised; most pieces are whole
                broken |= abs(frame[at + np.uint64(3)] - frame[at]) >= far[index]
            for atom in range(start + 3, stop if broken else start, 3):
                _move_near(frame, atom, atom + 3, atom, atom - 3, box)
            _move_near(frame, start, stop, pieces[piece, 2], pieces[piece, 3], box)


@register_jitable(error_model="numpy")
def _move_near(frame: np.ndarray, start: int, stop: int, own: int, other: int, box: np.ndarray) -> None:
    c = np.rint((frame[other + 2] - frame[own + 2]) / box[2, 2])
    b = np.rint((frame[other + 1] - frame[own + 1] - c * box[2, 1]) / box[1, 1])
    a = np.rint((frame[other] - frame[own] - c * box[2, 0] - b * box[1, 0]) / box[0, 0])
    for atom in range(start, stop if a != 0 or b != 0 or c != 0 else start, 3):
        frame[atom] += a * box[0, 0] + b * box[1, 0] + c * box[2, 0]
        frame[atom + 1] += b * box[1, 1] + c * box[2, 1]
        frame[atom + 2] += c * box[2, 2]
