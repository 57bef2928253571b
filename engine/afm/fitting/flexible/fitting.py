"""The public `fit_flexibly`."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from engine import limits
from engine.afm.fitting.flexible.assessment import Assessment, assess
from engine.afm.fitting.flexible.crops import Cutter, particle_in
from engine.afm.fitting.flexible.equations import MODES
from engine.afm.fitting.flexible.frames import Fitted, Frame, FrameFitter
from engine.afm.fitting.flexible.geometry import Chain
from engine.afm.fitting.flexible.methods import BENT, MOVES, NO_FIT
from engine.afm.fitting.flexible.model import Model
from engine.afm.fitting.flexible.modes import with_modes
from engine.afm.fitting.flexible.result import FlexibleFit
from engine.afm.fitting.flexible.survey import Search, surveyed
from engine.afm.fitting.frames import NOT_FITTED
from engine.afm.fitting.measured_tip import TipStretches, tip_stretches
from engine.afm.fitting.molecule import Molecule
from engine.afm.fitting.settings import FitSettings, within_tip
from engine.afm.fitting.target import Target
from engine.afm.stack import Stack
from engine.afm.structures import Specimen
from engine.afm.structures.specimen import HELD_POSITIONS
from engine.afm.tips.survey import spread_over
from engine.errors import InputError, naming
from engine.history import History
from engine.running.blas import blas_threads
from engine.running.parallel import fan_out
from engine.running.progress import Progress, part, silent

BENT_ATOMS = limits.Limit(200_000, "atoms in a structure that is bent (select fewer)")

_MODES = 20
_TEACHERS = 128  # frames from which the model is learned
_FRAMES_AT_ONCE = 25


def fit_flexibly(
    stack: Stack,
    specimen: Specimen,
    settings: FitSettings | None = None,
    *,
    frame: int = 0,
    tips: TipStretches | None = None,
    bend_anyway: bool = False,
    executor: Executor | None = None,
    progress: Progress = silent,
) -> FlexibleFit:
    """Bend one `frame` of a specimen to fit each frame of a stack. The faces and the tip are found from the stack.

    `tips` is what is known of the tip, as for `fit_frames`. Frames fan out on the `executor`. A structure that does
    not explain the frames is left as it is, unless `bend_anyway`.
    """
    with naming(specimen.name):
        BENT_ATOMS.check(len(specimen.radii))
        HELD_POSITIONS.check(len(stack) * len(specimen.radii))
        body = with_modes(Molecule.of(specimen, frame), specimen.atoms, _MODES)
    progress(0.0, "Measuring the tip")
    with naming(stack.source), blas_threads(1):
        stack.without_left_out()
        tips = tips or tip_stretches(stack)
        stack, settings = tips.stack, within_tip(settings or FitSettings(), tips.bluntest_nm)
        particles = _particles(tips, body.molecule)
        targets = {index: each for index, each in particles.items() if isinstance(each, Target)}
        if not targets:
            raise InputError(next(iter(map(str, particles.values()))))
        cutter = Cutter.suiting(stack.take(np.array(list(targets))), list(targets.values()), body.molecule)
        crops = [cutter.crop(target, int(tips.stretch[index])) for index, target in targets.items()]
        model, guesses, evidence = surveyed(
            body, specimen.atoms, crops, cutter, len(tips.radii_nm), settings, part(progress, 0.1, 0.5)
        )
        assessment = assess(model, crops, guesses, evidence, bend_anyway=bend_anyway)
        if assessment.verdict != MOVES:
            model = model.held_at(model.mean * (assessment.verdict != NO_FIT))
            guesses.values[:, MODES:] = model.mean
        earlier = {index: guesses.take(np.array([at])) for at, index in enumerate(targets)}

        def chunks() -> Iterator[list[Frame]]:
            for start in range(0, len(stack), _FRAMES_AT_ONCE):
                indices = range(start, min(start + _FRAMES_AT_ONCE, len(stack)))
                yield [
                    Frame(particles.get(at) or _image(stack, at), int(tips.stretch[at]), earlier.get(at))
                    for at in indices
                ]

        chain, fitted = Chain.of(model.body, specimen.atoms), []
        fitter = FrameFitter(cutter, Search(model, cutter.disc), chain, assessment.most_misfit)
        for chunk in fan_out(fitter, chunks(), executor):
            fitted += chunk
            progress(0.5 + 0.5 * len(fitted) / len(stack), f"Fitted {len(fitted):,} of {len(stack):,} frames")
    return _gathered(fitted, model, chain, assessment, tips, specimen)


def _image(stack: Stack, frame: int) -> Stack | str:
    """One frame, with nothing else of the stack; or why it is left out."""
    if stack.left_out is not None and stack.left_out[frame]:
        return f"left out: {stack.left_out[frame]}"
    missing = None if stack.missing is None else stack.missing[frame : frame + 1]
    return Stack(stack.heights[frame], stack.pixel_nm, missing=missing)


def _particles(tips: TipStretches, molecule: Molecule) -> dict[int, Target | str]:
    """Those of the frames that teach, from every stretch."""
    usable, found = tips.stack.usable, {}
    for stretch in np.unique(tips.stretch[usable]):
        own = np.flatnonzero(usable & (tips.stretch == stretch))
        for index in spread_over(own, max(_TEACHERS * len(own) // usable.sum(), 8)).tolist():
            image = _image(tips.stack, index)
            found[index] = image if isinstance(image, str) else particle_in(image, molecule)
    return found


def _gathered(
    fitted: Sequence[Fitted], model: Model, chain: Chain, assessment: Assessment, tips: TipStretches, specimen: Specimen
) -> FlexibleFit:
    stack, body, is_fitted = tips.stack, model.body, np.array([not each.row["note"] for each in fitted])
    # A frame that shows no such molecule gets the mean shape, and any other frame's pose if it has none.
    posed = next(each for each in fitted if each.rotation is not None)
    mean: dict[str, Any] = {"shape": chain.shape(model.mean), "amplitudes": model.mean, "doubt": model.covariance}
    whole = [
        each if is_own else (each if each.rotation is not None else posed)._replace(**mean)
        for each, is_own in zip(fitted, is_fitted, strict=True)
    ]
    if assessment.verdict != MOVES:
        whole = [each._replace(shape=mean["shape"]) for each in whole]
    shapes, rotations, shifts_nm, amplitudes, doubts = (np.array(each) for each in list(zip(*whole, strict=True))[1:])

    table = pd.DataFrame([each.row for each in fitted], columns=list(posed.row)).fillna(
        {"verdict": NOT_FITTED, "face": 0}
    )
    known = {"time_s": stack.times_s, "particle": stack.particles, "movie_frame": stack.movie_frames}
    columns = {"frame": np.arange(len(stack)), **{name: own for name, own in known.items() if own is not None}}
    moved = shapes[:, body.nodes] - body.molecule.positions[body.nodes]
    measures: dict[str, Any] = {
        "rmsd_nm": np.sqrt((moved**2).sum(axis=2).mean(axis=1)),
        "x_nm": shifts_nm[:, 0],
        "y_nm": shifts_nm[:, 1],
    }
    columns |= {name: np.array(table[name].tolist()) for name in table if name != "note"}
    columns |= {"face": columns["face"].astype(int), "tip_radius_nm": model.tip_radii_nm[tips.stretch]}
    columns |= {name: np.where(is_fitted, own, np.nan) for name, own in measures.items()}
    columns["note"] = np.array(table.note.tolist())
    lost = f"{(~is_fitted).sum():,} of {len(stack):,} frames were not fitted, and hold the mean shape."
    history = History.of(
        BENT,
        [stack.history, body.molecule.history],
        model.settings,
        notes=[*assessment.notes, *tips.notes, *[lost] * (assessment.verdict != NO_FIT and not is_fitted.all())],
        verdict=assessment.verdict,
        explained=assessment.evidence.own.explained,
        mirror_explained=assessment.evidence.mirrored and assessment.evidence.mirrored.explained,
        is_doubtful=bool(assessment.evidence.doubt),
        motion_nm=assessment.motion_nm,
        motion_p=assessment.motion_p,
        fitted=int((columns["verdict"] != NOT_FITTED).sum()),
        modes=body.modes,
        roughness_nm=assessment.roughness_nm,
        in_membrane=body.molecule.in_membrane,
        tip_radii_nm=model.tip_radii_nm.tolist(),
        measured_tip_nm=tips.bluntest_nm,
        unghosted=tips.is_unghosted,
        face_shares=model.faces.shares.tolist(),
        **{name: getattr(model, name) for name in ("half_angle_deg", "lift_nm", "pressed", "noise_nm", "line_nm")},
    )
    body = replace(body, molecule=replace(body.molecule, recorded=None))
    arrays = shapes, rotations, shifts_nm, amplitudes, doubts.astype(np.float32), is_fitted
    return FlexibleFit(assessment.verdict, assessment.finding, specimen.atoms, body, *arrays, columns, stack, history)
