"""Counts and lists in sentences."""

from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    """Such as "1 crop" or "1,200 crops"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(items: Iterable[object]) -> str:
    """Such as "1, 2 and 3"."""
    words = list(map(str, items))
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))
