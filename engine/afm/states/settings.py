"""What can be chosen about a clustering, with the defaults that the page and the command share."""

from dataclasses import dataclass

from engine.afm.bounds import LARGEST_SEED, require_whole, require_within
from engine.errors import InputError

METHODS = {
    "auto": "Finds the states and their number by itself; needs no training",
    "dsc": "Deep spectral clustering: an autoencoder, then spectral clustering",
    "hdsc": "Hierarchical DSC: peels off one stable state after another",
    "rec": "Registration and clustering, with a reference frame for each state",
    "irec": "REC repeated until the references settle, for more and more states",
    "hirec": "IREC within each membrane side or protein, after telling those apart",
}
REGISTRATIONS = ("global", "local")
# Each of the paper's thresholds on masked SSIM: the methods that use it, and what it means.
THRESHOLDS = {
    "distinct_ssim": (("hdsc",), "Two maps differ under"),
    "stable_ssim": (("hdsc",), "A state is unchanged over"),
    "same_ssim": (("irec", "hirec"), "Two maps show one state over"),
}
MOST_STATES = 32
STABLE_SHARE = 0.075  # the paper's smallest stable cluster: 750 frames of 10,000


@dataclass(frozen=True)
class Network:
    """An autoencoder's size and training. `steps` bounds the number of batches, whatever the stack's length."""

    filters: tuple[int, int]
    latent: int
    epochs: int
    pooled: bool
    learning_rate: float
    steps: tuple[float, float] = (1, float("inf"))


NETWORKS = {
    "small": Network((8, 16), 16, 10, pooled=False, learning_rate=3e-3, steps=(400, 1500)),
    "paper": Network((64, 64), 256, 25, pooled=True, learning_rate=1e-3),
}


@dataclass(frozen=True)
class ClusterSettings:
    """How to sort frames into states.

    Attributes
    ----------
    method : str
        One of `METHODS`.
    states : int, optional
        The number of states; found from the frames if not given.
    aligned : bool
        Whether the particle already lies the same way in every frame, so that registration is skipped.
    network, registration : str
        For the paper's methods: one of `NETWORKS`, and "global" (all angles) or "local" (pystackreg).
    distinct_ssim, stable_ssim : float
        For HDSC: two maps differ under the first, and a state is unchanged over the second.
    same_ssim : float
        For IREC: two maps over this show one state.
    correct_tip : bool
        Whether a second apex, parachuting and changes of tip are looked for, and undone before frames are compared.
    """

    method: str = "auto"
    states: int | None = None
    aligned: bool = False
    network: str = "small"
    registration: str = "global"
    distinct_ssim: float = 0.65
    stable_ssim: float = 0.85
    same_ssim: float = 0.8
    seed: int = 0
    correct_tip: bool = True

    def __post_init__(self) -> None:
        for name, choices in (("method", METHODS), ("network", NETWORKS), ("registration", REGISTRATIONS)):
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, got {getattr(self, name)}.")
        if self.states is not None:
            require_whole("states", self.states, 1, MOST_STATES)
        for name in THRESHOLDS:
            require_within(name, getattr(self, name), 0.001, 1)
        if self.method == "auto" and self.registration == "local":
            raise InputError("Local registration belongs to the paper's methods; auto always searches all angles.")
        require_whole("seed", self.seed, 0, LARGEST_SEED)
