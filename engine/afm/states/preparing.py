"""What is taken out of a stack before its frames are compared: copies of frames, and what the tip adds."""

from dataclasses import dataclass, replace

import numpy as np

from engine.afm.states.frames import FEWEST_FRAMES, UsableFrames
from engine.afm.tips import TipDiagnosis, diagnose_tip, restore_frames


@dataclass(frozen=True, eq=False)
class Prepared:
    """The `frames` to sort. The rest is as in `Clustering`."""

    frames: UsableFrames
    original: np.ndarray
    tip: TipDiagnosis | None
    notes: tuple[str, ...]


def prepare_frames(every: UsableFrames, *, correct_tip: bool) -> Prepared:
    stack, original, notes, tip = every.stack, every.originals(), [], None
    is_copy = original != np.arange(len(stack))
    distinct = len(every.order) - int(is_copy.sum())
    if distinct < FEWEST_FRAMES:
        is_copy[:] = False
        notes.append(
            f"The frames are copies of only {distinct} image{'s' * (distinct > 1)}. They show no noise to test "
            "against, so each may come out as a state."
        )
    elif is_copy.any():
        stack = replace(stack, left_out=np.where(is_copy | ~stack.usable, "not compared", ""))
        notes.append(f"Copies of other frames: {is_copy.sum():,}. Each image counts once as evidence for a state.")
    if correct_tip:
        stack = restore_frames(stack, tip := diagnose_tip(stack), aligned=every.aligned).stack
        notes += [*tip.notes, *["That was undone before the frames were compared."] * (not tip.sound)]
    frames = every
    if stack is not every.stack:
        stack = replace(stack, left_out=np.where(every.flat | ~stack.usable, "not compared", ""))
        frames = UsableFrames(stack, aligned=every.aligned, seed=every.seed)
    return Prepared(frames, original if is_copy.any() else original[:0], tip, tuple(notes))
