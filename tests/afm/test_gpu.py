import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from engine.afm import offload
from engine.afm.offload import costs

ATOMS, EXPOSED, PIXELS = 4348, 1148, 32 * 32  # SecYEG


def quality_map(frames):
    return costs.combined(costs.sending(frames, EXPOSED), costs.imaging(frames, EXPOSED, 36 * 36, 3, 82))


# The work, and its measured seconds on 16 cores and on an H100.
MEASURED = {
    "scan of 2,000 frames": (costs.scanning(2000, ATOMS, PIXELS), 0.007, 0.026),
    "scan of 20,000 frames": (costs.scanning(20_000, ATOMS, PIXELS), 0.083, 0.165),
    "lafm of 2,000 frames": (costs.summing(2000 * PIXELS, 3), 0.002, 0.0045),
    "lafm of 20,000 frames": (costs.summing(20_000 * PIXELS, 3), 0.009, 0.024),
    "scan on the device": (costs.scanning(20_000, ATOMS, PIXELS)._replace(moved_bytes=0), 0.052, 0.016),
    "lafm on the device": (costs.summing(20_000 * PIXELS, 3)._replace(moved_bytes=0), 0.009, 0.009),
    "quality map of 1,000 frames": (quality_map(1000), 0.71, 0.46),
    "quality map of 10,000 frames": (quality_map(10_000), 5.3, 1.8),
    "search of angles": (costs.multiplying(2000, PIXELS, 840), 1.2, 1.0),
}


@pytest.fixture
def installed(monkeypatch):
    monkeypatch.delenv("NANOLOUPE_GPU", raising=False)
    fresh = {"_installed": lambda: True, "_failures": [], "_checked": set(), "_savings_s": 0.0, "CORES": 16}
    for name, value in fresh.items():
        monkeypatch.setattr(offload, name, value)


@pytest.mark.parametrize("name", MEASURED)
def test_the_rule_takes_the_gpu_only_where_it_clearly_won(name):
    work, on_cpu, on_gpu = MEASURED[name]
    assert (costs.saving_s(work, cores=16) > 0) == (on_cpu > 1.25 * on_gpu)


def test_fewer_cores_favour_the_gpu_but_never_for_small_work():
    assert costs.saving_s(MEASURED["scan of 20,000 frames"][0], cores=2) > 0
    assert costs.saving_s(costs.scanning(10, ATOMS, PIXELS), cores=1) == 0


def test_the_gpu_starts_once_it_would_have_repaid_that(installed):
    array, small, losing = np.zeros(1), costs.Work(16, 0.1, 0), MEASURED["scan of 20,000 frames"][0]
    assert [offload.worth_trying(array, small) for _ in range(5)] == [False, False, False, True, True]
    assert not offload.worth_trying(array, losing)


def test_the_largest_measured_win_is_taken_at_once(installed):
    assert offload.worth_trying(np.zeros(1), MEASURED["quality map of 10,000 frames"][0])


def test_the_user_and_a_failure_overrule_the_rule(installed, monkeypatch):
    monkeypatch.setenv("NANOLOUPE_GPU", "0")
    assert not offload.worth_trying(np.zeros(1), costs.Work(1e6, 0, 0))
    monkeypatch.setenv("NANOLOUPE_GPU", "always")
    assert offload.worth_trying(np.zeros(1))
    with pytest.warns(RuntimeWarning, match="GPU failed"):
        assert offload.attempt(lambda: 1 / 0) is None
    assert not offload.worth_trying(np.zeros(1))


def test_a_blank_answer_does_not_earn_trust(installed):
    offload.check_once("scan", 0, np.zeros(1), lambda: np.zeros(1), np.array_equal)
    with pytest.raises(offload.GpuError):
        offload.check_once("scan", 0, np.zeros(1), lambda: np.ones(1), np.array_equal)


def check(*names, **environment):
    finished = subprocess.run(
        [sys.executable, "-m", "tests.afm.gpu_checks", *names],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "NANOLOUPE_GPU": "0", "OPENBLAS_NUM_THREADS": "1", **environment},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr


def test_the_simulated_gpu_gives_the_cpus_answers_and_its_faults_are_survived():
    kernels, jobs = ("simulated", "small_blocks", "answers"), ("with_cpu_kernels", "quality", "motion", "planner")
    check(*kernels, *jobs, "faults", NUMBA_ENABLE_CUDASIM="1")


def test_the_gpu_switch_knows_nothing_of_the_work_that_it_is_given():
    sources = [path.read_text() for path in Path(offload.__file__).parent.glob("*.py")]
    assert set(re.findall(r"engine\.afm\.(\w+)", "".join(sources))) <= {"offload"}


@pytest.mark.skipif(sys.platform != "linux", reason="the test extra installs NVIDIA's compiler on Linux only")
def test_the_kernels_compile_to_ptx():
    check("ptx")


@pytest.mark.skipif(not importlib.util.find_spec("cupy"), reason="needs the gpu extra and an NVIDIA GPU")
def test_a_real_gpu_gives_the_cpus_answers():
    check("answers", "quality", "motion", "planner")
