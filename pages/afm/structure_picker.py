"""Choosing the molecule that a page works on, and how it is put under the tip."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import streamlit as st

from engine.afm import structures
from engine.afm.examples import EXAMPLES
from engine.afm.structures import Ensemble, Preparation, Specimen
from engine.afm.structures.preparation import EXTRAS, SUPPORTS, THERMAL_FRAMES
from engine.storing.fingerprint import fingerprint
from pages.widgets.charts import page_progress
from pages.widgets.files import file_stamp, pick_files
from pages.widgets.messages import plain, showing_errors

_STRUCTURES = "PDB, mmCIF, GRO, PSF and others, gzipped or not; all-atom or Martini. A trajectory may come with it."
_TRAJECTORIES = "XTC, TRR, DCD, NetCDF and others. Several parts are played in the order of their names."
_SUPPORT_NAMES = dict(zip(SUPPORTS, ("From the file", "Flat", "A membrane at a given z"), strict=True))
_MOST_FRAMES = 50_000


@dataclass(frozen=True)
class _Source:
    files: Sequence[Path]
    name: str = ""
    preparation: Preparation = field(default_factory=Preparation)
    built_in: bool = False

    def kept(self, setting: str) -> dict[str, Any]:
        """Widget options. An example's settings are in the address; a user's file keeps its own for the session."""
        if self.built_in:
            return in_address(setting)
        return {"key": f"{fingerprint(str(self.files[0]))}/{setting}", "persist_state": "session"}  # keys are public


def in_address(name: str) -> dict[str, Any]:
    """Options for a widget whose value is kept in the address bar, and from page to page."""
    return {"key": name, "bind": "query-params", "persist_state": "session"}


def pick_specimen(*, still: bool = False) -> Specimen | None:
    """Draw the choice in the sidebar and return the specimen; None while a fault is on show.

    Call it outside `with st.sidebar`, so that faults and warnings appear in the page. The choice is shared by every
    page, and the same object comes back on each rerun. With `still`, for a page that turns one frame about by itself,
    the side, orientation and motion are not offered.
    """
    with showing_errors():
        with st.sidebar:
            source = _choose_source()
            side = source.preparation.side if still else _choose_side(source)
            summary = st.empty()
            preparation = replace(_choose_preparation(source, still), side=side)
        with st.spinner("Reading the molecule"):
            specimen = _load(tuple(map(file_stamp, source.files)), preparation, source.name)
        summary.caption(plain(specimen.summary[0] if still else " ".join(specimen.summary)))
        for warning in specimen.warnings:
            st.warning(plain(warning), icon=":material/warning:")
        if specimen.seems_to_lack_membrane:
            change = {source.kept("support")["key"]: "membrane"}
            st.button("Put it in a membrane at z = 0", on_click=st.session_state.update, args=(change,), type="primary")
        return specimen
    return None


def held(specimen: Specimen) -> Ensemble:
    """The specimen's frames in memory, read once, behind a progress bar."""
    shelf = _shelf(id(specimen), specimen)
    with shelf.lock:
        if shelf.ensemble is None:
            with page_progress() as progress:
                shelf.ensemble = specimen.load(progress)
        return shelf.ensemble


def _choose_source() -> _Source:
    menu = st.container()
    with st.expander("Open your own", icon=":material/folder_open:", expanded=True):
        paths = pick_files("Structure", key="structure", multiple=True, help=_STRUCTURES)
        if paths:
            paths = [*paths, *pick_files("Trajectory", key="trajectory", multiple=True, help=_TRAJECTORIES)]
        code = "" if paths else _ask_for_code()
    if paths:
        files = structures.structure_first(paths)
        if unused := [path.name for path in paths if path not in files]:
            st.warning(plain(f"Not used: {', '.join(unused[:5])}{' and others' * (len(unused) > 5)}."))
        return _Source(files)
    if code:
        return _Source([_fetch(code)])
    key = menu.selectbox(
        "Example",
        EXAMPLES,
        format_func=lambda key: EXAMPLES[key].title,
        help="\n\n".join(f"**{example.title}.** {example.description}" for example in EXAMPLES.values()),
        **in_address("molecule"),
    )
    example = EXAMPLES[key]
    return _Source(example.files, example.title, example.preparation, built_in=True)


def _ask_for_code() -> str:
    return st.text_input(
        "PDB code",
        placeholder="or a PDB code, such as 5AWW",
        label_visibility="collapsed",
        key="structure/code",
        persist_state="session",
    ).strip()


def _choose_side(source: _Source) -> str:
    return st.segmented_control(
        "Side to scan",
        ("auto", "top", "bottom"),
        default=source.preparation.side,
        required=True,
        format_func=str.capitalize,
        help="Top is the file's +z side. Auto takes the side of a membrane where more of the molecule protrudes.",
        width="stretch",
        **source.kept("side"),
    )


def _choose_preparation(source: _Source, still: bool) -> Preparation:
    usual, kept = source.preparation, source.kept
    with st.expander("Support" if still else "Support and orientation"):
        chosen = _choose_support(source) | ({} if still else _choose_orientation(source))
    with st.expander("Atoms"):
        chosen["selection"] = st.text_input(
            "Selection",
            placeholder="such as: chainID A and resid 1:200",
            help="In MDAnalysis's selection language. Empty means everything but lipids, water and ions.",
            **kept("selection"),
        )
        if structures.read_structure(source.files[0]).assembly is not None:
            hint = "Scan the whole molecule that the file describes. Off scans the file as it is."
            chosen["assembly"] = st.toggle("Biological assembly", usual.assembly, help=hint, **kept("assembly"))
        chosen["include"] = tuple(st.pills("Also scan", EXTRAS, selection_mode="multi", **kept("include")))
    if not still:
        with st.expander("Frames and motion"):
            chosen |= _choose_frames(source)
    return replace(usual, **chosen)


def _choose_support(source: _Source) -> dict[str, Any]:
    usual, kept = source.preparation, source.kept
    chosen: dict[str, Any] = {}
    chosen["support"] = st.selectbox(
        "Support",
        SUPPORTS,
        format_func=_SUPPORT_NAMES.__getitem__,
        help="Where height zero is. From the file: a bilayer's phosphates, else OPM's markers, else a flat support.",
        **kept("support"),
    )
    if chosen["support"] == "membrane":
        chosen["membrane_z_nm"] = st.number_input(
            "Its middle, z (nm)", value=usual.membrane_z_nm, step=0.1, **kept("membrane_z")
        )
        chosen["membrane_thickness_nm"] = st.number_input(
            "Its thickness (nm)",
            min_value=0.1,
            value=usual.membrane_thickness_nm,
            step=0.1,
            help="Between the two planes of phosphates.",
            **kept("thickness"),
        )
    cytoplasm = st.segmented_control(
        "The cytoplasm is at the",
        ("top", "bottom"),
        help="Names the sides cytoplasmic and periplasmic. OPM's files do that themselves.",
        **kept("cytoplasm"),
    )
    chosen["cytoplasm"] = cytoplasm or usual.cytoplasm
    return chosen


def _choose_orientation(source: _Source) -> dict[str, Any]:
    hint = "On a flat support, lay the molecule as it would settle."
    lay_flat = st.toggle("Broadest face down", help=hint, **source.kept("lay_flat"))
    angles = (st.slider(f"Turn about {axis} (°)", -180, 180, 0, **source.kept(f"turn_{axis}")) for axis in "xyz")
    return {"lay_flat": lay_flat, "rotation_deg": tuple(angles)}


def _choose_frames(source: _Source) -> dict[str, Any]:
    usual, kept = source.preparation, source.kept
    available = structures.count_frames(source.files)
    frames = st.number_input(
        "Frames",
        1,
        _MOST_FRAMES,
        THERMAL_FRAMES,
        step=100,
        help=f"Picked evenly from a longer trajectory. The files hold {available:,}.",
        **kept("frames"),
    )
    thermal = st.toggle(
        "Fill with thermal motion",
        source.built_in or available == 1,
        help="Make up missing frames from an elastic network with local jitter. This only approximates real motion.",
        **kept("thermal" if source.built_in or available == 1 else "thermal_trajectory"),
    )
    motion_nm = st.slider(
        "Size of that motion (nm)",
        0.02,
        0.4,
        usual.motion_nm,
        step=0.01,
        help="How far the median residue strays (root mean square).",
        disabled=not thermal,
        **kept("motion"),
    )
    aligned = st.toggle(
        "Align the frames",
        usual.aligned,
        help="Fit each frame to the first, on the backbone inside the membrane. Off keeps drift and turning.",
        **kept("aligned"),
    )
    frames = frames if thermal else min(frames, available)
    return {"frames": frames, "thermal": thermal, "motion_nm": motion_nm, "aligned": aligned}


def _fetch(code: str) -> Path:
    """Kept for this visitor alone, so that nobody else is given RCSB's file for an outage of OPM that has passed."""
    key = f"structure/fetched/{code}"
    if key not in st.session_state or not st.session_state[key].path.exists():
        with st.spinner("Fetching the structure"):
            st.session_state[key] = structures.fetch_entry(code)
    entry = st.session_state[key]
    if entry.provisional:
        st.warning(plain(entry.warning))
        st.button("Try OPM again", on_click=st.session_state.pop, args=(key, None))
    elif entry.warning:
        st.info(plain(entry.warning))
    return Path(entry.path)


@st.cache_resource(max_entries=16, show_spinner=False)
def _load(stamps: tuple[tuple[str, int, int], ...], preparation: Preparation, name: str) -> Specimen:
    return structures.load_specimen([stamp[0] for stamp in stamps], preparation, name=name)


@dataclass
class _Shelf:
    specimen: Specimen  # held on to, so that no other object can take its identity
    lock: threading.Lock = field(default_factory=threading.Lock)
    ensemble: Ensemble | None = None


@st.cache_resource(max_entries=4, show_spinner=False)
def _shelf(identity: int, _specimen: Specimen) -> _Shelf:
    return _Shelf(_specimen)
