"""Types for numeric options. Each has bounds, so that a slip of the keyboard is refused before any work."""

import argparse
from dataclasses import dataclass
from typing import Generic, TypeVar

from engine import limits

N = TypeVar("N", int, float)


@dataclass(frozen=True)
class Bounded(Generic[N]):
    """A number from `low` to `high`; a whole one if they are."""

    low: N
    high: N

    def __call__(self, text: str) -> N:
        kind = type(self.low)
        try:
            value = kind(text)
        except ValueError:
            value = None
        if value is None or not self.low <= value <= self.high:
            what = "a whole number" if kind is int else "a number"
            raise argparse.ArgumentTypeError(f"must be {what} from {self.low:,.12g} to {self.high:,.12g}, got {text}")
        return value


# A size in nm, from a thousandth of an atom to a millimetre.
positive_number = Bounded(1e-4, 1e6)
# A position in nm, or any other signed quantity: no stage travels a metre.
number = Bounded(-1e9, 1e9)
# A count of frames, steps, points or cells.
positive_integer = Bounded(1, limits.FRAMES.most)
# 32 bits are the most that scikit-learn and TensorFlow take as a seed.
whole_number = Bounded(0, 2**32 - 1)
share = Bounded(0.0, 1.0)


def bound_plain_types(parser: argparse.ArgumentParser) -> None:
    """Make `type=float` mean `number`, and `type=int` mean `whole_number`, so that no option is without bounds."""
    parser.register("type", float, number)
    parser.register("type", int, whole_number)
