from functools import partial

import pytest

from engine.errors import InputError
from engine.running.batch import run_batch
from tests.tasks import repeat_text


@pytest.fixture
def make(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    return write


def run(sources, folder, times=2):
    return run_batch(partial(repeat_text, times=times), sources, folder, [".out"])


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
    (out / "c.out").write_text("damaged")
    outcomes = run(sources, out)
    assert [outcome.reused for outcome in outcomes] == [False, False, False, True]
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
