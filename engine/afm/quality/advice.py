"""What a quality map says, in words."""

import math

import numpy as np

from engine.afm.quality.survey import QualityMap
from engine.afm.scanning import NAMED_TIPS

GRADES = {"very good": 0.9, "good": 0.7, "acceptable": 0.5}
USUAL_GRADE = "good"


def grade(ssim: float) -> str:
    """The paper's name for a score."""
    return next((name for name, least in GRADES.items() if ssim >= least), "poor")


def score_text(ssim: float, goal: float = GRADES[USUAL_GRADE]) -> str:
    """A score to two decimals; to three, rounded down, where two would lift it to a grade or a goal that it misses."""
    if any(ssim < least <= round(ssim, 2) for least in (goal, *GRADES.values())):
        return f"{math.floor(1000 * ssim) / 1000:.3f}"
    return f"{ssim:.2f}"


def advise(quality: QualityMap, least_ssim: float = GRADES[USUAL_GRADE]) -> list[str]:
    """Sentences on the bluntest tip and the coarsest pixel that reach a score, then on each commercial tip."""
    tips, pixels = quality.survey.tip_radii_nm, quality.survey.pixels_nm
    goal = f"SSIM {least_ssim:g}"
    rows, cols = np.nonzero(quality.ssim >= least_ssim)
    if not len(rows):
        return [
            f"No setting on this map reaches {goal}; the best scores {score_text(np.nanmax(quality.ssim), least_ssim)}."
        ]

    bluntest, coarsest = rows.max(), cols.max()
    its_pixel, its_tip = cols[rows == bluntest].max(), rows[cols == coarsest].max()
    sentences = [f"The bluntest tip that reaches {goal} is {tips[bluntest]:g} nm, on {pixels[its_pixel]:g} nm pixels."]
    if its_pixel == coarsest:
        sentences.append("That is also the coarsest pixel on the map that does.")
    else:
        sentences.append(f"The coarsest pixel that does is {pixels[coarsest]:g} nm, with a {tips[its_tip]:g} nm tip.")
    for name, tip in NAMED_TIPS.items():
        if tip.radius_nm in tips:
            row = tips.index(tip.radius_nm)
            if row in rows:
                verdict = f"reaches it on pixels as coarse as {pixels[cols[rows == row].max()]:g} nm"
            else:
                verdict = f"scores {score_text(quality.ssim[row].max(), least_ssim)} at best"
            sentences.append(f"{name} ({tip.radius_nm:g} nm) {verdict}.")
    return sentences


def meaning(quality: QualityMap) -> str:
    """What the score does and does not say."""
    return (
        "The score says how closely an LAFM map, taken without noise and with a tip of half-angle "
        f"{quality.survey.half_angle_deg:g}°, resembles a nearly ideal one. It does not say whether two shapes can be "
        "told apart, which a much blunter tip often can."
    )
