"""The connected components of a graph. SciPy's take longer to load and to check their input than these to find."""

import numpy as np

from engine.smlm.mixture.strips import kernel


def components(count: int, one: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Each node's component, numbered in the nodes' order. Links run from `one` to each node in its row of `others`."""
    labels = np.arange(count, dtype=np.int64)
    _join(labels, *(np.ascontiguousarray(ends, np.int64) for ends in (one, others)))
    return labels


@kernel
def _join(parents: np.ndarray, one: np.ndarray, others: np.ndarray) -> None:
    """Rem's union-find, in which a parent never comes after its child. Then the roots are numbered."""
    for link in range(len(one)):
        for column in range(others.shape[1]):
            low, high = one[link], others[link, column]
            while parents[low] != parents[high]:
                if parents[low] > parents[high]:
                    low, high = high, low
                parents[high], high = parents[low], parents[high]
    found = 0
    for node in range(len(parents)):
        is_root = parents[node] == node
        parents[node] = found if is_root else parents[parents[node]]
        found += is_root
