import io
import pickle
import struct
import tracemalloc
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import tifffile
from gwyfile.objects import GwyContainer, GwyDataField, GwySIUnit
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from engine.afm import Stack, open_movie, read_stack, write_stack
from engine.afm.formats import describe_stack
from engine.errors import InputError, MissingSettingError
from tests.afm.instruments import NM_PER_COUNT, write_asd, write_bruker, write_jpk, write_jpk_movie, write_park

HEIGHTS = np.random.default_rng(0).uniform(0, 4, (3, 8, 12)).astype(np.float32)
COUNTS = np.arange(3 * 8 * 12).reshape(3, 8, 12)


def asked_for(path, **options):
    with pytest.raises(MissingSettingError) as asked:
        read_stack(path, **options)
    return asked.value.setting


@given(st.tuples(*[st.integers(1, 5)] * 3), st.floats(1e-3, 1e4), st.sampled_from(["a.tif", "a.npz"]))
def test_what_is_written_reads_back_exactly(tmp_path_factory, shape, pixel_nm, name):
    stack = Stack(np.resize(HEIGHTS, shape) * 1e-3, pixel_nm, np.arange(shape[0]) ** 2 / 3, settings={"tip": "µ=1\n"})
    write_stack(stack, path := tmp_path_factory.getbasetemp() / name)
    again = read_stack(path)
    np.testing.assert_array_equal(again.heights, stack.heights)
    np.testing.assert_array_equal(again.times_s, stack.times_s)
    assert (again.pixel_nm, again.settings) == (pixel_nm, stack.settings)


def test_a_written_tiff_is_calibrated_and_upright_for_fiji(tmp_path):
    write_stack(Stack(HEIGHTS, 0.4), tmp_path / "a.tif")
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert (tiff.imagej_metadata["unit"], tiff.imagej_metadata["frames"]) == ("nm", 3)
        assert tiff.pages.first.get_resolution() == (2.5, 2.5)
        np.testing.assert_array_equal(tiff.asarray(), HEIGHTS[:, ::-1])


@pytest.mark.parametrize("name", ["stack.tif", "stack.npz"])
def test_a_stack_of_the_first_format_version_opens(name):
    stack = read_stack(Path(__file__).parents[1] / "samples/stack-1" / name)
    np.testing.assert_array_equal(stack.heights, np.arange(24).reshape(2, 3, 4))
    assert (stack.pixel_nm, stack.times_s.tolist(), stack.settings) == (0.4, [0, 0.5], {"tip_radius_nm": 2.0})


@pytest.mark.parametrize("version", [0, 1, 2])
def test_each_version_of_asd_with_a_second_channel(tmp_path, version):
    path = write_asd(tmp_path / "a.asd", COUNTS, size_nm=(6, 4), version=version, second_channel=2 * COUNTS)
    stack = read_stack(path)
    np.testing.assert_allclose(stack.heights, -COUNTS * NM_PER_COUNT, atol=1e-6)
    assert (stack.pixel_nm, stack.times_s.tolist()) == (0.5, [0, 0.25, 0.5])
    assert asked_for(path, channel="phase") == "height_unit"
    phase = read_stack(path, channel="phase", height_unit="nm")
    np.testing.assert_allclose(phase.heights, -2 * COUNTS * 5 / 4096, atol=1e-6)
    assert "is in V, not a length" in phase.notes[0]


def test_oblong_pixels_become_square_and_a_round_particle_stays_round(tmp_path):
    def particle(rows, columns):
        y, x = ((np.arange(count) + 0.5) * size / count for count, size in ((rows, 40), (columns, 60)))
        return 3 * np.exp(-((x - 35) ** 2 + (y[:, None] - 15) ** 2) / 60)

    counts = (1000 - particle(40, 120)[None] / NM_PER_COUNT).round()
    stack = read_stack(write_asd(tmp_path / "a.asd", counts, size_nm=(60, 40)))
    assert stack.pixel_nm == 0.5
    np.testing.assert_allclose(stack.heights[0] + 1000 * NM_PER_COUNT, particle(80, 120), atol=0.03)


def test_gwyddion_gives_the_height_channel_with_its_top_row_last(tmp_path):
    container = GwyContainer()
    for number, (title, unit) in enumerate([("Phase", "deg"), ("Topography", "m")]):
        values = HEIGHTS[number].astype(float) * 1e-9
        units = {"si_unit_xy": GwySIUnit(unitstr="m"), "si_unit_z": GwySIUnit(unitstr=unit)}
        container[f"/{number}/data"] = GwyDataField(values, xreal=24e-9, yreal=16e-9, **units)
        container[f"/{number}/data/title"] = title
    container.tofile(str(tmp_path / "a.gwy"))
    stack = read_stack(tmp_path / "a.gwy")
    np.testing.assert_allclose(stack.heights[0], HEIGHTS[1, ::-1], rtol=1e-6)
    assert stack.pixel_nm == pytest.approx(2)


def test_imagej_calibration_in_microns_is_converted(tmp_path):
    about = {"unit": "micron", "finterval": 0.1, "axes": "TYX"}
    tifffile.imwrite(tmp_path / "a.tif", HEIGHTS, imagej=True, resolution=(500, 500), metadata=about)
    stack = read_stack(tmp_path / "a.tif")
    assert (stack.pixel_nm, stack.times_s[2]) == pytest.approx((2, 0.2))
    np.testing.assert_array_equal(stack.heights, HEIGHTS[:, ::-1])


@pytest.mark.parametrize("factor", [1, 1e-3, 1e-9])
def test_metres_and_microns_are_never_taken_for_nm(tmp_path, factor):
    np.save(tmp_path / "a.npy", HEIGHTS[0] * factor)
    np.testing.assert_allclose(read_stack(tmp_path / "a.npy", pixel_nm=1).heights[0], HEIGHTS[0], rtol=1e-6)
    np.savez(tmp_path / "a.npz", heights=HEIGHTS * factor, pixel_nm=1)
    np.testing.assert_allclose(read_stack(tmp_path / "a.npz").heights, HEIGHTS, rtol=1e-6)


@pytest.mark.parametrize("frames", [3, 5, 70])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_frames_that_tifffile_labelled_as_colours_or_channels(tmp_path, frames):
    heights = np.resize(HEIGHTS, (frames, 8, 12)) + np.arange(frames, dtype=np.float32)[:, None, None] / 100
    tifffile.imwrite(path := tmp_path / "a.tif", heights, imagej=frames > 3)
    np.testing.assert_array_equal(read_stack(path, pixel_nm=1).heights, heights[:, ::-1])
    tifffile.imwrite(path, np.moveaxis(heights, 0, 2))
    np.testing.assert_array_equal(read_stack(path, pixel_nm=1, frame_axis="last").heights, heights[:, ::-1])


def test_the_channels_of_an_ome_tiff_are_not_frames(tmp_path):
    about = {"axes": "TCYX", "PhysicalSizeX": 0.002, "PhysicalSizeY": 0.002}
    tifffile.imwrite(path := tmp_path / "a.ome.tif", np.stack([-HEIGHTS, HEIGHTS], axis=1), metadata=about)
    assert asked_for(path) == "channel"
    stack = read_stack(path, channel="2")
    assert stack.pixel_nm == pytest.approx(2)
    np.testing.assert_array_equal(stack.heights, HEIGHTS[:, ::-1])


def test_isolated_pixels_are_mended_and_frames_with_gaps_are_left_out(tmp_path):
    surface = 300 + 0.5 * np.arange(32) + np.random.default_rng(0).normal(0, 1, (5, 16, 1))
    gappy = surface.copy()
    gappy[0, 4, 7:10] = gappy[0, 6, 0] = gappy[1, 3] = gappy[2] = gappy[3, ::2, ::2] = np.nan
    np.savez(tmp_path / "a.npz", heights=gappy, pixel_nm=1)
    stack = read_stack(tmp_path / "a.npz")
    np.testing.assert_allclose(stack.without_left_out().heights, surface[[0, 4]], atol=1e-3)
    assert stack.left_out.tolist() == ["", *["missing data"] * 3, ""] and np.isfinite(stack.heights).all()
    assert stack.notes[0].startswith("4 isolated") and "frames 1-3" in stack.notes[1]
    assert describe_stack(tmp_path / "a.npz")["notes"] == list(stack.notes)
    for name in ("b.tif", "b.npz"):
        write_stack(stack, tmp_path / name)
        again = read_stack(tmp_path / name)
        np.testing.assert_array_equal(again.measured_heights()[1:], gappy[1:].astype(np.float32))
        assert (again.notes, again.left_out.tolist()) == (stack.notes, stack.left_out.tolist())


def test_on_oblong_pixels_a_dropped_pixel_is_still_isolated(tmp_path):
    heights = np.ones((2, 8, 32))
    heights[0, 4, 4] = heights[1, 4] = np.nan
    np.savez(tmp_path / "a.npz", heights=heights, pixel_nm=1)
    stack = read_stack(tmp_path / "a.npz", pixel_y_nm=4)
    assert stack.usable.tolist() == [True, False] and stack.missing[1, 16:20].all()


@pytest.mark.parametrize("suffix", [".tif", ".npz"])
def test_the_per_frame_table_is_saved_and_joined(tmp_path, suffix):
    table = {"particles": [0, 0, 2], "movie_frames": [4, 5, 4], "left_out": ["", "blurred", ""]}
    stack = Stack(HEIGHTS, 1, notes=("A note.",), **{name: np.array(column) for name, column in table.items()})
    for name in "ab":
        write_stack(stack, tmp_path / f"{name}{suffix}")
    again, joined = read_stack(tmp_path / f"a{suffix}"), read_stack(tmp_path)
    assert {name: column.tolist() for name, column in again.frame_table.items()} == table
    assert again.notes == stack.notes
    assert (joined.particles.tolist(), joined.usable.sum()) == ([0, 0, 2, 3, 3, 5], 4)


@pytest.mark.parametrize("name", ["a.tif", "a.npz"])
def test_the_first_release_kept_particles_and_frames_among_the_settings(tmp_path, name):
    write_stack(Stack(HEIGHTS, 1, settings={"crops_per_particle": [2, 1], "dropped": [1, (0, 3)]}), tmp_path / name)
    assert read_stack(tmp_path / name).particles.tolist() == [0, 0, 2]
    write_stack(Stack(HEIGHTS, 1, settings={"levelling": {}, "frames_left_out": [0, 2]}), tmp_path / name)
    assert read_stack(tmp_path / name).movie_frames.tolist() == [1, 3, 4]


@pytest.mark.parametrize("heights", [10 * HEIGHTS, 1000 * HEIGHTS, HEIGHTS.astype(int), (HEIGHTS - 1).clip(0, 1)])
def test_angstroms_picometres_counts_and_normalised_values_are_not_taken_for_nm(tmp_path, heights):
    np.save(tmp_path / "a.npy", heights[0])
    assert asked_for(tmp_path / "a.npy", pixel_nm=1) == "height_unit"


def test_amperes_and_a_variable_called_phase_are_not_lengths(tmp_path):
    assert asked_for(write_jpk(tmp_path / "a.jpk", COUNTS[0], unit="A")) == "height_unit"
    np.savez(tmp_path / "a.npz", phase=HEIGHTS[0])
    assert asked_for(tmp_path / "a.npz", pixel_nm=1) == "height_unit"


@pytest.mark.parametrize(
    ("scan", "image", "height_nm"),
    [
        ({"Lines": 8, "Aspect Ratio": "1:1"}, {"Aspect Ratio": "1:1"}, 48),
        ({}, {}, 48),
        ({"Lines": 8, "Aspect Ratio": "1:1", "Slow Axis Size": "0.024 ~m"}, {"Aspect Ratio": "1:1"}, 24),
        ({"Lines": 8, "Aspect Ratio": "1.5:1"}, {"Aspect Ratio": "1.5:1"}, 32),
        ({"Lines": 24, "Aspect Ratio": "1:1"}, {"Aspect Ratio": "3:1"}, 16),  # stopped early
        ({"Lines": 8, "Aspect Ratio": "2:1"}, {"Aspect Ratio": "2:1", "Scan Size": "48 24 nm"}, 24),
    ],
)
def test_the_height_of_a_bruker_scan(tmp_path, scan, image, height_nm):
    stack = read_stack(write_bruker(tmp_path / "a.spm", COUNTS[0], 48, scan, image))
    assert np.multiply(stack.heights.shape[1:], stack.pixel_nm) == pytest.approx([height_nm, 48])


def test_a_reflected_jpk_grid_starts_at_the_top(tmp_path):
    for write, name in ((write_jpk, "a.jpk"), (write_jpk_movie, "a.h5-jpk")):
        for reflect, step in ((False, 1), (True, -1)):
            heights = read_stack(write(tmp_path / name, COUNTS[0], reflect=reflect)).heights[0]
            np.testing.assert_allclose(heights, COUNTS[0, ::step], rtol=1e-6)


def test_a_park_scan_is_not_its_thumbnail(tmp_path):
    stack = read_stack(write_park(tmp_path / "a.tiff", HEIGHTS[0]))
    np.testing.assert_allclose(stack.heights[0], -2 * (HEIGHTS[0] + 1), rtol=1e-6)
    assert stack.pixel_nm == pytest.approx(1)
    with pytest.raises(InputError, match="spectroscopy curves, not an image"):
        read_stack(write_park(tmp_path / "a.tiff", HEIGHTS[0], kind=2))


TEXTS = {
    "tabs": lambda text: text,
    "spaces": lambda text: " " + text.replace("\t", "   "),
    "commas": lambda text: text.replace("\t", ", "),
    "decimal commas": lambda text: text.replace(".", ",").replace("\t", ";"),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\t\r\n\r\n"),
    "a title and empty rows": lambda text: "Scan 3, on mica\n\n" + text.replace("\t", ",") + "," * 11,
    "numbered": lambda text: pd.read_csv(io.StringIO(text), sep="\t", header=None).to_csv(),
}


@pytest.mark.parametrize("form", TEXTS)
def test_a_text_matrix_as_people_save_it(tmp_path, form):
    text = "".join("\t".join(f"{value:.3f}" for value in row) + "\n" for row in HEIGHTS[0])
    (tmp_path / "a.txt").write_bytes(TEXTS[form](text).encode())
    np.testing.assert_allclose(read_stack(tmp_path / "a.txt", pixel_nm=1).heights[0], HEIGHTS[0, ::-1], atol=6e-4)


@pytest.mark.parametrize("cell", ["", "NaN", "NA", "#N/A", "#DIV/0!"])
def test_a_first_cell_without_a_value_does_not_hide_its_line(tmp_path, cell):
    (tmp_path / "a.csv").write_text(f"{cell},2,2,2,2\n" + "2,2,2,2,2\n" * 4)
    stack = read_stack(tmp_path / "a.csv", pixel_nm=1, height_unit="nm")
    assert stack.heights.shape == (1, 5, 5) and stack.notes[0].startswith("1 isolated")


def test_gwyddions_text_header_calibrates_a_folder_of_matrices(tmp_path):
    header = "Channel: Height\nWidth: 0.024 µm\nHeight: 16.0 nm\nValue units: m"
    for number, frame in enumerate(HEIGHTS):
        np.savetxt(tmp_path / f"{number}.dat", frame * 1e-9, header=header, encoding="utf-8")
    (tmp_path / "notes.txt").write_text("not a scan")
    stack = read_stack(tmp_path)
    np.testing.assert_allclose(stack.heights, HEIGHTS[:, ::-1], rtol=1e-6)
    assert stack.pixel_nm == pytest.approx(2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 2 3 4\n" * 4 + "1 2", "line 5 has 2 values"),
        ("1 2 3 4\n1 2 x 4", "line 2 holds 'x'"),
        ("1? 2 3 4\n" + "1 2 3 4\n" * 4, "line 1 holds"),
        ("x,y,z,frame\n" + "1,2,3,4\n" * 5, "named columns"),
        ("1,234;987;1,002;950\n" * 4, "decimals or thousands"),
        ("1 2 3\n" * 9, "not a matrix"),
    ],
)
def test_text_that_is_no_clear_matrix_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_stack(tmp_path / "a.txt", pixel_nm=1, height_unit="nm")


@pytest.mark.parametrize("pixel_nm", [1e-300, 1e40])
def test_an_absurd_pixel_is_refused(pixel_nm):
    with pytest.raises(InputError, match="a pixel must be between"):
        read_stack(Path(__file__).parents[1] / "samples/stack-1/stack.tif", pixel_nm=pixel_nm)


def test_what_a_file_leaves_open_is_asked_for(tmp_path):
    np.save(path := tmp_path / "a.npy", np.moveaxis(HEIGHTS, 0, 2))
    assert asked_for(path) == "frame_axis"
    assert asked_for(path, frame_axis="last") == "pixel_nm"
    assert asked_for(path, frame_axis="last", pixel_nm=500) == "height_unit"  # 4 nm and 4 µm are both possible
    stack = read_stack(path, frame_axis="last", pixel_nm=500, height_unit="um")
    np.testing.assert_allclose(stack.heights, 1000 * HEIGHTS, rtol=1e-6)
    np.save(path, COUNTS[0] % 7)
    assert asked_for(path, pixel_nm=1) == "height_unit"


def test_both_kinds_of_matlab_file(tmp_path):
    frames_last = np.moveaxis(HEIGHTS[:, :, :8], 0, 2)
    savemat(
        tmp_path / "old.mat", {"movie": frames_last, "note": "text", "shifts": np.zeros((3, 2))}, do_compression=True
    )
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        file["movie"] = frames_last.T
    with (tmp_path / "new.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    for name in ("old.mat", "new.mat"):
        np.testing.assert_array_equal(read_stack(tmp_path / name, pixel_nm=1).heights, HEIGHTS[:, ::-1, :8])
        upturned = read_stack(tmp_path / name, pixel_nm=1, first_row="bottom")
        np.testing.assert_array_equal(upturned.heights, HEIGHTS[:, :, :8])


def test_a_series_of_scans_is_one_movie_in_the_order_of_their_numbers(tmp_path):
    for number, frame in zip((1, 2, 10), HEIGHTS, strict=True):
        write_stack(Stack(frame, 0.5), tmp_path / f"scan{number}.tif")
    (tmp_path / "notes.txt").write_text("not a scan")
    np.testing.assert_array_equal(read_stack(tmp_path).heights, HEIGHTS)
    np.testing.assert_array_equal(open_movie(tmp_path).take(np.array([2, 0, 1])).read(1).heights, HEIGHTS[:2])
    write_stack(Stack(HEIGHTS[0], 0.7), tmp_path / "scan11.tif")
    with pytest.raises(InputError, match=r"^scan11\.tif: .* not one movie"):
        read_stack(tmp_path)


def test_a_pickle_is_refused_with_the_way_to_convert_it(tmp_path):
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(HEIGHTS))
    (tmp_path / "a.tif").write_bytes(pickle.dumps(HEIGHTS))
    np.save(tmp_path / "a.npy", np.array({"heights": HEIGHTS}))
    np.savez(tmp_path / "a.npz", stack={"heights": HEIGHTS})
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=rf"^{path.name}: it is a pickle.*numpy\.savez"):
            read_stack(path)


@pytest.mark.parametrize(
    "suffix", [".asd", ".jpk", ".h5-jpk", ".spm", ".001", ".ibw", ".gwy", ".tif", ".npz", ".mat", ".doc"]
)
def test_a_foreign_file_is_refused_by_name(tmp_path, suffix):
    (tmp_path / f"letter{suffix}").write_text("Dear colleague, here is the movie. " * 40)
    with pytest.raises(InputError, match=f"^letter{suffix}: "):
        read_stack(tmp_path / f"letter{suffix}")


@pytest.mark.parametrize("shape", [(1, 2**30, 2**30), (100_000, 8000, 8000), (3, 8000, 8000)])
def test_a_header_that_claims_too_much_is_refused_before_anything_is_allocated(tmp_path, shape):
    content = bytearray(write_asd(tmp_path / "a.asd", COUNTS, size_nm=(6, 4)).read_bytes())
    struct.pack_into("<i8x2i", content, 36, *shape)
    (tmp_path / "a.asd").write_bytes(content)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": shape})
    (tmp_path / "a.npy").write_bytes(header.getvalue() + bytes(100))
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("heights.npy", header.getvalue() + bytes(100))
    for path in tmp_path.iterdir():
        tracemalloc.start()
        with pytest.raises(InputError, match=f"^{path.name}: .*(limit|cut short)"):
            read_stack(path, pixel_nm=1, frame_axis="first")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 2**22


def test_damage_that_hangs_or_crashes_other_readers_is_refused(tmp_path):
    savemat(tmp_path / "a.mat", {"d": HEIGHTS[0]})
    content = bytearray((tmp_path / "a.mat").read_bytes())
    content[176] = 200  # the type of the values
    (tmp_path / "a.mat").write_bytes(content)
    (tmp_path / "a.gwy").write_bytes(b"GWYPGwyContainer\0" + struct.pack("<I", 14) + b"title\0sendless")
    write_asd(tmp_path / "a.asd", COUNTS, size_nm=(6, 4_000_000))
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=f"^{path.name}: .*(damaged|far from square)"):
            read_stack(path, pixel_nm=1)
