"""A field's labels as files: the table with `gt_label`, and the label image."""

import zipfile
from collections.abc import Sequence
from functools import partial

from engine.errors import naming
from engine.smlm.annotation.labels import file_labels, label_image, label_values
from engine.smlm.formats import write_field
from engine.smlm.images import FieldImage, write_image
from engine.smlm.rendering import Raster
from engine.storing.files import Target, as_bytes, safe_name, writing
from engine.workspace.datasets import Dataset
from engine.workspace.smlm.fields import prepared_field
from engine.workspace.smlm.tracings import TRACING, labelled_field, shared_labels

LABEL_PIXEL_NM = 100.0


def write_labelled(dataset: Dataset, target: Target) -> None:
    """Write the prepared table as Parquet with `gt_label`, which is all 0 if nothing is labelled."""
    field = labelled_field(dataset)
    write_field(field.with_columns(gt_label=file_labels(field)), target)


def write_label_image(dataset: Dataset, target: Target, *, pixel_nm: float = LABEL_PIXEL_NM) -> None:
    """Write the labels' numbers over the whole field as a calibrated TIFF."""
    field, tracing, labels = prepared_field(dataset), dataset.decision(TRACING), shared_labels(dataset)
    raster = Raster.over(field, pixel_nm)
    values = label_values(field, [*labels, *tracing.labels])
    record = {"labels": values, "history": labelled_field(dataset, field).history}
    write_image(FieldImage(label_image(field, tracing, raster, labels), raster, record), target)


def write_labelled_set(datasets: Sequence[Dataset], target: Target, *, pixel_nm: float = LABEL_PIXEL_NM) -> None:
    """Write a ZIP file with both files for each field."""
    stems: set[str] = set()
    write_image_of = partial(write_label_image, pixel_nm=pixel_nm)
    with writing(target) as file, zipfile.ZipFile(file, "w") as archive:
        for dataset in datasets:
            stem = dataset.id if safe_name(dataset.name).casefold() in stems else safe_name(dataset.name)
            stems.add(stem.casefold())
            with naming(dataset.name):
                archive.writestr(f"{stem}.parquet", as_bytes(write_labelled, dataset))
                archive.writestr(f"{stem}.labels.tif", as_bytes(write_image_of, dataset))
