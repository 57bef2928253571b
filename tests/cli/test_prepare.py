import shutil

import numpy as np
import pandas as pd
import pytest

from benchmarks.bench_prepare import drift_error
from engine.smlm import read_field
from engine.smlm.simulation import simulate_field


def test_a_raw_table_is_corrected_by_the_curve_that_is_written(nanoloupe, tmp_path):
    raw = simulate_field(2, size_nm=(12_000, 9000), raw=True)
    table = raw.field.table.assign(z=np.arange(len(raw.field)) % 7.0)
    table.to_csv(tmp_path / "raw.csv", index=False)
    finished = nanoloupe("prepare", tmp_path / "raw.csv", "-o", tmp_path / "out", "--no-group", "--thunderstorm")
    assert finished.status == 0
    assert all(told in finished.out for told in ("nanometres were assumed", "projection", f"{len(table):,} -> "))

    drift, field = pd.read_csv(tmp_path / "out/raw.drift.csv"), read_field(tmp_path / "out/raw.parquet")
    assert drift_error(drift, raw.drift_nm) < 2
    np.testing.assert_allclose(field.xy + drift.set_index("frame").loc[table["frame"]], raw.field.xy, atol=1e-3)
    assert field.table["z"].equals(table["z"]) and field.history.settings["group"] is False
    np.testing.assert_allclose(read_field(tmp_path / "out/raw.thunderstorm.csv").xy, field.xy)


@pytest.mark.parametrize(
    ("content", "option", "value"),
    [
        ("x [px],y [px]\n1,2\n", "--pixel", "100"),
        ("a [nm],b [nm]\n100,200\n", "--columns", "x=1,y=2"),
        ("x,y\n0.1,0.2\n", "--unit", "um"),
    ],
)
def test_the_option_that_is_needed_is_named(nanoloupe, tmp_path, content, option, value):
    (tmp_path / "a.csv").write_text(content)
    words = ("prepare", tmp_path / "a.csv", "-o", tmp_path / "out")
    finished = nanoloupe(*words)
    assert finished.status == 2 and finished.err.count("\n") == 1 and "a.csv" in finished.err and option in finished.err
    assert nanoloupe(*words, option, value).status == 0
    assert read_field(tmp_path / "out/a.parquet").xy.tolist() == [[100, 200]]


def test_every_real_table_is_prepared_and_the_rest_are_listed(nanoloupe, data, tmp_path):
    files = [path for path in (data / "smlm/formats").iterdir() if path.suffix != ".md"]
    finished = nanoloupe("prepare", *files, "-o", tmp_path, "--remove-beads", "--align-channels")
    refused = {path.name for path in files if path.name in finished.err}
    assert finished.status == 2 and refused == {"bstore_fiducials_drift.dat", "clusters_random.csv", "decode_empty.h5"}
    assert len(list(tmp_path.glob("*.parquet"))) == len(files) - len(refused) - 2  # Picasso's two sidecars


def test_an_input_is_never_overwritten(nanoloupe, tmp_path):
    pd.DataFrame({"x": [1.0], "y": [2.0]}).to_parquet(path := tmp_path / "a.parquet")
    copy = shutil.copy(path, tmp_path / "copy")
    finished = nanoloupe("prepare", path, "-o", tmp_path)
    assert finished.status == 2 and "overwrite" in finished.err and path.read_bytes() == copy.read_bytes()
