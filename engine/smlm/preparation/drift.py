"""Estimating drift from beads or molecules, deciding whether to believe it, and subtracting it."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from engine import limits
from engine.running.progress import Progress, silent
from engine.smlm.field import Field
from engine.smlm.preparation.beads import Bead, BeadFit, find_beads, fit_beads
from engine.smlm.preparation.blinks import link_rows, mean_blinks, without_frames
from engine.smlm.preparation.curves import Knots, usual_size
from engine.smlm.preparation.molecule_drift import FEWEST_REPEATS, MoleculeFit, fit_molecules
from engine.smlm.preparation.settings import PrepareSettings

_NEGLIGIBLE_NM = 3.0
_LARGE_NM = 40.0  # drift beyond this blurs any dSTORM image
_CLEAR_SHARPENING = 5.0
_ENOUGH_BEADS = 3  # to outvote one that is loose


@dataclass(frozen=True)
class Drift:
    """The drift to subtract, which is zero throughout when `source` is blank, and why.

    Attributes
    ----------
    frames, shifts_nm : ndarray, shapes (knot,) and (knot, 2)
        The curve, which is straight between these frames and starts at zero.
    source : {"beads", "molecules", ""}
    beads : list of Bead
        Every bead found, whether or not it was used.
    """

    frames: np.ndarray
    shifts_nm: np.ndarray
    source: str
    message: str
    beads: list[Bead] = field(default_factory=list)

    def at(self, frames: np.ndarray, axis: int) -> np.ndarray:
        return np.interp(frames, self.frames, self.shifts_nm[:, axis])

    def per_frame(self) -> pd.DataFrame:
        """`frame`, `dx_nm` and `dy_nm` for every frame from the first to the last."""
        if not len(self.frames):
            return pd.DataFrame(columns=["frame", "dx_nm", "dy_nm"])
        frames = np.arange(round(self.frames[0]), round(self.frames[-1]) + 1)
        return pd.DataFrame({"frame": frames, "dx_nm": self.at(frames, 0), "dy_nm": self.at(frames, 1)})


def estimate_drift(field: Field, method: str = PrepareSettings.drift, *, progress: Progress = silent) -> Drift:
    """Estimate the sample's drift in x and y; `method` is as in `PrepareSettings.drift`."""
    reason = without_frames(field)
    first, last = (0, 0) if reason else (int(field.table["frame"].min()), int(field.table["frame"].max()))
    if last - first >= limits.FRAMES.most:
        reason = f"its frame numbers span more than {limits.FRAMES.most:,}"
    if reason:
        return Drift(np.empty(0), np.empty((0, 2)), "", f"Positions are unchanged: {reason}.")
    progress(0.0, "Looking for beads")
    tracks = link_rows(field, PrepareSettings.group_nm, PrepareSettings.group_frames)
    beads = find_beads(field, tracks)
    still = Drift(np.array([first, last], float), np.zeros((2, 2)), "", "Drift correction is off.", beads)
    if method == "off":
        return still
    by_beads = fit_beads(field, beads, first, last) if beads and method != "molecules" else None
    by_molecules = None
    if method == "molecules" or (method == "auto" and not _beads_suffice(field, by_beads)):
        progress(0.3, "Following the molecules")
        molecules = np.ones(len(field), bool)
        for bead in beads:
            molecules[bead.rows] = False
        with threadpool_limits(1, "blas"):  # the two halves have a core each, and their matrices are small
            by_molecules = fit_molecules(mean_blinks(field, tracks, molecules), first, last)
    if by_beads and not _overruled(by_beads, by_molecules):
        return _judge_beads(by_beads, still)
    if method == "beads":
        return _unchanged(still, "no bead was found")
    return _judge_molecules(by_molecules, still, cautious=method == "auto")


def subtract_drift(field: Field, drift: Drift) -> Field:
    if not drift.source:
        return field
    frames = field.table["frame"].to_numpy()
    moved = {axis: field.table[axis] - drift.at(frames, number) for number, axis in enumerate("xy")}
    return field.with_columns(**moved)


def _beads_suffice(field: Field, fit: BeadFit | None) -> bool:
    """Whether there are several beads, and one of them shines at nearly every moment."""
    if fit is None or fit.count < _ENOUGH_BEADS:
        return False
    frames = field.table["frame"].to_numpy()
    span = fit.knots.first_frame, fit.knots.last_frame
    seen, _ = np.histogram(frames[np.concatenate([bead.rows for bead in fit.beads])], 20, span)
    return bool(seen.all())


def _overruled(beads: BeadFit, molecules: MoleculeFit | None) -> bool:
    """Whether the molecules clearly tell another story than a bead or two, which may be loose or go dark."""
    if molecules is None or molecules.repeats < FEWEST_REPEATS:
        return False
    difference = beads.knots.basis(molecules.knots.frames) @ beads.curve - molecules.curve
    disagreement_nm = usual_size(difference, np.zeros(len(difference)))
    return disagreement_nm > max(3 * molecules.error_nm, 2 * _NEGLIGIBLE_NM) and molecules.error_nm < _LARGE_NM / 4


def _judge_beads(fit: BeadFit, still: Drift) -> Drift:
    count = f"{fit.count} bead{'s' * (fit.count > 1)}"
    if fit.size_nm < _NEGLIGIBLE_NM:
        return _unchanged(still, f"there is no drift, by {count}")
    if fit.size_nm < 2 * fit.error_nm:
        return _unchanged(still, f"the {count} do not move together")
    agreement = f", which stay within {fit.error_nm:.1f} nm of the curve" if fit.count > 1 else ""
    return _corrected(still, fit.knots, fit.curve, "beads", f"{count}{agreement}")


def _judge_molecules(fit: MoleculeFit | None, still: Drift, *, cautious: bool) -> Drift:
    if fit is None or fit.repeats < FEWEST_REPEATS:
        return _unchanged(still, "too few molecules are seen more than once to estimate drift")
    if max(fit.size_nm, fit.error_nm) < _NEGLIGIBLE_NM:
        return _unchanged(still, "no drift was found")
    if fit.error_nm > _LARGE_NM:
        return _unchanged(still, "the two halves of the field disagree about the drift, so it cannot be estimated")
    if fit.sharpening < _CLEAR_SHARPENING or fit.size_nm < 3 * fit.error_nm:
        return _unchanged(still, "the molecules show no drift that stands clear of their scatter")
    # Tables that were corrected before keep a small residue, which is not worth the error of a second estimate.
    if cautious and fit.size_nm < min(_LARGE_NM, 8 * fit.error_nm):
        return _unchanged(
            still,
            f"any drift is slight (under {fit.size_nm:.0f} nm for nine rows in ten) and uncertain, as in a table that "
            "was corrected before; choose drift from molecules to subtract it anyway",
        )
    evidence = f"the molecules; each half of the field alone stays within {fit.error_nm:.1f} nm of the curve"
    return _corrected(still, fit.knots, fit.curve, "molecules", evidence)


def _unchanged(still: Drift, reason: str) -> Drift:
    return replace(still, message=f"Positions are unchanged: {reason}.")


def _corrected(still: Drift, knots: Knots, curve: np.ndarray, source: str, evidence: str) -> Drift:
    shifts = curve - curve[0]
    message = f"Drift of up to {np.hypot(*shifts.T).max():,.0f} nm was subtracted, estimated from {evidence}."
    return Drift(knots.frames, shifts, source, message, still.beads)
