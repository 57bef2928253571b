"""Counts and lists in running text."""

from collections.abc import Sequence


def counted(number: int, noun: str) -> str:
    """Such as "1 cell" or "1,200 cells"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def was(number: int) -> str:
    return "was" if number == 1 else "were"


def listed(words: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def name_of_all(names: Sequence[str]) -> str:
    """For a file about several fields, such as "FOV1 and 3 more"."""
    return names[0] + f" and {len(names) - 1} more" * (len(names) > 1)
