"""Colours and contrast of the channels. They are set by a channel's name, so they hold for every field and page."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import msgspec
import streamlit as st

from engine.figures.fields import ChannelLook, channel_looks
from engine.smlm.field import Field
from engine.workspace.decisions import Decision
from pages.widgets.messages import plain
from pages.widgets.settings import Kept, bound

_CONTRASTS = (0.1, 0.15, 0.25, 0.35, 0.5, 0.7, 1.0, 1.4, 2.0, 3.0, 4.0, 6.0, 10.0)


@dataclass(frozen=True)
class _ChosenLook:
    """Without a `colour`, the channel has its default in each field."""

    colour: Annotated[str, msgspec.Meta(pattern=r"^(#[0-9A-Fa-f]{6})?\Z")] = ""
    contrast: float = 1.0
    visible: bool = True

    def __post_init__(self) -> None:
        if self.contrast not in _CONTRASTS:
            raise ValueError(f"A contrast is one of {', '.join(f'{each:g}' for each in _CONTRASTS)}.")


@dataclass(frozen=True)
class _Display:
    log: bool = True
    looks: Mapping[str, _ChosenLook] = field(default_factory=dict)


def choose_display(field: Field) -> tuple[list[ChannelLook], bool]:
    """Draw the controls; return each channel's look, and whether brightness is logarithmic."""
    names, kept = field.channel_names or ("Localisations",), Kept(Decision("display", _Display))
    looks = [_choose_look(kept, name, look) for name, look in zip(names, channel_looks(names), strict=True)]
    help_ = "Brightness follows the logarithm of the count, so that faint membrane shows beside dense clusters."
    return looks, kept.draw(st.toggle, "log", "Log scale", help=help_)


def _choose_look(kept: Kept[_Display], name: str, default: ChannelLook) -> ChannelLook:
    chosen = kept.value.looks.get(name, _ChosenLook())
    look = ChannelLook(chosen.colour or default.colour, chosen.contrast, chosen.visible)

    def draw(widget: Any, part: str, label: str, *args: Any, **options: Any) -> None:
        def changed(value: Any) -> None:
            looks = kept.value.looks
            kept.change(looks={**looks, name: replace(looks.get(name, _ChosenLook()), **{part: value})})

        bound(widget, f"display/{name}/{part}", getattr(look, part), changed, label, *args, **options)

    with st.container(horizontal=True, vertical_alignment="center"):
        draw(st.checkbox, "visible", plain(name), width="stretch")
        draw(st.color_picker, "colour", f"Colour of {plain(name)}", label_visibility="collapsed")
    help_ = "At 1×, the brightest 5% of the lit pixels in view are saturated."
    draw(st.select_slider, "contrast", "Contrast", _CONTRASTS, format_func=lambda factor: f"{factor:g}×", help=help_)
    return look
