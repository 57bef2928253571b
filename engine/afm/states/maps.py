"""The mean image and LAFM map of each state, and the states' similarity."""

from dataclasses import dataclass
from itertools import combinations
from operator import itemgetter
from typing import Any

import numpy as np

from engine.afm.recorded import STATE
from engine.afm.registration import Poses
from engine.afm.sharpening.maps import Sharpened, redrawn, sharpen
from engine.afm.sharpening.settings import FEWEST_FRAMES, TUNED, SharpenSettings
from engine.afm.sharpening.tip_correction import Corrected, corrected_for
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

    @property
    def frames_used(self) -> int:
        """Fewer than `frames` if those of a blunter tip were left out."""
        return int(self.lafm.settings["frames"])

    @property
    def look(self) -> dict[str, Any]:
        """The settings that draw another map like this one."""
        return {name: self.lafm.settings[name] for name in ("finder", *TUNED)}


def maps_of(stack: Stack, frames: np.ndarray, poses: Poses, **options: Any) -> StateMaps:
    """The maps of `frames`, which lie in the matching `poses`, as the `lafm` command builds them.

    Among the `options`, `correction` is the whole stack's `tip_correction`, and `history` says how the frames were
    chosen. The rest are `SharpenSettings` of the finder and the drawing.
    """
    result = _sharpened(stack, frames, poses, **options)
    return StateMaps(frames, result.mean, result.lafm)


def _sharpened(
    stack: Stack,
    frames: np.ndarray,
    poses: Poses,
    *,
    correction: Corrected | None = None,
    history: History | None = None,
    **look: Any,
) -> Sharpened:
    settings = SharpenSettings(aligned=not poses.any(), correct_tip=correction is not None, **look)
    chosen = stack.take(frames).with_history(history) if history else stack.take(frames)
    own = correction.take(frames) if correction else Corrected(chosen, chosen)
    return sharpen(chosen, settings, poses=poses, correction=own)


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


def tip_correction(stack: Stack, clustering: Clustering) -> Corrected | None:
    """The whole stack corrected for the faults that its sorting found in the tip; None if it found none."""
    if clustering.tip is None or clustering.tip.sound:
        return None
    return corrected_for(clustering.tip, clustering.marked(stack), aligned=clustering.settings.aligned)


def maps_in(
    stack: Stack, clustering: Clustering, frames: np.ndarray, *, correction: Corrected | None = None, **options: Any
) -> StateMaps:
    """`maps_of` some frames as the sorting placed and corrected them. `correction` spares making that again."""
    correction = correction or tip_correction(stack, clustering)
    return maps_of(stack, frames, clustering.poses.take(frames), correction=correction, **options)


def maps_of_state(stack: Stack, clustering: Clustering, state: int, min_confidence: float, **look: Any) -> StateMaps:
    """One state's maps by themselves. Those of `state_maps` are drawn alike."""
    own, history = settled_frames(clustering, state, min_confidence), state_history(clustering, state, min_confidence)
    return maps_in(stack, clustering, own, history=history, **look)


def state_maps(
    stack: Stack,
    clustering: Clustering,
    *,
    min_confidence: float = MIN_CONFIDENCE,
    expand: int | None = None,
    sigma_nm: float | None = None,
    finder: str = SharpenSettings.finder,
    correction: Corrected | None = None,
) -> list[StateMaps]:
    """Each state's maps, leaving out frames under `min_confidence`: those in transit and those unlike any state.

    All are drawn alike, so that they differ only where the states do. The largest state chooses how peaks are found,
    and the width is the widest that any state needs.
    """
    frames = [settled_frames(clustering, state, min_confidence) for state in range(clustering.count)]
    look: dict[str, Any] = {"expand": expand, "sigma_nm": sigma_nm, "finder": finder}
    correction, results = correction or tip_correction(stack, clustering), {}
    for state in sorted(range(clustering.count), key=lambda state: -len(frames[state])):
        own, history = frames[state], state_history(clustering, state, min_confidence)
        result = _sharpened(stack, own, clustering.poses.take(own), correction=correction, history=history, **look)
        results[state] = result
        look |= {"smoothing_nm": result.used.smoothing_nm, "shoulders": result.used.shoulders}
    judged = [each for each in results.values() if each.frames_used >= FEWEST_FRAMES] or results.values()
    widest = max((each.lafm.settings for each in judged), key=itemgetter("sigma_nm"))
    return [
        StateMaps(own, results[state].mean, redrawn(results[state], widest["sigma_nm"], widest["expand"]))
        for state, own in enumerate(frames)
    ]


def similarities(images: list[Stack]) -> np.ndarray:
    """The masked SSIM of every pair of images."""
    table = np.eye(len(images))
    for a, b in combinations(range(len(images)), 2):
        table[a, b] = table[b, a] = masked_ssim(images[a], images[b])
    return table
