"""A unit or a column's meaning is taken unasked only where nothing else fits."""

import h5py
import numpy as np
import pandas as pd
import pytest

from engine.errors import MissingSettingError
from engine.smlm import read_field
from engine.smlm.formats import UNITS
from engine.smlm.preparation.blinks import group_blinks

NM_PER_UNIT = {"nm": 1, "um": 1e3, "px": 108, "angstrom": 0.1, "mm": 1e6, "m": 1e9}


def blinks(width_nm=25_000, molecules=300, **columns):
    """Molecules that are each seen in three frames running, with a precision of 10 nm."""
    rng = np.random.default_rng(0)
    xy = rng.uniform(0, width_nm, (molecules, 2)).repeat(3, axis=0) + rng.normal(0, 10, (3 * molecules, 2))
    return pd.DataFrame({"x": xy[:, 0], "y": xy[:, 1], "frame": np.arange(len(xy)), **columns})


@pytest.fixture
def read(tmp_path):
    def read(table, **options):
        table.to_csv(tmp_path / "table.csv", index=False)
        return read_field(tmp_path / "table.csv", **options)

    return read


def asked(read, *args, **options):
    with pytest.raises(MissingSettingError) as question:
        read(*args, **options)
    return question.value.setting


@pytest.mark.parametrize("width_nm", [2000, 13_000, 27_000, 110_000, 220_000])
@pytest.mark.parametrize("unit", NM_PER_UNIT)
def test_positions_are_right_or_asked_about(read, unit, width_nm):
    truth = blinks(width_nm)[["x", "y"]]
    table = truth / NM_PER_UNIT[unit]
    if unit == "angstrom" and width_nm < 10_000:  # the same numbers as a usual field in nm, but for the PSF's width
        table["sigma"] = 1300
    if unit == "nm":
        field = read(table)
    else:
        assert asked(read, table) == "unit"
        field = read(table, unit=unit, pixel_nm=108)
    np.testing.assert_allclose(field.xy, truth)
    assert ("assumed" if unit == "nm" else "as asked") in field.notes[0]


def test_failed_fits_do_not_make_a_field_in_pixels_look_wide(read):
    table = blinks()[["x", "y"]] / 108
    table.loc[5, "x"] = 40_000
    assert asked(read, table) == "unit"


def test_a_pixel_size_for_other_files_leaves_a_field_wider_than_any_camera_in_nm(read):
    np.testing.assert_allclose(read(blinks(), pixel_nm=108).xy, blinks()[["x", "y"]])


@pytest.mark.parametrize(("name", "unit"), [("x (Å)", "angstrom"), ("x_mm", "mm"), ("x [metres]", "m")])
def test_a_stated_unit_needs_no_question(read, name, unit):
    field = read(pd.DataFrame({name: [2.0], name.replace("x", "y"): [3.0]}))
    np.testing.assert_allclose(field.xy, np.array([[2, 3]]) * NM_PER_UNIT[unit])


@pytest.mark.parametrize("xy_unit", ["nm", "um", "px"])
@pytest.mark.parametrize("unit", ["nm", "um", "px"])
@pytest.mark.parametrize(("quantity", "nm"), [("sigma", 130), ("precision", 12), ("z", np.linspace(-400, 400, 900))])
def test_other_lengths_are_right_or_asked_about_whatever_the_positions_are_in(read, xy_unit, unit, quantity, nm):
    table = (blinks()[["x", "y"]] / NM_PER_UNIT[xy_unit]).add_suffix(f" [{xy_unit}]")
    table[quantity] = nm / NM_PER_UNIT[unit]
    if (quantity, unit) in {("z", "px"), ("precision", "um")} and xy_unit != unit:  # may pass for the positions' unit
        field = read(table, pixel_nm=108, **{f"{quantity}_unit": unit})
    else:
        try:
            field = read(table, pixel_nm=108)
        except MissingSettingError as question:
            assert question.setting == f"{quantity}_unit" and (unit != xy_unit or (quantity, unit) == ("z", "px"))
            field = read(table, pixel_nm=108, **{question.setting: unit})
    np.testing.assert_allclose(field.table[quantity], nm)
    assert f"No unit is stated for {quantity}" in field.notes[-1]


def test_a_width_that_looks_like_pixels_of_unknown_size_is_asked_about(read):
    table = blinks(sigma=1.25)
    assert (
        asked(read, table, unit="nm") == "sigma_unit" and asked(read, table, unit="nm", sigma_unit="px") == "pixel_nm"
    )
    assert read(table, unit="nm", sigma_unit="px", pixel_nm=100).table["sigma"][0] == 125


def test_a_column_that_is_no_length_can_be_kept_as_it_is(read):
    table = blinks(uncertainty=5000)
    assert asked(read, table) == "unit" and asked(read, table, unit="nm") == "precision_unit"
    assert list(read(table, unit="nm", precision_unit="none").table) == ["x", "y", "frame", "uncertainty"]


@pytest.mark.parametrize(("stored", "nm"), [(400 / 130, 400), (400, 400), (10, None)])
def test_picasso_s_z_is_in_pixels_or_nm(tmp_path, stored, nm):
    z = np.linspace(-stored, stored, 90)
    with h5py.File(path := tmp_path / "locs.hdf5", "w") as file:
        file["locs"] = np.rec.fromarrays([z + 500, z + 500, z], names="x,y,z")
    path.with_suffix(".yaml").write_text("Pixelsize: 130\n")
    if nm is None:
        assert asked(read_field, path) == "z_unit"
    else:
        field = read_field(path)
        assert field.table["z"].max() == pytest.approx(nm) and "for z" in field.notes[-1]


@pytest.mark.parametrize("name", ["error", "intensity", "frames", "t", "duration", "frame [s]"])
def test_a_name_that_could_mean_something_else_stays_an_extra_column(read, name):
    table = read(blinks(**{name: 91.5}).drop(columns="frame")).table
    assert [column.removesuffix(" (as in the file)") for column in table] == ["x", "y", name]
    assert "duration" not in table and (table.iloc[:, 2] == 91.5).all()


def test_pyme_s_names(read):
    field = read(blinks(sig=130, error_x=8, error_y=10, nPhotons=900, A=300).rename(columns={"frame": "t"}))
    assert field.table[["sigma", "precision", "photons"]].iloc[0].tolist() == [130, 9, 900]
    assert len(group_blinks(field)) == 300


@pytest.mark.parametrize("unit", UNITS)
def test_the_command_names_the_option_and_takes_every_unit(nanoloupe, tmp_path, unit):
    (tmp_path / "a.csv").write_text("x,y,sigma\n1,2,1e5\n3,4,1e5\n")
    words = ["info", tmp_path / "a.csv"]
    assert "--unit (nm, um, px" in nanoloupe(*words).err
    words += ["--unit", unit, "--pixel", "100"]
    assert "--sigma-unit" in nanoloupe(*words).err
    assert nanoloupe(*words, "--sigma-unit", unit).status == 0
