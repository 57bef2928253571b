"""Training a model of any method on traced fields."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from engine.errors import InputError, naming, require_positive
from engine.history import History
from engine.libraries import require_library
from engine.running.progress import Progress, part, silent
from engine.smlm.annotation.edits import MEMBRANE
from engine.smlm.annotation.labels import label_mask
from engine.smlm.field import Field
from engine.smlm.rendering import Raster
from engine.smlm.segmentation.architecture import SIZES
from engine.smlm.segmentation.cellpose_weights import find_weights
from engine.smlm.segmentation.crops import Cropper, TrainingField, draw_crops
from engine.smlm.segmentation.metrics import Curve
from engine.smlm.segmentation.model import TRAIN_STEP, Model
from engine.smlm.segmentation.model_files import open_model
from engine.smlm.segmentation.truth import by_origin, traced_fields, tracing_notes, truths
from engine.smlm.segmentation.unet import Unet

METHODS = ("unet", "cellpose", "forest")
FINE_TUNING_STEPS, FRESH_STEPS = 300, 1200
_BATCH, _VALIDATION_CROPS, _VALIDATION_SHARE = 6, 24, 0.2

# PyTorch draws new weights from one generator for the whole process, and one training already uses every core.
_one_network_at_a_time = threading.Lock()


@dataclass(frozen=True)
class TrainSettings:
    """How to train.

    Attributes
    ----------
    label : str
        The traced label to learn.
    fresh : bool
        Start a network from random weights, not from the shipped U-Net or Cellpose's LC1.
    size : "compact" or "paper"
        Of a U-Net. The paper's size always starts fresh.
    weights : Path
        A U-Net model file, or a file of Cellpose's, to start from instead.
    steps, pixel_nm
        None suits the method and the start.
    """

    method: Literal["unet", "cellpose", "forest"] = "unet"
    label: str = MEMBRANE
    fresh: bool = False
    size: str = "compact"
    weights: Path | None = None
    steps: int | None = None
    pixel_nm: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        for value, choices in ((self.method, METHODS), (self.size, SIZES)):
            if value not in choices:
                raise InputError(f"{value} is not one of {', '.join(choices)}.")
        given = {"steps": self.steps, "pixel_nm": self.pixel_nm}
        require_positive(**{name: value for name, value in given.items() if value is not None})
        if self.seed < 0:
            raise InputError(f"the seed cannot be negative, got {self.seed}.")
        if self.method == "forest" and (self.weights or self.steps):
            raise InputError("a forest takes neither starting weights nor steps.")
        if self.weights and self.starts_fresh:
            raise InputError("a network starts either fresh or from weights, not both.")

    @property
    def starts_fresh(self) -> bool:
        return self.fresh or (self.method == "unet" and self.size != "compact")

    @property
    def step_count(self) -> int:
        return self.steps or (FRESH_STEPS if self.starts_fresh else FINE_TUNING_STEPS)


def train(fields: Sequence[Field], settings: TrainSettings | None = None, *, progress: Progress = silent) -> Model:
    """Learn a traced label, and choose the threshold with the best F1 on these fields.

    Fields where the label is not traced are left out. A network keeps the checkpoint that does best on a strip of
    each field that it does not learn from, and reports `curves`: rows of (step, training loss, validation loss).
    """
    settings = settings or TrainSettings()
    given, fields = fields, traced_fields(fields, settings.label)
    model = learn(fields, settings, (), part(progress, 0, 0.9))
    progress(0.9, "Choosing the threshold")
    threshold = Curve.of(truths(fields, settings.label), probabilities(model, fields)).best_threshold
    history = History.of(
        TRAIN_STEP,
        [field.history for field in fields],
        replace(settings, weights=settings.weights and Path(Path(settings.weights).name)),
        notes=tracing_notes(given, fields, settings.label),
        threshold=threshold,
        pixel_nm=model.pixel_nm,
        steps=None if settings.method == "forest" else settings.step_count,
        fresh=settings.starts_fresh,
    )
    return replace(model, threshold=threshold, history=history)


def learn(fields: Sequence[Field], settings: TrainSettings, validation: Sequence[Field], progress: Progress) -> Model:
    """A model that has no threshold yet. `validation` fields, if there are any, stand in for the strips."""
    if settings.method != "forest":
        progress(0, "Loading PyTorch")
    start = starting_model(settings)
    given, side_nm = by_origin([*fields, *validation]), settings.pixel_nm or Model.pixel_nm
    fields, validation = ([_without_strays(field, side_nm) for field in each] for each in (fields, validation))
    fields = traced_fields(fields, settings.label)
    if settings.method == "forest":
        from engine.smlm.segmentation.forest import Forest, learn_from_rows

        pixel_nm, masks = settings.pixel_nm or Forest.pixel_nm, [label_mask(f, settings.label) for f in fields]
        weights = learn_from_rows(fields, masks, pixel_nm, settings.seed, progress)
        model: Model = Forest(weights=weights, pixel_nm=pixel_nm)
    else:
        examples, held_out = ([_example(f, settings.label) for f in each] for each in (fields, validation))
        if not held_out:
            examples, held_out = map(list, zip(*map(_split_off_strip, examples), strict=True))
        model = _train_network(start, examples, held_out, settings, progress)
    return replace(model, name=settings.method, label=settings.label, trained_on={**model.trained_on, **given})


def _without_strays(field: Field, pixel_nm: float) -> Field:
    with naming(field.source):
        inside = Raster.over(field, pixel_nm).pixel_of(field.xy) >= 0
    return field if inside.all() else field.take(inside)


def starting_model(settings: TrainSettings) -> Model | None:
    """The model that training goes on from, if any. Refuses a method whose libraries are missing."""
    if settings.method == "forest":
        return None
    require_library("torch")
    if settings.method == "cellpose":
        require_library("cellpose")
    if settings.starts_fresh:
        return None
    if settings.method == "cellpose":
        return pretrained_cellpose(settings.weights)
    start = open_model(settings.weights)
    if not isinstance(start, Unet):
        raise InputError(f"{start.name}: this is a {start.method} model, so a U-Net cannot start from it.")
    return start


def probabilities(model: Model, fields: Sequence[Field]) -> np.ndarray:
    """Those of all the fields' localisations, end to end."""
    return np.concatenate([probability_of(model, field) for field in fields])


def probability_of(model: Model, field: Field) -> np.ndarray:
    with naming(field.source):
        return model.predict(field).at(field)


def _example(field: Field, label: str) -> TrainingField:
    return TrainingField(field.xy, field.channels, label_mask(field, label), np.ones(len(field)))


def _split_off_strip(example: TrainingField) -> tuple[TrainingField, TrainingField]:
    """The strip holds a fixed share of the tracing, wherever in the field that is."""
    along = example.xy[:, np.ptp(example.xy[example.target], axis=0).argmax()]
    strip = along > np.quantile(along[example.target], 1 - _VALIDATION_SHARE)
    if not strip.any():
        return example, example
    return replace(example, known=1.0 * ~strip), replace(example, known=1.0 * strip)


@contextmanager
def _seeded_torch(seed: int) -> Iterator[None]:
    import torch

    with _one_network_at_a_time, torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def _train_network(
    start: Model | None,
    examples: Sequence[TrainingField],
    held_out: Sequence[TrainingField],
    settings: TrainSettings,
    progress: Progress,
) -> Model:
    from engine.smlm.segmentation import fitting

    knows_label = isinstance(start, Unet) and start.label.casefold() == settings.label.casefold()
    with _seeded_torch(settings.seed):
        start, network = (_start_unet if settings.method == "unet" else _start_cellpose)(start, settings)
        pixel_nm, rng = settings.pixel_nm or start.pixel_nm, np.random.default_rng(settings.seed)
        # Two or three cells across at each method's usual pixel.
        side, loss = (128, fitting.dice_and_cross_entropy) if settings.method == "unet" else (64, fitting.cross_entropy)
        croppers = [Cropper(example, pixel_nm, rng, min(8, settings.step_count)) for example in examples]
        checks = draw_crops([Cropper(example, pixel_nm, rng, 1) for example in held_out], _VALIDATION_CROPS, side, rng)
        fitting.fit(
            network,
            lambda step: draw_crops(croppers, _BATCH, side, rng),
            checks,
            loss,
            steps=settings.step_count,
            rate=3e-3 if settings.starts_fresh else 4e-4 if knows_label else 1e-3,
            weight_decay=0.05,
            progress=progress,
        )
    changes: dict[str, Any] = {"weights": network.export(), "pixel_nm": pixel_nm}
    return replace(start, **changes)


def _start_unet(start: Any, settings: TrainSettings) -> tuple[Model, Any]:
    from engine.smlm.segmentation.torch_layers import TorchUnet

    if start is None:
        size = SIZES[settings.size]
        return Unet(weights={}, size=settings.size, views=8 if size.light else 1), TorchUnet(size)
    # Tracing says nothing about outlines, so fine-tuning lets them go.
    return replace(start, finds_cells=False), TorchUnet(SIZES[start.size], start.weights)


def _start_cellpose(start: Any, settings: TrainSettings) -> tuple[Model, Any]:
    from engine.smlm.segmentation.cellpose_model import Cellpose, TrainableCellpose

    return start or Cellpose(weights={}), TrainableCellpose(start.weights if start else None)


def pretrained_cellpose(weights: Path | None = None) -> Model:
    """Cellpose as its makers trained it, from the user's file or else the downloaded LC1."""
    from engine.smlm.segmentation.cellpose_model import Cellpose, read_cellpose_weights

    return Cellpose(name="cellpose-pretrained", weights=read_cellpose_weights(find_weights(weights)))
