"""Sentences for a methods paragraph on segmenting, training and evaluating. Each takes that step of every field."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from engine.history import History
from engine.smlm.segmentation.model import PAINT_STEP, TRAIN_STEP
from engine.smlm.segmentation.recorded import SEGMENT_STEP
from engine.smlm.segmentation.settings import EVALUATE_STEP, SHIPPED
from engine.wording import counted, listed, was

_METHODS = {
    "unet": "a U-Net",
    "forest": "a random forest",
    "cellpose": "a Cellpose network",
    "otsu": "Otsu's threshold on the logarithm of the image",
    "ilastik": "Ilastik",
}
_CORRECTIONS = {
    "add": "added seed",
    "remove": "removed seed",
    "merge": "merge",
    "erase": "erased cell",
    "draw": "drawn region",
    "import": "imported set of regions",
}


def _segmenting(steps: Sequence[History]) -> str:
    alike: dict[str, list[History]] = defaultdict(list)
    for step in steps:
        alike[_how_segmented(step)].append(step)
    sentences = [
        f"In {counted(len(group), 'field')}, {how}; this gave "
        f"{counted(sum(step.outcome.get('cells', 0) for step in group), 'cell')}."
        for how, group in alike.items()
    ]
    sentences += _verdicts(steps)
    actions = Counter(edit["action"] for step in steps for edit in step.settings.get("edits", ()))
    if corrections := [counted(actions[action], noun) for action, noun in _CORRECTIONS.items() if actions[action]]:
        sentences.append(f"The cells include corrections by hand ({listed(corrections)}).")
    return " ".join(sentences)


def _verdicts(steps: Sequence[History]) -> list[str]:
    outcomes, sentences = [step.outcome for step in steps], []
    if pixels := sorted({each["scale_pixel_nm"] for each in outcomes if each.get("scale_pixel_nm")}):
        span = f"{pixels[0]}" + f" to {pixels[-1]}" * (len(pixels) > 1)
        sentences.append(f"The pixel that suited the cells' size was {span} nm.")
    if doubtful := sum(
        len(set(each.get("doubtful_cells", ())) - set(each.get("picked_cells", ()))) for each in outcomes
    ):
        least = listed(
            [f"{each:g}" for each in sorted({step.settings.get("least_confidence", 0) for step in steps} - {0})]
        )
        sentences.append(
            f"{counted(doubtful, 'cell')} {was(doubtful)} doubtful and not picked for analysis (confidence, the share "
            f"of the outline that shows as a rim or a step in density, under {least})."
        )
    if flat := sum(len(each.get("footprints", ())) for each in outcomes):
        sentences.append(f"{counted(flat, 'cell')} showed no rim and {was(flat)} taken whole, with no membrane.")
    if unfamiliar := sum(bool(each.get("unfamiliar")) for each in outcomes):
        sentences.append(f"In {counted(unfamiliar, 'field')} the sample was unlike any that the shipped model knows.")
    if empty := sum(each.get("cells") == 0 for each in outcomes):
        sentences.append(f"{counted(empty, 'field')} showed no cells and {was(empty)} taken as one region each.")
    return sentences


def _how_segmented(step: History) -> str:
    asked = step.settings
    if "method" not in asked:
        return f"membranes and cells were found with the model {asked.get('model', 'that was chosen')}"
    method, scaled = asked["method"], asked["model"] == SHIPPED and "scale_pixel_nm" in step.outcome
    model = "Nanoloupe's shipped U-Net" if asked["model"] == SHIPPED else _METHODS.get(method, method)
    details = [f'model "{asked["model"]}"'] * (asked["model"] not in ("", SHIPPED, method))
    details += [_how_trained(trained) for trained in step.inputs[1:]]
    details += ["pixels to suit the sample" if scaled else f"{asked['pixel_nm']:g} nm pixels", "channels pooled"]
    details += [f"probability threshold {asked['threshold']:.3g}"] * (method != "otsu")
    source = "the shipped U-Net's outlines" if asked["outlines"] == "network" else "that prediction"
    cells = "taken from its multicut" if step.outcome.get("own_cells") else f"found by a watershed of {source}"
    least = f" of at least {asked['smallest_cell_um2']:g} µm²" if asked["smallest_cell_um2"] else ""
    return f"{asked['label']} was found with {model} ({'; '.join(details)}), and cells{least} were {cells}"


def _how_trained(step: History) -> str:
    asked, fields = step.settings, counted(len(step.inputs), "field")
    if step.step != TRAIN_STEP:
        return f"trained on strokes painted in {fields}"
    pretrained = "the shipped U-Net" if asked["method"] == "unet" else "Cellpose's LC1"
    start = "random weights" if step.outcome["fresh"] else asked["weights"] or pretrained
    steps = f" for {counted(step.outcome['steps'], 'step')} from {start}" if step.outcome["steps"] else ""
    return f"trained on {fields}{steps}, seed {asked['seed']}"


def _training(steps: Sequence[History]) -> str:
    sentences = []
    for step in steps:
        method = _METHODS[step.settings["method"]]
        sentences.append(f"To find {step.settings['label']}, {method} was {_how_trained(step)}.")
        if "threshold" in step.outcome:
            found = f"{step.outcome['pixel_nm']:g} nm pixels, and its threshold of {step.outcome['threshold']:.3g}"
            sentences.append(f"It sees {found} gave the best F1 on the training fields.")
        sentences += step.notes
    return " ".join(sentences)


def _evaluating(steps: Sequence[History]) -> str:
    return " ".join(map(_evaluation, steps))


def _evaluation(step: History) -> str:
    asked, tested = step.settings, len(step.outcome["tested"])
    chosen = "chosen at random" if asked["split"] == "random" else "the most fully traced"
    sentences = [
        f"{counted(len(asked['methods']), 'method')} of finding {asked['label']} ({', '.join(asked['methods'])}) "
        f"{was(len(asked['methods']))} scored against the tracing of {counted(len(step.inputs), 'field')}.",
        f"The test set was {counted(tested, 'field')} ({chosen}; {counted(step.outcome['tested_rows'], 'localisation')}"
        f"), and the other {len(step.inputs) - tested} formed {asked['folds']} folds (seed {asked['seed']}).",
        *([f"Networks were trained for {counted(asked['steps'], 'step')}."] if asked["steps"] else []),
        "Scores count the localisations of the test set, as mean ± standard deviation over the folds. Each threshold "
        "gave the best F1 on that fold's training fields. AUCNPR needs no threshold: 1 is a perfect ranking.",
    ]
    return " ".join([*sentences, *step.notes])


SENTENCES: dict[str, Callable[[Sequence[History]], str]] = {
    SEGMENT_STEP: _segmenting,
    TRAIN_STEP: _training,
    PAINT_STEP: _training,
    EVALUATE_STEP: _evaluating,
}
