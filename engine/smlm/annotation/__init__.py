"""Tracing: edits in nm, and the labels that they give to localisations and pixels."""

from engine.smlm.annotation.edits import BACKGROUND, MEMBRANE, Brush, Clear, Edit, Mask, Polygon, Seed, edit_from
from engine.smlm.annotation.labels import (
    apply_tracing,
    file_label_image,
    file_labels,
    label_image,
    label_mask,
    label_names,
    label_values,
    paint,
)
from engine.smlm.annotation.tracing import Tracing

__all__ = [
    "BACKGROUND",
    "MEMBRANE",
    "Brush",
    "Clear",
    "Edit",
    "Mask",
    "Polygon",
    "Seed",
    "Tracing",
    "apply_tracing",
    "edit_from",
    "file_label_image",
    "file_labels",
    "label_image",
    "label_mask",
    "label_names",
    "label_values",
    "paint",
]
