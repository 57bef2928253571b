import h5py
import numpy as np
import pandas as pd
import pytest

from engine.errors import InputError, MissingSettingError
from engine.smlm.preparation import PrepareSettings
from engine.workspace import datasets as datasets_module
from engine.workspace.folder import Workspace
from engine.workspace.library import Library
from engine.workspace.smlm.fields import (
    PREPARED,
    original_field,
    placing,
    prepared_field,
    prepared_needs,
    tables_with_sidecars,
)
from engine.workspace.smlm.kind import FIELDS
from engine.workspace.smlm.preparations import (
    PREPARATION,
    PreparationChoice,
    chosen_settings,
    prepare_all,
    prepare_field,
    saved_settings,
)
from engine.workspace.smlm.segmentations import SEGMENTED

LEFT = (0.0, 2500.0, 0.0, 9000.0)


@pytest.fixture
def library(tmp_path):
    return Library(Workspace(tmp_path / "workspace"), FIELDS)


def csv(rows=5, unit="nm"):
    columns = {f"x [{unit}]": 1000.0 * np.arange(rows), f"y [{unit}]": 500.0 * np.arange(rows), "photons": range(rows)}
    return pd.DataFrame(columns).to_csv(index=False).encode()


def upload(library, *files):
    return tables_with_sidecars(library, library.workspace.store_uploads(files))


def add(library, content=None, name="cells.csv", **options):
    return library.add(*upload(library, (name, content or csv())), options)


def choose_settings(field, settings):
    field.decide(PREPARATION, lambda _: PreparationChoice(settings, placing(field)))


def test_two_uploads_of_one_name_stay_apart_and_one_file_is_added_once(library):
    for paths in upload(library, *(("cells.csv", csv(rows)) for rows in (5, 6, 5))):
        library.add(paths)
    assert [(each.name, len(prepared_field(each))) for each in library.datasets()] == [("cells", 5), ("cells (2)", 6)]


def test_preparing_outdates_what_was_made_from_the_original_and_refuses_a_late_result(library):
    field = add(library)
    table, needs = prepared_field(field), prepared_needs(field)
    prepared = prepare_field(field.save(SEGMENTED, table, None, needs), PrepareSettings(crop_nm=LEFT))
    assert (prepared.is_out_of_date(SEGMENTED), len(prepared_field(prepared))) == (True, 3)
    with pytest.raises(InputError, match="cells: its preparation changed"):
        field.save(SEGMENTED, table, None, needs)


def test_another_pixel_size_keeps_the_settings_to_redo_but_not_the_crop(library):
    settings = PrepareSettings(filters={"photons": (1, None)}, crop_nm=LEFT)
    field = library.read_again(prepare_field(add(library, csv(unit="px"), pixel_nm=1), settings), {"pixel_nm": 100})
    with pytest.raises(InputError, match="prepare it again"):
        prepared_field(field)
    assert chosen_settings(field) == PrepareSettings(filters=settings.filters)
    assert prepared_field(library.redo(field)).table["x"].tolist() == [1e5, 2e5, 3e5, 4e5]


def test_a_wrong_answer_goes_with_the_field_that_is_deleted(library):
    library.delete(add(library, csv(unit="px"), pixel_nm=1).id)
    with pytest.raises(MissingSettingError):
        add(library, csv(unit="px"))


@pytest.mark.parametrize("guess", [None, 100])
def test_picassos_yaml_can_be_added_afterwards(library, tmp_path, guess):
    with h5py.File(tmp_path / "locs.hdf5", "w") as file:
        file["locs"] = np.rec.fromarrays([[0, 1], [1.0, 20.0], [5.0, 6.0]], names="frame,x,y")
    (paths,) = upload(library, ("locs.hdf5", (tmp_path / "locs.hdf5").read_bytes()))
    if guess:
        library.add(paths, {"pixel_nm": guess})
    add(library, b"Pixelsize: 130\n", "locs.yaml")
    assert [original_field(each).table["x"].tolist() for each in library.datasets()] == [[130, 2600]]
    with pytest.raises(InputError, match="together with Picasso's HDF5"):
        add(library, b"Pixelsize: 130\n", "other.yaml")


def test_a_file_that_now_holds_another_table_is_not_read_in_a_fields_place(library, tmp_path):
    (path := tmp_path / "cells.csv").write_bytes(csv())
    field = library.add([path])
    path.write_bytes(csv(6))
    with pytest.raises(InputError, match="add it as a new one"):
        library.read_again(field, {})


def test_prepare_all_uses_each_fields_unsaved_crop_and_leaves_the_saved_settings_on_show(library):
    whole, cropped, emptied = (add(library, csv(rows)) for rows in (5, 6, 7))
    choose_settings(cropped, PrepareSettings(group=False, crop_nm=LEFT))
    choose_settings(emptied, PrepareSettings(crop_nm=(-9, -1, -9, -1)))
    outcomes = prepare_all([emptied, whole, cropped], PrepareSettings(filters={"photons": (1, None)}, crop_nm=LEFT))
    assert str(outcomes[0].error).startswith("cells (3): no rows are left")
    assert [len(prepared_field(each.value)) for each in outcomes[1:]] == [4, 2]
    assert all(chosen_settings(each.value) == saved_settings(each.value) for each in outcomes[1:])


def test_a_crash_between_the_table_and_its_record_leaves_the_old_result(library, monkeypatch):
    def crash(*arguments):
        raise KeyboardInterrupt

    field = prepare_field(add(library), PrepareSettings(crop_nm=LEFT))
    monkeypatch.setattr(datasets_module, "write_record", crash)
    with pytest.raises(KeyboardInterrupt):
        prepare_field(field, PrepareSettings())
    assert len(library.find(field.id).load(PREPARED)) == 3


def test_adding_a_file_again_mends_its_damaged_copy(library):
    field = add(library)
    next(field.folder.glob("original-*")).write_bytes(b"PAR1")
    with pytest.raises(InputError):
        original_field(field)
    assert len(original_field(add(library))) == 5
