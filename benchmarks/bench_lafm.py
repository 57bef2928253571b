"""`lafm` and masked SSIM against the image libraries."""

import numpy as np
from skimage.metrics import structural_similarity

from benchmarks import baselines
from benchmarks.secyeg import secyeg
from benchmarks.timing import best_time, duration, print_table
from engine.afm import Grid, Stack, Tip, lafm, masked_ssim, scan


def compare(name: str, stack: Stack) -> tuple[str, ...]:
    sigma = 0.3 * 3 / stack.pixel_nm
    correlation = np.corrcoef(lafm(stack).heights.ravel(), baselines.lafm(stack.heights, 3, sigma).ravel())[0, 1]
    theirs = best_time(lambda: baselines.lafm(stack.heights, 3, sigma), 2)
    ours = best_time(lambda: lafm(stack), 9)
    size = "{:,} x {} x {}".format(*stack.heights.shape)
    return name, size, duration(theirs), duration(ours), f"{theirs / ours:,.0f}x", f"{correlation:.5f}"


def main() -> None:
    positions, radii = secyeg(2000)
    usual = scan(positions, radii, Tip(), Grid((32, 32), 0.4))
    noise = np.random.default_rng(0).normal(0, 0.2, usual.heights.shape)
    stacks = [
        ("SecYEG", usual),
        ("with 0.2 nm of noise", Stack(usual.heights + noise, 0.4)),
        ("few frames", usual.take(slice(50))),
        ("many frames", Stack(np.tile(usual.heights, (10, 1, 1)), 0.4)),
        ("fine pixels", scan(positions[:500], radii, Tip(), Grid((100, 140), 0.1))),
    ]
    header = "Stack", "Frames x pixels", "Baseline", "Nanoloupe", "Ratio", "Correlation"
    print_table(header, (compare(*case) for case in stacks))

    a, b = (lafm(stack).heights[0].astype(float) for _, stack in stacks[:2])
    top = max(a.max(), b.max())
    theirs = best_time(
        lambda: structural_similarity(a, b, data_range=top, full=True)[1][np.maximum(a, b) > 0.05 * top].mean(), 50
    )
    ours = best_time(lambda: masked_ssim(a, b), 50)
    row = "96 x 96", duration(theirs), duration(ours), f"{theirs / ours:.1f}x"
    print_table(("Masked SSIM", "scikit-image", "Nanoloupe", "Ratio"), [row])
