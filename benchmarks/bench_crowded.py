"""`nanoloupe analyse` on a million rows in 5 x 5 µm, in two channels: its processor time, with its imports.

python -m benchmarks.bench_crowded
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from engine import cli

SIDE_NM, BLINKS = 5000, 5


def crowded_table():
    """Half of the molecules lie in 400 clusters."""
    rng = np.random.default_rng(0)
    clustered = rng.normal(rng.uniform(0, SIDE_NM, (400, 2)).repeat(250, axis=0), 30)
    molecules = np.vstack([clustered, rng.uniform(0, SIDE_NM, clustered.shape)])
    x, y = rng.normal(molecules.repeat(BLINKS, axis=0), 12).T
    frames = rng.integers(0, 50_000, len(molecules)).repeat(BLINKS) + rng.integers(0, 20, len(x))
    return pd.DataFrame({"x": x, "y": y, "frame": frames, "channel": rng.integers(0, 2, len(molecules)).repeat(BLINKS)})


def main():
    with tempfile.TemporaryDirectory() as folder:
        crowded_table().to_parquet(table := Path(folder, "crowded.parquet"))
        started = time.process_time()
        cli.main(["analyse", str(table), "-o", str(Path(folder, "out"))])
    print(f"{time.process_time() - started:.1f} s of processor time")


if __name__ == "__main__":
    main()
