"""Every format against its real files, and against files written here for those that have none."""

import ast
import io
import json
import os
import re
import shutil
import sys
import zipfile
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.io import savemat

from engine.errors import InputError, MissingSettingError
from engine.smlm import Field, read_field, write_field
from engine.smlm.formats import describe_field, write_thunderstorm

REFUSED = {
    "bstore_fiducials_drift.dat": "not a localisation table or the columns must be chosen",
    "clusters_random.csv": "no columns are named as x and y",
    "picasso_egfr.yaml": "not a localisation table",
    "picasso_origami_sim.yaml": "not a localisation table",
}


@pytest.fixture
def formats(data):
    return data / "smlm" / "formats"


def stated_range(text):
    if text in ("none", "all 0"):
        return None if text == "none" else [0, 0]
    return pytest.approx([float(end) for end in re.match(r"(\S+) to (\S+)", text).groups()], abs=0.01)


def test_every_real_file_gives_the_values_in_its_sources_whatever_its_name(formats, tmp_path):
    listing = (formats / "SOURCES.md").read_text(encoding="utf-8")
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in listing.splitlines()]
    stated = {row[0].split("`")[1]: row[2:8] for row in rows if len(row) == 10 and "`" in row[0]}
    assert stated.keys() == {path.name for path in formats.iterdir()} - {"SOURCES.md"}
    for name, (count, x, y, z, channels, frames) in stated.items():
        if name in REFUSED:
            with pytest.raises(InputError, match=f"^{name}: .*{REFUSED[name]}"):
                read_field(formats / name)
            continue
        found = describe_field(formats / name)
        assert found["rows"] == int(count), name
        for key, text in {"x_nm": x, "y_nm": y, "z_nm": z, "frames": frames}.items():
            assert found.get(key) == stated_range(text), (name, key)
        assert found["channels"] == {label: int(size) for label, size in re.findall(r"`(.+?)`: (\d+)", channels)}
        if not name.startswith("picasso"):
            assert describe_field(shutil.copy(formats / name, tmp_path / "renamed.xyz")) == found


def test_unnamed_columns_can_be_chosen_and_an_empty_table_is_refused(formats):
    field = read_field(formats / "clusters_random.csv", columns={"x": 1, "y": 2})
    assert field.bounds == pytest.approx((7.62, 2029.27, -62.64, 2018.99), abs=0.01)
    assert "nanometres were assumed" in field.notes[0]
    with pytest.raises(InputError, match=r"decode_empty\.h5: the table holds no localisations"):
        read_field(formats / "decode_empty.h5")


def test_widths_precisions_and_photons_avoid_each_format_s_traps(formats):
    raw, table = pd.read_parquet(formats / "oni_codi.parquet"), read_field(formats / "oni_codi.parquet").table
    np.testing.assert_allclose(table["precision"], np.sqrt(raw[["variance_x[nm^2]", "variance_y[nm^2]"]]).mean(axis=1))
    np.testing.assert_allclose(table["sigma"], raw[["sigmaX_mean[nm]", "sigmaY_mean[nm]"]].mean(axis=1))

    raw, table = pd.read_csv(formats / "nikon_nstorm.txt", sep="\t"), read_field(formats / "nikon_nstorm.txt").table
    np.testing.assert_allclose(table[["x", "photons", "sigma"]], raw[["Xwc", "Photons", "Width"]] / [1, 1, 2])

    table = read_field(formats / "rapidstorm_psf_width.txt").table
    np.testing.assert_allclose(table["sigma"], table.filter(like="PSFWidth").mean(axis=1) / 2.355, rtol=1e-3)
    assert "photons" not in table and "p_value" not in read_field(formats / "decode.h5").table

    with h5py.File(formats / "picasso_egfr.hdf5") as file:
        raw = file["locs"][()]
    table = read_field(formats / "picasso_egfr.hdf5").table
    np.testing.assert_allclose(table["precision"], 130 * (raw["lpx"] + raw["lpy"]) / 2, rtol=1e-6)


def test_picasso_without_its_sidecar_needs_the_pixel_size(formats, tmp_path):
    alone = shutil.copy(formats / "picasso_egfr.hdf5", tmp_path)
    with pytest.raises(MissingSettingError) as refusal:
        read_field(alone)
    assert refusal.value.setting == "pixel_nm"
    assert read_field(alone, pixel_nm=130).bounds == read_field(formats / "picasso_egfr.hdf5").bounds


def test_locpix_channels_keep_their_names_in_either_order(data):
    for path in (data / "smlm" / "membrane" / "test").iterdir():
        field = read_field(path)
        labels = ast.literal_eval(pq.read_schema(path).metadata[b"channel_label"].decode())
        named = np.array(field.channel_names)[field.channels]
        assert (named == np.array(labels)[pd.read_parquet(path)["channel"].astype(int)]).all()


@pytest.mark.parametrize("version", ["5", "7.3"])
def test_smap(tmp_path, version):
    loc = {"xnm": [10.5, 20], "ynm": [30.0, 40], "xpix": [0.1, 0.2], "frame": [1.0, 2], "locprecnm": [7.0, 8]}
    path = tmp_path / "cell_sml.mat"
    if version == "5":
        savemat(path, {"saveloc": {"loc": loc}})
    else:
        with h5py.File(path, "w", userblock_size=512) as file:
            for name, values in loc.items():
                file.create_dataset(f"saveloc/loc/{name}", data=[values], compression="gzip")
        path.write_bytes(b"MATLAB 7.3 MAT-file".ljust(512) + path.read_bytes()[512:])
    table = read_field(path).table
    assert table[["x", "y", "frame", "precision"]].values.tolist() == [[10.5, 30, 1, 7], [20, 40, 2, 8]]


def test_a_matlab_file_with_an_unknown_type_of_number_is_refused(tmp_path):
    savemat(path := tmp_path / "cell_sml.mat", {"saveloc": {"loc": {"xnm": [1.5, 2], "ynm": [3.5, 4]}}})
    sixteen_bytes_of_doubles = bytes([9, 0, 0, 0, 16, 0, 0, 0])
    path.write_bytes(path.read_bytes().replace(sixteen_bytes_of_doubles, bytes([9, 127, 0, 0, 16, 0, 0, 0])))
    with pytest.raises(InputError, match=r"^cell_sml\.mat: .*damaged"):
        read_field(path)


def test_each_table_of_an_smlm_archive_is_a_channel(tmp_path):
    form = {"mode": "binary", "headers": ["x", "y"], "dtype": ["float32"] * 2, "units": ["um", "um"]}
    files = [{"name": name, "channel": name, "format": "table", "rows": "1"} for name in ("red", "green")]
    with zipfile.ZipFile(tmp_path / "two.smlm", "w") as archive:
        archive.writestr("manifest.json", json.dumps({"formats": {"table": form}, "files": files}))
        archive.writestr("red", np.array([1, 2], "<f4").tobytes())
        archive.writestr("green", np.array([3, 4], "<f4").tobytes())
    field = read_field(tmp_path / "two.smlm")
    assert field.xy.tolist() == [[1000, 2000], [3000, 4000]]
    assert [field.channel_names[index] for index in field.channels] == ["red", "green"]


@pytest.mark.parametrize("name", ["oni_codi.parquet", "decode.h5", "locan.smlm", "thunderstorm_ecoli.csv"])
def test_a_truncated_file_is_refused_by_name(formats, tmp_path, name):
    (tmp_path / name).write_bytes((formats / name).read_bytes()[:2000])
    with pytest.raises(InputError, match=f"^{name}: .*(damaged|cut short)"):
        read_field(tmp_path / name)


def test_a_small_file_that_declares_too_many_rows_is_refused_unread(tmp_path):
    with h5py.File(tmp_path / "huge.hdf5", "w") as file:
        file.create_dataset("locs", (10**10,), [("x", "f4"), ("y", "f4")], compression="gzip")
    with pytest.raises(InputError, match="rows is over the limit"):
        read_field(tmp_path / "huge.hdf5")


@pytest.fixture
def field():
    columns = {"x": [1.25, 2e4], "y": [-3.0, 4], "frame": [0, 7], "channel": np.int32([1, 0]), "photons": [5.0, 6]}
    return Field(pd.DataFrame({**columns, "gt_label": [0, 1], "remark": ["a", "b"]}), ("EREG", "EGFR"), notes=("n",))


def test_parquet_comes_back_whole_and_has_what_locpix_reads(field, tmp_path):
    write_field(replace(field, settings={"mine": {"group": True}}), tmp_path / "a.parquet")
    again = read_field(tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(again.table, field.table)
    assert (again.channel_names, again.notes, again.settings["mine"]) == (("EREG", "EGFR"), ("n",), {"group": True})

    extras = {key.decode(): text.decode() for key, text in pq.read_schema(tmp_path / "a.parquet").metadata.items()}
    assert (extras["name"], json.loads(extras["gt_label_map"])["1"]) == ("a", "membrane")
    literals = [ast.literal_eval(extras[key]) for key in ("dim", "channels", "channel_label", "bin_sizes")]
    assert literals[:3] == [2, [0, 1], ["EREG", "EGFR"]] and len(literals[3]) == 2

    write_field(replace(field, table=field.table[["x", "y"]], channel_names=()), tmp_path / "bare.parquet")
    assert "channel" in pq.read_schema(tmp_path / "bare.parquet").names
    assert list(read_field(tmp_path / "bare.parquet").table) == ["x", "y"]


@pytest.mark.parametrize("names", [("1", "2"), ("561", "647"), ("EREG", "EGFR", "unused")])
def test_locpix_finds_each_channel_by_its_label_and_each_row_in_its_histogram(field, tmp_path, names):
    xy = np.random.default_rng(0).uniform(-100, 30_000, (200, 2))
    table = pd.DataFrame({"x": xy[:, 0], "y": xy[:, 1], "channel": np.int32([1, 0] * 100), "x_pixel": 0.5})
    write_field(Field(table, names), path := tmp_path / "a.parquet")
    extras, rows = pq.read_schema(path).metadata, pd.read_parquet(path)
    channels, labels, sizes = (
        ast.literal_eval(extras[k].decode()) for k in (b"channels", b"channel_label", b"bin_sizes")
    )
    assert len(channels) == len(labels) and [labels[number] for number in channels] == list(names)
    assert [labels[number] for number in rows["channel"][:2]] == [names[1], names[0]]
    for axis, size in zip("xy", sizes, strict=True):
        edges = table[axis].min() + size * np.arange(501)
        assert rows[f"{axis}_pixel"].dtype == np.int64 and rows[f"{axis}_pixel"].max() == 499
        np.testing.assert_array_equal(rows[f"{axis}_pixel"], np.digitize(table[axis], edges) - 1)
    again = read_field(path)
    pd.testing.assert_frame_equal(again.table, table)
    assert again.channel_names == names


def test_an_earlier_file_keeps_its_channel_numbers_and_its_own_pixel_column(tmp_path):
    record = {
        "channels": {"1": "1", "2": "2"},
        "channel_added": False,
        "settings": {},
        "notes": [],
        "format_version": 1,
    }
    table = pa.table({"x": [1.0, 2], "y": [3.0, 4], "channel": [2, 1], "x_pixel": [0.1, 0.2]})
    pq.write_table(table.replace_schema_metadata({"nanoloupe": json.dumps(record)}), tmp_path / "a.parquet")
    field = read_field(tmp_path / "a.parquet")
    assert field.channel_names == ("1", "2") and field.table.values.tolist() == [[1, 3, 1, 0.1], [2, 4, 0, 0.2]]


def test_a_field_without_rows_is_written_with_its_columns(field, tmp_path):
    write_field(field.take(np.zeros(2, bool)), tmp_path / "a.parquet")
    assert describe_field(tmp_path / "a.parquet")["columns"] == list(field.table)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("write", [write_field, write_thunderstorm, None])
def test_a_name_that_is_not_utf8_is_read_and_written(field, tmp_path, write):
    path = tmp_path / os.fsdecode(b"caf\xe9") / os.fsdecode(b"5 \xb5m.table")
    path.parent.mkdir()
    if write:
        write(field, path)
    else:
        with h5py.File(path, "w") as file:
            file["locs"] = np.rec.fromarrays(field.xy.T, names="x,y")
        path.with_suffix(".yaml").write_text("Pixelsize: 1.0e+00")
    again = read_field(path)
    assert again.source == "5 \ufffdm.table" and again.xy.tolist() == field.xy.tolist()
    write_field(again, io.BytesIO())


def test_plain_parquet_keeps_other_columns_of_any_kind(tmp_path):
    columns = [[1.5, 2], [3, 4], [1, None], ["a", None], [[1], [2, 3]], [7, 8]]
    pq.write_table(pa.table(columns, ["X", "Y", "a.b", "a", "list", "a"]), tmp_path / "a.parquet")
    table = read_field(tmp_path / "a.parquet", unit="nm").table
    assert list(table) == ["x", "y", "a.b", "a", "a (column 5)", "list"]
    assert table.drop(columns="list").iloc[0].tolist() == [1.5, 3, 1, "a", 7]


def test_thunderstorm_csv_counts_frames_from_one_and_reads_back(field, tmp_path):
    write_thunderstorm(field, tmp_path / "a.csv")
    written = pd.read_csv(tmp_path / "a.csv")
    assert list(written)[:5] == ["id", "frame", "x [nm]", "y [nm]", "intensity [photon]"]
    assert written["frame"].tolist() == [1, 8]
    again = read_field(tmp_path / "a.csv")
    assert again.history.outcome["format"] == "ThunderSTORM" and again.xy.tolist() == field.xy.tolist()


def test_thunderstorm_csv_has_numbers_and_names_that_java_reads(field, tmp_path):
    odd = [np.nan, np.inf, -np.inf, 1e-7, 2.5e22]
    table = pd.DataFrame({"x": 1.0, "y": 2.0, "precision": odd, "x [px]": 3, 'a,"b"': True, "channel": np.int32(1)})
    write_thunderstorm(Field(table, ("561", "647")), tmp_path / "a.csv")
    header, *rows = (line.split(",") for line in (tmp_path / "a.csv").read_text().splitlines())
    assert len({name.strip('"').partition(" [")[0] for name in header}) == len(rows[0]) == len(table.columns) + 2
    written = [row[header.index('"uncertainty_xy [nm]"')] for row in rows]
    assert written == ["NaN", "Infinity", "-Infinity", "1E-7", "2.5E22"]
    again = read_field(tmp_path / "a.csv")
    np.testing.assert_array_equal(again.table["precision"], odd)
    assert again.channel_names == ("647",)


@pytest.mark.parametrize("depth", [{}, {"z": [-40.0, 90]}])
def test_thunderstorm_csv_has_the_columns_that_picasso_requires(field, tmp_path, depth):
    write_thunderstorm(field.with_columns(sigma=[120, 140], precision=[8, 9], bg=[3, 4], **depth), tmp_path / "a.csv")
    written = pd.read_csv(tmp_path / "a.csv")
    widths = ["sigma1 [nm]", "sigma2 [nm]"] if depth else ["sigma [nm]"]
    required = ["intensity [photon]", "offset [photon]", "uncertainty_xy [nm]", *widths]
    assert written[required].iloc[1].tolist() == [6, 4, 9] + [140] * len(widths)
