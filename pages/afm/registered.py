"""What the LAFM and comparison pages share: choosing a stack, and registering it only once."""

from collections.abc import Callable

import streamlit as st

from engine.afm.registration import Poses
from engine.afm.sharpening.maps import poses_of
from engine.afm.sharpening.settings import SharpenSettings
from engine.afm.stack import Stack
from engine.storing.cache import cached
from engine.storing.fingerprint import fingerprint
from pages.afm.stack_picker import pick_stack
from pages.widgets.charts import page_progress


def pick_particles(example: Callable[[], Stack], description: str) -> Stack | None:
    """The stack to work on. If that is the page's example, the page says what it is."""

    def described() -> Stack:
        st.caption(f":material/science: Simulated: {description}. Open your own file on the left.")
        return _simulated(description, example)

    return pick_stack(described)


def stack_key(stack: Stack) -> str:
    """A fingerprint of the frames in use, worked out once for as long as the session stays with this stack."""
    last = st.session_state.get("registered/key")
    if last is None or last[0] is not stack:
        last = st.session_state["registered/key"] = stack, fingerprint(stack.heights, stack.pixel_nm, stack.usable)
    return str(last[1])


def registered(stack: Stack, settings: SharpenSettings) -> Poses:
    key = "poses", stack_key(stack), settings.aligned, settings.symmetry, settings.seed
    with page_progress() as progress:
        return cached(lambda: poses_of(stack, settings, progress), *key)


@st.cache_resource(show_spinner="Simulating an example")
def _simulated(description: str, _example: Callable[[], Stack]) -> Stack:
    return cached(_example, "example", description)
