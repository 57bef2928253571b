"""The steps that the paper's methods are made of, over one set of frames and one autoencoder."""

from dataclasses import dataclass

import numpy as np

from engine.afm.registration import Poses
from engine.afm.registration.local import register_locally
from engine.afm.registration.matching import match
from engine.afm.stack import Stack
from engine.afm.states.frames import UsableFrames
from engine.afm.states.maps import maps_of
from engine.afm.states.paper.autoencoder import BATCH, Autoencoder
from engine.afm.states.paper.spectral import spectral_labels
from engine.afm.states.settings import NETWORKS, ClusterSettings
from engine.running.progress import Progress

WARM_STEPS = 20
MAPPED_FRAMES = 4000
FRAMES_AT_ONCE = 8192


@dataclass(frozen=True, eq=False)
class View:
    """The frames registered one way, and embedded."""

    poses: Poses
    features: np.ndarray


class PaperSteps:
    """Works on the frames `chosen`; every index that goes in or comes out counts along those."""

    def __init__(self, frames: UsableFrames, chosen: np.ndarray, settings: ClusterSettings, progress: Progress) -> None:
        self.frames, self.chosen, self.settings, self.progress = frames, chosen, settings, progress
        self.losses: list[float] = []
        self._views: dict[int, View] = {}
        progress(0.0, "Preparing the frames")
        local = settings.registration == "local" and not frames.aligned
        poses = self._local_poses(0, frames.common_poses(chosen[:1])) if local else frames.common_poses(chosen)
        self._network = self._trained(poses)
        self.common = View(poses, self.embed(poses))

    def __len__(self) -> int:
        return len(self.chosen)

    def _trained(self, poses: Poses) -> Autoencoder:
        network = NETWORKS[self.settings.network]
        steps = int(np.clip(network.epochs * -(-len(self) // BATCH), *network.steps))
        images = self._images(poses, slice(steps * BATCH))
        top_nm = float(np.median(np.abs(images).max(axis=(1, 2)))) or 1.0
        self.progress(0.02, "Building the autoencoder", losses=[])
        autoencoder = Autoencoder(images.shape[1:], top_nm, network, self.settings.seed)
        for epoch in range(1, network.epochs + 1):
            self.losses.append(autoencoder.train(images, steps // network.epochs))
            message = f"Training the autoencoder: epoch {epoch} of {network.epochs}"
            self.progress(0.6 * epoch / network.epochs, message, losses=list(self.losses))
        return autoencoder

    def _images(self, poses: Poses, run: slice) -> np.ndarray:
        return self.frames.images(self.chosen[run], poses.take(run))

    def _local_poses(self, reference: int, its_pose: Poses) -> Poses:
        return register_locally(self.frames.window.stack, self.chosen, self.chosen[reference]).after(its_pose)

    def embed(self, poses: Poses) -> np.ndarray:
        runs = (slice(start, start + FRAMES_AT_ONCE) for start in range(0, len(self), FRAMES_AT_ONCE))
        return np.concatenate([self._network.encode(self._images(poses, run)) for run in runs])

    def warmed_view(self, poses: Poses) -> View:
        """Train a little more, on the frames in these poses, and embed them."""
        self._network.train(self._images(poses, slice(4096)), WARM_STEPS)
        return View(poses, self.embed(poses))

    def view_from(self, reference: int) -> View:
        """The frames registered to one of them. It is rotated to lie like the common mean, which the network knows."""
        if self.frames.aligned:
            return self.common
        if reference not in self._views:
            own = np.array([reference])
            if self.settings.registration == "local":
                poses = self._local_poses(reference, self.common.poses.take(own))
            else:
                image = self.frames.rows(self.chosen[own], self.common.poses.take(own))
                poses = match(self.frames.window, self.chosen, image).poses
            self._views[reference] = self.warmed_view(poses)
        return self._views[reference]

    def partition(self, features: np.ndarray, count: int) -> np.ndarray:
        return spectral_labels(features, count, self.settings.seed)

    def lafm(self, members: np.ndarray, poses: Poses) -> Stack:
        """The map of `members`, which lie in the matching `poses`."""
        some = slice(MAPPED_FRAMES)
        return maps_of(self.frames.stack, self.chosen[members[some]], poses.take(some), finder="paper").lafm
