"""Keeping the tip's faults out of a map."""

from dataclasses import dataclass, replace

import numpy as np

from engine.afm.sharpening.peaks import Peaks
from engine.afm.sharpening.settings import SharpenSettings
from engine.afm.stack import Stack
from engine.afm.tips import TipDiagnosis, diagnose_tip, restore_frames

BLUNTER_TIP = "a blunter tip"  # why a frame is left out
_FEWEST_SHARP_FRAMES = 30  # with fewer, the blunter frames are worth more than the merged peaks that they add


@dataclass(frozen=True, eq=False)
class Corrected:
    """The `frames` to map, the same made `alike` at all angles for registration, and the diagnosis of the `tip`."""

    frames: Stack
    alike: Stack
    tip: TipDiagnosis | None = None
    hidden: np.ndarray | None = None
    notes: tuple[str, ...] = ()

    def measured(self, peaks: Peaks) -> Peaks:
        """Without the peaks that no apex touched: those come from other frames, and would pass for agreement."""
        if self.hidden is None:
            return peaks
        sides = np.array(self.hidden.shape[:0:-1])
        col, row = np.rint(peaks.xy_nm / self.frames.pixel_nm + (sides - 1) / 2).astype(int).clip(0, sides - 1).T
        return peaks.take(~self.hidden[peaks.frame, row, col])


def corrected(stack: Stack, settings: SharpenSettings) -> Corrected:
    if not settings.correct_tip:
        return Corrected(stack, stack)
    tip = diagnose_tip(stack)
    restored, notes = restore_frames(stack, tip, aligned=settings.aligned), tip.notes
    if any(stretch.faulty for stretch in tip.stretches):
        notes += ("The map is corrected for that.",)
    frames = restored.unghosted
    # A blunter tip joins neighbouring peaks into one between them, which would be drawn as a domain of its own.
    blunter = np.array([stretch.extra_radius_nm > 0 for stretch in tip.stretches])[tip.stretch] & stack.usable
    if blunter.any() and (stack.usable & ~blunter).sum() >= _FEWEST_SHARP_FRAMES:
        frames = replace(frames, left_out=np.where(blunter, BLUNTER_TIP, stack.frame_table.get("left_out", "")))
    return Corrected(frames, restored.stack, tip, restored.hidden, notes)
