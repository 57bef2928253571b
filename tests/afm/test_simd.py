import os
import subprocess
import sys
from pathlib import Path

CHOSEN = "test_every_pixel or test_buried_atoms or (published_one and noisy)"


def test_the_kernels_are_right_without_the_processors_own_vector_instructions(tmp_path):
    """This takes the path that ARM and older x86 processors take."""
    folder = Path(__file__).parent
    files = folder / "test_scanning.py", folder / "test_localisation.py"
    finished = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-p",
            "no:cacheprovider",
            f"--basetemp={tmp_path}",
            "-k",
            CHOSEN,
            *files,
        ],
        env={**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""},
        capture_output=True,
        text=True,
    )
    assert "3 passed" in finished.stdout, finished.stdout + finished.stderr
