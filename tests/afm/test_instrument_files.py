"""Real files against the values that independent readers give (the test data's SOURCES.md)."""

import numpy as np
import pytest
import tifffile

from engine.afm import open_movie, read_stack
from engine.afm.formats import describe_stack
from engine.errors import InputError, MissingSettingError

# Shape, pixel, lowest and highest value, and the first stored value, which lies at the lowest x and y.
INSTRUMENTS = {
    "hsafm_movie.asd": ((32, 200, 200), 0.5, -249.290, 0, -219.034),
    "jpk_movie.h5-jpk": ((4, 128, 128), 1.171875, 722.573, 752.191, 729.303),
    "jpk_qi.jpk-qi-image": ((1, 100, 100), 5, 3078.761, 3615.592, 3108.618),
    "bruker_v5.002": ((1, 256, 256), 58.59375, 52.300, 757.092, 230.547),
    "bruker_v10_int32.spm": ((1, 512, 512), 1.953125, -322.586, -296.910, -301.808),
    "asylum_scan.ibw": ((1, 256, 256), 78.4314, -704.624, -331.233, -331.233),
}
STACKS = {
    "annexin_v_hsafm.mat": ((171, 64, 64), 0.25, -1.02243, 2.54071),
    "ef2_particles_metres.tiff": ((100, 40, 40), 0.7, -1.33838, 9.08412),
    "ef2_field_nm.tiff": ((1, 1000, 1000), 0.7, -1.33838, 9.08412),
    "squares_unlevelled_imagej.tif": ((10, 150, 150), 1, -2.29285, 8.48852),
}


def near(*values):
    return pytest.approx(values, abs=1e-3)


def span(heights):
    return heights.min(), heights.max()


@pytest.mark.parametrize("name", INSTRUMENTS)
def test_an_instrument_file_gives_its_true_values(data, name):
    shape, pixel_nm, low, high, first = INSTRUMENTS[name]
    stack, described = read_stack(data / "afm/instruments" / name), describe_stack(data / "afm/instruments" / name)
    assert stack.heights.shape == tuple(described["shape"]) == shape
    assert stack.pixel_nm == described["pixel_nm"] == pytest.approx(pixel_nm, rel=1e-5)
    assert (*span(stack.heights), stack.heights[0, 0, 0], *described["height_nm"]) == near(low, high, first, low, high)


def test_a_bruker_scan_with_fewer_lines_than_samples_spans_its_square(data):
    path = data / "afm/instruments/bruker_fastscan.001"
    stack = read_stack(path)
    assert (stack.heights.shape, stack.pixel_nm) == ((1, 768, 768), pytest.approx(100 / 768))
    assert (stack.heights[0, 0, 0], *describe_stack(path)["height_nm"]) == near(517.707, 494.655, 524.008)


def test_a_park_scan_gives_its_heights_the_way_up_of_its_thumbnail(data):
    stack = read_stack(path := data / "afm/instruments/park_scan.tiff")
    assert (stack.heights.shape, stack.pixel_nm) == ((1, 512, 512), 1000 / 512)
    assert np.ptp(stack.heights) == pytest.approx(36.7, abs=0.05)
    assert np.corrcoef(stack.heights[0, ::-2, ::2].ravel(), tifffile.imread(path).ravel())[0, 1] > 0.8


def test_a_text_matrix_is_the_frame_that_was_converted_from_it(data):
    options = {"pixel_nm": 0.625, "height_unit": "nm"}
    image = read_stack(data / "afm/instruments/text_matrix.dat", **options).heights[0]
    movie = read_stack(data / "afm/stacks/t1r_movie.tif", **options).heights
    assert image.shape == (80, 64) and (movie == image[-64:]).all(axis=(1, 2)).any()


def test_heights_in_angstroms_are_asked_about(data):
    with pytest.raises(MissingSettingError, match="unit of its heights"):
        read_stack(data / "afm/stacks/spiral_simulated.tiff", pixel_nm=0.2667)


def test_frames_rows_columns_and_times_are_in_order(data):
    asd, jpk, igor = (
        read_stack(data / "afm/instruments" / name)
        for name in ("hsafm_movie.asd", "jpk_movie.h5-jpk", "asylum_scan.ibw")
    )
    assert (*span(asd.heights[0]), asd.heights[0].mean(dtype=float)) == near(-219.582, -217.816, -218.622)
    assert (*span(asd.heights[:22]), np.ptp(asd.heights[28]), asd.times_s[1]) == near(-221.104, -217.816, 0, 1)
    assert (jpk.heights[0, -1, 0], np.median(np.diff(jpk.times_s)), igor.heights[0, 0, 1]) == near(
        740.409, 3.275, -332.790
    )
    annexin = read_stack(data / "afm/stacks/annexin_v_hsafm.mat", pixel_nm=0.25)
    assert annexin.heights[5, 63 - 10, 20] == pytest.approx(0.577477, abs=1e-6)


def test_other_channels_can_be_chosen(data):
    path = data / "afm/instruments/jpk_qi.jpk-qi-image"
    assert span(read_stack(path, channel="measuredHeight").heights) == near(3142.854, 3642.588)
    assert span(read_stack(path, channel="measuredHeight 3").heights) == near(3145.315, 3643.429)
    assert describe_stack(data / "afm/instruments/asylum_scan.ibw", channel="phase")["height_nm"] is None
    with pytest.raises(MissingSettingError) as asked:
        read_stack(path, channel="current")
    assert "adhesion" in asked.value.choices


@pytest.mark.parametrize("name", STACKS)
def test_an_uncalibrated_stack_asks_for_its_pixel_and_comes_in_nm(data, name):
    shape, pixel_nm, low, high = STACKS[name]
    with pytest.raises(MissingSettingError) as asked:
        open_movie(data / "afm/stacks" / name)
    assert asked.value.setting == "pixel_nm"
    options = {"pixel_nm": pixel_nm}
    if 5 < high < 10 and "metres" not in name:  # in ångströms these would be molecules too
        with pytest.raises(MissingSettingError, match="unit of its heights"):
            open_movie(data / "afm/stacks" / name, **options)
        options["height_unit"] = "nm"
    heights = read_stack(data / "afm/stacks" / name, **options).heights
    assert (heights.shape, span(heights)) == (shape, near(low, high))


def test_an_igor_wave_without_units_is_not_given_a_pixel(data):
    path = data / "afm/instruments/tiny_uncalibrated.ibw"
    assert describe_stack(path)["pixel_nm"] is None
    heights = read_stack(path, pixel_nm=1, height_unit="nm").heights
    assert (heights.shape, span(heights)) == ((1, 10, 10), (1, 2))


@pytest.mark.parametrize("name", [*INSTRUMENTS, *STACKS, "bruker_fastscan.001", "park_scan.tiff"])
def test_a_truncated_file_is_refused_by_name(data, tmp_path, name):
    content = (data / "afm" / ("stacks" if name in STACKS else "instruments") / name).read_bytes()
    for length in (3, 100, len(content) // 2, len(content) * 9 // 10):
        (tmp_path / name).write_bytes(content[:length])
        with pytest.raises(InputError, match=f"^{name}: "):
            read_stack(tmp_path / name, pixel_nm=1, height_unit="nm")
