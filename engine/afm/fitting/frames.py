"""Every frame of a stack fitted and ranked. The frames share one tip, and so one library of simulated views."""

from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from engine.afm.fitting.best import match_fully, target_in, tip_doubts
from engine.afm.fitting.cells import Refiner, finalists
from engine.afm.fitting.matching import Match, match
from engine.afm.fitting.measured_tip import TipStretches, tip_stretches
from engine.afm.fitting.methods import FRAMES_FITTED
from engine.afm.fitting.ranking import Ranking, rank_structures, ranking_of, reach_nm
from engine.afm.fitting.refinement import FINE, ROUGH
from engine.afm.fitting.search import Candidate, Disc, Trials, Views, directions
from engine.afm.fitting.settings import FitSettings, within_tip
from engine.afm.fitting.shapes import Shapes
from engine.afm.fitting.target import Target
from engine.afm.fitting.verdict import MATCH, NO_PARTICLE, judge
from engine.afm.stack import Stack
from engine.afm.tips.survey import spread_over
from engine.errors import InputError, describe, naming
from engine.history import History
from engine.running.blas import blas_threads
from engine.running.parallel import fan_out
from engine.running.progress import Progress, part, silent
from engine.wording import counted

NOT_FITTED = "not fitted"

_SURVEYED, _SEARCHED, _WEIGHED = 24, 2, 12  # frames: for the particle's size, with every tip, and with nearby tips
_TIP_DOUBT = 1.4  # times, either way, from what the first frames gave
_SWEPT = 8  # poses
_OUT_OF_REACH = 1.6  # times the best rough misfit: finer refinement does not make that up
_PATIENCE = 4  # shapes
_FRAMES_AT_ONCE = 16
_MOSTLY = 0.5  # of the frames


@dataclass(frozen=True, eq=False)
class FrameFits:
    """`columns` have a row for each frame. `rms_nm` (frame, structure) is what each of `names` leaves at its best."""

    columns: Mapping[str, np.ndarray]
    names: tuple[str, ...]
    rms_nm: np.ndarray
    finding: str
    history: History

    @property
    def table(self) -> pd.DataFrame:
        table = pd.DataFrame(dict(self.columns))
        counts = [name for name in table if name.endswith("_frame") or name.startswith("tied_")]
        each = {f"rms_nm of {name}": own for name, own in zip(self.names, self.rms_nm.T, strict=True)}
        return table.astype(dict.fromkeys(counts, "Int64")).assign(**(each if len(each) > 1 else {}))


class FrameSearch:
    """Matches frames to structures, from views that are simulated once, under a tip of `radius_nm`. It pickles."""

    def __init__(self, structures: Sequence[Shapes], settings: FitSettings, radius_nm: float, disc: Disc) -> None:
        self.structures, self.settings, self._disc = structures, settings, disc
        self._libraries = {}
        for number, shapes in enumerate(structures):
            views = directions((0, settings.most_tilt_deg), settings.sides(shapes.molecules[0].in_membrane))
            for shape in shapes.searched:
                scanned = Views.of(shapes.molecules[shape], views).scanned(settings.tip(radius_nm), disc)
                self._libraries[number, shape] = scanned

    def matches(self, target: Target) -> list[Match]:
        """One for each structure."""
        prepared: dict[Target, tuple[Trials, Refiner]] = {}

        def search(number: int, shape: int, own: Target, bounds: FitSettings) -> list[Candidate]:
            if own not in prepared:
                prepared[own] = Trials(own, self._disc), Refiner(own)
            (trials, refine), molecule = prepared[own], self.structures[number].molecules[shape]
            rough = refine(self._libraries[number, shape].best(trials, _SWEPT), molecule, bounds, ROUGH)
            close = [each for each in rough if each.misfit <= _OUT_OF_REACH * rough[0].misfit]
            fine = refine(finalists(close, molecule), molecule, bounds, FINE)
            return sorted((refine.scored(each, molecule, bounds) for each in fine), key=lambda each: each.misfit)

        return [
            match(shapes, target, self.settings, partial(search, number), _PATIENCE)
            for number, shapes in enumerate(self.structures)
        ]


def fit_frames(
    stack: Stack,
    structures: Sequence[Shapes],
    settings: FitSettings | None = None,
    *,
    tips: TipStretches | None = None,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> FrameFits:
    """Find the structure, the frame of a trajectory and the pose that best match each frame, and judge each fit.

    `tips` is what is known of the tip, by default from the stack's own frames. Each of its stretches gets one radius.
    A frame that is left out, or cannot be fitted, keeps its row, with the reason.
    """
    settings, reach = settings or FitSettings(), reach_nm(structures)
    progress(0.0, "Measuring the tip")
    with naming(stack.source):
        stack.without_left_out()
        tips = tips or tip_stretches(stack)
    stack, radii_nm, doubts = tips.stack, list[float](), list[str]()
    rows: list[dict[str, Any]] = [
        {"note": f"left out: {why}"} for why in stack.frame_table.get("left_out", [""] * len(stack))
    ]
    with blas_threads(1):
        for stretch, measured_nm in enumerate(tips.radii_nm):
            if not len(frames := np.flatnonzero((tips.stretch == stretch) & stack.usable)):
                continue
            bounds, share = within_tip(settings, measured_nm), 1 / len(tips.radii_nm)
            own_progress = part(progress, stretch * share, (stretch + 1) * share)
            if len(frames) == 1:  # nothing to share, so it gets the whole search
                found = [_row(rank_structures(stack.take(frames), structures, bounds, progress=own_progress))]
            else:
                own_progress(0.02, "Finding the tip that all frames share")
                search = _shared_search(_survey(stack, frames, reach), structures, bounds)
                found = _fit_all(search, stack, frames, executor, part(own_progress, 0.1, 1))
            radii_nm += [row["tip_radius_nm"] for row in found if "tip_radius_nm" in row][:1]
            doubts += tip_doubts(radii_nm[-1], bounds, measured_nm) if radii_nm else []
            for frame, row in zip(frames, found, strict=True):
                rows[frame] = row
    return _gathered(rows, tips, structures, settings, radii_nm, doubts)


def _image(heights: np.ndarray, pixel_nm: float, missing: np.ndarray | None) -> Stack:
    return Stack(heights, pixel_nm, missing=None if missing is None else missing[None])


def _survey(stack: Stack, frames: np.ndarray, reach: tuple[float, float]) -> list[Target]:
    """The particles of some frames, those of the most usual size first."""
    targets, fault = [], None
    for frame in spread_over(frames, _SURVEYED):
        try:
            targets.append(target_in(stack.take(np.array([frame])), *reach))
        except InputError as error:
            fault = error
    if fault and not targets:
        raise fault
    targets = [each for each in targets if judge(each, np.zeros(each.mask.shape)).kind != NO_PARTICLE] or targets
    usual_nm = np.median([each.radius_nm for each in targets])
    return sorted(targets, key=lambda each: abs(each.radius_nm - usual_nm))


def _shared_search(targets: Sequence[Target], structures: Sequence[Shapes], settings: FitSettings) -> FrameSearch:
    """With the median of the radii that suit each frame's best structure."""
    disc = Disc(float(np.percentile([each.radius_nm for each in targets], 75)), targets[0].image.pixel_nm)
    least, most = settings.tip_range_nm

    def radius_of(matches: Sequence[Match]) -> float:
        return min(matches, key=lambda each: each.misfit).poses[0].tip_radius_nm

    if least < most:
        # The shapes of a trajectory differ too little to matter to a first guess.
        typical = [Shapes(each.name, (each.molecules[each.searched[0]],)) for each in structures]
        first = [radius_of([match_fully(each, target, settings) for each in typical]) for target in targets[:_SEARCHED]]
        nearby = max(least, min(first) / _TIP_DOUBT), min(most, max(first) * _TIP_DOUBT)
        search = FrameSearch(structures, replace(settings, tip_range_nm=nearby), float(np.mean(first)), disc)
        least = float(np.median([radius_of(search.matches(target)) for target in targets[:_WEIGHED]]))
    return FrameSearch(structures, replace(settings, tip_range_nm=(least, least)), least, disc)


def _fit_all(
    search: FrameSearch, stack: Stack, frames: np.ndarray, executor: Executor | None, progress: Progress
) -> list[dict[str, Any]]:
    def chunk(start: int) -> list[Stack]:
        own = frames[start : start + _FRAMES_AT_ONCE]
        return [
            _image(stack.heights[at], stack.pixel_nm, None if stack.missing is None else stack.missing[at])
            for at in own
        ]

    rows: list[dict[str, Any]] = []
    for fitted in fan_out(partial(_fit_chunk, search), map(chunk, range(0, len(frames), _FRAMES_AT_ONCE)), executor):
        rows += fitted
        progress(len(rows) / len(frames), f"Fitted {len(rows):,} of {len(frames):,} frames")
    return rows


def _fit_chunk(search: FrameSearch, images: Sequence[Stack]) -> list[dict[str, Any]]:
    rows, reach = [], reach_nm(search.structures)
    for image in images:
        try:
            target = target_in(image, *reach)
        except InputError as error:
            rows.append({"note": describe(error)})
        else:
            rows.append(
                _row(ranking_of(search.matches(target), image, search.structures, target, search.settings, None))
            )
    return rows


def _row(ranking: Ranking) -> dict[str, Any]:
    each = [entry.fit.rms_nm for entry in sorted(ranking.entries, key=lambda entry: entry.number)]
    copies = "fitted as molecules that touch" * ranking.entries[0].fit.history.outcome["copies"]
    return {**ranking.row, "note": copies, "each": each}


def _gathered(
    rows: list[dict[str, Any]],
    tips: TipStretches,
    structures: Sequence[Shapes],
    settings: FitSettings,
    radii_nm: list[float],
    doubts: list[str],
) -> FrameFits:
    stack, names = tips.stack, tuple(each.name for each in structures)
    rms_nm = np.array([row.pop("each", [np.nan] * len(names)) for row in rows])
    table = pd.DataFrame(rows, columns=list(dict.fromkeys(name for row in sorted(rows, key=len)[::-1] for name in row)))
    table = table.fillna({"verdict": NOT_FITTED, "structure": "", "runner_up": ""})
    known = {"time_s": stack.times_s, "particle": stack.particles, "movie_frame": stack.movie_frames}
    columns = {"frame": np.arange(len(stack)), **{name: own for name, own in known.items() if own is not None}}
    columns |= {name: np.array(table[name].tolist()) for name in table}
    verdicts = Counter(table.verdict[table.verdict != NOT_FITTED])
    finding, notes = (
        _finding(table, verdicts, names),
        [*tips.notes, *(note for each in structures for note in each.notes)],
    )
    history = History.of(
        FRAMES_FITTED,
        [stack.history, *(each.history for each in structures)],
        settings,
        notes=list(dict.fromkeys([*doubts, *notes])),
        structures=names,
        frames=[len(each.frames) for each in structures],
        fitted=verdicts.total(),
        verdicts=dict(verdicts.most_common()),
        tip_radii_nm=radii_nm,
        measured_tip_nm=tips.bluntest_nm,
        unghosted=tips.is_unghosted,
        in_membrane=all(each.molecules[0].in_membrane for each in structures),
    )
    return FrameFits(columns, names, rms_nm, finding, history)


def _finding(table: pd.DataFrame, verdicts: Counter[str], names: Sequence[str]) -> str:
    counts = "; ".join(f"{kind}: {count:,}" for kind, count in verdicts.most_common())
    sentences = [f"The verdicts on {counted(verdicts.total(), 'frame')} are: {counts}."]
    matched = table[table.verdict == MATCH]
    if len(matched) < _MOSTLY * verdicts.total():
        sentences.append("Most frames are no evidence for the structure or its pose; a mean image may tell more.")
    if tied := int((matched.tied_poses > 0).sum()):
        sentences.append(f"In {tied:,} of the matches the image cannot tell poses apart.")
    if len(names) > 1 and len(matched):
        clear = Counter(matched.structure[matched.tied_structures == 0])
        outcomes = [f"{name} is best in {count:,}" for name, count in clear.most_common()]
        if undecided := len(matched) - clear.total():
            outcomes.append(f"the image cannot tell the structures apart in {undecided:,}")
        sentences.append(f"Of the matches, {'; '.join(outcomes)}.")
    return " ".join(sentences)
