"""The U-Net's operations in PyTorch, for training."""

from collections.abc import Mapping

import numpy as np

from engine.libraries import importing
from engine.smlm.segmentation.architecture import INPUTS, Size, run_unet

with importing("torch"):
    import torch
    from torch import Tensor, nn


class TorchUnet(nn.Module):
    """Takes (batch, channel, y, x). Starts from stored `weights`, or afresh with batch normalisation."""

    def __init__(self, size: Size, weights: Mapping[str, np.ndarray] | None = None) -> None:
        super().__init__()
        self.size, self.fresh = size, weights is None
        self.convolutions, self.norms = nn.ModuleDict(), nn.ModuleDict()
        with torch.no_grad():
            self(torch.zeros(2, INPUTS, size.stride, size.stride))  # each layer is made when it is first used
        if weights is not None:
            stored = {name: torch.tensor(array) for name, array in weights.items()}
            self.convolutions.load_state_dict(
                {name: value.permute(3, 2, 0, 1) if value.ndim == 4 else value for name, value in stored.items()}
            )

    def forward(self, x: Tensor) -> Tensor:
        return run_unet(self, self.size, x)

    def export(self) -> dict[str, np.ndarray]:
        """The weights as `ArrayLayers` takes them."""
        self.eval()
        weights = {}
        for name, layer in self.convolutions.items():
            if name in self.norms:
                layer = nn.utils.fuse_conv_bn_eval(layer, self.norms[name])  # type: ignore[type-var, arg-type]
            state = layer.state_dict()
            weights[f"{name}.weight"] = state["weight"].permute(2, 3, 1, 0).cpu().numpy().copy()
            weights[f"{name}.bias"] = state["bias"].cpu().numpy().copy()
        return weights

    def convolve(self, name: str, x: Tensor, width: int) -> Tensor:
        if name not in self.convolutions:
            self.convolutions[name] = nn.Conv2d(x.shape[1], width, 3, padding=1, bias=not self.fresh)
            if self.fresh:
                self.norms[name] = nn.BatchNorm2d(width)
        x = self.convolutions[name](x)
        return torch.relu_(self.norms[name](x) if self.fresh else x)

    def mix(self, name: str, x: Tensor, width: int) -> Tensor:
        if name not in self.convolutions:
            self.convolutions[name] = nn.Conv2d(x.shape[1], width, 1)
        return self.convolutions[name](x)

    def pool(self, x: Tensor) -> Tensor:
        return nn.functional.max_pool2d(x, 2)

    # Both work with channels last, where they move whole runs of values.
    def fold(self, x: Tensor, side: int) -> Tensor:
        squares = x.permute(0, 2, 3, 1).unflatten(2, (-1, side)).unflatten(1, (-1, side))
        return squares.transpose(2, 3).flatten(3).permute(0, 3, 1, 2)

    def unfold(self, x: Tensor, side: int) -> Tensor:
        squares = x.permute(0, 2, 3, 1).unflatten(3, (side, side, -1))
        return squares.transpose(2, 3).flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)

    def join(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.cat([a, b], dim=1)
