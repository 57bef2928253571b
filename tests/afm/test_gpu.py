import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from engine.afm import offload


def check(*names, **environment):
    finished = subprocess.run(
        [sys.executable, "-m", "tests.afm.gpu_checks", *names],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "NANOLOUPE_GPU": "1", **environment},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr


def test_the_simulated_gpu_gives_the_cpus_answers_and_its_faults_are_survived():
    check("answers", "quality", "faults", NUMBA_ENABLE_CUDASIM="1")


def test_the_gpu_switch_knows_nothing_of_the_work_that_it_is_given():
    sources = [path.read_text() for path in Path(offload.__file__).parent.glob("*.py")]
    assert set(re.findall(r"engine\.afm\.(\w+)", "".join(sources))) <= {"offload"}


@pytest.mark.skipif(sys.platform != "linux", reason="the test extra installs NVIDIA's compiler on Linux only")
def test_the_kernels_compile_to_ptx():
    check("ptx")


@pytest.mark.skipif(not importlib.util.find_spec("cupy"), reason="needs the gpu extra and an NVIDIA GPU")
def test_a_real_gpu_gives_the_cpus_answers():
    check("answers", "quality")
