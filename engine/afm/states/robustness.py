"""The paper's noise test: does each state keep its frames when noise is added and the stack is sorted afresh?"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from engine.afm.recorded import NOISE_TESTED
from engine.afm.stack import Stack
from engine.afm.states.mixture import overlaps
from engine.afm.states.result import Clustering
from engine.afm.states.sorting import sort_usable_frames
from engine.history import History
from engine.running.progress import Progress, part, silent

NOISE_SHARES = (0.01, 0.03, 0.05, 0.10)
TESTED_FRAMES = 10_000
_SURVEYED_FRAMES = 200


def noise_test(
    stack: Stack, clustering: Clustering, shares: Sequence[float] = NOISE_SHARES, *, progress: Progress = silent
) -> pd.DataFrame:
    """Each state's Jaccard index under Gaussian noise whose deviations are these shares of the tallest height."""
    chosen = np.sort(clustering.distinct[:TESTED_FRAMES])
    clean, rng, rows = stack.take(chosen), np.random.default_rng(clustering.settings.seed), []
    tallest_nm = tallest_height(stack.heights[clustering.distinct[:_SURVEYED_FRAMES]])
    for done, share in enumerate(shares):
        noise_nm = share * tallest_nm
        noisy = replace(clean, heights=clean.heights + noise_nm * rng.standard_normal(clean.heights.shape, np.float32))
        step = part(progress, done / len(shares), (done + 1) / len(shares))
        again = sort_usable_frames(noisy, clustering.settings, step)
        for state, index in enumerate(jaccard_indices(clustering.state[chosen], again.state)):
            rows.append((100 * share, noise_nm, again.count, state, index))
    return pd.DataFrame(rows, columns=["noise_percent", "noise_nm", "states_found", "state", "jaccard"])


def with_noise_test(history: History, test: pd.DataFrame) -> History:
    """The history of some states, once `noise_test` has given this table for them."""
    return history.then(NOISE_TESTED, {"noise_percent": test["noise_percent"].unique()}, least=test["jaccard"].min())


def tallest_height(heights: np.ndarray) -> float:
    """The top of the taller frames over their floor. A median filter removes spikes, and a percentile spoilt frames."""
    from scipy import ndimage  # slow to load

    smooth = ndimage.median_filter(heights, (1, 3, 3))
    return float(np.percentile(smooth.max(axis=(1, 2)), 90) - np.median(smooth.min(axis=(1, 2))).clip(0))


def jaccard_indices(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """For each label in `before`, its frames' intersection over union with the best match in `after`."""
    both = overlaps(before, after)
    return (both / np.maximum(both.sum(axis=1, keepdims=True) + both.sum(axis=0) - both, 1)).max(axis=1)
