"""The mean image and LAFM map of each state, and the states' similarity."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from engine.afm.recorded import STATE
from engine.afm.registration import Poses
from engine.afm.sharpening.maps import sharpen
from engine.afm.sharpening.settings import EXPAND, SIGMA_NM, SharpenSettings
from engine.afm.similarity import masked_ssim
from engine.afm.stack import Stack
from engine.afm.states.result import Clustering
from engine.errors import InputError
from engine.history import History

MIN_CONFIDENCE = 0.5


@dataclass(frozen=True, eq=False)
class StateMaps:
    """The registered mean and the LAFM map of some frames, given by their indices."""

    frames: np.ndarray
    mean: Stack
    lafm: Stack


def maps_of(
    stack: Stack,
    frames: np.ndarray,
    poses: Poses,
    *,
    expand: int = EXPAND,
    sigma_nm: float = SIGMA_NM,
    finder: str = SharpenSettings.finder,
    history: History | None = None,
) -> StateMaps:
    """The maps of `frames`, which lie in the matching `poses`, as the `lafm` command builds them.

    `history` says how the frames were chosen.
    """
    settings = SharpenSettings(aligned=not poses.any(), finder=finder, expand=expand, sigma_nm=sigma_nm)
    chosen = stack.take(frames)
    result = sharpen(chosen.with_history(history) if history else chosen, settings, poses=poses)
    return StateMaps(frames, result.mean, result.lafm)


def settled_frames(clustering: Clustering, state: int, min_confidence: float = MIN_CONFIDENCE) -> np.ndarray:
    """A state's frames with at least this confidence; its surest one if there are none."""
    if not 0 <= min_confidence <= 1:
        raise InputError(f"min_confidence must be from 0 to 1, got {min_confidence}.")
    own = clustering.order[clustering.state[clustering.order] == state]
    sure = clustering.confidence[own]
    return np.sort(own[sure >= min(min_confidence, sure.max())])


def state_history(clustering: Clustering, state: int, min_confidence: float) -> History:
    """That of a state's `settled_frames`."""
    used, asked = (
        len(settled_frames(clustering, state, min_confidence)),
        {"state": state, "min_confidence": min_confidence},
    )
    return clustering.history.then(STATE, asked, frames=used, of=clustering.sizes[state])


def maps_of_state(stack: Stack, clustering: Clustering, state: int, min_confidence: float, **look: Any) -> StateMaps:
    """One of `state_maps`."""
    own, history = settled_frames(clustering, state, min_confidence), state_history(clustering, state, min_confidence)
    return maps_of(stack, own, clustering.poses.take(own), history=history, **look)


def state_maps(
    stack: Stack,
    clustering: Clustering,
    *,
    min_confidence: float = MIN_CONFIDENCE,
    expand: int = EXPAND,
    sigma_nm: float = SIGMA_NM,
    finder: str = SharpenSettings.finder,
) -> list[StateMaps]:
    """Each state's maps, leaving out frames under `min_confidence`: those in transit and those unlike any state."""
    return [
        maps_of_state(stack, clustering, state, min_confidence, expand=expand, sigma_nm=sigma_nm, finder=finder)
        for state in range(clustering.count)
    ]


def similarities(images: list[Stack]) -> np.ndarray:
    """The masked SSIM of every pair of images."""
    table = np.eye(len(images))
    for a, b in combinations(range(len(images)), 2):
        table[a, b] = table[b, a] = masked_ssim(images[a], images[b])
    return table
