"""Model files: safetensors, which hold arrays and a JSON record but no code."""

import dataclasses
import functools
import importlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from engine import limits
from engine.errors import InputError, reading, require_positive
from engine.history import History
from engine.paths import ASSETS
from engine.smlm.segmentation.model import Model
from engine.smlm.segmentation.settings import SHIPPED
from engine.storing.files import Target, from_record, to_record, writing

MODEL_SUFFIX = ".safetensors"
SHIPPED_PATH = ASSETS / f"membrane{MODEL_SUFFIX}"
BUILT_IN = (SHIPPED, "otsu")
# A method's libraries load only when it is used.
_CLASSES = {
    "otsu": ("otsu", "Otsu"),
    "unet": ("unet", "Unet"),
    "forest": ("forest", "Forest"),
    "cellpose": ("cellpose_model", "Cellpose"),
}


def write_model(model: Model, target: Target) -> None:
    record = {field.name: getattr(model, field.name) for field in dataclasses.fields(model)}
    arrays = {name: np.asarray(array, order="C") for name, array in record.pop("weights", {}).items()}
    content = save(arrays, metadata={"nanoloupe": to_record({"method": model.method, "model": record})})
    with writing(target) as file:
        file.write(content)


def read_model(path: str | Path) -> Model:
    """Open what `write_model` wrote. The model is named after its file."""
    path = Path(path)
    with reading(path, "a Nanoloupe model"):
        limits.MODEL_BYTES.check(path.stat().st_size)
        with safe_open(path, "numpy") as file:
            record = _record(file.metadata())
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - not a dict
        settings = {**record["model"], "name": path.stem, "label": str(record["model"]["label"])}
        settings["trained_on"] = dict(settings["trained_on"])
        require_positive(pixel_nm=settings["pixel_nm"])
        if not 0 <= settings["threshold"] <= 1 or not all(np.isfinite(array).all() for array in weights.values()):
            raise ValueError("its numbers are out of range")
        settings |= {"weights": weights} if weights else {}
        model = _model_class(record["method"])(**settings)
        model.check()
        return model


def describe_model(path: Path) -> tuple[str, str, set[str], History | None]:
    """A model file's method and label, the names of the fields that it learnt from, and its history."""
    with reading(path, "a Nanoloupe model"), safe_open(path, "numpy") as file:
        record = _record(file.metadata())
        model = record["model"]
        return str(record["method"]), str(model["label"]), set(dict(model["trained_on"]).values()), model["history"]


def _record(metadata: Mapping[str, str] | None) -> dict[str, Any]:
    if not metadata or "nanoloupe" not in metadata:
        raise InputError("these weights were not saved by Nanoloupe.")
    record = from_record(metadata["nanoloupe"])
    history = record["model"].get("history")
    record["model"]["history"] = History.from_record(history) if history else None
    return record


def _model_class(method: str) -> type[Model]:
    module, name = _CLASSES[method]
    return getattr(importlib.import_module(f"{__package__}.{module}"), name)


@functools.cache
def shipped_model() -> Model:
    return dataclasses.replace(read_model(SHIPPED_PATH), name=SHIPPED)


def open_model(
    choice: str | Path | Model | None, saved: Mapping[str, Path] | None = None, *, others: Iterable[str] = ()
) -> Model:
    """The model that `choice` names: "shipped" (also None), "otsu", a file, or one of the `saved` files.

    `others` are the further names that the caller takes, for the message when it is none of these.
    """
    if isinstance(choice, Model):
        return choice
    if choice is None or choice in BUILT_IN:
        return _model_class("otsu")() if choice == "otsu" else shipped_model()
    saved = saved or {}
    if not Path(choice).exists() and str(choice) in saved:
        return read_model(saved[str(choice)])
    if not Path(choice).exists():
        names = ", ".join(dict.fromkeys([*BUILT_IN, *others, *saved]))
        raise InputError(f"{Path(choice).name}: there is no such model; give a model file or one of {names}.")
    return read_model(choice)
