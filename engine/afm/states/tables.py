"""A clustering as tables: a row for each frame, and a row for each state."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from engine.afm.stack import Stack
from engine.afm.states.kinetics import Kinetics, kinetics
from engine.afm.states.maps import MIN_CONFIDENCE, StateMaps, settled_frames
from engine.afm.states.representatives import representatives
from engine.afm.states.result import NO_STATE, Clustering
from engine.afm.states.settings import STABLE_SHARE
from engine.afm.states.support import Support, state_support

_STACK_COLUMNS = {"times_s": "time_s", "particles": "particle", "movie_frames": "movie_frame", "left_out": "left_out"}


def frames_table(stack: Stack, clustering: Clustering) -> pd.DataFrame:
    """A row for each frame, in the stack's order. A left-out frame has its reason, and no results."""
    results = pd.DataFrame(
        {
            "state": clustering.state,
            "angle_deg": clustering.poses.angle_deg.round(3) + 0.0,
            "shift_x_nm": clustering.poses.shift_nm[:, 0].round(4) + 0.0,
            "shift_y_nm": clustering.poses.shift_nm[:, 1].round(4) + 0.0,
            "confidence": clustering.confidence.round(4),
        }
    )
    if (left_out := results["state"] == NO_STATE).any():
        results = results.astype({"state": "Int64"}).mask(left_out)
    known = {_STACK_COLUMNS[name]: column for name, column in clustering.marked(stack).frame_table.items()}
    return results.assign(**known, motion=clustering.motion.round(4) + 0.0).reset_index(names="frame")


def states_table(
    stack: Stack,
    clustering: Clustering,
    *,
    min_confidence: float = MIN_CONFIDENCE,
    support: Support | None = None,
    maps: Sequence[StateMaps] = (),
) -> pd.DataFrame:
    """A row for each state. Dwell times are left empty if the frames are not in sequence, or switch too seldom."""
    support = support or state_support(stack, clustering)
    states, order = range(clustering.count), clustering.order
    typical = order[np.isin(order, np.concatenate([settled_frames(clustering, state) for state in states]))]
    motion = kinetics(stack, clustering, min_confidence=min_confidence)
    unit, (shortest, longest) = "s" if motion.in_seconds else "frames", motion.dwell_interval
    return pd.DataFrame(
        {
            "state": states,
            "frames": clustering.sizes,
            "share": clustering.shares,
            "kind": np.where(clustering.shares >= STABLE_SHARE, "stable", "transient"),
            "frames_in_map": [each.frames_used for each in maps]
            or [len(settled_frames(clustering, state, min_confidence)) for state in states],
            "representative_frame": typical[representatives(clustering.features[typical], clustering.state[typical])],
            "visits": np.bincount(motion.visit_state, minlength=clustering.count),
            f"mean_dwell_{unit}": np.where(motion.measurable, motion.mean_dwell, np.nan),
            f"dwell_low_{unit}": shortest,
            f"dwell_high_{unit}": longest,
            "recurrence": support.recurrence,
            "only_follows": support.only_follows,
        }
    )


def rates_table(motion: Kinetics) -> pd.DataFrame:
    """A row for each ordered pair of states: its transitions, and its rate with a 95% interval where there is one."""
    pairs = np.nonzero(~np.eye(len(motion.transitions), dtype=bool))
    unit, (low, high) = "per_s" if motion.in_seconds else "per_frame", motion.rate_interval
    columns = {
        "transitions": motion.transitions,
        f"rate_{unit}": motion.rates,
        f"low_{unit}": low,
        f"high_{unit}": high,
    }
    return pd.DataFrame({"from_state": pairs[0], "to_state": pairs[1], **{k: v[pairs] for k, v in columns.items()}})
