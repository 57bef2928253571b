"""What the user is told about stage jumps, and about the frames in which one could not have been measured."""

from collections.abc import Sequence

from engine.smlm.preparation.jumps import LONGEST_JUMP_NM, Jump
from engine.smlm.preparation.molecule_jumps import SHORTEST_SURE_NM, JumpSearch

_MOST_LISTED = 6


def describe_jumps(jumps: Sequence[Jump], source: str) -> list[str]:
    if not jumps:
        return []
    count = "A stage jump was" if len(jumps) == 1 else f"{len(jumps)} stage jumps were"
    sentences = [f"{count} found from the {source} and corrected: {_first_few([_jump(jump) for jump in jumps])}."]
    if any(jump.earliest < jump.latest for jump in jumps):
        sentences.append("Rows in the frames that the data leave open may be on the wrong side of a jump.")
    return sentences


def describe_search(search: JumpSearch) -> list[str]:
    """Where the molecules could not tell whether the stage jumped."""
    sentences = []
    breaks, switches = (_first_few([f"{frame:,}" for frame in frames]) for frames in (search.breaks, search.switches))
    if breaks:
        sentences.append(
            f"The molecules lose their places near frame {breaks}, and no one shift of up to "
            f"{LONGEST_JUMP_NM / 1000:g} µm restores them: the stage may have jumped there, and that is not corrected. "
            "Check the image, or keep the frames on one side."
        )
    elif search.shortest_nm is None:
        sentences.append("Too few molecules return to their places to rule out a stage jump.")
    elif search.shortest_nm > SHORTEST_SURE_NM:
        sentences.append(f"The picture is too coarse to rule out a stage jump under {search.shortest_nm:.0f} nm.")
    if switches:
        sentences.append(f"Channels take turns near frame {switches}; molecules cannot show a stage jump just then.")
    return sentences


def describe_dark(stretches: Sequence[tuple[int, int]]) -> list[str]:
    frames = _first_few([f"{first:,} to {last:,}" for first, last in stretches])
    return [f"No bead shows in frames {frames}, so beads do not measure drift or jumps there."] * bool(stretches)


def _jump(jump: Jump) -> str:
    x, y = map(round, jump.shift_nm)
    doubt = f" (between {jump.earliest:,} and {jump.latest:,})" if jump.earliest < jump.latest else ""
    return f"{jump.length_nm:,.0f} nm (x {x:+,}, y {y:+,}) at frame {jump.frame:,}{doubt}"


def _first_few(items: list[str]) -> str:
    more = [f"and {len(items) - _MOST_LISTED} more"] * (len(items) > _MOST_LISTED)
    return "; ".join([*items[:_MOST_LISTED], *more])
