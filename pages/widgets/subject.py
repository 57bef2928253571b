"""What a page is working on: its name and steps near the title, and the one control that switches it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from engine.history import History
from engine.storing.files import as_bytes, write_record
from engine.workspace.decisions import Decision
from pages.widgets.address import complaints, drop_wishes, show_in_address, take_wishes
from pages.widgets.files import download
from pages.widgets.messages import plain
from pages.widgets.settings import Kept, bound

_LONGEST_LABEL = 44  # characters that the control can show


@dataclass(frozen=True)
class _Chosen:
    ids: Mapping[str, str] = field(default_factory=dict)


def choose(role: str, id_: str) -> None:
    """Make `id_` what the pages work on as their `role`, such as "field". Only a user's action calls this."""
    chosen = _chosen()
    chosen.change(ids={**chosen.value.ids, role: id_})
    complaints().pop(role, None)


def pick_subject(role: str, label: str, names: Mapping[str, str], default: str) -> str:
    """Draw the control and return the chosen id. `names` are by id; `default` holds until the user chooses.

    The choice is in the address under `role`, and is shared by the pages of one tab that have that role.
    """
    if wish := take_wishes([role]).get(role):
        if wish in names:
            if wish != _chosen().value.ids.get(role, default):  # reloading a page's own example chooses nothing
                choose(role, wish)
        else:
            drop_wishes()
            complaints()[role] = f"This address names a {label.lower()} that is not in your workspace: {wish[:80]}."
    id_, shown = _chosen().value.ids.get(role, default), f"subject/{role}/{default}"
    if id_ not in names:
        if st.session_state.get(shown) == id_:
            complaints()[role] = f"The {label.lower()} that was on show has been deleted."
        id_ = default
    st.session_state[shown] = id_
    labels = dict(zip(names, told_apart(list(names.values())), strict=True))
    bound(
        st.selectbox,
        f"subject-{role}",
        id_,
        partial(choose, role),
        label,
        list(names),
        format_func=labels.__getitem__,
        label_visibility="collapsed",
        width=380,
    )
    if complaint := complaints().get(role):
        st.warning(plain(f"{complaint} You are looking at {names[id_]}."), icon=":material/link_off:")
    show_in_address(role, {role: id_})
    return id_


def subject_row() -> DeltaGenerator:
    """The row under a page's title, for `pick_subject` and then `describe_subject`."""
    return st.container(horizontal=True, vertical_alignment="center", key="subject")


def describe_subject(name: str, history: History, methods: Callable[[History], str]) -> None:
    """Whether it is simulated or measured, its file and the steps so far; and, on request, its methods paragraph."""
    if history.simulated:
        st.badge("Simulated", icon=":material/science:", color="violet")
    else:
        st.badge("Measured", icon=":material/biotech:", color="green")
    st.markdown(f":small[{plain(history.origins[0].name)} · {plain(history.caption)}]", width="content")
    offer_methods(name, history, methods)


def offer_methods(name: str, history: History, methods: Callable[[History], str]) -> None:
    with st.popover("Methods", icon=":material/history:", type="tertiary"):
        st.text(paragraph := methods(history))
        for note in dict.fromkeys(note for step in history.main_line for note in step.notes):
            st.caption(f":material/info: {plain(note)}")
        download("This paragraph", paragraph.encode, f"{name}.methods.txt")
        download("Every setting (JSON)", partial(as_bytes, write_record, {"history": history}), f"{name}.history.json")


def told_apart(names: list[str]) -> list[str]:
    """Names that fit the control. A long one loses the start that it shares with another, not the rest."""
    labels = []
    for name in names:
        shared = max((_shared_start(name, other) for other in names if other != name), default=0)
        cut = min(shared - 4, len(name) - _LONGEST_LABEL + 9)
        labels.append(f"{name[:8]}…{name[cut:]}" if len(name) > _LONGEST_LABEL and cut > 9 else name)
    return labels


def _shared_start(one: str, other: str) -> int:
    return next((index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), len(other))


def _chosen() -> Kept[_Chosen]:
    return Kept(Decision("chosen", _Chosen), address=())
