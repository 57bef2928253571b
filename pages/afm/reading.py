"""Adding movies and stacks, and showing and correcting how their files were read."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import streamlit as st

from engine.afm.formats import FIRST_ROWS, FRAME_AXES, HEIGHT_UNITS
from engine.workspace.datasets import Dataset
from engine.workspace.library import Library
from pages.widgets.adding import add_datasets, correct_reading
from pages.widgets.messages import plain

_FORMATS = (
    "High-speed .asd, JPK, Bruker, Asylum .ibw, Park, Gwyddion .gwy, TIFF, .npy, .npz, .mat or a text matrix. "
    "Several single scans make one movie, in the order of their names."
)
_UNIT_NAMES = {"nm": "nm", "um": "µm", "m": "m", "angstrom": "Å", "pm": "pm"}


def offer_adding(library: Library, label: str, added: Callable[[Dataset], None]) -> None:
    """The file picker in the sidebar. Call it outside `with st.sidebar`, so that questions appear in the page."""
    add_datasets(
        library,
        label,
        key=library.kind.noun,
        ask=lambda error, paths, answers: _ask(error.setting, error.choices, None),
        added=added,
        where=st.sidebar.container(),
        help=_FORMATS,
    )
    for id_, why in library.unreadable().items():
        st.sidebar.warning(plain(f"{id_} is skipped. {why}"))


def show_reading(library: Library, dataset: Dataset) -> None:
    """In the sidebar: what was read, with what was assumed, and the form that corrects it."""
    facts = dataset.record.facts
    if dataset.record.example:
        st.sidebar.caption(f"A built-in example: {facts['summary']}.")
        return
    unstated, notes = {**facts["assumed"], **dataset.record.options}, [f"{facts['summary']}."]
    if unit := unstated.get("height_unit"):
        why = "the only unit that fits them" if "height_unit" in facts["assumed"] else "as you said"
        notes.append(f"Heights are read in {_UNIT_NAMES[unit]}, {why}.")
    if "frame_axis" in unstated:
        notes.append(f"Frames are taken along the {unstated['frame_axis']} axis.")
    if "first_row" in unstated:
        notes.append(f"The first row is the {unstated['first_row']}.")
    st.sidebar.caption(" ".join(notes))
    with st.sidebar.expander("Channel and calibration", expanded=bool(dataset.changed_files)):
        correct_reading(library, dataset, draw_options)


def draw_options(dataset: Dataset) -> Mapping[str, Any]:
    """For `correct_reading`. What is left as it was assumed stays an assumption."""
    facts, options = dataset.record.facts, dataset.record.options
    assumed = {**facts["assumed"], **({"channel": facts["channel"]} if len(facts["channels"]) > 1 else {})}
    shown = {"pixel_nm": None, "pixel_y_nm": None, **assumed, **options}
    if "channel" in assumed:
        shown["channel"] = facts["channel"]  # an option may be only the start of its name
    stated = {"pixel_nm": f"{facts['pixel_nm']:.4g}, from the file"} if "pixel_nm" not in options else {}
    given = {name: _ask(name, facts["channels"], value, stated.get(name)) for name, value in shown.items()}
    return {
        name: value for name, value in given.items() if value is not None and (name in options or value != shown[name])
    }


def show_notes(notes: Sequence[str]) -> None:
    for note in notes:
        st.sidebar.info(plain(note))


def _ask(setting: str, channels: Sequence[str], value: Any, placeholder: str | None = None) -> Any:
    if setting in ("pixel_nm", "pixel_y_nm"):
        return st.number_input(
            "Pixel size (nm)" if setting == "pixel_nm" else "Pixel size along y, if different (nm)",
            min_value=0.001,
            value=value,
            format="%g",
            placeholder=placeholder,
            help="The width of the scan divided by the pixels in one line. It replaces what the file says.",
        )
    label, names = {
        "channel": ("Channel", {name: name for name in channels}),
        "height_unit": ("Heights are in", {unit: _UNIT_NAMES[unit] for unit in HEIGHT_UNITS}),
        "frame_axis": ("Frames run along", {axis: f"The {axis} axis" for axis in FRAME_AXES}),
        "first_row": ("The first row is", {side: f"The {side}" for side in FIRST_ROWS}),
    }[setting]
    index = list(names).index(value) if value in names else None
    return st.selectbox(label, list(names), index, format_func=names.__getitem__)
