import errno
import hashlib
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest

from engine.errors import InputError, describe
from engine.running.batch import run_batch, run_each
from tests.tasks import repeat_text


@pytest.fixture
def make(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    return write


def repeat_to_each(source, *outputs, times):
    return [repeat_text(source, output, times=times) for output in outputs][0]  # noqa: RUF015


def run(sources, folder, times=2, suffixes=(".out",), command="repeat"):
    return run_batch(partial(repeat_to_each, times=times), sources, folder, suffixes, command=command)


def texts(folder):
    assert not list(folder.rglob("*.partial"))
    return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}


def test_each_item_gets_its_value_or_its_error_and_progress_counts_them():
    def halve(number):
        if number % 2:
            raise InputError(f"{number} is odd.")
        return number // 2

    told = []
    outcomes = list(run_each(halve, [4, 3, 8], unit="numbers", progress=lambda *report: told.append(report)))
    assert [(each.item, each.value) for each in outcomes] == [(4, 2), (3, None), (8, 4)]
    with pytest.raises(InputError, match="3 is odd"):
        outcomes[1].result()
    assert told[-1] == (1.0, "3 of 3 numbers")


def test_bad_files_are_named_and_the_rest_are_done(make, tmp_path):
    sources = [make("a.txt", "a"), make("b.txt", "bad"), tmp_path / "gone.txt", make("c.txt", "c")]
    first, bad, gone, last = run(sources, tmp_path / "out")
    assert (first.outputs[0].read_text(), last.outputs[0].read_text()) == ("aa", "cc")
    assert str(bad.error) == "b.txt: this is not a table."
    assert str(gone.error) == "gone.txt: there is no such file."


def test_second_run_redoes_only_what_is_missing_or_changed(make, tmp_path):
    sources, out = [make(f"{name}.txt", name) for name in "abcd"], tmp_path / "out"
    run(sources, out)
    sources[0].write_text("new")
    (out / "b.out").unlink()
    outcomes = run(sources, out)
    assert [outcome.reused for outcome in outcomes] == [False, False, True, True]
    assert [outcome.outputs[0].read_text() for outcome in outcomes] == ["newnew", "bb", "cc", "dd"]
    assert outcomes[3].summary == {"bytes": 2}
    assert not any(outcome.reused for outcome in run(sources, out, times=3))


@pytest.mark.parametrize("together", [True, False])
def test_inputs_with_one_name_keep_their_own_outputs(make, tmp_path, together):
    sources, out = [make("monday/field.txt", "m"), make("friday/field.txt", "f")], tmp_path / "out"
    for group in [sources] if together else [sources[:1], sources[1:]]:
        run(group, out)
    assert {path.name: path.read_text() for path in out.glob("*.out")} == {"field.out": "mm", "field-friday.out": "ff"}
    assert all(outcome.reused for outcome in run(sources[::-1], out))


def test_an_input_is_never_overwritten(make, tmp_path):
    source = make("field.out", "precious")
    with pytest.raises(InputError, match="would overwrite this input"):
        run([source], tmp_path)
    assert source.read_text() == "precious"


def test_changed_sidecar_counts_as_a_changed_input(make, tmp_path):
    sources = [make("locs.hdf5", "a")]
    for pixel, reused in ((130, False), (130, True), (108, False)):
        make("locs.yaml", f"Pixelsize: {pixel}")
        assert run(sources, tmp_path / "out")[0].reused == reused


@pytest.mark.parametrize("owner", ["user", "edited", "other command"])
def test_what_is_not_ours_stays_and_the_result_keeps_its_other_name(make, tmp_path, owner):
    sources, out = [make("a/c.txt", "c")], tmp_path / "out"
    if owner != "user":
        run(sources, out, times=4, command="repeat" if owner == "edited" else "other")
    if owner != "other command":
        make("out/c.out", "mine")
    before = texts(out)
    (outcome,) = run(sources, out)
    assert texts(out) == {**before, "c-a.out": "cc"} and "c.out" in outcome.notes[0]
    (out / "c.out").unlink()
    run(sources, out, times=3)
    assert texts(out) == {"c-a.out": "ccc"}


def test_a_moved_input_is_the_same_input(make, tmp_path):
    run([source := make("a/c.txt", "c")], tmp_path / "out")
    run([source.rename(tmp_path / "c.txt")], tmp_path / "out", times=3)
    assert texts(tmp_path / "out") == {"c.out": "ccc"}


def test_a_rerun_removes_the_last_runs_side_files(make, tmp_path):
    sources = [make("c.txt", "c")]
    run(sources, tmp_path / "out", suffixes=[".out", ".side"])
    run(sources, tmp_path / "out")
    assert texts(tmp_path / "out") == {"c.out": "cc"}


def test_a_scans_number_stays_in_its_name(make, tmp_path):
    run([make(name, name) for name in ("mica.001", "mica.002", "locs.csv.gz")], tmp_path / "out")
    assert texts(tmp_path / "out").keys() == {"mica.001.out", "mica.002.out", "locs.out"}


def test_two_runs_that_chose_one_name_both_keep_their_results(make, tmp_path):
    both_have_chosen = threading.Barrier(2, timeout=60)

    def task(source, output):
        both_have_chosen.wait()
        return repeat_text(source, output, times=2)

    def run_one(source):
        return run_batch(task, [source], tmp_path / "out", [".out"], command="repeat")[0]

    with ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(run_one, [make("day1/locs.txt", "1"), make("day2/locs.txt", "2")]))
    assert [outcome.outputs[0].read_text() for outcome in outcomes] == ["11", "22"]
    assert sorted(len(outcome.notes) for outcome in outcomes) == [0, 1]


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_result_is_whole_or_the_old_one_whichever_rename_fails(make, tmp_path, monkeypatch, fault):
    sources, out, rename = [make("c.txt", "c")], tmp_path / "out", Path.replace
    run(sources, out, suffixes=[".a", ".b", ".c"])

    def failing(path, target):
        if next(steps) == 0:
            raise fault
        return rename(path, target)

    monkeypatch.setattr(Path, "replace", failing)
    for spared in range(100):
        steps = iter(range(spared, -1000, -1))
        try:
            if (error := run(sources, out, times=3, suffixes=[".a", ".b"])[0].error) is None:
                break
            assert "No space" in describe(error)
        except KeyboardInterrupt:
            pass
        assert texts(out) == {"c.a": "cc", "c.b": "cc", "c.c": "cc"}
    assert spared > 6 and texts(out) == {"c.a": "ccc", "c.b": "ccc"}


@pytest.mark.parametrize(
    ("command", "left"), [("prepare", {"c.parquet"}), ("segment", {"c.parquet", "c.drift.csv", "c-a.parquet"})]
)
def test_a_receipt_of_the_first_release_belongs_to_the_command_that_wrote_it(make, tmp_path, command, left):
    def digest(content):
        return hashlib.sha256(content).hexdigest()

    source, outputs = make("a/c.txt", "c"), [make(f"out/c{suffix}", "old") for suffix in (".parquet", ".drift.csv")]
    receipt = {"source": digest(os.fsencode(source.resolve())), "content": digest(b"c"), "task": "0" * 32}
    receipt |= {"outputs": {path.name: digest(b"old") for path in outputs}, "summary": {}}
    make("out/.nanoloupe/c.json", json.dumps({**receipt, "format_version": 1, "nanoloupe_version": "0.1.0"}))
    run([source], tmp_path / "out", suffixes=[".parquet"], command=command)
    assert texts(tmp_path / "out").keys() == left
    assert outputs[0].read_text() == ("cc" if command == "prepare" else "old")
