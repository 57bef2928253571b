"""The connected components of a graph. SciPy's take longer to load and to check their input than these to find."""

import numpy as np

from engine.smlm.mixture.strips import kernel


def components(count: int, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Each node's component, given links from `one` to `other`. They are numbered in the order of the nodes."""
    labels = np.arange(count, dtype=np.int64)
    _join(labels, *(np.ascontiguousarray(ends, np.int64) for ends in (one, other)))
    return labels


@kernel
def _join(parents: np.ndarray, one: np.ndarray, other: np.ndarray) -> None:
    """Rem's union-find, in which a parent never comes after its child. Then the roots are numbered."""
    for link in range(len(one)):
        low, high = one[link], other[link]
        while parents[low] != parents[high]:
            if parents[low] > parents[high]:
                low, high = high, low
            parents[high], high = parents[low], parents[high]
    found = 0
    for node in range(len(parents)):
        is_root = parents[node] == node
        parents[node] = found if is_root else parents[parents[node]]
        found += is_root
