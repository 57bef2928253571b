"""An NVIDIA GPU against this machine's cores: scanning, quality maps, plans and training, with the aims for an H100."""

import importlib.util
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

from benchmarks.secyeg import secyeg
from benchmarks.timing import best_time, data_folder, duration, print_table
from engine.afm import Grid, Stack, Tip, lafm, offload, quality_map, scan, study_setting
from engine.afm.planning import moved_along_mode, pair_of, plan_experiment, shape_of
from engine.afm.structures import Preparation, load_specimen
from engine.running.parallel import CORES
from engine.smlm.formats import read_field
from engine.smlm.segmentation import TrainSettings, train

FRAMES, MAP_FRAMES = 20_000, 10_000
SETTING = Tip(), Grid((32, 32), 0.4)

Row = tuple[str, ...]


def compared(name: str, seconds: Callable[[bool], float], aim: str = "") -> Row:
    on_cpu, on_gpu = seconds(False), seconds(True)
    return name, duration(on_cpu), duration(on_gpu), f"{on_cpu / on_gpu:.2g}", aim


def afm_time(work: Callable[[], object], on_gpu: bool, repeats: int = 3) -> float:
    choice = "always" if on_gpu else "0"
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, NANOLOUPE_GPU=choice, NANOLOUPE_CACHE=cache):
        seconds = best_time(work, repeats)
    if offload._failures:
        raise offload._failures[0]
    return seconds


def scan_rows() -> Iterator[Row]:
    from engine.afm.gpu import device

    positions, radii = secyeg(FRAMES)
    sent = device.to_device(positions), device.to_device(radii)
    first = best_time(lambda: device.lafm(device.scan(*sent, *SETTING), 0.4), 1)
    yield "The first scan and LAFM, which compile", "", duration(first), "", ""
    heights = device.scan(*sent, *SETTING)
    stack = Stack(offload.on_host(heights), 0.4)
    for name, from_host, on_device, aim in (
        ("scan", lambda: scan(positions, radii, *SETTING), lambda: device.scan(*sent, *SETTING), "4 ms"),
        ("lafm", lambda: lafm(stack), lambda: device.lafm(heights, 0.4), ""),
    ):
        yield compared(f"{name}, {FRAMES:,} frames from the host", lambda gpu, work=from_host: afm_time(work, gpu))
        seconds = best_time(on_device)
        yield f"The same on the device: {FRAMES / seconds:,.0f} frames a second", "", duration(seconds), "", aim


def specimen(frames: int | None = None):
    structure = data_folder() / "afm/structures/5aww_secyeg.pdb"
    return load_specimen([structure], Preparation(support="membrane", frames=frames))


def quality_rows() -> Iterator[Row]:
    from engine.afm.gpu import device

    def seconds(frames, on_gpu: bool) -> float:
        return afm_time(lambda: quality_map(frames), on_gpu, repeats=1)

    for on_gpu in (False, True):
        seconds(specimen(2), on_gpu)  # compiles
    many = specimen(MAP_FRAMES)
    yield compared(f"Quality map, {MAP_FRAMES:,} frames", lambda gpu: seconds(replace(many), gpu), "10 times")
    yield compared("Its motion alone", lambda gpu: best_time(lambda: device.sampled(many) if gpu else many.load()))
    held = many.load()
    yield compared("The map with the motion already sampled", lambda gpu: seconds(held, gpu))
    yield compared("One setting's curves", lambda gpu: afm_time(lambda: study_setting(held, Tip(), 0.4), gpu, 1))


def planner_rows() -> Iterator[Row]:
    shape = shape_of(specimen())

    def seconds(by_nm: float, on_gpu: bool) -> float:
        pair = pair_of(shape, moved_along_mode(shape, 1, by_nm), seed=int(on_gpu))  # so neither finds the other's draws
        return afm_time(lambda: plan_experiment(pair), on_gpu, repeats=1)

    yield compared("The first plan, which compiles", lambda gpu: seconds(2, gpu))
    yield compared("A plan of 9 x 9 settings", lambda gpu: seconds(1, gpu))


def training_rows() -> Iterator[Row]:
    import torch

    from engine.smlm.segmentation.fitting import best_device

    if best_device().type == "cpu":
        yield "Training: this build of PyTorch sees no GPU", "", "", "", ""
        return
    fields = sorted(map(read_field, sorted(data_folder().glob("smlm/membrane/train/*.parquet"))), key=len)[-3:]

    def seconds(steps: int | None, on_gpu: bool) -> float:
        with ExitStack() as stack:
            if not on_gpu:
                stack.enter_context(patch.object(torch.accelerator, "current_accelerator", lambda **_: None))
            return best_time(lambda: train(fields, TrainSettings(steps=steps)), 1)

    yield compared("The first training, of 2 steps", lambda gpu: seconds(2, gpu))
    yield compared("Training on three fields", lambda gpu: seconds(None, gpu), "5 times")


def main() -> None:
    if not importlib.util.find_spec("cupy"):
        print("Skipped: this needs the gpu extra and an NVIDIA GPU.")
        return
    rows = (row for part in (scan_rows, quality_rows, planner_rows, training_rows) for row in part())
    print_table(("Work", f"{CORES} cores", "GPU", "Speed-up", "Aim"), rows)
