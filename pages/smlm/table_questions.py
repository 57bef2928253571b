"""Asking for what a table does not say about itself: its columns, unit, pixel size or decimal mark."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import streamlit as st

from engine.errors import MissingSettingError, describe
from engine.smlm.formats import NO_LENGTH, UNIT_WORDS, column_names
from pages.widgets.files import file_stamp
from pages.widgets.messages import plain, showing_errors

T = TypeVar("T")

_UNITS = {unit: words.capitalize() for unit, words in UNIT_WORDS.items()}
_DECIMAL_MARKS = {"comma": "Decimals: 1,234 is just over one", "point": "Thousands: 1,234 is over a thousand"}
_ASKED_COLUMNS = {"x": "x", "y": "y", "frame": "Frame (optional)", "channel": "Channel (optional)"}


def open_asking(path: Path, open_table: Callable[..., T], *, key: str) -> T | None:
    """Return `open_table(path, **answers)`, which takes `read_field`'s options; None while it cannot succeed.

    A missing setting is asked for in place, and any other fault is shown. The answers last for the session.
    """
    with showing_errors():
        try:
            return open_table(path, **answers(path, key=key))
        except MissingSettingError as error:
            with st.form(f"{key}/{path.name}/question"):
                st.warning(plain(describe(error)), icon=":material/help:")
                given = _ask(error.setting, path, key)
                if st.form_submit_button("Open", type="primary") and given is not None:
                    answers(path, key=key)[error.setting] = given
                    st.rerun()
            return None
    if given := answers(path, key=key):  # an answer may be what is wrong
        st.button("Answer again", key=f"{key}/{path.name}/again", on_click=given.clear)
    return None


def answers(path: Path, *, key: str) -> dict[str, Any]:
    """What the user has said about this file so far, as `read_field`'s options."""
    given: dict[str, Any] = st.session_state.setdefault(f"{key}/answers", {}).setdefault(file_stamp(path), {})
    return given


def offer_unit(path: Path, *, key: str) -> bool:
    """Let the user correct a unit that was assumed. True when the answers changed: open the file again."""
    with st.form(f"{key}/{path.name}/unit", border=False):
        unit, pixel_nm = _ask("unit", path, key), _ask("pixel_nm", path, key)
        if not st.form_submit_button("Read again") or unit is None:
            return False
    answers(path, key=key).update(unit=unit, pixel_nm=pixel_nm if unit == "px" else None)
    return True


def _ask(setting: str, path: Path, key: str) -> Any:
    if setting == "pixel_nm":
        return st.number_input(
            "Camera pixel (nm)",
            min_value=0.001,
            value=None,
            placeholder="usually 100 to 160",
            help="The width of one camera pixel in the sample. For Picasso, adding the YAML file supplies it.",
        )
    if setting == "unit":
        return st.radio("Positions are in", list(_UNITS), index=None, format_func=_UNITS.__getitem__)
    if setting.endswith("_unit"):
        choices = {**_UNITS, NO_LENGTH: "It is something else: keep it as it is"}
        return st.radio("That column is in", list(choices), index=None, format_func=choices.__getitem__)
    if setting == "decimal":
        return st.radio("The comma marks", list(_DECIMAL_MARKS), index=None, format_func=_DECIMAL_MARKS.__getitem__)
    names = _column_names(file_stamp(path), answers(path, key=key).get("decimal"))
    chosen = {
        quantity: st.selectbox(label, names, index=None, placeholder="Choose a column")
        for quantity, label in _ASKED_COLUMNS.items()
    }
    return {quantity: name for quantity, name in chosen.items() if name} if chosen["x"] and chosen["y"] else None


@st.cache_resource(max_entries=16, show_spinner="Reading the columns")
def _column_names(stamp: tuple[str, int, int], decimal: str | None) -> list[str]:
    return column_names(stamp[0], decimal=decimal)
