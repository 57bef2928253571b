"""In a folder, a command replaces only what the same command wrote for the same input."""

import shutil
import sys

import numpy as np
import pytest

from engine.afm import Stack, read_stack, write_stack
from engine.cli.commands import cluster
from engine.errors import InputError
from engine.smlm.analysis import comparisons
from engine.storing.files import writing
from engine.storing.outputs import Destination, saving
from tests.cli.test_analyse import write_table

FIELDS = [f"fields/field{number}.parquet" for number in (1, 2, 3)]
WORDS = {
    "cluster": ["cluster", "stack.tif", "--aligned"],
    "quality-map": ["quality-map", "protein.pdb", "--frames", 2, "--tip-radii", 3, "--pixels", 0.5],
    "evaluate": ["evaluate", *FIELDS, "--methods", "otsu", "--folds", 2],
    "analyse": ["analyse", FIELDS[0]],
}


@pytest.fixture(autouse=True)
def among_inputs(inputs, monkeypatch):
    monkeypatch.chdir(inputs)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("command", WORDS)
def test_a_folder_of_results_is_replaced_only_by_its_own_command_and_only_if_unchanged(nanoloupe, tmp_path, command):
    def refusal(words):
        before, finished = contents(tmp_path), nanoloupe(*words, "-o", tmp_path)
        assert finished.status == 2 and not finished.out and contents(tmp_path) == before
        return finished.err

    assert nanoloupe(*WORDS[command], "-o", tmp_path).status == 0
    for other in WORDS.keys() - {command}:
        assert "is there already" in refusal(WORDS[other])

    # As the first release left it, with no receipt: it is taken up, but nothing is deleted.
    shutil.rmtree(tmp_path / ".nanoloupe")
    (table := min(tmp_path.glob("*.csv"))).write_text("my notes")
    before, finished = contents(tmp_path), nanoloupe(*WORDS[command], "-o", tmp_path)
    assert finished.status == 0 and "replaced-1" in finished.out
    assert contents(tmp_path / ".nanoloupe/replaced-1") == before and contents(tmp_path).keys() == before.keys()

    table.write_text("my notes")
    assert f"{table.name} has been changed" in refusal(WORDS[command])


@pytest.mark.parametrize("receipt", [True, False])
def test_another_input_is_refused_before_any_work(nanoloupe, tmp_path, monkeypatch, receipt):
    write_stack(read_stack("stack.tif").take(slice(50)), other := tmp_path / "other.tif")
    assert nanoloupe(*WORDS["cluster"], "-o", tmp_path / "out").status == 0
    if not receipt:
        shutil.rmtree(tmp_path / "out/.nanoloupe")
    monkeypatch.delattr(cluster, "cluster_frames")
    finished = nanoloupe("cluster", other, "-o", tmp_path / "out")
    assert finished.status == 2 and "made from another input (stack.tif)" in finished.err


def test_an_analysis_takes_more_tables_but_not_others(nanoloupe, tmp_path):
    a, b = write_table(tmp_path / "a.parquet", 0), write_table(tmp_path / "b.parquet", 1)
    assert [nanoloupe("analyse", *tables, "-o", tmp_path / "out").status for tables in ([a], [b], [b, a])] == [0, 2, 0]


def test_each_test_of_an_analysis_is_computed_once_for_its_tables_and_findings(nanoloupe, tmp_path, monkeypatch):
    calls, compare = [], comparisons.compare_paired
    monkeypatch.setattr(comparisons, "compare_paired", lambda analysis: calls.append(1) or compare(analysis))
    finished = nanoloupe("analyse", write_table(tmp_path / "a.parquet", 0), "-o", tmp_path / "out", "--per-channel")
    assert "Over 2 cells" in finished.out and len(calls) == 1


def test_a_folder_that_is_taken_meanwhile_keeps_both_results(tmp_path):
    def save(text, meanwhile=lambda: None):
        (source := tmp_path / f"{text}.txt").write_text(text)
        with saving(Destination(tmp_path / "out", "count", [source]), ["a.csv"]) as result:
            meanwhile()
            with writing(result.stage / "a.csv") as file:
                file.write(text.encode())
        return result

    slow = save("slow", lambda: save("quick"))
    assert [contents(tmp_path / "out"), contents(slow.folder)] == [{"a.csv": b"quick"}, {"a.csv": b"slow"}]
    assert str(slow.folder) in slow.notes[0]
    with pytest.raises(InputError, match="another input"):
        save("late")


def test_segment_leaves_what_prepare_wrote(nanoloupe, tmp_path):
    assert nanoloupe("prepare", FIELDS[0], "-o", tmp_path).status == 0
    before, finished = contents(tmp_path), nanoloupe("segment", FIELDS[0], "-o", tmp_path, "--model", "otsu")
    assert finished.status == 0 and "named field1-fields, because field1.parquet is there already" in finished.out
    assert before.items() < contents(tmp_path).items()


def test_labels_that_were_painted_over_for_ilastik_stay(nanoloupe, tmp_path):
    assert nanoloupe("segment", FIELDS[0], "-o", tmp_path, "--to-ilastik").status == 0
    (labels := next(tmp_path.glob("labels/*"))).write_text("painted")
    finished = nanoloupe("segment", *FIELDS[:2], "-o", tmp_path, "--to-ilastik")
    assert finished.status == 2 and labels.name in finished.err and labels.read_text() == "painted"
    assert len(list(tmp_path.glob("images/*"))) == 2


@pytest.mark.parametrize("receipt", [True, False])
def test_the_side_files_of_one_stack_go_with_it(nanoloupe, tmp_path, receipt):
    words = "particles", "movie.asd", "-o", tmp_path / "a.tif"
    (tmp_path / "a.tif").write_text("named outright")
    (tmp_path / "a.picks.csv").write_text("mine")
    assert "a.picks.csv is there already" in nanoloupe(*words).err
    (tmp_path / "a.picks.csv").unlink()
    assert nanoloupe(*words, "--levelled").status == 0
    if not receipt:
        shutil.rmtree(tmp_path / ".nanoloupe")
    assert nanoloupe(*words).status == 0 and contents(tmp_path).keys() == {"a.tif", "a.picks.csv"}


def test_a_map_is_not_replaced_if_its_curve_cannot_be_written(nanoloupe, tmp_path, monkeypatch):
    def full(*arguments, **options):
        raise OSError(28, "No space left on device")

    (tmp_path / "map.tif").write_text("old")
    monkeypatch.setattr("engine.storing.tables._cells", full)  # once the header is written
    finished = nanoloupe(
        "lafm", "stack.tif", "--aligned", "-o", tmp_path / "map.tif", "--curve", tmp_path / "a/frc.csv"
    )
    assert "frc.csv: No space" in finished.err
    assert [path.name for path in tmp_path.iterdir()] == ["map.tif"] and (tmp_path / "map.tif").read_text() == "old"


@pytest.mark.parametrize(("command", "output"), [("cluster", "out"), ("lafm", "out.tif"), ("lafm", "out")])
def test_frames_that_are_left_out_are_mentioned(nanoloupe, tmp_path, command, output):
    heights = read_stack("stack.tif").heights
    heights[7] = np.nan
    write_stack(Stack(heights, 0.4), tmp_path / "gaps.npz")
    finished = nanoloupe(command, tmp_path / "gaps.npz", "--aligned", "-o", tmp_path / output)
    assert finished.status == 0 and "left out" in finished.out.lower()


@pytest.mark.parametrize(
    ("command", "sample"), [("cluster", "stack.tif"), ("lafm", "stack.tif"), ("particles", "movie.asd")]
)
def test_what_the_reader_mended_is_mentioned(nanoloupe, tmp_path, command, sample):
    stack = read_stack(sample)
    stack.heights[3, 5, 5] = np.nan
    write_stack(stack, path := tmp_path / "gap.npz")
    notes = read_stack(path).notes
    finished = nanoloupe(command, path, "-o", tmp_path / "out")
    assert notes and all(note in finished.out for note in notes)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a name is always Unicode")
@pytest.mark.parametrize(
    ("command", "sample", "options"),
    [
        ("prepare", "raw.csv", []),
        ("segment", "raw.csv", ["--model", "otsu"]),
        ("analyse", "raw.csv", []),
        ("cluster", "stack.tif", ["--aligned"]),
        ("lafm", "stack.tif", ["--aligned"]),
        ("particles", "movie.asd", []),
        ("quality-map", "protein.pdb", WORDS["quality-map"][2:]),
    ],
)
def test_a_latin_1_name_works(nanoloupe, tmp_path, command, sample, options):
    source = shutil.copy(sample, tmp_path / f"caf\udce9.{sample.rpartition('.')[2]}")
    finished = nanoloupe(command, source, *options, "-o", tmp_path / "r\udce9sultats")
    assert finished.status == 0, finished.err
