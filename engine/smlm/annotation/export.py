"""A library field's labels as files: the table with `gt_label`, and the label image."""

import zipfile
from collections.abc import Sequence
from functools import partial

from engine.errors import naming
from engine.smlm.annotation.labels import file_labels, label_image, label_values
from engine.smlm.annotation.store import labelled_field, read_tracing, shared_labels
from engine.smlm.formats import write_field
from engine.smlm.images import FieldImage, write_image
from engine.smlm.library import LibraryField
from engine.smlm.rendering import Raster
from engine.storing.files import Target, as_bytes, safe_name, writing

LABEL_PIXEL_NM = 100.0


def write_labelled(entry: LibraryField, target: Target) -> None:
    """Write the prepared table as Parquet with `gt_label`, which is all 0 if nothing is labelled."""
    field = labelled_field(entry)
    write_field(field.with_columns(gt_label=file_labels(field)), target)


def write_label_image(entry: LibraryField, target: Target, *, pixel_nm: float = LABEL_PIXEL_NM) -> None:
    """Write the labels' numbers over the whole field as a calibrated TIFF."""
    field, tracing, labels = entry.read("prepared"), read_tracing(entry), shared_labels(entry)
    raster = Raster.over(field, pixel_nm)
    values = label_values(field, [*labels, *tracing.labels])
    write_image(FieldImage(label_image(field, tracing, raster, labels), raster, {"labels": values}), target)


def write_labelled_set(entries: Sequence[LibraryField], target: Target, *, pixel_nm: float = LABEL_PIXEL_NM) -> None:
    """Write a ZIP file with both files for each field."""
    stems: set[str] = set()
    with writing(target) as file, zipfile.ZipFile(file, "w") as archive:
        for entry in entries:
            stem = entry.id if safe_name(entry.name).casefold() in stems else safe_name(entry.name)
            stems.add(stem.casefold())
            with naming(entry.name):
                archive.writestr(f"{stem}.parquet", as_bytes(write_labelled, entry))
                archive.writestr(f"{stem}.labels.tif", as_bytes(partial(write_label_image, pixel_nm=pixel_nm), entry))
