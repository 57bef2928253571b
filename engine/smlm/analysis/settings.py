"""The settings of an analysis, and the names that its tables use."""

from dataclasses import dataclass

import numpy as np

from engine.errors import InputError, require_positive

MEMBRANE, INTERIOR, WHOLE = "membrane", "interior", "whole"
MERGED = "merged"  # in place of a channel's name
DIVIDE_STEP, ANALYSE_STEP = "divided into regions", "analysed"
OBSERVED, RANDOM, SCATTERED = "observed", "random", "scattered"

# What is measured on each cluster: its column, and its name for people.
MEASURES = {
    "localisations": "Localisations per cluster",
    "length_nm": "Cluster length (nm)",
    "area_nm2": "Cluster area (nm²)",
    "density_per_um2": "Density within clusters (per µm²)",
}

CLUMP_LINK_NM = 60.0  # links the blinks of one molecule, and seldom two molecules in a cell's interior
_MOST_BINS = 1000


@dataclass(frozen=True)
class AnalysisSettings:
    """The defaults are those of Umney et al. 2024.

    Attributes
    ----------
    eps_nm, min_points
        DBSCAN's eps, and how many points within eps make a core point.
    max_radius_nm, bin_nm
        The range and step of the pair statistics.
    per_channel
        Analyse each channel on its own as well as all of them merged.
    seed
        For the random controls.
    """

    eps_nm: float = 75.0
    min_points: int = 5
    max_radius_nm: float = 500.0
    bin_nm: float = 10.0
    per_channel: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        require_positive(
            eps_nm=self.eps_nm, min_points=self.min_points, max_radius_nm=self.max_radius_nm, bin_nm=self.bin_nm
        )
        if not 1 <= self.max_radius_nm / self.bin_nm <= _MOST_BINS:
            raise InputError(f"the largest radius must be from 1 to {_MOST_BINS:,} times the bin width.")
        if self.seed < 0:
            raise InputError(f"the seed must be 0 or more, got {self.seed}.")

    @property
    def edges_nm(self) -> np.ndarray:
        return np.arange(round(self.max_radius_nm / self.bin_nm) + 1) * float(self.bin_nm)


DEFAULTS = AnalysisSettings()


def summary_column(statistic: str, measure: str, pattern: str = OBSERVED) -> str:
    """The column of the cells table that holds a region's "median" or "typical" (geometric mean) cluster."""
    return f"{statistic}_{measure}" if pattern == OBSERVED else f"{pattern}_{statistic}_{measure}"
