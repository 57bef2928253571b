"""The interface that every method shares: a field goes in and a probability map comes out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from dataclasses import field as default
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from engine.history import History
from engine.running.progress import Progress, silent
from engine.smlm.annotation.edits import MEMBRANE
from engine.smlm.field import Field
from engine.smlm.rendering import Raster
from engine.storing.fingerprint import fingerprint

if TYPE_CHECKING:
    from engine.smlm.segmentation.evidence import Findings

TRAIN_STEP, PAINT_STEP = "trained", "painted"
FULL_DEPTH_NM = 2500.0
PAPER_PIXEL_NM = 125.0  # a square with the area of its 99 x 160 nm bins


@dataclass(frozen=True, eq=False)
class Outlines:
    """What cells are made from: the chance of being `inside` one, and the `depth` below its outline, which rises
    from 0 to 1 over FULL_DEPTH_NM. `cells` is an image of cell numbers, where another program has found them.
    `findings` come from a model that has weighed its cells against the data."""

    raster: Raster
    inside: np.ndarray
    depth: np.ndarray
    cells: np.ndarray | None = None
    findings: "Findings | None" = None


@dataclass(frozen=True, eq=False)
class Prediction:
    """A model's answer for one field: each pixel's probability of the label and, from some models, cell outlines."""

    raster: Raster
    probability: np.ndarray
    outlines: Outlines | None = None

    def at(self, field: Field) -> np.ndarray:
        """Each localisation's probability."""
        return self.raster.values_at(self.probability, field.xy)


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(ABC):
    """A way to find one traced label, usually membrane. A localisation has it where probability >= `threshold`.

    `trained_on` holds the name of each field that it has learnt from, by each digest of the field's origin.
    `history` is that of its training; a built-in model has none, nor has one that version 0.1.0 saved.
    """

    method: ClassVar[str]
    name: str = ""
    pixel_nm: float = 200.0
    threshold: float = 0.5
    label: str = MEMBRANE
    trained_on: Mapping[str, str] = default(default_factory=dict)
    history: History | None = None

    @cached_property
    def key(self) -> str:
        """The same for models that predict the same, whatever they are called."""
        names = (each.name for each in fields(self) if each.name not in ("name", "trained_on", "history"))
        return fingerprint(self.method, {name: getattr(self, name) for name in names})[:16]

    @abstractmethod
    def predict(self, field: Field, progress: Progress = silent) -> Prediction: ...

    def check(self) -> None:  # noqa: B027 - a method without weights has nothing to check
        """Raise if weights that came from a file do not fit the method."""
