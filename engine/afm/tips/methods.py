"""The sentences of a methods paragraph on what a map or a sorting found of the tip, and did about it."""

from engine.afm.recorded import SORTED
from engine.history import History
from engine.wording import listed

BLUNTER_TIP = "a blunter tip"  # why a frame is left out of a map
_NO_FAULT = "No second apex, parachuting or change of tip was established from the frames."


def tip_sentences(step: History) -> str:
    if not (tip := step.outcome.get("tip")):
        return "The tip was not examined, and nothing was corrected for it."
    doubts = [f"The data could not rule out a fault, as {listed(tip['doubts'])}."] if tip["doubts"] else []
    first = _NO_FAULT if tip["sound"] else "The tip was diagnosed from the frames."
    return " ".join([first, *tip["notes"], *doubts, corrections(step)])


def corrections(step: History) -> str:
    """What the step did to its frames on account of the tip."""
    tip, done = step.outcome.get("tip") or {}, []
    if tip.get("doubled"):
        done.append("The second apex's image was removed, and what it hid was filled from a model of all the frames.")
    if step.step == SORTED or not step.settings["aligned"]:
        use = "comparing" if step.step == SORTED else "registering"
        if tip.get("parachuting"):
            done.append(f"For {use} them, the frames were given the same tail on all sides.")
        if tip.get("changes"):
            done.append(f"For {use} them, the frames were made alike across each change.")
    if tip.get("parachuting") and step.step != SORTED:
        done.append("The tails stay in the mean image.")
    if blunter := step.outcome["left_out"].get(BLUNTER_TIP):
        done.append(f"The frames taken with a blunter tip, {blunter:,} in all, were left out.")
    return " ".join(done) or "Nothing was corrected."
