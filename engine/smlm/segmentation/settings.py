"""The settings of a segmentation."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from engine.errors import InputError

if TYPE_CHECKING:
    from engine.smlm.segmentation.model import Model

SHIPPED = "shipped"
EVALUATE_STEP = "evaluated"
DOUBTFUL_BELOW = 0.5  # of confidence: less than half of the outline shows


@dataclass(frozen=True)
class SegmentSettings:
    """`threshold` None takes the model's own. Cells are outlined by the shipped `network`, whichever model finds the
    membrane, or from that model's `membrane` alone. `smallest_cell_um2` None goes with the sample's scale. A cell
    under `least_confidence` is doubtful."""

    threshold: float | None = None
    outlines: Literal["network", "membrane"] = "network"
    smallest_cell_um2: float | None = None
    least_confidence: float = DOUBTFUL_BELOW

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise InputError(f"the threshold must be between 0 and 1, got {self.threshold}.")
        if self.outlines not in ("network", "membrane"):
            raise InputError(f"outlines come from the network or the membrane, not from {self.outlines}.")
        if not 0 <= self.least_confidence <= 1:
            raise InputError(f"the least confidence must be between 0 and 1, got {self.least_confidence}.")
        if self.smallest_cell_um2 is not None and not 0 <= self.smallest_cell_um2 < float("inf"):
            raise InputError(f"the smallest cell's area cannot be {self.smallest_cell_um2}.")

    def threshold_for(self, model: "Model") -> float:
        return model.threshold if self.threshold is None else self.threshold
