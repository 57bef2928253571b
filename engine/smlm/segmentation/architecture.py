"""The U-Net, written once against a handful of operations.

PyTorch supplies them for training. Prediction uses those on arrays here, since importing PyTorch takes longer
than segmenting a field.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from engine.smlm.segmentation.convolution import convolve_relu

INPUTS = 3  # two densities, and where the field is
OUTPUTS = 3  # logits of the label, of being in a cell, and of the depth in it


@dataclass(frozen=True)
class Size:
    """Channels at each level. `fold` packs squares of pixels into channels first; `light` adds the skip connections
    where the standard network joins and convolves them."""

    widths: tuple[int, ...]
    fold: int = 1
    light: bool = False

    @property
    def stride(self) -> int:
        """Image sides must be multiples of this."""
        return self.fold << (len(self.widths) - 1)

    @property
    def reach(self) -> int:
        """A distance in pixels beyond which the input cannot change an output."""
        return 7 * self.stride


SIZES = {
    "compact": Size((32, 32, 48, 64), fold=2, light=True),
    "paper": Size((64, 128, 256, 512, 1024)),
}


class Layers(Protocol):
    def convolve(self, name: str, x: Any, width: int) -> Any:
        """3 x 3 convolution, normalisation and ReLU."""

    def mix(self, name: str, x: Any, width: int) -> Any:
        """1 x 1 convolution."""

    def pool(self, x: Any) -> Any: ...

    def fold(self, x: Any, side: int) -> Any: ...

    def unfold(self, x: Any, side: int) -> Any: ...

    def join(self, a: Any, b: Any) -> Any: ...


def run_unet(layers: Layers, size: Size, x: Any) -> Any:
    x = layers.fold(x, size.fold)
    skips = []
    for level, width in enumerate(size.widths):
        x = layers.convolve(f"down{level}a", layers.pool(x) if level else x, width)
        x = layers.convolve(f"down{level}b", x, width)
        skips.append(x)
    for level, width in reversed(list(enumerate(size.widths[:-1]))):
        x = layers.unfold(layers.mix(f"rise{level}", x, 4 * width), 2)  # a 2 x 2 transposed convolution
        x = x + skips[level] if size.light else layers.convolve(f"up{level}a", layers.join(skips[level], x), width)
        x = layers.convolve(f"up{level}b", x, width)
    return layers.unfold(layers.mix("out", x, OUTPUTS * size.fold**2), size.fold)


@dataclass(frozen=True)
class ArrayLayers:
    """The operations on one (y, x, channel) image. Weights are (y, x, in, out), with the normalisation folded in."""

    weights: Mapping[str, np.ndarray]

    def convolve(self, name: str, x: np.ndarray, width: int) -> np.ndarray:
        weights = self.weights[f"{name}.weight"].reshape(3, 3, x.shape[2], width)
        return convolve_relu(x, weights, self.weights[f"{name}.bias"])

    def mix(self, name: str, x: np.ndarray, width: int) -> np.ndarray:
        mixed = x.reshape(-1, x.shape[2]) @ self.weights[f"{name}.weight"].reshape(x.shape[2], width)
        mixed += self.weights[f"{name}.bias"]
        return mixed.reshape(*x.shape[:2], width)

    def pool(self, x: np.ndarray) -> np.ndarray:
        rows = np.maximum(x[::2], x[1::2])
        return np.maximum(rows[:, ::2], rows[:, 1::2])

    def fold(self, x: np.ndarray, side: int) -> np.ndarray:
        rows, columns = x.shape[0] // side, x.shape[1] // side
        return x.reshape(rows, side, columns, side, -1).swapaxes(1, 2).reshape(rows, columns, -1)

    def unfold(self, x: np.ndarray, side: int) -> np.ndarray:
        rows, columns = x.shape[:2]
        return x.reshape(rows, columns, side, side, -1).swapaxes(1, 2).reshape(rows * side, columns * side, -1)

    def join(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.concatenate([a, b], axis=2)
