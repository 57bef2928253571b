"""The rules that hold for every kind of dataset, on a kind that is only a number."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import pytest

from engine.errors import InputError
from engine.history import History, Origin
from engine.storing.files import write_record
from engine.workspace.datasets import Slot
from engine.workspace.decisions import Decision
from engine.workspace.folder import Workspace
from engine.workspace.library import Kind, Library, Reading
from engine.workspace.uploads import unused_uploads


@dataclass(frozen=True)
class Number:
    value: float
    history: History


@dataclass(frozen=True)
class Offsets:
    values: tuple[int, ...] = ()


def number_slot(name, redo):
    def read(path):
        record = json.loads(path.read_bytes())
        return Number(record["value"], History.from_record(record["history"]))

    return Slot(name, name, ".json", lambda number, path: write_record(vars(number), path), read, redo)


def scale(dataset, factor):
    needs = dataset.needs()
    value = float(dataset.files[0].read_text()) * dataset.record.options.get("unit", 1) * factor
    return dataset.save(SCALED, Number(value, dataset.record.history.then("scaled")), factor, needs)


def shift(dataset):
    needs, scaled = dataset.needs(SCALED, OFFSETS), dataset.load(SCALED)
    shifted = Number(scaled.value + sum(dataset.decision(OFFSETS).values), scaled.history.then("shifted"))
    return dataset.save(SHIFTED, shifted, None, needs)


SCALED = number_slot("scaled", lambda dataset, result, progress: scale(dataset, result.settings))
SHIFTED = number_slot("shifted", lambda dataset, result, progress: shift(dataset))
OFFSETS = Decision("offsets", Offsets, handwork="offsets")
NUMBERS = Kind(
    "numbers",
    "number",
    lambda paths, options, progress: Reading(History.start(Origin.of_files(paths), options)),
    (SCALED, SHIFTED),
    (OFFSETS,),
)


@pytest.fixture
def library(tmp_path):
    return Library(Workspace(tmp_path / "workspace"), NUMBERS)


def upload(library, name, text):
    return library.add(library.workspace.store_uploads([(name, text.encode())]))


def test_a_changed_input_puts_all_that_follows_out_of_date_until_it_is_redone(library):
    dataset = shift(scale(upload(library, "a.txt", "3"), 2))
    assert dataset.load(SHIFTED).value == 6
    dataset = library.read_again(dataset, {"unit": 10})
    assert library.to_redo(dataset) == ["scaled", "shifted"]
    with pytest.raises(InputError, match="out of date"):
        dataset.load(SHIFTED)
    dataset = library.redo(dataset)
    assert dataset.load(SHIFTED).value == 60
    dataset.decide(OFFSETS, lambda offsets: Offsets((1,)))
    assert dataset.why_out_of_date(dataset.record.results["shifted"]) == "its offsets changed"
    assert library.redo(dataset).load(SHIFTED).value == 61
    assert len(list(dataset.folder.glob("shifted-*"))) == 1


def test_a_result_whose_input_changed_while_it_was_made_is_not_kept(library):
    stale = scale(upload(library, "a.txt", "3"), 2)
    needs, scaled = stale.needs(SCALED), stale.load(SCALED)
    shift(scale(stale, 5))
    with pytest.raises(InputError, match="meanwhile"):
        stale.save(SHIFTED, scaled, None, needs)
    assert stale.refreshed().load(SHIFTED).value == 15


def test_a_result_of_other_code_is_current_but_not_done(library):
    dataset = scale(upload(library, "a.txt", "3"), 2)
    assert dataset.is_done(SCALED, 2) and not dataset.is_done(SCALED, 3)
    old = Number(-1, replace(dataset.load(SCALED).history, code="older"))
    dataset = dataset.save(SCALED, old, 2, dataset.needs())
    assert dataset.load(SCALED).value == -1
    assert dataset.produce(SCALED, 2, dataset.needs(), lambda: Number(6, dataset.record.history)).value == 6
    assert dataset.produce(SCALED, 2, dataset.needs(), lambda: 1 / 0).value == 6


def test_a_users_file_that_changes_puts_its_results_out_of_date_but_touching_it_does_not(library, tmp_path):
    (path := tmp_path / "own.txt").write_text("3")
    dataset = scale(library.add([path]), 2)
    os.utime(path, (1, 1))
    assert dataset.result(SCALED)
    path.write_text("4")
    assert dataset.is_out_of_date(SCALED)
    assert library.redo(dataset).load(SCALED).value == 8
    library.delete(dataset.id)
    assert path.read_text() == "4"


def test_deleting_takes_the_upload_and_leaves_only_handwork(library):
    dataset, other = scale(upload(library, "a.txt", "3"), 2), upload(library, "a.txt", "4")
    assert [each.name for each in library.datasets()] == ["a", "a (2)"]
    dataset.decide(OFFSETS, lambda offsets: Offsets((1,)))
    library.delete(dataset.id)
    assert list(library.workspace.folder("uploads").rglob("*.txt")) == other.files
    assert unused_uploads(library.workspace) == []
    with pytest.raises(InputError, match="deleted"):
        dataset.decide(OFFSETS, lambda offsets: Offsets((2,)))
    again = upload(library, "a.txt", "3")
    assert (again.decision(OFFSETS), again.record.results) == (Offsets((1,)), {})
    library.delete(again.id, handwork=True)
    assert not again.folder.exists()


def test_a_damaged_record_is_skipped_by_name_and_mended_by_adding_again(library):
    damaged, sound = upload(library, "a.txt", "3"), upload(library, "b.txt", "4")
    (damaged.folder / "dataset.json").write_text("{")
    assert (library.datasets(), list(library.unreadable())) == ([sound], [damaged.id])
    assert upload(library, "a.txt", "3").id == damaged.id
    assert library.unreadable() == {}


def test_names_stay_distinct(library):
    one, _ = upload(library, "a.txt", "3"), upload(library, "b.txt", "4")
    with pytest.raises(InputError, match="already"):
        library.rename(one, "B")
    assert library.rename(one, " first  try ").name == library.find(one.id).name == "first try"


def test_decisions_from_several_tabs_merge(library):
    dataset = upload(library, "a.txt", "3")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: dataset.decide(OFFSETS, lambda old: Offsets((*old.values, n))), range(20)))
    assert sorted(dataset.decision(OFFSETS).values) == list(range(20))
