"""The quality map: which tip and pixel size give a good LAFM map of a molecule."""

import time
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from engine.afm.quality import (
    GRADES,
    USUAL_GRADE,
    QualityMap,
    Study,
    Survey,
    advise,
    grade,
    quality_map,
    score_text,
    study_setting,
)
from engine.afm.scanning import Tip
from engine.afm.simulation import Imaging
from engine.afm.structures import Specimen
from engine.figures.quality import frames_figure, image_figures, noise_figure, quality_figure, write_report
from engine.storing.files import as_bytes
from pages.afm.structure_picker import held, in_address, pick_specimen
from pages.navigation import page
from pages.widgets.charts import chart
from pages.widgets.files import download
from pages.widgets.messages import heading, plain

_SURVEY, _IMAGING = Survey(), Imaging()
_MAP, _FINISHED = "quality_map", "quality/finished"
_REDRAW_S = 0.5

Setting = tuple[float, float]


def show() -> None:
    title, actions = st.columns([3, 2], vertical_alignment="center")
    with title:
        heading("Quality map", "Find the tip and pixel size that LAFM needs. Click a cell to see its images.")
    least_ssim, setting, half_angle_deg = _choose()
    with st.container():
        specimen = pick_specimen()
        if specimen is None:
            return
        held(specimen)
    verdict = st.empty()
    left, right = st.columns(2, gap="medium")
    survey = Survey(half_angle_deg=half_angle_deg)
    quality = _finished_map(specimen, survey)
    place = left.empty()
    if quality is None:
        verdict.progress(0.0, "Scanning")
        with place:
            chart(quality_figure(QualityMap.blank(survey), setting), key=f"{_MAP}/blank")
    else:
        _show_map(quality, setting, least_ssim, place, verdict)

    with right, st.spinner("Imaging this setting"):
        study = study_setting(held(specimen), Tip(setting[0], half_angle_deg), setting[1])
    _show_study(study, right)
    if quality is None:
        quality = _fill_in(specimen, survey, setting, place, verdict)
        _show_map(quality, setting, least_ssim, place, verdict)
    with actions.container(horizontal=True, horizontal_alignment="right", vertical_alignment="center"):
        _offer_actions(specimen, quality, study, least_ssim)


def _choose() -> tuple[float, Setting, float]:
    goal, radius, pixel, more = st.columns([6, 4, 4, 2], gap="medium", vertical_alignment="center")
    name = goal.segmented_control(
        "Quality wanted",
        GRADES,
        default=USUAL_GRADE,
        required=True,
        format_func=lambda name: f"{name.capitalize()} {GRADES[name]:g}",
        help="Masked SSIM compares an LAFM map with the benchmark, that of a 0.2 nm tip on 0.2 nm pixels, wherever "
        "either shows the molecule. 1 means identical.",
        **in_address("quality"),
    )
    tip_nm = radius.select_slider(
        "Tip radius (nm)",
        _SURVEY.tip_radii_nm,
        _IMAGING.tip.radius_nm,
        format_func="{:g}".format,
        help="The row whose images are shown: the radius of the sphere at the tip's end.",
        **in_address("cell_tip_nm"),
    )
    pixel_nm = pixel.select_slider(
        "Pixel size (nm)",
        _SURVEY.pixels_nm,
        _IMAGING.pixel_nm,
        format_func="{:g}".format,
        help="The column whose images are shown: the distance between the points at which height is measured.",
        **in_address("cell_pixel_nm"),
    )
    half_angle_deg = more.popover("Angle", width="stretch").slider(
        "Half-angle (°)",
        1,
        45,
        round(_SURVEY.half_angle_deg),
        help="How far the cone above the sphere leans from the vertical, for every tip on the map.",
        **in_address("half_angle"),
    )
    return GRADES[name or USUAL_GRADE], (tip_nm, pixel_nm), float(half_angle_deg)


def _finished_map(specimen: Specimen, survey: Survey) -> QualityMap | None:
    last, quality = st.session_state.get(_FINISHED, (None, None))
    return quality if last is specimen and quality.survey == survey else None


def _fill_in(
    specimen: Specimen, survey: Survey, setting: Setting, place: DeltaGenerator, bar: DeltaGenerator
) -> QualityMap:
    """Any rerun stops this, and the next run goes on from the cached scores."""
    drawn = time.monotonic()

    def redraw(fraction: float, message: str = "", **live: Any) -> None:
        nonlocal drawn
        bar.progress(fraction, plain(message))
        if time.monotonic() - drawn > _REDRAW_S:
            with place:
                chart(quality_figure(live["quality"], setting), key=f"{_MAP}/{fraction}")
            drawn = time.monotonic()

    quality = quality_map(held(specimen), survey, progress=redraw)
    st.session_state[_FINISHED] = specimen, quality
    return quality


def _show_map(
    quality: QualityMap, setting: Setting, least_ssim: float, place: DeltaGenerator, verdict: DeltaGenerator
) -> None:
    first, *rest = advise(quality, least_ssim)
    verdict.markdown(f"**{plain(first)}** {plain(' '.join(rest))}")
    key = f"{_MAP}-{setting[0]:g}-{setting[1]:g}"  # a fresh chart for each cell, with nothing left selected

    def choose_cell() -> None:
        for point in st.session_state[key].selection.points:
            tip_nm, pixel_nm = quality.survey.settings[point["point_index"]]
            st.session_state.update(cell_tip_nm=tip_nm, cell_pixel_nm=pixel_nm)

    with place:
        chart(quality_figure(quality, setting), key=key, on_select=choose_cell, selection_mode="points")


def _show_study(study: Study, beside: DeltaGenerator) -> None:
    panels = [*beside.columns(2), *beside.columns(2), *st.columns(2, gap="medium")]
    names = "mean", "lafm", "benchmark_mean", "benchmark_lafm", "by_frames", "by_noise"
    figures = *image_figures(study), frames_figure(study), noise_figure(study)
    for panel, name, figure in zip(panels, names, figures, strict=True):
        with panel:
            chart(figure, key=f"quality_{name}")
    st.caption(
        f"A {study.tip.radius_nm:g} nm tip on {study.pixel_nm:g} nm pixels scores {score_text(study.ssim)} "
        f"({grade(study.ssim)}) with all {max(study.by_frames):,} frames and no noise. A little noise can raise "
        "that score, by smearing a few sharp peaks into the benchmark's broader outline. It adds no detail: the "
        "orange lines show what noise, or fewer frames, take from this setting's own map."
    )


def _offer_actions(specimen: Specimen, quality: QualityMap, study: Study, least_ssim: float) -> None:
    def scores() -> bytes:
        from engine.storing.tables import write_csv  # pandas is slow to load, and only this needs it

        return as_bytes(write_csv, quality.table())

    def report() -> bytes:
        sentences = [*advise(quality, least_ssim), *specimen.notes]
        return as_bytes(lambda shown, target: write_report(specimen.name, sentences, quality, shown, target), study)

    if st.button("Open in the designer", type="primary", help="Scan with the chosen cell's tip and pixel size."):
        st.session_state.update(tip_nm=study.tip.radius_nm, pixel_nm=study.pixel_nm)
        st.switch_page(page("designer"))
    with st.popover("Export", icon=":material/download:"):
        download("Scores (CSV)", scores, "quality.csv")
        download("Report (HTML)", report, "quality-report.html")
