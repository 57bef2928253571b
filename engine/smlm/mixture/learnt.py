"""What is learnt about a sample's blinks and clusters, as plain numbers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ClusterModel:
    """What was learnt from a sample. Regions that are measured with the same one can be compared.

    Attributes
    ----------
    blink_radius_nm, blinks
        The radius that holds one molecule's localisations (0 if each is seen once), and its mean number of blinks.
    rate
        Clusters per background molecule; 0 if the sample showed none, and then the rest are None.
    sigma_nm, molecules
        A typical cluster's standard deviation and number of molecules.
    spreads
        The variances between clusters of log(sigma²), log(molecules) and the log of the axis ratio.
    """

    blink_radius_nm: float = 0.0
    blinks: float = 1.0
    rate: float = 0.0
    sigma_nm: float | None = None
    molecules: float | None = None
    spreads: tuple[float, float, float] | None = None


def learnt(model: ClusterModel) -> str:
    """The model in two sentences."""
    blinks = "No repeated blinks were detected."
    if model.blink_radius_nm:
        blinks = f"A molecule blinked {model.blinks:.1f} times on average, within {model.blink_radius_nm:.0f} nm."
    if model.sigma_nm is None:
        return f"{blinks} The sample showed no clustering beyond chance."
    size = f"about {model.molecules:.0f} molecules with a standard deviation of {model.sigma_nm:.0f} nm"
    return f"{blinks} A typical cluster held {size} (prior rate {model.rate:.2g} per free molecule)."
