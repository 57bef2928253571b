"""The way in: divide a movie where its tip changes, and ask of each stretch what is wrong with the tip."""

from dataclasses import replace
from functools import cache

import numpy as np

from engine.afm.stack import Stack
from engine.afm.tips import thresholds
from engine.afm.tips.changes import Change, tip_change
from engine.afm.tips.faults import Examination
from engine.afm.tips.findings import Stretch, TipDiagnosis
from engine.afm.tips.steps import find_steps, volume_jump
from engine.errors import InputError
from engine.running.blas import blas_threads


def diagnose_tip(stack: Stack) -> TipDiagnosis:
    """Find the frames at which the tip changes, and in each stretch between them a second apex or parachuting.

    The frames are levelled and as the microscope took them, not rotated. Time is the stack's `movie_frames` where it
    has them, and else its order. Left-out and flat frames take no part. The result has no random element.
    """
    times = np.arange(len(stack)) if stack.movie_frames is None else np.asarray(stack.movie_frames)
    relief = np.ptp(stack.heights, axis=(1, 2))
    if len(broken := np.flatnonzero(stack.usable & ~np.isfinite(relief))):
        raise InputError(f"Frame {broken[0]} holds heights that are NaN or infinite.")
    used = np.flatnonzero(stack.usable & (relief > 0))
    if not len(used) or min(stack.heights.shape[1:]) < thresholds.SMALLEST_SIDE:
        why = (
            f"the frames are under {thresholds.SMALLEST_SIDE} pixels a side"
            if len(used)
            else "every frame is flat or left out"
        )
        return TipDiagnosis((Stretch(0, doubt=why),), np.zeros(len(stack), int))
    used = used[np.argsort(times[used], kind="stable")]
    moments, moment = np.unique(times[used], return_inverse=True)

    def frames(start: int, stop: int) -> np.ndarray:
        return used[slice(*np.searchsorted(moment, [start, stop]))]

    @cache
    def examined(start: int, stop: int) -> Examination:
        return Examination(stack, frames(start, stop))

    @cache
    def jump_at(step: int) -> float:
        nearby = np.abs(moment - step + 0.5) < thresholds.NEARBY_FRAMES
        return volume_jump(stack, used[nearby], moment[nearby], step)

    @cache
    def change_at(start: int, step: int, stop: int) -> Change | None:
        sides = frames(start, step), frames(step, stop)
        return tip_change(stack, sides, examined(start, step), examined(step, stop), jump_at(step))

    def change_near(start: int, step: int, stop: int) -> Change | None:
        # Whole stretches may differ in their shares of the states too, but the frames beside the step seldom do.
        near = thresholds.SHORTEST_STRETCH
        return change_at(start, step, stop) or change_at(step - near, step, step + near)

    # The matrices are small, and a second thread only waits.
    with blas_threads(1):
        steps = find_steps(stack, used, moment)
        while True:
            edges = [0, *sorted(steps), len(moments)]
            changes = {step: change_near(*edges[at : at + 3]) for at, step in enumerate(edges[1:-1])}
            if not (unproven := [step for step in steps if changes[step] is None]):
                break
            steps.remove(unproven[-1])  # the weakest first: a true change is judged again on the longer stretches
        firsts = [0, *moments[edges[1:-1]].tolist()]
        stretches = [examined(*edges[at : at + 2]).verdict(first) for at, first in enumerate(firsts)]
    compared = _with_changes(stretches, [change for change in changes.values() if change])
    return TipDiagnosis(compared, np.searchsorted(firsts[1:], times, "right"))


def _with_changes(stretches: list[Stretch], changes: list[Change]) -> tuple[Stretch, ...]:
    """The stretches with what only their comparison shows."""
    for at, change in enumerate(changes):
        blunt = at + (change.sign > 0)
        if not stretches[blunt].faulty and (change.second_apex or change.parachuting):
            stretches[blunt] = Stretch(stretches[blunt].first_frame, change.second_apex, change.parachuting)
    radii = np.cumsum([0.0, *(change.sign * change.radius_nm for change in changes)])
    extra = radii - radii.min()
    extra[extra < 0.25 * extra.max()] = 0  # a tip that has changed back never measures exactly the same
    return tuple(replace(each, extra_radius_nm=float(nm)) for each, nm in zip(stretches, extra, strict=True))
