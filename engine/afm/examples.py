"""The built-in molecules: real MD trajectories that come with the MDAnalysisTests package."""

import importlib.util
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from engine.afm import structures
from engine.afm.structures.preparation import Preparation
from engine.errors import InputError


@dataclass(frozen=True)
class ExampleStructure:
    title: str
    description: str
    file_names: tuple[str, ...]
    preparation: Preparation
    atoms: int  # in the files; stated here so that listing the examples reads none
    frames: int

    @property
    def files(self) -> tuple[Path, ...]:
        # Found without importing the package, which would load pytest, Matplotlib and MDAnalysis.
        package = importlib.util.find_spec("MDAnalysisTests")
        if package is None or package.origin is None:
            raise InputError("The built-in examples need the MDAnalysisTests package; install it with pip.")
        return tuple(Path(package.origin).parent / "data" / name for name in self.file_names)


EXAMPLES = {
    "yiip": ExampleStructure(
        "YiiP in its bilayer",
        "A bacterial zinc transporter in a POPE and POPG bilayer: 5 frames of all-atom MD.",
        ("analysis/YiiP_lipids.gro.gz", "analysis/YiiP_lipids.xtc"),
        Preparation(cytoplasm="bottom"),
        atoms=43_480,
        frames=5,
    ),
    "adk": ExampleStructure(
        "Adenylate kinase opening",
        "A soluble enzyme that goes from closed to open: 98 frames of all-atom MD.",
        ("adk.psf", "adk_dims.dcd"),
        Preparation(),
        atoms=3341,
        frames=98,
    ),
}


def example_specimen(key: str, **changes: Any) -> "structures.Specimen":
    """A built-in molecule; `changes` are fields of `Preparation`, such as `frames=1000, thermal=True`."""
    example = EXAMPLES[key]
    return structures.load_specimen(example.files, replace(example.preparation, **changes), name=example.title)
