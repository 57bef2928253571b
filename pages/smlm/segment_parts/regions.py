"""Regions from and for other programs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import streamlit as st

from engine.smlm.segmentation import exchange
from engine.storing.files import as_bytes
from engine.workspace.smlm.segmenting import Draft
from pages.smlm.model_sources import take_files
from pages.widgets.files import download


def offer_import(draft: Draft) -> None:
    def take(paths: list[Path]) -> None:
        draft.segmenter.require_rows_in(regions := exchange.read_regions(paths[0], pixel_nm))
        draft.correct(lambda saved: saved.adding(regions))

    with st.expander("Import regions"):
        st.caption("They replace this field's cells. Undo brings those back.")
        help_ = "Of the image that the regions were drawn on, whose corner is taken as (0, 0) nm."
        pixel_nm = st.number_input("Pixel (nm)", 0.1, value=None, format="%g", placeholder="As in the file", help=help_)
        take_files("Fiji ROIs or a label image", take, key=f"regions_{draft.dataset.id}")


def offer_exports(draft: Draft) -> None:
    def content(write: Callable[..., None]) -> bytes:
        regions = draft.segmenter.regions(draft.choice, draft.cells())
        raster = exchange.export_raster(regions, draft.segmenter.field.extent)
        return as_bytes(partial(write, regions, raster), draft.table().history)

    for label, write, suffix in (
        ("Fiji ROIs", exchange.write_rois, exchange.ROI_SUFFIX),
        ("Label image (TIFF)", exchange.write_labels, exchange.LABEL_SUFFIX),
    ):
        download(label, partial(content, write), draft.dataset.name + suffix, help="The cells and their membranes.")
