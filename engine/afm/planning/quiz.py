"""Example frames of both shapes, and unlabelled ones with the best observer's answers, for a class to play against."""

from dataclasses import dataclass

import numpy as np

from engine.afm.planning.appearance import Appearance
from engine.afm.planning.observer import Observer
from engine.afm.planning.recording import Raster
from engine.afm.planning.separation import NOISES_NM
from engine.afm.simulation import Imaging
from engine.afm.stack import Stack

EXAMPLES, QUESTIONS = 3, 10
_MOST_PIXELS = 128  # along a side; finer ones are shown averaged


@dataclass(frozen=True, eq=False)
class Quiz:
    """`examples` has a row of frames for A and one for B. `truth` and `observer` give 0 for A and 1 for B."""

    examples: list[list[Stack]]
    questions: list[Stack]
    truth: np.ndarray
    observer: np.ndarray


def make_quiz(appearance: Appearance, imaging: Imaging, seed: int = 0) -> Quiz:
    """The observer answers from the very frames that are shown. The same seed gives everyone the same questions."""
    pixel_nm = max(imaging.pixel_nm, 2 * appearance.reach_nm / _MOST_PIXELS)
    noise_nm = imaging.noise_nm * imaging.pixel_nm / pixel_nm
    observer = Observer(appearance, Raster.of(imaging.artefacts, imaging.pixel_nm, pixel_nm))
    frames, random = observer.frames(2 * EXAMPLES + QUESTIONS, seed + 1), np.random.default_rng([seed, 4])
    images = frames.with_noise(noise_nm).reshape(2, -1, observer.side, observer.side)
    order = random.permutation(2 * EXAMPLES + QUESTIONS)
    asked, shown, truth = order[:QUESTIONS], order[QUESTIONS:].reshape(2, -1), random.integers(2, size=QUESTIONS)
    evidence = observer.evidence(frames)(noise_nm, max(noise_nm, NOISES_NM[0]))[truth, asked]
    return Quiz(
        [[Stack(image, pixel_nm) for image in images[which, shown[which]]] for which in (0, 1)],
        [Stack(image, pixel_nm) for image in images[truth, asked]],
        truth,
        np.where(evidence == 0, random.integers(2, size=QUESTIONS), evidence < 0),
    )
