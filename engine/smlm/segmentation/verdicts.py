"""What a user must be told about a segmentation, in the same words on the page, in a command and in a report."""

from collections.abc import Mapping
from typing import Any

from engine.wording import counted

UNFAMILIAR = (
    "This sample is unlike any that the shipped model knows: its stain lies in lines or spots that outline no cells. "
    "Draw or import its regions, or train a model on it."
)
NO_CELLS = "No cells show in this field, so it is analysed as one region."


def verdicts(outcome: Mapping[str, Any]) -> list[str]:
    """From the outcome of a segmentation."""
    said = [UNFAMILIAR] * outcome["unfamiliar"] + [NO_CELLS] * (not outcome["cells"])
    if flat := len(outcome["footprints"]):
        said.append(
            f"No rim shows on {counted(flat, 'cell')}: each such footprint is analysed whole, with no membrane."
        )
    if doubtful := len(set(outcome["doubtful_cells"]) - set(outcome["picked_cells"])):
        said.append(f"Too little outline shows on {counted(doubtful, 'cell')}: doubtful, and analysed only if picked.")
    if outcome["strays"]:
        said.append(f"Rows far from all the others were left as background: {outcome['strays']}.")
    return said
