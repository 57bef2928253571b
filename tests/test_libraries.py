"""Without the libraries that some platforms lack, the methods that need them say why, and the rest works."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from engine.afm import read_stack
from engine.afm.states.settings import ClusterSettings
from engine.afm.states.sorting import cluster_frames
from engine.errors import InputError
from engine.libraries import importing
from engine.running.jobs import Job
from engine.smlm.segmentation.model_files import write_model
from engine.smlm.segmentation.unet import Unet
from tests.tasks import hiding

ALL = ("torch", "cellpose", "tensorflow", "keras", "pystackreg")
FIELDS = [f"fields/field{number}.parquet" for number in (1, 2, 3)]


@pytest.fixture
def run_without(inputs, tmp_path):
    def run(hidden, *words):
        command = [sys.executable, "-m", "engine", *words, "-o", tmp_path / "out"]
        environment = hiding(tmp_path / "hidden", *hidden)
        return subprocess.run(command, env=environment, cwd=inputs, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("words", [["segment", FIELDS[0]], ["cluster", "stack.tif"]])
def test_default_methods_need_none_of_them(run_without, tmp_path, words):
    finished = run_without(ALL, *words)
    assert finished.returncode == 0, finished.stderr
    assert any((tmp_path / "out").iterdir())


@pytest.mark.parametrize(
    ("hidden", "words", "name"),
    [
        (ALL, ["train", FIELDS[0]], "PyTorch"),
        (ALL, ["evaluate", *FIELDS, "--methods", "otsu", "unet-fresh"], "PyTorch"),
        (ALL, ["cluster", "stack.tif", "--method", "dsc"], "TensorFlow"),
        (["cellpose"], ["segment", FIELDS[0], "--model", "cellpose-pretrained"], "Cellpose 3"),
    ],
)
def test_command_names_the_missing_library_in_one_line(run_without, tmp_path, hidden, words, name):
    finished = run_without(hidden, *words)
    assert finished.returncode == 2
    assert "Traceback" not in finished.stderr
    assert f"needs {name}" in finished.stderr.splitlines()[-1]
    assert not (tmp_path / "out").is_file() and not list(tmp_path.glob("out/[!.]*"))


def test_cellpose_model_from_another_computer_is_not_called_damaged(run_without, tmp_path):
    class Foreign(Unet):
        method = "cellpose"

    write_model(Foreign(weights={"any": np.zeros(1)}), tmp_path / "theirs.safetensors")
    finished = run_without(ALL, "segment", FIELDS[0], "--model", tmp_path / "theirs.safetensors")
    assert "needs PyTorch" in finished.stderr
    assert "damaged" not in finished.stderr


def test_job_names_the_missing_library(inputs, tmp_path, monkeypatch):
    hiding(tmp_path / "hidden", *ALL)
    monkeypatch.syspath_prepend(tmp_path / "hidden")
    (job := Job()).run(partial(cluster_frames, read_stack(inputs / "stack.tif"), ClusterSettings(method="irec")))
    assert job.state == "failed"
    assert "needs TensorFlow" in job.error


def test_local_registration_is_refused_before_any_training(inputs, monkeypatch):
    monkeypatch.setitem(sys.modules, "pystackreg", None)
    with pytest.raises(InputError, match=r"Local registration needs pystackreg.*Linux on ARM"):
        cluster_frames(read_stack(inputs / "stack.tif"), ClusterSettings(method="rec", registration="local"))


def test_library_that_does_not_load_is_not_called_missing():
    with pytest.raises(InputError, match=r"does not load on this computer \(c10.dll failed\)"), importing("torch"):
        raise OSError("c10.dll failed.\nA page of advice.")
