"""What a plan says, in words."""

import math

import numpy as np

from engine.afm.planning.difference import Difference, ViewResult, best_view
from engine.afm.planning.plan import Plan
from engine.afm.planning.timing import FOLLOWED_SHARE, Timing
from engine.afm.planning.trial import Trial
from engine.afm.scanning import NAMED_TIPS
from engine.wording import counted, listed

LIMIT = "The best observer knows both shapes and the tip exactly, so an experiment can only come near these figures."
_CLOSE = 0.05  # a trial's error within this of the prediction agrees with it


def error_text(error_rate: float) -> str:
    """The scored frames cannot show a smaller share than this."""
    return "<1%" if error_rate < 0.01 else f"{error_rate:.0%}"


def frames_text(frames: float) -> str:
    return "∞" if math.isinf(frames) else f"{float(f'{frames:.2g}'):,.0f}"


def seconds_text(seconds: float) -> str:
    return f"{float(f'{1000 * seconds:.2g}'):g} ms" if seconds < 0.995 else f"{float(f'{seconds:.2g}'):,g} s"


def verdict(plan: Plan) -> str:
    """The whole plan in one sentence, which names the commercial tips that are on it."""
    settings, frames = plan.settings, plan.frames_needed
    tips, at_noise = settings.tip_radii_nm, f"At {settings.noise_nm:g} nm of noise"
    if np.isinf(frames).all():
        return f"{at_noise}, no setting on this plan tells A from B, however many frames are taken."
    if settings.artefacts.tip_surface:
        return f"{at_noise}, your tip {_takes(plan, 0)} to tell A from B."
    row = np.flatnonzero(frames.min(axis=1) == frames.min())[-1]
    if frames.min() == 1:
        start = f"one frame tells A from B, 95% sure, with a tip as blunt as {tips[row]:g} nm"
    else:
        least = frames_text(frames.min())
        start = f"no single frame is 95% sure, and it takes at least {least} frames, with a tip of {tips[row]:g} nm"
    named = [
        f"a {name} ({tip.radius_nm:g} nm) {_takes(plan, tips.index(tip.radius_nm))}"
        for name, tip in NAMED_TIPS.items()
        if tip.radius_nm in tips
    ]
    return f"{at_noise}, {start}{': ' * bool(named)}{', and '.join(named)}."


def _takes(plan: Plan, row: int) -> str:
    frames = plan.frames_needed[row]
    if np.isinf(least := frames.min()):
        return "cannot tell them apart"
    start = int(frames.argmin())
    stop = start + int(np.argmin([*(frames[start:] == least), False])) - 1
    count = "one frame" if least == 1 else f"{frames_text(least)} frames"
    return f"needs {count} on pixels of up to {plan.settings.pixels_nm[stop]:g} nm"


def on_cell(plan: Plan, tip_nm: float, pixel_nm: float) -> str:
    separation = plan.separation(tip_nm, pixel_nm)
    error_rate, frames = separation.at(plan.settings.noise_nm)
    tip = "your tip" if plan.settings.artefacts.tip_surface else f"a tip of {tip_nm:g} nm"
    start = f"With {tip} on {pixel_nm:g} nm pixels, the best observer"
    if math.isinf(frames):
        return f"{start} does no better than a coin."
    start += f" gets {error_text(error_rate).replace('<', 'under ')} of single frames wrong"
    if frames == 1:
        return f"{start}; one frame stays 95% sure up to {separation.most_noise_nm:.2g} nm of noise."
    return f"{start}; {frames_text(frames)} frames of one shape give a 95% sure answer."


def on_difference(difference: Difference) -> str:
    rise = difference.heights.flat[np.abs(difference.heights).argmax()]
    if abs(rise) < 0.005:
        return "The mean images are the same."
    sites = listed(f"{site.residue} in {site.shape}" for site in difference.sites)
    where = f" The strongest evidence is where the tip rests on {sites}." if sites else ""
    return f"B's mean image stands up to {abs(rise):.2f} nm {'higher' if rise > 0 else 'lower'} than A's.{where}"


def on_views(results: list[ViewResult], noise_nm: float) -> str:
    if not (best := best_view(results, noise_nm)) or not best.separation:
        return "No side shows a difference at this setting."
    view, error_rate, most_nm = best.view, best.separation.at(noise_nm)[0], best.separation.most_noise_nm
    how = f"{error_text(error_rate).replace('<', 'under ')} of frames are wrong"
    how += f", and one frame is sure up to {most_nm:.2g} nm of noise" if most_nm > noise_nm else ""
    share = f" About {view.share:.0%} of the molecules come to rest that way." if view.share else ""
    return f"The difference shows best on {view.name}: {how}.{share}"


def on_timing(timing: Timing) -> str:
    artefacts, best, quickest = timing.plan.settings.artefacts, timing.best, timing.shortest_lifetimes_s.argmin()
    if np.isinf(timing.shortest_lifetimes_s[quickest]):
        return "No lifetime can be followed, since the shapes cannot be told apart."
    first, *others = (timing.pixels_nm[at] for at in timing.tied)
    where = f"best on {first:g} nm pixels ({seconds_text(timing.frame_times_s[best])} a frame)"
    if others:
        where = f"equally well on pixels of {first:g} to {others[-1]:g} nm"
    return (
        f"At {1 / artefacts.line_time_s:.4g} lines/s over {artefacts.scan_nm:g} nm, shapes that last "
        f"{seconds_text(timing.lifetime_s)} are followed {where}, where {timing.visits_right[best]:.0%} of the visits "
        f"are seen and identified correctly. For {FOLLOWED_SHARE:.0%} of them, the lifetime must be at least "
        f"{seconds_text(timing.shortest_lifetimes_s[quickest])}, on {timing.pixels_nm[quickest]:g} nm pixels."
    )


def on_trial(trial: Trial) -> str:
    found = f"Sorting {len(trial.truth):,} frames without labels found {counted(trial.clustering.count, 'state')}"
    predicted = f"the best observer, who knows both shapes, gets {error_text(trial.predicted).replace('<', 'under ')}"
    if trial.clustering.count == 1:
        advice = " Without labels it takes a wider gap, or more frames." if trial.predicted < 0.4 else ""
        return f"{found}, so it did not tell A from B; {predicted} wrong.{advice}"
    agrees = trial.error_rate <= trial.predicted + _CLOSE
    advice = "" if agrees else " The prediction is a limit, which sorting without labels does not reach here."
    return f"{found} and got {trial.error_rate:.1%} of them wrong; {predicted} wrong.{advice}"
