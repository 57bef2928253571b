"""Cellpose's own network, with its cell probability read as the probability of the label, as in the paper."""

import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from engine import limits
from engine.errors import InputError, reading
from engine.libraries import importing
from engine.running.progress import Progress, silent
from engine.smlm.field import Field
from engine.smlm.rendering import Raster
from engine.smlm.segmentation.density import density_images
from engine.smlm.segmentation.fitting import best_device
from engine.smlm.segmentation.model import Model, Prediction
from engine.smlm.segmentation.unet import refined

with importing("torch"):
    import torch
    from torch import Tensor, nn
with importing("cellpose"):
    from cellpose.resnet_torch import CPnet

# Cellpose wants cells 30 pixels across. The paper gives their diameter as 100 of its pixels, or 12.6 µm.
PIXEL_NM = 420.0
_PROBABILITY = 2


def _network(weights: Mapping[str, np.ndarray] | None) -> Any:
    network = CPnet([2, 32, 64, 128, 256], 3, sz=3)
    if weights is not None:
        # Older files lack the two diameters, which the network itself never uses.
        diameters = {name: value for name, value in network.state_dict().items() if name.startswith("diam_")}
        network.load_state_dict({**diameters, **{name: torch.tensor(array) for name, array in weights.items()}})
    return network


def read_cellpose_weights(path: Path) -> dict[str, np.ndarray]:
    """Open a file of Cellpose's, such as LC1, without running anything in it."""
    with reading(path, "Cellpose weights"):
        limits.MODEL_BYTES.check(path.stat().st_size)
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                limits.MODEL_BYTES.check(sum(member.file_size for member in archive.infolist()))
        try:
            weights = {name: value.numpy() for name, value in torch.load(path, "cpu", weights_only=True).items()}
            _network(weights)
        except Exception as error:  # PyTorch's own message suggests loading the file unsafely
            raise InputError("it does not hold plain weights for the network of Cellpose 2 or 3.") from error
        return weights


def _as_cellpose_input(log_density: Tensor) -> Tensor:
    """(batch, 2, y, x): each image scaled to its 99th percentile, as Cellpose does, and no nucleus channel."""
    flat = log_density.flatten(1)
    top = flat.kthvalue(max(int(0.99 * flat.shape[1]), 1)).values.clamp(min=0.5)
    return torch.stack([log_density / top[:, None, None], torch.zeros_like(log_density)], dim=1)


class TrainableCellpose(nn.Module):
    """Takes the crops that the U-Net takes, and gives one logit."""

    def __init__(self, weights: Mapping[str, np.ndarray] | None) -> None:
        super().__init__()
        self.network = _network(weights)

    def forward(self, x: Tensor) -> Tensor:
        image = _as_cellpose_input(x[:, 0]).contiguous(memory_format=torch.channels_last)
        return self.network(image)[0][:, _PROBABILITY, None]

    def export(self) -> dict[str, np.ndarray]:
        return {name: value.cpu().numpy().copy() for name, value in self.network.state_dict().items()}


@dataclass(frozen=True, eq=False, kw_only=True)
class Cellpose(Model):
    method = "cellpose"
    weights: Mapping[str, np.ndarray]
    pixel_nm: float = PIXEL_NM

    def predict(self, field: Field, progress: Progress = silent) -> Prediction:
        network = _network(self.weights).to(best_device())
        from cellpose.core import run_net

        raster = Raster.over(field, self.pixel_nm)
        image = _as_cellpose_input(torch.from_numpy(np.log1p(density_images(field.xy, raster)[None, ..., 0])))
        outputs = run_net(network, image.permute(0, 2, 3, 1).numpy())[0]  # in tiles that it blends
        return Prediction(*refined(raster, outputs[0, ..., _PROBABILITY]))

    def check(self) -> None:
        _network(self.weights)
