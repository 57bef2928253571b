"""Counts, lists and sizes in running text."""

from collections.abc import Iterable, Sequence


def counted(number: int, noun: str) -> str:
    """Such as "1 cell" or "1,200 cells"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def was(number: int) -> str:
    return "was" if number == 1 else "were"


def listed(items: Iterable[object]) -> str:
    """Such as "a, b and c"."""
    words = list(map(str, items))
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def name_of_all(names: Sequence[str]) -> str:
    """For something about several files or fields, such as "FOV1 and 3 more"."""
    return names[0] + f" and {len(names) - 1} more" * (len(names) > 1)


def size_text(size_bytes: int) -> str:
    """Such as "12 kB" or "1.4 GB"."""
    if size_bytes < 999_500:
        return f"{-(-size_bytes // 1000)} kB"
    return f"{size_bytes / 1e6:.3g} MB" if size_bytes < 999_500_000 else f"{size_bytes / 1e9:.3g} GB"
