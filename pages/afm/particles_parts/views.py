"""The frame with its picks, and the gallery of particles. A click on either drops or restores a pick."""

from functools import partial

import streamlit as st

from engine.afm.movies import ExampleParticle, Particles, level
from engine.afm.movies.export import describe_picking
from engine.afm.movies.screening import describe_left_out
from engine.figures.movies import GALLERY_SIZE, frame_figure, gallery_figure, gallery_index, timeline_figure
from pages.afm.particles_parts.choices import Choices
from pages.afm.particles_parts.clicks import clickable_chart
from pages.widgets.binding import bound
from pages.widgets.charts import chart
from pages.widgets.messages import plain

_EXAMPLE, _PARTICLE, _CROP = "Set the example", "Drop a particle", "Drop in this frame"


def show_frame(choices: Choices) -> None:
    """The chosen frame, also when nothing could be picked."""
    found, settings = choices.found, choices.settings
    frames = len(choices.movie) if found is None else found.frames
    frame = choices.frame = min(choices.frame, frames - 1)
    usual = _EXAMPLE if found is None or found.settings.method == "example" else _PARTICLE
    action = st.segmented_control(
        "Click on the image to",
        [_EXAMPLE, _PARTICLE, _CROP] if frames > 1 else [_EXAMPLE, _PARTICLE],
        default=usual,
        required=True,
        key=f"particles_action_{choices.token}_{usual == _EXAMPLE}",
        help="A second click restores a dropped pick.",
    )
    as_measured = st.session_state.get("particles_as_measured", False)
    image = choices.movie.read(frame, frame + 1)
    if not as_measured:
        image = level(image, settings.levelling)
    reason = found.left_out.get(frame) if found else None
    title = f"Frame {frame}, " + (f"left out: {reason}" if reason else "as measured" if as_measured else "levelled")
    title += ", with data missing" if image.missing is not None and not reason else ""
    figure = frame_figure(image, found, choices.drops, frame, title=title)
    clickable_chart(figure, key="frame", clicked=partial(_frame_clicked, choices, frame, action))
    with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
        if frames > 1:
            st.slider("Frame", 0, frames - 1, **bound("particles_frame", frame, partial(setattr, choices, "frame")))
            _offer_leaving_out(choices, frame, is_out=bool(reason))
        st.toggle("As measured", key="particles_as_measured", help="Show the frame before levelling.")


def _offer_leaving_out(choices: Choices, frame: int, *, is_out: bool) -> None:
    chosen = choices.settings.leave_out

    def leave_out(out: bool) -> None:
        choices.change(leave_out=(*chosen, frame) if out else tuple(each for each in chosen if each != frame))

    st.checkbox(
        "Leave out",
        disabled=is_out and frame not in chosen,
        help="Skip this frame. Unusable frames are left out by themselves.",
        **bound("particles_leave_out", is_out or frame in chosen, leave_out),
    )


def _frame_clicked(choices: Choices, frame: int, action: str, x_nm: float, y_nm: float) -> None:
    if action == _EXAMPLE:
        choices.change(method="example", example=ExampleParticle(round(x_nm, 2), round(y_nm, 2), frame))
    elif choices.found is not None and (particle := choices.found.particle_at(frame, x_nm, y_nm)) is not None:
        choices.toggle(particle if action == _PARTICLE else (particle, frame))


def show_gallery(choices: Choices, found: Particles) -> None:
    pages = -(-found.count // GALLERY_SIZE)
    st.caption(f"Picked {describe_picking(found)}. Click a wrong one to drop it.")
    picture, controls = st.container(), st.container(horizontal=True, vertical_alignment="bottom")
    page = controls.number_input(f"Page (of {pages:,})", 1, pages, width=130) - 1 if pages > 1 else 0
    if choices.drops:
        controls.button("Restore all", on_click=choices.restore_all)
    numbers, crops = found.portraits(slice(page * GALLERY_SIZE, (page + 1) * GALLERY_SIZE))

    def clicked(x: float, y: float) -> None:
        if (index := gallery_index(crops, x, y)) < len(numbers):
            choices.toggle(int(numbers[index]))

    with picture:
        clickable_chart(gallery_figure(crops, numbers, choices.drops), key="gallery", clicked=clicked)


def show_timeline(choices: Choices, found: Particles) -> None:
    if found.left_out:
        st.warning(plain(describe_left_out(found.left_out, found.frames)), icon=":material/hide_image:")
    for note in found.crops.notes:
        if note not in choices.movie.notes:  # those are in the sidebar
            st.info(plain(note))
    if found.frames > 1:
        chart(timeline_figure(found, choices.drops), key="timeline", config={"displayModeBar": False})
