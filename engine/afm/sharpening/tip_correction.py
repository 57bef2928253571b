"""Keeping the tip's faults out of a map."""

from dataclasses import dataclass, replace

import numpy as np

from engine.afm.sharpening.peaks import Peaks
from engine.afm.sharpening.settings import SharpenSettings
from engine.afm.stack import Stack
from engine.afm.tips import TipDiagnosis, diagnose_tip, restore_frames
from engine.afm.tips.methods import BLUNTER_TIP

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

    def take(self, frames: np.ndarray) -> "Corrected":
        """That of some of the frames, which by themselves may be too few to show the tip's faults."""
        tip = self.tip and replace(self.tip, stretch=self.tip.stretch[frames])
        hidden = None if self.hidden is None else self.hidden[frames]
        return Corrected(self.frames.take(frames), self.alike.take(frames), tip, hidden, self.notes)

    def without_blunter(self) -> "Corrected":
        """A blunter tip joins neighbouring peaks into one between them, which would be drawn as a domain of its own."""
        tip, frames = self.tip, self.frames
        if tip is None:
            return self
        blunter = np.array([stretch.extra_radius_nm > 0 for stretch in tip.stretches])[tip.stretch] & frames.usable
        if not blunter.any() or (frames.usable & ~blunter).sum() < _FEWEST_SHARP_FRAMES:
            return self
        left_out = np.where(blunter, BLUNTER_TIP, frames.frame_table.get("left_out", ""))
        return replace(self, frames=replace(frames, left_out=left_out))


def corrected(stack: Stack, settings: SharpenSettings) -> Corrected:
    if not settings.correct_tip:
        return Corrected(stack, stack)
    return corrected_for(diagnose_tip(stack), stack, aligned=settings.aligned)


def corrected_for(tip: TipDiagnosis, stack: Stack, *, aligned: bool) -> Corrected:
    restored, notes = restore_frames(stack, tip, aligned=aligned), tip.notes
    if any(stretch.faulty for stretch in tip.stretches):
        notes += ("The map is corrected for that.",)
    return Corrected(restored.unghosted, restored.stack, tip, restored.hidden, notes)
