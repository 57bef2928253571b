"""Whether the molecule is seen to rotate, which alone tells its own shape from what the tip adds.

That the frames differ is not enough, since those of a molecule at rest in several states do too. Nor is a spread of
registered angles, since each state may fit the others best at an angle of its own. The same shape must recur at
another angle.
"""

import numpy as np

from engine.afm.registration import register
from engine.afm.stack import Stack
from engine.afm.tips import thresholds
from engine.afm.tips.survey import superposed
from engine.afm.tips.template import moved


def turned_share(stack: Stack, noise_nm: float) -> float:
    """Of the pairs of frames that are most alike once registered, the share that had to be turned far for that."""
    poses, pairs = register(stack), np.triu_indices(len(stack), 1)
    registered, shifted = (
        _mean_squares(rows)[pairs]
        for rows in (
            moved(stack, poses, float(np.median(stack.heights))),
            superposed(stack).heights.reshape(len(stack), -1),
        )
    )
    alike = registered <= np.quantile(registered, thresholds.LIKE_PAIRS)
    apart_deg = np.abs((np.subtract.outer(poses.angle_deg, poses.angle_deg)[pairs] + 180) % 360 - 180)
    # A symmetric molecule at rest is registered at any of its equal angles, and gains nothing by it.
    noise = np.minimum(2 * noise_nm**2, 0.8 * registered)
    gains = shifted - noise > thresholds.TURNING_GAIN * (registered - noise)
    return float(np.mean((gains & (apart_deg > thresholds.LEAST_TURN))[alike]))


def _mean_squares(rows: np.ndarray) -> np.ndarray:
    """Of the difference between each two rows."""
    centred = rows - rows.mean(axis=0, dtype=float)
    products = centred @ centred.T / rows.shape[1]
    return (np.add.outer(products.diagonal(), products.diagonal()) - 2 * products).clip(0)
