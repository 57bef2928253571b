"""Whether the molecule is seen to rotate, which alone tells its own shape from what the tip adds.

That the frames differ is not enough, since those of a molecule at rest in several states do too. Nor is a spread of
registered angles, since each state may fit the others best at an angle of its own. The same shape must recur at
another angle.
"""

import numpy as np
from scipy.spatial.distance import pdist

from engine.afm.registration import register
from engine.afm.stack import Stack
from engine.afm.tips import thresholds
from engine.afm.tips.survey import superposed
from engine.afm.tips.template import moved


def turned_share(stack: Stack, noise_nm: float) -> float:
    """Of the pairs of frames that are most alike once registered, the share that had to be turned far for that."""
    poses = register(stack)
    registered, shifted = (
        pdist(rows, "sqeuclidean") / rows.shape[1]
        for rows in (
            moved(stack, poses, float(np.median(stack.heights))),
            superposed(stack).heights.reshape(len(stack), -1),
        )
    )
    alike = registered <= np.quantile(registered, thresholds.LIKE_PAIRS)
    apart_deg = np.abs((pdist(poses.angle_deg[:, None]) + 180) % 360 - 180)
    # A symmetric molecule at rest is registered at any of its equal angles, and gains nothing by it.
    noise = np.minimum(2 * noise_nm**2, 0.8 * registered)
    gains = shifted - noise > thresholds.TURNING_GAIN * (registered - noise)
    return float(np.mean((gains & (apart_deg > thresholds.LEAST_TURN))[alike]))
