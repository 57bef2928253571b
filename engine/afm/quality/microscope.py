"""Imaging one set of frames with many tips and pixel sizes, always onto pixels of one size."""

import math
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np

from engine.afm import offload
from engine.afm.offload import costs
from engine.afm.scanning import Grid, Tip, scan
from engine.afm.sharpening.paper import sum_enlarged
from engine.afm.sharpening.peaks import Peaks
from engine.afm.sharpening.rendering import lafm_from_peaks
from engine.afm.sharpening.settings import EXPAND, SIGMA_NM
from engine.afm.similarity import MASK_SHARE, WINDOW, masked_ssim
from engine.afm.stack import Stack
from engine.afm.structures import Ensemble, Specimen
from engine.afm.structures.ensemble import Envelope
from engine.storing.cache import cached
from engine.storing.fingerprint import fingerprint

BENCHMARK_TIP_NM = 0.2
BENCHMARK_PIXEL_NM = 0.2
# SSIM's window is counted in pixels, so scores depend on this. It is that of the paper's usual map.
MAP_PIXEL_NM = 0.4 / 3
SCORING: dict[str, Any] = {  # for the history
    "expand": EXPAND,
    "sigma_nm": SIGMA_NM,
    "map_pixel_nm": MAP_PIXEL_NM,
    "benchmark_tip_nm": BENCHMARK_TIP_NM,
    "benchmark_pixel_nm": BENCHMARK_PIXEL_NM,
    "window": WINDOW,
    "mask_share": MASK_SHARE,
}

_CPU_RUN_PIXELS, _GPU_RUN_PIXELS = 2**21, 2**26  # scanned at once, so that memory does not grow with the frames
_TYPICAL_SETTING_NM = 2.0, 0.4  # its pixels are as many as the usual survey's on average
_FRAMES_JUDGED = 8
_latest: dict[str, "VirtualMicroscope"] = {}


class Images(NamedTuple):
    mean: Stack
    lafm: Stack

    def widened(self, side: int) -> "Images":
        """The same with bare support added all round, up to a side of so many pixels."""
        margin = max(0, side - self.mean.heights.shape[1]) // 2
        return Images(*(Stack(np.pad(image.heights[0], margin), image.pixel_nm) for image in self))


class _Processor(NamedTuple):
    """The frames where the CPU or the GPU holds them, and its own form of each step."""

    positions: Any
    ensemble: Ensemble
    scan: Callable[[Any, Tip, Grid], Any]
    sum_enlarged: Callable[[Any], Any]
    run_pixels: int


class VirtualMicroscope:
    """Frames to image, from any thread. `key` names them in the cache.

    A specimen is read once, when an image is first needed, and with a GPU its motion is sampled there, or its
    positions sent there. `settings` is about how many it will be imaged with, which decides whether that pays.
    """

    def __init__(self, frames: Specimen | Ensemble, half_angle_deg: float, settings: int = 1) -> None:
        self.frames, self.half_angle_deg, self.settings = frames, half_angle_deg, settings
        content = (frames.positions, frames.radii) if isinstance(frames, Ensemble) else frames.key
        self.key = fingerprint(content, float(half_angle_deg))
        self._lock = threading.RLock()  # the GPU takes one setting at a time

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self.key, self.frames, self.half_angle_deg, self.settings)

    @property
    def ensemble(self) -> Ensemble:
        return self.frames if isinstance(self.frames, Ensemble) else self.frames.held()

    @cached_property
    def benchmark(self) -> Images:
        return cached(lambda: self.images(BENCHMARK_TIP_NM, BENCHMARK_PIXEL_NM), "quality benchmark", self.key)

    def setting(self, tip_nm: float, pixel_nm: float) -> tuple[Tip, Grid]:
        tip = Tip(tip_nm, self.half_angle_deg)
        return tip, (self._on_gpu() or self._cpu).ensemble.grid(tip, pixel_nm)

    def images(self, tip_nm: float, pixel_nm: float) -> Images:
        """The mean image and LAFM map of all frames."""
        tip, grid = self.setting(tip_nm, pixel_nm)
        return images_from_sums(self.sums(tip, grid)[0], len(self.frames), pixel_nm)

    def sums(
        self, tip: Tip, grid: Grid, chosen: np.ndarray | None = None, noises_nm: tuple[float, ...] = (), seed: int = 0
    ) -> np.ndarray:
        """What `sum_enlarged` makes of the chosen frames as they are, and then with each noise.

        The noise is drawn on the host, so that a seed gives the same scores with a GPU and without.
        """

        def summed(processor: _Processor) -> np.ndarray:
            random, size = np.random.default_rng(seed), max(1, processor.run_pixels // math.prod(grid.shape))
            totals: list[Any] = [0] * (1 + len(noises_nm))
            for start in range(0, len(self.frames if chosen is None else chosen), size):
                run = slice(start, start + size)
                heights = processor.scan(processor.positions[run if chosen is None else chosen[run]], tip, grid)
                totals[0] += processor.sum_enlarged(heights)
                if noises_nm:
                    noise = offload.namespace(heights).asarray(random.standard_normal(heights.shape, np.float32))
                    for index, noise_nm in enumerate(noises_nm, 1):
                        totals[index] += processor.sum_enlarged(heights + noise_nm * noise)
            return np.array([offload.on_host(total) for total in totals])

        with self._lock:
            sums = offload.attempt(lambda: summed(gpu)) if (gpu := self._on_gpu()) else None
        return summed(self._cpu) if sums is None else sums

    @property
    def _cpu(self) -> _Processor:
        def heights(positions: np.ndarray, tip: Tip, grid: Grid) -> np.ndarray:
            return scan(positions, self.ensemble.radii, tip, grid).heights

        return _Processor(self.ensemble.positions, self.ensemble, heights, sum_enlarged, _CPU_RUN_PIXELS)

    def _on_gpu(self) -> _Processor | None:
        with self._lock:
            return self._gpu if offload.available() else None

    @cached_property
    def _gpu(self) -> _Processor | None:
        return offload.attempt(self._sent) if offload.worth_trying(None, self._work()) else None

    def _work(self) -> costs.Work:
        """Motion that is still to be sampled is judged by its first frames."""
        frames, (tip_nm, pixel_nm) = self.frames, _TYPICAL_SETTING_NM
        motion = frames.motion if isinstance(frames, Specimen) else None
        if isinstance(frames, Specimen) and motion:
            envelope, radii = Envelope.of(frames.positions(0, _FRAMES_JUDGED)), frames.radii
        else:
            envelope, radii = self.ensemble.envelope, self.ensemble.radii
        atoms, grid = int((envelope.height_nm > 0).sum()), envelope.grid(radii, Tip(tip_nm), pixel_nm)
        work = costs.imaging(len(frames), atoms, math.prod(grid.shape), EXPAND, self.settings)
        if motion:
            return costs.combined(costs.sampling(len(frames), len(radii), sum(motion.modes.shape)), work)
        return costs.combined(costs.sending(len(frames), atoms), work)

    def _sent(self) -> _Processor:
        from engine.afm.gpu import device
        from engine.afm.scanning.cuda import scan_sent, send_atoms

        shaken = isinstance(self.frames, Specimen) and self.frames.motion and device.sampled(self.frames)
        ensemble = shaken or self.ensemble
        atoms, radii = send_atoms(ensemble.positions, ensemble.radii)

        def heights(positions: Any, tip: Tip, grid: Grid) -> Any:
            return scan_sent(positions, radii, tip, grid)

        return _Processor(atoms, ensemble, heights, device.sum_enlarged, _GPU_RUN_PIXELS)


def _received(key: str, frames: Specimen | Ensemble, half_angle_deg: float, settings: int) -> VirtualMicroscope:
    """A cluster's worker keeps the latest microscope, so that it reads the frames once and not for each task."""
    microscope = _latest.get(key) or VirtualMicroscope(frames, half_angle_deg, settings)
    _latest.clear()
    _latest[key] = microscope
    return microscope


def on_one_grid(*images: Images) -> list[Images]:
    side = max(each.mean.heights.shape[1] for each in images)
    return [each.widened(side) for each in images]


def score(images: Images, reference: Images) -> float:
    """Masked SSIM of two LAFM maps."""
    first, second = on_one_grid(images, reference)
    return masked_ssim(first.lafm, second.lafm)


def images_from_sums(sums: np.ndarray, frames: int, pixel_nm: float) -> Images:
    """Draw what `sum_enlarged` made of square frames on pixels of `MAP_PIXEL_NM`. Peaks keep their positions."""
    fine = Grid((sums.shape[1], sums.shape[2]), pixel_nm / EXPAND)
    side = 2 * math.ceil(fine.shape[0] * fine.pixel_nm / MAP_PIXEL_NM / 2 - 1e-9)
    canvas = Grid((side, side), MAP_PIXEL_NM)
    step, start = MAP_PIXEL_NM / fine.pixel_nm, (canvas.x_nm[0] - fine.x_nm[0]) / fine.pixel_nm
    to_fine = np.array([[step, 0, start], [0, step, start]])
    total = cv2.warpAffine(
        sums[0], to_fine, canvas.shape, flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REPLICATE
    )
    mean = Stack(total.clip(0) / frames, MAP_PIXEL_NM)
    row, col = np.nonzero(sums[1])
    peaks = Peaks(np.zeros_like(row), np.column_stack([fine.x_nm[col], fine.y_nm[row]]), sums[1][row, col])
    return Images(mean, lafm_from_peaks(peaks, mean))
