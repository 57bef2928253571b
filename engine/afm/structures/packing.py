"""Whether the parts of a molecule fit together, judged by one atom of each residue."""

from collections.abc import Sequence

import numpy as np

from engine import limits
from engine.afm.structures.atoms import Atoms
from engine.afm.structures.residues import is_backbone, is_first_location

COPIES = limits.Limit(10_000, "copies in one assembly")  # the largest capsids have a few thousand subunits
CONTACT_NM = 1.2  # between the Cα atoms of two long side chains that touch
FOLDED_RESIDUES = 50  # a shorter chain is a peptide, smaller than nearly any folded domain

_CLASH_NM = 0.27  # no two Cα atoms are closer, even across a cis peptide bond
_MOST_CLASHING = 0.02  # of the residues; a crystal can have a few on a symmetry axis


def is_landmark(atoms: Atoms, kinds: np.ndarray) -> np.ndarray:
    """The backbone or, in a file that has none, the first atom of each residue."""
    backbone = is_backbone(atoms, kinds) & is_first_location(atoms)
    return backbone if backbone.any() else np.diff(atoms.residues, prepend=-1) > 0


def clash(parts: Sequence[np.ndarray]) -> bool:
    """Whether parts, each an array of positions, run into one another."""
    from scipy.spatial import KDTree

    points, owners = _pooled(parts)
    nearest = KDTree(points).query(points, k=2, distance_upper_bound=_CLASH_NM)[1]
    others = np.append(owners, -1)[nearest]  # an index past the end means no neighbour
    return bool(((others >= 0) & (others != owners[:, None])).any(axis=1).mean() > _MOST_CLASHING)


def connected(parts: Sequence[np.ndarray], gap_nm: float = CONTACT_NM) -> bool:
    """Whether one can get from any part to any other in steps of at most `gap_nm`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    points, owners = _pooled(parts)
    # One point of a part in each small cell bounds the number of pairs, however dense the file.
    cells = np.column_stack([owners, np.floor(points / (gap_nm / 4))])
    kept = np.unique(cells, axis=0, return_index=True)[1]
    pairs = owners[kept][KDTree(points[kept]).query_pairs(gap_nm, output_type="ndarray")]
    pairs = pairs[pairs[:, 0] != pairs[:, 1]].astype(np.int32)
    graph = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(parts), len(parts)))
    return len(set(connected_components(graph, directed=False)[1][owners])) == 1


def _pooled(parts: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate(parts), np.repeat(np.arange(len(parts)), [len(part) for part in parts])
