"""The range of values that a setting can have in a real experiment."""

from engine.errors import InputError

# From a hundredth of an atom's width to a whole scanner's range.
LENGTHS_NM = (1e-3, 1e5)
HIGHEST_SYMMETRY = 60
LARGEST_SEED = 2**32 - 1  # scikit-learn's limit


def require_within(name: str, value: float, least: float, most: float, unit: str = "") -> None:
    if not least <= value <= most:
        raise InputError(f"{name} must be from {least:,g} to {most:,g}{f' {unit}' if unit else ''}, got {value}.")


def require_whole(name: str, value: float, least: int, most: int) -> None:
    if not (least <= value <= most and value == int(value)):
        raise InputError(f"{name} must be a whole number from {least:,} to {most:,}, got {value}.")
