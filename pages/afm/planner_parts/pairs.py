"""Choosing the two shapes that the planner compares."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import streamlit as st
from msgspec import Meta
from streamlit.delta_generator import DeltaGenerator

from engine.afm import structures
from engine.afm.planning.modes import MOST_MODES, MOVE_NM, moved_along_mode
from engine.afm.planning.pair import Pair, pair_of
from engine.afm.planning.shapes import Shape, shape_of
from engine.afm.planning.surfaces import pair_of_states
from engine.afm.structures import Specimen
from engine.storing.fingerprint import fingerprint
from engine.wording import counted
from engine.workspace.afm.images import THREE_STATES
from engine.workspace.afm.states import STATE_SETTINGS
from engine.workspace.afm.structures import MOST_FRAMES, PREPARATION, PreparationChoices
from engine.workspace.datasets import Dataset
from engine.workspace.decisions import Decision
from pages.afm.clustering_parts.shown import find_states
from pages.afm.planner_parts.choices import PlannerChoices
from pages.afm.preparation_controls import kept_preparation
from pages.afm.stack_picker import pick_stack
from pages.afm.structure_picker import loaded, pick_specimen, structure_library
from pages.navigation import link_to
from pages.widgets.adding import add_datasets
from pages.widgets.memory import remembered, shared
from pages.widgets.messages import plain
from pages.widgets.settings import Kept, bound
from pages.widgets.subject import choose, pick_subject

_OTHER = "other"
_COMPARISONS = {
    "stretches": "Two frame ranges",
    "structures": "Two structures",
    "mode": "A soft mode",
    "states": "Two sorted states",
}
_FURTHEST_NM = 5.0

_Count = Annotated[int, Meta(ge=0)]


@dataclass(frozen=True)
class PairChoices:
    """Saved with A. The stretches are first and last frames; None is the first, or the last, tenth."""

    mode: Annotated[int, Meta(ge=1, le=MOST_MODES)] = 1  # first, since that field is always in the address
    stretch_a: tuple[_Count, _Count] | None = None
    stretch_b: tuple[_Count, _Count] | None = None
    by_nm: Annotated[float, Meta(ge=-_FURTHEST_NM, le=_FURTHEST_NM)] = MOVE_NM
    state_a: _Count = 0
    state_b: _Count = 1
    common_only: bool = False


_PAIR = Decision("planned pair", PairChoices)


class ChosenPair(NamedTuple):
    """`preparation` is A's, if it is a structure."""

    name: str
    pair: Pair
    preparation: Kept[PreparationChoices] | None = None


def pick_pair(row: DeltaGenerator, planner: Kept[PlannerChoices]) -> ChosenPair | None:
    """Draw A's name in `row`, a `subject_row`, and under it what A is compared with. None while a fault is on show."""
    if planner.value.compare == "states":
        return _pick_states(row, planner)
    if (picked := pick_specimen(row, example="adk")) is None:
        _draw_comparison(planner, planner.value.compare, list(_COMPARISONS))
        return None
    dataset, frames = picked[0], len(picked[1].trajectory)
    kept, preparation = Kept(_PAIR, dataset), kept_preparation(dataset, still=False)
    offered = [name for name in _COMPARISONS if frames > 1 or name != "stretches"]
    compare = planner.value.compare if planner.value.compare in offered else "mode"
    specimen = _every_frame(dataset, preparation.value)
    with _draw_comparison(planner, compare, offered):
        pick = {"stretches": _stretches, "structures": _structures, "mode": _mode}[compare]
        key, shapes = pick(kept, dataset, specimen)
    motion_nm = 0.0 if preparation.value.thermal is False else preparation.value.motion
    common_only = compare == "structures" and kept.value.common_only
    key = fingerprint(specimen.history, specimen.name, compare, key, motion_nm, common_only)
    pair = shared("pair", key, lambda: pair_of(*shapes(), motion_nm=motion_nm, common_only=common_only), "Superposing")
    for warning in pair.warnings:
        st.warning(plain(warning), icon=":material/warning:")
    if pair.warnings or common_only:
        kept.draw(st.toggle, "common_only", "Compare the common residues alone")
    return ChosenPair(dataset.name, pair, preparation)


_Picked = tuple[object, Callable[[], tuple[Shape, Shape]]]  # what the shapes depend on, and how to make them


def _draw_comparison(planner: Kept[PlannerChoices], compare: str, offered: list[str]) -> DeltaGenerator:
    row = st.container(horizontal=True, gap="medium", vertical_alignment="center")
    with row:
        bound(
            st.segmented_control,
            f"planner-compare-{len(offered)}",
            compare,
            lambda chosen: planner.change(compare=chosen),
            "Compare",
            offered,
            required=True,
            format_func=_COMPARISONS.__getitem__,
        )
    return row


def _every_frame(dataset: Dataset, choices: PreparationChoices) -> Specimen:
    """The planner draws its own frames and thermal motion."""
    return loaded(dataset, replace(choices, thermal=False, frames=MOST_FRAMES, aligned=True))


def _stretches(kept: Kept[PairChoices], dataset: Dataset, specimen: Specimen) -> _Picked:
    last = len(specimen.trajectory) - 1

    def draw(name: str, usual: tuple[int, int]) -> range:
        field = f"stretch_{name.lower()}"
        start, stop = sorted(min(end, last) for end in getattr(kept.value, field) or usual)
        key, label = f"{dataset.id}-{field}-{last}", f"Frames of {name}"
        bound(st.slider, key, (start, stop), lambda ends: kept.change(**{field: tuple(ends)}), label, 0, last)
        return range(start, stop + 1)

    a, b = draw("A", (0, last // 10)), draw("B", (last - last // 10, last))
    return (a[0], a[-1], b[0], b[-1]), lambda: (shape_of(specimen, a), shape_of(specimen, b))


def _structures(kept: Kept[PairChoices], dataset: Dataset, specimen: Specimen) -> _Picked:
    library = structure_library()
    add_datasets(
        library,
        "Structure B",
        key="structure-b",
        ask=lambda *_: None,
        added=lambda added: choose(_OTHER, added.id),
        where=st.popover("Open B", icon=":material/folder_open:"),
        grouped=lambda paths: [structures.structure_first(paths)],
    )
    own = {each.id: each for each in library.datasets()}
    datasets = {each.id: each for each in library.examples()} | own
    usual = next((id_ for id_ in own if id_ != dataset.id and not dataset.record.example), dataset.id)
    names = {id_: f"B: {each.name}" for id_, each in datasets.items()}
    other = datasets[pick_subject(_OTHER, "Structure B", names, usual)]
    second = specimen if other.id == dataset.id else _every_frame(other, other.decision(PREPARATION))
    if second is specimen:
        st.caption("This is A itself. Choose or open another structure as B.")
    return (second.history, second.name), lambda: (shape_of(specimen), shape_of(second))


def _mode(kept: Kept[PairChoices], dataset: Dataset, specimen: Specimen) -> _Picked:
    hint = "A way in which the molecule bends, from its elastic network. 1 is the softest."
    mode = kept.draw(st.number_input, "mode", "Mode", 1, MOST_MODES, help=hint, width=140)
    hint = "How far the residue that moves most has gone in B. A negative distance goes the other way."
    by_nm = kept.draw(st.slider, "by_nm", "Moved by (nm)", -_FURTHEST_NM, _FURTHEST_NM, step=0.1, help=hint)

    def shapes() -> tuple[Shape, Shape]:
        a = shape_of(specimen, range(1) if len(specimen) > 1 else None)
        return a, moved_along_mode(a, mode, by_nm)

    return (mode, by_nm), shapes


def _pick_states(row: DeltaGenerator, planner: Kept[PlannerChoices]) -> ChosenPair | None:
    chosen = pick_stack(row, THREE_STATES)
    controls = _draw_comparison(planner, "states", list(_COMPARISONS))
    if chosen is None or (shown := find_states(chosen, chosen.dataset.decision(STATE_SETTINGS))) is None:
        return None
    kept, count = Kept(_PAIR, chosen.dataset), shown.clustering.count
    if count < 2:
        st.info(f"The explorer finds {counted(count, 'state')} in this stack, so there are no two to compare.")
        link_to("clustering", "Open it in the explorer")
        return None

    def draw(field: str, label: str) -> int:
        state = min(getattr(kept.value, field), count - 1)
        key = f"{chosen.dataset.id}-{field}-{count}"
        bound(st.selectbox, key, state, lambda own: kept.change(**{field: own}), label, range(count), width=120)
        return int(state)

    with controls:
        a, b = draw("state_a", "State A"), draw("state_b", "State B")
        link_to("clustering", "See them in the explorer")
    least = shown.settings.min_confidence

    def make() -> Pair:
        return pair_of_states(shown.stack, shown.clustering, a, b, min_confidence=least)

    return ChosenPair(chosen.dataset.name, remembered("pair", (shown.history, a, b), make, "Averaging the states"))
