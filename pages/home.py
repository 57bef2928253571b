"""What the app does, and where to start."""

import streamlit as st

from engine.paths import ASSETS
from pages.navigation import PAGES, link_to
from pages.widgets.preloading import preload_plotly

_HALVES = {
    "AFM": (
        "Atomic force microscopy",
        "A simulated enzyme: one scan, and the localisation AFM (LAFM) map of 1,000.",
    ),
    "SMLM": (
        "Single-molecule localisation",
        "A simulated two-colour field, and its membranes and cells, found without tracing.",
    ),
}


def show() -> None:
    st.header("Nanoloupe", anchor=False)
    st.markdown("Look at membrane proteins at the nanoscale. Every page opens on an example, so you need no files yet.")
    for column, (section, (title, caption)) in zip(st.columns(2, gap="large"), _HALVES.items(), strict=True):
        with column:
            st.subheader(title, anchor=False)
            st.image(ASSETS / f"{section.lower()}.png", width="stretch")
            st.markdown(caption)
            with st.container(gap="xsmall"):
                for address, entry in PAGES.items():
                    if entry.section == section:
                        link_to(address, f"{entry.question} **{entry.title}**")
    preload_plotly()
