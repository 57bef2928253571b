import numpy as np
import pytest

from engine.afm import Survey, Tip, lafm, masked_ssim, quality_map, study_setting
from engine.afm.quality import QualityMap, advise, grade, microscope
from engine.afm.sharpening import AS_PUBLISHED, sharpen
from engine.afm.simulation import Imaging, simulate
from engine.afm.structures.ensemble import Ensemble, Envelope
from engine.errors import InputError
from engine.figures.quality import quality_figure

SITES = np.array([[-1.5, 0.4, 2.0], [0.1, 0.9, 1.8], [1.2, -0.8, 2.1], [-0.4, -1.1, 1.5]])


def trembling(sites, frames=120, seed=0):
    positions = (sites + np.random.default_rng(seed).normal(0, 0.15, (frames, *sites.shape))).astype(np.float32)
    record = {"preparation": {"aligned": True}, "side_name": "top"}
    return Ensemble(positions, np.full(len(sites), 0.2), Envelope.of(positions), record=record)


def test_the_benchmark_scores_one_and_blunter_tips_and_coarser_pixels_less():
    ssim = quality_map(trembling(SITES), Survey((8, 0.2, 3), (0.2, 1.0, 1.0))).ssim
    assert ssim.shape == (3, 2)
    assert ssim[0, 0] == pytest.approx(1)
    assert ssim[0, 0] > ssim[1, 0] > ssim[2, 0]
    assert ssim[0, 1] < 0.9


def test_a_cell_is_the_lafm_map_of_the_simulated_stack():
    ensemble = trembling(SITES)
    study = study_setting(ensemble, Tip(2.0), 0.4)
    stack = simulate(ensemble, Imaging(Tip(2.0), 0.4))
    for expected in (lafm(stack), sharpen(stack, AS_PUBLISHED).lafm):
        np.testing.assert_allclose(study.images.lafm.heights, expected.heights, atol=1e-3)
    assert study.ssim == pytest.approx(masked_ssim(study.images.lafm, study.benchmark.lafm))
    assert study.ssim == pytest.approx(quality_map(ensemble, Survey((2.0,), (0.4,))).ssim[0, 0], abs=1e-5)


@pytest.mark.parametrize("pixel_nm", [0.2, 0.3, 0.7])
def test_every_pixel_size_draws_a_site_in_its_place(pixel_nm):
    for image in microscope.VirtualMicroscope(trembling(np.array([[1.1, -0.6, 2.0]]), 400), 18).images(2.0, pixel_nm):
        heights = image.heights[0]
        axis = (np.arange(len(heights)) - (len(heights) - 1) / 2) * image.pixel_nm
        centre = np.average(axis, weights=heights.sum(axis=0)), np.average(axis, weights=heights.sum(axis=1))
        np.testing.assert_allclose(centre, (1.1, -0.6), atol=0.06)


def test_scanning_in_runs_changes_nothing(monkeypatch):
    whole = microscope.VirtualMicroscope(trembling(SITES), 18).images(1.0, 0.5)
    monkeypatch.setattr(microscope, "_CPU_RUN_PIXELS", 5000)
    np.testing.assert_allclose(
        microscope.VirtualMicroscope(trembling(SITES), 18).images(1.0, 0.5).lafm.heights, whole.lafm.heights, atol=1e-4
    )


def test_quality_grows_with_frames_and_falls_with_noise():
    study = study_setting(trembling(SITES), Tip(1.0), 0.4)
    assert list(study.by_frames) == [1, 3, 10, 30, 100, 120]
    assert (np.diff([scores.own_ssim for scores in study.by_frames.values()]) > 0).all()
    assert (np.diff([scores.own_ssim for scores in study.by_noise.values()]) < 0).all()
    assert study.by_frames[1].ssim < study.ssim > study.by_noise[1.0].ssim


def test_the_map_fills_in_and_only_a_repeat_comes_from_the_cache(monkeypatch):
    ensemble, survey, known = trembling(SITES, seed=1), Survey((1, 2), (0.5, 0.8)), []
    first = quality_map(ensemble, survey, progress=lambda *_, quality: known.append(np.isfinite(quality.ssim).sum()))
    assert known == [0, 1, 2, 3, 4]
    assert (quality_map(trembling(SITES, seed=2), survey).ssim != first.ssim).all()
    assert (quality_map(ensemble, Survey((1, 2), (0.5, 0.8), 40)).ssim != first.ssim).all()
    monkeypatch.delattr(microscope, "scan")
    np.testing.assert_array_equal(quality_map(ensemble, survey).ssim, first.ssim)
    assert quality_map(ensemble, Survey((2,), (0.8,))).ssim == first.ssim[1, 1]


def test_advice_names_the_bluntest_tip_and_the_coarsest_pixel():
    scores = np.array([[0.95, 0.8, 0.7], [0.8, 0.75, 0.5], [0.699, 0.4, 0.3]])
    quality = QualityMap(Survey((1, 2, 8), (0.2, 0.5, 1)), scores)
    assert advise(quality) == [
        "The bluntest tip that reaches SSIM 0.7 is 2 nm, on 0.5 nm pixels.",
        "The coarsest pixel that does is 1 nm, with a 1 nm tip.",
        "PeakForce-HIRS-F-B (2 nm) reaches it on pixels as coarse as 0.5 nm.",
        "BioLever Mini AC40 (8 nm) scores 0.699 at best.",
    ]
    cells = quality_figure(quality).data[0].text
    assert list(cells[2]) == ["0.699", "0.40", "0.30"]
    assert "scores 0.67 at best" in advise(QualityMap(Survey((1, 8), (0.2,)), np.array([[0.9], [0.668]])))[-1]
    assert advise(quality, 0.99) == ["No setting on this map reaches SSIM 0.99; the best scores 0.95."]
    assert list(map(grade, (0.9, 0.89, 0.5, 0.49))) == ["very good", "good", "acceptable", "poor"]


@pytest.mark.parametrize(
    "settings", [{"tip_radii_nm": ()}, {"tip_radii_nm": (-1,)}, {"pixels_nm": (np.nan,)}, {"pixels_nm": range(1, 99)}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))[:3]):
        Survey(**settings)
