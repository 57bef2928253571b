"""Look at a field, from the whole of it down to single localisations."""

import streamlit as st

from engine.figures.fields import ChannelLook, as_png, field_picture, with_scale_bar
from engine.smlm.field import Field
from engine.smlm.images import FieldImage, write_image
from engine.smlm.rendering import render
from engine.storing.files import as_bytes
from engine.workspace.datasets import Dataset
from pages.navigation import link_to
from pages.smlm.display import choose_display
from pages.smlm.field_picker import load, pick_field
from pages.smlm.viewer import field_viewer, viewed_raster
from pages.widgets.files import download
from pages.widgets.messages import heading, showing_errors

_KEY = "viewer"


def show() -> None:
    heading("View", "Zoom from the whole field down to single localisations.")
    dataset = pick_field()
    field = load(dataset)
    with st.sidebar:
        looks, log = choose_display(field)
    _show_field(dataset, field, looks, log)


@st.fragment
def _show_field(dataset: Dataset, field: Field, looks: list[ChannelLook], log: bool) -> None:
    with showing_errors():
        raster = viewed_raster(field, key=_KEY, scene=dataset.id)
        counts = render(field, raster)
        status = f"{counts.sum():,} of {len(field):,} localisations in view · {raster.pixel_nm:,.1f} nm per pixel"
        if "z" in field.table:
            status += " · projected along z"
        field_viewer(
            field,
            key=_KEY,
            scene=dataset.id,
            looks=looks,
            log=log,
            status=status,
            zoom_in_address=True,
            height="calc(100vh - 365px)",
        )
        view = {"raster": raster, "channels": field.channel_names}
        with st.container(horizontal=True, vertical_alignment="center"):
            download(
                "Picture (PNG)",
                lambda: as_png(with_scale_bar(field_picture(field, raster, looks, log=log), raster)),
                f"{dataset.name}.png",
                history=field.history.then("drawn", {**view, "looks": looks, "log": log}),
                help="This view, with its scale bar.",
            )
            download(
                "Counts (TIFF)",
                lambda: as_bytes(write_image, FieldImage(counts, raster, {**view, "history": field.history})),
                f"{dataset.name}.tif",
                help="Localisations per pixel in this view, for each channel, calibrated for Fiji.",
            )
            st.space("stretch")
            link_to("segment", "Next: find the membranes and cells", field=dataset.id)
