"""Estimating drift from beads or molecules, deciding whether to believe it, and subtracting it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
import pandas as pd

from engine import limits
from engine.running.blas import blas_threads
from engine.running.parallel import over_cores
from engine.running.progress import Progress, silent
from engine.smlm.field import Field
from engine.smlm.joining import JOINED
from engine.smlm.preparation.bead_drift import BeadFit, fit_beads
from engine.smlm.preparation.bead_jumps import WINDOW_FRAMES, find_bead_jumps
from engine.smlm.preparation.beads import Bead, find_beads, steady_pieces
from engine.smlm.preparation.blinks import Blinks, link_rows, mean_blinks, without_frames
from engine.smlm.preparation.curves import Knots, subtract_curve, usual_size
from engine.smlm.preparation.drift_messages import describe_dark, describe_jumps, describe_search
from engine.smlm.preparation.jumps import SHORTEST_JUMP_NM, Jump, jump_shifts
from engine.smlm.preparation.molecule_drift import CLEAR_SHARPENING, FEWEST_REPEATS, MoleculeFit, fit_molecules
from engine.smlm.preparation.molecule_jumps import (
    JumpSearch,
    find_molecule_jumps,
    refuted,
    with_jump_within,
    without_jumps,
)
from engine.smlm.preparation.settings import PAPER_GROUP_NM, PrepareSettings

_NEGLIGIBLE_NM = 3.0
_LARGE_NM = 40.0  # drift beyond this blurs any dSTORM image
_LONGEST_DARK = 0.01  # of the recording, for which beads may all be dark without the molecules being asked
_ENOUGH_BEADS = 3  # to outvote one that is loose
_ROWS_WORTH_TWO_CORES = 50_000
_ABRUPT_KNOTS = 3  # a jump that the curve spreads over more still parts blinks once the curve is subtracted

_JOINED_CHANNELS = (
    "Positions are unchanged: the channels come from files that each count their own frames. Prepare each file before "
    "joining them or, if they were recorded at the same time, choose drift from beads or molecules."
)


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
    jumps : tuple of Jump
        The stage jumps that are part of the curve.
    """

    frames: np.ndarray
    shifts_nm: np.ndarray
    source: str
    message: str
    beads: list[Bead] = field(default_factory=list)
    jumps: tuple[Jump, ...] = ()

    def at(self, frames: np.ndarray, axis: int) -> np.ndarray:
        return np.interp(frames, self.frames, self.shifts_nm[:, axis])

    def per_frame(self) -> pd.DataFrame:
        """`frame`, `dx_nm` and `dy_nm` for every frame from the first to the last."""
        if not len(self.frames):
            return pd.DataFrame(columns=["frame", "dx_nm", "dy_nm"])
        frames = np.arange(round(self.frames[0]), round(self.frames[-1]) + 1)
        return pd.DataFrame({"frame": frames, "dx_nm": self.at(frames, 0), "dy_nm": self.at(frames, 1)})


@dataclass(frozen=True)
class _Verdict:
    """Whether slow drift is `clear`, on what grounds or why not, and the fit unless it is worthless."""

    source: str
    fit: BeadFit | MoleculeFit | None
    clear: bool
    grounds: str


def estimate_drift(field: Field, method: str = PrepareSettings.drift, *, progress: Progress = silent) -> Drift:
    """Estimate the sample's drift in x and y; `method` is as in `PrepareSettings.drift`."""
    reason = without_frames(field)
    first, last = (0, 0) if reason else (int(field.table["frame"].min()), int(field.table["frame"].max()))
    if last - first >= limits.FRAMES.most:
        reason = f"its frame numbers span more than {limits.FRAMES.most:,}"
    if reason:
        return Drift(np.empty(0), np.empty((0, 2)), "", f"Positions are unchanged: {reason}.")
    progress(0.0, "Looking for beads")
    tracks = _tracks(field)
    steady, beads, bead_jumps = _follow_beads(field, tracks)
    still = Drift(np.array([first, last], float), np.zeros((2, 2)), "", "Drift correction is off.", beads)
    if method == "off":
        return still
    if method == "auto" and (joined := field.history.last(JOINED)) and joined.outcome["shared_frames"]:
        return replace(still, message=_JOINED_CHANNELS)
    by_beads = None
    if beads and method != "molecules":
        with blas_threads(1):  # on a busy machine, threads make small matrices many times slower
            by_beads = fit_beads(steady, beads, first, last, bead_jumps)
    del steady
    dark = _dark_frames(field, by_beads) if by_beads else []
    by_molecules, search = None, JumpSearch(bead_jumps)
    if method == "molecules" or (method == "auto" and (dark or not _beads_suffice(by_beads))):
        progress(0.3, "Following the molecules")
        molecules = np.ones(len(field), bool)
        for bead in beads:
            molecules[bead.rows] = False
        blinks = mean_blinks(field, tracks, molecules)
        with blas_threads(1):  # the two halves have a core each, and their matrices are small
            search, by_molecules = _follow_molecules(blinks, bead_jumps if by_beads else (), first, last)
    # Molecules that find a jump, or undo one, show that the beads were dark or loose.
    if by_beads and search.jumps == bead_jumps and not _overruled(by_beads, by_molecules):
        return _conclude(still, _judge_beads(by_beads), bead_jumps, describe_dark(dark))
    if method == "beads":
        return replace(still, message="Positions are unchanged: no bead was found.")
    # A table with a jump in it was not corrected before.
    verdict = _judge_molecules(by_molecules, cautious=method == "auto" and not search.jumps)
    return _conclude(still, verdict, search.jumps, describe_search(search))


def subtract_drift(field: Field, drift: Drift) -> Field:
    if not drift.source:
        return field
    frames = field.table["frame"].to_numpy()
    moved = {axis: field.table[axis] - drift.at(frames, number) for number, axis in enumerate("xy")}
    return field.with_columns(**moved)


def _tracks(field: Field) -> np.ndarray:
    """A large table is linked as an earlier and a later part, as a few tracks that are cut in two change no drift."""
    link = partial(link_rows, field, PAPER_GROUP_NM, PrepareSettings.group_frames)
    frames, half = field.table["frame"].to_numpy(), (len(field) + 1) // 2
    if len(field) < _ROWS_WORTH_TWO_CORES or frames[:half].max() > frames[half:].min():
        return link()
    early, late = over_cores(lambda start, stop: link(slice(start, stop)), len(field), chunk=half)
    return np.concatenate([early, late + (early.max() + 1)])


def _follow_beads(field: Field, tracks: np.ndarray) -> tuple[Field, list[Bead], tuple[Jump, ...]]:
    """The field without the jumps that beads live through, its beads, and those jumps."""
    rows, pieces = steady_pieces(field, tracks)
    jumps, frames = find_bead_jumps(field, rows, pieces), field.table["frame"].to_numpy()
    while jumps:
        x, y = (field.xy - jump_shifts(jumps, frames)).T
        steady = field.with_columns(x=x, y=y)
        beads = find_beads(steady, steady_pieces(steady, _tracks(steady))[0])
        seen = [jump for jump in jumps if any(_lives_through(frames[bead.rows], jump) for bead in beads)]
        if seen == jumps:
            return steady, beads, tuple(jumps)
        jumps = seen
    return field, find_beads(field, rows), ()


def _lives_through(frames: np.ndarray, jump: Jump) -> bool:
    edges = np.searchsorted(frames, [jump.earliest - WINDOW_FRAMES, jump.frame, jump.latest + WINDOW_FRAMES])
    return bool(np.diff(edges).all())


def _follow_molecules(
    blinks: Blinks, known: tuple[Jump, ...], first: int, last: int
) -> tuple[JumpSearch, MoleculeFit | None]:
    """Most stages only drift, which is settled once a gentle curve leaves no blinks clearly without their partners.

    Otherwise plain jumps come first, then the slow drift, then any jump that its curve has followed, and then those
    that show once it no longer blurs.
    """
    fit_around = cache(lambda jumps: fit_molecules(without_jumps(blinks, jumps), first, last, jumps))
    if not known and (fit := fit_around(())) and _blurs(fit) and not _abrupt_frames(fit):
        search = find_molecule_jumps(_sharpened(blinks, fit))
        if not search.jumps and not search.clear_loss:
            return search, fit
    search, fit = _fit_around_jumps(fit_around, find_molecule_jumps(blinks, known))
    while fit and _usable(fit) and (frames := _abrupt_frames(fit)):
        known = search.jumps
        search, fit = _fit_around_jumps(fit_around, with_jump_within(blinks, search, frames))
        if len(search.jumps) <= len(known):
            break
    if not search.false_alarms or fit is None or not _blurs(fit):
        return search, fit
    second = find_molecule_jumps(_sharpened(blinks, fit), search.jumps, again=True)
    # A slip in the curve looks like a jump too, but only once the curve is subtracted.
    real = tuple(jump for jump in second.jumps if jump in search.jumps or not refuted(blinks, jump, second.jumps))
    second = replace(second, jumps=real, breaks=second.breaks or (search.breaks if real == search.jumps else ()))
    return (second, fit) if second.jumps == search.jumps else _fit_around_jumps(fit_around, second)


def _sharpened(blinks: Blinks, fit: MoleculeFit) -> Blinks:
    return replace(blinks, xy=subtract_curve(blinks.xy, *fit.knots.locate(blinks.frames), fit.curve))


def _blurs(fit: MoleculeFit) -> bool:
    return _usable(fit) and fit.size_nm >= _LARGE_NM


def _abrupt_frames(fit: MoleculeFit) -> tuple[float, float] | None:
    """The curve's steepest stretch, if that is steep enough to have followed a jump."""
    frames = fit.knots.frames
    if len(frames) <= _ABRUPT_KNOTS:
        return frames[0], frames[-1]
    steps = np.hypot(*(fit.curve[_ABRUPT_KNOTS:] - fit.curve[:-_ABRUPT_KNOTS]).T)
    at = steps.argmax()
    return (frames[at], frames[at + _ABRUPT_KNOTS]) if steps[at] >= SHORTEST_JUMP_NM else None


def _fit_around_jumps(
    fit_around: Callable[[tuple[Jump, ...]], MoleculeFit | None], search: JumpSearch
) -> tuple[JumpSearch, MoleculeFit | None]:
    """Fit the slow drift. A jump that it largely explains was only quick drift, and is given up."""
    while True:
        fit = fit_around(search.jumps)
        if fit is None or not _usable(fit):
            return search, fit
        kept = tuple(
            jump
            for jump, refined in zip(search.jumps, _refined(search.jumps, fit), strict=True)
            if refined.length_nm >= max(SHORTEST_JUMP_NM, jump.length_nm / 2)
        )
        if kept == search.jumps:
            return search, fit
        search = replace(search, jumps=kept)


def _usable(fit: MoleculeFit) -> bool:
    return fit.repeats >= FEWEST_REPEATS and fit.error_nm <= _LARGE_NM


def _refined(jumps: Sequence[Jump], fit: BeadFit | MoleculeFit) -> tuple[Jump, ...]:
    return tuple(jump.plus(step) for jump, step in zip(jumps, fit.knots.steps(fit.curve), strict=True))


def _beads_suffice(fit: BeadFit | None) -> bool:
    """Whether there are enough to outvote a loose one, or two that show by their agreement that neither is."""
    return fit is not None and (fit.count >= _ENOUGH_BEADS or (fit.count > 1 and fit.error_nm < _NEGLIGIBLE_NM))


def _dark_frames(field: Field, fit: BeadFit) -> list[tuple[int, int]]:
    """The first and last frame of each stretch in which there are rows but none of a bead."""
    frames = field.table["frame"].to_numpy()
    first, last = int(fit.knots.frames[0]), int(fit.knots.frames[-1])
    lit = np.r_[first - 1, np.unique(frames[np.concatenate([bead.rows for bead in fit.beads])]), last + 1].astype(int)
    gaps = np.flatnonzero(np.diff(lit) > max(WINDOW_FRAMES, _LONGEST_DARK * (last - first)))
    return [(lit[k] + 1, lit[k + 1] - 1) for k in gaps if np.any((lit[k] < frames) & (frames < lit[k + 1]))]


def _overruled(beads: BeadFit, molecules: MoleculeFit | None) -> bool:
    """Whether the molecules clearly tell another story than a bead or two, which may be loose or go dark."""
    if molecules is None or molecules.repeats < FEWEST_REPEATS:
        return False
    difference = beads.knots.basis(molecules.knots.frames) @ beads.curve - molecules.curve
    disagreement_nm = usual_size(difference, np.zeros(len(difference)))
    return disagreement_nm > max(3 * molecules.error_nm, 2 * _NEGLIGIBLE_NM) and molecules.error_nm < _LARGE_NM / 4


def _judge_beads(fit: BeadFit) -> _Verdict:
    count = f"{fit.count} bead{'s' * (fit.count > 1)}"
    if fit.size_nm < _NEGLIGIBLE_NM:
        return _Verdict("beads", fit, False, f"there is no drift, by {count}")
    if fit.size_nm < 2 * fit.error_nm:
        return _Verdict("beads", fit, False, f"the {count} do not move together")
    agreement = f", which stay within {fit.error_nm:.1f} nm of the curve" if fit.count > 1 else ""
    return _Verdict("beads", fit, True, f"{count}{agreement}")


def _judge_molecules(fit: MoleculeFit | None, *, cautious: bool) -> _Verdict:
    if fit is None or fit.repeats < FEWEST_REPEATS:
        return _Verdict("molecules", None, False, "too few molecules are seen more than once to estimate drift")
    if fit.error_nm > _LARGE_NM:
        reason = "the two halves of the field disagree about the drift, so it cannot be estimated"
        return _Verdict("molecules", None, False, reason)
    if max(fit.size_nm, fit.error_nm) < _NEGLIGIBLE_NM:
        reason = "no drift was found"
    elif fit.sharpening < CLEAR_SHARPENING:
        reason = "the molecules show no drift that stands clear of their scatter"
    # Tables that were corrected before keep a small residue, which is not worth the error of a second estimate.
    elif cautious and fit.size_nm < min(_LARGE_NM, 8 * fit.error_nm):
        reason = (
            f"any drift is slight (under {fit.size_nm:.0f} nm for nine rows in ten) and uncertain, as in a table that "
            "was corrected before; choose drift from molecules to subtract it anyway"
        )
    else:
        grounds = f"the molecules; each half of the field alone stays within {fit.error_nm:.1f} nm of the curve"
        return _Verdict("molecules", fit, True, grounds)
    return _Verdict("molecules", fit, False, reason)


def _conclude(still: Drift, verdict: _Verdict, jumps: Sequence[Jump], blind_spots: list[str]) -> Drift:
    """Put jumps and slow drift together. Jumps stand on their own evidence, whatever becomes of the slow drift."""
    fit = verdict.fit
    kept = _refined(jumps, fit) if fit else tuple(jumps)
    if fit and verdict.clear:
        frames, shifts = fit.knots.frames, fit.curve - fit.curve[0] + jump_shifts(jumps, fit.knots.frames)
        slow_nm = np.hypot(*(shifts - jump_shifts(kept, frames)).T).max()
        slow = f"{'Slow drift' if kept else 'Drift'} of up to {slow_nm:,.0f} nm was subtracted"
        slow = f"{slow}, estimated from {verdict.grounds}."
    elif kept:
        frames = Knots.over(still.frames[0], still.frames[-1], 2, kept).frames
        shifts, slow = jump_shifts(kept, frames), f"No slow drift was subtracted: {verdict.grounds}."
    else:
        return replace(still, message=" ".join([f"Positions are unchanged: {verdict.grounds}.", *blind_spots]))
    message = " ".join([*describe_jumps(kept, verdict.source), slow, *blind_spots])
    return Drift(frames, shifts, verdict.source, message, still.beads, kept)
