import io
import zipfile

import numpy as np
import pandas as pd
import pytest

from engine.errors import InputError
from engine.smlm import library as library_module
from engine.smlm.annotation import Brush, record_edits
from engine.smlm.annotation.export import write_labelled_set
from engine.smlm.library import Library
from engine.smlm.simulation import simulate_field
from engine.storing.files import as_bytes
from engine.workspace.folder import Workspace


@pytest.fixture
def library(tmp_path):
    return Library(Workspace(tmp_path / "workspace"))


def table(path, rows=5):
    path.parent.mkdir(exist_ok=True)
    pd.DataFrame({"x [nm]": 1000.0 * np.arange(rows), "y [nm]": 500.0 * np.arange(rows)}).to_csv(path, index=False)
    return path


def test_two_files_with_one_name_stay_apart_and_one_file_is_added_once(library, tmp_path):
    for folder, rows in (("a", 5), ("b", 6), ("c", 5)):
        library.add(table(tmp_path / folder / "cells.csv", rows))
    entries = library.fields()
    assert [(entry.name, len(entry.read())) for entry in entries] == [("cells", 5), ("cells (2)", 6)]
    record_edits(entries[1], [Brush([(1000, 500)], 100)])
    with zipfile.ZipFile(io.BytesIO(as_bytes(write_labelled_set, entries))) as archive:
        labels = [pd.read_parquet(archive.open(f"{entry.name}.parquet"))["gt_label"].tolist() for entry in entries]
        assert len(archive.namelist()) == 4
    assert labels == [[0] * 5, [0, 1, 0, 0, 0, 0]]


def test_doing_a_step_again_outdates_the_next_and_refuses_a_late_result(library, tmp_path):
    entry = library.add(table(tmp_path / "cells.csv"))
    segmented = entry.save("segmented", entry.read().with_columns(cell=np.ones(5, int)))
    prepared = segmented.save("prepared", entry.read().take(np.arange(3)))
    assert (prepared.latest(), prepared.is_outdated("segmented"), len(prepared.read())) == ("prepared", True, 3)
    with pytest.raises(InputError, match="cells: it was changed"):
        entry.save("segmented", entry.read())


def test_a_crash_between_the_table_and_its_record_leaves_the_old_result(library, tmp_path, monkeypatch):
    def crash(*arguments):
        raise KeyboardInterrupt

    entry = library.add(table(tmp_path / "cells.csv"))
    entry = entry.save("prepared", entry.read().take(np.arange(3)))
    monkeypatch.setattr(library_module, "write_record", crash)
    with pytest.raises(KeyboardInterrupt):
        entry.save("prepared", entry.read().take(np.arange(2)))
    assert len(library.find(entry.id).read()) == 3


def test_adding_a_file_again_mends_its_damaged_copy(library, tmp_path):
    entry = library.add(table(tmp_path / "cells.csv"))
    next(entry.folder.glob("original-*")).write_bytes(b"PAR1")
    with pytest.raises(InputError):
        entry.read()
    assert len(library.add(tmp_path / "cells.csv").read()) == 5


def test_a_simulated_field_repeats_and_its_truth_fits_its_rows():
    first, again = (simulate_field(3, size_nm=(20_000, 15_000), raw=True) for _ in range(2))
    pd.testing.assert_frame_equal(first.field.table, again.field.table)
    assert first.cell[first.membrane].min() >= 1
    beads = first.field.take(first.blink < 0)
    still = beads.xy - first.drift_nm[beads.table["frame"]]
    assert np.linalg.norm(still[:, None] - first.beads_nm, axis=2).min(axis=1).mean() < 5
