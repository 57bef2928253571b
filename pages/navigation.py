"""The list of pages, and links between them."""

import functools
import importlib
import os
import threading
from dataclasses import dataclass
from types import ModuleType

import streamlit as st

from engine.paths import ASSETS
from pages.widgets.address import REPLACE_HISTORY_ENTRY, keeping_the_address
from pages.widgets.messages import showing_errors
from pages.widgets.svg_button import SVG_BUTTON


@dataclass(frozen=True)
class Entry:
    section: str
    title: str
    icon: str
    module: str
    question: str = ""


# By address. A page's module, and the libraries behind it, do not delay the server's start.
PAGES = {
    "home": Entry("", "Home", "home", "pages.home"),
    "workspace": Entry("", "Workspace", "folder_open", "pages.workspace"),
    "designer": Entry("AFM", "SimAFM designer", "tune", "pages.afm.designer", "How will my structure look?"),
    "quality-map": Entry(
        "AFM", "Quality map", "grid_on", "pages.afm.quality_map", "Which tip and pixel size give a sharp map?"
    ),
    "planner": Entry("AFM", "Experiment planner", "rule", "pages.afm.planner", "Can I tell two shapes apart?"),
    "particles": Entry(
        "AFM", "Measured movies", "movie", "pages.afm.particles", "Where are the molecules in my movie?"
    ),
    "lafm": Entry("AFM", "LAFM map", "center_focus_strong", "pages.afm.lafm", "How much detail do my frames hold?"),
    "compare": Entry(
        "AFM", "Compare with a structure", "compare", "pages.afm.compare", "Which structure fits, and how does it move?"
    ),
    "clustering": Entry(
        "AFM", "Clustering explorer", "bubble_chart", "pages.afm.clustering", "How many conformations are there?"
    ),
    "prepare": Entry("SMLM", "Prepare", "filter_alt", "pages.smlm.prepare", "Did it drift, and how good is the image?"),
    "view": Entry("SMLM", "View", "zoom_in", "pages.smlm.view", "What does my field look like?"),
    "segment": Entry("SMLM", "Segment", "blur_circular", "pages.smlm.segment", "Where are the membranes and cells?"),
    "analyse": Entry(
        "SMLM", "Analyse", "insights", "pages.smlm.analyse", "Do clusters differ, and do two proteins meet?"
    ),
    "annotate": Entry("SMLM", "Annotate", "draw", "pages.smlm.annotate", "Can I trace the membranes myself?"),
    "train": Entry("SMLM", "Train and compare", "model_training", "pages.smlm.train", "Would my own model do better?"),
}

_STYLE = """<style>
.stMainBlockContainer {padding: 4.2rem 2rem 3rem}
[data-testid=stLayoutWrapper]:has(> [class*=st-key-invisible]) {display: none}
[class*=st-key-chart-of-] > :first-child {height: 0; z-index: 1}
[class*=st-key-chart-of-] p > img {width: 100%; max-height: none}
[class*=st-key-chart-of-]:has(.main-svg) > :first-child {display: none}
[class*=st-key-chart-of-]:has(img) [data-testid=stSkeleton] {visibility: hidden}
</style>"""

# Libraries with circular imports break when two visitors' threads load them at once.
_loading = threading.Lock()


@functools.cache
def _load(entry: Entry) -> ModuleType:
    with _loading:
        return importlib.import_module(entry.module)


@functools.cache
def _load_the_rest() -> None:
    """Once a first page is up, load the others' libraries while the user reads it."""
    threading.Thread(target=lambda: [_load(entry) for entry in PAGES.values()], daemon=True).start()


def page(address: str) -> st.Page:
    """The page at `address`, for `st.switch_page`."""
    entry = PAGES[address]

    def show() -> None:
        with showing_errors(), keeping_the_address(address):
            with st.spinner("Loading…"):
                module = _load(entry)
            module.show()

    return st.Page(
        show, title=entry.title, icon=f":material/{entry.icon}:", url_path=address, default=address == "home"
    )


def link_to(address: str, label: str | None = None, **wishes: str) -> None:
    """A link to another page that keeps the session. `wishes` go into its address, such as the dataset to open."""
    st.page_link(page(address), label=label, query_params=wishes or None)


def show_current_page() -> None:
    st.set_page_config(layout="wide", page_icon=str(ASSETS / "logo.svg"))
    st.logo(str(ASSETS / "logo.svg"), size="large")
    sections: dict[str, list[st.Page]] = {}
    for address, entry in PAGES.items():
        sections.setdefault(entry.section, []).append(page(address))
    # Navigation on top leaves the sidebar to each page's settings.
    current = st.navigation(sections, position="top")
    st.html(_STYLE)
    with st.container(key="invisible"):
        st.html(REPLACE_HISTORY_ENTRY + SVG_BUTTON, unsafe_allow_javascript=True)
    if note := os.environ.get("NANOLOUPE_WORKSPACE_NOTE"):
        st.warning(note, icon=":material/warning:")
    current.run()
    _load_the_rest()
