"""Choosing the images that a page works on: the last page's result, a file, or the page's own example."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import streamlit as st

from engine.afm.formats import FIRST_ROWS, FRAME_AXES, HEIGHT_UNITS, Movie, open_movie
from engine.afm.stack import Stack
from engine.errors import MissingSettingError, describe
from pages.widgets.files import file_stamp, pick_files
from pages.widgets.messages import plain, showing_errors
from pages.widgets.session import carried

T = TypeVar("T")
_FORMATS = (
    "High-speed .asd, JPK, Bruker, Asylum .ibw, Park, Gwyddion .gwy, TIFF, .npy, .npz, .mat or a text matrix. "
    "Several single scans make one movie, in the order of their names."
)
_UNIT_NAMES = {"nm": "nm", "um": "µm", "m": "m", "angstrom": "Å", "pm": "pm"}
_CARRIED, _FILE, _EXAMPLE = "carried", "file", "example"


def pick_stack(example: Callable[[], Stack], *, example_name: str = "Simulated example") -> Stack | None:
    """Draw the choice in the sidebar and return the stack; None while a question or a fault is on show.

    Call it outside `with st.sidebar`, so that questions appear in the page. The choice is shared by every page.
    The same object comes back on each rerun, if `example` is cached with `st.cache_resource`.
    """
    with st.sidebar:
        paths = pick_files("Stack of particles", key="stack", multiple=True, help=_FORMATS)
        source = _choose_source(paths, example_name)
    if source == _FILE:
        if (movie := _open_asking(paths, "stack")) is not None:
            with showing_errors():
                stack = _kept("stack/read", movie, movie.read, "Reading the frames")
                _show_notes([note for note in stack.notes if note not in movie.notes])
                return stack
        return None
    return carried("stack") if source == _CARRIED else example()


def pick_movie(example: Callable[[], Stack]) -> Movie | None:
    """Like `pick_stack`, for a raw movie that is read piece by piece."""
    with st.sidebar:
        paths = pick_files("Movie or scans", key="movie", multiple=True, help=_FORMATS)
    if paths:
        return _open_asking(paths, "movie")
    return _kept("movie/example", None, lambda: Movie.of(example()), "Simulating a movie")


def _choose_source(paths: Sequence[Path], example_name: str) -> str:
    """Whichever of the carried stack and the files is newer, unless the user has chosen since."""
    stack, state = carried("stack"), st.session_state
    names = {_EXAMPLE: example_name}
    if stack is not None:
        names[_CARRIED] = f"From the last page: {stack.source}" if stack.source else "From the last page"
        if state.get("stack/seen_stack") is not stack:
            state["stack/source"] = _CARRIED
    if paths:
        names[_FILE] = paths[0].name
        if state.get("stack/seen_paths") is not paths:
            state["stack/source"] = _FILE
    state["stack/seen_stack"], state["stack/seen_paths"] = stack, paths
    if state.get("stack/source") not in names:
        state["stack/source"] = list(names)[-1]
    if len(names) > 1:
        state["stack/choice"] = state["stack/source"]
        st.radio(
            "Work on",
            list(names)[::-1],
            format_func=lambda source: plain(names[source]),
            key="stack/choice",
            on_change=lambda: state.update({"stack/source": state["stack/choice"]}),
        )
    return str(state["stack/source"])


def _open_asking(paths: Sequence[Path], key: str) -> Movie | None:
    stamps = tuple(map(file_stamp, paths))
    answers: dict[str, Any] = st.session_state.setdefault(f"{key}/answers", {}).setdefault(stamps, {})
    form = f"{key}/{hash(stamps)}"
    with showing_errors():
        try:
            movie = _kept(f"{key}/opened", (stamps, {**answers}), lambda: open_movie(paths, **answers), "Opening")
        except MissingSettingError as error:
            with st.form(f"{form}/question"):
                st.warning(plain(describe(error)), icon=":material/help:")
                given = _ask(error.setting, error.choices, None)
                if st.form_submit_button("Open", type="primary") and given is not None:
                    answers[error.setting] = given
                    st.rerun()
        else:
            _offer_corrections(movie, answers, form)
            _show_notes(movie.notes)
            return movie
    if answers:  # an answer may be what is wrong
        st.button("Answer again", key=f"{form}/again", on_click=answers.clear)
    return None


def _offer_corrections(movie: Movie, answers: dict[str, Any], form: str) -> None:
    unstated = {**movie.assumed, **answers}
    notes = [f"{len(movie):,} × {movie.shape[1]} × {movie.shape[2]} pixels of {movie.pixel_nm:.4g} nm."]
    if unit := unstated.get("height_unit"):
        why = "the only unit that fits them" if "height_unit" in movie.assumed else "as you said"
        notes.append(f"Heights are read in {_UNIT_NAMES[unit]}, {why}.")
    if "frame_axis" in unstated:
        notes.append(f"Frames are taken along the {unstated['frame_axis']} axis.")
    if "first_row" in unstated:
        notes.append(f"The first row is the {unstated['first_row']}.")
    st.sidebar.caption(" ".join(notes))
    shown: dict[str, Any] = {"channel": movie.channel} if len(movie.channels) > 1 else {}
    shown |= {name: unstated.get(name) for name in ("pixel_nm", "pixel_y_nm")}
    shown |= {name: unstated[name] for name in ("height_unit", "frame_axis", "first_row") if name in unstated}
    with st.sidebar.expander("Channel and calibration"), st.form(f"{form}/corrections", border=False):
        given = {name: _ask(name, movie.channels, value) for name, value in shown.items()}
        if st.form_submit_button("Read again"):
            answers.update({name: value for name, value in given.items() if value != shown[name]})
            st.rerun()


def _show_notes(notes: Sequence[str]) -> None:
    for note in notes:
        st.sidebar.info(plain(note))


def _ask(setting: str, channels: Sequence[str], value: Any) -> Any:
    if setting in ("pixel_nm", "pixel_y_nm"):
        return st.number_input(
            "Pixel size (nm)" if setting == "pixel_nm" else "Pixel size along y, if different (nm)",
            min_value=0.001,
            value=value,
            format="%g",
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


def _kept(key: str, origin: object, make: Callable[[], T], waiting: str) -> T:
    """What `make` gave for `origin`. It is kept in the session, so that other visitors cannot push it out."""
    if key not in st.session_state or st.session_state[key][0] != origin:
        with st.spinner(waiting):
            st.session_state[key] = origin, make()
    made: T = st.session_state[key][1]
    return made
